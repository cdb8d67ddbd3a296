"""The example notebook's cells run in order. Only the training is cut short."""

import json
from dataclasses import replace
from pathlib import Path

from abc_control.selection.fitting import fit_model

NOTEBOOK = Path(__file__).parents[1] / "examples" / "cartpole.ipynb"


def test_the_notebook_ends_with_a_controller_that_beats_its_log(tmp_path, monkeypatch, capsys):
    def briefly(data, config, *others):
        return fit_model(
            data, replace(config, n_updates=200, belief="dynamics", history=1), *others
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("abc_control.controller.fit_model", briefly)
    names = {}
    for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if not line.startswith("%")), names)
    assert "Row(episode=" in capsys.readouterr().out
    assert names["result"].recommended.true_return > 2 * names["result"].logged_return

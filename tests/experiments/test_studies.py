import json
from dataclasses import replace

import pytest

from abc_control import Config, InputError
from abc_control.experiments.studies import ablation
from abc_control.experiments.study import Study, spread

STUDIES = (
    *("pendulum", "ward", "harder", "epsilon", "hull", "ablation", "sweeps", "zone"),
    *("outside", "noisy", "trials", "harms", "exact", "streaming", "congestion"),
)


@pytest.mark.parametrize(
    "name", ["maze", *(pytest.param(name, marks=pytest.mark.study) for name in STUDIES)]
)
def test_a_quick_study_writes_its_results_and_resumes_from_them(name, cli, tmp_path):
    status, tables, errors = cli("experiment", name, "--quick", "--out", tmp_path)
    assert status == 0, errors
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["study"], "nan" in tables.split()) == (name, False)

    if name == "maze":
        assert (tmp_path / "support.png").stat().st_size > 10_000
        (tmp_path / "results.json").unlink()
        (tmp_path / "cells" / "maze-0-Ours.json").unlink()
        _, again, errors = cli("experiment", name, "--quick", "--out", tmp_path)
        assert [line.split(":")[0] for line in errors.splitlines() if line.endswith(" s")] == [
            "maze-0-Ours"
        ]
        assert (again, json.loads((tmp_path / "results.json").read_text())) == (tables, results)


def test_an_interrupted_measurement_is_made_again_and_a_finished_one_is_not(tmp_path):
    def interrupted():
        raise KeyboardInterrupt

    study = Study("one", tmp_path, True)
    assert study.cell(["a"], lambda: 1) == 1
    with pytest.raises(KeyboardInterrupt):
        study.cell(["b"], interrupted)
    study = Study("one", tmp_path, True)
    assert (study.cell(["a"], interrupted), study.cell(["b"], lambda: 2)) == (1, 2)


@pytest.mark.parametrize(("name", "quick"), [("two", True), ("one", False)])
def test_another_studys_folder_is_refused(name, quick, tmp_path):
    Study("one", tmp_path, True)
    with pytest.raises(InputError, match="another study"):
        Study(name, tmp_path, quick)


def test_the_ablation_ends_one_step_from_the_defaults():
    names = [name for options in ablation.DEPARTURES.values() for name in options]
    last = replace(Config.paper(), **{name: getattr(Config, name) for name in names})
    assert last == Config(belief="dynamics", usual_practice=False)


def test_the_spread_is_the_sample_standard_deviation():
    assert (spread([-1, -2, -3]), spread([2], 0), spread([None])) == ("−2.0 ± 1.0", "2", "–")


def test_the_study_of_deep_baselines_says_how_to_get_them(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ABC_CONTROL_D3RLPY", str(tmp_path / "absent"))
    status, _, errors = cli("experiment", "deep", "--quick", "--out", tmp_path)
    assert status == 2
    assert "make d3rlpy" in errors

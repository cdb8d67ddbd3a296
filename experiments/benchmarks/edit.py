"""How much faster an edit is than a refit.

Both end with a saved model, and an edit starts by loading one. Times are CPU times.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.editing import edits
from abc_control.experiments import ward
from abc_control.experiments.study import Study
from abc_control.method.model import Model
from abc_control.selection.fitting import fit_model
from abc_control.storage.model_file import load_model, save_model

Edit = Callable[[Model], Model]


def run(out: Path, quick: bool) -> None:
    study = Study("edit", out, quick)
    config = Config(n_updates=100) if quick else Config()
    logs = {
        "ward": partial(_ward, 101 if quick else 606),
        "pendulum": partial(_pendulum, 4200 if quick else 101_000),
    }
    cells = {name: study.cell((name,), measure, log, config, out) for name, log in logs.items()}
    rows = [["Refit", *(f"{cell['refit']:.1f} s" for cell in cells.values())]]
    for edit in cells["ward"]["edits"]:
        times = ((cell["edits"][edit], cell["refit"]) for cell in cells.values())
        rows.append([edit, *(f"{ours:.1f} s, {refit / ours:.1f}×" for ours, refit in times)])
    rows.append(["Model file", *(f"{cell['bytes'] / 1e6:.1f} MB" for cell in cells.values())])
    header = [f"{name.title()}, {cell['rows']:,} rows" for name, cell in cells.items()]
    study.table("An edit against a refit", ["Work", *header], rows)
    study.finish({"logs": cells})


def _ward(n_stays: int) -> Dataset:
    roles: dict[str, Any] = {"episode": "stay", "time": "hour", "terminal": "done"}
    return Dataset.read(ward.generate_log(n_stays), action="oxygen", reward="reward", **roles)


def _pendulum(n_steps: int) -> Dataset:
    from abc_control.experiments import pendulum

    return pendulum.generate_log(n_steps)


def measure(generate: Callable[[], Dataset], config: Config, folder: Path) -> dict[str, Any]:
    """Fit on a log less its last hundredth, which one of the edits adds."""
    whole = generate()
    _warm_up(keep_episodes(whole, np.arange(whole.n_episodes) < 8))
    later = np.arange(whole.n_episodes) >= whole.n_episodes - max(whole.n_episodes // 101, 1)
    data, more = keep_episodes(whole, ~later), keep_episodes(whole, later)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        fitted, written = Path(scratch, "fitted.abc"), Path(scratch, "edited.abc")
        start = time.process_time()
        save_model(fit_model(data, config, False), fitted)
        refit = time.process_time() - start

        def timed(edit: Edit) -> float:
            start = time.process_time()
            save_model(edit(load_model(fitted)), written)
            return time.process_time() - start

        seconds = {name: timed(edit) for name, edit in _edits(data, more).items()}
        size = fitted.stat().st_size
    return {"rows": len(data), "refit": refit, "edits": seconds, "bytes": size}


def _edits(data: Dataset, more: Dataset) -> dict[str, Edit]:
    assert data.rewards is not None
    ids = [data.episode_ids[e] for e in np.random.default_rng(0).permutation(data.n_episodes)]
    rewarded = replace(data, rewards=data.rewards - 0.1 * np.abs(data.actions[:, 0]))

    def weighing(share: float, weight: float) -> Edit:
        weights = dict.fromkeys(ids[: max(round(share * len(ids)), 1)], weight)
        return partial(edits.reweighted, weights=weights, progress=False)

    return {
        "Change the reward": partial(edits.edited, rewarded=rewarded, progress=False),
        "Reweight 10% of the episodes": weighing(0.1, 0.2),
        "Add 1%": partial(edits.extended, more=more, progress=False),
        "Drop 10%": weighing(0.1, 0.0),
        "Drop 1%": weighing(0.01, 0.0),
        "Drop one episode": weighing(0.0, 0.0),
    }


def _warm_up(data: Dataset) -> None:
    """Import torch and compile the kernels, so that no time includes that."""
    edits.without(fit_model(data, Config(n_updates=1), False), data.episode_ids[:1], False)

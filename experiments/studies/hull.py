"""Is the hull better than the nearest neighbours of the same beliefs?"""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.windows import Readings
from abc_control.experiments import comparison
from abc_control.experiments.baselines.neighbours import with_neighbours
from abc_control.experiments.catalogue import maze_task, pendulum_task
from abc_control.experiments.studies.pendulum import N_STARTS
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import ONE, OURS, TEN, Trial
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.hull import Hull, decompose_over
from abc_control.solvers.neighbors import nearest

_FRESH_SEED = 1000  # added to a trial's, for a log that nothing was fitted to
_OFFSETS = 0.1, 0.25, 1.0  # in standard deviations of each feature
_K = 10
_N_ROWS, _N_DELETIONS = 4000, 200


def run(out: Path, quick: bool) -> None:
    study = Study("hull", out, quick)
    tasks = {
        "Pendulum": pendulum_task(1000, 1) if quick else pendulum_task(100_000, N_STARTS),
        "Maze": maze_task(2000, 2) if quick else maze_task(),
    }
    parts: dict[str, tuple[Callable[[Trial, Task], dict[str, float]], int]] = {
        "Detecting shifted observations (AUROC)": (_detection, 3),
        "Control (return)": (_control, 1),
        "Explanation": (_explanation, 3),
    }
    results: dict[str, dict[str, list[Any]]] = {part: {t: [] for t in tasks} for part in parts}
    for title, task in tasks.items():
        for trial in comparison.trials_of(study, task):
            for part, (measure, _) in parts.items():
                results[part][title].append(trial.cell(measure.__name__, measure, trial, task))
    for part, (_, digits) in parts.items():
        columns = list(results[part].values())
        rows = [
            [name, *(spread((cell[name] for cell in seeds), digits) for seeds in columns)]
            for name in columns[0][0]
        ]
        study.table(part, ["", *tasks], rows)
    study.finish(results)


def _fresh(trial: Trial, task: Task) -> tuple[Dataset, Ints]:
    log = task.generate(_FRESH_SEED + trial.seed)
    return log, np.random.default_rng(trial.seed).permutation(len(log))[:_N_ROWS]


def _beliefs(model: Model, log: Dataset, rows: Ints, shift: Floats | float = 0.0) -> Floats:
    encoder = model.search.encoder
    windows = encoder.windows(log.observations + shift, log.actions, log.steps)
    return encoder.beliefs(windows.logged(rows))


def _hulls(model: Model, beliefs: Floats) -> Hull:
    nothing = np.zeros((len(beliefs), 2), np.int64)
    search = model.search
    return search.cases.decompose(beliefs, nothing[:, 0], nothing, search.config.n_neighbors)


def _detection(trial: Trial, task: Task) -> dict[str, float]:
    """Tell a fresh log's steps from the same steps with each episode's features shifted."""
    model, (log, rows) = trial.dynamics, _fresh(trial, task)
    results: dict[str, float] = {}
    signs = np.random.default_rng(trial.seed).choice(
        [-1, 1], (log.n_episodes, log.observations.shape[1])
    )
    shift = signs[log.episodes] * log.observations.std(axis=0)
    for offset in _OFFSETS:
        beliefs = np.vstack([_beliefs(model, log, rows, size * shift) for size in (0.0, offset)])
        distances = nearest(model.search.cases._belief_index, beliefs, _K)[1]
        scores = {
            "hull residual": _hulls(model, beliefs).residuals,
            "nearest distance": distances[:, 0],
            f"mean of {_K} distances": distances.mean(axis=1),
        }
        shifted = np.arange(len(beliefs)) >= len(rows)
        for name, score in scores.items():
            results[f"{offset} sd, {name}"] = roc_auc_score(shifted, score)
    return results


def _control(trial: Trial, task: Task) -> dict[str, float]:
    return {name: comparison.measured(trial, task, name)["return"] for name in (OURS, TEN, ONE)}


def _explanation(trial: Trial, task: Task) -> dict[str, float]:
    model, (log, rows) = trial.dynamics, _fresh(trial, task)
    cases, beliefs = model.search.cases, _beliefs(model, log, rows)
    hull = _hulls(model, beliefs)
    used = hull.support >= 0
    found = np.where(used, nearest(cases._belief_index, beliefs, used.shape[1])[0], -1)
    means = np.sum(cases.beliefs[found] * used[..., None], axis=1) / used.sum(axis=1)[:, None]
    errors = {
        "hull": hull.residuals,
        "as many neighbours, best weights": decompose_over(beliefs, cases.beliefs, found).residuals,
        "as many neighbours, equal weights": np.linalg.norm(means - beliefs, axis=1),
    }
    results = {f"Reconstruction error, {name}": error.mean() for name, error in errors.items()}
    rows = rows[: 10 if trial.study.quick else _N_DELETIONS]
    every = model.search.encoder.windows(log.observations, log.actions, log.steps)
    for name, one in (("hull", model), (f"{_K} neighbours", with_neighbours(model, _K))):
        rng = np.random.default_rng(trial.seed)
        cited, random = np.mean(
            [_changes(one, every.read(row), rng) for row in rows[:, None]], axis=0
        )
        results[f"Share changed, {name}: cited cases deleted"] = cited
        results[f"Share changed, {name}: random neighbours deleted"] = random
    return results


def _changes(model: Model, readings: Readings, rng: np.random.Generator) -> list[bool]:
    """Whether another candidate wins without the cited cases, and without as many near ones.

    The candidates and the other cases' values stay as they are.
    """
    index, window = model.search.cases._belief_index, readings.windows
    skip = np.array([[-1, 0]])  # passes over the cases whose span is set to row -1
    batch = Batch(model, readings, skip)
    chosen = batch.choose().options[0]
    cited = batch.weighed.hull.support[chosen]
    cited = cited[cited >= 0]
    belief = model.search.encoder.beliefs_with(
        window, np.zeros(1, np.int64), batch.weighed.actions[chosen, None]
    )
    near = nearest(index, belief, type(model.search.config).n_neighbors)[0][0]
    changes = []
    for deleted in (cited, rng.permutation(near)[: len(cited)]):
        cases, gone = (
            copy.copy(model.search.cases),
            np.isin(np.arange(len(index.spans)), deleted)[:, None],
        )
        vars(cases)["_belief_index"] = index._replace(spans=np.where(gone, -1, index.spans))
        lacking = replace(model, search=replace(model.search, cases=cases))
        changes.append(Batch(lacking, readings, skip).choose().options[0] != chosen)
    return changes

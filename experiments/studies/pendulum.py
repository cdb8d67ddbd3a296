"""The mixed pendulum by the size of log, from random and upright starts, and without rewards."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from abc_control.corpus.dataset import Dataset
from abc_control.experiments import comparison, pendulum, trial
from abc_control.experiments.catalogue import pendulum_task
from abc_control.experiments.recording import record
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task

N_STARTS = 50
_SIZES = 10_000, 100_000, 600_000
# Valuing the largest log once more for each other corpus would take longer than all the rest.
_LARGEST = trial.OURS, trial.LINEAR, trial.MLP, trial.MPC
_IMITATORS = trial.OURS, trial.IDENTITY, trial.LINEAR, trial.MLP


def run(out: Path, quick: bool) -> None:
    study, columns = Study("pendulum", out, quick), {}
    n_starts = 1 if quick else N_STARTS
    for size in (1000,) if quick else _SIZES[: 2 + study.full]:
        methods = trial.METHODS if size <= _SIZES[study.full] else _LARGEST
        task = pendulum_task(size, n_starts)
        columns[f"{size:,} steps"] = comparison.compare(study, task, methods)
    gaps = {title: comparison.gap_closed(results) for title, results in columns.items()}
    more = [["Gap closed by ours, %", *map(spread, gaps.values())], comparison.fit_row(columns)]
    comparison.tabulate(study, "Return from random starts", columns, more=more)
    comparison.tabulate(study, "Return from upright", columns, "upright", 2)

    size = 1000 if quick else 20_000
    task = Task("expert-log", pendulum.make, partial(_expert_log, size), n_episodes=n_starts)
    imitation = _imitate(study, task)
    comparison.tabulate(study, "Return without rewards", {f"{size:,} expert steps": imitation})
    study.finish({"sizes": columns, "gap_closed": gaps, "imitation": imitation})


def _expert_log(n_steps: int, seed: int) -> Dataset:
    data = record(pendulum.make(), pendulum.expert, n_steps, seed, pendulum.NOISE, (0.0,))
    return replace(data, rewards=None, schema=replace(data.schema, reward=None))


def _imitate(study: Study, task: Task) -> comparison.Results:
    trials = comparison.trials_of(study, task)
    rows = {name: [comparison.measured(one, task, name) for one in trials] for name in _IMITATORS}
    return {"methods": rows}

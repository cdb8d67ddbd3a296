"""What the threshold does: as a quantile, and before a hazard that the log never met."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.experiments.catalogue import hazard_task, maze_task, pendulum_task
from abc_control.experiments.comparison import trials_of
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import Trial
from abc_control.method.acting import actor_of
from abc_control.method.model import Model

# "Threshold alone" takes away the other safeguards at decision time, as the paper has none.
_ALONE = {"residual_penalty": 0.0, "action_width": 0.0, "usual_practice": False}
_MODES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "threshold alone": _ALONE | {"candidates": "uniform"},
}
_QUANTILES = {"Calibrated epsilon": None, "1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "1": 1.0}
_MULTIPLES = {"Calibrated epsilon": 1.0, "4 times": 4.0, "16 times": 16.0, "No limit": np.inf}


def run(out: Path, quick: bool) -> None:
    study = Study("epsilon", out, quick)
    tasks = {
        "Pendulum": pendulum_task(600, 1) if quick else pendulum_task(10_000, 20),
        "Maze": maze_task(1000, 2) if quick else maze_task(n_episodes=50),
    }
    returns = _measured(study, tasks, _returns)
    _tabulate(study, "Return, by the share of the candidates that is kept", _QUANTILES, returns, 1)
    pit = {"Pit": hazard_task(1000, 2) if quick else hazard_task(n_episodes=50)}
    falls = _measured(study, pit, _falls)
    _tabulate(study, "Runs that fall in a pit which the log never shows, %", _MULTIPLES, falls, 0)
    study.finish({"returns": returns, "falls": falls})


def _measured(study: Study, tasks: dict[str, Task], measure: Any) -> dict[str, list[list[float]]]:
    found = {}
    for title, task in tasks.items():
        trials = trials_of(study, task)
        for mode, options in _MODES.items():
            found[f"{title}, {mode}"] = [t.cell(mode, measure, t, task, options) for t in trials]
    return found


def _tabulate(study: Study, title: str, columns: Any, found: dict[str, Any], digits: int) -> None:
    rows = [[name, *(spread(x, digits) for x in np.transpose(s))] for name, s in found.items()]
    study.table(title, ["", *columns], rows)


def _deciding_with(model: Model, options: dict[str, Any]) -> Model:
    """The same cases and values, under other options."""
    search = replace(model.search, config=replace(model.search.config, **options))
    return replace(model, search=search)


def _returns(trial: Trial, task: Task, options: dict[str, Any]) -> list[float]:
    model = _deciding_with(trial.dynamics, options)
    actors = (actor_of(model, quantile=quantile) for quantile in _QUANTILES.values())
    return [task.roll_out(actor, trial.data.schema).returns().mean() for actor in actors]


def _falls(trial: Trial, task: Task, options: dict[str, Any]) -> list[float]:
    """The corpus is valued again at each threshold."""
    shares = []
    for multiple in _MULTIPLES.values():
        model = trial.refitted(epsilon=multiple * trial.dynamics.epsilon, **options)
        runs = task.roll_out(actor_of(model), trial.data.schema)
        shares.append(100 * np.mean([rewards[-1] < -1 for rewards in runs.rewards]))
    return shares

"""Compare the methods on a control task, and tabulate the result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import METHODS, OURS, Trial

LOG, EXPERT = "The log", "Scripted expert"

Results = dict[str, Any]
"""``methods`` maps a name to one measurement per seed, and ``fits`` lists our fits."""


def trials_of(study: Study, task: Task) -> list[Trial]:
    return [Trial(study, task.name, seed, task.generate, **task.settings) for seed in study.seeds]


def compare(study: Study, task: Task, methods: Sequence[str] = METHODS) -> Results:
    """Measure the methods at each seed, from the same starts."""
    rows: dict[str, list[Any]] = {}
    trials, fits = trials_of(study, task), []
    while trials:
        trial = trials.pop(0)  # and let go of its models
        fits.append(trial.fit)
        for method in (LOG, *([EXPERT] if task.expert else []), *methods):
            rows.setdefault(method, []).append(measured(trial, task, method))
    return {"methods": rows, "fits": fits}


def measured(trial: Trial, task: Task, method: str) -> dict[str, Any]:
    return trial.cell(method, _measure, trial, task, method)


def _measure(trial: Trial, task: Task, method: str) -> dict[str, Any]:
    data = trial.data
    if method == LOG:
        return {"return": np.bincount(data.episodes, data.rewards).mean()}
    return task.evaluate(task.scripted if method == EXPERT else trial.actor(method), data.schema)


def column(results: Results, method: str, measure: str = "return") -> list[Any]:
    """One number for each seed; None where the method has no such measure."""
    return [cell.get(measure) for cell in results["methods"].get(method, [])]


def gap_closed(results: Results, method: str = OURS) -> list[float]:
    """Per seed, in percent: 0 is the log's mean return, and 100 the expert's."""
    log, expert, ours = (np.array(column(results, name)) for name in (LOG, EXPERT, method))
    return (100 * (ours - log) / (expert - log)).tolist()


def tabulate(
    study: Study,
    title: str,
    columns: Mapping[str, Results],
    measure: str = "return",
    digits: int = 0,
    more: Sequence[Sequence[str]] = (),
) -> None:
    """A row for each method and a column for each task, with ``more`` rows below."""
    names = dict.fromkeys(name for results in columns.values() for name in results["methods"])
    rows = [
        [name, *(spread(column(results, name, measure), digits) for results in columns.values())]
        for name in names
    ]
    rows = [row for row in rows if set(row[1:]) != {"–"}]
    study.table(title, ["", *columns], [*rows, *more])


def fit_row(columns: Mapping[str, Results]) -> list[str]:
    times = ([fit["seconds"] for fit in results["fits"]] for results in columns.values())
    return ["Our fit, CPU seconds", *(spread(seconds, 0) for seconds in times)]

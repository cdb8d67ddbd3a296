"""d3rlpy's IQL and CQL on our logs, trained for as long as our fit takes, and for ten times it."""

from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.experiments.baselines.deep import find_python, learning_curve
from abc_control.experiments.catalogue import pendulum_task
from abc_control.experiments.gymnasium_tasks import lander_task
from abc_control.experiments.noisy.problems import Problem, simulated
from abc_control.experiments.studies.outside import KINDS
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import Trial
from abc_control.method.acting import actor_of
from abc_control.method.rollouts import Actor

_MULTIPLES = 1, 10  # of our fit's CPU seconds
_ALGORITHMS = "IQL", "CQL"  # d3rlpy has no IQL for discrete actions


def run(out: Path, quick: bool) -> None:
    if (python := find_python()) is None:
        raise InputError("this study needs d3rlpy. Run `make d3rlpy`, or set ABC_CONTROL_D3RLPY.")
    study = Study("deep", out, quick)
    found = {
        name: [measure(study, python, name, problem, seed) for seed in study.seeds]
        for name, problem in problems(quick).items()
    }
    _tabulate(study, found)
    study.finish(found)


def problems(quick: bool) -> dict[str, Problem]:
    if quick:
        return {"pendulum": _problem(pendulum_task(1000, 1))}
    tasks = {"pendulum": pendulum_task(10_000, 50), "lander": lander_task(20_000, 30)}
    outside = {name: simulated(KINDS[name]) for name in ("insulin", "heater", "vitals")}
    return {name: _problem(task) for name, task in tasks.items()} | outside


def _problem(task: Task) -> Problem:
    def ends() -> tuple[float, float]:
        log = task.generate(0)
        expert = task.evaluate(task.scripted, log.schema)["return"]
        return np.bincount(log.episodes, log.rewards).mean(), expert

    return Problem(
        lambda seed, share: task.generate(seed),
        lambda actor, schema: task.evaluate(actor, schema)["return"],
        ends,
    )


def measure(study: Study, python: Path, name: str, problem: Problem, seed: int) -> dict[str, Any]:
    trial = Trial(study, name, seed, lambda seed: problem.log(seed, 1.0))

    def score(actor: Actor) -> float:
        return problem.score(actor, trial.data.schema)

    long = name == "pendulum" or study.full  # on the other tasks they take half a day
    budgets = [multiple * trial.fit["seconds"] for multiple in _MULTIPLES[: 1 + long]]
    found = {
        "fit": trial.fit,
        "ends": study.cell((name, "ends"), problem.ends),
        "ours": trial.cell("ours", lambda: score(actor_of(trial.model))),
    }
    for algorithm in _ALGORITHMS[trial.data.schema.action.discrete :]:
        log, key = (trial.data, trial.fit["history"], seed), algorithm + "-short" * (not long)
        found[algorithm] = trial.cell(key, learning_curve, python, algorithm, *log, budgets, score)
    return found


def _tabulate(study: Study, found: dict[str, list[dict[str, Any]]]) -> None:
    columns = {
        f"{algorithm}, {multiple}×": (algorithm, place)
        for algorithm in _ALGORITHMS
        for place, multiple in enumerate(_MULTIPLES)
    }
    shares, worst, updates = [], [], []
    for name, runs in found.items():
        low, high = runs[0]["ends"]
        points = [
            [run[algorithm][place] for run in runs if place < len(run.get(algorithm, ()))]
            for algorithm, place in columns.values()
        ]
        returns = [[r["ours"] for r in runs], *([p["return"] for p in ps] for ps in points)]
        closed = [100 * (np.array(column) - low) / (high - low) for column in returns]
        shares.append([name, *(spread(column, 0) for column in closed)])
        worst.append([name, *(spread(np.sort(column)[:1], 0) for column in closed)])
        seconds = spread((r["fit"]["seconds"] for r in runs), 0)
        updates.append([name, seconds, *(spread((p["updates"] for p in ps), 0) for ps in points)])
    study.table("Share of the gap closed, %", ["Task", "Ours", *columns], shares)
    study.table("The worst seed's share, %", ["Task", "Ours", *columns], worst)
    study.table("Updates", ["Task", "Our fit, CPU seconds", *columns], updates)

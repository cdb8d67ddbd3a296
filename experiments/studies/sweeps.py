"""What ``sweep`` shows on three tasks, and how good its epsilon is without a simulator."""

from pathlib import Path
from typing import Any

import numpy as np

from abc_control.controller import Controller, sweep
from abc_control.evaluation.sweeps.thresholds import Grid, shares_at
from abc_control.experiments.catalogue import hazard_task, pendulum_task
from abc_control.experiments.noisy import problems
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import Trial
from abc_control.experiments.ward import Ward
from abc_control.method.acting import actor_of
from abc_control.method.splits import sample_of

_MULTIPLES = 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 4  # of the calibrated epsilon
_FRESH = 1000  # added to a seed, for its held-out log


def run(out: Path, quick: bool) -> None:
    study = Study("sweeps", out, quick)
    ward, share = problems.simulated(Ward, 20 if quick else None), 0.1 if quick else 1.0
    tasks = {"Pendulum": pendulum_task(600 if quick else 10_000)}
    tasks["Maze with a hazard"] = hazard_task(1000 if quick else 20_000)
    logs = {title: (task.name, task.generate) for title, task in tasks.items()}
    logs["Ward"] = "ward", lambda seed: ward.log(seed, share)
    trials = {
        title: [Trial(study, name, s, log) for s in study.seeds]
        for title, (name, log) in logs.items()
    }

    agreement = {
        title: [one.cell("agreement", _agreement, one) for one in some]
        for title, some in trials.items()
    }
    rows = [
        [title, *(spread(x, 1) for x in 100 * np.transpose(seeds))]
        for title, seeds in agreement.items()
    ]
    header = [
        "Epsilon, times the calibrated one",
        *(f"{m:g}" if m >= 1 else f"1/{1 / m:g}" for m in _MULTIPLES),
    ]
    study.table("Agreement with usual practice, %", header, rows)

    chosen = [one.cell("recommended", _recommended, one, ward, share) for one in trials["Ward"]]
    rows = [[name, *(f"{one[name]:.1f}" for one in chosen)] for name in chosen[0]]
    study.table(
        "Ward: the gap closed in the simulator, %",
        ["Epsilon", *(f"Seed {s}" for s in study.seeds)],
        rows,
    )
    study.finish({"multiples": _MULTIPLES, "agreement": agreement, "ward": chosen})


def _agreement(trial: Trial) -> list[float]:
    """At the log's own steps, each without its episode. No estimate of return is needed."""
    model = trial.model
    epsilons = [multiple * model.epsilon for multiple in _MULTIPLES]
    grid = Grid.of(model, epsilons, None, None, None)
    rows = sample_of(model.search.data.acted, 5000, 0)
    return [
        one.usual_agreement
        for one in shares_at(
            model, model.search.config.n_candidates, model.search.data, rows, grid.thresholds, None
        )
    ]


def _recommended(trial: Trial, ward: problems.Problem, share: float) -> dict[str, Any]:
    model, (logged, reference) = trial.model, ward.ends()
    found = sweep(Controller(model), ward.log(_FRESH + trial.seed, share), progress=False)
    closed = {
        point.epsilon: 100
        * (ward.score(actor_of(model, point.epsilon), model.search.data.schema) - logged)
        / (reference - logged)
        for point in found.points
    }
    return {
        "Recommended from a held-out log": closed[(found.recommended or found.points[0]).epsilon],
        "The best": max(closed.values()),
        "The tightest": closed[found.points[0].epsilon],
    }

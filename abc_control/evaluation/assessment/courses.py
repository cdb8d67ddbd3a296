"""What would have happened: held-out readings over time, as logged and under the advice."""

from collections.abc import Mapping

import numpy as np

from abc_control.evaluation.assessment.results import Course, Quartiles
from abc_control.evaluation.modelled import Modelled
from abc_control.solvers.arrays import Floats

LEAST_UNDER_WAY = 20  # episodes, so that no quartile singles one out
CHECKED_AHEAD = 8  # steps
_MOST_MISS = 0.25  # standard deviations of the reading
_MOST_READINGS = 4


def courses_of(
    modelled: Modelled | str, reliance: Mapping[str, float]
) -> tuple[dict[str, Course], tuple[str, ...]]:
    """Of the numbers that actions move, those that the controller relies on most.

    Returns:
        Those that pass the check, and for what is left out, why, as the ends of sentences.
    """
    if isinstance(modelled, str):
        return {}, (modelled,)
    trials, runs = modelled.trials, modelled.runs
    log, layout = trials.replay.log, trials.replay.networks.layout
    names = [feature.name for feature in log.schema.features]
    moved = [j for j in layout.numbers.tolist() if trials.replay.world.movable[j]]
    if not moved:
        return {}, ("the model of the system finds no numeric reading that the actions move",)
    logged, recorded = trials.along(log.observations), trials.along(np.ones(len(log)))
    predicted, weights = trials.predicted(CHECKED_AHEAD), modelled.weights[:, None]
    found, left_out = {}, []
    for j in sorted(moved, key=lambda j: -reliance.get(names[j], 0.0))[:_MOST_READINGS]:
        known = recorded * ~np.isnan(logged[..., j])
        pairs = (logged, known), (predicted, known), (runs.seen, runs.alive)
        counts = [np.sum(shares * ~np.isnan(seen[..., j]), axis=0) for seen, shares in pairs]
        steps = np.flatnonzero(np.min(counts, axis=0) >= LEAST_UNDER_WAY)
        if len(steps) < 2:
            left_out.append(f"fewer than {LEAST_UNDER_WAY} episodes have a course of {names[j]}")
            continue
        own, check, advised = (
            tuple(_quartiles(seen[:, t, j], (weights * shares)[:, t]) for t in steps)
            for seen, shares in pairs
        )
        medians = np.array([own, check])[..., 1]
        miss = float(np.abs(np.diff(medians, axis=0)).mean() / layout.scaler.scale[j])
        if miss > _MOST_MISS:
            left_out.append(
                f"the model does not reproduce the logged course of {names[j]}: it misses the "
                f"median by {miss:.2f} standard deviations, where {_MOST_MISS} is allowed"
            )
            continue
        reproduced = tuple(medians[1].tolist())
        found[names[j]] = Course(tuple(steps.tolist()), own, advised, reproduced, round(miss, 3))
    return found, tuple(left_out)


def _quartiles(values: Floats, weights: Floats) -> Quartiles:
    known = ~np.isnan(values)
    found = np.quantile(
        values[known], [0.25, 0.5, 0.75], method="inverted_cdf", weights=weights[known]
    )
    low, middle, high = (float(f"{value:.4g}") for value in found)
    return low, middle, high

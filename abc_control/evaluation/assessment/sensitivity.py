"""Bounds on the gain under a marginal sensitivity model (Tan, JASA 2006).

An unrecorded reason of strength Γ multiplies the odds of doing as advised by 1/Γ to Γ. The true
weights then differ from the estimator's by a factor of mean 1, which can at worst favour the steps
whose error δ is low. Where the log did otherwise than advised, that costs the quantile loss

    min over q of  mean of  (Γ − 1) (q − δ)⁺ + (1 − 1/Γ) (δ − q)⁺

(Dorn and Guo, JASA 2023). One q for all histories makes the bound wider than the sharp one. Over
several steps it is summed along the log's own paths, so it holds to first order.
"""

import numpy as np
from scipy.special import expit

from abc_control.estimation.doubly_robust import Gain
from abc_control.estimation.steps import Steps
from abc_control.evaluation.assessment.results import Sensitivity
from abc_control.evaluation.situations import Column, Situations
from abc_control.solvers.arrays import Bools, Floats

_STRENGTHS = np.r_[100:300:5, 300:1000:25, 1000:2001:100] / 100
_ORDINARY = 3.0  # a strength that no one could rule out
_MOST_COLUMNS, _MOST_LABELS, _MOST_SHOWN = 60, 12, 5
_LEAST_SHOWN = 1.05
_N_ITERATIONS = 12


def sensitivity_of(
    gain: Gain, steps: Steps, agrees: Bools, discount: float, recorded: dict[str, float]
) -> Sensitivity:
    estimate, discounts = gain.estimate(), discount**steps.times
    assert estimate.low is not None
    assert estimate.high is not None
    sampled = steps.weights[steps.units]
    exposure = (sampled * discounts) @ (steps.acted & ~agrees) / steps.n_units
    # The steps that did as advised stand in for those that did not.
    weights = sampled * steps.acted * ((gain.weights - discounts).clip(0) * (agrees + 0.01) + 1e-9)
    down, up = (exposure * _worst(sign * gain.errors, weights) for sign in (1, -1))
    gains = np.column_stack([estimate.value - down, estimate.value + up])
    intervals = np.column_stack([estimate.low - down, estimate.high + up])
    erasing, unsure = _reaching_zero(gains), _reaching_zero(intervals)
    return Sensitivity(
        erasing,
        unsure,
        erasing is not None and erasing < max([_ORDINARY, *recorded.values()]),
        recorded,
        tuple(_STRENGTHS.tolist()),
        tuple(map(tuple, gains.tolist())),
        tuple(map(tuple, intervals.tolist())),
    )


def _worst(errors: Floats, weights: Floats) -> Floats:
    """At each strength, how far reweighting can lower the errors' mean."""
    order = np.argsort(errors)
    errors, weights = errors[order], weights[order] / weights.sum()
    quantiles = errors[np.searchsorted(weights.cumsum(), 1 / (1 + _STRENGTHS))]
    return np.array(
        [
            weights @ np.maximum((strength - 1) * (q - errors), (1 - 1 / strength) * (errors - q))
            for strength, q in zip(_STRENGTHS, quantiles, strict=True)
        ]
    )


def _reaching_zero(bounds: Floats) -> float | None:
    beyond = np.minimum(-bounds[:, 0], bounds[:, 1])  # rises through 0
    return float(np.interp(0.0, beyond, _STRENGTHS)) if beyond[-1] >= 0 else None


def recorded_strengths(situations: Situations, taken: Bools) -> dict[str, float]:
    """How much a standard deviation of each column multiplies the odds of the log's actions.

    From additive logistic regressions, less the spread that chance alone would give a term.

    Args:
        taken: (n, k) whether each row took each of a few actions.
    """
    terms = {name: _terms(column) for name, column in situations.columns.items()}
    taken = taken[:, taken.var(axis=0) > 0]
    centred = taken - taken.mean(axis=0)
    ranked = sorted(terms, key=lambda name: -np.abs(terms[name].T @ centred).max(initial=0))
    names = ranked[:_MOST_COLUMNS]
    design = np.hstack([np.ones((situations.n, 1)), *(terms[name] for name in names)])
    owners = np.repeat(np.arange(-1, len(names)), [1, *(terms[name].shape[1] for name in names)])
    spreads = design.T @ design / len(design) * (owners[:, None] == owners)
    variances = np.zeros(len(names))
    for flags in taken.T:
        slopes = np.zeros(design.shape[1])
        for _ in range(_N_ITERATIONS):  # Newton's method, in steps too short to overshoot
            chances = expit(design @ slopes)
            curvature = design.T * (chances * (1 - chances)) @ design + np.eye(len(slopes))
            step = np.linalg.solve(curvature, design.T @ (flags - chances) - slopes)
            slopes += step / max(np.std(design @ step) / 2, 1.0)
        excess = np.sum(spreads * (np.outer(slopes, slopes) - np.linalg.inv(curvature)), axis=1)
        variances += np.bincount(owners + 1, excess)[1:] * flags.var() / taken.var(axis=0).sum()
    strengths = np.exp(np.sqrt(variances.clip(0)))
    leading = np.argsort(-strengths)[:_MOST_SHOWN]
    return {names[j]: float(strengths[j]) for j in leading if strengths[j] >= _LEAST_SHOWN}


def _terms(column: Column) -> Floats:
    """Standardised: a flag for each label, or a line that bends twice; and a flag if empty."""
    cells, empty = column.cells, np.isnan(column.cells)
    values, counts = np.unique(cells[~empty], return_counts=True)
    if column.labels or len(values) < 3:
        parts = [cells == value for value in values[np.argsort(-counts)[:_MOST_LABELS]]]
    else:
        low, first, middle, second, high = np.nanquantile(cells, [0.005, 1 / 3, 0.5, 2 / 3, 0.995])
        cells = np.where(empty, middle, cells)
        parts = [cells.clip(knot, high) for knot in (low, first, second)]
    terms = np.column_stack([*parts, empty]).astype(float)
    terms = terms[:, np.ptp(terms, axis=0) > 0]
    return (terms - terms.mean(axis=0)) / terms.std(axis=0)

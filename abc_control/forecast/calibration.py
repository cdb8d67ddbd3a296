"""Put returns on a common scale, and turn a predictor's spread into intervals that cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abc_control.common.constants import RATE_BOUND
from abc_control.forecast.situations import Outcomes, Predictor
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.statistics import standard_error

_FLOORS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # in mean absolute errors
_LEAST = 50  # outcomes of one kind of action; with fewer, both kinds are calibrated together


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps the (n_components,) training range of the returns to [0, 1].

    A component that was never positive is a cost written as a negative number. It is turned over,
    so that 1 is always the most of the thing that it names.
    """

    low: Floats
    high: Floats

    @classmethod
    def of(cls, returns: Floats) -> Scale:
        return cls(returns.min(axis=0), returns.max(axis=0))

    @cached_property
    def origin(self) -> Floats:
        return np.where(self._negative, self.high, self.low)

    @cached_property
    def unit(self) -> Floats:
        width = np.where(self.high > self.low, self.high - self.low, 1.0)
        return np.where(self._negative, -width, width)

    def scaled(self, returns: Floats) -> Floats:
        return (returns - self.origin) / self.unit

    def signed(self, returns: Floats) -> Floats:
        """Cut off at zero where the training returns never crossed it."""
        return np.minimum(np.maximum(returns, self._limits[0]), self._limits[1])

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        positive = (self.low >= 0) & (self.high > 0)
        return np.where(positive, 0.0, -np.inf), np.where(self._negative, 0.0, np.inf)

    @cached_property
    def _negative(self) -> Bools:
        return (self.high <= 0) & (self.low < 0)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Split-conformal intervals: mean ± factor × (standard deviation + floor).

    Attributes:
        factors, floors: (2, n_components + 1) for chosen and for other actions; the total is last.
    """

    factors: Floats
    floors: Floats

    @classmethod
    def fit(
        cls, predictor: Predictor, kinds: Sequence[Outcomes], weights: Floats, coverage: float
    ) -> Intervals:
        """Calibrate on the held-out outcomes of chosen and of other actions."""
        checks = Outcomes.join(kinds)
        means, deviations = with_total(
            *predictor.predict(checks.situations, checks.actions), weights
        )
        errors = np.abs(np.column_stack([checks.returns, checks.returns @ weights]) - means)
        known, fitted = np.isfinite(errors).all(axis=1), []
        first = np.arange(len(checks)) < len(kinds[0])
        for rows in (known & first, known & ~first):
            enough = len(np.unique(checks.groups[rows])) >= groups_needed(coverage)
            rows = rows if rows.sum() >= _LEAST and enough else known
            pairs = zip(errors[rows].T, deviations[rows].T, strict=True)
            fitted.append([_narrowest(*pair, checks.groups[rows], coverage) for pair in pairs])
        return cls(*np.moveaxis(np.array(fitted), 2, 0))

    def half_widths(self, deviations: Floats, chosen: Bools) -> Floats:
        kind = np.where(chosen, 0, 1)
        return self.factors[kind] * (deviations + self.floors[kind])


def with_total(means: Floats, deviations: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Append the total. Its spread ignores correlations, which its calibration makes up for."""
    total, spread = means @ weights[:, None], np.sqrt(deviations**2 @ weights[:, None] ** 2)
    return np.concatenate([means, total], axis=1), np.concatenate([deviations, spread], axis=1)


def groups_needed(coverage: float) -> int:
    """With fewer independent episodes or traces than this, no finite interval is sure to cover."""
    return int(np.ceil(coverage / (1 - coverage) - 1e-9))


def _narrowest(
    errors: Floats, deviations: Floats, groups: Ints, coverage: float
) -> tuple[float, float]:
    """The factor and the floor that cover with the least mean width.

    Steps of one group rise and fall together, so the finite-sample margin counts groups. That
    covers on average over all calibrations. But a user has only this one, so where groups differ
    much in how well they are covered, the margin is a bound on that share instead.
    """
    n_groups, floors = len(np.unique(groups)), np.array(_FLOORS) * max(errors.mean(), 1e-100)
    if n_groups < groups_needed(coverage):
        return np.inf, floors[0]
    scores = errors[:, None] / (deviations[:, None] + floors)
    covered = scores <= np.quantile(scores, coverage, axis=0, method="higher")
    margins = np.maximum(coverage / n_groups, RATE_BOUND * standard_error(1.0 * covered, groups))
    pairs = zip(scores.T, np.minimum(coverage + margins, 1.0), strict=True)
    factors = np.array([np.quantile(*pair, method="higher") for pair in pairs]) * (1 + 1e-9)
    best = np.argmin(factors * (deviations.mean() + floors))
    return factors[best], floors[best]

"""Measure the actions' mean effects, and ask whether practice is a lottery."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.common.constants import LEAST_LOTTERY, LOTTERY_CHANCE, NEGLIGIBLE, SURE
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.values import lambda_returns
from abc_control.method import splits
from abc_control.method.mean_effects import MeanEffects, Slopes, regress
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error

_MOST_CELLS = 2 * 10**7  # rows × terms
_MOST_KNOWN = 48
_DIGITS = 3  # or a stored mean could give back an episode that is later dropped


class Averages:
    """A log's rows, each read by the member that never trained on it.

    Args:
        counts: (n_rows,) how much each row counts.

    Attributes:
        rows, windows, folds: Of the rows that are used.
        chances: (n, n_actions) those of discrete actions, as the counts weigh the rows.
        shares: (n_actions,) how often the log takes each.
    """

    def __init__(
        self, encoder: CohortEncoder, data: Dataset, folds: Ints, counts: Floats, discount: float
    ) -> None:
        assert data.rewards is not None
        self._data, self._scaler, space = data, encoder.scaler, data.schema.action
        every = encoder.windows(data.observations, data.actions, data.steps)
        width = every.at(np.zeros(1, np.int64)).size + _MOST_KNOWN
        self.rows = rows = splits.sample_of(counts > 0, _MOST_CELLS // width, 0)
        self.windows, self.folds, self._counts = every.at(rows), folds[rows], counts[rows]
        self._outcomes = lambda_returns(data, data.rewards, discount)[rows]
        self._clusters, inputs = data.clusters_of(rows), encoder.inputs(self.windows)
        self._inputs = inputs[:, : min(_MOST_KNOWN, len(rows) // 20)]
        clock = [] if data.one_step else [data.steps[rows], data.steps[rows] == 0]
        self._known = np.column_stack(
            [encoder.expected(self.windows, self.folds), *clock, self._inputs]
        )
        self.lottery, mean = False, encoder.mean_actions(self.windows, self.folds)
        taken = encoder.scaler.actions(data.actions[rows])[:, :-1]
        if space.discrete:
            flags, chances = taken + encoder.scaler.action_mean, mean + encoder.scaler.action_mean
            sampled = np.ones(len(rows)) if data.weights is None else data.weights[rows]
            self.shares = sampled @ flags / sampled.sum()
            self.lottery = self._is_lottery(flags, chances, sampled)
            if self.lottery or self.randomised:
                chances = np.broadcast_to(self._counts @ flags / self._counts.sum(), flags.shape)
            self.chances, mean = chances, chances - encoder.scaler.action_mean
        self._departures = taken - mean

    @property
    def randomised(self) -> bool:
        return self.lottery or (self._data.probabilities is not None and self._data.one_step)

    def regress(self, further: Floats | None = None) -> Slopes:
        """On the action's parts, and then on any (n,) further term. The last label is left out."""
        terms = self._departures[:, : -1 if self._data.schema.action.discrete else None]
        terms = terms if further is None else np.column_stack([terms, further])
        return regress(self._outcomes, terms, self._known, self._counts, self._clusters)

    def gains(self, slopes: Slopes, over: int | None = None) -> tuple[Floats, Floats]:
        """With their errors: over the mixture or one action; or for each unit of the action."""
        n = self._departures.shape[1]
        if not self._data.schema.action.discrete:
            return slopes.contrasts(
                np.eye(n, len(slopes.values)) / self._scaler.action_scale[:, None]
            )
        each = np.eye(n, len(slopes.values)) * (np.arange(n) < n - 1)[:, None]
        return slopes.contrasts(each - (self.shares @ each if over is None else each[over]))

    def chance(self, slopes: Slopes) -> float:
        """Of mean effects as large as these, if there were none. By Bonferroni's bound."""
        gains, errors = self.gains(slopes)
        largest = float(np.max(np.abs(gains) / np.maximum(errors, 1e-9 * np.abs(gains) + 1e-300)))
        n_tests = 1 if self._data.schema.action.n_labels == 2 else len(gains)
        return min(2 * n_tests * slopes.chance(largest), 1.0)

    def summed_up(self, slopes: Slopes) -> MeanEffects:
        """In a lottery the control stands, or else the action that gains most, less its error."""
        control = self._data.schema.control_code if self.lottery else None
        gains, errors = self.gains(slopes, control)
        if not self.lottery:
            return MeanEffects(_rounded(gains), _rounded(errors))
        best = int(np.argmax(np.where(self.shares > 0, gains - errors, -np.inf)))
        standing = best if control is None else control
        return MeanEffects(_rounded(gains), _rounded(errors), _rounded(self.shares), standing)

    def _is_lottery(self, flags: Floats, chances: Floats, weights: Floats) -> bool:
        """Whether neither the network nor a linear test finds that practice follows anything."""
        used, known = self.shares > 0, self._data.probabilities
        if used.sum() < 2:
            return False
        if known is not None:
            return bool(
                np.allclose(
                    known[self.rows],
                    flags @ (known[self.rows] @ flags / flags.sum(0).clip(1)),
                    rtol=0.01,
                )
            )
        if len(flags) < LEAST_LOTTERY:
            return False
        gains = (
            weights
            / weights.mean()
            * np.log(np.vecdot(flags, chances).clip(1e-9) / (flags @ self.shares))
        )
        entropy, error = (
            -self.shares[used] @ np.log(self.shares[used]),
            standard_error(gains, self._clusters),
        )
        if gains.mean() > max(SURE * error, NEGLIGIBLE * entropy):
            return False
        root = np.sqrt(weights / weights.mean())[:, None]
        centred = root * (self._inputs - np.average(self._inputs, 0, weights))
        scores = root * (flags - self.shares)[:, used] / np.sqrt(self.shares[used])
        fitted, _, rank, _ = np.linalg.lstsq(centred, scores, 1e-8)
        statistic = (
            float(np.sum((centred @ fitted) ** 2)) * weights.mean() ** 2 / np.mean(weights**2)
        )
        freedom = rank * (used.sum() - 1)
        slight = statistic - freedom < NEGLIGIBLE * len(flags) * (used.sum() - 1)
        return bool(slight or chdtrc(freedom, statistic) > LOTTERY_CHANCE)


def _rounded(figures: Floats) -> tuple[float, ...]:
    return tuple(float(f"{figure:.{_DIGITS}g}") for figure in figures)

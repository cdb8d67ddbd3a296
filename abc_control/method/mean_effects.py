"""What each action adds on average, by the logged rewards.

The outcome is regressed on how far each action differs from what practice would have done there.
An error in the model of practice, or in that of the outcome, then biases the answer only through
their product (Robinson, 1988; Chernozhukov and others, 2018).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from abc_control.common.constants import LEAST_CLUSTERS, MEAN_BY_LUCK
from abc_control.method.estimate import Estimate, Z, around
from abc_control.solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class MeanEffects:
    """A model file holds this.

    Attributes:
        gains: Each discrete action's, over the log's own mixture or, in a lottery, over any named
            control. For a continuous action, each component's slope.
        errors: Their standard errors.
        shares: If practice is a lottery, how often it takes each action. Otherwise None.
        standing: In a lottery, the action that is advised unless cases favour another.
    """

    gains: tuple[float, ...]
    errors: tuple[float, ...]
    shares: tuple[float, ...] | None = None
    standing: int | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> MeanEffects:
        shares = stored["shares"] and tuple(stored["shares"])
        return cls(tuple(stored["gains"]), tuple(stored["errors"]), shares, stored["standing"])

    def fit(self, n_actions: int) -> bool:
        """Whether it could be that of so many discrete actions, or for 0, of continuous ones."""
        sizes = {len(self.gains), len(self.errors), n_actions or len(self.gains)}
        if self.shares is None:
            return len(sizes) == 1
        return sizes == {len(self.shares)} and self.standing in range(n_actions)

    @property
    def sure(self) -> bool:
        """Whether any is too large for luck, given how many there are."""
        least = -ndtri(MEAN_BY_LUCK / (2 * len(self.gains)))
        return bool(np.any(np.abs(self.gains) > least * np.array(self.errors)))

    def estimate(self, position: int) -> Estimate:
        gain, reach = self.gains[position], Z * self.errors[position]
        return around(gain, reach)


class Slopes(NamedTuple):
    """Those of a weighted regression, with two estimates of their covariance.

    Attributes:
        robust: The sandwich, over clusters. It is far too small for an action of few rows.
        classical: As if all rows were independent, and equally noisy.
        freedom: Degrees of freedom.
    """

    values: Floats
    robust: Floats
    classical: Floats
    freedom: int

    def contrasts(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Some sums of the slopes, and the larger of their two standard errors."""
        variances = (np.sum(matrix @ one * matrix, axis=1) for one in (self.robust, self.classical))
        return matrix @ self.values, np.sqrt(np.maximum(*variances).clip(0))

    def chance(self, statistic: float) -> float:
        """Of a t statistic at least so large."""
        return float(stdtr(self.freedom, -statistic))


def regress(
    outcomes: Floats, terms: Floats, known: Floats, weights: Floats, clusters: Ints
) -> Slopes:
    """The slopes on (n, k) ``terms``, given a constant and the ``known`` columns."""
    design, weights = np.column_stack([terms, known, np.ones(len(terms))]), weights / weights.mean()
    sizes = np.sqrt(weights @ design**2)
    sizes[sizes < 1e-13 * np.sqrt(len(design))] = np.inf  # only rounding errors
    design = design / sizes
    inverse = np.linalg.pinv(design.T @ (design * weights[:, None]), 1e-10, hermitian=True)
    slopes = inverse @ (design.T @ (weights * outcomes))
    misses, k = outcomes - design @ slopes, terms.shape[1]
    influence = (design * weights[:, None]) @ inverse[:, :k] / sizes[:k]
    members = np.unique(clusters, return_inverse=True)[1]
    members = members if members.max() >= LEAST_CLUSTERS - 1 else np.arange(len(outcomes))
    n, n_clusters = len(outcomes), int(members.max()) + 1
    sums = np.zeros((n_clusters, k))
    np.add.at(sums, members, influence * misses[:, None])
    spent = n / max(n - design.shape[1], 1)
    robust = sums.T @ sums * spent * n_clusters / max(n_clusters - 1, 1)
    noise = float(weights**2 @ misses**2 / (weights @ weights)) * spent
    freedom = max(min(n_clusters - 1, n - design.shape[1]), 1)
    return Slopes(slopes[:k] / sizes[:k], robust, noise * influence.T @ influence, freedom)


def as_statistic(chance: float) -> float:
    """The normal statistic that has this one-sided chance, within what a manifest can hold."""
    return float(-ndtri(np.clip(chance, 1e-300, 0.5)))

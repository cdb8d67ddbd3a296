"""Shallow trees of plain conditions, by exact search over pairs of them.

A greedy tree misses a rule whose first split shows nothing by itself, such as "treat if just one of
two signs is present". Here each split is the root of the best tree of depth two (as in Zhou, Athey
and Wager, Operations Research 2023). Sums over every pair of conditions are one matrix product.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.estimation.steps import Steps
from abc_control.evaluation.situations import Condition, Situations, in_words, simplified
from abc_control.solvers.arrays import Bools, Floats

MOST_ROWS = 5000
_MOST_CONDITIONS = 1000
_LEAST_ROWS, _LEAST_SHARE = 10, 0.01  # in a leaf
_COSTS = 0.02, 0.02, 0.05  # the share of the variance that a split must explain, by its level

Path = tuple[Condition, ...]


@dataclass(frozen=True)
class Region:
    """Situations in which something is common, or rare. ``print`` puts them in words.

    Attributes:
        conditions: All of these hold there; with none, it is everywhere.
        share: Of the steps, those that lie there; None if that is withheld.
        rate: Of those, the share at which it happens; None if there are none.
    """

    conditions: Path
    share: float | None
    rate: float | None

    def __str__(self) -> str:
        return in_words(self.conditions)


def measured(
    path: Path, situations: Situations, flags: Bools, among: Bools | None = None
) -> Region:
    among = np.ones(situations.n, bool) if among is None else among
    inside = situations.meet(path) & among
    rate = float(flags[inside].mean()) if inside.any() else None
    return Region(path, float(inside.sum() / among.sum()), rate)


class Splits:
    """The conditions that may part some rows. Among many, those that bear most on the targets.

    Args:
        targets: (n, k) to be predicted by their mean in each leaf. For flags of classes, squared
            error is Gini's impurity.
        steps: The rows.
    """

    def __init__(self, situations: Situations, targets: Floats, steps: Steps) -> None:
        self.situations, self._steps = situations, steps
        self.targets = targets / (np.sqrt(targets.var(axis=0).sum()) or 1.0)
        self._least = max(_LEAST_ROWS, _LEAST_SHARE * situations.n)
        centred, ranked = self.targets - self.targets.mean(axis=0), []
        for name in situations.columns:
            pairs = ((one, situations.meet([one])) for one in situations.conditions(name))
            usable = [(one, met) for one, met in pairs if self.enough(met) and self.enough(~met)]
            gains = (np.sum((met @ centred) ** 2) / met.var() for _, met in usable)
            ranked.append((max(gains, default=0.0), [one for one, _ in usable]))
        ranked.sort(key=lambda pair: -pair[0])
        # The leading columns keep every cut, and the others ever fewer.
        crowded = sum(len(some) for _, some in ranked) > _MOST_CONDITIONS
        thinned = []
        for place, (_, some) in enumerate(ranked):
            few = some[len(some) // 16 :: len(some) // 8 + 1]
            thinned += few if crowded and place > 5 else some
        self.conditions = thinned[:_MOST_CONDITIONS]
        flags = [situations.meet([one]) for one in self.conditions]
        self._met = np.array(flags, np.float32).reshape(len(flags), situations.n).T

    def enough(self, rows: Bools) -> bool:
        return bool(rows.sum() >= self._least) and self._steps.describable(rows)

    def sides(self, position: int) -> tuple[Condition, Condition]:
        return self.conditions[position], self.situations.opposite(self.conditions[position])

    def pair_sums(self, weights: NDArray[Any]) -> NDArray[Any]:
        """(2, 2, n_conditions, n_conditions) over the rows on each side of each two conditions."""
        met, weights = self._met[weights != 0], weights[weights != 0].astype(np.float32)
        both = met.T @ (met * weights[:, None])
        first, second = both.diagonal()[:, None], both.diagonal()
        neither = weights.sum() - first - second + both
        return np.array([[both, first - both], [second - both, neither]])

    def leaves(self, depth: int, alike: Callable[[Bools, Bools], bool] | None = None) -> list[Path]:
        """Grow a tree. Two leaves whose rows are ``alike`` become one."""

        def grow(path: Path) -> list[Path]:
            root = self._root(self.situations.meet(path), _COSTS[len(path) : depth])
            sides = [(*path, one) for one in (() if root is None else self.sides(root))]
            rows = [self.situations.meet(side) for side in sides]
            if not (sides and all(map(self.enough, rows))):
                return [path]
            below = [leaf for side in sides for leaf in grow(side)]
            return [path] if len(below) == 2 and alike and alike(*rows) else below

        return [simplified(path) for path in grow(())]

    def _root(self, rows: Bools, costs: tuple[float, ...]) -> int | None:
        if not costs or not self.conditions:
            return None
        sizes, n = self.pair_sums(rows), self.situations.n
        explained = sum(self.pair_sums(rows * target) ** 2 for target in self.targets.T)
        explained = np.where(sizes >= self._least, explained / sizes.clip(1), -np.inf)
        halves = np.array([explained[0, 0].diagonal(), explained[1, 1].diagonal()])
        if costs[1:]:
            halves = np.maximum(halves, explained.sum(axis=1).max(axis=2) - n * costs[1])
        whole = np.sum(self.targets[rows].sum(axis=0) ** 2) / rows.sum()
        totals = halves.sum(axis=0) - n * costs[0]
        return int(totals.argmax()) if totals.max() > whole else None


def regions_of(situations: Situations, flags: Bools, steps: Steps) -> list[Path]:
    """Part the rows by how often the flags hold, the most often first."""
    paths = Splits(situations, flags[:, None].astype(float), steps).leaves(2)
    return sorted(paths, key=lambda path: -flags[situations.meet(path)].mean())

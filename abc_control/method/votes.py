"""Imitating discrete actions: the weight that a history's cases put on each action."""

from dataclasses import replace

import numpy as np

from abc_control.corpus.cases import Cases
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.hull import Hull


class Votes:
    """Pooled cases, each split into one part for every action that its rows took.

    Args:
        codes: (n_rows,) the logged actions.
    """

    def __init__(self, cases: Cases, codes: Floats, n_actions: int) -> None:
        keys = cases.owners * n_actions + codes[cases.members].astype(np.int64)
        order = np.argsort(keys, kind="stable")
        self._keys, starts = np.unique(keys[order], return_index=True)
        self._cases, self._n_actions = cases, n_actions
        bounds = np.append(starts, len(keys))
        self.parts = replace(
            cases, members=cases.members[order], counts=cases.counts[order], bounds=bounds
        )

    def split(self, hull: Hull, skip: Ints, codes: Floats) -> tuple[Ints, Floats]:
        """The parts of each hull's cases that took its action, and their weights.

        Returns:
            Two arrays of the shape of ``hull.support``. The weight is 0 where there is no part.
        """
        wanted = hull.support * self._n_actions + codes[:, None].astype(np.int64)
        parts = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        found = (hull.support >= 0) & (self._keys[parts] == wanted)
        took = self.parts.terms(np.where(found, parts, -1), skip)[1]
        everyone = self._cases.terms(hull.support, skip)[1]
        return parts, hull.weights * took / np.where(found, everyone, 1.0)

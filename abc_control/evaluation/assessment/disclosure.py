"""Keep the figures of a page from giving away a few episodes by subtraction.

A mean over all 300 episodes and one over 299 give the last one's value. In general, a reader can
work out the total of any weighted sum of the groups that are described. So a group is described
only if no such sum then rests on fewer than five episodes.
"""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from abc_control.estimation.steps import LEAST_DESCRIBED, Steps
from abc_control.solvers.arrays import Bools, Floats, Ints

_MOST_TRIED = 300  # sets of episodes; a harder case counts as unsafe
_ROUNDING = 1e-6


class Disclosure:
    """The groups of held-out steps that have been described, beginning with all of them."""

    def __init__(self, steps: Steps) -> None:
        few = steps.n_episodes < LEAST_DESCRIBED  # then a plant's blocks stand in for people
        self._steps, self._groups = steps, [np.ones(steps.acted.sum(), bool)]
        self._owners = (steps.units if few else steps.log.episodes[steps.rows])[steps.acted]

    def admits(self, *groups: Bools) -> bool:
        """Whether all these (n_steps,) groups may be described too. If so, they count as such."""
        wanted = [*self._groups, *(group[self._steps.acted] for group in groups)]
        if exposes(np.column_stack(wanted), self._owners):
            return False
        self._groups = wanted
        return True

    def admitted(self, groups: Sequence[Bools]) -> list[bool]:
        """As many of one table's groups as can be, the largest first."""
        if self.admits(*groups):
            return [True] * len(groups)
        order = sorted(range(len(groups)), key=lambda at: -groups[at].sum())
        found = {at: self.admits(groups[at]) for at in order}
        return [found[at] for at in range(len(groups))]


def exposes(groups: Bools, owners: Ints) -> bool:
    """Whether a weighted sum of (n, k) groups is 0 outside some four owners, and not within."""
    packed = np.packbits(groups, axis=1)
    patterns = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]
    pairs, rows = np.unique(patterns * (owners.max() + 1) + owners, return_index=True)
    kinds = pairs // (owners.max() + 1)
    # Taking out four owners cannot remove a pattern that five have, so further ones add nothing.
    rows = rows[np.arange(len(rows)) - np.searchsorted(kinds, kinds) < LEAST_DESCRIBED]
    return _loses_rank(_basis(1.0 * groups[rows]), owners[rows], LEAST_DESCRIBED - 1, count())


def _loses_rank(basis: Floats, owners: Ints, n_removed: int, tried: Iterator[int]) -> bool:
    """Only an owner with that share of the leverage can lead so many that carry a direction."""
    leverages = np.bincount(owners, np.sum(basis**2, axis=1))
    for owner in np.flatnonzero(leverages * n_removed > 1 - _ROUNDING):
        own = owners == owner
        share = np.linalg.norm(basis[own], 2) ** 2
        if share > 1 - _ROUNDING:
            return True
        if share * n_removed > 1 - _ROUNDING and (
            next(tried) > _MOST_TRIED
            or _loses_rank(_basis(basis[~own]), owners[~own], n_removed - 1, tried)
        ):
            return True
    return False


def _basis(columns: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > _ROUNDING * sizes[0]]

"""The continuous actions that were taken in the histories most like the present one.

A hull can blend its way to almost any action, and the best of many noisy blends is often a rare
action that only looks good. Counting how often the like of it was done tells the two apart.
"""

from dataclasses import dataclass

import numba
import numpy as np

from abc_control.solvers.arrays import Bools, Floats, Ints

N_PRECEDENTS = 64
"""How many of the nearest are counted."""


@dataclass(frozen=True, eq=False)
class Precedents:
    """One row per history, nearest case first.

    Attributes:
        present: (n, k) False where the corpus had no more cases to give.
        actions: (n, k, width) stored actions.
    """

    present: Bools
    actions: Floats

    def alike(self, owners: Ints, actions: Floats, widths: Floats) -> Floats:
        """(n_options,) how many of its history's precedents are like each action; at least 1.

        Each counts exp(−d² / 2), where d is the root mean square of the components' differences,
        in units of the (width,) ``widths``.
        """
        given = self.present, self.actions, owners, actions, widths
        return _alike(*map(np.ascontiguousarray, given))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _alike(present: Bools, taken: Floats, owners: Ints, actions: Floats, widths: Floats) -> Floats:
    counts, factors = np.empty(len(owners)), 0.5 / (len(widths) * widths**2)
    for option, owner in enumerate(owners):
        count = 0.0
        for i in range(min(present.shape[1], N_PRECEDENTS)):
            if present[owner, i]:
                exponent = 0.0
                for c in range(len(widths)):
                    exponent -= factors[c] * (taken[owner, i, c] - actions[option, c]) ** 2
                count += np.exp(exponent)
        counts[option] = max(count, 1.0)
    return counts

"""Compiled densities of the continuous actions that (n_histories, k) precedents took."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step


@kernel
def count_alike(
    taken: Floats, sizes: Ints, widths: Floats, owners: Ints, actions: Floats, counts: Floats
) -> None:
    """Write how many of its history's first ``sizes`` precedents are like each action, or 1."""
    alike = np.empty(taken.shape[1])
    for option, owner in enumerate(owners):
        _compare(actions[option], taken[owner], widths, alike[: sizes[owner]])
        count = alike[: sizes[owner]].sum()
        counts[option] = count if count > 1 else 1.0


@kernel
def find_modes(
    taken: Floats,
    sizes: Ints,
    widths: Floats,
    rows: Floats,
    distances: Floats,
    tolerance: float,
    modes: Floats,
) -> None:
    """Find the action with the most ``rows`` like it, and move to the mean of those.

    Nearer rows count more, by Epanechnikov's kernel. A component stays where most of them have
    exactly its value, such as a dose of none.
    """
    weights, alike = np.empty(taken.shape[1]), np.empty((taken.shape[1], taken.shape[1]))
    for owner in range(len(taken)):
        k, own, best, most = sizes[owner], taken[owner], 0, 0.0
        reach = 1.01 * distances[owner, k - 1] + tolerance
        for i in range(k):
            weights[i] = rows[owner, i] * (1 - (distances[owner, i] / reach) ** 2)
            _compare(own[i], own, widths, alike[i, : i + 1])
            for j in range(i):
                alike[j, i] = alike[i, j]
        for i in range(k):
            density = 0.0
            for j in range(k):
                density += weights[j] * alike[i, j]
            if weights[i] > 0 and density > most:
                best, most = i, density
        for c in range(len(widths)):
            start, shift, same = own[best, c], 0.0, 0.0
            for j in range(k):
                shift += weights[j] * alike[best, j] * (own[j, c] - start)
                same += weights[j] * alike[best, j] * (own[j, c] == start)
            modes[owner, c] = start if 2 * same >= most else start + shift / most


@step
def _compare(action: Floats, others: Floats, widths: Floats, alike: Floats) -> None:
    """Write exp(−d² / 2), where d is the root mean square difference from each, in ``widths``."""
    for j in range(len(alike)):
        alike[j] = 0.0
    for c in range(len(widths)):
        own, factor = action[c], -0.5 / (len(widths) * widths[c] ** 2)
        for j in range(len(alike)):
            alike[j] += factor * (others[j, c] - own) ** 2
    for j in range(len(alike)):
        alike[j] = np.exp(alike[j])

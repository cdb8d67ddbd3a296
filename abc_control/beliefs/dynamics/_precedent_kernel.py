"""Compiled densities of the continuous actions that (n_histories, k) precedents took."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step


@kernel
def count_alike(
    taken: Floats, sizes: Ints, widths: Floats, owners: Ints, actions: Floats, counts: Floats
) -> None:
    """Write how many of its history's first ``sizes`` precedents are like each action, or 1."""
    for option, owner in enumerate(owners):
        count = 0.0
        for j in range(sizes[owner]):
            count += _likeness(taken[owner, j], actions[option], widths)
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
            for j in range(i + 1):
                alike[i, j] = alike[j, i] = _likeness(own[i], own[j], widths)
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
def _likeness(first: Floats, second: Floats, widths: Floats) -> float:
    """exp(−d² / 2), where d is two actions' root mean square difference in ``widths``."""
    squares = 0.0
    for c in range(len(widths)):
        squares += ((first[c] - second[c]) / widths[c]) ** 2
    return np.exp(-0.5 * squares / len(widths))

"""Compiled densities of the continuous actions that (n_histories, k) precedents took.

Two actions are alike by exp(−d² / 2), where d is their root mean square difference in ``widths``.
"""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step
from abc_control.solvers.vectors import N_LANES, every, exp, load, store, total


@kernel
def count_alike(
    taken: Floats, sizes: Ints, widths: Floats, owners: Ints, actions: Floats, counts: Floats
) -> None:
    """Write how many of its history's first ``sizes`` precedents are like each action, or 1."""
    room = taken.shape[1] + N_LANES
    columns, ones, shares = np.empty((len(widths), room)), np.empty(room), np.empty(room)
    for option in range(len(owners)):
        owner = owners[option]
        if option == 0 or owner != owners[option - 1]:
            _lay_out(taken, owner, sizes[owner], columns, ones)
        count = _density(columns, ones, sizes[owner], widths, actions, option, shares)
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
    room = taken.shape[1] + N_LANES
    columns, weights, shares = np.empty((len(widths), room)), np.empty(room), np.empty(room)
    for owner in range(len(taken)):
        k, own, best, most = sizes[owner], taken[owner], 0, 0.0
        _lay_out(taken, owner, k, columns, weights)
        reach = 1.01 * distances[owner, k - 1] + tolerance
        for i in range(k):
            nearness = distances[owner, i] / reach
            weights[i] = rows[owner, i] * (1 - nearness * nearness)
        for i in range(k):
            density = _density(columns, weights, k, widths, own, i, shares)
            if weights[i] > 0 and density > most:
                best, most = i, density
        _density(columns, weights, k, widths, own, best, shares)
        for c in range(len(widths)):
            start, shift, same = own[best, c], 0.0, 0.0
            for j in range(k):
                shift += shares[j] * (own[j, c] - start)
                same += shares[j] * (own[j, c] == start)
            modes[owner, c] = start if 2 * same >= most else start + shift / most


@step
def _lay_out(taken: Floats, owner: int, k: int, columns: Floats, weights: Floats) -> None:
    """Transpose one history's actions, with weights of 1, and pad both with zeros."""
    for c in range(len(columns)):
        store(0.0, columns, c, k)
        for i in range(k):
            columns[c, i], weights[i] = taken[owner, i, c], 1.0
    store(0.0, weights, k)


@step
def _density(
    columns: Floats,
    weights: Floats,
    k: int,
    widths: Floats,
    actions: Floats,
    at: int,
    shares: Floats,
) -> float:
    """Write each precedent's weight × its likeness to ``actions[at]``, and return their sum."""
    sums = every(0.0)
    for i in range(0, k, N_LANES):
        squares = every(0.0)
        for c in range(len(widths)):
            gap = (load(columns, c, i) - actions[at, c]) * (1 / widths[c])
            squares += gap * gap
        share = load(weights, i) * exp(squares * (-0.5 / len(widths)))
        store(share, shares, i)
        sums += share
    return total(sums)

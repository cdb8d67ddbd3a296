"""Greedy passes over a few points of each owner: the most different, a walk, and the distinct."""

import numpy as np

from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.compiling import kernel

_SHORTEST_CHAIN = 12  # fewer queries lie too far apart to help one another
_LONGEST_CHAIN = 256  # ordering takes the square of this


@kernel
def farthest_first(points: Floats, units: Floats, sizes: Ints, n: int) -> tuple[Ints, Floats]:
    """Pick each set's first point, then each time the farthest from those picked.

    Args:
        points: (n_sets, size, dim).
        units: (dim,) what each coordinate is measured in.
        sizes: (n_sets,) how many of each set's points may be picked.
        n: The most to pick from a set. Equal points are picked once.

    Returns:
        Each pick's set, and the point.
    """
    n_sets, room, dim = points.shape
    owners, picks, count = np.empty(n_sets * n, np.int64), np.empty((n_sets * n, dim)), 0
    scaled, gaps = np.empty((room, dim)), np.empty(room)
    for s in range(n_sets):
        size, pick = sizes[s], 0
        for i in range(size):
            gaps[i] = np.inf
            for c in range(dim):
                scaled[i, c] = points[s, i, c] / units[c]
        for _ in range(n if size else 0):
            owners[count], last, largest = s, pick, 0.0
            for c in range(dim):
                picks[count, c] = points[s, pick, c]
            count += 1
            for i in range(size):
                squares = 0.0
                for c in range(dim):
                    squares += (scaled[i, c] - scaled[last, c]) ** 2
                gaps[i] = min(gaps[i], squares)
                if gaps[i] > largest:
                    pick, largest = i, gaps[i]
            if largest == 0:
                break
    return owners[:count], picks[:count]


@kernel
def chains(points: Floats, units: Floats, owners: Ints) -> tuple[Ints, Ints, Bools]:
    """Walk through the (n, dim) points of each of the ascending ``owners``, by nearest neighbour.

    Returns:
        The points' new order, its inverse, and whether each place carries on from the one before.
    """
    n, dim = points.shape
    order, places, follows = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    scaled, start = np.empty((n, dim)), 0
    for i in range(n):
        order[i], follows[i] = i, False
        for c in range(dim):
            scaled[i, c] = points[i, c] / units[c]
    while start < n:
        stop = start + 1
        while stop < n and stop < start + _LONGEST_CHAIN and owners[stop] == owners[start]:
            stop += 1
        for place in range(start + 1, stop if stop - start >= _SHORTEST_CHAIN else 0):
            best, least, last = place, np.inf, np.uint64(order[place - 1])
            for other in range(place, stop):
                squares, point = 0.0, np.uint64(order[np.uint64(other)])
                for c in range(dim):
                    gap = scaled[point, c] - scaled[last, c]
                    squares += gap * gap
                if squares < least:
                    best, least = other, squares
            order[place], order[best], follows[place] = order[best], order[place], True
        start = stop
    for i in range(n):
        places[order[i]] = i
    return order, places, follows


@kernel
def distinct(firsts: Floats, owners: Ints, points: Floats, n: int) -> tuple[Ints, Floats]:
    """Keep at most ``n`` points that differ, for each of the ascending ``owners``.

    ``firsts`` is empty, or has a point for every owner to put before its others.
    """
    room, dim = len(firsts) + len(points), points.shape[1]
    whose, kept = np.empty(room, np.int64), np.empty((room, dim))
    count = start = i = j = 0
    while i + j < room:
        leads = j < len(firsts) and (i == len(points) or j <= owners[i])
        whose[count] = j if leads else owners[i]
        for c in range(dim):
            kept[count, c] = firsts[j, c] if leads else points[i, c]
        i, j = i + (not leads), j + leads
        start = start if whose[start] == whose[count] else count
        new, head = count - start < n, kept[count, 0]
        for other in range(start, count if new else 0):
            if kept[np.uint64(other), 0] == head:
                n_equal = 0
                for c in range(dim):
                    n_equal += kept[other, c] == kept[count, c]
                new &= n_equal < dim
        count += new
    return whose[:count], kept[:count]

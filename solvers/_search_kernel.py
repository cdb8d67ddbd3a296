"""Compiled walks through a ``Forest``. Distances are squared until they are returned."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step
from abc_control.solvers.vectors import (
    N_LANES,
    every,
    first_set,
    higher,
    highest,
    load,
    lower,
    lowest,
    n_set,
    store,
    where,
)

LEAF_SIZE = 8 * N_LANES  # a bit of one mask for each point
_MOST_PENDING = 16 * N_LANES
_BISECTIONS = 12


@kernel
def search(
    blocks: Floats,
    numbers: Ints,
    spans: Ints,
    children: Ints,
    boxes: Floats,
    alone: float,
    queries: Floats,
    roots: Ints,
    skip: Ints,
    found: Ints,
    distances: Floats,
) -> None:
    """Fill ``found`` and ``distances``, by depth-first search.

    Points within a shrinking limit gather in no order, and are sorted once at the end. A heap
    would spend most of its time on mispredicted branches.
    """
    k = found.shape[1]
    spare = k // 4 + 2
    room = k + spare + LEAF_SIZE + N_LANES
    pending, bounds = np.empty(_MOST_PENDING, np.int64), np.empty(_MOST_PENDING)
    gaps, points, ranks = np.empty(room), np.empty(room, np.int64), np.empty(room)
    measured, reach = np.empty(LEAF_SIZE), np.inf
    for q in range(len(queries)):
        n, limit, first, last = 0, np.inf, skip[q, 0], skip[q, 1]
        if q and roots[q] == roots[q - 1] and first == skip[q - 1, 0] and last == skip[q - 1, 1]:
            apart = 0.0
            for c in range(queries.shape[1]):
                apart += (queries[q, c] - queries[q - 1, c]) * (queries[q, c] - queries[q - 1, c])
            if apart < reach * reach:  # the last query's neighbours are all within this limit
                limit = (reach + np.sqrt(apart)) * (reach + np.sqrt(apart)) * (1 + 1e-12)
        pending[0], bounds[0], depth = roots[q], 0.0, 1
        while True:
            leaf, depth = _next_leaf(children, boxes, queries, q, limit, pending, bounds, depth)
            if leaf >= 0:
                within = _measure(blocks, leaf, queries, q, limit, measured)
                while within:
                    i = first_set(within)
                    within &= within - 1
                    gaps[n] = measured[i]
                    point = points[n] = numbers[leaf, i]
                    n += first >= last or spans[point, 0] < first or spans[point, 1] >= last
                if n >= k + spare or (n >= k and limit == np.inf):
                    n, limit = _tighten(gaps, points, n, k, k + spare // 2)
                if n < k + spare:
                    continue
            _sort(gaps, points, n, ranks, q, found, distances)
            if leaf < 0:
                break
            n, limit = k, distances[q, k - 1]  # ties, which no limit parts
            for i in range(k):
                gaps[i], points[i] = distances[q, i], found[q, i]
        reach = np.sqrt(distances[q, k - 1]) if n >= k else np.inf
        if n and np.sqrt(distances[q, 0]) <= alone:
            n = 1
        for i in range(k):
            found[q, i] = found[q, i] if i < n else -1
            distances[q, i] = np.sqrt(distances[q, i]) if i < n else np.inf


@kernel
def lead(
    blocks: Floats,
    numbers: Ints,
    children: Ints,
    boxes: Floats,
    points: Floats,
    roots: Ints,
    limit: float,
    leaders: Ints,
) -> None:
    """Visit the points in turn; each one whose entry of ``leaders`` is still -1 leads its ball."""
    pending, bounds = np.empty(_MOST_PENDING, np.int64), np.empty(_MOST_PENDING)
    measured = np.empty(LEAF_SIZE)
    for q in range(len(points)):
        pending[0], bounds[0], depth = roots[q], 0.0, 1 if leaders[q] < 0 else 0
        while depth:
            leaf, depth = _next_leaf(children, boxes, points, q, limit, pending, bounds, depth)
            within = _measure(blocks, leaf, points, q, limit, measured) if leaf >= 0 else 0
            while within:
                point = numbers[leaf, first_set(within)]
                within &= within - 1
                if leaders[point] < 0:
                    leaders[point] = q


@step
def _next_leaf(
    children: Ints,
    boxes: Floats,
    queries: Floats,
    q: int,
    limit: float,
    pending: Ints,
    bounds: Floats,
    depth: int,
) -> tuple[int, int]:
    """Open the pending nodes, nearer first, up to a leaf within the limit; -1 if none is left."""
    while depth:
        depth -= 1
        node = pending[depth]
        if bounds[depth] > limit:
            continue
        if node < 0:
            return -1 - node, depth
        squares = every(0.0)
        for c in range(queries.shape[1]):
            x = queries[q, c]
            gap = lower(higher(x, load(boxes, node, c, 0)), load(boxes, node, c, N_LANES)) - x
            squares += gap * gap
        within, base, aside = squares <= limit, depth, len(bounds) - N_LANES
        store(squares, bounds, aside)
        depth += n_set(within)
        left = within
        while left:
            i = first_set(left)
            left &= left - 1
            bound = bounds[aside + i]
            farther = (bound < squares) | ((bound == squares) & left)
            place = base + n_set(farther & within)
            pending[place], bounds[place] = children[node, i], bound
    return -1, 0


@step
def _measure(
    blocks: Floats, leaf: int, queries: Floats, q: int, limit: float, measured: Floats
) -> int:
    """Write the distances to a leaf's points, and return the mask of those within the limit."""
    within = 0
    for i in range(0, LEAF_SIZE, 4 * N_LANES):  # four sums at once, or each waits for the last
        a = b = c = d = every(0.0)
        for axis in range(queries.shape[1]):
            x = queries[q, axis]
            gap = load(blocks, leaf, axis, i) - x
            a += gap * gap
            gap = load(blocks, leaf, axis, i + N_LANES) - x
            b += gap * gap
            gap = load(blocks, leaf, axis, i + 2 * N_LANES) - x
            c += gap * gap
            gap = load(blocks, leaf, axis, i + 3 * N_LANES) - x
            d += gap * gap
        store(a, measured, i)
        store(b, measured, i + N_LANES)
        store(c, measured, i + 2 * N_LANES)
        store(d, measured, i + 3 * N_LANES)
    for i in range(0, LEAF_SIZE, N_LANES):
        within |= (load(measured, i) <= limit) << i
    return within


@step
def _tighten(gaps: Floats, points: Ints, n: int, k: int, enough: int) -> tuple[int, float]:
    """Find a limit that keeps at least ``k`` points and, if it can, at most ``enough``."""
    store(np.nan, gaps, n)
    lows, highs = every(np.inf), every(0.0)
    for i in range(0, n, N_LANES):
        lows, highs = lower(load(gaps, i), lows), higher(load(gaps, i), highs)
    low, high, count = lowest(lows), highest(highs), n
    for _ in range(_BISECTIONS):
        if count <= enough:
            break
        middle, within = low if k == 1 else (low + high) / 2, 0
        for i in range(0, n, N_LANES):
            within += n_set(load(gaps, i) <= middle)
        if within >= k:
            high, count = middle, within
        else:
            low = middle
    at = 0
    for i in range(n):
        gap = gaps[i]
        gaps[at], points[at] = gap, points[i]
        at += gap <= high
    return count, high


@step
def _sort(
    gaps: Floats, points: Ints, n: int, ranks: Floats, q: int, found: Ints, distances: Floats
) -> None:
    """Write the nearest points in order, by counting those that are nearer than each."""
    store(np.nan, gaps, n)
    for i in range(0, n, N_LANES):
        own = load(gaps, i)
        even = odd = every(0.0)
        for j in range(0, n, 2):
            even = where(gaps[j] < own, even + 1.0, even)
            odd = where(gaps[j + 1] < own, odd + 1.0, odd)
        store(even + odd, ranks, i)
    pairs = 0
    for i in range(n):
        pairs += int(ranks[i])
    for i in range(n):
        rank = int(ranks[i])
        if 2 * pairs < n * (n - 1):  # some share a rank
            for j in range(n):
                rank += (gaps[j] == gaps[i]) & (points[j] < points[i])
        if rank < found.shape[1]:
            found[q, rank], distances[q, rank] = points[i], gaps[i]

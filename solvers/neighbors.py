"""Exact nearest neighbours, within a group of points and outside a range of rows.

Library trees cannot skip points during the search. A case must skip its own episode, which can
hold thousands of its nearest neighbours, so filtering their answers afterwards does not do.
"""

from typing import NamedTuple

import numpy as np

from abc_control.solvers import _search_kernel
from abc_control.solvers._search_kernel import LEAF_SIZE
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.threads import run_in_blocks
from abc_control.solvers.vectors import N_LANES, aligned

_SAMPLE = 32  # points that show which side of a node is the widest


class Forest(NamedTuple):
    """One k-d tree per group. A node has a child for each lane, so all are measured at once.

    Attributes:
        blocks: (n_leaves, dim, leaf size) coordinates, padded with NaN.
        numbers: (n_leaves, leaf size) the caller's number of each point.
        spans: (n_points, 2) the first and last row behind each of those numbers.
        children: (n_nodes, n_lanes) nodes, or −1 − a leaf. Node ``g`` is the root of group ``g``.
        boxes: (n_nodes, dim, 2 × n_lanes) the children's lowest coordinates, then their highest.
    """

    blocks: Floats
    numbers: Ints
    spans: Ints
    children: Ints
    boxes: Floats


def build_forest(
    points: Floats, groups: Ints | None = None, n_groups: int = 1, spans: Ints | None = None
) -> Forest:
    """Index (n_points, dim) points. A group may be empty. By default a point spans its own row."""
    groups = np.zeros(len(points), np.int64) if groups is None else groups
    leaves: list[Ints] = []
    nodes: list[list[int]] = [[] for _ in range(n_groups)]

    def divide(rows: Ints, node: int) -> int:
        size = LEAF_SIZE
        while size * N_LANES < len(rows):
            size *= N_LANES
        for part in _parts(points, rows, size):
            if len(part) <= LEAF_SIZE:
                leaves.append(part)
                nodes[node].append(-len(leaves))
            else:
                nodes.append([])
                nodes[node].append(divide(part, len(nodes) - 1))
        return node

    order = np.argsort(groups, kind="stable")
    for root, rows in enumerate(np.split(order, np.bincount(groups, None, n_groups).cumsum()[:-1])):
        divide(rows, root)
    numbers = np.zeros((len(leaves), LEAF_SIZE), np.int64)
    blocks = aligned(len(leaves), points.shape[1], LEAF_SIZE)
    for leaf, rows in enumerate(leaves):
        numbers[leaf, : len(rows)], blocks[leaf, :, : len(rows)] = rows, points.take(rows, 0).T
    spans = np.arange(len(points)).repeat(2).reshape(-1, 2) if spans is None else spans
    return Forest(blocks, numbers, np.ascontiguousarray(spans), *_boxed(nodes, blocks))


def nearest(
    forest: Forest,
    queries: Floats,
    k: int,
    groups: Ints | None = None,
    skip: Ints | None = None,
    alone: float = -1.0,
) -> tuple[Ints, Floats]:
    """Find each query's ``k`` nearest points, nearest first. Ties go to the lower number.

    Args:
        forest: The indexed points.
        queries: (n_queries, dim).
        k: How many neighbours to find.
        groups: (n_queries,) the group to search; by default the first.
        skip: (n_queries, 2) half-open ranges of rows. A point whose whole span lies in its
            query's range is passed over.
        alone: If the nearest point is this close, no other is given.

    Returns:
        (n_queries, k) point numbers padded with -1, and their distances padded with infinity.
    """
    n = len(queries)
    roots = np.zeros(n, np.int64) if groups is None else np.ascontiguousarray(groups)
    ranges = np.zeros((n, 2), np.int64) if skip is None else np.ascontiguousarray(skip)
    found, distances = np.empty((n, k), np.int64), np.empty((n, k))
    parts = np.ascontiguousarray(queries), roots, ranges, found, distances
    run_in_blocks(_search_kernel.search, (*forest, alone), parts)
    return found, distances


def cover(points: Floats, groups: Ints, n_groups: int, radius: float) -> Ints:
    """Give each point a leader: a point of its group within ``radius``.

    Leaders lead themselves, and are more than ``radius`` apart. Earlier points lead first.
    """
    blocks, numbers, _, children, boxes = build_forest(points, groups, n_groups)
    leaders, given = np.full(len(points), -1), map(np.ascontiguousarray, (points, groups))
    _search_kernel.lead(blocks, numbers, children, boxes, *given, float(radius) ** 2, leaders)
    return leaders


def _parts(points: Floats, rows: Ints, size: int) -> list[Ints]:
    """Halve rows along their widest side, until all parts but the last have ``size`` of them."""
    if len(rows) <= size:
        return [rows] if len(rows) else []
    sample = points.take(rows[:: len(rows) // _SAMPLE], 0)
    middle = -(-len(rows) // size) // 2 * size
    rows = rows[points[:, (sample.max(0) - sample.min(0)).argmax()][rows].argpartition(middle)]
    return _parts(points, rows[:middle], size) + _parts(points, rows[middle:], size)


def _boxed(nodes: list[list[int]], blocks: Floats) -> tuple[Ints, Floats]:
    """A forest's ``children`` and ``boxes``. An absent child has a box that nothing is near."""
    children = np.full((len(nodes), N_LANES), -1)
    boxes = aligned(len(nodes), blocks.shape[1], 2 * N_LANES)
    # The bounds of each node, and then of each leaf from the last to the first.
    lows, highs = (
        np.vstack([boxes[..., 0], extreme.reduce(blocks, axis=2)[::-1]])
        for extreme in (np.fmin, np.fmax)
    )
    for node, own in reversed(list(enumerate(nodes))):
        if own:
            low, high, children[node, : len(own)] = lows[own], highs[own], own
            boxes[node, :, : len(own)], boxes[node, :, N_LANES:][:, : len(own)] = low.T, high.T
            lows[node], highs[node] = low.min(axis=0), high.max(axis=0)
    return children, boxes

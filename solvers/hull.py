"""Write each query as a convex blend of a few nearby points."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from abc_control.common.errors import InputError
from abc_control.solvers import _hull_cvxpy, _hull_kernel
from abc_control.solvers.arrays import Bools, Floats, Ints, as_floats
from abc_control.solvers.neighbors import build_forest, nearest
from abc_control.solvers.threads import run_in_blocks

_LARGEST = 1e60  # products of squared distances must not overflow
_MOST_LISTED = 2**23


@dataclass(frozen=True, eq=False)
class Hull:
    """The minimal hull of each query.

    Attributes:
        support: (n_queries, m) rows of the points, heaviest first, padded with -1. ``m`` is the
            smaller of dim + 1 and the number of neighbours.
        weights: (n_queries, m) non-negative and padded with 0; each row sums to one.
        residuals: (n_queries,) the distance from each query to its blend. Under 1e-9 of the
            support's distance, it is zero.
        spreads: (n_queries,) Σ weight × squared distance from the query.
    """

    support: Ints
    weights: Floats
    residuals: Floats
    spreads: Floats

    def __getitem__(self, at: Ints | Bools) -> "Hull":
        """The hulls of some of the queries."""
        return Hull(self.support[at], self.weights[at], self.residuals[at], self.spreads[at])


def decompose(
    queries: ArrayLike,
    points: ArrayLike,
    n_neighbors: int | None = None,
    *,
    backend: Literal["numba", "cvxpy"] = "numba",
) -> Hull:
    """Find the point closest to each query in the convex hull of its nearest points.

    Where several blends reach that point, the one with the least spread wins. Inside the hull
    that is the Delaunay simplex around the query. It is unique for points in general position;
    otherwise one of the tied blends is returned, the same on every call.

    Args:
        queries: (n_queries, dim), or (dim,) for one.
        points: (n_points, dim). They may repeat, lie on a line, or be fewer than ``dim``.
        n_neighbors: How many nearest points each query may use; None for all.
        backend: "numba" is compiled and threaded. "cvxpy" is the slow reference, and an extra.

    Raises:
        InputError: The shapes disagree, or a value is not finite.

    Example:
        >>> hull = decompose([[1, 0]], [[7, 0], [3, 0], [-1, 0]])
        >>> sorted(hull.support[0, :2].tolist()), hull.weights.tolist()
        ([1, 2], [[0.5, 0.5, 0.0]])
    """
    queries = _checked(np.atleast_2d(as_floats(queries, "queries")), "queries")
    points = _checked(as_floats(points, "points"), "points")
    if queries.shape[1] != points.shape[1]:
        raise InputError(
            f"queries have {queries.shape[1]} dimensions but points have {points.shape[1]}."
        )
    if len(points) == 0:
        raise InputError("points is empty; a hull needs at least one point.")
    if n_neighbors is not None and not (isinstance(n_neighbors, Integral) and n_neighbors > 0):
        raise InputError(f"n_neighbors must be a positive integer or None, not {n_neighbors!r}.")
    if backend not in ("numba", "cvxpy"):
        raise InputError(f'backend must be "numba" or "cvxpy", not {backend!r}.')

    if n_neighbors is None or n_neighbors >= len(points):
        neighbors = np.broadcast_to(np.arange(len(points)), (len(queries), len(points)))
    else:
        neighbors, _ = nearest(build_forest(points), queries, int(n_neighbors))
    if backend == "cvxpy":
        hull = _blank(queries, neighbors)
        _hull_cvxpy.solve_hulls(queries, points, neighbors, *vars(hull).values())
        return hull
    n_parts = neighbors.size // _MOST_LISTED + 1  # one list for all queries is never copied whole
    parts = zip(np.array_split(queries, n_parts), np.array_split(neighbors, n_parts), strict=True)
    hulls = [vars(decompose_over(part, points, found.copy())).values() for part, found in parts]
    return Hull(*map(np.concatenate, zip(*hulls, strict=True)))


def decompose_over(
    queries: Floats, points: Floats, neighbors: Ints, follows: Bools | None = None
) -> Hull:
    """Decompose trusted queries over given (n_queries, k) neighbours, padded with -1.

    A query without neighbours gets no support and an infinite residual. One that ``follows`` the
    query before starts from that one's support, which is quicker if they are close.
    """
    hull = _blank(queries, neighbors)
    follows = np.zeros(len(queries), bool) if follows is None else follows
    parts = np.ascontiguousarray(queries), np.ascontiguousarray(neighbors), follows
    run_in_blocks(_hull_kernel.solve_hulls, (points,), (*parts, *vars(hull).values()), follows)
    return hull


def _blank(queries: Floats, neighbors: Ints) -> Hull:
    n, m = len(queries), min(queries.shape[1] + 1, neighbors.shape[1])
    return Hull(np.empty((n, m), np.int64), np.empty((n, m)), np.empty(n), np.empty(n))


def _checked(array: Floats, name: str) -> Floats:
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"{name} must have shape (n, dim) with dim ≥ 1, not {array.shape}.")
    bad = np.argwhere(~(np.abs(array) <= _LARGEST))
    if len(bad):
        row, column = bad[0]
        raise InputError(
            f"{name}[{row}, {column}] is {array[row, column]}; "
            f"values must be finite and at most {_LARGEST:g} in size."
        )
    return array

"""The minimal hull as two convex programs: slow, short, and independent of the kernel."""

import numpy as np

from abc_control.common.errors import require
from abc_control.solvers.arrays import Floats, Ints

_ZERO = 1e-8  # the solvers' accuracy, as a share of the points' extent


def solve_hulls(
    queries: Floats,
    points: Floats,
    neighbors: Ints,
    support: Ints,
    weights: Floats,
    residuals: Floats,
    spreads: Floats,
) -> None:
    """Fill the outputs as the compiled ``solve_hulls`` does."""
    support[:], weights[:] = -1, 0.0
    for q, (query, rows) in enumerate(zip(queries, neighbors, strict=True)):
        rows = rows[rows >= 0]
        centre = points[rows].mean(axis=0)
        extent = np.abs(points[rows] - centre).max() or 1.0
        shares = _weights((points[rows] - centre) / extent, (query - centre) / extent)
        kept = np.argsort(-shares, kind="stable")[: support.shape[1]]
        kept = kept[shares[kept] > _ZERO / 10]
        shares = shares[kept] / shares[kept].sum()
        offsets = points[rows[kept]] - query
        gap = np.linalg.norm(shares @ offsets)
        support[q, : len(kept)], weights[q, : len(kept)] = rows[kept], shares
        residuals[q] = gap if gap > _ZERO * extent else 0.0
        spreads[q] = shares @ np.sum(offsets**2, axis=1)


def _weights(points: Floats, target: Floats) -> Floats:
    cp = require("cvxpy", "cvxpy")
    w = cp.Variable(len(points), nonneg=True)
    distance = np.linalg.norm(target)
    if distance < 2 * np.sqrt(len(target)):
        gap = cp.norm(points.T @ w - target)
    else:  # surely outside; the square, less its huge constant, has the same minimum
        gap = (cp.sum_squares(points.T @ w) - 2 * (points @ target) @ w) / distance
    cp.Problem(cp.Minimize(gap), [cp.sum(w) == 1]).solve(
        solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10
    )
    inexact = np.maximum(w.value, 0.0)
    inexact /= inexact.sum()
    spread = np.sum((points - inexact @ points) ** 2, axis=1) @ w
    # The same blend, in orthonormal coordinates: thin clouds would otherwise look infeasible.
    coordinates, sizes, _ = np.linalg.svd(points, full_matrices=False)
    sums = np.vstack([coordinates[:, sizes > _ZERO].T, np.ones(len(points))])
    # HiGHS returns a vertex, which has at most dim + 1 points.
    cp.Problem(cp.Minimize(spread), [sums @ w == sums @ inexact]).solve(
        solver=cp.HIGHS, primal_feasibility_tolerance=1e-9, presolve="off"
    )
    return w.value

"""k-means on the k-d tree, so that thousands of centres cost little more than a few."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.neighbors import build_forest, nearest

_ITERATIONS = 8


def kmeans(points: Floats, n_centres: int, fixed: Floats, rng: np.random.Generator) -> Ints:
    """(n_points,) each point's centre: one of the ``fixed`` ones, or one of ``n_centres`` more.

    Those start at random points and move by Lloyd's iteration. Any may end with no points.
    """
    centres = np.vstack([fixed, points[rng.choice(len(points), n_centres, replace=False)]])
    for _ in range(_ITERATIONS):
        labels = nearest(build_forest(centres), points, 1)[0][:, 0]
        sizes = np.bincount(labels, minlength=len(centres))
        sums = np.column_stack([np.bincount(labels, column, len(centres)) for column in points.T])
        moves = (sizes > 0) & (np.arange(len(centres)) >= len(fixed))
        centres[moves] = sums[moves] / sizes[moves, None]
    return labels

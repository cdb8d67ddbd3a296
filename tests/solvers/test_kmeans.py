import numpy as np
import pytest
from scipy.cluster.vq import kmeans2

from abc_control.solvers.kmeans import kmeans


@pytest.mark.parametrize("seed", range(3))
def test_it_is_lloyds_iteration_from_random_points(seed):
    points = np.random.default_rng(seed).normal(size=(500, 3))
    starts = points[np.random.default_rng(7).choice(500, 12, replace=False)]
    expected = kmeans2(points, starts, iter=8, minit="matrix")[1]
    assert kmeans(points, 12, points[:0], np.random.default_rng(7)).tolist() == expected.tolist()


def test_fixed_centres_stay_where_they_are():
    points = np.array([[0.9], [1.1], [9.0], [9.0], [9.0]])
    labels = kmeans(points, 0, np.array([[0.0], [2.0]]), np.random.default_rng(0))
    assert labels.tolist() == [0, 1, 1, 1, 1]  # had the second moved, 1.1 would have left it

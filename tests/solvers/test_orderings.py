import numpy as np
import pytest
from scipy.spatial.distance import cdist

from abc_control.solvers.orderings import chains, distinct, farthest_first


@pytest.mark.parametrize("dim", [1, 3])
def test_each_pick_is_the_farthest_from_the_earlier_ones(dim):
    rng = np.random.default_rng(dim)
    points, sizes = rng.integers(0, 4, (20, 30, dim)).astype(float), rng.integers(0, 31, 20)
    sizes[0], units = 0, 2.0 ** np.arange(dim)
    owners, picks = farthest_first(points, units, sizes, 8)
    for owner, (cloud, size) in enumerate(zip(points, sizes, strict=True)):
        distances, expected = cdist(cloud[:size] / units, cloud[:size] / units), [0][:size]
        while 0 < len(expected) < 8 and (gaps := distances[expected].min(axis=0)).any():
            expected.append(gaps.argmax())
        np.testing.assert_array_equal(picks[owners == owner], cloud[expected])


@pytest.mark.parametrize("led", [False, True])
def test_each_owner_keeps_its_first_few_distinct_points(led):
    rng = np.random.default_rng(0)
    owners = np.sort(rng.choice([1, 2, 4], 40))
    points, firsts = 1.0 * rng.integers(0, 3, (40, 2)), 1.0 * rng.integers(0, 3, (6 * led, 2))
    whose, kept = distinct(firsts, owners, points, 5)
    assert (np.diff(whose) >= 0).all()
    for owner in range(6):
        listed = map(tuple, [*firsts[owner : owner + 1], *points[owners == owner]])
        assert list(map(tuple, kept[whose == owner])) == list(dict.fromkeys(listed))[:5]


def test_chains_stay_within_an_owner_and_leave_short_lists_alone():
    owners = np.repeat([0, 1, 2], [20, 5, 300])
    points = np.random.default_rng(0).random((325, 1))
    points[0] = 0.0
    order, places, follows = chains(points, np.ones(1), owners)
    assert order[places].tolist() == list(range(325))
    np.testing.assert_array_equal(owners[order], owners)
    np.testing.assert_array_equal(order[:25], [*points[:20, 0].argsort(), *range(20, 25)])
    assert np.flatnonzero(~follows).tolist() == [0, 20, 21, 22, 23, 24, 25, 25 + 256]

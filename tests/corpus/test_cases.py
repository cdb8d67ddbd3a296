import numpy as np
import pytest

from abc_control.corpus.cases import Cases
from abc_control.solvers.hull import Hull


def pool(beliefs, groups=None, counts=None, radius=0.0):
    beliefs = np.array(beliefs, float).reshape(len(beliefs), -1)
    groups = np.zeros(len(beliefs), int) if groups is None else np.array(groups)
    counts = np.ones(len(beliefs)) if counts is None else np.array(counts, float)
    return Cases.pool(beliefs, beliefs, groups, groups.max() + 1, counts, radius)


def members(cases):
    return [rows.tolist() for rows in np.split(cases.members, cases.bounds[1:-1])]


def test_equal_beliefs_pool_only_within_an_action():
    assert members(pool([0, 1, 0, 0, 1], groups=[0, 0, 1, 0, 0])) == [[0, 3], [1, 4], [2]]


def test_near_beliefs_pool_at_their_weighted_mean_and_weight_zero_drops_a_row():
    cases = pool([0.0, 0.4, 5.0, 0.1], counts=[1, 3, 1, 0], radius=0.5)
    assert members(cases) == [[0, 1], [2]]
    np.testing.assert_allclose(cases.beliefs[:, 0], [0.3, 5.0])


@pytest.mark.parametrize("seed", range(5))
def test_sums_without_a_range_of_rows_equal_direct_sums(seed):
    rng = np.random.default_rng(seed)
    beliefs, counts, values = rng.integers(0, 6, 60), rng.integers(0, 4, 60), rng.normal(size=60)
    cases = pool(beliefs, counts=counts)
    which, skip = rng.integers(0, len(cases), 200), np.sort(rng.integers(0, 70, (200, 2)))
    terms, sizes = (part[:, 0] for part in cases.terms(which[:, None], skip))
    sums = cases.running_sums(values)[terms] @ [1, -1, 1]
    for i, (low, high) in enumerate(skip):
        same = np.isclose(beliefs, cases.beliefs[which[i], 0])
        rows = [r for r in range(60) if same[r] and counts[r] and not low <= r < high]
        assert cases.rows(which[i], skip[i])[0].tolist() == rows
        assert sums[i] == pytest.approx(counts[rows] @ values[rows])
        assert sizes[i] == counts[rows].sum()


def test_a_case_is_out_of_reach_only_when_all_its_rows_are_skipped():
    cases, query, group = pool([0, 1, 0, 3]), np.zeros((1, 1)), np.zeros(1, int)
    residuals = [
        cases.decompose(query, group, np.array([[0, stop]]), 8).residuals[0] for stop in range(5)
    ]
    assert residuals == [0, 0, 0, 3, np.inf]


@pytest.mark.parametrize("shared", [False, True])
def test_the_standard_error_of_a_difference_of_blends_is_its_spread_over_fresh_outcomes(shared):
    rng, sizes, spreads = np.random.default_rng(0), [40, 160, 90], np.array([1.0, 3.0, 0.5])
    owners = np.repeat(np.arange(3), sizes)
    cases, skip = pool(owners), np.zeros((2, 2), np.int64)
    support = np.array([[0, 1], [1 if shared else 2, -1]])
    hull = Hull(support, np.array([[0.3, 0.7], [1.0, 0.0]]), np.zeros(2), np.zeros(2))
    differences, errors = [], []
    for _ in range(1000):
        values = 5 + spreads[owners] * rng.normal(size=len(owners))
        sums = cases.running_sums(values), cases.running_sums(values**2)
        differences.append(np.diff(cases.blend(hull, skip, sums[0])))
        errors.append(cases.appraise(hull, skip, *sums, np.array([1, 1]), 2.0)[2])
    assert np.mean(errors, axis=0) == pytest.approx([np.std(differences), 0], rel=0.07)

"""The compiled choice rule, against its description sorted in plain Python."""

import numpy as np
import pytest

from abc_control.method import _choice_kernel


@pytest.mark.parametrize("seed", range(6))
def test_the_best_candidate_is_the_first_by_class_then_merit_then_spread(seed):
    rng, n = np.random.default_rng(seed), 200
    owners = np.repeat(np.arange(n), rng.integers(1, 6, n))
    residuals = rng.choice([0.0, 1.0, 2.0, np.inf], len(owners))
    spreads, scores = 1.0 * rng.integers(0, 3, (2, len(owners)))
    favoured, allowed, passing = rng.random((3, len(owners))) < 0.7
    strange, firsts = rng.random(n) < 0.1, np.searchsorted(owners, np.arange(n))
    usual = firsts if seed % 2 else firsts[:0]
    fallback = np.where(rng.random(n) < 0.5, np.append(firsts[1:], len(owners)) - 1, -1)
    supported, keys, best = passing.copy(), np.empty((2, len(owners))), np.empty(n, np.int64)
    blurred = scores + rng.normal(0, 1e-14, len(owners))
    _choice_kernel.rank(
        owners, residuals, spreads, blurred, favoured, allowed, strange, usual, fallback,
        1.0, False, supported, keys, best,
    )  # fmt: skip

    def key(i):
        habit = firsts[owners[i]]
        stands = len(usual) and allowed[habit] and np.isfinite(residuals[habit])
        classes = [stands and i != habit and supported[i] and favoured[i], stands and i == habit]
        merit = -scores[i] if supported[i] else residuals[i]
        return [*classes, supported[i], True].index(True) if allowed[i] else 4, merit, spreads[i]

    np.testing.assert_array_equal(supported, passing & ~strange[owners])
    for owner, chosen in enumerate(best):
        first = min(np.flatnonzero(owners == owner), key=key)
        assert chosen == (first if supported[first] or fallback[owner] < 0 else fallback[owner])
    np.testing.assert_array_equal(np.lexsort((spreads, *keys[::-1], owners))[firsts], best)

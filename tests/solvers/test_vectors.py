import numba
import numpy as np

from abc_control.solvers import vectors


@numba.njit
def exponentials(numbers, out):
    for i in range(0, len(numbers), vectors.N_LANES):
        vectors.store(vectors.exp(vectors.load(numbers, i)), out, i)


def test_exp_is_numpys_to_rounding_and_stays_finite():
    numbers = np.append(np.random.default_rng(0).uniform(-600, 600, 3996), [0, -1e99, 1e99, np.nan])
    exponentials(numbers, found := np.empty(4000))
    np.testing.assert_allclose(found, np.exp(numbers.clip(-600, 600)), rtol=1e-15)


def test_an_aligned_array_starts_at_a_cache_line():
    assert {vectors.aligned(n, 3).ctypes.data % 64 for n in range(1, 40)} == {0}

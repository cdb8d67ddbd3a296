from abc_control.solvers import vectors


def test_an_aligned_array_starts_at_a_cache_line():
    assert {vectors.aligned(n, 3).ctypes.data % 64 for n in range(1, 40)} == {0}

import os
import subprocess
import sys

import pytest

# File modes do not bind root, so numba is left without any place to try instead.
PROGRAM = """
import numba
from numba.core.caching import CacheImpl
CacheImpl._locator_classes.clear()
import abc_control.corpus.cases, abc_control.solvers.verifier
try:
    numba.njit(cache=True)(lambda: 0)
except RuntimeError:
    print("others' kernels are left alone")
"""


def test_kernels_are_imported_with_advice_where_numba_has_no_cache():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout == "others' kernels are left alone\n", done.stderr
    assert "Set NUMBA_CACHE_DIR" in done.stderr


def test_a_terminal_is_told_once_that_kernels_are_compiling(tmp_path):
    code = (
        "import sys, numba; sys.stderr.isatty = lambda: True\n"
        "import abc_control.solvers\n"
        "numba.njit(lambda: 0)(); print('theirs', file=sys.stderr)\n"
        "__name__ = 'abc_control.kernels'\n"
        "numba.njit(lambda: 1)(); numba.njit(lambda: 2)()"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert (errors.startswith("theirs"), errors.count("compiling")) == (True, 1)


@pytest.mark.slow
def test_another_process_compiles_the_hull_and_runs_nothing_from_the_folder(tmp_path):
    (tmp_path / "numba.py").write_text("raise SystemExit")
    code = (
        "from abc_control.solvers import _hull_kernel, decompose\n"
        "print(decompose([1], [[0], [4], [9]], 2).weights)\n"
        "print(len(_hull_kernel.solve_hulls.stats.cache_misses))"
    )
    changes = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", code],
        cwd=tmp_path, env=os.environ | changes, capture_output=True, text=True,
    )  # fmt: skip
    assert done.stdout == "[[0.75 0.25]]\n0\n", done.stderr

import subprocess
import sys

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
        "from abc_control.solvers.compiling import announced\n"
        "scope = announced(); scope.__enter__()\n"
        "numba.njit(lambda: 0)(); print('theirs', file=sys.stderr)\n"
        "__name__ = 'abc_control.kernels'\n"
        "numba.njit(lambda: 1)(); numba.njit(lambda: 2)()"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert (errors.startswith("theirs"), errors.count("compiling")) == (True, 1)


def test_an_import_leaves_numba_as_it_was():
    code = (
        "from numba.core import dispatcher, event\n"
        "def state(): return dict(vars(dispatcher.Dispatcher)), any(event._registered.values())\n"
        "before = state()\n"
        "import abc_control.controller\n"
        "assert state() == before"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

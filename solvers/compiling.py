"""How this package's kernels are compiled and kept, and what the user sees of that.

They go uncached where no folder can be written. numba would refuse them on import, and its cache is
pickled, so a shared folder is no way out.
"""

import atexit
import os
import subprocess
import sys
import warnings
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable

from abc_control.common.progress import is_shown

# Division is unchecked. The rest is spelt out, or a step would inherit it and compile again.
_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_OPTIONS |= {"fastmath": False, "forceinline": False}
kernel: Any = numba.njit(cache=True, **_OPTIONS)
"""Compiles a function that Python calls."""
step: Any = register_jitable(_nrt=False, **_OPTIONS)
"""Compiles one that only kernels of its own file call. It allocates nothing."""

_SHARED = [Path(__file__), Path(__file__).with_name("lanes.py")]
_SHARED_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in _SHARED))
_SOLVE_A_HULL = "from abc_control.solvers import decompose; decompose([0], [[0]])"
_enable_caching = Dispatcher.enable_caching


class _FirstUse(event.Listener):
    """At the first kernel that is not cached, say so, and have another core compile the hull.

    That one takes as long as all the others, and is needed last.
    """

    begun = False
    helper: subprocess.Popen[bytes] | None = None

    def on_start(self, started: Any) -> None:
        if self.begun or not _is_ours(missing := started.data["dispatcher"]):
            return
        self.begun = True
        if is_shown(None):
            print("\nnote: compiling for this machine; later runs reuse that", file=sys.stderr)
        # In an embedded or frozen program, the executable is no interpreter.
        able = Path(sys.executable or "").name.startswith("python") and missing.stats.cache_path
        if able and numba.config.NUMBA_NUM_THREADS > 1 and missing.__name__ != "solve_hulls":
            changes = {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
            self.helper = subprocess.Popen(
                [sys.executable, "-P", "-c", _SOLVE_A_HULL], env=os.environ | changes,
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
            atexit.register(self.helper.kill)

    def on_end(self, ended: Any) -> None:
        pass


def await_the_hull() -> None:
    """If another process is compiling it. Should that fail, this one compiles it as usual."""
    if _first_use.helper is not None:
        _first_use.helper.wait()


def _is_ours(kernel: Any) -> bool:
    return str(kernel.py_func.__module__).startswith("abc_control.")


def _cache_if_possible(kernel: Any) -> None:
    try:
        _enable_caching(kernel)
    except RuntimeError:
        if not _is_ours(kernel):
            raise
        warnings.warn(
            "abc-control cannot keep its compiled code, so every run compiles it again. "
            "Set NUMBA_CACHE_DIR to a folder that only you can write.",
            RuntimeWarning,
            stacklevel=1,
        )
    else:
        if _is_ours(kernel):  # numba watches only the kernel's own file
            index = kernel._cache._cache_file
            index._source_stamp = index._source_stamp, _SHARED_STAMP


_first_use = _FirstUse()
Dispatcher.enable_caching = _cache_if_possible
event.register("numba:compile", _first_use)

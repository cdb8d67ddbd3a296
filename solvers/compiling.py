"""How this package's kernels are compiled and kept, and what the user sees of that."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from abc_control.common.progress import is_shown

# Division is unchecked. The rest is spelt out, or a step would inherit it and compile again.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_OPTIONS |= {"fastmath": False, "forceinline": False}
step: Any = register_jitable(_nrt=False, **_OPTIONS)
"""Compiles a function that only kernels of its own file call. It allocates nothing."""


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls.

    It goes uncached where no folder can be written. numba's cache is pickled, so a shared folder is
    no way out.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS | options)(function)
    except RuntimeError:
        warnings.warn(
            "abc-control cannot keep its compiled code, so every run compiles it again. "
            "Set NUMBA_CACHE_DIR to a folder that only you can write.",
            RuntimeWarning,
            stacklevel=1,
        )
        return numba.njit(**_OPTIONS | options)(function)


class _Announcer(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("abc_control.")
        if ours and not _Announcer.said and is_shown(None):
            _Announcer.said = True
            print("\nnote: compiling for this machine; later runs reuse that", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


@contextmanager
def announced() -> Iterator[None]:
    """Within this, a terminal is told once that it waits for a kernel to be compiled."""
    with event.install_listener("numba:compile", _Announcer()):
        yield

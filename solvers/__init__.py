"""Numerical solvers: arrays in, arrays out."""

if __name__ != "abc_control.solvers":
    # numba keys its cache by file, so a second copy under another name would spoil it.
    raise ImportError(f"import this package as abc_control.solvers, not as {__name__}")

from abc_control.solvers.hull import Hull, decompose

__all__ = ["Hull", "decompose"]

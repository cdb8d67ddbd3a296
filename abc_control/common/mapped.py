"""A model file that is mapped into memory, and the check that nobody has written into it.

Reading a page of a file that has since been cut short kills the process, so whatever holds such an
array checks the file first.
"""

import mmap
import os
import weakref
from pathlib import Path
from typing import Any, BinaryIO

from abc_control.common.errors import InputError


class MappedFile(mmap.mmap):
    """Calling it refuses a file that was changed in place. One that was replaced is unharmed."""

    def __new__(cls, path: Path, file: BinaryIO) -> "MappedFile":
        # Writable, though never to the file: numba would compile again for read-only arrays.
        return super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_COPY)

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._descriptor = path, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._stamped()

    def __call__(self) -> None:
        if self._stamped() != self._stamp:
            raise InputError(
                f"{self._path} was overwritten while this controller was reading from it. Load it "
                "again. To swap a large model that is in use, rename the new file onto it."
            )

    def __reduce__(self) -> Any:
        """A worker gets copies of the arrays, so it has None in place of this."""
        return type(None), ()

    def _stamped(self) -> tuple[int, int]:
        found = os.fstat(self._descriptor)
        return found.st_size, found.st_mtime_ns


def check_source(array: Any) -> None:
    """If an array lies in a mapped file, check that file."""
    while (base := getattr(array, "base", None)) is not None:
        array = base
    if isinstance(array, memoryview) and isinstance(array.obj, MappedFile):
        array.obj()

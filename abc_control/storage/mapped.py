"""A model file that is mapped into memory, and the check that nobody has written into it."""

import mmap
import os
import weakref
from pathlib import Path
from typing import Any, BinaryIO

from abc_control.common.errors import InputError


class MappedFile:
    """Calling it refuses a file that was changed in place. One that was replaced is unharmed."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._descriptor = path, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._stamped()
        # Writable, though never to the file: numba would compile again for read-only arrays.
        self.content = memoryview(mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_COPY))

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

"""Open a text file in the encoding that it was saved in."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

import chardet

from abc_control.common.errors import InputError
from abc_control.common.messages import warn

_ALL = 1 << 62  # bytes, since a log's first accent may be on its last line
_LEGACY = "Windows-1252"
_CANDIDATES = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _LEGACY


@contextmanager
def open_text(stream: BinaryIO, name: str, legacy: str | None = None) -> Iterator[TextIO]:
    """Decode a seekable stream, leaving its line ends for the csv module.

    ``legacy`` is the encoding to use if the text is not Unicode.
    """
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    found = chardet.detect(stream.read(size), max_bytes=_ALL, include_encodings=_CANDIDATES)
    encoding = found["encoding"] or legacy or "utf-8"  # a short log with colour codes gets no name
    if encoding == _LEGACY and legacy:
        encoding = legacy
    stream.seek(0)
    try:
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise InputError(
            f"{name} is binary, or is not valid {encoding} text. Give its true encoding or, if it "
            "is damaged or cut short, copy it again."
        ) from None
    if encoding == _LEGACY and not legacy:
        warn(
            f"{name} is not UTF-8, so it was read as Western European ({_LEGACY}) text. "
            "If its names or labels look wrong, give its encoding or save it as UTF-8."
        )

"""Hold a column's spellings compactly, even where every row has its own, as timestamps do."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.corpus.readers.cells.limits import MAX_CELL_CHARACTERS
from abc_control.solvers.arrays import Ints

BLOCK_TEXTS = 20_000
_LONGEST_SHOWN, _FEW_SHAPES = 64, 100
_ONES = bytes.maketrans(b"0123456789", b"1" * 10)


def clean(text: str) -> str:
    """Remove what cannot be seen: extra spaces, padding, colour codes, how accents are encoded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text))
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return " ".join(text.replace("\0", "").split())


def blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(texts)
    while block := list(islice(rest, BLOCK_TEXTS)):
        yield block


class Packed(Sequence[str]):
    """Many texts in one Arrow array. A Python string for each would cost 57 more bytes."""

    def __init__(self, array: pa.LargeStringArray) -> None:
        self.array = array

    @cached_property
    def shapes(self) -> set[str] | None:
        """See :func:`shapes`. None if there are many."""
        found: set[str] = set()
        for part in self._parts():
            _, offsets, letters = pa.concat_arrays([part]).buffers()  # a copy of this part alone
            ones = pa.py_buffer(letters.to_pybytes().translate(_ONES))
            found.update(part.from_buffers(len(part), offsets, ones).unique().to_pylist())
            if len(found) > _FEW_SHAPES:
                return None
        return found

    def _parts(self) -> Iterator[pa.LargeStringArray]:
        return (self.array.slice(at, BLOCK_TEXTS) for at in range(0, len(self), BLOCK_TEXTS))

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(part.to_pylist() for part in self._parts())

    def __getitem__(self, position: Any) -> Any:
        return self.array[position].as_py()


class Dates(Packed):
    """Texts that were written from these dates, and so need no parsing."""

    def __init__(self, array: pa.LargeStringArray, dates: NDArray[np.datetime64]) -> None:
        self.array, self.dates = array, dates

    @cached_property
    def shapes(self) -> set[str]:
        lengths = pc.binary_length(self.array)
        return {self[lengths.index(length).as_py()] for length in lengths.unique()}


def shapes(texts: Sequence[str]) -> Iterable[str]:
    """Texts that stand for all of these where it matters not which digit is which.

    A million timestamps have one shape, so a check of their form takes no time.
    """
    return (texts.shapes if isinstance(texts, Packed) else None) or texts


def packed(texts: Iterable[str]) -> Sequence[str]:
    """Clean the texts. A few stay a list, which is faster to index."""
    if isinstance(texts, Packed) and len(texts) >= BLOCK_TEXTS:
        forms = shapes(texts)
        if all(len(form) <= MAX_CELL_CHARACTERS and clean(form) == form for form in forms):
            return texts
    parts = blocks(map(_cell, texts))
    if len(first := next(parts, [])) < BLOCK_TEXTS:
        return first
    return Packed(pa.concat_arrays([in_arrow(part) for part in chain([first], parts)]))


def _cell(text: str) -> str:
    if len(text := clean(text)) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"a cell that begins {text[:30]!r} has {len(text):,} characters; the limit is "
            f"{MAX_CELL_CHARACTERS:,}. Shorten it, or remove its column."
        )
    return text


def in_arrow(texts: Sequence[str]) -> pa.LargeStringArray:
    return texts.array if isinstance(texts, Packed) else pa.array(texts, pa.large_string())


def chosen(texts: Sequence[str], positions: Ints) -> Sequence[str]:
    """The texts at these positions, and an empty one for a position past the end."""
    if not isinstance(texts, Packed):
        return [texts[at] if at < len(texts) else "" for at in positions.tolist()]
    found = texts.array.take(pa.array(positions, mask=positions >= len(texts)))
    return packed(Packed(found.fill_null("")))


def gather(texts: Sequence[str], codes: NDArray[Any]) -> NDArray[np.str_]:
    """Return the start of each code's text."""
    longest = max(map(len, shapes(texts)))
    plain = longest <= _LONGEST_SHOWN and all(map(str.isascii, shapes(texts)))
    if not (plain and isinstance(texts, Packed)):
        return np.fromiter(texts, f"U{min(longest, _LONGEST_SHOWN) or 1}")[codes]
    # NumPy keeps each letter as its number in 32 bits, so ASCII bytes need only be widened.
    found = np.empty(len(codes), f"U{longest}")
    for start in range(0, len(codes), BLOCK_TEXTS):
        rows = slice(start, start + BLOCK_TEXTS)
        padded = pc.ascii_rpad(texts.array.take(codes[rows]), longest, "\0")
        letters = found[rows].view(np.uint32)
        letters[:] = np.frombuffer(padded.buffers()[2], np.uint8, len(letters))
    return found

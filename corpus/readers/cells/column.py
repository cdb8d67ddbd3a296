"""One column of cells, and where they came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.readers.cells.texts import chosen, packed, shapes
from abc_control.solvers.arrays import Bools, Floats, Ints

MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "nat", "\\n"})
"""Spellings of an empty cell in any column, in lower case."""
_ALSO_NAMES = ("Na", "Nat")  # sodium is a label, unless it stands among numbers
_ERROR = re.compile(r"#[^\s#]{2,12}[!?]|#{3,}|#N[VD]|#N/D|#GETTING_DATA|Err:\d{3}")


def cell_text(value: object) -> str:
    """Write a Python value as a file would hold it."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Origin:
    """Where rows came from, so that a message can point at one.

    Attributes:
        name: The file as the user named it, or a description such as "the DataFrame".
        lines: (n_rows,) each row's line in the file; None if there is no file.
        decimal: The decimal mark that the source as a whole uses; None if it does not show.
        file: Whether ``name`` is a file's, although its rows have no lines.
        starts: (n_episodes + 1,) each episode's first row, if the source stores them apart.
        ids: Their numbers there, if not 0, 1, ...
        rows: (n_rows,) each row's number in the source, if some were left out.
    """

    name: str
    lines: Ints | None = None
    decimal: str | None = "."
    file: bool = False
    starts: Ints | None = None
    ids: tuple[int, ...] | None = None
    rows: Ints | None = None

    def row(self, row: int) -> str:
        if self.starts is not None:
            episode = np.searchsorted(self.starts, row, "right") - 1
            name = self.ids[episode] if self.ids else episode
            return f"episode {name}, step {row - self.starts[episode]}"
        if self.lines is None:
            return f"row {row if self.rows is None else self.rows[row]}"
        return f"line {self.lines[row]}"


@dataclass(frozen=True, eq=False)
class Column:
    """One column's cells: numbers, or positions in a list of texts.

    Text is interpreted once per distinct spelling, so the cost per row is one array look-up.

    Attributes:
        cells: (n_rows,) floats with NaN for empty if ``texts`` is None, else positions in it.
        texts: The cleaned spellings, each used by some row. Two may be equal.
        unknown: (n_rows,) the rows in which an empty cell is sure to mean "not known".
        literal: A spelling that is a label here, although it is an empty cell elsewhere.
        merged: The rows whose cell is one with the next row's, in a workbook.
    """

    name: str
    origin: Origin
    cells: NDArray[Any]
    texts: Sequence[str] | None = None
    unknown: Bools | None = None
    literal: str | None = None
    merged: Ints | None = None

    @classmethod
    def of_values(cls, name: str, origin: Origin, values: NDArray[Any]) -> Column:
        """Wrap an (n_rows,) array of any type. It is not copied if it is already float64."""
        if values.dtype.kind in "fiu":
            return cls(name, origin, values.astype(np.float64, copy=False))
        if values.dtype.kind == "b":
            distinct = [value for value in (False, True) if (values == value).any()]
            codes = (values != distinct[:1]).view(np.int8)
            return cls(name, origin, codes, [str(value) for value in distinct])
        cells = (values.astype(str) if values.dtype.kind == "M" else values).tolist()
        for row, cell in enumerate(cells if values.dtype.kind in "OVc" else ()):
            if isinstance(cell, list | tuple | dict | set | np.ndarray | complex):
                problem = "is not one real number or label. Give each its own column."
                raise cls(name, origin, values).error(row, f"{quoted(cell)} {problem}")
        texts: dict[str, int] = {}
        positions = (texts.setdefault(cell_text(cell), len(texts)) for cell in cells)
        return cls(name, origin, np.fromiter(positions, np.intc), packed(texts))

    def as_text(self) -> Column:
        """Return this column with any numbers written out."""
        if self.texts is not None:
            return self
        distinct, positions = np.unique(self.cells, return_inverse=True)
        return replace(self, cells=positions, texts=packed(map(cell_text, distinct)))

    def taken(self, rows: Ints) -> Column:
        """Return a column of the cells in these rows, and an empty one for each -1."""
        unknown = None if self.unknown is None else self.unknown[rows]
        if self.texts is None:
            numbers = np.where(rows < 0, np.nan, self.cells[rows])
            return replace(self, cells=numbers, unknown=unknown)
        cells = np.where(rows < 0, len(self.texts), self.cells[rows])
        used, cells = np.unique(cells, return_inverse=True)
        return replace(self, cells=cells, texts=chosen(self.texts, used), unknown=unknown)

    def emptied(self, coded: Bools) -> Column:
        """Return this column with these rows' cells not known."""
        return replace(self.taken(np.where(coded, -1, np.arange(len(coded)))), unknown=coded)

    def refuse_errors(self) -> None:
        """Stop at what a spreadsheet shows for a failed formula, which would pass for a label."""
        failed = [bool(_ERROR.fullmatch(text)) for text in self.texts or ()]
        if any(failed):
            row = self.first_row(failed)
            raise self.error(
                row, f"{self.shown(row)} is a spreadsheet's error. Mend the cell, or empty it."
            )

    @property
    def title(self) -> str:
        return f"{self.origin.name}, column {quoted(self.name)}"

    @cached_property
    def counts(self) -> Ints:
        """(n_texts,) how many rows hold each text."""
        return np.bincount(self.cells)

    @cached_property
    def blank(self) -> Bools:
        """(n_texts,) whether each text spells an empty cell."""
        texts = self.texts or ()
        if MISSING.isdisjoint(map(str.casefold, shapes(texts))):
            return np.zeros(len(texts), bool)
        blank = np.fromiter((text.casefold() in MISSING for text in texts), bool)
        kept = [self.literal] if self.literal else []
        if blank.any() and not any(re.fullmatch(r"[-+.,\d]+", text) for text in texts):
            kept += _ALSO_NAMES
        return blank & np.fromiter((text not in kept for text in texts), bool) if kept else blank

    @property
    def empty(self) -> Bools:
        """(n_rows,) whether each cell is empty."""
        return np.isnan(self.cells) if self.texts is None else self.blank[self.cells]

    @cached_property
    def written(self) -> Sequence[str]:
        """The texts that are not blank."""
        texts = self.texts or ()
        return chosen(texts, np.flatnonzero(~self.blank)) if self.blank.any() else texts

    def spread(self, per_text: Floats | Iterable[float]) -> Floats:
        """Turn one number per text into one per row."""
        return np.fromiter(per_text, np.float64)[self.cells]

    def first_row(self, marked: Bools | Sequence[bool]) -> int:
        """Find the first row that holds one of the marked texts."""
        return int(np.argmax(np.asarray(marked)[self.cells]))

    def shown(self, row: int) -> str:
        cell = self.cells[row]
        return f"{cell:g}" if self.texts is None else quoted(self.texts[cell])

    def place(self, row: int) -> str:
        return f"{self.origin.name}, {self.origin.row(row)}, column {quoted(self.name)}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

"""Stream a CSV file into a Table.

The csv module splits what is untidy because, unlike pandas and pyarrow, it tells which line each
row came from. Rows are converted a block at a time, so a numeric column costs 8 bytes a row.
"""

import csv
import io
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.limits import MAX_LINE_CHARACTERS, lines_of
from abc_control.corpus.readers.cells.numeric import is_numeric, loose_numbers
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.cells.texts import clean
from abc_control.corpus.readers.formats.builder import BLOCK_CELLS, Builder
from abc_control.corpus.readers.formats.layout import (
    ANNOTATIONS,
    SAMPLE_CHARACTERS,
    SPACES,
    Layout,
    find_layout,
    split_lines,
)
from abc_control.corpus.readers.formats.plain_rows import add_regular
from abc_control.solvers.arrays import Bools

_FEW_ROWS, _MANY_ROWS = 2, 20
_FIRST_STRETCH, _STRETCH = 1 << 15, 1 << 19  # characters; a shorter file does not need pandas


def read_delimited(text: TextIO, name: str, request: Request, from_cells: bool = False) -> Table:
    """Read the requested columns of seekable text that messages call ``name``.

    Text written ``from_cells`` of a workbook is known to have commas and decimal points.
    """
    text.seek(0)
    layout = find_layout(text.read(SAMPLE_CHARACTERS), request.named, name, from_cells)
    names = [clean(cell) for cell in layout.header]
    builders = {
        position: Builder(layout.decimal, as_text)
        for position, as_text in request.select(names).items()
    }
    rows = _Rows(text, layout, name)
    rows.feed(builders)
    if late := {p: Builder(layout.decimal, True) for p, b in builders.items() if b.incomplete}:
        _Rows(text, layout, name).feed(late)
    rows.report()
    origin = Origin(name, np.frombuffer(rows.lines, np.int64), layout.decimal)
    columns = {p: builder.finish(names[p], origin) for p, builder in (builders | late).items()}
    rows.refuse_cut(columns)
    return Table(origin, names, columns, len(rows.lines))


def _stubs(column: Column, rows: list[int]) -> Bools:
    """Whether each of these rows' cells looks like the start of one that other rows hold."""
    others = np.delete(column.cells, rows)
    if not is_numeric(column):
        texts = list(column.texts or ())
        known = {texts[code] for code in np.unique(others)}
        cells = (texts[code] for code in column.cells[rows])
        return np.array(
            [c not in known and c != "" and any(k.startswith(c) for k in known) for c in cells]
        )
    values = np.abs(loose_numbers(column))
    rest = np.delete(values, rows)
    rest = rest[np.isfinite(rest)]
    small = (values[rows] >= 1) & (5 * values[rows] < rest.min(initial=np.inf))
    return small & (len(rest) >= _FEW_ROWS)


class _Rows:
    """One pass over the rows under the header, which notes their lines and what was odd."""

    def __init__(self, text: TextIO, layout: Layout, name: str) -> None:
        self.text, self.layout, self.name = text, layout, name
        self.lines = array("q")
        self.short = array("q")
        self.skipped = array("q")
        self.stops: dict[int, int] = {}  # by short row, the position of its last cell
        self.unfinished = False
        self.annotated = False  # whether the next row is the header of another of InfluxDB's blocks

    def feed(self, builders: dict[int, Builder]) -> None:
        self.text.seek(0)
        done = sum(1 for _ in islice(lines_of(self.text, self.name), self.layout.n_lines))
        size, n_read = _FIRST_STRETCH, 0  # enough to show which columns are text
        while stretch := self.text.read(size):
            stretch += self.text.readline(MAX_LINE_CHARACTERS + 1)
            n_read += len(stretch)
            size = min(max(n_read // 8, _STRETCH), 8 * _STRETCH)
            if (
                n_read > _STRETCH
                and not self.annotated
                and (n_rows := add_regular(stretch, self.layout, builders))
            ):
                self.lines.frombytes(np.arange(done + 1, done + n_rows + 1, dtype="q").tobytes())
                self.unfinished, done = False, done + n_rows
            else:
                done += self._add_slowly(stretch, done, builders)

    def _add_slowly(self, stretch: str, done: int, builders: dict[int, Builder]) -> int:
        """Return the number of lines taken. A quoted cell may lead beyond the stretch."""
        own = list(lines_of(io.StringIO(stretch, newline=""), self.name, done + 1))
        lines = chain(own, lines_of(self.text, self.name, done + len(own) + 1))
        reader = split_lines(lines, self.layout.delimiter, strict=True)
        rows = self._rows(reader, len(own), done)
        while block := list(islice(rows, max(BLOCK_CELLS // len(self.layout.header), 50))):
            for position, cells in enumerate(zip(*block, strict=True)):
                if position in builders:
                    builders[position].add(cells)
        self.unfinished = not stretch.endswith(("\n", "\r"))
        return reader.line_num

    def _rows(self, reader: Any, n_lines: int, done: int) -> Iterator[list[str]]:
        header, spaced = self.layout.header, self.layout.delimiter == SPACES
        while reader.line_num < n_lines:
            line = done + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, line {line}: this row cannot be split into cells ({error}). "
                    'Look for a quote (") that is not closed, or is followed by more text.'
                ) from None
            if not (row and row[0].strip()) and not "".join(row).strip(" \t\0\x1a\xa0"):
                continue
            if row[0] in ANNOTATIONS or self.annotated:
                self.annotated = row[0] in ANNOTATIONS
                if not self.annotated and row != header:
                    raise InputError(
                        f"{self.name}, line {line}: this block of InfluxDB's annotated CSV has "
                        "other columns than the first. Export each measurement by itself."
                    )
                continue
            if len(row) != len(header) or row == header or (spaced and row[0] == "#"):
                if row == header or row[0].startswith(("#", "```", "\x1a")):
                    self.skipped.append(line)
                    continue
                row = self._fitted(row, line)
            self.lines.append(line)
            yield row

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """Pad or trim a row to the header's width, where only empty cells are at stake."""
        header = self.layout.header
        if self.layout.delimiter == SPACES:
            raise InputError(
                f"{self.name}, line {line}: {counted(len(row), 'cell')} between spaces, but the "
                f"header has {len(header)}. Write NA in empty cells, and quote those with a space."
            )
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"{self.name}, line {line}: {len(row)} cells, but the header has {len(header)}. "
                f"Name every column, and quote any cell that holds {self.layout.delimiter!r}."
            )
        if len(row) == 1 and len(header) > 2:
            raise InputError(
                f"{self.name}, line {line}: {quoted(row[0])} is one cell, but the header has "
                f"{len(header)}. Complete the row, or remove it if it is a note."
            )
        if "".join(header[len(row) :]).strip():
            self.short.append(line)
            self.stops[len(self.lines)] = len(row) - 1
        return (row + [""] * len(header))[: len(header)]

    def refuse_cut(self, columns: dict[int, Column]) -> None:
        """Stop at a row that seems to end in mid-cell, as when a logger was interrupted."""
        last, stops = len(self.lines) - 1, dict(self.stops)
        lone = self.unfinished and list(stops) == [last] and last > 0
        if self.unfinished and last > 0:
            stops.setdefault(last, len(self.layout.header) - 1)
        for position in set(stops.values()) & set(columns):
            rows = [row for row, at in stops.items() if at == position]
            stubs = _stubs(columns[position], rows) | (lone and last >= _MANY_ROWS)
            if stubs.any() and len(rows) <= _FEW_ROWS:
                row = rows[int(stubs.argmax())]
                raise columns[position].error(
                    row,
                    f"the row seems to be cut off at {columns[position].shown(row)}. Complete "
                    "it or remove it. If it is whole, give it all its cells and end its line.",
                )

    def report(self) -> None:
        if self.layout.n_titles:
            warn(
                f"{self.name}: skipped {counted(self.layout.n_titles, 'row')} above the header "
                f"on line {self.layout.n_lines}."
            )
        if self.skipped:
            warn(
                f"{self.name}: skipped {counted(len(self.skipped), 'row')} holding a comment or "
                f"the header again, first on line {self.skipped[0]}."
            )
        if self.short:
            warn(
                f"{self.name}: {counted(len(self.short), 'row')} with fewer cells than the header, "
                f"first on line {self.short[0]}. The last columns were taken to be empty there."
            )

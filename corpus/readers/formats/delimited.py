"""Read a CSV file, a stretch of lines at a time.

Arrow splits a stretch in which every line is one whole, plain row. The csv module splits any other
because, unlike Arrow, it tells which line each row came from.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.readers.cells import limits
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.numeric import is_numeric, loose_numbers
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.arrow_table import LINE, table_of, unread
from abc_control.corpus.readers.formats.layout import (
    ANNOTATIONS,
    SPACES,
    Layout,
    find_layout,
    split_lines,
)
from abc_control.corpus.readers.formats.text_batches import joined_batches
from abc_control.solvers.arrays import Bools

_FEW_ROWS, _MANY_ROWS = 2, 20
_STRETCH = 1 << 20  # characters


def read_delimited(text: TextIO, name: str, request: Request, from_cells: bool = False) -> Table:
    """Read the requested columns of seekable text that messages call ``name``.

    Text written ``from_cells`` of a workbook is known to have commas and decimal points.
    """
    layout = find_layout(text, request.named, name, from_cells)
    wanted = request.select(layout.header)
    rows = _Rows(text, layout, name, list(wanted))
    cells = joined_batches(rows.batches, lambda key: wanted[int(key)], layout.decimal)
    rows.report()
    found, absent = dict(zip(cells.column_names, cells.columns, strict=True)), unread(len(cells))
    arrays = [found.get(str(position), absent) for position in range(len(layout.header))]
    cells = pa.table([*arrays, cells[LINE]], [*layout.header, LINE])
    table = table_of(cells, Origin(name, decimal=layout.decimal), request)
    rows.refuse_cut(table)
    return table


def _split_plain(stretch: str, layout: Layout) -> pa.Table | None:
    """Let Arrow split the lines; None unless the csv module would give just the same."""
    mark, step = layout.delimiter, limits.MAX_CELL_CHARACTERS // 2
    cell = rf'("[^"\r\n\x00\x1a]*"|[^"\r\n\x00\x1a{mark}]*)'
    short = all(stretch.find("\n", at, at + step) >= 0 for at in range(0, len(stretch), step))
    content = pa.scalar(stretch, pa.binary())
    regular = pc.match_substring_regex(content, rf"^({cell}([{mark}]{cell})*\r?\n)*$").as_py()
    if mark == SPACES or not (short and regular):
        return None
    keys = [str(position) for position in range(len(layout.header))]
    try:
        cells = pa.csv.read_csv(
            pa.BufferReader(content.as_buffer()),
            pa.csv.ReadOptions(column_names=keys, use_threads=False, block_size=8 * _STRETCH),
            pa.csv.ParseOptions(delimiter=mark, ignore_empty_lines=False),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:  # a row of another width
        return None
    # These begin the rows that may be blank, an annotation or the header again.
    odd = pa.array([None, "", layout.header[0].strip(), *ANNOTATIONS])
    return None if pc.any(pc.is_in(pc.utf8_trim_whitespace(cells[0]), odd)).as_py() else cells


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
    """The rows under the header, and what was odd about them."""

    def __init__(self, text: TextIO, layout: Layout, name: str, wanted: Sequence[int]) -> None:
        self.text, self.layout, self.name, self.wanted = text, layout, name, wanted
        self.skipped: set[int] = set()
        self.stops: dict[int, int] = {}  # by a short row's line, the position of its last cell
        self.unfinished = False
        self.annotated = False  # whether the next row is the header of another of InfluxDB's blocks

    def batches(self) -> Iterator[pa.Table]:
        """Yield the lines and the wanted columns, as text and named by their positions."""
        self.text.seek(0)
        self.annotated = False
        done = sum(1 for _ in islice(limits.lines_of(self.text, self.name), self.layout.n_lines))
        while stretch := self.text.read(_STRETCH):
            stretch += self.text.readline(limits.MAX_LINE_CHARACTERS + 1)
            self.unfinished = not stretch.endswith(("\n", "\r"))
            if not self.annotated and (cells := _split_plain(stretch, self.layout)):
                lines = pa.array(done + 1 + np.arange(len(cells)))
                yield cells.select(self.wanted).append_column(LINE, lines)
                done += len(cells)
                continue
            own = list(limits.lines_of(io.StringIO(stretch, newline=""), self.name, done + 1))
            rest = limits.lines_of(self.text, self.name, done + len(own) + 1)  # for a quoted cell
            reader = split_lines(chain(own, rest), self.layout.delimiter, strict=True)
            if rows := dict(self._rows(reader, len(own), done)):
                columns = {str(at): [row[at] for row in rows.values()] for at in self.wanted}
                yield pa.table(columns | {LINE: list(rows)})
            done += reader.line_num

    def _rows(self, reader: Any, n_lines: int, done: int) -> Iterator[tuple[int, list[str]]]:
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
                    self.skipped.add(line)
                    continue
                row = self._fitted(row, line)
            yield line, row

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
            self.stops[line] = len(row) - 1
        return (row + [""] * len(header))[: len(header)]

    def refuse_cut(self, table: Table) -> None:
        """Stop at a row that seems to end in mid-cell, as when a logger was interrupted."""
        last, columns = table.n_rows - 1, table.columns
        short = np.searchsorted(np.asarray(table.origin.lines), list(self.stops))
        stops = dict(zip(short.tolist(), self.stops.values(), strict=True))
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
                f"the header again, first on line {min(self.skipped)}."
            )
        if self.stops:
            warn(
                f"{self.name}: {counted(len(self.stops), 'row')} with fewer cells than the header, "
                f"first on line {min(self.stops)}. The last columns were taken to be empty there."
            )

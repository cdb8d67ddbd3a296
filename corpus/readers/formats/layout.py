"""Work out a delimited file's separator, header row and decimal mark from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

from abc_control.common.errors import InputError
from abc_control.corpus.readers.cells.limits import check_width
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.numeric import decimal_marks, parse_number
from abc_control.corpus.readers.cells.texts import clean

_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 200
_DELIMITERS = ",;\t|"
ANNOTATIONS = "#group", "#datatype", "#default"
"""InfluxDB begins such rows with these, and puts them above the header of each block."""
SPACES = " "
"""As a delimiter, any run of spaces and tabs."""


@dataclass(frozen=True)
class Layout:
    """How a file is laid out.

    Attributes:
        header: The header's cells as written.
        n_lines: How many lines the header and everything above it take.
        n_titles: How many rows above the header hold something.
        decimal: The decimal mark, or None if the sample does not show it.
    """

    delimiter: str
    header: list[str]
    n_lines: int
    n_titles: int
    decimal: str | None


def find_layout(text: TextIO, expected: Sequence[str], name: str, from_cells: bool) -> Layout:
    """Take as the header the row that holds the most expected names, under any separator.

    Among equals, the first row that spans most of the widest table wins.
    """
    text.seek(0)
    sample = text.read(_SAMPLE_CHARACTERS)
    if not sample.strip(_DELIMITERS + ' \r\n\0"'):
        raise InputError(f"{name} is empty. A log needs a header row and one row per decision.")
    if len(sample) == _SAMPLE_CHARACTERS:
        sample = sample.rpartition("\n")[0] or sample  # Half a number would mislead.
    keys = set(map(name_key, expected))
    parsed = {mark: _rows(sample, mark) for mark in ("," if from_cells else _DELIMITERS + SPACES)}
    ranks: dict[tuple[str, int], tuple[int, bool, bool, int]] = {}
    for delimiter, rows in parsed.items():
        if not rows:
            continue
        widths = Counter(len(row) for row, _ in rows)
        width = max(widths, key=lambda width: (widths[width], width))
        best = max(ranks.values(), default=(0, False, False, 0))
        if delimiter != SPACES or best[3] == 1:
            check_width(max(widths), name)
        for position, (row, _) in enumerate(rows):
            words = [cell for cell in row if cell.strip("0123456789+-.,e ") or cell in keys]
            n_expected = len(keys.intersection(map(name_key, words)))
            spans = len(row) > 1 and 2 * sum(bool(cell.strip()) for cell in row) > width
            # Spaces also stand within cells, so they need better evidence than any other mark.
            even = n_expected > best[0] and {len(r) for r, _ in rows[position:]} == {width}
            if delimiter != SPACES or (spans and (even or best[3] == 1)):
                ranks[delimiter, position] = (n_expected, spans, widths[len(row)] > 1, width)
    if not ranks:
        raise InputError(f"{name} does not start with a row of column names. Check its quotes.")

    delimiter = max(ranks, key=ranks.__getitem__)[0]
    rows = parsed[delimiter]
    position = max(
        (at for mark, at in ranks if mark == delimiter), key=lambda at: ranks[delimiter, at][:2]
    )
    header, n_lines = rows[position]
    _check_header(header, [row for row, _ in rows[position + 1 :]], keys, f"{name}, line {n_lines}")
    n_titles = sum(not row[0].lower().startswith("sep=") for row, _ in rows[:position])
    cells = {cell for row, _ in rows[position + 1 :] for cell in row}
    decimal = "." if from_cells else _decimal(cells, delimiter)
    return Layout(delimiter, header, n_lines, n_titles, decimal)


def _check_header(
    header: list[str], below: list[list[str]], expected: set[str], place: str
) -> None:
    """Refuse a first row of data. Columns that are merely numbered, as pandas does it, pass."""
    cells = [clean(cell) for cell in header if cell.strip()]
    numbered = [[str(first + at) for at in range(len(cells))] for first in (0, 1)]
    numbers = all(parse_number(cell, ".") is not None or parse_number(cell, ",") for cell in cells)
    if cells in numbered or not expected.isdisjoint(map(name_key, cells)):
        return
    if numbers:
        raise InputError(f"{place} holds only numbers. Put a row of column names above it.")
    forms = [_form(cell) for cell in header]
    rows = [[_form(cell) for cell in row] for row in below if row != header]
    alike = [any(row[at : at + 1] == [form] for row in rows) for at, form in enumerate(forms)]
    if all(alike) or any(same and "0:0" in form for same, form in zip(alike, forms, strict=True)):
        raise InputError(
            f"{place} looks like the lines below it, so it is data. If this file is a table, put "
            "a row of column names above it."
        )


def _form(cell: str) -> str:
    return re.sub(r"-?\d+([.,]\d+)?", "0", cell.strip()[:200])


def split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    """Make the csv module's reader."""
    if delimiter == SPACES:
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _rows(sample: str, delimiter: str) -> list[tuple[list[str], int]]:
    """List the first rows that hold something, each with the line on which it ends."""
    reader = split_lines(io.StringIO(sample, newline=""), delimiter)
    rows = []
    with suppress(csv.Error):  # The full reading reports it, with its line.
        filled = (row for row in reader if "".join(row).strip() and row[0] not in ANNOTATIONS)
        for row in islice(filled, _SAMPLE_ROWS):
            commented = delimiter == SPACES and row[0] in ("#", "%")  # as savetxt's header is
            rows.append((row[commented:] or row, reader.line_num))
    return rows


def _decimal(cells: set[str], delimiter: str) -> str | None:
    marks = decimal_marks(clean(cell) for cell in cells if "." in cell or "," in cell)
    if len(marks) == 1:
        return marks.pop()
    if delimiter == ",":
        return "."
    # Semicolons are what spreadsheets write where 1.234 means a thousand and more.
    pointed = any(re.fullmatch(r"\s*[+-]?\d+\.\d+\s*", cell) for cell in cells)
    return "." if pointed and delimiter != ";" and not marks else None

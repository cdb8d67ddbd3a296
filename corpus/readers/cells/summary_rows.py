"""Refuse the rows that spreadsheets put among the data: units at the top, totals at the bottom."""

import re

import numpy as np

from abc_control.corpus.readers.cells.column import MISSING, Column
from abc_control.corpus.readers.cells.names import vocabulary
from abc_control.corpus.readers.cells.numeric import GAPS, TRUTH, is_number, is_numeric
from abc_control.corpus.readers.cells.table import Table

_TOTALS = ("total", "totals", "grand total", "sum")
_NOT_UNITS = MISSING | GAPS | TRUTH.keys()
_UNITS = vocabulary(
    "s ms sec min h hr hours d days years degc degf deg c k m cm mm km g kg mg mcg ug l ml u iu "
    "units mmhg bpm rpm hz v kv w kw kwh mw pa kpa hpa bar psi ppm pct percent eur usd"
)
_UNIT = re.compile(r"[\[(]\D+\d?[\])]|\D*[%°µμ€$]\D*|[^\W\d]{1,5}\d?(/[^\W\d]{1,5}\d?)+|1/\w+")


def refuse_summary_rows(table: Table) -> None:
    if table.n_rows < 3:
        return
    columns = list(table.columns.values())
    last = table.n_rows - 1
    for column in columns:
        if _text(column, last).rstrip(":") in _TOTALS and column.counts[column.cells[last]] == 1:
            raise column.error(last, f"{column.shown(last)} looks like a row of totals. Remove it.")
    numeric = [column for column in columns if is_numeric(column)]
    words = [column for column in numeric if _is_word(column)]
    bare = not any(_starts_with_number(column) for column in columns)
    suspects = words if words or not (bare and numeric) else columns
    units = [column for column in suspects if _is_unit(column)]
    if found := units or (words if bare and len(numeric) > 1 and all(map(_once, words)) else []):
        raise found[0].error(
            0,
            f"{found[0].shown(0)} stands where a value should. If this row holds units or a second "
            "header, remove it.",
        )


def _is_word(column: Column) -> bool:
    return _text(column, 0) not in _NOT_UNITS and not _starts_with_number(column)


def _is_unit(column: Column) -> bool:
    text = _text(column, 0)
    return (
        text not in _NOT_UNITS and bool(text in _UNITS or _UNIT.fullmatch(text)) and _once(column)
    )


def _once(column: Column) -> bool:
    return bool(column.counts[column.cells[0]] == 1)


def _text(column: Column, row: int) -> str:
    return "" if column.texts is None else column.texts[column.cells[row]].casefold()


def _starts_with_number(column: Column) -> bool:
    if column.texts is None:
        return not np.isnan(column.cells[0])
    return is_number(_text(column, 0))

"""What stands for an empty cell, and what an empty cell stands for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.readers.cells import numeric
from abc_control.corpus.readers.cells.column import Column, cell_text
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.cells.texts import clean
from abc_control.corpus.readers.cells.times import holds_times
from abc_control.solvers.arrays import Bools, Floats

UNKNOWN = "unknown"
_NINES = [float("9" * n + tail) for n in range(2, 11) for tail in ("", ".9", ".99")]
_SURE = {-number for number in _NINES} | {number for number in _NINES if number > 9000}
_SURE |= {-999.25, -888.0, -8888.0, -32767.0, -32768.0, 32767.0, 65535.0, -(2.0**31), 2.0**31 - 1}
_SURE |= {2.0**32 - 1}
_POSSIBLE = {-1.0, -9.0, *_NINES} - _SURE
_APART, _HUGE = 50.0, 1e12  # widths of the others' range; a larger number is refused anyway
_MANY = 10  # distinct values
_FEW_BLANKS, _SHARE_OF_BLANKS = 3, 0.05


def without_codes(
    table: Table,
    missing: Sequence[object] | None,
    skipped: Collection[str],
    rewards: Collection[str],
    strict: bool = True,
) -> Table:
    """Empty the cells that hold a code for "not measured".

    Args:
        missing: The codes. With None, usual ones count where they lie far from the other values.
        skipped, rewards: Names of columns to leave alone, and of those that hold rewards.
        strict: Whether to refuse a number that might be a code.
    """
    spared, paid = ({at for n in names for at in table.members(n)} for names in (skipped, rewards))
    columns = dict(table.columns)
    for at, column in table.columns.items():
        if at not in spared:
            if missing is None:
                columns[at] = without_usual_codes(column, strict, reward=at in paid)
            elif (coded := _holding(column, missing)).any():
                columns[at] = column.emptied(coded)
    return replace(table, columns=columns)


def without_usual_codes(column: Column, strict: bool = True, reward: bool = False) -> Column:
    if column.texts is not None and not any(t[-1].isdigit() for t in islice(column.written, 50)):
        return column
    if column.texts is not None and holds_times(column):
        return column
    values, coded = numeric.loose_numbers(column), np.zeros(len(column.cells), bool)
    while code := _code_in(values, strict and not reward):
        found = values == code
        row, tally = int(found.argmax()), counted(found.sum(), "such cell")
        problem = f"{code:.12g} lies far from the other values, like a code for an empty cell"
        if reward or code not in _SURE:
            raise column.error(
                row,
                f"{problem} ({tally}). If it is one, say so with missing=[{code:.12g}], or "
                f'--missing={code:.12g}. If it is a true value, give missing=[], or --missing "".',
            )
        warn(f"{column.place(row)}: {problem}, and was read as one ({tally}).")
        values, coded = np.where(found, np.nan, values), coded | found
    return column.emptied(coded) if coded.any() else column


def _code_in(values: Floats, possible: bool) -> float | None:
    for end in (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))):
        code = round(end, 2)
        if code not in _SURE and not (possible and code in _POSSIBLE):
            if possible and 0 < abs(end) < _HUGE and _stands_apart(values, end):
                return end
            continue
        rest = np.unique(values[np.isfinite(values) & (values != end)])
        rest = rest[~np.isin(rest.round(2), list(_SURE))]
        if len(rest) < 2 or (code in (-1, -9) and rest[0] < 0):
            continue
        gap = max(rest[0] - end, end - rest[-1]) / np.ptp(rest)
        if code in _SURE and (gap > 1.5 or (code < -900 and rest[0] >= 0)):
            return end if end == code or np.float32(code) == end else None
        if np.sum(values == end) > 1 and gap > (0.75 if len(rest) >= _MANY else 10):
            return end if end == code else None
    return None


def _stands_apart(values: Floats, end: float) -> bool:
    """Whether any other number is so far off that it would flatten the rest."""
    found = values == end
    rest = np.where(found, np.nan, values)
    low, high = float(np.fmin.reduce(rest)), float(np.fmax.reduce(rest))
    if not max(low - end, end - high) > (_APART if found.sum() > 2 else _APART**2) * (high - low):
        return False
    return len(np.unique(rest)) > _MANY


def _holding(column: Column, codes: Sequence[object]) -> Bools:
    texts = {cell_text(code).strip().casefold() for code in codes}
    numbers = np.array([numeric.parse_number(text, ".") for text in texts], float)
    found = np.isin(numeric.loose_numbers(column), np.append(numbers, numbers.astype(np.float32)))
    if column.texts is not None:
        found |= np.array([text.casefold() in texts for text in column.texts])[column.cells]
    return found


def filled(table: Table, meanings: Mapping[str, Any], required: bool = True) -> Table:
    """Give empty cells what the user says they mean, column by column."""
    columns = dict(table.columns)
    for name, meaning in meanings.items():
        if required and not table.members(name):
            raise table.unknown(name, "given a meaning for its empty cells")
        for at in set(table.members(name)) & set(columns):
            columns[at] = _filled(columns[at], clean(cell_text(meaning)))
    return replace(table, columns=columns)


def _filled(column: Column, text: str) -> Column:
    coded = np.zeros(len(column.cells), bool) if column.unknown is None else column.unknown
    if text.casefold() == UNKNOWN:
        return replace(column, unknown=~np.zeros_like(coded))
    number = numeric.parse_number(text, ".")
    if number is not None and numeric.is_numeric(column):
        values = numeric.read_numbers(column)
        return replace(
            column, cells=np.where(np.isnan(values) & ~coded, number, values), texts=None
        )
    written = column.as_text()
    texts = [*(written.texts or ()), text]
    cells = np.where(written.empty & ~coded, len(texts) - 1, written.cells)
    return replace(column, cells=cells, texts=texts, literal=text).taken(np.arange(len(cells)))


def refuse_unclear(column: Column, blank: Bools, n_rows: int, nothing: str, value: object) -> None:
    """Stop at a column that never says ``nothing``, if its many blanks might say just that."""
    if column.unknown is not None:
        blank = blank & ~column.unknown
    if blank.sum() >= max(_FEW_BLANKS, _SHARE_OF_BLANKS * n_rows):
        name = column.name
        raise InputError(
            f"{column.title}: {counted(blank.sum(), 'cell')} are empty, first on "
            f"{column.origin.row(int(blank.argmax()))}, and no cell says {nothing}. If an empty "
            f"one does, give empty={{{quoted(name)}: {value!r}}}, or --empty "
            f"{quoted(f'{name}={value}')}. If its value is not known, give {UNKNOWN!r} instead."
        )

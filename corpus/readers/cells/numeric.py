"""Read a column as numbers or as flags, and refuse the values that cannot be used."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from abc_control.common.messages import counted, warn
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.limits import MAX_MAGNITUDE
from abc_control.corpus.readers.cells.texts import shapes
from abc_control.solvers.arrays import Bools, Floats

GAPS = frozenset({"none", "nil", "missing", "unknown", "-", "--", "–", "—", "?", "."})
"""Spellings that mean an empty cell among numbers, but are labels among labels."""

TRUTH = {"true": 1.0, "false": 0.0}
_FLAGS = TRUTH | dict.fromkeys(("yes", "y", "t", "x"), 1.0) | dict.fromkeys(("no", "n", "f"), 0.0)

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[+-]?\d+)?|inf|infinity)"
    )
    for mark, group in (".,", ",.")
}
_ACCOUNTING = re.compile(r"\(([\d., ]+[.,]\d+)\)|([\d., ]+[.,]\d+)-")
_WITH_UNIT = re.compile(r"([$€£¥]?) ?[+-]?\d[\d.,]*( ?[^\d\s.,+-]\D{0,11})?")


def parse_number(text: str, mark: str) -> float | None:
    """Read one cleaned cell whose decimal mark is ``mark``; None if it is no number."""
    if text.isdecimal():
        return float(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text) if re.search("[０-９]", text) else text
        text = text.replace("−", "-").replace("∞", "inf")
    text = text.lower()
    if text.endswith((")", "-")) and (negative := _ACCOUNTING.fullmatch(text)):
        text = "-" + (negative[1] or negative[2])
    if not _NUMBER[mark].fullmatch(text):
        return None
    if mark == ",":
        text = text.replace(".", "").replace(",", ".")
    return float(re.sub("[, '’]", "", text))


def is_number(text: str) -> bool:
    return any(parse_number(text, mark) is not None for mark in ".,")


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Collect the marks proven by numbers that can be read in one way only, such as 12,5."""
    marks = set()
    for text in texts:
        possible = [mark for mark in ".," if parse_number(text, mark) is not None]
        if len(possible) == 1:
            marks.add(possible[0])
    return marks


@dataclass(frozen=True)
class Parsed:
    """A text column under one decimal mark.

    Attributes:
        values: (n_texts,) NaN where a text is no number.
        unclear: (n_texts,) the numbers, such as 1,234, that the other mark would read differently,
            if nothing in the column rules that mark out.
    """

    values: Floats
    unclear: Bools
    mark: str


_PARSED: WeakKeyDictionary[Column, Parsed] = WeakKeyDictionary()


def parse_texts(column: Column) -> Parsed:
    """Parse a text column with the mark that reads more of it, or else with its source's."""
    if column not in _PARSED:
        _PARSED[column] = _parse_texts(column)
    return _PARSED[column]


def _parse_texts(column: Column) -> Parsed:
    point, comma = (
        np.fromiter((parse_number(text, mark) for text in column.texts or ()), np.float64)
        for mark in ".,"
    )
    lead = column.counts[~np.isnan(point)].sum() - column.counts[~np.isnan(comma)].sum()
    mark = (column.origin.decimal or ".") if lead == 0 else "." if lead > 0 else ","
    unclear = (point != comma) & ~np.isnan(point) & ~np.isnan(comma) & (lead == 0)
    return Parsed(point if mark == "." else comma, unclear, mark)


def loose_numbers(column: Column) -> Floats:
    """Return (n_rows,) the numbers unchecked, with NaN for any other cell."""
    return column.cells if column.texts is None else parse_texts(column).values[column.cells]


def is_boolean(column: Column) -> bool:
    written = column.written
    return bool(written) and all(text.casefold() in TRUTH for text in written)


def is_numeric(column: Column) -> bool:
    """Tell numbers, perhaps with a word among them, from labels."""
    if column.texts is None:
        return True
    if not any(map(is_number, shapes(column.texts))):
        return bool(column.blank.all())
    number = ~np.isnan(parse_texts(column).values)
    gap = np.array([text.casefold() in GAPS for text in column.texts])
    word = ~number & ~gap & ~column.blank
    by_rows = column.counts[number].sum() >= column.counts[word].sum()
    return bool(by_rows or number.sum() > max(word.sum(), 10))


def read_numbers(column: Column, advice: str = "", gaps: frozenset[str] = GAPS) -> Floats:
    """Return (n_rows,) finite numbers or NaN, which may share the column's memory."""
    values = column.cells if column.texts is None else _from_texts(column, advice, gaps)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise column.error(
            row, f"{column.shown(row)} is infinite. Write a finite number or leave the cell empty."
        )
    return values


def _from_texts(column: Column, advice: str, gaps: frozenset[str]) -> Floats:
    parsed = parse_texts(column)
    texts = column.texts or ()
    truths = np.fromiter((TRUTH.get(text.casefold(), np.nan) for text in texts), np.float64)
    values = np.where(np.isnan(parsed.values), truths, parsed.values)
    gap = np.fromiter((text.casefold() in gaps for text in texts), bool)
    if (word := np.isnan(values) & ~gap & ~column.blank).any():
        row, tally = column.first_row(word), counted(column.counts[word].sum(), "such cell")
        raise column.error(
            row,
            f"{column.shown(row)} is not a number ({tally} in this column). "
            "Write a plain number, or list the words that mean an empty cell in missing, or "
            f"--missing.{advice}",
        )
    if parsed.unclear.any():
        _check_grouping(column, parsed)
    if gap.any():
        row = column.first_row(gap)
        warn(
            f"{column.place(row)}: {column.shown(row)} among numbers was read as an empty cell "
            f"({counted(column.counts[gap].sum(), 'such cell')})."
        )
    return values[column.cells]


def _check_grouping(column: Column, parsed: Parsed) -> None:
    row = column.first_row(parsed.unclear)
    if column.origin.decimal is None:
        raise column.error(
            row,
            f"{column.shown(row)} could have a decimal mark or a thousands separator. "
            "Save the log without thousands separators, as CSV with commas between the cells.",
        )
    if parsed.mark not in column.shown(row):
        warn(
            f"{column.place(row)}: {column.shown(row)} was read as "
            f"{parsed.values[column.cells[row]]:.0f}, with a thousands separator."
        )


def refuse_units(column: Column, most_labels: int, *, decimals: bool) -> None:
    """Refuse measurements such as "63.5 kg", which would otherwise pass for labels.

    A few such texts ("4G", "5G") are labels, unless they have decimals and ``decimals`` is set.
    """
    written = column.written
    if not all(map(_WITH_UNIT.fullmatch, written)):
        return
    if len({match.groups() for match in map(_WITH_UNIT.fullmatch, written) if match}) != 1:
        return
    measured = decimals and any(re.search(r"\d[.,]\d", text) for text in written)
    if measured or len(set(written)) > most_labels:
        row = column.first_row(~column.blank)
        raise column.error(
            row,
            f"{column.shown(row)} is a number with a unit. "
            "Write plain numbers, and put the unit in the column's name.",
        )


def check_scale(column: Column, values: Floats) -> None:
    """Refuse, or point out, a value so large that standardising would flatten all the others."""
    if not max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= 1e8:
        return
    sizes = np.nan_to_num(np.abs(values), copy=False)
    row = int(sizes.argmax())
    distinct = np.unique(sizes[sizes > 0])
    typical = distinct[(len(distinct) - 1) // 2]
    problem = f"{values[row]:g} would ruin this column's scaling"
    if sizes[row] >= MAX_MAGNITUDE or sizes[row] >= max(1e12, 1e6 * typical):
        raise column.error(
            row, f"{problem}. If it stands for a missing value, empty the cell; else change units."
        )
    if sizes[row] >= 1e6 * typical:
        warn(
            f"{column.place(row)}: {values[row]:g} is over a million times the column's typical "
            f"size, {typical:g}, and will dominate its scaling."
        )


def read_flags(column: Column) -> Bools:
    """Return (n_rows,) whether each flag is set. An empty cell is not."""
    values = column.cells
    if column.texts is not None:
        numbers = parse_texts(column).values
        words = [_FLAGS.get(text.casefold(), np.nan) for text in column.texts]
        values = column.spread(np.where(np.isnan(numbers), words, numbers))
    if (other := (values != 0) & (values != 1) & ~column.empty).any():
        row = int(other.argmax())
        raise column.error(
            row, f"{column.shown(row)} is not a flag. Write 1 or 0, true or false, or yes or no."
        )
    return values == 1

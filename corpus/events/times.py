"""Read the raw tables' times as whole numbers on one clock, and write the steps' times."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.errors import InputError
from abc_control.corpus.events.recipe import HOUR, NEVER, SECOND, Recipe
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.times import (
    ambiguous_dates,
    dated,
    holds_times,
    is_clock,
    is_day,
    time_keys,
)
from abc_control.solvers.arrays import Bools, Ints

NUMBERS, ELAPSED = "numbers", "elapsed times"
LOCAL, ZONED = "dates without a zone", "dates with a zone"
_ZONE = re.compile(r"\d:\d\d[\d:.]* ?([ap]m ?)?(?![ap]m)[a-z(+−-]", re.I)
_MANY_DAYS = 10


@dataclass(frozen=True, eq=False)
class Times:
    """One column of times.

    Attributes:
        ticks: (n_rows,) NEVER where the cell is empty.
        kind: How they are written; None if all are empty.
        midnights: Whether none has a time of day.
        days: Whether that is no accident, so that each stands for some time in its day.
    """

    title: str
    ticks: Ints
    kind: str | None = None
    midnights: bool = True
    days: bool = False


def read_times(columns: list[Column], recipe: Recipe, day_first: bool | None) -> Times:
    """Read a column, or a date's and a clock's."""
    columns = [column.as_text() for column in columns]
    empty = columns[0].empty
    if empty.all():
        return Times(columns[0].title, np.full(len(empty), NEVER))
    columns = [_without_blanks(column, empty) for column in columns]
    column = dated(*columns) if columns[1:] else columns[0]
    readings = time_keys(column)
    if readings[1:] and day_first is None:
        raise InputError(f"{ambiguous_dates(column)} Or give its table day_first = true or false.")
    keys, first = readings[0 if day_first else -1], column.written[0]
    kind = ELAPSED if holds_times(column) else NUMBERS
    if keys.dtype.kind == "M":
        kind = ZONED if _ZONE.search(first) else LOCAL
    if kind == ELAPSED and is_clock(column) and keys.max() < 86_400 and "day" not in first:
        raise column.error(
            0, "a clock alone does not tell the day. Give [date, clock] as the time."
        )
    if kind != NUMBERS and (recipe.unit or not recipe.has_units):
        raise InputError(f'{column.title} holds {kind}. Give a step such as "1 h", and no unit.')
    if kind == NUMBERS and recipe.has_units and not recipe.unit:
        raise InputError(
            f'{column.title} holds numbers. Say what they count, as in unit = "s", at the top of '
            "the recipe; or give the step as a number."
        )
    if keys.dtype.kind == "M":
        ticks = keys.astype("M8[us]").view(np.int64)
    else:
        ticks = _scaled(keys, recipe.unit or SECOND, column)
    ticks[empty] = NEVER
    midnights = keys.dtype.kind == "M" and is_day(column)
    days = midnights and (":" not in first or len(column.written) >= _MANY_DAYS)
    return Times(column.title, ticks, kind, midnights, days)


def _without_blanks(column: Column, empty: Bools) -> Column:
    """Lend these rows another's time. The readers refuse any blank that is left."""
    if not empty.any() or (column.empty & ~empty).any():
        return column
    positions = np.maximum(np.cumsum(~column.blank) - 1, 0)
    return replace(column, cells=positions[column.cells], texts=column.written)


def _scaled(numbers: Any, unit: float, column: Column) -> Ints:
    if (far := np.abs(numbers * float(unit)) >= NEVER / 2).any():
        row = int(far.argmax())
        raise column.error(
            row, f"{column.shown(row)} is too large a time. Check the recipe's unit."
        )
    if numbers.dtype.kind == "i":
        return numbers * int(unit) if unit >= 1 else numbers // round(1 / unit)
    grain = SECOND if unit >= HOUR else 1  # 0.041667 days is an hour
    return np.rint(numbers * (unit / grain)).astype(np.int64) * grain


def common_kind(columns: list[Times]) -> str:
    kinds = {times.kind: times.title for times in columns if times.kind}
    if len(kinds) > 1:
        (one, first), (other, second) = list(kinds.items())[:2]
        raise InputError(f"{first} holds {one}, but {second} holds {other}. Write them alike.")
    return next(iter(kinds), NUMBERS)


def written(ticks: Ints, kind: str, recipe: Recipe) -> Any:
    """The log's column of times: dates, or numbers in the tables' unit or in seconds."""
    if kind in (LOCAL, ZONED):
        return pd.DatetimeIndex(ticks.view("M8[us]"), tz="UTC" if kind == ZONED else None)
    numbers = ticks / (recipe.unit or SECOND)
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)

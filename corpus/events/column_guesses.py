"""Tell raw events from a log of steps, and guess their columns. A guess only goes into a draft."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import warn
from abc_control.corpus.events.prepared import recipe_behind
from abc_control.corpus.readers.cells import numeric
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.names import (
    ARRIVAL_WORDS,
    EPISODE_WORDS,
    TIME_WORDS,
    vocabulary,
    words,
)
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.cells.times import any_time_keys, holds_times, is_clock, is_day
from abc_control.corpus.readers.formats.minari_data import data_folder
from abc_control.corpus.readers.formats.sources import read_table
from abc_control.corpus.readers.roles.assignment import conventional_roles
from abc_control.corpus.readers.roles.clocks import gaps_of
from abc_control.corpus.readers.roles.options import Columns

_SAMPLE_ROWS, _MOST_TABLES = 20_000, 50
_STRAY = 0.05  # of the results may be stamped before their sample
_SUFFIXES = vocabulary(".csv .tsv .txt .jsonl .json .xlsx .gz .bz2 .xz .zip")
_ITEMS = vocabulary(
    "item itemid test tag tagname variable parameter signal sensor metric measurement analyte "
    "lab labname concept channel point what event label code name field entity"
)
_GIVEN = vocabulary("drug drugname medication medicine")
_VALUES = vocabulary("value valuenum val result labresult reading state")
_AMOUNTS = vocabulary("rate dose amount")
_CHOICES = vocabulary("action treatment decision choice arm intervention")
_UNITS = vocabulary("unit units uom valueuom")
_STARTS = vocabulary("start starttime started begin begins from admitted admittime admit intime")
_STOPS = vocabulary(
    "stop stoptime stopped end endtime ends ended until to discharged dischtime discharge outtime"
)
_IDS = EPISODE_WORDS | vocabulary("who")
_FINER = vocabulary("stay episode admission hadm encounter batch run")


@dataclass(frozen=True, eq=False)
class Shape:
    """What one table seems to be.

    Attributes:
        keys: By the recipe's key, a column or a date's and a clock's.
        others: The columns that are left, but for those of times.
        sure: Whether it is plainly no log of steps.
        unused_times: The columns of times that are left.
    """

    path: str
    options: Columns
    keys: dict[str, list[Column]]
    others: list[Column]
    sure: bool
    unused_times: Sequence[Column] = ()


def in_folder(path: str, options: Columns) -> list[Shape]:
    """The tables of a folder that is not itself one log."""
    folder = Path(os.path.expanduser(path))
    if not folder.is_dir() or data_folder(folder):
        return []
    files = [f for f in sorted(folder.iterdir()) if f.is_file() and f.name[0] not in "._~"]
    parquet = [file for file in files if file.suffix == ".parquet"]
    if parquet and not _differ(parquet):
        return []
    files = [f for f in files if f in parquet or f.suffix.lower() in _SUFFIXES]
    if len(files) > _MOST_TABLES:
        raise InputError(f"{path} holds over {_MOST_TABLES} tables. Name one, or a smaller folder.")
    shapes = []
    for file in (os.path.join(path, f.name) for f in files if not recipe_behind(f)):
        try:
            table = read_table(file, options.request())
        except InputError as error:
            warn(f"{error} (It is left out of the draft.)")
        else:
            shapes += in_table(file, table, options, forced=True)
    return shapes if any(shape.keys.keys() & {"time", "start"} for shape in shapes) else []


def _differ(files: list[Path]) -> bool:
    """Parts of one log are numbered or dated; separate tables have names of their own."""
    if any(letter.isdigit() for file in files for letter in file.stem):
        return False
    return len({tuple(_header(file)) for file in files[:_MOST_TABLES]}) > 1


def _header(file: Path) -> Iterable[str]:
    return read_table(file, replace(Columns().request(), others=False, optional=())).names


def in_table(path: str, table: Table, options: Columns, forced: bool) -> list[Shape]:
    """The table's shape, if it is ``forced`` to be raw or has no action and plainly is."""
    acts = table.preset or options.action or "action" in conventional_roles(table, options)
    if acts and not forced:
        return []
    shape = _shape(path, table, options)
    return [shape] if forced or shape.sure else []


def _shape(path: str, table: Table, options: Columns) -> Shape:
    free = [column for column in table.columns.values() if column.name and not column.empty.all()]
    keys: dict[str, list[Column]] = {}

    def take(key: str, candidates: Iterable[Column], given: Any = None) -> Column | None:
        if given:
            candidates = [table.find(given, f"given as the {key}")]
        if found := next((column for column in candidates if column in free), None):
            free.remove(found)
            keys[key] = [found]
        return found

    def named(*vocabularies: frozenset[str], among: list[Column] = free) -> list[Column]:
        return [c for names in vocabularies for c in among if names.intersection(words(c.name))]

    dates = [column for column in free if column.texts is not None and holds_times(column)]
    counts = [c for c in named(TIME_WORDS | vocabulary("offset when")) if c.texts is None]
    clocks = [c for c in dates if _distinct(c, None) > 1] or dates  # one time is an export's range
    clocks = clocks or [c for c in free if c in counts or words(c.name)[:1] in (["t"], ["time"])]
    ids = [c for c in named(_FINER, _IDS) if c not in clocks and c not in named(_ITEMS, _GIVEN)]
    timed = [c for c in ids if _distinct(c) < min(table.n_rows, _SAMPLE_ROWS)]
    spans = named(_STARTS, among=clocks), named(_STOPS, among=clocks)
    finest = ids[:1] if named(_FINER, among=ids) else timed
    episode = take("episode", [*finest, *ids], options.episode)
    if episode and _distinct(episode, None) == table.n_rows and not named(_GIVEN):
        take("begins", spans[0])
        take("ends", spans[1])
        return Shape(path, options, keys, [c for c in free if c not in dates], False)
    if all(spans) and spans[0][0] is not spans[1][0]:
        take("start", spans[0])
        take("stop", spans[1])
    else:
        late = named(ARRIVAL_WORDS, among=clocks)
        given = options.time if isinstance(options.time, str) else None
        time = take("time", [*(c for c in clocks if c not in late), *late], given)
        hours = [column for column in dates if column in free and is_clock(column)]
        days = [column for column in dates if column in free and is_day(column)]
        if time and time in dates and (rest := days if is_clock(time) else hours * is_day(time)):
            keys["time"] = sorted([time, rest[0]], key=is_clock)
        if time and len(keys["time"]) == 1:  # whatever their names, a sample precedes its result
            others = [c for c in clocks if c in free and c not in spans[0] + spans[1]]
            lags = {column: _lag(column, time) for column in others}
            if others and not given and lags[first := min(others, key=lags.__getitem__)] < 0:
                free.append(time)
                take("time", [first])
                lags[time] = math.ulp(0)
            late = sorted((c for c in lags if lags[c] > 0), key=lambda c: -lags[c]) + late
        take("known", late)
    unused = [column for column in free if column in dates]
    free[:] = [column for column in free if column not in dates]
    instants = [*keys.get("episode", ()), *keys.get("time", keys.get("start", ()))]
    if not keys.keys() & {"time", "start"}:
        return Shape(path, options, keys, free, False)

    n_rows = min(table.n_rows, _SAMPLE_ROWS)
    repeated = _distinct(*instants) < 0.9 * n_rows
    few = [column for column in free if _distinct(column) <= max(n_rows / 2, 2)]
    worded = [column for column in few if not numeric.is_numeric(column)]
    numbers = [column for column in free if numeric.is_numeric(column) and column not in ids]
    items = named(_ITEMS, _GIVEN, among=worded) + named(_ITEMS, among=few)
    values = named(_VALUES, among=numbers) + named(_VALUES, _AMOUNTS)
    plain = bool(named(_ITEMS, among=few) and named(_VALUES)) and len(numbers) <= 4
    if len(numbers) == 1:
        apart = [column for column in worded if _sets_the_scale(column, numbers[0])]
        plain |= bool(dates and apart)
        items, values = items + apart + worded * repeated, values + numbers
    if items and (values := [column for column in values if column is not items[0]]):
        take("item", items)
        take("value", values)
        take("units", named(_UNITS, among=worded))
    sparse = bool(dates and numbers[1:]) and np.mean([c.empty.mean() for c in numbers]) > 0.5
    plain &= not named(_CHOICES, among=list(table.columns.values()))
    long = "item" in keys and (plain or (repeated and episode is not None))
    sure = long or ("start" in keys and "item" in keys) or (sparse and repeated)
    return Shape(path, options, keys, free, bool(sure), unused)


def _lag(column: Column, time: Column) -> float:
    """How far a column's times lie after another's, if they keep to one side; otherwise 0."""
    rows = np.flatnonzero(~(column.empty | time.empty)[:_SAMPLE_ROWS])
    if not len(rows) or holds_times(column) != holds_times(time) or is_day(column) != is_day(time):
        return 0.0
    later, earlier = (any_time_keys(one.taken(rows).as_text()) for one in (column, time))
    if later.dtype.kind != earlier.dtype.kind and "M" in later.dtype.kind + earlier.dtype.kind:
        return 0.0
    lags = gaps_of(np.column_stack([earlier, later]))
    return float(lags.mean()) if min(np.mean(lags < 0), np.mean(lags > 0)) < _STRAY else 0.0


def _distinct(*columns: Column | None) -> int:
    """How many combinations the first rows hold; all rows, if the last argument is None."""
    n_rows = None if columns[-1] is None else _SAMPLE_ROWS
    cells = [np.nan_to_num(column.cells[:n_rows]) for column in columns if column]
    return len(np.unique(np.column_stack(cells), axis=0)) if cells[1:] else len(np.unique(cells))


def _sets_the_scale(labels: Column, numbers: Column) -> bool:
    """Whether the label tells a number's size, as a test's name does and a treatment's does not."""
    values = numeric.loose_numbers(numbers)[:_SAMPLE_ROWS]
    known = np.isfinite(values)
    groups, sizes = labels.cells[:_SAMPLE_ROWS][known], np.arcsinh(values[known])
    means = np.bincount(groups, sizes) / np.maximum(np.bincount(groups), 1)
    return len(sizes) > 20 and bool(np.var(sizes - means[groups]) < 0.2 * np.var(sizes))

"""Fill one item's columns from its tidy events.

An observation is what could be seen at its row's time. An action, or the outcome of a step, is the
same thing one step later, over that step alone.
"""

from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.errors import InputError
from abc_control.corpus.events.grid import MAX_STEPS, Grid
from abc_control.corpus.events.recipe import AS_BEFORE, NONE_GIVEN
from abc_control.corpus.events.tables import Dropped, Events, repeats
from abc_control.corpus.events.tidying import rounded
from abc_control.corpus.readers.cells.labels import match_key
from abc_control.solvers.arrays import Bools, Floats, Ints, spans


def columns_of(events: Events, grid: Grid, hour: float, dropped: Dropped) -> list[Any]:
    """Return the item's column, and any of the time since its last measurement."""
    item = events.item
    if item.kind == "facts" or item.whole:
        return [_of_episodes(events, grid)]
    if item.kind == "intervals":
        return [_of_intervals(events, grid, hour)]
    slots = grid.clock.slots(events)
    if item.role != "observations":
        lost = ~np.isin(grid.key(events.episode, slots - 1), grid.keys[~grid.closing])
        dropped.note(f"the events of {item.name}", "they fall in no step", lost.sum())
    return _of_events(events, slots, grid, hour)


def _of_events(events: Events, slots: Ints, grid: Grid, hour: float) -> list[Any]:
    item = events.item
    ahead = int(item.role != "observations")
    keys, rows = grid.key(events.episode, slots), grid.keys + ahead
    latest = _latest(events, keys, rows, grid)
    last, sound = _at(events.values, latest), ~np.isnan(events.values)
    if item.take == "last":
        values = last
        if ahead:
            found = _at(keys, latest, -1) == rows
        else:
            found = (latest >= 0) & (grid.times - _at(events.time, latest, 0) <= item.max_age)
    else:
        order = np.argsort(keys, kind="stable")
        order = order[sound[order]] if not ahead and item.take == "mean" else order
        earliest = grid.key(grid.episodes, grid.slots + ahead - item.window)
        bounds = np.searchsorted(keys[order], np.column_stack([earliest, rows]), "right")
        counts = bounds[:, 1] - bounds[:, 0]
        values = np.add.reduceat(np.append(events.values[order], 0), bounds.ravel())[::2]
        values = rounded(values / np.maximum(counts, 1) if item.take == "mean" else values)
        found = counts > 0
    if item.empty == AS_BEFORE:
        values, found = np.where(found, values, last), latest >= 0
    columns = [_written(values, found, events)]
    if item.since:
        latest = latest if sound.all() else _latest(events, keys, rows, grid, sound)
        ages = (grid.times - _at(events.time, latest, 0)) / hour
        columns.append(np.where(latest < 0, np.nan, ages.round(6)))
    return columns


def _of_intervals(events: Events, grid: Grid, hour: float) -> Any:
    """A stop matters only once it has come. In its last step, an episode counts until it ends."""
    item, clock = events.item, grid.clock
    ahead = int(item.role != "observations")
    first, last = (clock.after(events.episode, t) for t in (events.time, events.stop - 1))
    rows = grid.keys + ahead
    lows = np.searchsorted(rows, grid.key(events.episode, first))
    highs = np.searchsorted(rows, grid.key(events.episode, last + item.window - 1), "right")
    if (highs - lows).sum() > 2 * MAX_STEPS:
        raise InputError(
            f"the intervals of {item.title} cover {(highs - lows).sum():,} steps between them; the "
            f"limit is {2 * MAX_STEPS:,}. Check their stops, or choose a longer step."
        )
    which, touched = np.repeat(np.arange(len(events)), highs - lows), spans(lows, highs - lows)
    times = grid.times + ahead * clock.step
    since, until = times - item.window * clock.step, np.minimum(times, clock.ends[grid.episodes])
    starts, stops = events.time[which], events.stop[which]
    if item.take == "last":
        shares = 1.0 * ((starts < until[touched]) & (stops >= until[touched]))
    else:
        lasted = np.minimum(stops, until[touched]) - np.maximum(starts, since[touched])
        shares = lasted / (hour if item.take == "sum" else np.maximum(until - since, 1)[touched])
    touched, amounts = touched[shares > 0], (events.values[which] * shares)[shares > 0]
    values = rounded(np.bincount(touched, amounts, len(rows)).astype(float))
    return _written(values, np.bincount(touched, minlength=len(rows)) > 0, events)


def _of_episodes(events: Events, grid: Grid) -> Any:
    """One value for each episode, on all its rows."""
    firsts = np.flatnonzero(~repeats(events.episode))
    counts = np.diff(firsts, append=len(events))
    values = events.values[firsts + counts - 1]
    if events.item.take != "last" and len(events):
        values = np.add.reduceat(events.values, firsts)
        values = rounded(values / counts if events.item.take == "mean" else values)
    positions = np.full(len(grid.clock.ends), -1)
    positions[events.episode[firsts]] = np.arange(len(firsts))
    positions = positions[grid.episodes]
    return _written(_at(values, positions), positions >= 0, events)


def _latest(events: Events, keys: Ints, rows: Ints, grid: Grid, among: Any = True) -> Ints:
    """(n_rows,) the event sampled last of those that each row can see, or -1."""
    firsts = np.searchsorted(rows, keys)
    seen = np.flatnonzero((_at(grid.episodes, firsts, -1) == events.episode) & among)
    latest = np.full(len(rows), -1)
    np.maximum.at(latest, firsts[seen], seen)
    latest = np.maximum.accumulate(latest)
    return np.where(_at(events.episode, latest, -1) == grid.episodes, latest, -1)


def _at(array: Any, positions: Ints, otherwise: float = np.nan) -> Any:
    """Index, with ``otherwise`` at -1 and just past the end."""
    return np.append(array, otherwise)[positions]


def _written(values: Floats, found: Bools, events: Events) -> Any:
    """The column as the log has it, with what the recipe says where there was no event."""
    none_given = events.item.empty == NONE_GIVEN
    if events.labels is None:
        return np.where(found, values, 0.0 if none_given else np.nan)
    labels = list(events.labels)
    if none_given and "none" not in map(match_key, labels):
        labels.append("none")
    nothing = [*map(match_key, labels)].index("none") if none_given else -1
    codes = np.where(found, np.nan_to_num(values, nan=-1), nothing).astype(int)
    return pd.Categorical.from_codes(codes, labels)

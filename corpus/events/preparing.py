"""Make a log of steps from raw tables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted
from abc_control.corpus.events import log_file, times
from abc_control.corpus.events.first_seen import Sights
from abc_control.corpus.events.grid import Clock, lay_out
from abc_control.corpus.events.recipe import (
    DAY,
    EPISODE,
    NEVER,
    NONE_GIVEN,
    TERMINAL,
    TIME,
    Item,
    Layout,
    Recipe,
    base_name,
)
from abc_control.corpus.events.summer_time import RepeatedHours
from abc_control.corpus.events.tables import Dropped, Events, Raw, joined_ids, read_raw
from abc_control.corpus.events.tidying import repeats, tidy_events, tidy_intervals
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.solvers.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd

_TWICE = (
    "the clock may have run through their hour twice, as summer time ended (if it never goes back, "
    "give summer_time = false)"
)


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """A log made from events. ``Dataset.read`` and a controller's methods take it as it is.

    Attributes:
        log: One row for each step, and a last one for what was known at the episode's end.
        dropped: What was left out, and why.
    """

    log: pd.DataFrame
    dropped: list[str]
    _recipe: Recipe
    _inputs: list[Any]

    def __repr__(self) -> str:
        return f"Prepared({len(self.log)} rows, {self.log[EPISODE].nunique()} episodes)"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the log as CSV or Parquet, and its recipe beside it, with ".recipe" added.

        Raises:
            InputError: The path holds anything but an unchanged log from an earlier call.
        """
        log_file.save(self.log, self._recipe, path, self._inputs)


def prepare(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    tables: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Prepared:
    """Turn raw events into a log with one row per step.

    Args:
        recipe: The path of a TOML file, or a dictionary with the same keys.
        tables: In place of the recipe's files: a folder with files of the same names, or paths and
            DataFrames by the names of their tables.

    Raises:
        InputError: The recipe or a table cannot be read in one way only.
    """
    return steps_of(Recipe.of(recipe), tables)


def steps_of(recipe: Recipe, tables: Any = None, items: list[Item] | None = None) -> Prepared:
    """Prepare for training or, given the ``items`` that a model needs, for that model."""
    import pandas as pd

    training, dropped = items is None, Dropped()
    items = recipe.items if items is None else items
    used = recipe.tables_for(items)
    sources = [_source(recipe, layout, tables) for layout, _ in used]
    raws = [
        read_raw(recipe, *pair, source, training, dropped)
        for pair, source in zip(used, sources, strict=True)
    ]
    clocks = [column for raw in raws for column in raw.times.values()]
    now = _now(tables, recipe)
    kind = times.common_kind([*clocks, *now])
    at = int(now[0].ticks[0]) if now else NEVER
    daily = recipe.step % DAY == 0 and all(column.midnights for column in clocks)
    ids, positions = joined_ids(raws)
    _refuse_strangers([raw for raw in raws if training or raw.ids])
    if training:
        unasked = {raw.layout.name: raw.unasked for raw in raws if raw.layout.item}
        recipe = recipe.having_met(unasked, {n: u for raw in raws for n, u in raw.units.items()})
    begins = _per_episode(raws, "begins", positions, len(ids), True)
    ends = _per_episode(raws, "ends", positions, len(ids), daily)
    clock = _clock(recipe, begins, ends, at, ids)

    for raw in raws:
        raw.events = [replace(one, episode=positions[raw][one.episode]) for one in raw.events]
    local = kind == times.LOCAL and recipe.summer_time and not daily
    timed = [one for raw in raws if local and raw.layout.kind != "facts" for one in raw.events]
    twice = RepeatedHours.among(timed, clock)
    del timed

    sights, found = Sights(recipe, clock), list[Events]()
    for raw in raws:
        while raw.events:
            events = _as_known(raw.events.pop(0), raw, clock, daily, at)
            if events.item.role == "observations" and raw.layout.kind == "events":
                events = twice.delayed(events)
            found.append(_tidy(events, sights, begins, at, dropped))
    del raws, positions, clocks
    arrivals = sights.arrivals(found, begins, at)
    grid = lay_out(recipe, clock, arrivals, ids, training, dropped)
    if training and recipe.ties is None:
        sights.refuse_ties(found, grid)
    if at == NEVER:
        dropped.note("the episodes", "they have no step", len(ids) - len(np.unique(grid.episodes)))

    columns = {
        EPISODE: pd.Categorical.from_codes(grid.episodes, ids).remove_unused_categories(),
        TIME: times.written(grid.times, kind, recipe),
    }
    names = [item.name for item in items]
    for events in sorted(found, key=lambda events: names.index(events.item.name)):
        columns |= zip(events.item.columns, sights.columns(events, grid, dropped), strict=True)
        if training and at == NEVER:
            _refuse_lost(events, columns[events.item.name], dropped)
    actions = [columns[item.name] for item in recipe.with_role("actions")]
    idle = grid.closing | np.any([pd.isna(column) for column in actions], axis=0)
    dropped.note("the steps' actions", "they are not known", (idle & ~grid.closing).sum())
    unordered = twice.steps(grid) & ~idle
    dropped.note("the steps' actions", _TWICE, unordered.sum())
    for column in actions:
        column[idle | unordered] = np.nan
    unfinished = (clock.ends[grid.episodes] == NEVER) & (ends is not None)
    for item in items:
        if item.role == "outcomes":
            columns[item.name][unfinished if item.whole else grid.closing] = np.nan
    if recipe.options()["terminal"]:
        last = ~np.roll(repeats(grid.episodes), -1)
        columns[TERMINAL] = (last & (clock.ends[grid.episodes] < NEVER)).astype(np.int8)
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    return Prepared(pd.DataFrame(columns, copy=False), dropped.lines(), recipe, paths)


def _source(recipe: Recipe, layout: Layout, tables: Any) -> Any:
    """Find a table. A stored recipe has no folder, so only what the caller names is read."""
    if isinstance(tables, Mapping):
        if odd := [name for name in tables if name not in (*recipe.tables, "at")]:
            raise InputError(
                f"{recipe.name} has no table {listed(odd)}: {listed([*recipe.tables])}."
            )
        if layout.name in tables:
            return tables[layout.name]
    elif tables is not None:
        if not (isinstance(tables, str | os.PathLike) and Path(tables).expanduser().is_dir()):
            raise InputError("tables must be a folder, or a dictionary of tables by their names.")
        return in_folder(layout, Path(tables).expanduser())
    if layout.file is None or recipe.folder is None:
        raise InputError(f"{recipe.name} needs the table {layout.name!r}, but no file is given.")
    return recipe.folder / Path(layout.file).expanduser()


def in_folder(layout: Layout, folder: Path) -> Path:
    """The file with the name in the recipe, or else with the table's name and any ending."""
    paths = sorted(folder.iterdir())
    same = [path for path in paths if path.name == base_name(layout.file)]
    found = same or [path for path in paths if path.name.split(".")[0] == layout.name]
    if len(found) != 1:
        wanted = base_name(layout.file or f"{layout.name}.csv")
        raise InputError(f"{folder} must hold one file for the table {layout.name!r}: {wanted}.")
    return found[0]


def _now(tables: Any, recipe: Recipe) -> list[times.Times]:
    if not isinstance(tables, Mapping) or tables.get("at") is None:
        return []
    cell = np.array([tables["at"]], object)
    now = times.read_times([Column.of_values("at", Origin("the time"), cell)], recipe, None)
    if now.kind is None:
        raise InputError("at is empty. Give a time as the tables write it.")
    return [now]


def _refuse_strangers(raws: list[Raw]) -> None:
    for raw in raws if raws[1:] else ():
        others = {name for other in raws if other is not raw for name in other.ids}
        if others.isdisjoint(raw.ids):
            raise InputError(
                f"{raw.origin.name} shares no episode with the other tables: it has "
                f"{listed(raw.ids, 3)}, and they have {listed(sorted(others), 3)}. Check episode."
            )


def _refuse_lost(events: Events, column: Any, dropped: Dropped) -> None:
    """Stop if nothing of an item reaches the log. Outcomes may be yet to come."""
    import pandas as pd

    item, cells = events.item, pd.Series(column)
    reasons = [why for what, why in dropped if what == f"the events of {item.name}"]
    if item.empty == NONE_GIVEN and len(events):
        lost = events.labels is None and events.values.all() and (cells == 0).all()
    else:
        lost = not len(events) or cells.isna().all()
    if lost and (item.role != "outcomes" or reasons):
        why = "; ".join(reasons) or "none has a value, meets where and falls within the steps"
        raise InputError(
            f"{events.origin.name}: no event of {item.title} reaches the log: {why}. Check its "
            "table's episodes, times and values, or take the item out of the recipe."
        )


def _per_episode(
    raws: list[Raw], key: str, positions: Mapping[Raw, Ints], n_episodes: int, exact: bool
) -> Ints | None:
    """(n_episodes,) the time under this key, or NEVER. Unless ``exact``, a day means its end."""
    for raw in raws:
        if column := raw.times.get(key):
            rows = np.flatnonzero((raw.episodes >= 0) & (column.ticks < NEVER))
            episodes, found = positions[raw][raw.episodes[rows]], np.full(n_episodes, NEVER)
            found[episodes] = column.ticks[rows]
            if len(odd := rows[found[episodes] != column.ticks[rows]]):
                raise InputError(
                    f"{column.title}, {raw.origin.row(odd[0])}: episode "
                    f"{quoted(raw.ids[raw.episodes[odd[0]]])} {key} twice. Give each its own id."
                )
            return np.minimum(found + DAY * (column.days and not exact), NEVER)
    return None


def _clock(
    recipe: Recipe, begins: Ints | None, ends: Ints | None, at: int, ids: list[str]
) -> Clock:
    origins = np.zeros(len(ids), np.int64) if begins is None else begins * (begins < NEVER)
    ends = np.full(len(ids), NEVER) if ends is None else np.where(ends > at, NEVER, ends)
    if begins is not None and (odd := (begins < NEVER) & (ends < begins)).any():
        raise InputError(f"episode {quoted(ids[odd.argmax()])} ends before it begins. Mend it.")
    return Clock(recipe.step, origins, ends)


def _as_known(events: Events, raw: Raw, clock: Clock, daily: bool, at: int) -> Events:
    """Settle when each could be seen. Among times of day, a bare date means the day's end."""
    role = events.item.role
    vague = [key for key, column in raw.times.items() if column.days and not daily]
    if raw.layout.kind == "facts":
        return events
    vague = [key for key in vague if key != "known" or role == "observations"]
    by_days = clock.step % DAY == 0 and not (clock.origins % DAY).any()
    if vague and (raw.layout.lasts or role == "actions") and not by_days:
        raise InputError(
            f"{raw.times[vague[0]].title} has no time of day, so {events.item.title} cannot be "
            "placed. Add the clock, or give a step of whole days and no begins."
        )
    if raw.layout.lasts:
        stop = events.stop + _last_day(raw)
        return replace(events, stop=np.where(stop >= at, NEVER, stop))
    known = events.known if role == "observations" else events.time
    for key in vague if role != "actions" else ():
        known = np.clip(raw.times[key].ticks[events.rows] + DAY - 1, known, NEVER)
    return replace(events, known=known)


def _last_day(raw: Raw) -> int:
    """How long an interval runs on after its stop, which may be a day as a whole."""
    stops = raw.times["stop"]
    if stops.days and raw.layout.stop_day is None:
        raise InputError(
            f"{stops.title} has no time of day. Give [tables.{raw.layout.name}] stop_day = "
            '"included" if an interval still runs on that day, or else stop_day = "excluded".'
        )
    return DAY * (stops.midnights and raw.layout.stop_day == "included")


def _tidy(events: Events, sights: Sights, begins: Ints | None, at: int, dropped: Dropped) -> Events:
    kind, clock = sights.kind(events.item), sights.clock
    events = replace(events, item=_with_take(events, kind))
    item = events.item
    if begins is not None:
        unlisted = begins[events.episode] == NEVER
        events = events.without(unlisted, "their episodes have no beginning", dropped)
    if at < NEVER:  # as asked, and so without a note
        early = (events.known < at + sights.lead(item)) | (kind == "facts")
        events = events[early if begins is None else early & (begins[events.episode] <= at)]
    if kind == "facts":
        events = events[~np.isnan(events.values)]
        events = events[np.lexsort((events.values, events.episode))]
        if (odd := repeats(events.episode) & ~repeats(events.values)).any():
            problem = f"this episode has another {item.name} too. If it changes, name the time."
            raise events.error(int(odd.argmax()), problem)
        return events
    events = events.without(events.known == NEVER, "they were not yet known", dropped)
    if not item.whole:
        late = events.time + (item.role == "actions") > clock.ends[events.episode]
        events = events.without(late, "they came after the episode's end", dropped)
    if kind == "intervals":
        return tidy_intervals(events, dropped)
    if item.role == "observations":  # elsewhere, something happened whose size is not known
        # An empty cell says nothing, but a word or a code for "no reading" ends the one before.
        events = events.without(
            events.blank & np.isnan(events.values), "they have no value", dropped
        )
    return tidy_events(events, dropped)


def _with_take(events: Events, kind: str) -> Item:
    item = events.item
    if events.labels is not None and item.take in ("mean", "sum"):
        raise InputError(
            f"{item.title} holds labels, such as {listed(events.labels, 3)}, which have no "
            f"{item.take}. Take the last, or turn them into numbers with values."
        )
    take = "last"
    if events.labels is None and item.role != "observations" and kind != "facts":
        take = "mean" if kind == "intervals" else "sum" if item.empty == NONE_GIVEN else take
    return replace(item, take=item.take or take)

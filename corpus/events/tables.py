"""Read the raw tables, and pick out each item's events."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, listed
from abc_control.corpus.events.items import ItemColumn, unit_of
from abc_control.corpus.events.recipe import NEVER, Item, Layout, Recipe, request
from abc_control.corpus.events.times import Times, read_times
from abc_control.corpus.events.values import part_of, read_values
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.expressions import evaluate
from abc_control.corpus.readers.cells.names import ARRIVAL_WORDS, words
from abc_control.corpus.readers.cells.summary_rows import refuse_summary_rows
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.cells.times import holds_times
from abc_control.corpus.readers.formats.sources import read_table
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.solvers.arrays import Bools, Floats, Ints

_ARRAYS = "rows", "episode", "time", "known", "stop", "values", "blank"


class Dropped(Counter[tuple[str, str]]):
    """How much was left out, by what it was and why."""

    def note(self, what: str, reason: str, count: Any) -> None:
        if count:
            self[what, reason] += int(count)

    def lines(self) -> list[str]:
        return [f"{count:,} of {what}: {reason}" for (what, reason), count in self.items()]


@dataclass(frozen=True, eq=False)
class Events:
    """One item's events. An array that its table has no use for is ``time`` itself.

    Attributes:
        rows: (n_events,) their rows in the table.
        time: When each was sampled, given or started; 0 for a fixed fact.
        known, stop: When it could first be seen, and when an interval stopped.
        values: Numbers, or positions in ``labels``; NaN where not known.
        blank: Whether the value's cell was empty.
    """

    item: Item
    origin: Origin
    rows: Ints
    episode: Ints
    time: Ints
    known: Ints
    stop: Ints
    values: Floats
    blank: Bools
    labels: tuple[str, ...] | None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Events:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        distinct = {id(array): array for array in arrays.values()}
        taken = {key: array[which] for key, array in distinct.items()}
        return replace(self, **{name: taken[id(array)] for name, array in arrays.items()})

    def without(self, gone: Bools, reason: str, dropped: Dropped) -> Events:
        dropped.note(f"the events of {self.item.name}", reason, gone.sum())
        return self[~gone] if gone.any() else self

    def error(self, position: int, problem: str) -> InputError:
        return InputError(f"{self.origin.name}, {self.origin.row(self.rows[position])}: {problem}")


def repeats(*arrays: Any) -> Bools:
    """Whether each entry is, in every array, the same as the one before."""
    same = np.arange(len(arrays[0])) > 0
    for array in arrays:
        same[1:] &= array[1:] == array[:-1]
    return same


@dataclass(eq=False)
class Raw:
    """One table, read. Its ``episodes`` and those of its events are positions in its ``ids``."""

    layout: Layout
    origin: Origin
    ids: list[str]
    episodes: Ints
    times: dict[str, Times]
    events: list[Events] = field(default_factory=list)


def _table(source: Any, wanted: Request, may_be_empty: bool) -> Table:
    try:
        return source if isinstance(source, Table) else read_table(source, wanted)
    except InputError as error:
        if not (may_be_empty and "has no rows of data" in str(error)):
            raise
    origin, names = Origin("an empty table"), list(dict.fromkeys(wanted.named))
    columns = {at: Column(name, origin, np.empty(0, int), []) for at, name in enumerate(names)}
    return Table(origin, names, columns, 0)


def read_raw(
    recipe: Recipe, layout: Layout, items: list[Item], source: Any, training: bool, dropped: Dropped
) -> Raw:
    """Read one table. In training, note in the recipe which other items and which units it has.

    Outside training it may be empty, and lack items or the episodes' ends.
    """
    table = _table(source, request(layout, items), may_be_empty=not training)
    refuse_summary_rows(table)
    what = f"the rows of {layout.name}"

    def find(name: str, key: str) -> Column:
        return table.find(name, f"the {key} of [tables.{layout.name}]")

    used = np.ones(table.n_rows, bool)
    if layout.where and table.n_rows:
        used = evaluate(layout.where, lambda name: cells_of(find(name, "where")))
        if used.dtype != bool or not used.ndim:
            raise InputError(f"where in [tables.{layout.name}] must be a condition on its columns.")
        dropped.note(what, "they do not meet where", (~used).sum())
    ids, episodes = ["1"], cast(Ints, np.zeros(table.n_rows, np.int32))
    if layout.episode:
        ids, episodes = _ids(find(layout.episode, "episode").as_text())
    times = {
        key: read_times([find(name, key) for name in names], recipe, layout.day_first)
        for key, names in layout.times.items()
        if training or key != "ends" or table.matches(names[0])
    }
    if training and any(item.role == "observations" for item in items):
        _refuse_unused_arrival(table, layout, source)
    raw = Raw(layout, table.origin, ids, np.where(used, episodes, -1), times)

    names = None
    if layout.item:
        filled = ~find(layout.value, "value").empty if layout.value else True
        named = find(layout.item, "item").as_text()
        names = ItemColumn(named, used & (filled | ~named.empty), recipe, layout)
        unasked = names.checked(items, training)
        reason = f"the recipe does not ask for {listed(list(unasked))}"
        dropped.note(what, reason, unasked.total())
    for item in items:
        if names:
            rows = np.flatnonzero(names.rows_of(item))
            column = part_of(find(layout.value, "value"), rows) if layout.value else None
        else:
            column = table.find(item.item[0], f"the item of {item.title}")
            rows = np.flatnonzero(used & ~column.empty)
            column = part_of(column, rows)
        if layout.units and len(rows):
            units = part_of(find(layout.units, "units").as_text(), rows)
            unit = unit_of(units, item, recipe.units.get(item.name))
            if unit and training:
                recipe.units[item.name] = unit
        raw.events.append(_placed(_events(raw, item, rows, column, recipe, training), dropped))
    return raw


def _events(
    raw: Raw, item: Item, rows: Ints, column: Column | None, recipe: Recipe, training: bool
) -> Events:
    values, labels = np.ones(len(rows)), None
    if column:
        values, labels = read_values(column, item, recipe.missing, training)
    when = [times.ticks[rows] for key, times in raw.times.items() if key not in ("begins", "ends")]
    time, later = (when or [np.zeros(len(rows), np.int64)])[0], when[1:]
    known = np.maximum(time, *later) if "known" in raw.times else time
    stop = later[0] if item.kind == "intervals" else time
    blank = column.empty if column and len(rows) else np.zeros(len(rows), bool)
    episodes = raw.episodes[rows]
    return Events(item, raw.origin, rows, episodes, time, known, stop, values, blank, labels)


def _refuse_unused_arrival(table: Table, layout: Layout, source: Any) -> None:
    """A result that is placed by its sampling time shows before anyone knew it."""
    if set(layout.times) != {"time"} or isinstance(source, Table):
        return
    spare = [name for at, name in enumerate(table.names) if at not in table.columns]
    if not (names := [name for name in spare if ARRIVAL_WORDS.intersection(words(name))]):
        return
    with held_warnings():
        wanted = replace(request(layout, []), named=[*names, *layout.times["time"]], as_text=names)
        columns = read_table(source, wanted).columns.values()
    for column in (one for one in columns if one.name in names and holds_times(one)):
        raise InputError(
            f"{column.title} seems to say when each result was known, which would be later than "
            f"its time. If so, give it as known under [tables.{layout.name}]. If results were "
            "known at once, give the time's column as known."
        )


def _placed(events: Events, dropped: Dropped) -> Events:
    """Leave out what has no episode or time. A lost dose would pass for none given."""
    nowhere, item = (events.episode < 0) | (events.time == NEVER), events.item
    if nowhere.any() and (item.role == "actions" or nowhere.all()):
        raise events.error(
            int(nowhere.argmax()),
            f"this {item.name} has no episode or no time. Fill it in. If it never happened, remove "
            "the row; if only its time is lost, remove its episode.",
        )
    return events.without(nowhere, "they have no episode or no time", dropped)


def _ids(column: Column) -> tuple[list[str], Ints]:
    """Return the distinct ids, and (n_rows,) each row's position among them, or -1."""
    column.refuse_errors()
    ids: dict[str, int] = {}
    positions = [
        -1 if blank else ids.setdefault(_id(text), len(ids))
        for text, blank in zip(column.texts or (), column.blank, strict=True)
    ]
    return list(ids), np.array(positions, np.int32)[column.cells]


def _id(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", text))


def _refuse_strangers(raws: list[Raw]) -> None:
    for raw in raws if raws[1:] else ():
        others = {name for other in raws if other is not raw for name in other.ids}
        if others.isdisjoint(raw.ids):
            raise InputError(
                f"{raw.origin.name} shares no episode with the other tables: it has "
                f"{listed(raw.ids, 3)}, and they have {listed(sorted(others), 3)}. Check episode."
            )


def join_ids(raws: list[Raw], training: bool) -> list[str]:
    """Give every table the sorted ids of them all, and return those."""
    ids = {name for raw in raws for name in raw.ids}
    whole = all(name.isdecimal() for name in ids)
    ordered = sorted(ids, key=lambda name: (len(name) * whole, name))
    alike: dict[str, str] = {}
    for name in ordered:
        if (other := alike.setdefault(name.casefold().lstrip("0"), name)) != name:
            raise InputError(
                f"the episode ids {listed([other, name])} differ only in letter case or leading "
                "zeros. Spell one episode in one way, and two in clearly different ways."
            )
    _refuse_strangers([raw for raw in raws if training or raw.ids])
    positions = {name: position for position, name in enumerate(ordered)}
    for raw in raws:
        moved: Any = np.array([*map(positions.get, raw.ids), -1], np.int32)  # -1 stays
        raw.ids, raw.episodes = ordered, moved[raw.episodes]
        raw.events = [replace(events, episode=moved[events.episode]) for events in raw.events]
    return ordered

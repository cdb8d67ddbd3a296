"""Make a log of steps from raw tables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.errors import InputError
from abc_control.common.messages import listed
from abc_control.corpus.events import times
from abc_control.corpus.events.grid import Clock, Grid, lay_out, refuse_ties
from abc_control.corpus.events.item_columns import columns_of
from abc_control.corpus.events.prepared import Prepared
from abc_control.corpus.events.recipe import (
    EPISODE,
    NEVER,
    NONE_GIVEN,
    TERMINAL,
    TIME,
    Item,
    Layout,
    Recipe,
)
from abc_control.corpus.events.summer_time import RepeatedHours
from abc_control.corpus.events.tables import Dropped, Events, join_ids, read_raw, repeats
from abc_control.corpus.events.tidying import as_known, tidy
from abc_control.corpus.readers.cells.column import Column, Origin

_TWICE = (
    "the clock may have run through their hour twice, as summer time ended (if it never goes back, "
    "give summer_time = false)"
)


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
    training, dropped = items is None, Dropped()
    if items is None:
        items, recipe.unasked = recipe.items, {}
    used = recipe.tables_for(items)
    sources = [_source(recipe, layout, tables) for layout, _ in used]
    raws = [
        read_raw(recipe, *pair, source, training, dropped)
        for pair, source in zip(used, sources, strict=True)
    ]
    now = _now(tables, recipe)
    kind = times.common_kind([*(column for raw in raws for column in raw.times.values()), *now])
    at = int(now[0].ticks[0]) if now else NEVER
    has_ends = any("ends" in raw.times for raw in raws)
    ids = join_ids(raws, training)
    clock = Clock.of(raws, recipe.step, at)

    local = kind == times.LOCAL and recipe.summer_time and not clock.daily
    twice = RepeatedHours.among(raws if local else [], clock)
    found = []
    for raw in raws:
        while raw.events:  # each is freed once it is tidy
            events = twice.delayed(as_known(raw.events.pop(0), raw, clock))
            found.append(tidy(events, recipe, clock, dropped))
    del raws
    grid = lay_out(recipe, clock, found, ids, training, dropped)
    if training and recipe.ties is None:
        refuse_ties(recipe, found, grid)
    if at == NEVER:
        dropped.note("the episodes", "they have no step", len(ids) - len(np.unique(grid.episodes)))

    columns = {
        EPISODE: pd.Categorical.from_codes(grid.episodes, ids).remove_unused_categories(),
        TIME: times.written(grid.times, kind, recipe),
    }
    names = [item.name for item in items]
    for events in sorted(found, key=lambda events: names.index(events.item.name)):
        filled = columns_of(events, grid, recipe.hour, dropped)
        columns |= zip(events.item.columns, filled, strict=True)
        if training and at == NEVER:
            _refuse_lost(events, filled[0], dropped)
    _empty_actions([columns[i.name] for i in recipe.with_role("actions")], grid, twice, dropped)
    unfinished = (clock.ends[grid.episodes] == NEVER) & has_ends
    for item in items:
        if item.role == "outcomes":
            columns[item.name][unfinished if item.whole else grid.closing] = np.nan
    if recipe.options()["terminal"]:
        last = ~np.roll(repeats(grid.episodes), -1)
        columns[TERMINAL] = (last & (clock.ends[grid.episodes] < NEVER)).astype(np.int8)
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    return Prepared(pd.DataFrame(columns, copy=False), dropped.lines(), recipe, paths)


def _empty_actions(actions: list[Any], grid: Grid, twice: RepeatedHours, dropped: Dropped) -> None:
    """A step has an action only if each part of it is known, and came after its observations."""
    idle = grid.closing | np.any([pd.isna(column) for column in actions], axis=0)
    dropped.note("the steps' actions", "they are not known", (idle & ~grid.closing).sum())
    unordered = twice.steps(grid) & ~idle
    dropped.note("the steps' actions", _TWICE, unordered.sum())
    for column in actions:
        column[idle | unordered] = np.nan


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
        return layout.file_in(tables)
    if layout.file is None or recipe.folder is None:
        raise InputError(f"{recipe.name} needs the table {layout.name!r}, but no file is given.")
    return recipe.folder / Path(layout.file).expanduser()


def _now(tables: Any, recipe: Recipe) -> list[times.Times]:
    if not isinstance(tables, Mapping) or tables.get("at") is None:
        return []
    cell = np.array([tables["at"]], object)
    now = times.read_times([Column.of_values("at", Origin("the time"), cell)], recipe, None)
    if now.kind is None:
        raise InputError("at is empty. Give a time as the tables write it.")
    return [now]


def _refuse_lost(events: Events, column: Any, dropped: Dropped) -> None:
    """Stop if nothing of an item reaches the log. Outcomes may be yet to come."""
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

"""At which step each event first shows, and what follows from that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.corpus.events import item_columns
from abc_control.corpus.events.grid import Clock, Grid
from abc_control.corpus.events.recipe import HOUR, NEVER, SECOND, Item, Recipe
from abc_control.corpus.events.tables import Dropped, Events
from abc_control.corpus.readers.cells.names import name_key
from abc_control.solvers.arrays import Ints

_MANY_TIES = 0.1  # of an action's events


@dataclass(frozen=True, eq=False)
class Sights:
    recipe: Recipe
    clock: Clock

    def kind(self, item: Item) -> str:
        return self.recipe.tables[item.table].kind

    def may_precede(self, item: Item) -> bool:
        """Whether it is a measurement. No step sees its own action, whatever ``ties`` says."""

        def sources(item: Item) -> set[tuple[str, str]]:
            file = self.recipe.tables[item.table].file
            return {(file or item.table, name_key(name)) for name in item.item}

        acts = any(sources(item) & sources(other) for other in self.recipe.with_role("actions"))
        return self.kind(item) == "events" and not acts

    def lead(self, item: Item) -> int:
        """1 if an event exactly at a step's time shows in that step, and else 0."""
        return int(self.recipe.ties == "observation first" and self.may_precede(item))

    def slots(self, events: Events) -> Ints:
        return self.clock.after(events.episode, events.known - self.lead(events.item))

    def arrivals(
        self, found: list[Events], begins: Ints | None, at: int
    ) -> Iterator[tuple[Ints, Ints]]:
        """The episodes and slots at which there is news. Outcomes never shape the steps."""
        begun = (
            np.zeros(len(self.clock.ends), bool) if begins is None else begins < at + (at < NEVER)
        )
        yield np.flatnonzero(begun), np.zeros(begun.sum(), np.int64)
        for events in found:
            if events.item.role != "outcomes" and self.kind(events.item) != "facts":
                begun[events.episode] = True
                yield events.episode, self.slots(events)
                if self.kind(events.item) == "intervals":
                    stopped = events[events.stop < NEVER]
                    yield stopped.episode, self.clock.after(stopped.episode, stopped.stop)
        if at < NEVER:
            running = np.flatnonzero(begun & (self.clock.ends == NEVER))
            yield running, self.clock.after(running, np.full(len(running), at - 1))

    def refuse_ties(self, found: list[Events], grid: Grid) -> None:
        """Seeing an action's effect would mislead, and so would missing the reason for it."""

        def on_the_dot(events: Events) -> Ints:
            slots = self.clock.after(events.episode, events.known)
            exact = slots != self.clock.after(events.episode, events.known - 1)
            return grid.key(events.episode[exact], slots[exact])

        seen = [e for e in found if e.item.role == "observations" and self.may_precede(e.item)]
        measured = np.concatenate([np.empty(0, np.int64), *map(on_the_dot, seen)])
        for events in found:
            if events.item.role == "actions" and len(events):
                share = np.isin(on_the_dot(events), measured).sum() / len(events)
                if share > _MANY_TIES:
                    raise InputError(
                        f"{self.recipe.name}: {share:.0%} of the events of {events.item.name} fall "
                        "on a step's time, together with an observation. At the top, give ties = "
                        '"observation first" if that was known before the action, or ties = '
                        '"action first" if it may already show the action\'s effect.'
                    )

    def columns(self, events: Events, grid: Grid, dropped: Dropped) -> list[Any]:
        item, kind = events.item, self.kind(events.item)
        hour = HOUR if self.recipe.has_units else SECOND
        if kind == "facts" or item.whole:
            return item_columns.of_episodes(events, grid)
        if kind == "intervals":
            return item_columns.of_intervals(events, grid, hour)
        slots = self.slots(events)
        if item.role != "observations":
            lost = ~np.isin(grid.key(events.episode, slots - 1), grid.keys[~grid.closing])
            dropped.note(f"the events of {item.name}", "they fall in no step", lost.sum())
        return item_columns.of_events(events, slots, grid, hour)

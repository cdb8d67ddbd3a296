"""Lay out the steps. Their times follow the clock or the episode's beginning, never its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.events.recipe import DAY, NEVER, Recipe
from abc_control.corpus.events.tables import Dropped, Events, Raw, repeats
from abc_control.solvers.arrays import Bools, Ints, spans

MAX_STEPS, MAX_CELLS = 10_000_000, 200_000_000
_LONG_SILENCE = 100  # steps
_MANY_TIES = 0.1  # of an action's events


@dataclass(frozen=True, eq=False)
class Clock:
    """Slot k of an episode is the time ``origins + k * step``.

    Attributes:
        begins, ends: (n_episodes,) NEVER where not known. ``begins`` is None if no table has it.
        at: The time of a decision, from which on nothing is known yet; or NEVER.
        daily: Whether the steps and all the tables' times are whole days.
    """

    step: int
    begins: Ints | None
    ends: Ints
    at: int
    daily: bool

    @classmethod
    def of(cls, raws: list[Raw], step: int, at: int) -> "Clock":
        """For tables whose ids were joined."""
        ids = raws[0].ids
        midnights = all(column.midnights for raw in raws for column in raw.times.values())
        daily = step % DAY == 0 and midnights
        begins, ends = _per_episode(raws, "begins", True), _per_episode(raws, "ends", daily)
        ends = np.full(len(ids), NEVER) if ends is None else np.where(ends > at, NEVER, ends)
        if begins is not None and (odd := (begins < NEVER) & (ends < begins)).any():
            raise InputError(f"episode {quoted(ids[odd.argmax()])} ends before it begins. Mend it.")
        return cls(step, begins, ends, at, daily)

    @cached_property
    def origins(self) -> Ints:
        if self.begins is None:
            return np.zeros(len(self.ends), np.int64)
        return self.begins * (self.begins < NEVER)

    def after(self, episodes: Ints, times: Ints) -> Ints:
        """The first slot that is strictly later than each time."""
        return (times - self.origins[episodes]) // self.step + 1

    def slots(self, events: Events) -> Ints:
        """The first slot at which each can be seen."""
        return self.after(events.episode, events.known)


def _per_episode(raws: list[Raw], key: str, exact: bool) -> Ints | None:
    """(n_episodes,) the time under this key, or NEVER. Unless ``exact``, a day means its end."""
    for raw in raws:
        if column := raw.times.get(key):
            rows = np.flatnonzero((raw.episodes >= 0) & (column.ticks < NEVER))
            episodes, found = raw.episodes[rows], np.full(len(raw.ids), NEVER)
            found[episodes] = column.ticks[rows]
            if len(odd := rows[found[episodes] != column.ticks[rows]]):
                raise InputError(
                    f"{column.title}, {raw.origin.row(odd[0])}: episode "
                    f"{quoted(raw.ids[raw.episodes[odd[0]]])} {key} twice. Give each its own id."
                )
            return np.minimum(found + DAY * (column.days and not exact), NEVER)
    return None


@dataclass(frozen=True, eq=False)
class Grid:
    """The log's rows, as (n_rows,) ``episodes`` and ``slots`` in order.

    Attributes:
        closing: (n_rows,) whether the row only holds what was known at the end, and has no action.
        low, width: Every slot in use lies well within ``low`` and ``low + width``.
    """

    clock: Clock
    episodes: Ints
    slots: Ints
    closing: Bools
    low: int
    width: int

    def key(self, episodes: Ints, slots: Ints) -> Ints:
        """One number that sorts as the pair does."""
        return episodes * np.int64(self.width) + np.clip(slots - self.low, 0, self.width - 1)

    @cached_property
    def keys(self) -> Ints:
        return self.key(self.episodes, self.slots)

    @cached_property
    def times(self) -> Ints:
        return self.clock.origins[self.episodes] + self.slots * self.clock.step


def lay_out(
    recipe: Recipe,
    clock: Clock,
    found: list[Events],
    ids: Sequence[str],
    training: bool,
    dropped: Dropped,
) -> Grid:
    """Give each episode the steps from its first news to its last, or to its end."""
    episodes, slots = _distinct(_arrivals(found, clock))
    low, high = int(slots.min(initial=0 if not len(slots) else NEVER)) - 1, slots.max(initial=0)
    ended = clock.ends < NEVER
    lasts = np.where(ended, clock.after(np.arange(len(ids)), clock.ends - 1), -NEVER)
    np.maximum.at(lasts, episodes, np.where(ended[episodes], -NEVER, slots))
    inside = slots <= lasts[episodes]
    if clock.begins is not None:
        inside &= slots >= 0
    episodes, slots = episodes[inside], slots[inside]
    if not len(slots):
        raise InputError(f"{recipe.name}: no event falls within an episode, so there are no steps.")

    goes_on = np.roll(repeats(episodes), -1)
    silences = np.where(goes_on, np.roll(slots, -1), lasts[episodes] + 1) - slots
    lengths = np.minimum(silences, -(-(recipe.max_gap or NEVER) // clock.step))
    n_columns, n_rows = sum(len(item.columns) for item in recipe.items), lengths.sum(dtype=float)
    width = int(max(high, lasts.max())) - low + 3
    if n_rows > min(MAX_STEPS, MAX_CELLS / n_columns) or width * len(ids) > NEVER:
        raise InputError(
            f"{recipe.name} gives {n_rows:,.0f} steps; the limit is {MAX_STEPS:,} steps and "
            f"{MAX_CELLS:,} cells. Choose a longer step, or leave out silences with max_gap."
        )
    if training and recipe.max_gap is None and silences.max() > _LONG_SILENCE:
        raise InputError(
            f"{recipe.name}: episode {quoted(ids[episodes[silences.argmax()]])} has no event for "
            f"{silences.max() - 1:,} steps. If nothing was recorded, split episodes at such gaps, "
            'as with max_gap = "12 h". If nothing happened, give max_gap = inf.'
        )
    dropped.note("the steps", "no event came for max_gap", (silences - lengths).sum())
    episodes, slots = np.repeat(episodes, lengths), spans(slots, lengths)
    return Grid(clock, episodes, slots, slots == lasts[episodes], low, width)


def refuse_ties(recipe: Recipe, found: list[Events], grid: Grid) -> None:
    """Seeing an action's effect would mislead, and so would missing the reason for it."""

    def on_the_dot(events: Events) -> Ints:
        slots = grid.clock.slots(events)
        exact = slots != grid.clock.after(events.episode, events.known - 1)
        return grid.key(events.episode[exact], slots[exact])

    seen = [e for e in found if e.item.role == "observations" and recipe.measures(e.item)]
    measured = np.concatenate([np.empty(0, np.int64), *map(on_the_dot, seen)])
    for events in found:
        if events.item.role == "actions" and len(events):
            share = np.isin(on_the_dot(events), measured).sum() / len(events)
            if share > _MANY_TIES:
                raise InputError(
                    f"{recipe.name}: {share:.0%} of the events of {events.item.name} fall "
                    "on a step's time, together with an observation. At the top, give ties = "
                    '"observation first" if that was known before the action, or ties = '
                    '"action first" if it may already show the action\'s effect.'
                )


def _arrivals(found: list[Events], clock: Clock) -> Iterator[tuple[Ints, Ints]]:
    """The episodes and slots at which there is news. Outcomes never shape the steps."""
    begun = np.zeros(len(clock.ends), bool)
    if clock.begins is not None:
        begun = (clock.begins <= clock.at) & (clock.begins < NEVER)
    yield np.flatnonzero(begun), np.zeros(begun.sum(), np.int64)
    for events in found:
        if events.item.role != "outcomes" and events.item.kind != "facts":
            begun[events.episode] = True
            yield events.episode, clock.slots(events)
            if events.item.kind == "intervals":
                stopped = events[events.stop < NEVER]
                yield stopped.episode, clock.after(stopped.episode, stopped.stop)
    if clock.at < NEVER:
        running = np.flatnonzero(begun & (clock.ends == NEVER))
        yield running, clock.after(running, np.full(len(running), clock.at - 1))


def _distinct(pairs: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    parts = []
    for episodes, slots in pairs:
        new = ~repeats(episodes, slots)
        parts.append(pd.DataFrame({"episode": episodes[new], "slot": slots[new]}))
        if sum(map(len, parts[1:])) > max(len(parts[0]), 1_000_000):  # to spare memory
            parts = [pd.concat(parts).drop_duplicates()]
    found = pd.concat(parts).drop_duplicates().sort_values(["episode", "slot"])
    return found["episode"].to_numpy(np.int64), found["slot"].to_numpy(np.int64)

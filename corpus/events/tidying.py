"""Settle when an item's events were known, and their repeats, overlaps and frozen readings.

What becomes of an event depends only on those that were known by then.
"""

from dataclasses import replace

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed
from abc_control.corpus.events.grid import Clock
from abc_control.corpus.events.recipe import DAY, NEVER, NONE_GIVEN, Item, Recipe
from abc_control.corpus.events.tables import Dropped, Events, Raw, repeats
from abc_control.solvers.arrays import Floats


def as_known(events: Events, raw: Raw, clock: Clock) -> Events:
    """Settle when each could be seen. Among times of day, a bare date means the day's end."""
    role, kind = events.item.role, events.item.kind
    if kind == "facts":
        return events
    vague = [key for key, column in raw.times.items() if column.days and not clock.daily]
    vague = [key for key in vague if key != "known" or role == "observations"]
    by_days = clock.step % DAY == 0 and not (clock.origins % DAY).any()
    if vague and (kind == "intervals" or role == "actions") and not by_days:
        raise InputError(
            f"{raw.times[vague[0]].title} has no time of day, so {events.item.title} cannot be "
            "placed. Add the clock, or give a step of whole days and no begins."
        )
    if kind == "intervals":
        stop = events.stop + _last_day(raw)
        return replace(events, stop=np.where(stop >= clock.at, NEVER, stop))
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


def tidy(events: Events, recipe: Recipe, clock: Clock, dropped: Dropped) -> Events:
    """Keep the events that the log can use, in order."""
    events = replace(events, item=_with_take(events))
    item, begins, at = events.item, clock.begins, clock.at
    if recipe.ties == "observation first" and recipe.measures(item):
        # One tick sooner, an event exactly at a step's time shows in that step.
        events = replace(events, known=events.known - (events.known < NEVER))
    if begins is not None:
        unlisted = begins[events.episode] == NEVER
        events = events.without(unlisted, "their episodes have no beginning", dropped)
    if at < NEVER:  # as asked, and so without a note
        early = (events.known < at) | (item.kind == "facts")
        events = events[early if begins is None else early & (begins[events.episode] <= at)]
    if item.kind == "facts":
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
    if item.kind == "intervals":
        return _tidy_intervals(events, dropped)
    if item.role == "observations":  # elsewhere, something happened whose size is not known
        # An empty cell says nothing, but a word or a code for "no reading" ends the one before.
        events = events.without(
            events.blank & np.isnan(events.values), "they have no value", dropped
        )
    return _tidy_events(events, dropped)


def _with_take(events: Events) -> Item:
    item = events.item
    if events.labels is not None and item.take in ("mean", "sum"):
        raise InputError(
            f"{item.title} holds labels, such as {listed(events.labels, 3)}, which have no "
            f"{item.take}. Take the last, or turn them into numbers with values."
        )
    take = "last"
    if events.labels is None and item.role != "observations" and item.kind != "facts":
        take = "mean" if item.kind == "intervals" else "sum" if item.empty == NONE_GIVEN else take
    return replace(item, take=item.take or take)


def _tidy_events(events: Events, dropped: Dropped) -> Events:
    """Sort by episode and time. For the last value, leave one event at each instant."""
    item, events = events.item, _sorted(events)
    copies = repeats(events.episode, events.time, events.known, events.values)
    if item.take == "sum" and item.overlap is None and copies.any():
        raise events.error(
            int(copies.argmax()),
            f"this {item.name} has the time and value of another. Give {item.title} overlap = "
            '"add" to count both, or overlap = "replace" to count one.',
        )
    if item.overlap != "add":
        events = events.without(copies, "they are copies", dropped)
    if item.take == "last":
        events = _one_at_a_time(events, dropped)
    return events if item.frozen == NEVER else _thawed(events, dropped)


def _tidy_intervals(events: Events, dropped: Dropped) -> Events:
    item = events.item
    if (backwards := events.stop < events.time).any():
        raise events.error(int(backwards.argmax()), f"this {item.name} stops before it starts.")
    events = _sorted(events.without(events.stop == events.time, "they last no time", dropped))
    overlaps = repeats(events.episode) & (events.time < np.roll(events.stop, 1))
    if not overlaps.any() or (item.overlap == "add" and events.labels is None):
        return events
    if item.overlap != "replace":
        raise events.error(
            int(overlaps.argmax()),
            f"this {item.name} starts before another stops. Give {item.title} overlap = "
            '"replace" if the later one takes over, or "add" if both run and are numbers.',
        )
    firsts = np.flatnonzero(~repeats(events.episode, events.time))
    stops, events = np.maximum.reduceat(events.stop, firsts), _one_at_a_time(events, dropped)
    successors = np.roll(np.where(repeats(events.episode), events.time, NEVER), -1)
    return replace(events, stop=np.minimum(stops, successors))


def _sorted(events: Events) -> Events:
    """The table's order never matters. Only events at one instant need the further keys."""
    order = np.lexsort((events.time, events.episode))
    tied = repeats(events.episode[order], events.time[order])
    tied |= np.roll(tied, -1)
    some = events[order[tied]]
    order[tied] = order[tied][np.lexsort((some.values, some.known, some.time, some.episode))]
    return events[order]


def _one_at_a_time(events: Events, dropped: Dropped) -> Events:
    """Measurements at one instant give their mean. Actions or labels that disagree give nothing."""
    again = repeats(events.episode, events.time, events.known)
    if not again.any():
        return events
    firsts, values = np.flatnonzero(~again), events.values
    if events.item.role != "actions" and events.labels is None:
        merged = rounded(np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values)))
        reason = "they were averaged with another at the same time"
    else:
        merged, reason = np.full(len(firsts), np.nan), "another at the same time makes them unclear"
    agree = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    dropped.note(f"the events of {events.item.name}", reason, (~agree).sum())
    return replace(events[firsts], values=np.where(agree, values[firsts], merged))


def _thawed(events: Events, dropped: Dropped) -> Events:
    """A reading is unknown once it has stood still for long. The earlier ones could not tell."""
    order = np.lexsort((events.known, events.episode))
    time, still = events.time[order], repeats(events.episode[order], events.values[order])
    began = time[np.maximum.accumulate(np.where(still, 0, np.arange(len(time))))]
    frozen, values = order[time - began >= events.item.frozen], events.values.copy()
    values[frozen] = np.nan
    dropped.note(f"the events of {events.item.name}", "the sensor was frozen", len(frozen))
    return replace(events, values=values)


def rounded(values: Floats) -> Floats:
    """Keep 12 digits, so that 0.1 + 0.2 is the same dose as 0.3."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(11 - np.floor(np.log10(np.abs(values))), 0, 22)
        return np.where((scale > 1) & (scale < 1e22), np.rint(values * scale) / scale, values)

"""Guess the roles of columns whose names are not the conventional ones.

A guess is only ever suggested to the user. Reading a log never acts on one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.corpus.readers.cells import numeric
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.names import EPISODE_WORDS, TIME_WORDS, vocabulary, words
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.cells.times import holds_times
from abc_control.corpus.readers.roles.assignment import conventional_roles
from abc_control.corpus.readers.roles.options import Columns
from abc_control.solvers.arrays import Bools, Floats

_SAMPLE_ROWS = 20_000
_FEW_ACTIONS = 16
_ACTIONS = vocabulary(
    "action act treatment trt dose dosage decision choice arm intervention drug control command "
    "setpoint price bid"
)
_GAINS = vocabulary(
    "reward rew r payoff utility profit revenue gain score quality qoe outcome success won "
    "survived alive"
)
_LOSSES = vocabulary("cost loss penalty died death dead mortality")
_FLAGS = {
    "terminal": vocabulary("terminal terminated done end ended finished"),
    "timeout": vocabulary("timeout truncated"),
}
_MARKS = vocabulary("start starts first begin end done return returns reward length")
_OTHER_STEP = vocabulary("prev previous last prior next")


class _Profile:
    """The first rows of one column."""

    def __init__(self, column: Column) -> None:
        self.column, self.name, self.words = column, column.name, set(words(column.name))
        self.values: Floats = column.cells[:_SAMPLE_ROWS].astype(float)
        self.numbers, self.dates = column.texts is None, False
        if column.texts is not None:
            head = column.taken(np.arange(len(self.values)))
            self.dates = holds_times(head)
            self.numbers = numeric.is_numeric(head) and not self.dates
            if numeric.is_boolean(head):
                self.numbers, self.values = True, numeric.read_numbers(head)
            elif self.numbers:
                self.values = numeric.loose_numbers(head)
            self.values[head.empty] = np.nan
        self.complete = not np.isnan(self.values).any()

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])

    def moves(self, episodes: Floats) -> tuple[Floats, Bools]:
        """Return how the value changes from row to row of an episode, and where it is known."""
        order = np.argsort(episodes, kind="stable")
        changes = np.diff(self.values[order])[np.diff(episodes[order]) == 0]
        return changes, ~np.isnan(changes)

    def varies(self, episodes: Floats) -> bool:
        changes, known = self.moves(episodes)
        return bool(changes[known].any())

    def orders(self, episodes: Floats) -> bool:
        """Tell whether this could be the time within those episodes."""
        if not self.complete or not (self.dates or (self.numbers and self.words & TIME_WORDS)):
            return False
        order = np.lexsort((self.values, episodes))
        if ((np.diff(self.values[order]) == 0) & (np.diff(episodes[order]) == 0)).any():
            return False
        changes = self.moves(episodes)[0]
        return self.dates or self.words <= TIME_WORDS or (changes > 0).sum() > 0.8 * len(changes)


def guess_roles(table: Table, columns: Columns) -> dict[str, Any]:
    """Return options of ``Dataset.read`` for the roles that neither user nor convention gave."""
    if table.preset:
        return {}
    known = replace(columns, **conventional_roles(table, columns))
    claimed = known.claimed(table)
    free = [_Profile(c) for c in table.columns.values() if c.name and c.name not in claimed]
    guesses: dict[str, Any] = {}

    def take(role: str, candidates: Iterator[_Profile]) -> _Profile | None:
        if (name := getattr(known, role)) is not None:
            return _named(table, name)
        if found := next(candidates, None):
            guesses[role] = found.name
            free.remove(found)
        return found

    flagged = known.terminal is not None or known.timeout is not None
    ids = _episodes([] if known.start else free, _named(table, known.time), flagged)
    episode = take("episode", ids)
    episodes = episode.values if episode else np.zeros(min(table.n_rows, _SAMPLE_ROWS))
    take("time", (p for p in free if p.orders(episodes)))
    for role, names in _FLAGS.items():
        flags = (p for p in free if p.words & names and p.numbers and set(p.distinct) <= {0, 1})
        take(role, (p for p in flags if not episode or _once_each(p, episodes)))
    free = [p for p in free if not p.dates and not p.words & _OTHER_STEP and len(p.distinct) > 1]
    if known.reward is None and known.outcome is None:
        amounts = [p for p in free if p.numbers and p.words & (_GAINS | _LOSSES)]
        if paid := take("reward", reversed(amounts)):
            del guesses["reward"]
            guesses |= _payment(paid, once=episode is not None and not paid.varies(episodes))
    named = [p for p in free if p.words & _ACTIONS]
    # In a table of separate decisions, any column of few values could be the action.
    stepped = known.time is not None or "time" in guesses or flagged
    few = [p for p in free if stepped and len(p.distinct) <= _FEW_ACTIONS and p.varies(episodes)]
    likely = named if stepped or len(named) == 1 else []
    take("action", iter([*likely, *reversed(few)] if len(free) > 1 or known.features else []))
    if not stepped and known.action is None and "action" not in guesses:
        return {}  # a study's table has many outcomes and ids, and only its owner knows which
    return guesses


def likely_episode(spare: list[Column], time: Column | None) -> str | None:
    """Find among the spare columns one that is named like episode ids, and behaves like them."""
    named = [_Profile(column) for column in spare if EPISODE_WORDS.intersection(words(column.name))]
    found = next(_episodes(named, _Profile(time) if time and named else None, False), None)
    return found.name if found else None


def _named(table: Table, name: Any) -> _Profile | None:
    found = table.matches(name) if isinstance(name, str) else []
    return _Profile(table.columns[found[0]]) if found else None


def _episodes(free: list[_Profile], time: _Profile | None, flagged: bool) -> Iterator[_Profile]:
    """Yield the columns that could hold episode ids, the likeliest first."""
    ranks = {}
    for position, profile in enumerate(free):
        values, n_ids = profile.values, len(profile.distinct)
        if not profile.complete or profile.dates or (values % 1).any():
            continue
        named = bool(profile.words & EPISODE_WORDS and not profile.words & _MARKS)
        together = np.count_nonzero(np.diff(values)) + 1 == n_ids
        plausible = named or (together and position < 2 and not flagged)
        if plausible and 1 < n_ids <= len(values) / 1.5:
            clocks = [time] if time else [other for other in free if other is not profile]
            timed = any(clock.orders(values) for clock in clocks)
            if timed or (named and (together or (n_ids > 2 and not flagged))):
                ranks[profile] = (not named, not timed, position)
    yield from sorted(ranks, key=ranks.__getitem__)


def _once_each(flag: _Profile, episodes: Floats) -> bool:
    ended = episodes[flag.values == 1]
    return len(np.unique(ended)) == len(ended)


def _payment(paid: _Profile, once: bool) -> dict[str, Any]:
    if paid.words & _GAINS:
        return {"outcome" if once else "reward": paid.name}
    if once:
        return {"outcome": f"-{paid.name}" if paid.name.isidentifier() else f"-`{paid.name}`"}
    return {"reward": {paid.name: -1.0}}

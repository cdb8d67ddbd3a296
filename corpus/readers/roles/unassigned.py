"""Refuse a log in which a column looks like the episode or the time, but lacks that role."""

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, quoted, warn
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.names import (
    EPISODE_WORDS,
    ID_WORDS,
    TIME_WORDS,
    name_key,
    vocabulary,
    words,
)
from abc_control.corpus.readers.cells.numeric import is_numeric, loose_numbers
from abc_control.corpus.readers.cells.times import any_time_keys, holds_times
from abc_control.corpus.readers.roles.assignment import Roles
from abc_control.corpus.readers.roles.episodes import Episodes, arrange
from abc_control.corpus.readers.roles.guessing import likely_episode
from abc_control.corpus.readers.roles.options import CONVENTIONAL_NAMES, ORDER

_DISORDER = 0.25  # of the steps; an hour of the day goes back less often
_PERSON_WORDS = vocabulary(
    "person patient subject participant respondent user customer client member pupil student "
    "household family"
)
_LEAST_PEOPLE = 10


def refuse_unused_ids(roles: Roles) -> None:
    if likely := likely_episode(_candidates(roles), roles.time):
        raise InputError(
            f"{roles.origin.name} would be one episode, but column {quoted(likely)} looks "
            "like episode ids. If it is, give it as the episode. If not, ignore it or list the "
            "features."
        )


def refuse_unused_clusters(roles: Roles) -> None:
    """For separate decisions: stop if a column seems to say that many come from one person."""
    for column in _candidates(roles):
        named = set(words(column.name))
        if not (named & _PERSON_WORDS and named <= _PERSON_WORDS | ID_WORDS | {"no", "number"}):
            continue
        values = _values(column)
        n_distinct = len(np.unique(values))
        if not np.nan_to_num(values % 1).any() and _LEAST_PEOPLE <= n_distinct <= len(values) / 1.5:
            raise InputError(
                f"{column.title} repeats, so several rows seem to come from one "
                f"{min(named & _PERSON_WORDS)}, and would not be independent evidence. If they do, "
                "give it as the cluster. If not, ignore it or list the features."
            )


def refuse_unused_time(data: Log, roles: Roles, listed_features: bool) -> None:
    """Stop if a column that could order the rows says that the table's order is another."""
    for column in _candidates(roles) if np.diff(data.starts).max() > 1 else ():
        named = name_key(column.name) in CONVENTIONAL_NAMES["time"]
        likely = holds_times(column) or set(words(column.name) or "?") <= TIME_WORDS
        if not column.name or not (named or (likely and not listed_features)):
            continue
        try:
            with held_warnings():
                order = (getattr(roles, role) for role in ORDER[2:])
                timed = arrange(len(data), roles.episode, column, *order, training=False)
        except InputError:
            continue
        inner = np.delete(np.diff(timed.order), timed.starts[1:-1] - 1)
        if len(inner) and np.mean(inner < 0) > _DISORDER:
            problem = (
                f"{column.title} was not given as the time, so the rows keep the table's order, in "
                "which it runs backwards. If it should order them, give it as the time."
            )
            if not listed_features:
                raise InputError(f"{problem} If not, ignore it or list the features.")
            warn(problem)


def _candidates(roles: Roles) -> list[Column]:
    return [*roles.features, *(c for c, reason in roles.left_out.items() if reason != "ignored")]


def refuse_merged(spare: list[Column], wanted: str) -> None:
    """For rows that nothing divides: stop if an unknown column looks as if it did."""
    for column in spare:
        name, values = set(words(column.name)), _values(column)
        if not name or len(distinct := np.unique(values)) < 2 or (values % 1 != 0).any():
            continue
        grouped = np.count_nonzero(np.diff(values)) + 1 == len(distinct)
        steps = np.diff(values)
        grouped &= len(values) > 2 * len(distinct) or (len(values) > 10 and steps.min() >= 0)
        counts_on = name & {"index", "row", "unnamed"} or (values[0] < 2 and np.ptp(steps) == 0)
        timed = name & TIME_WORDS or holds_times(column)
        named = name & EPISODE_WORDS and not (name & TIME_WORDS or name & {"index", "row"})
        flags = len(distinct) == 2 and name & {"done", "end", "ended", "finished", "first", "start"}
        divides = (flags and values[1:-1].any()) or (grouped and not (timed or counts_on or flags))
        if named or divides:
            raise InputError(
                f"{column.title} seems to tell episodes apart, and the model's {quoted(wanted)} is "
                "absent. If it is that column, rename it. If the rows are one episode, remove it."
            )


def refuse_unordered(spare: list[Column], episodes: Episodes, wanted: str) -> None:
    """For rows without the model's time: stop if an unknown one would order them otherwise."""
    inner = np.ones(len(episodes.order) - 1, bool)
    inner[episodes.starts[1:-1] - 1] = False
    for column in spare:
        if not (holds_times(column) or set(words(column.name)[-1:]) & TIME_WORDS):
            continue
        try:
            keys = any_time_keys(column.as_text())[episodes.order]
        except InputError:
            continue
        if (inner & (keys[1:] < keys[:-1])).any():
            raise InputError(
                f"{column.title} runs backwards in places, and there is no {quoted(wanted)} to "
                "order the rows. If this is that column, rename it; if not, remove it."
            )


def _values(column: Column) -> np.ndarray:
    if column.texts is None or is_numeric(column):
        return loose_numbers(column)
    return np.unique(list(column.texts), return_inverse=True)[1][column.cells]

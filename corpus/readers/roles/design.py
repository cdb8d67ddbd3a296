"""Read how a study was run: its probabilities, clusters, sampling weights and censored times."""

from dataclasses import replace
from typing import Any

import numpy as np
import xxhash

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus import dropout
from abc_control.corpus.labels import label_key
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.names import as_name
from abc_control.corpus.readers.cells.numeric import read_flags, read_numbers
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.assignment import Roles
from abc_control.corpus.readers.roles.episodes import Episodes
from abc_control.corpus.readers.roles.options import Columns
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Bools, Floats, Ints

_MOST_DEVIATIONS = 4.0


def restricted(table: Table, columns: Columns) -> Columns:
    """Make a censored time the outcome, up to the given horizon or the default one."""
    duration, event = as_name(columns.duration), as_name(columns.event)
    if duration is None or event is None:
        return columns
    column = table.find(duration, "given as the duration")
    times, ended = (
        _positive(column, "duration", True),
        read_flags(table.find(event, "given as the event")),
    )
    horizon = float(columns.horizon or dropout.default_horizon(times, ended))
    name = column.name if column.name.isidentifier() else f"`{column.name}`"
    return replace(columns, outcome=f"min({name}, {horizon:.15g})", horizon=horizon)


def check_control(schema: Schema) -> None:
    if schema.control is None:
        return
    if not schema.action.discrete:
        raise InputError("a control is one of several discrete actions, but these are continuous.")
    try:
        schema.control_code  # noqa: B018 (it raises)
    except InputError as error:
        raise InputError(f"the control must be an action of the log, but {error}") from None


def with_design(data: Log, roles: Roles, episodes: Episodes, lost: Bools) -> Log:
    """Add what the design's columns say, and weigh the episodes for those that were lost.

    Args:
        lost: (n_episodes,) those whose outcome is missing, though no timeout says why.
    """
    design, order = roles.design, episodes.order
    shared = design.get("cluster")
    if shared is None and data.schema.independent and roles.episode:
        repeats = len(np.unique(roles.episode.cells)) < len(order)
        shared = roles.episode if repeats else None
    if shared is not None:
        data = replace(data, clusters=_per_episode(data, shared, _codes(shared), order))
    if column := design.get("weight"):
        weights = _per_episode(data, column, _positive(column, "weight"), order)
        data = replace(data, weights=weights)
    if column := design.get("probability"):
        data = replace(data, probabilities=_probabilities(data, column, order))
    if data.rewards is None:
        return data
    if (column := design.get("duration")) and data.schema.horizon:
        times = _per_episode(data, column, _positive(column, "duration", True), order)
        ended = np.logical_or.reduceat(read_flags(design["event"])[order], data.starts[:-1])
        return dropout.uncensored(data, times[data.starts[:-1]], ended, data.schema.horizon)
    if data.unpaid is not None:
        lost = lost | ((np.diff(data.starts) == 1) & data.unpaid[data.starts[:-1]])
    return dropout.completed(data, lost & ~data.continued, roles.origin.name)


def _codes(column: Column) -> Ints:
    """Digests of the labels, so that a later log's clusters are the same ones."""
    column = column.as_text()
    if column.blank.any():
        raise column.error(column.first_row(column.blank), "the cluster is missing. Fill it in.")
    keys = (str(label_key(text)).encode() for text in column.texts or ())
    return np.array([xxhash.xxh3_64_intdigest(key) >> 2 for key in keys])[column.cells]


def _positive(column: Column, role: str, or_zero: bool = False) -> Floats:
    values = read_numbers(column)
    if (bad := ~((values > 0) | (or_zero & (values == 0))) | np.isinf(values)).any():
        row, least = int(bad.argmax()), "0 or more" if or_zero else "above 0"
        raise column.error(
            row, f"a {role} must be a number, {least}, but this is {column.shown(row)}."
        )
    return values


def _per_episode(data: Log, column: Column, values: Any, order: Ints) -> Any:
    """In the episodes' order."""
    values = values[order]
    if (differs := values != values[data.starts[data.episodes]]).any():
        row = int(differs.argmax())
        episode = quoted(data.episode_ids[data.episodes[row]])
        raise column.error(
            int(order[row]), f"this changes within episode {episode}. Give each episode one value."
        )
    return values


def _probabilities(data: Log, column: Column, order: Ints) -> Floats:
    if not data.schema.action.discrete:
        raise InputError("the actions are continuous, so their probabilities are of no use here.")
    chances, acted = read_numbers(column)[order], ~np.isnan(data.actions[:, 0])
    if (bad := acted & ~((chances > 0) & (chances <= 1))).any():
        row = int(order[bad.argmax()])
        raise column.error(
            row, f"a probability must be above 0 and at most 1, but this is {column.shown(row)}."
        )
    chances = np.where(acted, chances, 1.0)
    if data.weights is None and not could_be_probabilities(replace(data, unpaid=None), chances):
        raise InputError(
            f"{column.title} does not fit how often each action was taken. It must hold the "
            "chance of the action on its own row, and not always that of the same action."
        )
    return chances


def could_be_probabilities(log: Log, taken: Floats) -> bool:
    """With true probabilities, (1 if an action was taken, else 0) / probability averages 1.

    Among many actions, some are often impossible, and then it may average less.
    """
    taken, actions = taken[log.acted], log.actions[log.acted, 0]
    if not np.all((taken > 0) & (taken <= 1)):
        return False
    open_to_all = log.schema.action.n_labels == 2
    n = int(np.sum(taken < 1)) if open_to_all else len(taken)
    for code in np.unique(actions):
        odds = 1 / taken[(actions == code) & ((taken < 1) | (not open_to_all))]
        excess = (odds.sum() - n) / np.sqrt(max(odds @ (odds - 1), 1.0))
        if excess > _MOST_DEVIATIONS or (open_to_all and excess < -_MOST_DEVIATIONS):
            return False
    return True

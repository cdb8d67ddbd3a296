"""Read the probabilities with which the log chose its actions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, quoted
from abc_control.common.text import show_action
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.cells.names import PROBABILITY_NAMES
from abc_control.corpus.readers.cells.numeric import read_numbers
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.later_logs import read_further
from abc_control.corpus.readers.roles.design import could_be_probabilities
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.solvers.arrays import Floats, Ints


def logged_probabilities(
    source: Dataset | Source, log: Dataset, given: Any, action: Any
) -> tuple[Floats | None, list[str]]:
    """Return (n_rows,) the probability of each logged action if it is known, and notes.

    Args:
        given: A column's name, or one number per row. None looks for a usual name.
        action: The one of two actions whose probability it is; None for the action taken.
    """
    labels = log.schema.action.labels
    if given is None and action is not None:
        raise InputError("name the column that holds that action's probability too.")
    if given is None and log.probabilities is not None:
        return log.probabilities, []
    if given is None:
        return _by_convention(source, log) if labels else (None, [])
    if labels is None:
        raise InputError("the actions are continuous, so their probabilities are of no use here.")
    if action is not None and len(labels) != 2:
        raise InputError(
            f"the model has {len(labels)} actions, so one action's probability does not give the "
            "others'. Give the probability of the action that was taken."
        )
    code = None if action is None else int(log.schema.action.encode(action)[0])
    taken = _of_taken(log, _read(source, log, given), code)
    if len(bad := np.flatnonzero(log.acted & ~((taken > 0) & (taken <= 1)))):
        episode, step = log.episode_ids[log.episodes[bad[0]]], log.steps[bad[0]]
        raise InputError(
            f"in episode {quoted(episode)}, step {step}, the logged action's probability is "
            f"{'empty' if np.isnan(taken[bad[0]]) else f'{taken[bad[0]]:g}'}. "
            "It must be above 0 and at most 1."
        )
    if could_be_probabilities(log, taken):
        return taken, []
    hint = " If they are always those of one action, name it." * (len(labels) == 2 and code is None)
    return taken, [f"The logged probabilities do not fit how often each action was taken.{hint}"]


def _read(source: Dataset | Source, log: Dataset, given: Any) -> Floats:
    if isinstance(given, str):
        if isinstance(source, Dataset):
            raise InputError(
                f"a Dataset does not keep the column {quoted(given)}. Give the log's path or "
                "DataFrame instead, or the probabilities as an array."
            )
        table, order = _again(source, log, [given])
        return read_numbers(table.find(given, "given as the probability"))[order]
    try:
        numbers = np.asarray(given, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (len(log),):
        raise InputError(f"probability must be a column's name or {len(log):,} numbers, one a row.")
    return numbers if isinstance(source, Dataset) else numbers[_again(source, log, [])[1]]


def _by_convention(source: Dataset | Source, log: Dataset) -> tuple[Floats | None, list[str]]:
    """Use a column with a usual name, if just one reading of it fits the logged actions."""
    once = isinstance(source, str | os.PathLike) and not os.path.isfile(os.path.expanduser(source))
    if isinstance(source, Dataset) or once:  # a pipe cannot be read again
        return None, []
    table, order = _again(source, log, PROBABILITY_NAMES)
    names = [name for name in PROBABILITY_NAMES if table.matches(name)]
    labels = log.schema.action.labels or ()
    if not names:
        return None, []
    column = table.find(names[0], "the probability")
    cells, meanings = cells_of(column)[order], [None, 0, 1] if len(labels) == 2 else [None]
    readings = {} if cells.dtype == object else {c: _of_taken(log, cells, c) for c in meanings}
    fitting = [pair for pair in readings.items() if could_be_probabilities(log, pair[1])]
    alike = all(np.allclose(taken[log.acted], fitting[0][1][log.acted]) for _, taken in fitting)
    title = f"The column {quoted(column.name)}"
    if len(names) > 1 or not fitting or not alike:
        return None, [
            f"{title} was not used: the log does not show what it is the probability of. To use "
            "it, name it, and the action too if it is always the same one's."
        ]
    code, taken = fitting[0]
    what = "the action taken" if code is None else f"the action {show_action(labels[code])}"
    return taken, [f"{title} was read as the probability of {what}, which alone fits the log."]


def _again(source: Source, log: Dataset, names: Sequence[str]) -> tuple[Table, Ints]:
    with held_warnings():  # the first reading gave them
        return read_further(source, log.schema, names)[1:]


def _of_taken(log: Dataset, numbers: Floats, code: int | None) -> Floats:
    return numbers if code is None else np.where(log.actions[:, 0] == code, numbers, 1 - numbers)

"""A log's columns by name: those that a Dataset holds, and any others of the file it came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, quoted
from abc_control.corpus.dataset import Dataset, read_like
from abc_control.corpus.editing import join, keep_episodes
from abc_control.corpus.events.reading import read_further, refuse_other_steps
from abc_control.corpus.labels import decoded
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.roles.episodes import Episodes
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.corpus.readers.roles.harms import find_harms, read_harms
from abc_control.corpus.readers.roles.rewards import names_in
from abc_control.solvers.arrays import Ints


def in_terms_of(corpus: Dataset, log: Dataset | Source, *, rewards: bool) -> Dataset:
    """A log of any kind in the corpus's schema; with its rewards, if wanted and the corpus has."""
    rewards = rewards and corpus.rewards is not None
    if not isinstance(log, Dataset):
        return read_like(log, corpus.schema, rewards=rewards)
    refuse_other_steps(corpus.schema, log.schema)
    empty = keep_episodes(corpus, np.zeros(corpus.n_episodes, bool))
    if not rewards:
        plain = replace(corpus.schema, components=())
        empty = replace(empty, schema=plain, rewards=None, components=None, unpaid=None, harms=None)
        log = replace(log, rewards=None, unpaid=None, weights=None)
    elif corpus.harms is not None and log.harms is None:
        log = with_harms(log, corpus.schema.harms)
    return replace(join(empty, log), episode_ids=log.episode_ids)


def with_harms(log: Dataset, harms: tuple[tuple[str, str], ...]) -> Dataset:
    """With harms that follow from the columns which it holds."""
    table = table_of(log, [text for _, text in harms], None)
    acted = ~np.isnan(log.actions[:, 0])
    found = read_harms(find_harms(table, dict(harms)), acted, episodes_of(log))
    return replace(log, schema=replace(log.schema, harms=harms), harms=found)


def with_known_harms(log: Dataset, harms: tuple[tuple[str, str], ...]) -> Dataset:
    """Likewise, where one that needs another column is never known."""
    found = np.full((len(log), len(harms)), np.nan)
    for column, harm in zip(found.T, harms, strict=True):
        with suppress(InputError), held_warnings():
            column[:] = np.ravel(with_harms(log, (harm,)).harms)  # type: ignore[arg-type]
    return replace(log, schema=replace(log.schema, harms=harms), harms=found)


def episodes_of(data: Dataset) -> Episodes:
    """The readers' view of rows that are already in order."""
    return Episodes(np.arange(len(data)), data.starts, data.terminal, data.episode_ids, data.times)


def table_of(corpus: Dataset, texts: Sequence[str], source: Source | None) -> Table:
    """The columns that some names or expressions read, with a cell for each of the corpus's rows.

    Args:
        source: The log that the corpus was read from, for the columns that it does not hold.
    """
    getters = _held(corpus)
    wanted = {name_key(name): name for text in texts for name in names_in(text)}
    title = "the model (give its log for further columns)"
    if source is not None:
        with held_warnings():  # the fit gave them
            log, table, order = read_further(source, corpus.schema, list(wanted.values()))
        rows, held = order[_rows_in(corpus, log, table.origin.name)], set(map(name_key, getters))
        further = (name for name in table.names if name_key(name) not in held)
        getters |= {name: partial(_further, table, name, rows) for name in further}
        title = table.origin.name
    origin = Origin(title, starts=corpus.starts)
    columns = {
        position: Column.of_values(name, origin, getter())
        for position, (name, getter) in enumerate(getters.items())
        if name_key(name) in wanted
    }
    return Table(origin, list(getters), columns, len(corpus))


def _further(table: Table, name: str, rows: Ints) -> NDArray[Any]:
    return cells_of(table.find(name, "a further column"))[rows]


def _rows_in(corpus: Dataset, log: Log, title: str) -> Ints:
    """Find each of the corpus's rows in a log, which may hold other episodes too."""
    positions = {str(name): position for position, name in enumerate(log.episode_ids)}
    parts = []
    for name, (start, stop) in zip(corpus.episode_ids, pairwise(corpus.starts), strict=True):
        if str(name) not in positions:
            raise InputError(f"{title} lacks the model's episode {quoted(name)}.")
        rows = np.arange(*log.starts[positions[str(name)] :][:2])
        ours = corpus.observations[start:stop]
        if len(rows) != len(ours) or not np.allclose(log.observations[rows], ours, equal_nan=True):
            raise InputError(
                f"episode {quoted(name)} of {title} is not the model's: its rows differ. "
                "Give the log that the model was fitted on."
            )
        parts.append(rows)
    return np.concatenate(parts)


def _held(data: Dataset) -> dict[str, Callable[[], NDArray[Any]]]:
    """How to get each column that a Dataset holds as the log had it."""
    schema, space = data.schema, data.schema.action
    getters: dict[str, Callable[[], NDArray[Any]]] = {}
    ids = np.array(data.episode_ids, object)
    getters[schema.episode or "episode"] = partial(np.take, ids, data.episodes)
    if schema.time and data.times is not None:
        getters[schema.time] = data.times.copy
    for j, feature in enumerate(schema.features):
        getters[feature.name] = partial(decoded, data.observations[:, j], feature.labels)
    for j, name in enumerate(space.columns):
        labels = space.labels_by_column[j] if space.discrete else None
        getters[name] = partial(decoded, data.actions[:, 0 if space.discrete else j], labels)
    ended = data.terminal[data.episodes]
    for flag, rows in ((schema.terminal, ended), (schema.timeout, ~ended)):
        if flag:
            getters[flag] = partial(np.multiply, data.last & rows, 1.0)
    amounts = {}
    if data.components is not None:
        amounts = dict(zip(dict(schema.components), data.components.T, strict=True))
    elif data.rewards is not None and schema.outcome in (None, schema.reward):
        amounts = {schema.reward or "reward": data.rewards}
    for name, paid in amounts.items():
        if name == schema.outcome:  # paid once, but true of the whole episode
            paid = np.add.reduceat(paid, data.starts[:-1])[data.episodes]
        elif data.unpaid is not None:
            paid = np.where(data.unpaid, np.nan, paid)
        getters.setdefault(name, paid.copy)
    return getters

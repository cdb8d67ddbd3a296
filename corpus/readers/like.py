"""Read a further log with the schema that training fitted."""

from dataclasses import replace

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.actions import match_actions
from abc_control.corpus.readers.default_features import twin_names
from abc_control.corpus.readers.episodes import arrange
from abc_control.corpus.readers.features import match_features
from abc_control.corpus.readers.log import following_columns, pay, with_final
from abc_control.corpus.readers.rewards import find_payments, names_in
from abc_control.corpus.readers.sources import Source, read_table
from abc_control.corpus.readers.strays import refuse_stray_rows
from abc_control.corpus.readers.table import Column, Request, Table
from abc_control.corpus.schema import Schema


def read_like(source: Source, schema: Schema, *, rewards: bool = False) -> Dataset:
    """Read a log of any format into ``schema``'s terms.

    Args:
        rewards: Also read what followed the actions, as training did: rewards, their components,
            end flags and final observations. Otherwise end flags are read only where they, and no
            ids, tell episodes apart.
    """
    flags = (schema.terminal, schema.timeout) if rewards or not schema.episode else (None, None)
    table = read_table(source, _request(schema, flags, rewards))
    _refuse_strays(table, schema)
    order = (schema.episode, schema.time, *flags)
    if table.preset:
        order = (None, None, table.preset.terminal, table.preset.timeout)
    elif rewards and schema.terminal:
        table.find(schema.terminal, "the model's terminal flag")
    episode, time, terminal, timeout = (
        table.find(name, "the order of the rows") if name and table.matches(name) else None
        for name in order
    )
    features = _find_all(table, [f.name for f in schema.features], "a feature of the model")
    episodes = arrange(
        table.n_rows,
        episode,
        time,
        terminal,
        timeout,
        training=False,
        independent=schema.independent,
    )
    if len(episodes.ids) == table.n_rows and not any(map(table.matches, schema.action.columns)):
        actions = np.full((table.n_rows, schema.action.width), np.nan)
    else:
        columns = _find_all(table, list(schema.action.columns), "the actions taken so far")
        actions = match_actions(columns, schema.action)
    observations = match_features(features, schema.features, episodes.order)
    acted, actions = ~np.isnan(actions[:, 0]), actions[episodes.order]
    if not rewards:
        return episodes.dataset(schema, table.origin, observations, actions)
    payments = find_payments(table, schema.read_options()["reward"], schema.outcome)
    episodes, earned, components = pay(payments, acted, episodes, terminal, timeout)
    data = episodes.dataset(schema, table.origin, observations, actions, earned, components)
    following = [] if schema.independent else following_columns(table, features)
    return with_final(data, following, episodes)


def _refuse_strays(table: Table, schema: Schema) -> None:
    """Look outside the columns of labels, where "total" may be an ordinary one."""
    labelled = [feature.name for feature in schema.features if feature.labels]
    labelled += schema.action.columns if schema.action.discrete else ()
    skipped = {position for name in labelled for position in table.matches(name)}
    columns = {at: column for at, column in table.columns.items() if at not in skipped}
    if not table.preset:
        refuse_stray_rows(replace(table, columns=columns))


def _request(schema: Schema, flags: tuple[str | None, str | None], rewards: bool) -> Request:
    order = [name for name in (schema.episode, schema.time) if name is not None]
    named = [*order, *schema.action.columns, *(feature.name for feature in schema.features)]
    named += [name for name in flags if name is not None]
    as_text = [*order, *(f.name for f in schema.features if f.labels is not None)]
    if schema.action.discrete:
        as_text += schema.action.columns
    request = Request(named, as_text, others=False, encoding=schema.encoding)
    if not rewards:
        return request
    amounts = list(dict(schema.components)) or filter(None, (schema.reward, schema.outcome))
    named += [name for text in amounts for name in names_in(text)]
    return replace(request, named=named, optional=twin_names(f.name for f in schema.features))


def _find_all(table: Table, names: list[str], role: str) -> list[Column]:
    """Find a column for each name. One column cannot stand for both "v" and "V"."""
    found: dict[Column, str] = {}
    for name in names:
        column = table.find(name, role)
        if column in found:
            raise table.unknown(found[column] if column.name == name else name, role)
        found[column] = name
    return list(found)

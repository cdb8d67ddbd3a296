"""Read a further log with the schema that training fitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.blanks import filled, without_codes
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.summary_rows import refuse_summary_rows
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.cells.times import dated
from abc_control.corpus.readers.formats.sources import Source, read_table
from abc_control.corpus.readers.roles.actions import match_actions
from abc_control.corpus.readers.roles.assembly import assemble, following_columns, moved_up
from abc_control.corpus.readers.roles.assignment import Roles
from abc_control.corpus.readers.roles.default_features import twin_names
from abc_control.corpus.readers.roles.ends import lagging
from abc_control.corpus.readers.roles.episodes import arrange
from abc_control.corpus.readers.roles.features import match_features
from abc_control.corpus.readers.roles.harms import find_harms
from abc_control.corpus.readers.roles.options import ORDER
from abc_control.corpus.readers.roles.rewards import RewardSpec, find_rewards, names_in
from abc_control.corpus.readers.roles.unassigned import refuse_merged, refuse_unordered
from abc_control.corpus.schema import DESIGN, Schema
from abc_control.solvers.arrays import Ints


def read_further(
    source: Source, schema: Schema, names: Sequence[str], rewards: bool = False
) -> tuple[Log, Table, Ints]:
    """Return the log, a table with those of ``names`` that it has, and the table's row for each.

    Args:
        rewards: Also read what followed the actions, as training did: rewards, their components,
            end flags and final observations. Otherwise end flags are read only where they, and no
            ids, tell episodes apart.
    """
    table = read_table(source, _request(schema, names, rewards))
    _refuse_summary_rows(table, schema)
    given = {role: getattr(schema, role) for role in (*ORDER, "date")}
    skipped = [*filter(None, given.values()), *(f.name for f in schema.features if f.labels)]
    skipped += [name for role, name in _design(schema).items() if role != "duration"]
    skipped += _amounts(schema) if schema.missing is None else ()
    table = without_codes(table, schema.missing, skipped, (), strict=False)
    table = filled(table, dict(schema.empty), required=False)
    if table.preset:
        given = {"terminal": table.preset.terminal, "timeout": table.preset.timeout}
    elif rewards and schema.terminal:
        table.find(schema.terminal, "the model's terminal flag")
    elif not rewards and schema.episode and table.matches(schema.episode):
        given |= dict.fromkeys(("terminal", "timeout", "start"))
    order = {
        role: table.find(name, "the order of the rows")
        for role, name in given.items()
        if name and table.matches(name)
    }
    if "date" in order and "time" in order:
        order["time"] = dated(order["date"], order["time"])
    episodes = arrange(
        table.n_rows, *map(order.get, ORDER), training=False, independent=schema.independent
    )
    if not (table.preset or schema.independent) and table.n_rows > 1:
        divider = schema.episode or schema.start or schema.terminal or schema.timeout
        dividers = {"episode"} if schema.episode else {"terminal", "timeout", "start"}
        if divider and dividers.isdisjoint(order):
            refuse_merged(_spare(source, table, schema), divider)
        if schema.time and "time" not in order:
            refuse_unordered(_spare(source, table, schema), episodes, schema.time)

    def reward_spec() -> RewardSpec:
        paid = schema.read_options()["reward"], schema.outcome
        return find_rewards(table, *paid) if rewards else RewardSpec()

    features = [feature.name for feature in schema.features]
    _find_all(table, features, "a feature of the model")
    if len(episodes.ids) == table.n_rows and not any(map(table.matches, schema.action.columns)):
        actions = np.full((table.n_rows, schema.action.width), np.nan)
    else:
        taken = list(schema.action.columns), "the actions taken so far"
        late = [n for n in schema.lagged or () if set(table.members(n)) & set(table.columns)]
        if rewards and schema.lagged is None and not table.preset:
            late = [
                c.name for c in lagging(_find_all(table, *taken), reward_spec().plain(), episodes)
            ]
        table = moved_up(table, late, episodes)
        actions = match_actions(_find_all(table, *taken), schema.action)
    columns = _find_all(table, features, "a feature of the model")
    observations = match_features(columns, schema.features, episodes.order)
    following = following_columns(table, columns) if rewards and not schema.independent else []
    design = {
        role: table.find(name, f"the model's {role}")
        for role, name in _design(schema).items()
        if rewards and (role != "probability" or table.matches(name))
    }
    roles = Roles(table.origin, columns, (), True, design=design, **order)  # type: ignore[arg-type]
    harms = find_harms(table, dict(schema.harms)) if rewards else {}
    roles = replace(roles, reward_spec=reward_spec(), harms=harms)
    data = assemble(schema, roles, episodes, observations, actions, following, table.names)
    return data, table, episodes.order


def _spare(source: Source, table: Table, schema: Schema) -> list[Column]:
    """Read the columns that the model does not know. It may know one under another name."""
    request = _request(schema, (), rewards=True)
    known = {at for name in (*request.named, *request.optional) for at in table.members(name)}
    names = [name for at, name in enumerate(table.names) if at not in known]
    if not names:
        return []
    try:
        with held_warnings():
            again = read_table(source, replace(_request(schema, names, rewards=False), as_text=()))
    except InputError:  # a pipe, or cells of any shape: only the names can tell
        rows = np.arange(table.n_rows, dtype=float)
        return [Column(name, table.origin, rows) for name in names]
    return [column for column in again.columns.values() if column.name in names]


def _refuse_summary_rows(table: Table, schema: Schema) -> None:
    """Look outside the columns of labels, where "total" may be an ordinary one."""
    labelled = [feature.name for feature in schema.features if feature.labels]
    labelled += schema.action.columns if schema.action.discrete else ()
    skipped = {position for name in labelled for position in table.matches(name)}
    columns = {at: column for at, column in table.columns.items() if at not in skipped}
    if not table.preset:
        refuse_summary_rows(replace(table, columns=columns))


def _design(schema: Schema) -> dict[str, str]:
    return {role: name for role in DESIGN if (name := getattr(schema, role))}


def _amounts(schema: Schema) -> list[str]:
    return list(dict(schema.components) or filter(None, (schema.reward, schema.outcome)))


def _request(schema: Schema, further: Sequence[str], rewards: bool) -> Request:
    order = list(filter(None, (schema.episode, schema.time, schema.date)))
    named = [*order, *schema.action.columns, *(feature.name for feature in schema.features)]
    named += filter(None, (schema.terminal, schema.timeout, schema.start))
    as_text = [*order, *(f.name for f in schema.features if f.labels is not None)]
    if schema.action.discrete:
        as_text += schema.action.columns
    outcomes = *_amounts(schema), *dict(schema.harms).values()
    paid = [name for text in outcomes for name in names_in(text)]
    as_text += [schema.cluster] if schema.cluster else []
    optional = [
        *further,
        *_design(schema).values(),
        *twin_names(f.name for f in schema.features if rewards),
    ]
    return Request(named + paid * rewards, as_text, False, optional, schema.encoding)


def _find_all(table: Table, names: list[str], role: str) -> list[Column]:
    """Find a column for each name. One column cannot stand for both "v" and "V"."""
    found: dict[Column, str] = {}
    for name in names:
        column = table.find(name, role)
        if column in found:
            raise table.unknown(found[column] if column.name == name else name, role)
        found[column] = name
    return list(found)

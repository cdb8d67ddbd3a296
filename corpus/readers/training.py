"""Read a log for training: fit a schema to its columns and build the Log."""

import json
from dataclasses import dataclass, replace

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, listed, quoted, warn
from abc_control.corpus.log import ActionType, Log
from abc_control.corpus.readers.cells.blanks import filled, without_codes
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.expressions import column_names
from abc_control.corpus.readers.cells.names import as_name, as_names, name_key, vocabulary, words
from abc_control.corpus.readers.cells.summary_rows import refuse_summary_rows
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.formats.spaces import essentials
from abc_control.corpus.readers.roles.aftermath import consequences
from abc_control.corpus.readers.roles.assembly import build_log, following_columns, moved_up
from abc_control.corpus.readers.roles.assignment import Roles, assign_roles, conventional_roles
from abc_control.corpus.readers.roles.calendar import drifting_date
from abc_control.corpus.readers.roles.design import restricted
from abc_control.corpus.readers.roles.ends import lagging
from abc_control.corpus.readers.roles.episodes import arrange
from abc_control.corpus.readers.roles.leaks import Leak, find_leaks, is_shared_id
from abc_control.corpus.readers.roles.options import ORDER, Columns
from abc_control.corpus.readers.roles.rewards import Formula, names_in
from abc_control.corpus.readers.roles.unassigned import (
    refuse_unused_clusters,
    refuse_unused_ids,
    refuse_unused_time,
)
from abc_control.corpus.readers.roles.untimed import without_preamble
from abc_control.corpus.schema import DESIGN
from abc_control.solvers.arrays import Ints

_LEAST_JUDGED, _MOST_JUDGED, _MOST_COLUMNS = 50, 5000, 64
_WEIGHT_WORDS = vocabulary("weight weights wt wgt wght w ipw")


@dataclass(frozen=True, eq=False)
class Reading:
    """A Log, with how it came from its table.

    Attributes:
        order: The table's row for each of the log's.
        suspects: The columns of which only the user can say whether they are features.
    """

    data: Log
    table: Table
    roles: Roles
    order: Ints
    suspects: list[str]


def interpret(
    table: Table, columns: Columns, action_type: ActionType | None = None, lenient: bool = False
) -> Reading:
    """Give the columns their roles and the cells their meaning.

    Args:
        lenient: Leave out the features that are in doubt, instead of refusing the log.
    """
    assumed = conventional_roles(table, columns)
    if not table.preset:
        table = _timed(table, replace(columns, **assumed))
        refuse_summary_rows(table)
    action_type = action_type or (table.preset.action_type if table.preset else None)
    try:
        reading = _interpret(table, replace(columns, **assumed), action_type)
    except InputError as error:
        for role, name in assumed.items():
            if role != "action" and f"column {quoted(name)}" in str(error):
                raise InputError(
                    f"{error} (That column is the {role} because of its name. If it is something "
                    "else, ignore it or list it among the features.)"
                ) from None
        raise
    if table.preset:
        schema, space = reading.data.schema, table.preset.action_space
        # Without the environment's word, whole numbers that were stored as floats are no Box.
        if space and (table.preset.action_type or not schema.action.discrete):
            schema = replace(schema, action_space=json.dumps(essentials(space)))
        return replace(reading, data=replace(reading.data, schema=schema))
    data, roles = reading.data, reading.roles
    if columns.features is None:
        if not roles.episode and np.sum(~data.continued) == 1:
            refuse_unused_ids(roles)
        if data.rewards is not None and data.one_step and data.clusters is None and not lenient:
            refuse_unused_clusters(roles)
        if leaks := _leaks(reading, columns, lenient):
            ignore = [*columns.given("ignore"), *leaks]
            with held_warnings():
                again = _interpret(table, replace(columns, **assumed, ignore=ignore), action_type)
            reasons = {c: leaks[c.name].reason for c in again.roles.left_out if c.name in leaks}
            roles = replace(again.roles, left_out=again.roles.left_out | reasons)
            suspects = [name for name, leak in leaks.items() if not leak.sure]
            reading = replace(again, roles=roles, suspects=suspects)
    if date := drifting_date(reading.data, reading.table, reading.roles, reading.order):
        reading = _with_date(reading, date, replace(columns, **assumed), action_type, table)
    if not lenient and seems_independent(reading, columns):
        raise InputError(
            f"{table.origin.name} would be one episode, but its rows seem unrelated. If each is a "
            "decision of its own, read it with independent=True, or --independent. If each leads "
            "to the next, give independent=False, or --no-independent."
        )
    if not roles.time:
        refuse_unused_time(reading.data, reading.roles, columns.features is not None)
    return reading


def _with_date(
    reading: Reading, date: Column, columns: Columns, action_type: ActionType | None, table: Table
) -> Reading:
    """Keep a date that would otherwise pass its trend off as the action's effect."""
    cause = f"both the actions and their results drift with {quoted(date.name)}"
    if columns.features is not None:
        raise InputError(
            f"{table.origin.name}: {cause}, which would pass for an effect. List it among the "
            "features or, if it was not known before the action, ignore it."
        )
    warn(f"{table.origin.name}: {cause}, so it is a feature after all, counted in days.")
    roles = reading.roles
    listed_out = {
        "features": [column.name for column in (*roles.features, date)],
        "categorical": [column.name for column in roles.features if column in roles.categorical],
    }
    with held_warnings():
        again = _interpret(table, replace(columns, **listed_out), action_type)  # type: ignore[arg-type]
    left_out = {column: why for column, why in roles.left_out.items() if column.name != date.name}
    return replace(again, roles=replace(again.roles, left_out=left_out), suspects=reading.suspects)


def _timed(table: Table, columns: Columns) -> Table:
    time, episode = columns.given("time")[-1:], columns.given("episode")
    events = columns.given("action", "reward", "outcome", *ORDER[2:])
    return without_preamble(table, as_name(time), as_name(episode), events)


def _interpret(table: Table, columns: Columns, action_type: ActionType | None) -> Reading:
    columns = restricted(table, columns)
    names, preset = columns.kept(), table.preset
    paid = columns.given("reward", "outcome") or (["reward"] if preset else [])
    read = {name_key(name) for text in paid for name in names_in(text)}
    skipped = [
        n
        for n in columns.given(*ORDER, *DESIGN, "ignore", "categorical")
        if name_key(n) not in read
    ]
    table = filled(without_codes(table, names["missing"], skipped, paid), dict(names["empty"]))
    roles = assign_roles(table, columns)
    order = (getattr(roles, role) for role in ORDER)
    episodes = arrange(table.n_rows, *order, independent=bool(columns.independent))
    if columns.lagged is None and not preset:
        late = lagging(roles.action, roles.reward_spec.plain(), episodes)
        names["lagged"] = tuple(column.name for column in late) or None
    if names["lagged"]:
        table = moved_up(table, names["lagged"], episodes)
        with held_warnings():
            roles = assign_roles(table, columns)
    if columns.features is None and not preset:
        shared = (c for c in roles.features if c.texts is None and is_shared_id(c.name, c.cells))
        roles = replace(roles, categorical={*roles.categorical, *shared})
    names |= {role: found.name for role in (*ORDER, "date") if (found := getattr(roles, role))}
    names |= {role: column.name for role, column in roles.design.items()}
    names |= {"control": ",".join(as_names(columns.control)) or None, "horizon": columns.horizon}
    max_gap = columns.max_gap or episodes.longest_step
    names["max_gap"] = None if max_gap in (None, np.inf) else float(max_gap or 0)
    following = following_columns(table, roles.features)
    data = build_log(roles, episodes, action_type, names, following)
    return Reading(data, table, roles, episodes.order, [])


def _leaks(reading: Reading, columns: Columns, lenient: bool) -> dict[str, Leak]:
    """By name, the default features that give something away. Categorical ones were chosen."""
    chosen = set(map(name_key, columns.given("categorical")))
    data, table, roles = reading.data, reading.table, reading.roles
    places = {column: at for at, column in table.columns.items()}
    after = [places[column] > places[roles.action[0]] for column in roles.features]
    formulas = [source for source in roles.reward_spec.rewards if isinstance(source, Formula)]
    read = {f.inputs[name] for f in formulas for name in column_names(f.name, present=True)}
    paid = [j for j, column in enumerate(roles.features) if column in read]
    found = find_leaks(data, [None] * len(after) if all(after) else after, paid)
    results = [places[source] for _, source in roles.reward_spec.uses() if source in places]
    first = min([places[roles.action[0]], *results])
    late = [places[column] > first for column in roles.features]
    found = consequences(data, [False] * len(late) if all(late) else late, found.keys()) | found
    leaks: dict[Column, Leak] = {
        roles.features[j]: leak
        for j, leak in sorted(found.items())
        if name_key(roles.features[j].name) not in chosen
    }
    suspects = [column for column, leak in leaks.items() if not leak.sure]
    if suspects and not lenient:
        others = f" The same goes for {listed([c.name for c in suspects[1:]])}." * bool(
            suspects[1:]
        )
        remedy = "If so, ignore it. Otherwise list the features, with it among them."
        if data.one_step:  # where one column followed the action, others may hide it better
            remedy = "List the features: the columns that were known before the action."
        if _WEIGHT_WORDS.intersection(words(suspects[0].name)):
            remedy = f"If it is a sampling weight, give it as the weight. If not: {remedy}"
        raise InputError(
            f"{suspects[0].title} may not have been known before the action, or be no measurement: "
            f"{leaks[suspects[0]].reason}. {remedy}{others}"
        )
    for column, leak in leaks.items():
        warn(
            f"{table.origin.name}: column {quoted(column.name)} is not used as a feature: "
            f"{leak.reason}. If it was known before the action, list the features."
        )
    return {column.name: leak for column, leak in leaks.items()}


def seems_independent(reading: Reading, columns: Columns) -> bool:
    """Whether nothing says that a log with rewards is one episode, and its rows are unrelated."""
    data, ordered = reading.data, any(getattr(reading.roles, role) for role in ORDER)
    if ordered or reading.table.preset or columns.independent is not None:
        return False
    if data.rewards is None or data.n_episodes > 1 or len(data) < _LEAST_JUDGED:
        return False
    parts = data.observations, data.actions, data.rewards
    rows = np.column_stack([part[:_MOST_JUDGED] for part in parts])[:, -_MOST_COLUMNS:]
    rows = rows[:, ~(np.diff(rows, axis=0) > 0).all(axis=0)]  # a running number tells nothing
    rows = np.nan_to_num(rows - np.ma.masked_invalid(rows).mean(axis=0).filled(0.0))
    rows /= np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    return bool(np.abs(rows[:-1].T @ rows[1:]).max(initial=0) < 4.5 / np.sqrt(len(rows)))

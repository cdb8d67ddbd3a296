"""Give each of a table's columns its role, and choose the default features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted, warn
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.names import DAY_NAMES, as_name, as_names, is_list, name_key
from abc_control.corpus.readers.cells.table import Preset, Table
from abc_control.corpus.readers.cells.times import dated, is_clock, is_day
from abc_control.corpus.readers.roles.default_features import reason_to_leave_out
from abc_control.corpus.readers.roles.harms import Harms, find_harms, outcome_columns
from abc_control.corpus.readers.roles.options import CONVENTIONAL_NAMES, ORDER, Columns
from abc_control.corpus.readers.roles.rewards import Formula, RewardSpec, find_rewards
from abc_control.corpus.schema import DESIGN

_AFTERWARDS = ("reward", "terminal", "timeout")


@dataclass(frozen=True)
class Roles:
    """The columns that play each role.

    Attributes:
        scalar: Whether a continuous action is one number rather than an array.
        categorical: The features whose numbers are labels.
        date: The column of dates, if ``time`` joins it with a clock's.
        design: By role, the columns that say how a study was run.
        left_out: The reason for each column that has no role.
    """

    origin: Origin
    features: Sequence[Column]
    action: Sequence[Column]
    scalar: bool
    episode: Column | None = None
    time: Column | None = None
    terminal: Column | None = None
    timeout: Column | None = None
    start: Column | None = None
    date: Column | None = None
    reward_spec: RewardSpec = field(default_factory=RewardSpec)
    categorical: Collection[Column] = ()
    design: dict[str, Column] = field(default_factory=dict)
    left_out: dict[Column, str] = field(default_factory=dict)
    harms: Harms = field(default_factory=dict)


def conventional_roles(table: Table, columns: Columns) -> dict[str, Any]:
    """Find a column by its name for each role that was not given."""
    if table.preset:
        return {}
    claimed, found = columns.claimed(table), {}
    for role, names in CONVENTIONAL_NAMES.items():
        given = getattr(columns, role)
        paid = role == "reward" and (
            bool(columns.given("outcome", "duration")) or isinstance(given, Mapping)
        )
        if as_names(given) or paid:
            continue
        for name in names:
            spelled = [table.names[position] for position in table.matches(name)]
            if spelled and (role == "action" or claimed.isdisjoint(spelled)):
                found[role] = spelled[0]
            elif role == "action" and not spelled and _numbered_parts(table, name) - claimed:
                found[role] = name
            if role in found:
                break
    return found


def _numbered_parts(table: Table, name: str) -> set[str]:
    parts = {table.names[position] for position in table.members(name)}
    return parts if all(part[len(name) + 1 :].isdecimal() for part in parts) else set()


def _with_preset(table: Table, preset: Preset, columns: Columns) -> Columns:
    own = {"terminal": [preset.terminal], "timeout": [preset.timeout], "action": preset.action}
    for role in (*ORDER, "action"):
        if (given := as_names(getattr(columns, role))) and given != list(own.get(role, ())):
            raise InputError(
                f"{table.origin.name}: its format settles the episodes and the actions. "
                f"Leave out the {role}."
            )
    derived = columns.reward is not None or columns.outcome is not None
    unused = derived or not columns.claimed(table).isdisjoint(as_names(preset.reward))
    return replace(
        columns,
        action=preset.action[0] if preset.scalar else preset.action,
        reward=columns.reward if unused else preset.reward,
        terminal=preset.terminal,
        timeout=preset.timeout,
    )


def assign_roles(table: Table, columns: Columns) -> Roles:
    """Find the named columns, and give the rest to the features unless those are named too."""
    columns = _with_preset(table, table.preset, columns) if table.preset else columns
    for joined in (", ".join(as_names(columns.time)), ",".join(as_names(columns.time))):
        columns = replace(columns, time=joined) if joined and table.matches(joined) else columns
    for role in (*ORDER, *DESIGN, "reward", "outcome"):
        given = getattr(columns, role)
        if len(names := as_names(given)) > 1 + (role == "time") and not isinstance(given, Mapping):
            advice = " Give several as {name: weight}." if role == "reward" else ""
            raise InputError(f"{role} takes one column, not {listed(names)}.{advice}")
    single = {
        role: table.find(name, f"given as the {role}")
        for role in ORDER
        for name in as_names(getattr(columns, role))
    }
    date = _date(table, columns, single)
    reward = columns.reward if isinstance(columns.reward, Mapping) else as_name(columns.reward)
    reward_spec = find_rewards(table, reward, as_name(columns.outcome))
    action = _find_all(table, columns.action, "given as the action")
    if not action:
        raise InputError(
            f"{table.origin.name}: say which column holds the action. "
            f"Its columns are {listed(table.names, 40)}. abc-control inspect suggests their roles."
        )
    design = {
        role: table.find(name, f"given as the {role}")
        for role in DESIGN
        for name in columns.given(role)
    }
    taken = [*single.items(), *design.items(), *(("action", column) for column in action)]
    taken += [(role, source) for role, source in reward_spec.uses() if isinstance(source, Column)]

    left_out, harms = _ignored(table, columns), find_harms(table, columns.harms or {})
    categorical = _find_all(table, columns.categorical, "given as categorical")
    if columns.features is None:
        used = {column for _, column in taken} | ({date} if date and date.texts else set())
        spare = [column for column in table.columns.values() if column not in used]
        left_out = _spent(table, reward_spec) | left_out
        order = list(table.columns.values())
        undecided = [c for c in spare if c not in left_out and c not in categorical]
        later = order[order.index(action[0]) :]
        later = later * any(column in spare for column in order[: order.index(action[0])])
        left_out |= outcome_columns(harms, reward_spec, undecided, later)
        features = _default_features(table, spare, categorical, left_out)
    else:
        features = _find_all(table, columns.features, "given as a feature")
        features = [column for column in features if column not in left_out]
    _check_overlap([*taken, *(("feature", column) for column in features)])
    if not features and columns.features is None:
        warn(f"{table.origin.name}: no column is a feature, so nothing tells situations apart.")
    if unused := [column for column in categorical if column not in features]:
        raise InputError(f"{unused[0].title} is given as categorical, but is not a feature.")
    categorical += _find_all(table, table.preset.categorical if table.preset else (), "a feature")
    whole = len(action) == 1 and bool(table.matches(as_names(columns.action)[0]))
    if date:
        single |= {"date": date, "time": dated(date, single["time"])}
    return Roles(
        table.origin,
        features,
        action,
        whole and not is_list(columns.action),
        reward_spec=reward_spec,
        categorical=set(categorical),
        design=design,
        left_out=left_out,
        harms=harms,
        **single,
    )


def _date(table: Table, columns: Columns, single: dict[str, Column]) -> Column | None:
    """The date that goes with a clock: the given one, or one that changes within an episode."""
    if len(names := as_names(columns.time)) == 2:
        first = table.find(names[0], "given as the time")
        if is_clock(first.as_text()):
            first, single["time"] = single["time"], first
        return first
    if "time" not in single or not is_clock(single["time"].as_text()):
        return None
    ignored, days = _ignored(table, columns), list[tuple[bool, int, Column]]()
    episodes = single["episode"].cells if "episode" in single else np.zeros(table.n_rows)
    for column in table.columns.values():
        named = name_key(column.name) in DAY_NAMES
        if column not in ignored and not column.empty.any():
            counts = named and column.texts is None and (column.cells % 1 == 0).all()
            pairs = np.column_stack([episodes, column.cells])
            if (counts or is_day(column)) and len(np.unique(pairs, axis=0)) > len(set(episodes)):
                days.append((not named, len(days), column))
    return min(days)[2] if days else None


def _find_all(table: Table, given: object, role: str) -> list[Column]:
    return [column for name in as_names(given) for column in table.find_group(name, role)]


def _ignored(table: Table, columns: Columns) -> dict[Column, str]:
    ignored: dict[Column, str] = {}
    for name in as_names(columns.ignore):
        if not (positions := table.members(name)):
            raise table.unknown(name, "given to ignore")
        ignored |= {table.columns[at]: "ignored" for at in positions if at in table.columns}
    return ignored


def _spent(table: Table, reward_spec: RewardSpec) -> dict[Column, str]:
    """Find the columns that went into a derived reward and are known only afterwards."""
    spent = {
        column: f"it is part of the {role}"
        for role, source in reward_spec.uses()
        if isinstance(source, Formula)
        for column in source.inputs.values()
        if role == "outcome" or _role_of_name(column) in _AFTERWARDS
    }
    for name in as_names(table.preset.reward if table.preset else None):
        spent.setdefault(table.find(name, "the reward"), "it is a logged reward")
    return spent


def _check_overlap(uses: Sequence[tuple[str, Column]]) -> None:
    allowed: tuple[set[str], ...] = (
        {"time", "feature"},
        {"reward", "terminal"},
        {"outcome", "terminal"},
    )
    allowed += {"cluster", "feature"}, {"cluster", "episode"}, {"event", "terminal"}
    roles: dict[Column, list[str]] = {}
    for role, column in uses:
        for earlier in roles.setdefault(column, []):
            if {earlier, role} not in allowed:
                raise InputError(
                    f"{column.title} is given twice, as {earlier} and as {role}. Choose one."
                )
        roles[column].append(role)


def _role_of_name(column: Column) -> str | None:
    key = name_key(column.name)
    return next((role for role, names in CONVENTIONAL_NAMES.items() if key in names), None)


def _default_features(
    table: Table, spare: list[Column], categorical: list[Column], left_out: dict[Column, str]
) -> list[Column]:
    """Choose among the columns without a role, and add the others to ``left_out``."""
    features = []
    for column in spare:
        if column in left_out or (not column.name and column.empty.all()):
            continue
        role, reason = None, None
        if not table.preset and column not in categorical:
            role, reason = _role_of_name(column), reason_to_leave_out(column, table)
        counter = role and "index" in name_key(column.name)
        if counter or role in (*_AFTERWARDS, "episode", "start"):
            reason = f"its name suggests the {role}"
        if reason:
            position = next(p for p, other in table.columns.items() if other is column)
            title = quoted(column.name) if column.name else position + 1
            warn(f"{table.origin.name}: column {title} is not used as a feature: {reason}.")
            left_out[column] = reason
            continue
        features.append(table.find(column.name, "a feature"))
        if role:
            warn(
                f"{column.title} is used as a feature, but its name suggests the {role}. "
                "Give it that role, ignore it, or list the features."
            )
    return features

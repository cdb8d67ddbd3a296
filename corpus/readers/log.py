"""Read a log for training: fit a schema to its columns and build the Dataset."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abc_control.corpus.dataset import ActionType, Dataset
from abc_control.corpus.readers.actions import fit_actions
from abc_control.corpus.readers.cautions import doubtful_features
from abc_control.corpus.readers.default_features import present_twin
from abc_control.corpus.readers.episodes import Episodes, arrange
from abc_control.corpus.readers.features import fit_features, match_features
from abc_control.corpus.readers.guessing import likely_episode
from abc_control.corpus.readers.messages import counted, quoted, warn
from abc_control.corpus.readers.numeric import check_scale, read_flags
from abc_control.corpus.readers.rewards import Payments
from abc_control.corpus.readers.roles import (
    CONVENTIONAL_NAMES,
    Columns,
    Roles,
    assign_roles,
    conventional_roles,
)
from abc_control.corpus.readers.sources import Source, read_table
from abc_control.corpus.readers.strays import refuse_stray_rows
from abc_control.corpus.readers.table import Column, Table, name_key
from abc_control.corpus.schema import UNSEEN, Feature, Schema
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.errors import InputError, InputWarning

_LEAST_JUDGED, _MOST_JUDGED, _MOST_COLUMNS = 50, 5000, 64


@dataclass(frozen=True, eq=False)
class Reading:
    """A Dataset, with how it came from its table.

    Attributes:
        doubts: By feature name, why a controller perhaps should not see it.
    """

    data: Dataset
    table: Table
    roles: Roles
    doubts: dict[str, str]


def read_log(source: Source, columns: Columns, action_type: ActionType | None = None) -> Dataset:
    """Read a log of any format; see ``Dataset.read``."""
    return interpret(read_table(source, columns.request()), columns, action_type).data


def interpret(table: Table, columns: Columns, action_type: ActionType | None = None) -> Reading:
    """Give the columns their roles and the cells their meaning."""
    if not table.preset:
        refuse_stray_rows(table)
    assumed = conventional_roles(table, columns)
    roles = assign_roles(table, replace(columns, **assumed))
    names: dict[str, Any] = {
        role: source.name
        for role in ("episode", "time", "terminal", "timeout")
        if (source := getattr(roles, role))
    }
    if columns.encoding:
        names["encoding"] = columns.encoding
    names["independent"] = columns.independent
    action_type = action_type or (table.preset.action_type if table.preset else None)
    try:
        data = build_dataset(roles, action_type, names, following_columns(table, roles.features))
    except InputError as error:
        for role, name in assumed.items():
            if role != "action" and f"column {quoted(name)}" in str(error):
                raise InputError(
                    f"{error} (That column is the {role} because of its name. If it is something "
                    "else, ignore it or list it among the features.)"
                ) from None
        raise
    doubts = {} if table.preset else doubtful_features(data)
    if not table.preset and not roles.episode and data.n_episodes == 1 and columns.features is None:
        spare = [c for c, reason in roles.left_out.items() if reason != "ignored"]
        if likely := likely_episode([*roles.features, *spare], roles.time):
            doubts.pop(likely, None)
            warn(
                f"{table.origin.name} was read as one episode, but column {quoted(likely)} looks "
                "like episode ids. If it is, give it as the episode."
            )
    if not (table.preset or roles.time or roles.terminal) and _seems_independent(data):
        warn(
            f"{table.origin.name} was read as one episode, but its rows seem unrelated. If each is "
            "a decision of its own, read it with independent=True, or --independent."
        )
    if not table.preset and not roles.time:
        _report_unused_time(data, roles.features)
    for name, doubt in doubts.items():
        advice = (
            "Ignore it" if "identifier" in doubt else "Unless it was known beforehand, ignore it"
        )
        warn(f"{table.origin.name}, column {quoted(name)} {doubt}. {advice}.")
    return Reading(data, table, roles, doubts)


def _seems_independent(data: Dataset) -> bool:
    """Whether a log has rewards and one episode, and no number foretells any of the next row."""
    if data.rewards is None or data.n_episodes > 1 or len(data) < _LEAST_JUDGED:
        return False
    parts = data.observations, data.actions, data.rewards
    rows = np.column_stack([part[:_MOST_JUDGED] for part in parts])[:, -_MOST_COLUMNS:]
    rows = rows[:, ~(np.diff(rows, axis=0) > 0).all(axis=0)]  # a running number tells nothing
    rows = np.nan_to_num(rows - np.ma.masked_invalid(rows).mean(axis=0).filled(0.0))
    rows /= np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    return bool(np.abs(rows[:-1].T @ rows[1:]).max(initial=0) < 4.5 / np.sqrt(len(rows)))


def _report_unused_time(data: Dataset, features: Sequence[Column]) -> None:
    for column, values in zip(features, data.observations.T, strict=True):
        named = name_key(column.name) in CONVENTIONAL_NAMES["time"]
        if named and ((np.diff(values) < 0) & ~data.last[:-1]).any():
            warn(
                f"{column.title} is only a feature, so the rows keep the table's order, in which "
                "it runs backwards. If it should order them, give it as the time too."
            )


def following_columns(table: Table, features: Sequence[Column]) -> list[Column]:
    """Find for each feature the column of what it became; none unless all have one."""
    spare = set(table.columns.values()).difference(features)
    twins = {present_twin(column, table): column for column in spare}
    if table.preset:
        twins = {table.find(name, "a feature"): c for name, c in table.preset.final.items()}
    return [twins[c] for c in features] if all(c in twins for c in features) else []


def build_dataset(
    roles: Roles,
    action_type: ActionType | None,
    names: dict[str, Any],
    following: Sequence[Column] = (),
) -> Dataset:
    """Interpret columns that have their roles.

    Args:
        names: What the schema lists besides the features, the action and the rewards.
        following: For each feature, what it became after each row, or after each episode.
    """
    first = roles.action[0]
    order = len(first.cells), roles.episode, roles.time, roles.terminal, roles.timeout
    independent = names.get("independent", False)
    episodes = arrange(*order, independent=independent)
    unflagged = not (roles.terminal or roles.timeout or following)
    if independent or (unflagged and len(episodes.ids) == len(first.cells) > 1):
        episodes = replace(episodes, terminal=np.ones(len(first.cells), bool))
        names, following = names | {"independent": True}, ()
    space, actions = fit_actions(roles.action, action_type, roles.scalar)
    acted = ~np.isnan(actions[:, 0])
    episodes, rewards, components = pay(
        roles.payments, acted, episodes, roles.terminal, roles.timeout
    )
    _report_idle_rows(first, acted, rewards, episodes)
    actions = actions[episodes.order]
    features, observations = fit_features(roles.features, episodes.order, roles.categorical)
    schema = Schema(features, space, **(roles.payments.names() | names))
    data = episodes.dataset(schema, first.origin, observations, actions, rewards, components)
    return with_final(data, following, episodes)


def pay(
    payments: Payments,
    acted: Bools,
    episodes: Episodes,
    terminal: Column | None,
    timeout: Column | None,
) -> tuple[Episodes, Floats | None, Floats | None]:
    """Read the rewards and their components. Without terminal flags, an outcome is a real end."""
    rewards, components, known = payments.read(acted, episodes)
    if payments.outcome and not terminal and not episodes.terminal.all():
        cut = read_flags(timeout)[episodes.last_rows] if timeout else False
        episodes = replace(episodes, terminal=known & np.logical_not(cut))
    return episodes, rewards, components


def with_final(data: Dataset, following: Sequence[Column], episodes: Episodes) -> Dataset:
    """Add what followed each episode, from columns with a cell for each row or each episode."""
    if not following:
        return data
    per_row = len(following[0].cells) == len(data)
    rows = episodes.last_rows if per_row else np.arange(data.n_episodes)
    final = _final_observations(following, data.schema.features, rows)
    return replace(data, final_observations=final)


def _final_observations(
    columns: Sequence[Column], features: Sequence[Feature], rows: Ints
) -> Floats | None:
    """Read what followed the episodes. A state that is only ever reached last has no label."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* never seen in training", InputWarning)
        final = match_features(columns, features, rows)
    for column, feature, values in zip(columns, features, final.T, strict=True):
        if feature.labels is not None:
            values[values == UNSEEN] = np.nan
        elif column.texts is None:
            check_scale(column, column.cells)
    return None if np.isnan(final).all() else final


def _report_idle_rows(
    column: Column, acted: Bools, rewards: Floats | None, episodes: Episodes
) -> None:
    """Count the rows without an action, other than plain final observations."""
    idle = ~acted
    idle[episodes.last_rows] &= False if rewards is None else rewards[episodes.starts[1:] - 1] != 0
    if idle.any():
        warn(
            f"{column.title}: {counted(idle.sum(), 'row')} without an action, first on "
            f"{column.origin.row(int(idle.argmax()))}. Such rows stay as history but are not cases."
        )

"""Join ordered rows, their rewards and their ends into a Log, for training or later."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.messages import counted, held_warnings, warn
from abc_control.corpus.labels import UNSEEN
from abc_control.corpus.log import ActionType, Log
from abc_control.corpus.readers.cells import numeric
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.actions import fit_actions, refuse_unclear_blanks
from abc_control.corpus.readers.roles.assignment import Roles
from abc_control.corpus.readers.roles.default_features import present_twin
from abc_control.corpus.readers.roles.design import check_control, with_design
from abc_control.corpus.readers.roles.ends import realigned
from abc_control.corpus.readers.roles.episodes import Episodes
from abc_control.corpus.readers.roles.features import fit_features, match_features
from abc_control.corpus.readers.roles.harms import read_harms
from abc_control.corpus.readers.roles.ties import refuse_copies
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Bools, Floats, Ints


def assemble(
    schema: Schema,
    roles: Roles,
    episodes: Episodes,
    observations: Floats,
    actions: Floats,
    following: Sequence[Column],
    explained: Collection[str],
) -> Log:
    """Of ``roles``, only the rewards and the order count. Without terminal flags, an outcome ends.

    Args:
        observations, actions: Stored ones, in the episodes' order and in the table's.
        following: For each feature, what it became after each row, or after each episode.
        explained: The columns in which an empty cell is simply not known.
    """
    origin, reward_spec, order = roles.origin, roles.reward_spec, episodes.order
    if roles.time and episodes.gaps is not None:
        refuse_copies(roles.time, episodes.gaps, episodes.starts, order, observations, actions)
    if origin.starts is None and (roles.terminal or roles.timeout or roles.start):
        with held_warnings():
            paid = [
                numeric.read_numbers(c)[order]
                for c in reward_spec.plain()[:1]
                if numeric.is_numeric(c)
            ]
            each_row = bool(following) and len(following[0].cells) == len(order)
            after = match_features(following, schema.features, order) if each_row else None
        found = observations, after, next(iter(paid), None), roles.episode is not None, origin.name
        mended, resets = realigned(episodes, *found)
        actions[order[resets]] = np.nan
        episodes, following = mended, following if mended is episodes else ()
    episodes = episodes.split(schema.max_gap, origin)
    rewards = reward_spec.read(~np.isnan(actions[:, 0]), episodes, explained)
    if reward_spec.outcome and not roles.terminal and not episodes.terminal.all():
        cut = numeric.read_flags(roles.timeout)[episodes.last_rows] if roles.timeout else False
        episodes = replace(episodes, terminal=rewards.known & np.logical_not(cut))
    lines = np.zeros(len(order), np.int64) if origin.lines is None else origin.lines[order]
    source = Path(origin.name).name if origin.file or origin.lines is not None else ""
    data = Log(
        schema=schema,
        observations=observations,
        actions=actions[order],
        rewards=None,
        starts=episodes.starts,
        terminal=episodes.terminal,
        episode_ids=episodes.ids,
        final_observations=None,
        sources=(source,) * len(episodes.ids),
        lines=lines,
        times=episodes.times,
        harms=read_harms(roles.harms, ~np.isnan(actions[:, 0]), episodes),
    )
    data = rewards.added_to(data)
    flagged = numeric.read_flags(roles.timeout)[episodes.last_rows] if roles.timeout else False
    data = with_design(data, roles, episodes, rewards.censored & np.logical_not(flagged))
    if not following:
        return data
    per_row = len(following[0].cells) == len(data)
    rows = episodes.last_rows if per_row else np.arange(data.n_episodes)
    return with_final_observations(data, following, rows)


def following_columns(table: Table, features: Sequence[Column]) -> list[Column]:
    """Find for each feature the column of what it became; none unless all have one."""
    spare = set(table.columns.values()).difference(features)
    twins = {present_twin(column, table): column for column in spare}
    if table.preset:
        twins = {table.find(name, "a feature"): c for name, c in table.preset.final.items()}
    return [twins[c] for c in features] if all(c in twins for c in features) else []


def moved_up(table: Table, names: Sequence[str], episodes: Episodes) -> Table:
    """Give each row the cells of the next in its episode, in the columns of these names."""
    late = {column for name in names for column in table.find_group(name, "given as lagged")}
    moved = {at: c.taken(episodes.following) for at, c in table.columns.items() if c in late}
    return replace(table, columns=table.columns | moved)


def with_final_observations(
    data: Log, columns: Sequence[Column], rows: Ints, unknown: Bools | None = None
) -> Log:
    """Read what followed the episodes. A state that is only ever reached last has no label."""
    features = data.schema.features
    with held_warnings():
        final = match_features(columns, features, rows)
    for column, feature, values in zip(columns, features, final.T, strict=True):
        if feature.labels is not None:
            values[values == UNSEEN] = np.nan
        elif column.texts is None:
            numeric.check_scale(column, column.cells)
    if unknown is not None:
        final[unknown] = np.nan
    return replace(data, final_observations=None if np.isnan(final).all() else final)


def build_log(
    roles: Roles,
    episodes: Episodes,
    action_type: ActionType | None,
    names: dict[str, Any],
    following: Sequence[Column] = (),
) -> Log:
    """Interpret columns that have their roles.

    Args:
        names: What the schema lists besides the features, the action and the rewards.
        following: For each feature, what it became after each row, or after each episode.
    """
    first, n_rows = roles.action[0], len(episodes.order)
    unflagged = not (roles.terminal or roles.timeout or following)
    if names.get("independent") or (unflagged and len(episodes.ids) == n_rows > 1):
        episodes = replace(episodes, terminal=np.ones(n_rows, bool))
        names, following = names | {"independent": True}, ()
    space, actions = fit_actions(roles.action, action_type, roles.scalar)
    closing = np.zeros(n_rows, bool)
    closing[episodes.last_rows[np.diff(episodes.starts) > 1]] = True
    refuse_unclear_blanks(roles.action, closing)
    features, observations = fit_features(roles.features, episodes.order, roles.categorical)
    schema = Schema(features, space, **(roles.reward_spec.names() | names))
    check_control(schema)
    explained = {column.name for column in roles.features}
    data = assemble(schema, roles, episodes, observations, actions, following, explained)

    idle = np.isnan(actions[episodes.order, 0])
    ends = data.starts[1:] - 1  # a plain final observation needs no action
    idle[ends] &= False if data.rewards is None else data.rewards[ends] != 0
    if idle.any():
        warn(
            f"{first.title}: {counted(idle.sum(), 'row')} without an action, first on "
            f"{first.origin.row(int(episodes.order[idle].min()))}. Such rows stay as history but "
            "are not cases."
        )
    return data

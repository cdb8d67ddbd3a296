"""Pick a corpus's episodes by a condition, and give it another reward."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.columns import episodes_of, table_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.readers.cells.blanks import filled
from abc_control.corpus.readers.cells.expressions import evaluate
from abc_control.corpus.readers.cells.limits import MAX_MAGNITUDE
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.corpus.readers.roles.rewards import find_rewards
from abc_control.solvers.arrays import Bools


def episodes_where(data: Dataset, condition: str, log: Source | None = None) -> list[EpisodeId]:
    """The ids of the episodes in which any row meets the condition."""
    found = np.unique(data.episodes[_meeting(data, condition, log)])
    wholes = episodes_of(data).wholes()[1]
    return [data.episode_ids[e] for e in np.flatnonzero(np.isin(wholes, wholes[found]))]


def steps_where(data: Dataset, condition: str, log: Source | None) -> list[tuple[EpisodeId, int]]:
    rows = np.flatnonzero(_meeting(data, condition, log))
    return [(data.episode_ids[data.episodes[row]], int(data.steps[row])) for row in rows]


def _meeting(data: Dataset, condition: str, log: Source | None) -> Bools:
    if not isinstance(condition, str):
        raise InputError(
            f'the condition must be text, such as "age > 80", not {quoted(condition)}.'
        )
    table = table_of(data, [condition], log)
    met = evaluate(condition, lambda name: cells_of(table.find(name, "used in the condition")))
    flags = met.dtype == float and np.isin(met[~np.isnan(met)], (0, 1)).all()
    if not (met.dtype == bool or flags):
        raise InputError(
            f"{quoted(condition)} is not a condition. Compare it with something, as in age > 80."
        )
    return np.broadcast_to(met == 1, len(data))


def with_rewards(data: Dataset, reward: Any, outcome: str | None, log: Source | None) -> Dataset:
    """Replace the reward, the outcome or both. They are given as to ``Dataset.read``."""
    if data.rewards is None:
        raise InputError(
            "the model imitates its log, and its encoder has learnt nothing of rewards. "
            "Fit again with a reward."
        )
    if reward is None and outcome is None:
        raise InputError("give a new reward, a new outcome or both.")
    if not isinstance(reward, str | Mapping | None):
        return _with_numbers(data, reward, outcome)
    reward = data.schema.read_options()["reward"] if reward is None else reward
    outcome = data.schema.outcome if outcome is None else outcome
    texts = [*(reward if isinstance(reward, Mapping) else [reward]), outcome]
    table = table_of(data, [str(text) for text in texts if text is not None], log)
    payments = find_rewards(filled(table, dict(data.schema.empty), required=False), reward, outcome)
    features = [feature.name for feature in data.schema.features]
    earnings = payments.read(~np.isnan(data.actions[:, 0]), episodes_of(data), features)
    return earnings.added_to(replace(data, schema=replace(data.schema, **payments.names())))


def _with_numbers(data: Dataset, reward: Any, outcome: str | None) -> Dataset:
    try:
        rewards = np.array(reward, float)
    except (TypeError, ValueError):
        rewards = np.empty(0)
    if rewards.shape != (len(data),) or not np.all(np.abs(rewards) < MAX_MAGNITUDE):
        raise InputError(
            f"reward must be a column, an expression, weights by name, or {len(data):,} finite "
            "numbers: one for each row, episode by episode."
        )
    if outcome is not None:
        raise InputError("an array is the whole reward; add the outcome to it.")
    whole = data.schema.outcome is None and not data.schema.components
    schema = data.schema if whole else replace(data.schema, reward="reward")
    schema = replace(schema, outcome=None, components=())
    return replace(data, schema=schema, rewards=rewards, components=None, unpaid=None)

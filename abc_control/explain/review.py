"""Every decision of one episode, beside what the log did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.method.deciding import decide_apart
from abc_control.method.deliberation import Deliberation
from abc_control.method.model import Model
from abc_control.method.results import History

MOST_STEPS = 5000


@dataclass(frozen=True, eq=False)
class EpisodeReview:
    """The data of a ``Review``, which describes them."""

    episode: EpisodeId
    decisions: tuple[Deliberation, ...] = field(repr=False)
    disagreements: tuple[int, ...]


def review(model: Model, log: Dataset, position: int, **options: Any) -> EpisodeReview:
    """Decide at each step of the episode at ``position`` of a log with the model's schema."""
    start, stop = log.starts[position : position + 2].tolist()
    if stop - start > MOST_STEPS:
        raise InputError(
            f"the episode has {stop - start:,} steps, and at most {MOST_STEPS:,} can be reviewed "
            "at once. Give a part of its rows."
        )
    episode, corpus = log.episode_ids[position], model.search.data
    observations, actions = log.observations[start:stop], log.actions[start:stop]
    own = model.recogniser.find(observations, actions, episode)
    histories = (History.in_log(log, position, step) for step in range(stop - start))
    decisions = tuple(decide_apart(model, history, own, **options) for history in histories)
    advised = np.array([corpus.schema.action.encode(d.action) for d in decisions])
    differs = log.acted[start:stop] & ~corpus.schema.action.agree(corpus.actions, advised, actions)
    return EpisodeReview(episode, decisions, tuple(np.flatnonzero(differs).tolist()))

"""How much each episode and each step counts, and what is left of a step that is dropped."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId, checked_step, whole_name
from abc_control.method.model import Model
from abc_control.method.rows import Row
from abc_control.solvers.arrays import Bools, Floats

Part = EpisodeId | tuple[EpisodeId, int] | Row
"""An episode, or one of its steps."""
_WEIGHTS = 1e-6, 1e6  # further apart, a light row vanishes in the rounding of a heavy one's sum


def weights_of(model: Model, weights: Mapping[Any, float]) -> tuple[Floats, Floats]:
    """(n_episodes,) and (n_rows,) the model's weights, with these in their place."""
    data, episodes = model.search.data, model.episode_weights.copy()
    steps = np.ones(len(data)) if model.step_weights is None else model.step_weights.copy()
    positions = {name: position for position, name in enumerate(data.episode_ids)}
    for part, weight in weights.items():
        part = (part.episode, part.step) if isinstance(part, Row) else part
        name, step = part if isinstance(part, tuple) and len(part) == 2 else (part, None)
        title = f"episode {name!r}" + ("" if step is None else f", step {step!r}")
        if not (isinstance(weight, Real) and (weight == 0 or _WEIGHTS[0] <= weight <= _WEIGHTS[1])):
            raise InputError(
                f"the weight of {title} is {weight!r}; "
                f"it must be 0, or from {_WEIGHTS[0]:g} to {_WEIGHTS[1]:g}."
            )
        if name is None or isinstance(name, bool | np.bool_):
            raise InputError(f"{name!r} is not an episode id; list ids, not flags.")
        position = positions[name] if name in positions else data.find_episode(name)
        if isinstance(part, tuple):
            start, stop = data.starts[position : position + 2]
            row = start + checked_step(-1 if step is None else step, stop - start)
            if weight and not steps[row]:
                raise InputError(f"{title} was dropped, with its reward. Edit the earlier model.")
            steps[row] = weight
            continue
        episodes[position] = weight
        whole = whole_name(data.episode_ids[position]) == str(data.episode_ids[position])
        while whole and data.continued[position]:  # its id stands for its later parts too
            position += 1
            episodes[position] = weights.get(data.episode_ids[position], weight) if weight else 0.0
    return episodes, steps


def without_steps(data: Dataset, dropped: Bools) -> Dataset:
    """They stay as history, but are no cases, and their rewards are no longer known.

    Earlier rows' returns count the episode's mean reward in their place. If the last step goes, how
    the episode ended goes with it, as if only its recording had stopped.
    """
    if not dropped.any():
        return data
    unpaid = dropped if data.unpaid is None else dropped | data.unpaid
    known = ~unpaid & ~data.last

    def filled(paid: Floats) -> Floats:
        sums, counts = (np.bincount(data.episodes, part) for part in (paid * known, known))
        typical = (sums + sums.sum() / max(counts.sum(), 1)) / (counts + 1)
        return np.where(dropped, typical[data.episodes], paid)

    parts = data.components
    return replace(
        data,
        unpaid=unpaid,
        harms=None if data.harms is None else np.where(dropped[:, None], np.nan, data.harms),
        rewards=None if data.rewards is None else filled(data.rewards),
        components=None if parts is None else np.column_stack([filled(one) for one in parts.T]),
        terminal=data.terminal & ~(dropped[data.last] & (np.diff(data.starts) > 1)),
    )

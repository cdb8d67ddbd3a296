"""What followed each row of a log: the next observation, the reward, and whether it ended."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry per row. A closing row, which has no action, is what followed the one before.

    Attributes:
        following: (n_rows, n_features) the next observation as stored; NaN where there is none.
        rewards: 0 in a log without them.
        final: Whether no decision follows in the log.
        ends: Whether none follows because the episode really ended.
        onward: Whether the row has an action, and its episode went on to a logged observation.
    """

    following: Floats
    rewards: Floats
    final: Bools
    ends: Bools
    onward: Bools

    @classmethod
    def of(cls, log: Dataset) -> Self:
        idle = np.isnan(log.actions).any(axis=1)
        closed = np.roll(log.last & idle, -1) & ~log.last
        final, seen = log.last | closed, ~log.last
        ends, following = final & log.terminal[log.episodes], np.roll(log.observations, -1, axis=0)
        following[log.last] = np.nan if log.final_observations is None else log.final_observations
        seen[log.last] = ~np.isnan(following[log.last]).all(axis=1)
        following[ends] = np.nan
        rewards = np.zeros(len(log)) if log.rewards is None else log.rewards
        rewards = rewards + closed * np.roll(rewards, -1)
        return cls(following, rewards, final, ends, seen & ~ends & ~idle)

    def changing(self, log: Dataset) -> Bools:
        """(n_features,) whether each ever changes within an episode."""
        present, following = log.observations[self.onward], self.following[self.onward]
        return np.any((present != following) & ~(np.isnan(present) & np.isnan(following)), axis=0)

    def settled(self, log: Dataset) -> Bools:
        """(n_rows,) the decisions whose result is logged: a next observation, or a real end."""
        return (self.onward | self.ends) & log.acted

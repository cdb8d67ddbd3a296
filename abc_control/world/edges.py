"""Charge for harm that the log has never seen.

A model may foresee that a reading will leave the logged range, but it has no reward to learn from
there, and gives the mildest that it knows. So each step beyond an edge of the range costs.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from abc_control.common.constants import AT_EDGE, EDGE_COST, EDGE_TAIL, NEAR_EDGE, SURE
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats
from abc_control.world.layout import Layout
from abc_control.world.memory import tensor
from abc_control.world.transitions import Transitions


class Edges(NamedTuple):
    """Of the numbers that actions can move. There is none where rewards rise all the way to it.

    Attributes:
        low, high: (n_inputs,) infinite where there is none.
    """

    low: Tensor
    high: Tensor
    cost: float

    @classmethod
    def of(cls, layout: Layout, data: Dataset, movable: Bools) -> Self:
        scaler, after = layout.scaler, Transitions.of(data)
        rewards, edges = after.rewards[after.onward], np.full((2, len(scaler.sources)), np.inf)
        following = (after.following[after.onward] - scaler.mean) / scaler.scale
        for feature, column in zip(layout.numbers, layout.columns, strict=True):
            known = ~np.isnan(following[:, feature])
            for side, sign in enumerate((-1, 1) * bool(movable[feature])):
                readings = sign * following[known, feature]
                if not _rewards_rise(readings, rewards[known]):
                    edges[side, column] = np.quantile(readings, 1 - EDGE_TAIL)
        # A missing number's input is 0, which must lie within.
        low, high = edges.clip(0) * [[-1], [1]]
        return cls(tensor(low), tensor(high), EDGE_COST * float(after.rewards.std()))

    def charges(self, histories: Tensor) -> Tensor:
        """(n,) for the present of each history."""
        present = histories[..., : len(self.low)]
        beyond = (present - present.clamp(self.low, self.high)).abs().sum(-1)
        return self.cost * beyond.clamp(max=1.0)


def _rewards_rise(readings: Floats, rewards: Floats) -> bool:
    """Whether they are surely high at the highest readings, and do not turn down at the very last.

    A log of too little insulin has its best rewards at low glucose, just before the harm begins.
    """
    near, last = (
        rewards[readings >= np.quantile(readings, 1 - share)] for share in (NEAR_EDGE, AT_EDGE)
    )
    high = near.mean() - rewards.mean() > SURE * near.std() / np.sqrt(len(near))
    return bool(high and near.mean() - last.mean() <= last.std() / np.sqrt(len(last)))

"""The world model's networks: from a history and an action to the next step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from abc_control.encoder.ensemble import Ensemble
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.layout import Layout
from abc_control.world.memory import Memory, tensor


def by_members(network: Ensemble, inputs: Tensor) -> Tensor:
    """Give each member an equal run of the (n, n_inputs) rows, in order."""
    return network(inputs.unflatten(0, (N_MEMBERS, -1))).flatten(0, 1)


def paying(memory: Memory, histories: Tensor, actions: Tensor, following: Tensor | None) -> Tensor:
    """What the network for rewards reads.

    Args:
        following: (n, n_inputs) the next observations; None if the episodes end.
    """
    read = tensor(memory.paying)
    ended = torch.full_like(actions[:, :1], 2.0 * (following is None))
    after = histories[:, : memory.n_inputs] if following is None else following
    parts = histories.index_select(1, read), after, memory.flags(after), ended, actions
    return torch.cat(parts, 1)


class Changes(NamedTuple):
    """Predicts the numbers' changes: by ridge regression, and a network for what that leaves.

    Attributes:
        slopes, offsets: Of each member's regression.
        scale: (n_numbers,) of the network's outputs; 0 where they did not help.
    """

    slopes: Tensor
    offsets: Tensor
    network: Ensemble
    scale: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.unflatten(0, (N_MEMBERS, -1))
        linear = torch.baddbmm(self.offsets, inputs, self.slopes)
        return torch.addcmul(linear, self.network(inputs), self.scale).flatten(0, 1)


class Rewards(NamedTuple):
    """Predicts a reward from ``paying``, within the logged range."""

    network: Ensemble
    mean: float
    scale: float
    low: float
    high: float

    def __call__(self, inputs: Tensor) -> Tensor:
        outputs = by_members(self.network, inputs)[:, 0]
        return (self.mean + self.scale * outputs).clamp(self.low, self.high)


class Harms(NamedTuple):
    """Predicts each harm from ``paying``, as a share of the (n_harms,) greatest in the log."""

    network: Ensemble
    greatest: Tensor

    def by_own(self, inputs: Tensor) -> Tensor:
        """(n, n_harms) by each row's own member."""
        return self.greatest * by_members(self.network, inputs).sigmoid()

    def by_all(self, inputs: Tensor) -> Tensor:
        """(n, n_members, n_harms) by every member."""
        outputs = self.network(inputs.expand(N_MEMBERS, -1, -1))
        return self.greatest * outputs.transpose(0, 1).sigmoid()


@dataclass(frozen=True, eq=False)
class Networks:
    """Four members, each of which trained outside one fold of the log.

    Its methods take rows in four equal runs, one for each member. Their ``inputs`` are a
    ``Memory``'s history and then the action. A part is None if the log gives it nothing to predict.
    """

    memory: Memory
    layout: Layout
    changes: Changes | None
    codes: Ensemble | None
    ends: Ensemble | None
    rewards: Rewards
    harms: Harms | None = None

    def next_changes(self, inputs: Tensor) -> Tensor:
        """(n, n_numbers) of the numbers' inputs."""
        return inputs[:, :0] if self.changes is None else self.changes(inputs)

    def next_levels(self, inputs: Tensor) -> Tensor:
        """(n, n_codes, most levels) the chance of each."""
        if self.codes is None:
            return inputs[:, :0, None]
        logits = by_members(self.codes, inputs).unflatten(1, self._absent.shape)
        return (logits + self._absent).softmax(2)

    def going(self, inputs: Tensor) -> Tensor:
        """(n,) the chance that the episode goes on."""
        if self.ends is None:
            return torch.ones(len(inputs))
        return torch.sigmoid(-by_members(self.ends, inputs)[:, 0])

    @cached_property
    def _absent(self) -> Tensor:
        return absent_levels(self.layout)


def absent_levels(layout: Layout) -> Tensor:
    """What rules out, when it is added to the logits, the levels that are only padding."""
    return tensor(-1e4 * np.isinf(layout.levels))

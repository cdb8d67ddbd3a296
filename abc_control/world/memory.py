"""What a world model reads of a history, and how one more step changes that.

It is one row of numbers, in this order:

    the present | the step number | the last few steps | flags for codes | running means of steps

A step is an earlier token of a window: its innovation and its action. The running means are a long
memory that costs nothing in training. All that comes before them, a planned belief reads too.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abc_control.corpus.dataset import Dataset
from abc_control.encoder._input_kernel import clock
from abc_control.encoder.codes import FLAG_SIZE, cuts_of
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import (
    Windows,
    last_step_of,
    longest_history,
    step_width,
    without_candidate,
)
from abc_control.solvers.arrays import Bools, Floats, Ints

_RATES = 1 / 4, 1 / 12  # at which the running means forget
_SPAN = 60  # steps, after which they have forgotten all but half a percent
_WIDE = 64  # inputs a step; a wider log gets no running means
_CHUNK = 1024
_ACTION, _OTHER = -1, -2  # sources of entries that hold no feature


def tensor(array: Any) -> Tensor:
    """Whole numbers stay whole, to serve as indices."""
    array = np.asarray(array)
    return torch.from_numpy(array.astype(np.int64 if array.dtype.kind == "i" else np.float32))


class Memory:
    """Fitted to a log.

    Args:
        history: How many steps it holds one by one, with the present; None for the default.

    Attributes:
        coded, cuts: The ``cuts_of`` the log.
        sizes: Of the five parts.
    """

    def __init__(self, data: Dataset, scaler: Scaler, history: int | None) -> None:
        longest, self.scaler = int(np.diff(data.starts).max()), scaler
        self.history = history or min(longest_history(data, scaler.flags), longest)
        self.last_step, self.n_inputs = last_step_of(data), len(scaler.sources)
        self.coded, self.cuts = cuts_of(scaler, scaler.observations(data.observations))
        remembers = 1 < self.history < longest and step_width(data, scaler.flags) <= _WIDE
        self._rates = np.array(_RATES if remembers else ())
        self._gains = np.sqrt(1 - (1 - self._rates) ** 2)  # keep the variance of unrelated steps
        self.width = self.n_inputs + len(scaler.action_mean) + 2
        lags, means = (self.history - 1) * self.width, len(self._rates) * self.width
        self.sizes = [self.n_inputs, 1, lags, len(self.cuts), means]

    def read(self, log: Dataset, rows: Ints) -> Tensor:
        """(n, size) the histories that end at these rows."""
        span = max(self.history, _SPAN if len(self._rates) else 1)
        logged = log.observations, log.actions, log.steps
        every = Windows(self.scaler, span, False, *logged, self.last_step)
        mixing = self._gains[:, None] * (1 - self._rates[:, None]) ** np.arange(span - 1)

        def chunk(rows: Ints) -> Tensor:
            windows = every.at(rows)
            recent = tensor(without_candidate(windows[:, : self.history], self.n_inputs))
            means = tensor(mixing @ windows[:, 1:]).flatten(1)
            return torch.cat([recent, self.flags(recent[:, : self.n_inputs]), means], 1)

        return torch.cat([chunk(part) for part in np.array_split(rows, len(rows) // _CHUNK + 1)])

    def actions(self, stored: Floats) -> Tensor:
        return tensor(self.scaler.actions(stored)[:, :-1])

    def last_actions(self, histories: Tensor) -> Tensor:
        """Of histories that hold an earlier step."""
        return histories.split(self.sizes, 1)[2][:, self.n_inputs : self.width - 2]

    def stored(self, actions: Tensor) -> Floats:
        """The inverse of :meth:`actions`."""
        numbers = self.scaler.action_mean + self.scaler.action_scale * actions.detach().numpy()
        discrete = self.scaler.schema.action.discrete
        return numbers.argmax(axis=1, keepdims=True).astype(float) if discrete else numbers

    def flags(self, present: Tensor) -> Tensor:
        coded, cuts = self._tensors[:2]
        return FLAG_SIZE * (present.detach().index_select(1, coded) > cuts)

    def after(self, histories: Tensor, actions: Tensor, following: Tensor, steps: Ints) -> Tensor:
        """The histories at these step numbers, after scaled actions led to ``following`` inputs."""
        present, _, lags, _, means = histories.split(self.sizes, 1)
        slopes, offsets, scale, kept, gains = self._tensors[2:]
        numbers = clock(steps, self.last_step) if self.last_step else np.zeros(len(steps))
        parts = [following, tensor(numbers[:, None]), lags, self.flags(following), means]
        if self.history > 1:
            innovations = (following - torch.addmm(offsets, present, slopes)) / scale
            step = torch.cat([innovations, actions, torch.zeros(len(steps), 2)], 1)
            parts[2] = torch.cat([step, lags[:, : -self.width]], 1)
        if len(self._rates):
            parts[4] = torch.addcmul(means * kept, step.repeat(1, len(self._rates)), gains)
        return torch.cat(parts, 1)

    def about(self, features: Bools, actions: bool = False) -> Bools:
        """(size,) the entries that hold one of these features, or if asked an action."""
        return np.append(features, [False, actions])[self._sources]

    @cached_property
    def past(self) -> Bools:
        """(size,) the entries that hold earlier steps."""
        return np.repeat([False, False, True, False, True], self.sizes)

    @cached_property
    def n_recent(self) -> int:
        """How many entries come before the running means."""
        return sum(self.sizes[:-1])

    @cached_property
    def paying(self) -> Ints:
        """The entries that a reward may depend on: the present, and the last few actions.

        Given the whole history, a planner would find false rewards in it.
        """
        return np.flatnonzero((~self.past | (self._sources == _ACTION))[: self.n_recent])

    @cached_property
    def _sources(self) -> Ints:
        own = self.scaler.sources
        step = np.r_[own, np.full(self.width - len(own) - 2, _ACTION), _OTHER, _OTHER]
        lags, means = np.tile(step, self.history - 1), np.tile(step, len(self._rates))
        return np.r_[own, _OTHER, lags, own[self.coded], means]

    @cached_property
    def _tensors(self) -> list[Tensor]:
        scaler, kept, gains = self.scaler, 1 - self._rates, self._gains
        slopes = np.eye(self.n_inputs) + scaler.transition[:-1]
        arrays = self.coded, self.cuts, slopes, scaler.transition[-1], scaler.innovation_scale
        return [*map(tensor, (*arrays, kept.repeat(self.width), gains.repeat(self.width)))]

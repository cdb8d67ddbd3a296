"""The encoder's input: a window of one episode's most recent steps.

A batch of windows has shape (n, history, n_inputs + n_action_inputs + 2). Token 0 is the present
and token k is k steps earlier. Each token is

    [observation | action | action is unknown | before the episode began]

The present token holds the candidate action, or none for the history alone. In an earlier token
the observation is replaced by that step's innovation, unless the windows are ``raw``: an earlier
observation mostly repeats the present one, while its innovation shows how the system responded.
The present is never before the episode began, so its last entry can hold the step number.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder import _input_kernel
from abc_control.encoder.labels import n_flags
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Bools, Floats, Ints

_WIDE = 600  # inputs a step


class Readings(NamedTuple):
    """All that decisions read of some histories.

    Attributes:
        windows: (n, history, width) without a candidate action.
        strange: (n,) whether ``Scaler.unfamiliar`` objects.
        presents: (n, n_features) the stored observations.
        steps: (n,) the step numbers.
        before, taken: The stored observations and actions one step earlier; NaN if unknown.
    """

    windows: Floats
    strange: Bools
    presents: Floats
    steps: Ints
    before: Floats
    taken: Floats

    def take(self, positions: Ints) -> "Readings":
        return Readings(*(field[positions] for field in self))  # type: ignore[arg-type]


class Windows:
    """Cuts windows out of consecutive rows.

    Args:
        scaler: The fitted scaling.
        history: Tokens in a window.
        raw: Whether earlier tokens hold observations instead of innovations.
        observations, actions: Stored rows, as in a Dataset.
        steps: (n_rows,) each row's position in its episode.
        last_step: The step number is given as a share of this, and at most 1. With 0 it is not.
    """

    def __init__(
        self,
        scaler: Scaler,
        history: int,
        raw: bool,
        observations: Floats,
        actions: Floats,
        steps: Ints,
        last_step: int = 0,
    ) -> None:
        self.scaler, self.history, self.raw = scaler, history, raw
        self._observations = np.ascontiguousarray(observations, float)
        self._actions = np.ascontiguousarray(actions, float)
        self._steps, self._last_step = steps, last_step

    @cached_property
    def inputs(self) -> Floats:
        """(n_rows, n_inputs) every row's scaled observation."""
        return self.scaler.observations(self._observations)

    def inputs_at(self, rows: Ints) -> Floats:
        return self.scaler.observations(self._observations[rows])

    def at(self, rows: Ints) -> Floats:
        """The windows that end at ``rows``, without a candidate action."""
        return self.read(rows).windows

    def read(self, rows: Ints) -> Readings:
        return self._cut(np.ascontiguousarray(rows), self._steps[rows])

    def logged(self, rows: Ints) -> Floats:
        """The windows that end at ``rows``, with the logged action as the candidate."""
        return with_actions(self.scaler, self.at(rows), self._actions[rows])

    def after(self, rows: Ints, following: Floats) -> Floats:
        """The windows one step after ``rows``, if the next inputs are ``following``."""
        windows = self.at(rows)
        if self.history > 1:
            windows[:, 2:] = windows[:, 1:-1].copy()
            windows[:, 1, :-1], windows[:, 1, -1] = self._earlier(rows, following), 0.0
        windows[:, 0, : following.shape[1]] = following
        if self._last_step:
            windows[:, 0, -1] = _input_kernel.clock(self._steps[rows] + 1, self._last_step)
        return windows

    def _cut(self, rows: Ints, steps: Ints) -> Readings:
        scaler, n = self.scaler, len(rows)
        width = len(scaler.sources) + len(scaler.action_mean) + 2
        tokens, strange = np.zeros((n * self.history, width)), np.zeros(n, bool)
        _input_kernel.cut(
            *scaler.feature_tables, *scaler.action_tables, scaler.regression, self.raw,
            self._observations, self._actions, rows, steps, float(self._last_step), tokens, strange,
        )  # fmt: skip
        windows = tokens.reshape(n, self.history, width)
        presents, before = (self._observations.take(at, 0, mode="clip") for at in (rows, rows - 1))
        taken = self._actions.take(rows - 1, 0, mode="clip")
        before[steps == 0], taken[steps == 0] = np.nan, np.nan
        return Readings(windows, strange, presents, steps, before, taken)

    def _earlier(self, rows: Ints, following: Floats) -> Floats:
        inputs = self.inputs_at(rows)
        seen = inputs if self.raw else self.scaler.innovations(inputs, following)
        return np.hstack([seen, self.scaler.actions(self._actions[rows])])


def step_width(data: Dataset, flags: Ints | None) -> int:
    """About how many inputs a token has: one for each number, flag and action."""
    action = data.schema.action
    return int(n_flags(data.schema, flags).clip(1).sum()) + action.n_labels + action.n_numbers


def longest_history(data: Dataset, flags: Ints | None) -> int:
    """How many steps a window holds at most, unless the user says."""
    return 4 if step_width(data, flags) <= _WIDE else 1


def last_step_of(data: Dataset) -> int:
    """The latest step at which an episode really ended.

    Without the step number as an input, a follow-up of fixed length would look like a hazard.
    """
    return int(np.diff(data.starts)[data.terminal].max(initial=1)) - 1


def with_actions(scaler: Scaler, windows: Floats, actions: Floats) -> Floats:
    """Write (n, width) stored actions into ``windows`` as their candidates, and return them."""
    windows[:, 0, len(scaler.sources) : -1] = scaler.actions(actions)
    return windows


def without_candidate(windows: Floats, n_inputs: int) -> Floats:
    """Each window as one row: the present's inputs, its step number, and the earlier tokens."""
    flat = windows.reshape(len(windows), windows.shape[1] * windows.shape[2])
    return np.concatenate([flat[:, :n_inputs], flat[:, windows.shape[2] - 1 :]], axis=1)


def latest(
    scaler: Scaler,
    history: int,
    raw: bool,
    observations: Floats,
    actions: Floats,
    steps: Ints | int,
    last_step: int = 0,
) -> Readings:
    """``Windows.read`` at the ends of (n, length, ...) histories, given each one's last step."""
    observations, actions = observations[:, -history - 1 :], actions[:, -history - 1 :]
    n, length, n_features = observations.shape
    numbers = np.empty(n, np.int64)
    # With no more rows to look back on, the episode began here.
    numbers[:] = np.minimum(steps, length - 1) if length < history else steps
    rows = observations.reshape(n * length, n_features), actions.reshape(n * length, -1), numbers
    ends = np.arange(length - 1, n * length, length)
    readings = Windows(scaler, history, raw, *rows, last_step)._cut(ends, numbers)
    if length == 1:
        readings.before[:], readings.taken[:] = np.nan, np.nan
    return readings

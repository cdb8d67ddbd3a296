"""The log's continuous actions as a linear feedback rule, such as a PI loop.

The nearest logged steps say what was done at such readings, but not how it was corrected when that
proved too little. Outside the log they are all at its edge, and would give one action for ever.
"""

import numpy as np

from abc_control.common.constants import LOOP_UNEXPLAINED
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Readings
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS = 20_000
_RIDGE = 1e-5  # for each row


class Feedback:
    """A ridge regression on the readings of two steps, and the action between them.

    A reading outside the logged range counts as the end of that range.

    Attributes:
        explains: Whether the log nearly follows it.
    """

    def __init__(self, data: Dataset, scaler: Scaler) -> None:
        self._data, self._scaler = data, scaler
        rows = np.flatnonzero(data.acted[1:] & data.acted[:-1] & ~data.last[:-1]) + 1
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        design, wanted = self._logged(rows), data.actions[rows] - scaler.action_mean
        gram = design.T @ design + (1 + _RIDGE * len(rows)) * np.eye(design.shape[1])
        self._slopes = np.linalg.solve(gram, design.T @ wanted)
        misses = wanted - design @ self._slopes
        self.explains = bool(np.sum(misses**2) < LOOP_UNEXPLAINED * np.sum(wanted**2))

    def at(self, readings: Readings) -> Floats:
        """(n, width) the rule's action, less the log's mean."""
        return self._design(readings.presents, readings.before, readings.taken) @ self._slopes

    def at_rows(self, rows: Ints) -> Floats:
        """The same at rows of the log. An episode's first row stands in for the one before it."""
        return self._logged(rows) @ self._slopes

    def _logged(self, rows: Ints) -> Floats:
        data = self._data
        earlier = np.maximum(rows - 1, data.starts[data.episodes_of(rows)])
        return self._design(
            data.observations[rows], data.observations[earlier], data.actions[earlier]
        )

    def _design(self, presents: Floats, before: Floats, taken: Floats) -> Floats:
        scaler, numeric = self._scaler, self._scaler.numeric
        both = np.vstack([presents, before])
        both[:, numeric] = both[:, numeric].clip(scaler.low[numeric], scaler.high[numeric])
        inputs, earlier = np.vsplit(scaler.observations(both), 2)
        return np.hstack([inputs, earlier, scaler.actions(taken)[:, :-1]])

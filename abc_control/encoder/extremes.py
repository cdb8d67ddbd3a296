"""How far the log goes in one reading, given the others.

A heart rate of 0 is below the log. But the log's lowest heart rates are those of the well, so the
lowest of all would make a breathless patient look well too.
"""

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Bools, Floats, Ints

_MOST_ROWS, _MOST_OTHERS = 5000, 64
_TAIL = 0.001  # of the rows, too few to have taught a network anything


class Extremes:
    """Regresses unfamiliar numbers on the familiar inputs of these features."""

    def __init__(self, data: Dataset, scaler: Scaler, features: Ints) -> None:
        self._inputs = scaler.observations(data.observations[:: len(data) // _MOST_ROWS + 1])
        self._others = np.flatnonzero(np.isin(scaler.sources, features))[:_MOST_OTHERS]

    def within(self, inputs: Floats, wild: Bools) -> Floats:
        """(n, n_inputs) with the same ``wild`` numbers no further out than the log's go."""
        places = np.flatnonzero(wild)
        others, wanted = np.setdiff1d(self._others, places), self._inputs[:, places]
        design = np.column_stack([self._inputs[:, others], np.ones(len(wanted))])
        slopes = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ wanted)
        misses, expected = wanted - design @ slopes, inputs[:, others] @ slopes[:-1] + slopes[-1]
        ends, inputs = np.quantile(misses, [_TAIL, 1 - _TAIL], axis=0), inputs.copy()
        inputs[:, places] = inputs[:, places].clip(expected + ends[0], expected + ends[1])
        return inputs

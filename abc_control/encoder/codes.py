"""Flags for numbers that are really codes, such as 0, 1 and 2 for low, normal and high.

A small network learns a rule on codes far better from a flag for each step between their levels.
"""

import numpy as np

from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Floats, Ints

MOST_LEVELS = 8
"""A number with no more values than this is a code."""
FLAG_SIZE = 2.0
"""The input of a flag that is set."""
_LEAST_ROWS = 20  # a rarer level teaches nothing, and a stored cut could give it away


def cuts_of(scaler: Scaler, inputs: Floats) -> tuple[Ints, Floats]:
    """For each flag: which of a log's (n_rows, n_inputs) inputs it reads, and what it must pass."""
    columns, cuts = [], []
    for column, feature in enumerate(scaler.numeric):
        every, counts = np.unique(inputs[:, column], return_counts=True)
        levels = every[counts >= _LEAST_ROWS]
        if len(levels) > 2 and len(every) <= MOST_LEVELS + scaler.gaps[feature]:
            columns += [column] * (len(levels) - 1)
            cuts += [*(levels[1:] + levels[:-1]) / 2]
    return np.array(columns, np.int64), np.array(cuts, float)

"""How sure a mean over a log's rows is, and how to draw rows by their weights."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints


def copies(weights: Floats, total: float, rng: np.random.Generator) -> Ints:
    """How often to take each, for about this total: its share, rounded up or down at random."""
    marks = np.floor(np.cumsum(weights) * total / weights.sum() + rng.random())
    return np.diff(marks, prepend=0).astype(np.int64)


def standard_error(values: Floats, episodes: Ints) -> Floats:
    """Of the mean along the first axis.

    It is taken over episodes, whose rows are not independent, or over rows if there are under 5.
    """
    _, groups = np.unique(episodes, return_inverse=True)
    if groups.max() < 4:
        groups = np.arange(len(values))
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values - values.mean(axis=0))
    return np.sqrt(np.sum(sums**2, axis=0)) / len(values)

"""How sure a mean over a log's rows is."""

import numpy as np

from abc_control.solvers.arrays import Floats, Ints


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

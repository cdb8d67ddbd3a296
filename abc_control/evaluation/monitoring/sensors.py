"""Notice a reading that has frozen, gone missing or left the range of the model's log."""

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.labels import UNSEEN
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Bools, Floats, Ints

_LEAST_RUN, _TIMES = 20, 3


def outside(scaler: Scaler, observations: Floats, margin: float = 0.0) -> Bools:
    """(n_rows, n_features) numbers beyond the logged range, and labels that the log lacks."""
    reach = margin * (scaler.high - scaler.low) + 1e-6 * np.abs(scaler.mean)
    found = (observations < scaler.low - reach) | (observations > scaler.high + reach)
    numeric = np.isin(np.arange(len(reach)), scaler.numeric)
    return np.where(numeric, found, observations == UNSEEN)


def longest_runs(corpus: Dataset) -> Floats:
    """(n_features,) for how many rows each cell of the corpus has repeated at most.

    Runs go on across episodes, since short ones could not show a dead sensor. A feature that is
    fixed within each episode is no sensor, and has no limit.
    """
    within, longest = corpus.steps > 0, []
    for runs in map(_runs, corpus.observations.T):
        longest.append(runs.max() if not within.any() or (runs[within] == 1).any() else np.inf)
    return np.array(longest, float)


def patience(longest: Floats) -> Floats:
    """The runs beyond which a cell is stuck."""
    return np.maximum(_TIMES * longest, _LEAST_RUN)


def runs_in(observations: Floats) -> Ints:
    """(n_rows, n_features) how many rows, up to each, have had its value."""
    return np.array([_runs(cells) for cells in observations.T]).reshape(-1, len(observations)).T


def _runs(cells: Floats) -> Ints:
    """How many rows, up to each, have had its value. Empty cells are one value."""
    cells, rows = np.nan_to_num(cells, nan=np.inf), np.arange(len(cells))
    starts = np.append(True, cells[1:] != cells[:-1])
    return rows + 1 - np.maximum.accumulate(np.where(starts, rows, 0))

"""Part a log's episodes, so that what is learned from some can be checked on others."""

import numpy as np

from abc_control.common.constants import LEAST_CLUSTERS
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Ints
from abc_control.solvers.perceptrons import N_MEMBERS

_N_STRETCHES = 20
_MOST_TRAINED = 60_000  # rows; the networks' batches would hardly reach any more


def hold_out(data: Dataset, share: float, rng: np.random.Generator) -> Bools:
    """(n_rows,) True for held-out rows. Both parts have rows with an action."""
    units = _independent_units(data)
    usable = _used(units, data)
    return np.isin(units, rng.permutation(usable)[: max(1, round(share * len(usable)))])


def folds_of(data: Dataset, rng: np.random.Generator) -> Ints:
    """(n_rows,) the folds of cross-fitted networks; -1 for rows that a large log can spare."""
    units = _independent_units(data)
    order = rng.permutation(_used(units, data))
    before = np.append(0, np.cumsum(np.bincount(units)[order])[:-1])
    order = order[(before < _MOST_TRAINED) | (np.arange(len(order)) < N_MEMBERS)]
    folds = np.full(units.max() + 1, -1)
    folds[order] = np.arange(len(order)) % N_MEMBERS
    return folds[units]


def sample_of(rows: Bools, most: int, seed: int) -> Ints:
    """Ascending: at most so many of the rows that are True, at random."""
    return np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(rows))[:most])


def own_rows(data: Dataset, rows: Ints) -> Ints:
    """(n, 2) each row's episode, or its stretch of a log with few: what must not predict it."""
    units = units_of(data)
    return np.column_stack(
        [np.searchsorted(units, units[rows], side) for side in ("left", "right")]
    )


def units_of(data: Dataset) -> Ints:
    """(n_rows,) ascending: each row's episode, or its stretch of a log with few."""
    if len(_used(data.episodes, data)) >= LEAST_CLUSTERS:
        return data.episodes
    return (np.cumsum(data.acted) - 1).clip(0) * _N_STRETCHES // data.acted.sum()


def parts_of(data: Dataset, n_parts: int, rng: np.random.Generator) -> Ints:
    """(n_rows,) equal numbers of whole episodes, or of clusters if the log has them."""
    units = data.episodes if data.clusters is None else _independent_units(data)
    return (rng.permutation(units.max() + 1) % n_parts)[units]


def _independent_units(data: Dataset) -> Ints:
    """(n_rows,) from 0: its clusters, if they are enough to part."""
    if data.clusters is not None:
        members = np.unique(data.clusters, return_inverse=True)[1]
        if len(_used(members, data)) >= LEAST_CLUSTERS:
            return members
    return units_of(data)


def _used(units: Ints, data: Dataset) -> Ints:
    """Those that have a row with an action."""
    return np.flatnonzero(np.bincount(units, data.acted))

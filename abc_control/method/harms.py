"""What a fit found of each harm, and how a log's harms are counted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abc_control.common.text import show
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats
from abc_control.solvers.statistics import standard_error

_LEAST_CLUSTERS = 30  # with fewer episodes, stretches of the log stand in


@dataclass(frozen=True)
class HarmLimit:
    """One harm, as the fit left it. Its rates are means over the steps at which it is known.

    Attributes:
        name: The user's.
        limit: The highest rate that is allowed.
        logged: The rate in the model's own log.
        price: The reward that a decision gives up to avoid one unit of it.
        estimate: The rate that the fit expects of the controller.
        error: The standard error of that.
        event: Whether it either happens or does not, so that its rates are shares.
    """

    name: str
    limit: float
    logged: float
    price: float = 0.0
    estimate: float = 0.0
    error: float = 0.0
    event: bool = True


def show_rate(rate: float | None, event: bool, digits: int = 3) -> str:
    return f"{show(100 * rate, digits)}%" if event and rate is not None else show(rate, digits)


def amounts_of(log: Dataset) -> Floats:
    """(n_rows, n_harms) with 0 where one is not known."""
    assert log.harms is not None
    return np.nan_to_num(log.harms) * log.acted[:, None]


def exposures_of(log: Dataset) -> Floats:
    """(n_rows, n_harms) 1 where a row counts towards a harm's rate."""
    assert log.harms is not None
    return (~np.isnan(log.harms) & log.acted[:, None]).astype(float)


def rates_of(log: Dataset) -> Floats:
    """(n_harms,) NaN for one that is never known."""
    weights = np.ones(len(log)) if log.weights is None else log.weights
    with np.errstate(invalid="ignore"):
        return weights @ amounts_of(log) / (weights @ exposures_of(log))


def rate_errors(log: Dataset) -> Floats:
    """(n_harms,) the standard errors of those."""
    weights = np.ones((len(log), 1)) if log.weights is None else log.weights[:, None]
    exposures = weights * exposures_of(log)
    excess = weights * amounts_of(log) - rates_of(log) * exposures
    clusters = log.clusters_of(np.arange(len(log)))
    if len(np.unique(clusters)) < _LEAST_CLUSTERS:
        clusters = np.arange(len(log)) * _LEAST_CLUSTERS // len(log)
    return standard_error(excess, clusters) / exposures.mean(axis=0)


def are_events(log: Dataset) -> Bools:
    """(n_harms,) whether each either happens or does not, so that its rate is a share."""
    return np.logical_and.reduce(np.isin(amounts_of(log), (0, 1)))


def counts_once(log: Dataset) -> Bools:
    """(n_harms,) whether each is known at most once in an episode, and so is a rate of those."""
    return np.add.reduceat(exposures_of(log), log.starts[:-1]).max(axis=0) <= 1


def priced(log: Dataset, prices: Floats) -> Dataset:
    """With each harm taken off the rewards, at its price."""
    assert log.rewards is not None
    return replace(log, rewards=log.rewards - amounts_of(log) @ prices) if prices.any() else log

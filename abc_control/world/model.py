"""Fit a world model to a log."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import in_reward_units, stretches
from abc_control.encoder.labels import label_flags
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.torch_tools import one_thread
from abc_control.method import large_logs, splits
from abc_control.method.harms import priced
from abc_control.solvers.arrays import Bools, Floats, Ints, spans
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.solvers.statistics import copies
from abc_control.world import training
from abc_control.world.edges import Edges
from abc_control.world.influence import Influence
from abc_control.world.networks import Networks
from abc_control.world.transitions import Transitions

TEACHER, JUDGE = "world model", "referee's model"
"""A planner learns in the one, and is tried in the other, which has other folds and other luck."""
_MOST_ROWS = 40_000
_UNITS, _LONG = 20, 256  # a longer episode is cut if it holds over one of so many parts


@dataclass(frozen=True, eq=False)
class World:
    """Networks that predict the next step, and what a rollout needs beside them.

    Attributes:
        data: The log that it learned from, or a sample of a large one. Its rewards are in ``unit``.
        rows: Where those rows lie in the whole log.
        folds: For each of them, the member that never trained on it.
        movable: (n_features,) those that actions can move.
        prices: What each harm takes off the rewards, in ``unit``; None for nothing.
    """

    networks: Networks
    data: Dataset
    rows: Ints
    folds: Ints
    unit: float
    movable: Bools
    edges: Edges
    prices: Floats | None = None

    def priced(self, prices: Floats) -> World:
        """With each harm taken off the rewards, at a price in the log's units."""
        if not prices.any():
            return self
        return replace(self, data=priced(self.data, prices / self.unit), prices=prices / self.unit)

    @classmethod
    def fit(cls, log: Dataset, config: Config, role: str, progress: Progress) -> World:
        scaler, rows, data = Scaler.fit(log, label_flags(log, config)), np.arange(len(log)), log
        rng = np.random.default_rng([config.seed, role == JUDGE])
        seed = int(rng.integers(2**31))
        if log.weights is not None:
            data, rows = _by_weight(log, rng)
        elif len(log) > _MOST_ROWS:
            data, rows = large_logs.sample_of(log, np.zeros(len(log), bool), _MOST_ROWS, seed)
        (data, unit), folds = in_reward_units(data), folds_of(data, rng)
        config = replace(config, seed=seed)
        with one_thread():
            networks = training.train(data, scaler, folds, config, role, progress)
            influence = Influence(networks, data, folds)
            if config.history is None and networks.memory.history > 1 and not influence.remembers():
                # A past that tells nothing would only give every network more noise to learn.
                config, role = replace(config, history=1), f"{role}, no past"
                networks = training.train(data, scaler, folds, config, role, progress)
                influence = Influence(networks, data, folds)
            movable = influence.movable()
        edges = Edges.of(networks.layout, data, movable)
        return cls(networks, data, rows, folds, unit, movable, edges)


def _by_weight(log: Dataset, rng: np.random.Generator) -> tuple[Dataset, Ints]:
    """Each episode as often as its weight asks, and where it lies. Copies share a cluster."""
    assert log.weights is not None
    weights, lengths = log.weights[log.starts[:-1]], np.diff(log.starts)
    least = np.quantile(weights[weights > 0], 0.1)
    scale = min(1 / least, _MOST_ROWS / (weights @ lengths))
    drawn = np.arange(log.n_episodes).repeat(copies(weights, max(scale * weights.sum(), 2), rng))
    rows, data = (
        spans(log.starts[drawn], lengths[drawn]),
        stretches(log, log.starts[drawn], lengths[drawn]),
    )
    return replace(data, weights=None, clusters=log.clusters_of(rows)), rows


def folds_of(log: Dataset, rng: np.random.Generator) -> Ints:
    """(n_rows,) by episode, or by stretch of a long one. Each has its share of those that go on."""
    if log.clusters is not None and len(np.unique(log.clusters)) >= _UNITS:
        return splits.parts_of(log, N_MEMBERS, rng)
    onward = Transitions.of(log).onward
    n_rows = int(onward.sum())
    longest = max(n_rows // _UNITS, min(_LONG, n_rows // (2 * N_MEMBERS)), 1)
    units = np.cumsum(log.steps % longest == 0) - 1
    order = np.lexsort((rng.random(units[-1] + 1), np.bincount(units, onward) == 0))
    return (np.argsort(order) % N_MEMBERS)[units]

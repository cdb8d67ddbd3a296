"""Group a log's rows into cohorts of like ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.common.constants import COHORT_NEIGHBORS, LEAST_COHORT, LEAST_COHORTS, TRUST_MARGIN
from abc_control.config import Config
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import action_groups
from abc_control.method import splits
from abc_control.method.mean_effects import regress
from abc_control.method.model import Calibration
from abc_control.method.search import Search
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.kmeans import kmeans
from abc_control.solvers.threads import in_chunks

_MOST_CHECKED = 20_000


class UnplacedRows(NamedTuple):
    """What a training gives: an encoder whose belief is not yet laid out, and the rows' figures."""

    data: Dataset
    encoder: CohortEncoder
    config: Config
    folds: Ints
    values: Floats
    expected: Floats


class PlacedRows:
    """A log's rows as the networks see them, each by the member that did not train on it.

    Attributes:
        beliefs, situations: (n_rows, belief_dim) with each row's action, and without.
        asked: Like ``beliefs``, by the members' mean: where a decision would put each row.
        advantages: (n_rows,) of each row's action, by the networks.
        folds, values, expected: As a ``Model``'s.
    """

    def __init__(
        self,
        data: Dataset,
        encoder: CohortEncoder,
        config: Config,
        folds: Ints,
        values: Floats,
        expected: Floats,
    ) -> None:
        self.data, self.encoder, self.config = data, encoder, config
        self.folds, self.values, self.expected = folds, values, expected
        every = encoder.windows(data.observations, data.actions, data.steps)

        def read(rows: Ints) -> Floats:
            windows, own = every.at(rows), folds[rows]
            beliefs = encoder.beliefs_with(windows, np.arange(len(rows)), data.actions[rows], own)
            asked = encoder.beliefs_with(windows, np.arange(len(rows)), data.actions[rows])
            return np.column_stack([beliefs, asked, encoder.beliefs(windows)])

        figures = in_chunks(read, np.arange(len(data)))
        self.beliefs, self.asked, self.situations = (part.copy() for part in np.hsplit(figures, 3))
        self.groups, self.n_groups = action_groups(data, data.actions)
        self.advantages = self.beliefs[:, 0] * encoder.weights["advantage_scale"]
        self.n_neighbors = min(COHORT_NEIGHBORS, config.n_neighbors)

    def cohorts(self, counts: Floats, size: int, labels: Ints | None = None) -> Search:
        """Group the rows whose count is positive, by k-means within each action.

        A rare action has smaller cohorts, by the square root of its rows, or a few would have to
        stand for all its uses.

        Args:
            labels: (n_rows,) cohorts that rows already belong to, and stay in; -1 for none.
        """
        labels = np.full(len(counts), -1) if labels is None else labels.copy()
        rng, n_rows = np.random.default_rng(self.config.seed), np.bincount(self.groups, counts > 0)
        common = n_rows @ n_rows / n_rows.sum()
        for group in np.unique(self.groups[(labels < 0) & (counts > 0)]):
            mine = (self.groups == group) & (counts > 0)
            new, old = np.flatnonzero(mine & (labels < 0)), np.flatnonzero(mine & (labels >= 0))
            names, members = np.unique(labels[old], return_inverse=True)
            fixed = np.zeros((len(names), self.beliefs.shape[1]))
            np.add.at(fixed, members, self.beliefs[old] / np.bincount(members)[members, None])
            each = max(size * math.sqrt(n_rows[group] / common), 1.0)
            n_more = max(round(len(new) / each), 0 if len(old) else 1)
            names = np.append(names, labels.max() + 1 + np.arange(n_more))
            labels[new] = names[kmeans(self.beliefs[new], n_more, fixed, rng)]
        cases = Cases.of(labels, self.beliefs, self.situations, self.groups, self.n_groups, counts)
        return Search(self.data, self.encoder, cases.with_radii(self.asked), self.config)

    def predicted(self, search: Search, rows: Ints, outcomes: Floats) -> Floats:
        """Some rows' outcomes, from cohorts without their own episodes."""
        skip = splits.own_rows(self.data, rows)
        hull = search.decompose(self.beliefs[rows], self.groups[rows], skip, self.n_neighbors)
        return search.cases.blend(hull, skip, search.cases.running_sums(outcomes))

    def calibration(self, search: Search, size: int) -> Calibration:
        rows = splits.sample_of(self.data.acted, _MOST_CHECKED, self.config.seed)
        asked = self.asked[rows], self.groups[rows], splits.own_rows(self.data, rows)
        residuals = search.decompose(*asked, self.n_neighbors).residuals
        errors = self.predicted(search, rows, self.values) - self.values[rows]
        returns = self.values + self.expected
        scale = float(returns.std() or np.abs(returns).max() or 1.0)
        noise = float(np.sqrt(np.mean(errors**2)))
        return Calibration(np.sort(residuals), 0.0, noise, scale, self.n_neighbors, size)

    def trust(self, search: Search, outcomes: Floats) -> float:
        """How much of what the networks miss in a cohort's outcomes recurs in other episodes.

        What recurs just as well under another action is no effect, and does not count.
        """
        rows = splits.sample_of(self.data.acted, _MOST_CHECKED, self.config.seed)
        missed = outcomes - self.advantages
        blends = self.predicted(search, rows, missed)
        if not blends.any():
            return 1.0
        weights, clusters = self.data.counts[rows], self.data.clusters_of(rows)
        terms = np.column_stack([blends, self._under_another_action(search, rows, missed)])
        slopes = regress(missed[rows], terms, np.empty((len(rows), 0)), weights, clusters)
        (slope,), (error,) = slopes.contrasts(np.array([[1.0, -1.0]]))
        return float(np.clip(slope - TRUST_MARGIN * error, 0, 1))

    def _under_another_action(self, search: Search, rows: Ints, outcomes: Floats) -> Floats:
        """As ``predicted``, with an action drawn from the other discrete ones; or else 0."""
        data, n_actions = self.data, self.data.schema.action.n_labels
        if n_actions < 2:
            return np.zeros(len(rows))
        shifts = np.random.default_rng(self.config.seed).integers(1, n_actions, (len(rows), 1))
        others, skip = (data.actions[rows] + shifts) % n_actions, splits.own_rows(data, rows)
        windows = self.encoder.windows(data.observations, data.actions, data.steps).at(rows)
        beliefs = self.encoder.beliefs_with(windows, np.arange(len(rows)), others, self.folds[rows])
        hull = search.decompose(beliefs, others[:, 0].astype(np.int64), skip, self.n_neighbors)
        return np.nan_to_num(search.cases.blend(hull, skip, search.cases.running_sums(outcomes)))


def shrunk(outcomes: Floats, advantages: Floats, trust: float) -> Floats:
    """The networks' advantages, moved by that share towards the rows' own outcomes."""
    return advantages + trust * (outcomes - advantages)


def cohort_size(counts: Floats, most: int) -> int:
    """A small log has smaller cohorts, or they could not be alike."""
    return int(np.clip(np.count_nonzero(counts) // LEAST_COHORTS, LEAST_COHORT, most))

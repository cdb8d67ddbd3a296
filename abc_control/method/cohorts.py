"""The response belief's corpus: cohorts of like rows, valued by observed less expected."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import action_groups
from abc_control.encoder.response import ResponseEncoder
from abc_control.encoder.returns import Returns
from abc_control.method import splits
from abc_control.method.effects import effect_of
from abc_control.method.model import Calibration, Model, epsilon_of
from abc_control.method.search import Search
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.kmeans import kmeans

_SIZES = 256, 128, 64, 32, 16, 4
_ABOUT_AS_WELL = 1.0005  # times the least root mean square error
_NEIGHBORS = 4  # with more, a hull reaches for cohorts of quite another advantage
_MOST_CHECKED = 20_000


class Responses:
    """A log's rows as the networks see them, each by the member that did not train on it.

    Attributes:
        beliefs, situations: (n_rows, belief_dim) with each row's action, and without.
        expected: (n_rows,) the return that its history promised.
        surprises: (n_rows,) its λ-return less that.
    """

    def __init__(
        self, data: Dataset, encoder: ResponseEncoder, folds: Ints, config: Config
    ) -> None:
        self.data, self.encoder, self.folds, self.config = data, encoder, folds, config
        self.returns = returns = Returns(encoder, data, config.discount, config.limits)

        def read(rows: Ints) -> Floats:
            windows, own = returns.windows.at(rows), folds[rows]
            beliefs = encoder.beliefs_with(windows, np.arange(len(rows)), data.actions[rows], own)
            return np.column_stack([beliefs, encoder.beliefs(windows)])

        figures, self.expected = (
            returns.chunked(read, np.arange(len(data))),
            returns.expected(folds),
        )
        self.beliefs, self.situations = (part.copy() for part in np.hsplit(figures, 2))
        self.surprises = returns.improved(config.trace_decay) - self.expected
        self.groups, self.n_groups = action_groups(data, data.actions)
        self.n_neighbors = min(_NEIGHBORS, config.n_neighbors)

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
        return Search(self.data, self.encoder, cases.with_radii(self.beliefs), self.config)

    def check(self, search: Search, rows: Ints, outcomes: Floats) -> tuple[Floats, Floats]:
        """Predict rows' outcomes without their own episodes. Returns residuals and errors."""
        skip = splits.own_rows(self.data, rows)
        hull = search.decompose(self.beliefs[rows], self.groups[rows], skip, self.n_neighbors)
        blends = search.cases.blend(hull, skip, search.cases.running_sums(outcomes))
        return hull.residuals, blends - outcomes[rows]

    def calibration(self, search: Search, size: int) -> Calibration:
        rows = splits.sample_of(self.data.acted, _MOST_CHECKED, self.config.seed)
        residuals, errors = self.check(search, rows, self.surprises)
        returns = self.surprises + self.expected
        scale = float(returns.std() or np.abs(returns).max() or 1.0)
        noise = float(np.sqrt(np.mean(errors**2)))
        return Calibration(np.sort(residuals), 0.0, noise, scale, self.n_neighbors, size)

    def model(
        self,
        search: Search,
        calibration: Calibration,
        epsilon: float,
        held_out: Bools,
        weights: Floats,
        step_weights: Floats | None,
    ) -> Model:
        figures = self.surprises, self.expected, self.folds, step_weights
        model = Model(search, calibration, epsilon, held_out, weights, *figures)
        return replace(model, calibration=replace(calibration, effect=effect_of(model)))


def fit_responses(data: Dataset, config: Config, progress: Progress) -> Responses:
    from abc_control.encoder.response_fitting import fit_response  # torch takes seconds to import

    folds = splits.folds_of(data, np.random.default_rng(config.seed))
    return Responses(data, fit_response(data, folds, config, progress), folds, config)


def fit_cohorts(
    rows: Responses, held_out: Bools, weights: Floats, step_weights: Floats | None = None
) -> Model:
    """Choose the smallest cohorts that predict other episodes' rows about as well as any.

    Large ones are less noisy, but understate large gains and are harder to recognise.
    """
    counts, tried = weights[rows.data.episodes] * rows.data.acted, []
    counts *= 1 if step_weights is None else step_weights
    for size in _SIZES:
        search = rows.cohorts(counts, size)
        tried.append((search, rows.calibration(search, size)))
        enough = [c.noise <= _ABOUT_AS_WELL * min(c.noise for _, c in tried) for _, c in tried]
        if not any(enough[-2:]):
            break
    search, calibration = tried[np.flatnonzero(enough)[-1]]
    epsilon = epsilon_of(rows.config, calibration.residuals)
    return rows.model(search, calibration, epsilon, held_out, weights, step_weights)

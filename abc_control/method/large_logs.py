"""A log with more rows than ``max_cases``: fit a sample, and then take in every row, part by part.

Each row joins the nearest of the sample's cases. The farthest start cases of their own, as many as
there is room for. A row's value comes from its own rewards, and from the sample's model after them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from abc_control.common.cluster import spread
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE, Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import stretches
from abc_control.corpus.objectives import action_groups
from abc_control.method import splits
from abc_control.method.model import Model
from abc_control.method.revision import Revision, row_counts
from abc_control.method.search import Search
from abc_control.solvers.arrays import Bools, Floats, Ints, spans
from abc_control.solvers.neighbors import cover
from abc_control.solvers.threads import in_threads

if TYPE_CHECKING:
    from distributed import Client

_LEAST_STRETCHES = 100  # long episodes are cut, so that a sample comes from all over the log
_SHORTEST_STRETCH = 256
_CHUNK = 16_384


def by_sample(
    data: Dataset,
    fit: Callable[[Dataset], Model],
    config: Config,
    progress: Progress,
    client: Client | None,
) -> Model:
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    sample, rows = sample_of(data, held_out, config.max_cases // 2, config.seed)
    guide, units = fit(sample), splits.units_of(data)
    held_out &= ~np.isin(units, units[rows])
    folds, weights = _guides_folds(guide, rows, len(data)), np.ones(data.n_episodes)
    whole = taken_in(guide, data, held_out, folds, weights, None, progress, client)
    return replace(whole, contest=guide.contest)


def sample_of(data: Dataset, avoided: Bools, wanted: int, seed: int) -> tuple[Dataset, Ints]:
    """About ``wanted`` rows, in episodes or long stretches, and which they are.

    It has no ``avoided`` ones, unless only they have some action, or a gap in some feature.
    """
    rng = np.random.default_rng(seed)
    longest = max(wanted // _LEAST_STRETCHES, _SHORTEST_STRETCH)
    begins = (data.steps % longest == 0) | np.diff(avoided, prepend=False)
    bounds = np.append(np.flatnonzero(begins), len(data))
    sizes, order = np.diff(bounds), rng.permutation(len(bounds) - 1)
    order = order[np.argsort(avoided[bounds[order]], kind="stable")]
    free = order[~avoided[bounds[order]] & np.logical_or.reduceat(data.acted, bounds[:-1])[order]]
    chosen = np.zeros(len(sizes), bool)
    chosen[free[np.cumsum(sizes[free]) - sizes[free] < wanted]] = True
    groups, n_groups = action_groups(data, data.actions)
    kinds = chain(
        ((groups == group) & data.acted for group in range(n_groups)),
        map(np.isnan, data.observations.T),
    )
    for kind in kinds:
        holding = order[np.logical_or.reduceat(kind, bounds[:-1])[order]]
        chosen[holding[: int(not chosen[holding].any())]] = True
    firsts, sizes = bounds[:-1][chosen], sizes[chosen]
    return stretches(data, firsts, sizes), spans(firsts, sizes)


def _guides_folds(guide: Model, sampled: Ints, n_rows: int) -> Ints | None:
    """The guide's folds at its ``sampled`` rows. No member has seen the others."""
    if guide.folds is None:
        return None
    folds = np.full(n_rows, -1)
    folds[sampled] = guide.folds
    return folds


def revised(model: Model, revision: Revision, progress: Progress) -> Model:
    """After an edit, by revising the model for a new sample."""
    data, held_out, folds = revision.data, revision.held_out, revision.folds
    config = model.search.config
    sample, rows = sample_of(data, np.zeros(len(data), bool), config.max_cases // 2, config.seed)
    part = replace(
        revision,
        data=sample,
        origins=revision.origins[rows],
        labels=np.full(len(rows), -1),
        held_out=held_out[rows],
        folds=None if folds is None else folds[rows],
        episode_weights=np.ones(sample.n_episodes),
        step_weights=revision.counts[rows],
    )
    guide, weights = model.revised(part, progress), revision.episode_weights
    folds = _guides_folds(guide, rows, len(data)) if revision.retrains else folds
    return taken_in(guide, data, held_out, folds, weights, revision.step_weights, progress)


def taken_in(
    guide: Model,
    data: Dataset,
    held_out: Bools,
    folds: Ints | None,
    weights: Floats,
    step_weights: Floats | None,
    progress: Progress,
    client: Client | None = None,
) -> Model:
    """The model of the whole log, from the ``guide`` that was fitted on a sample of it."""
    encoder = guide.search.encoder.spanning(data)  # or readings past the sample's would be cut
    guide = replace(guide, search=replace(guide.search, encoder=encoder))
    values, expected = guide.values_in(data, folds, progress, client)
    counts = row_counts(data, weights, step_weights)
    cases = _Rows(guide, data, counts, folds).cases(progress, client)
    search = Search(data, encoder, cases, guide.search.config)
    figures = held_out, weights, values, expected, folds, step_weights
    return type(guide)(search, guide.calibration, guide.epsilon, *figures)


class _Rows:
    """A log's rows, which are encoded when they are needed and never kept."""

    def __init__(self, guide: Model, data: Dataset, counts: Floats, folds: Ints | None) -> None:
        self.search, self.data, self.counts, self.folds = guide.search, data, counts, folds
        self.guide = guide
        self.radius = max(guide.calibration.pool_radius, TOLERANCE / 10)
        self.windows = guide.search.encoder.windows(data.observations, data.actions, data.steps)

    def cases(self, progress: Progress, client: Client | None) -> Cases:
        old, n_rows = self.search.cases, len(self.data)
        labels, distances = np.full(n_rows, -1), np.zeros(n_rows, np.float32)
        totals = np.zeros((len(old), 2 * old.beliefs.shape[1] + 2))
        chunks = [slice(start, start + _CHUNK) for start in range(0, n_rows, _CHUNK)]
        with progress_bar("pooling rows", len(chunks), progress) as bar:
            placed = spread(client, _Rows.nearest, self, chunks, in_threads)
            for rows, found, apart, terms in placed:
                labels[rows], distances[rows] = found, apart
                np.add.at(totals, found, terms)
                bar.update()
        # A cohort stands for a region, so no row is too far for one.
        room = max(self.search.config.max_cases - len(old), 0) * (old.radii is None)
        reach = np.partition(distances, -room - 1)[-room - 1] if room < n_rows else 0.0
        if len(far := np.flatnonzero(distances > max(reach, self.radius))):
            parts = np.array_split(far, len(far) // _CHUNK + 1)
            beliefs, terms = map(np.vstack, zip(*in_threads(self.encoded, parts), strict=True))
            np.subtract.at(totals, labels[far], terms)
            leaders = cover(beliefs, *action_groups(self.data, self.data.actions[far]), self.radius)
            labels[far] = len(old) + leaders
            totals = np.vstack([totals, np.zeros_like(terms)])
            np.add.at(totals, labels[far], terms)
        return self._of(labels, totals)

    def nearest(self, at: slice) -> tuple[Ints, Ints, Floats, Floats]:
        """Those of these rows that count, the nearest case of each, its distance, and its terms."""
        rows = at.start + np.flatnonzero(self.counts[at] > 0)
        beliefs, terms = self.encoded(rows)
        groups = action_groups(self.data, self.data.actions[rows])[0]
        return rows, *self.search.cases.closest(beliefs, groups), terms

    def encoded(self, rows: Ints) -> tuple[Floats, Floats]:
        """Their beliefs, and count × (belief, situation, the belief's squared length, 1)."""
        encoder, windows = self.search.encoder, self.windows.at(rows)
        beliefs = situations = encoder.beliefs(windows)
        if not self.search.objective.votes:
            folds = None if self.folds is None else self.folds[rows]
            beliefs = self.guide.placed(windows, self.data.actions[rows], folds)
        terms = np.column_stack([beliefs, situations, np.sum(beliefs**2, 1), np.ones(len(rows))])
        return beliefs, terms * self.counts[rows, None]

    def _of(self, labels: Ints, totals: Floats) -> Cases:
        sizes = np.bincount(labels + 1, minlength=len(totals) + 1)
        members = np.argsort(labels, kind="stable")[sizes[0] :]
        kept, old = sizes[1:] > 0, self.search.cases
        bounds, means = np.append(0, sizes[1:][kept].cumsum()), totals[kept] / totals[kept, -1:]
        beliefs, situations = (part.copy() for part in np.hsplit(means[:, :-2], 2))
        groups = action_groups(self.data, self.data.actions[members[bounds[:-1]]])
        radii = np.sqrt((means[:, -2] - np.sum(beliefs**2, 1)).clip(0))
        cases = Cases(members, bounds, self.counts[members], beliefs, situations, *groups)
        return cases if old.radii is None else replace(cases, radii=radii)

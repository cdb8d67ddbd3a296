"""The dynamics belief's corpus: encode the rows, pool equal ones, and calibrate."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE, Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import Objective, action_groups
from abc_control.corpus.values import lambda_returns
from abc_control.encoder.model import Encoder
from abc_control.method.model import Calibration
from abc_control.method.search import Search
from abc_control.method.splits import hold_out, sample_of
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull
from abc_control.solvers.neighbors import cover
from abc_control.solvers.threads import in_threads

_MOST_HELD_OUT = 10_000  # rows that calibration measures
_RADII = 0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5  # that discrete imitation chooses from
_FEWER_FOR_VOTES = 16, 4  # neighbours
_MOST_REGRESSED = 50_000
_CHUNK = 8192


def rescaled(calibration: Calibration, rows: EncodedRows, held_out: Bools) -> Calibration:
    """Measure again what depends on the rewards, after some of them left or changed."""
    acted = rows.data.acted
    if acted.sum() < 2:
        return replace(calibration, noise=0.0, return_scale=1.0)
    if len(np.unique(held_out[acted])) < 2:  # an edit took one side of the split
        held_out = hold_out(
            rows.data, rows.config.held_out, np.random.default_rng(rows.config.seed)
        )
    found = calibrate(rows, held_out, calibration.pool_radius)
    return replace(calibration, noise=found.noise, return_scale=found.return_scale)


def calibrate(rows: EncodedRows, held_out: Bools, radius: float | None) -> Calibration:
    """Predict held-out rows from the others. Discrete imitation may choose its pooling radius."""
    data, config = rows.data, rows.config
    checks = sample_of(data.acted & held_out, _MOST_HELD_OUT, config.seed)
    others = (data.acted & ~held_out).astype(float)
    return_scale, outcomes = 0.0, None
    if data.rewards is not None:
        returns = lambda_returns(data, data.rewards, config.discount)
        return_scale = float(returns.std() or np.abs(returns).max() or 1.0)
        outcomes = _one_step_outcomes(rows, data.rewards, returns)
    elif Objective.of(data).votes:
        outcomes = data.actions[:, 0]
    best = _choose_pooling(rows, others, checks, outcomes, radius)
    fewer = best.n_neighbors if best.n_neighbors < config.n_neighbors else None
    residuals, noise = np.sort(best.hull.residuals), math.sqrt(best.error)
    return Calibration(residuals, best.radius, noise, return_scale, fewer)


class EncodedRows:
    """The beliefs of a log's rows, ready to be pooled in different ways."""

    def __init__(self, data: Dataset, encoder: Encoder, config: Config) -> None:
        self.data, self.encoder, self.config = data, encoder, config
        windows = encoder.windows(data.observations, data.actions, data.steps)
        rows = np.arange(len(data))
        chunks = np.array_split(rows, len(rows) // _CHUNK + 1)

        def encoded(cut: Callable[[Ints], Floats]) -> Floats:
            beliefs = np.empty((len(rows), encoder.beliefs(cut(rows[:0])).shape[1]))
            parts = in_threads(lambda chunk: encoder.beliefs(cut(chunk)), chunks)
            for place, part in zip(np.array_split(beliefs, len(chunks)), parts, strict=True):
                place[:] = part
            return beliefs

        self.situations = self.beliefs = encoded(windows.at)
        if not Objective.of(data).votes:
            self.beliefs = encoded(windows.logged)
        self.groups, self.n_groups = action_groups(data, data.actions)

    def pooled(self, counts: Floats, radius: float) -> Search:
        """A corpus of the rows whose (n_rows,) count is positive."""
        cases = Cases.pool(
            self.beliefs, self.situations, self.groups, self.n_groups, counts, radius
        )
        return Search(self.data, self.encoder, cases, self.config)

    def regrouped(self, counts: Floats, radius: float, labels: Ints) -> Search:
        """:meth:`pooled`, where rows with one (n_rows,) label from 0 up stay together.

        The others join a case whose first row is within ``radius``, or pool among themselves.
        """
        old, leaders = np.flatnonzero(labels >= 0), np.full(len(counts), -1)
        _, firsts, members = np.unique(labels[old], return_index=True, return_inverse=True)
        leaders[old] = old[firsts][members]
        if len(new := np.flatnonzero((leaders < 0) & (counts > 0))):
            both, reach = np.append(np.sort(old[firsts]), new), max(radius, TOLERANCE / 10)
            found = cover(self.beliefs[both], self.groups[both], self.n_groups, reach)
            leaders[new] = both[found[-len(new) :]]
        cases = Cases.of(leaders, self.beliefs, self.situations, self.groups, self.n_groups, counts)
        return Search(self.data, self.encoder, cases, self.config)

    def neighbourhoods(self) -> list[int]:
        """The numbers of neighbours to choose from, when pooled cases vote on discrete actions.

        Pooling may leave so few cases that the nearest are all of them. The hull is then no longer
        local, and rests on the small cases at the corpus's edge.
        """
        most = self.config.n_neighbors
        return [most, *(k for k in _FEWER_FOR_VOTES if k < most)]


def _one_step_outcomes(rows: EncodedRows, rewards: Floats, returns: Floats) -> Floats:
    """(n_rows,) the reward plus a smooth estimate of what follows: a linear fit of the returns.

    What varies in this between like rows is the system's own chance. Whole returns also vary with
    who acted later.
    """
    data, step = rows.data, len(rows.data) // _MOST_REGRESSED + 1
    design = np.column_stack([rows.situations[::step], np.ones(len(returns[::step]))])
    *slopes, offset = np.linalg.lstsq(design, returns[::step], rcond=1e-6)[0]
    estimates = rows.situations @ np.array(slopes) + offset
    return lambda_returns(data, rewards, rows.config.discount, 0.0, estimates)


class _Pooling(NamedTuple):
    """A radius and a number of neighbours, with the held-out rows' hulls and squared errors."""

    radius: float
    n_neighbors: int
    hull: Hull
    errors: Floats

    @property
    def error(self) -> float:
        found = np.isfinite(self.hull.residuals)
        return float(self.errors[found].sum() / max(found.sum(), 1))


def _choose_pooling(
    rows: EncodedRows, counts: Floats, checks: Ints, outcomes: Floats | None, given: float | None
) -> _Pooling:
    """Find the radius at which the other episodes' cases best predict held-out discrete actions.

    Anything else has the ``given`` radius, or pools only equal rows.
    """
    radii: tuple[float, ...] = (given or 0.0,)
    sizes = [rows.config.n_neighbors]
    if given is None and Objective.of(rows.data).votes:
        radii, sizes = _RADII, rows.neighbourhoods()
    skip = np.zeros((len(checks), 2), np.int64)

    def tried(search: Search, radius: float, k: int) -> _Pooling:
        hull = search.decompose(rows.beliefs[checks], rows.groups[checks], skip, k)
        if outcomes is None:
            return _Pooling(radius, k, hull, np.zeros(len(checks)))
        return _Pooling(radius, k, hull, _errors(search, hull, skip, checks, outcomes))

    best: _Pooling | None = None
    for radius in radii:
        search = rows.pooled(counts, radius)
        trials = [tried(search, radius, k) for k in (sizes if radius else sizes[:1])]
        found = min(trials, key=lambda trial: trial.error)
        if best is None or found.error < best.error:
            best = found
        elif found.error > 1.1 * best.error:
            break
    assert best is not None
    return best


def _errors(search: Search, hull: Hull, skip: Ints, checks: Ints, outcomes: Floats) -> Floats:
    """Each blend's squared error: on values, or on the flags of discrete actions."""
    columns = [outcomes]
    if search.objective.votes:
        columns = [
            (outcomes == code).astype(float) for code in np.unique(outcomes[search.data.acted])
        ]
    total = np.zeros(len(checks))
    for column in columns:
        blends = search.cases.blend(hull, skip, search.cases.running_sums(column))
        total += (blends - column[checks]) ** 2
    return total

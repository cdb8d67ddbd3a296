"""From a log to a model: split, encode, pool, calibrate, value."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abc_control.cluster import check_client
from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE, Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.values import lambda_returns
from abc_control.encoder.fitting import fit_encoder
from abc_control.encoder.model import Encoder
from abc_control.method.model import Calibration, Model
from abc_control.method.search import Search, action_groups, votes_on_actions
from abc_control.method.valuing import with_values
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.errors import InputError
from abc_control.solvers.hull import Hull
from abc_control.solvers.statistics import standard_error
from abc_control.solvers.threads import in_threads

if TYPE_CHECKING:
    from distributed import Client

_LEAST_EPISODES = 5  # with fewer, stretches of rows are held out instead
_N_STRETCHES = 20
_MOST_HELD_OUT = 10_000  # rows that calibration measures
_RADII = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3)
_POOLING_GAIN = 0.05  # the share of held-out error that a wider radius must save
_CONTINUOUS_GAIN = 0.08  # pooling then blurs the actions too, a cost that the error barely shows
_STANDARD_ERRORS = 2  # by which a continuous action's saving must pass that
_WIDEST_FOR_VOTES = 0.5
_FEWER_FOR_VOTES = 16, 4  # neighbours
_MOST_REGRESSED = 50_000
_CHUNK = 8192
_MOST_ROWS = 2**31 - 1  # the weight matrix counts them in 32 bits


def fit_model(
    data: Dataset, config: Config, progress: bool | None, client: Client | None = None
) -> Model:
    check_client(client)
    if len(data) > _MOST_ROWS:
        raise InputError(f"the log has {len(data):,} rows; a fit takes at most {_MOST_ROWS:,}.")
    if data.acted.sum() < 2:
        raise InputError(
            f"the log has {data.acted.sum()} rows with an action; fitting needs at least 2."
        )
    held_out = hold_out(data, config.held_out, np.random.default_rng(config.seed))
    training, checks = (np.flatnonzero(data.acted & part) for part in (~held_out, held_out))
    encoder = fit_encoder(data, training, checks, config, progress)
    return fit_corpus(EncodedRows(data, encoder, config), held_out, progress, client)


def fit_corpus(
    rows: EncodedRows, held_out: Bools, progress: bool | None, client: Client | None = None
) -> Model:
    """Everything after the encoder: pool, calibrate and value."""
    data, config = rows.data, rows.config
    calibration = _calibrate(rows, held_out, config.pool_radius)
    epsilon = config.epsilon
    if epsilon is None:
        epsilon = calibrated_epsilon(calibration.residuals, config.miss_rate)
    search = rows.pooled(data.acted.astype(float), calibration.pool_radius)
    del rows  # valuing needs the room
    weights = np.ones(data.n_episodes)
    model = Model(search, calibration, max(epsilon, TOLERANCE), held_out, weights, None)
    return with_values(model, progress, client=client)


def rescaled(calibration: Calibration, rows: EncodedRows, held_out: Bools) -> Calibration:
    """Measure again what depends on the rewards, after some of them left or changed."""
    acted = rows.data.acted
    if acted.sum() < 2:
        return replace(calibration, noise=0.0, return_scale=1.0)
    if len(np.unique(held_out[acted])) < 2:  # an edit took one side of the split
        held_out = hold_out(
            rows.data, rows.config.held_out, np.random.default_rng(rows.config.seed)
        )
    found = _calibrate(rows, held_out, calibration.pool_radius)
    return replace(calibration, noise=found.noise, return_scale=found.return_scale)


def _calibrate(rows: EncodedRows, held_out: Bools, radius: float | None) -> Calibration:
    """Predict held-out rows from the others. Without a pooling radius, choose one."""
    data, config = rows.data, rows.config
    checks = np.random.default_rng(config.seed).permutation(np.flatnonzero(data.acted & held_out))
    checks = np.sort(checks[:_MOST_HELD_OUT])
    others = (data.acted & ~held_out).astype(float)
    return_scale, outcomes = 0.0, None
    if data.rewards is not None:
        returns = lambda_returns(data, data.rewards, config.discount)
        return_scale = float(returns.std() or np.abs(returns).max() or 1.0)
        outcomes = _one_step_outcomes(rows, data.rewards, returns)
    elif votes_on_actions(data):
        outcomes = data.actions[:, 0]
    best = _choose_pooling(rows, others, checks, outcomes, radius)
    fewer = best.n_neighbors if best.n_neighbors < config.n_neighbors else None
    residuals, noise = np.sort(best.hull.residuals), math.sqrt(best.error)
    return Calibration(residuals, best.radius, noise, return_scale, fewer)


def calibrated_epsilon(residuals: Floats, miss_rate: float) -> float:
    """The split-conformal quantile of ascending residuals, or the largest if they are too few."""
    finite = residuals[np.isfinite(residuals)]  # an action that only held-out episodes took
    rank = math.ceil((len(residuals) + 1) * (1 - miss_rate))
    return float(finite[min(rank, len(finite)) - 1]) if len(finite) else 0.0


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
        if not votes_on_actions(data):
            self.beliefs = encoded(windows.logged)
        self.groups, self.n_groups = action_groups(data, data.actions)

    def pooled(self, counts: Floats, radius: float) -> Search:
        """A corpus of the rows whose (n_rows,) count is positive."""
        cases = Cases.pool(
            self.beliefs, self.situations, self.groups, self.n_groups, counts, radius
        )
        return Search(self.data, self.encoder, cases, self.config)

    def neighbourhoods(self) -> list[int]:
        """The numbers of neighbours to choose from, when pooled cases vote on discrete actions.

        Pooling may leave so few cases that the nearest are all of them. The hull is then no longer
        local, and rests on the small cases at the corpus's edge.
        """
        most = self.config.n_neighbors
        return [most, *(k for k in _FEWER_FOR_VOTES if k < most)]


def hold_out(data: Dataset, share: float, rng: np.random.Generator) -> Bools:
    """(n_rows,) True for held-out rows. Both parts have rows with an action."""
    units = data.episodes
    if len(np.unique(units[data.acted])) < _LEAST_EPISODES:
        units = (np.cumsum(data.acted) - 1).clip(0) * _N_STRETCHES // data.acted.sum()
    usable = np.unique(units[data.acted])
    return np.isin(units, rng.permutation(usable)[: max(1, round(share * len(usable)))])


def _one_step_outcomes(rows: EncodedRows, rewards: Floats, returns: Floats) -> Floats:
    """(n_rows,) the reward plus a smooth estimate of what follows: a linear fit of the returns.

    What varies in this between like rows is the system's own chance. Whole returns also vary with
    who acted later, which is no reason to pool.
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
    """Find the radius at which the other episodes' cases best predict held-out outcomes.

    Where outcomes follow from the belief, pooling only blurs them and the radius stays 0. Where
    they are noisy, it averages the noise away.
    """
    radii: tuple[float, ...] = (given or 0.0,) if given is not None or outcomes is None else _RADII
    discrete = rows.data.schema.action.discrete
    gain = _POOLING_GAIN if discrete else _CONTINUOUS_GAIN
    sizes = [rows.config.n_neighbors]
    if len(radii) > 1 and votes_on_actions(rows.data):
        # Most of this error is the actor's own chance, so any saving is worth having.
        radii, gain, sizes = (*radii, _WIDEST_FOR_VOTES), 0.0, rows.neighbourhoods()
    skip = np.zeros((len(checks), 2), np.int64)

    def tried(search: Search, radius: float, k: int) -> _Pooling:
        hull = search.cases.decompose(rows.beliefs[checks], rows.groups[checks], skip, k)
        if outcomes is None:
            return _Pooling(radius, k, hull, np.zeros(len(checks)))
        return _Pooling(radius, k, hull, _errors(search, hull, skip, checks, outcomes))

    def saves(wider: _Pooling, best: _Pooling) -> bool:
        # A few rare outcomes, such as crashes, can make most of the error and fake a saving.
        savings, episodes = best.errors - wider.errors, rows.data.episodes[checks]
        doubt = 0.0 if discrete else _STANDARD_ERRORS * float(standard_error(savings, episodes))
        return wider.error + doubt < (1 - gain) * best.error

    best: _Pooling | None = None
    for radius in radii:
        search = rows.pooled(counts, radius)
        trials = [tried(search, radius, k) for k in (sizes if radius else sizes[:1])]
        found = min(trials, key=lambda trial: trial.error)
        if best is None or saves(found, best):
            best = found
        elif found.error > 1.1 * best.error:
            break
    assert best is not None
    return best


def _errors(search: Search, hull: Hull, skip: Ints, checks: Ints, outcomes: Floats) -> Floats:
    """Each blend's squared error: on values, or on the flags of discrete actions."""
    columns = [outcomes]
    if votes_on_actions(search.data):
        columns = [
            (outcomes == code).astype(float) for code in np.unique(outcomes[search.data.acted])
        ]
    total = np.zeros(len(checks))
    for column in columns:
        blends = search.mean(hull, skip, search.cases.running_sums(column))
        total += (blends - column[checks]) ** 2
    return total

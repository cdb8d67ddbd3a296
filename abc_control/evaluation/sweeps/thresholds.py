"""Measure a model at each point of a grid of thresholds, candidate counts and fitting seeds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from abc_control.common.checks import whole
from abc_control.common.cluster import check_client, spread
from abc_control.common.errors import InputError
from abc_control.common.messages import each_warning_once
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.editing.edits import refitted
from abc_control.editing.weights import weights_of
from abc_control.estimation.doubly_robust import doubly_robust
from abc_control.estimation.steps import Steps
from abc_control.evaluation.drift import doubt_on_drift
from abc_control.evaluation.held_out import held_out_steps
from abc_control.evaluation.offline import possible_gain
from abc_control.evaluation.online import episodes_in
from abc_control.evaluation.sweeps.results import Sweep, SweepPoint
from abc_control.evaluation.verdict import reliable
from abc_control.method.estimate import Estimate, Z
from abc_control.method.log_batches import batches_in
from abc_control.method.model import Model
from abc_control.method.rollouts import environment_maker, fresh_seeds
from abc_control.method.splits import sample_of
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error

if TYPE_CHECKING:
    from distributed import Client

_MOST_ROWS, _CHUNK, _N_THRESHOLDS, _MOST_RUNS = 5000, 1024, 8, 10_000
Threshold = tuple[float | None, float | None]


@dataclass(frozen=True)
class Grid:
    """Each threshold is an epsilon and a quantile, of which one is None."""

    thresholds: list[Threshold]
    counts: list[int]
    seeds: list[int]

    @classmethod
    def of(cls, model: Model, epsilons: Any, quantiles: Any, counts: Any, seeds: Any) -> Grid:
        config = model.search.config
        if epsilons is not None and quantiles is not None:
            raise InputError("give epsilons or quantiles, not both.")
        if counts is not None and model.search.data.schema.action.discrete:
            raise InputError("every discrete action is a candidate, so leave out their number.")

        def checked(name: str, given: Any) -> list[Any]:
            values = [getattr(config, name)] if given is None else _listed(f"{name}s", given)
            return sorted({getattr(Config(**{name: value}), name) for value in values})

        thresholds: list[Threshold]
        if quantiles is not None:
            thresholds = [(None, quantile) for quantile in checked("quantile", quantiles)]
        else:
            given = _default_epsilons(model) if epsilons is None else _listed("epsilons", epsilons)
            thresholds = [(one, None) for one in sorted({max(float(e), TOLERANCE) for e in given})]
        grid = cls(thresholds, checked("n_candidates", counts), checked("seed", seeds))
        if len(thresholds) * len(grid.counts) * len(grid.seeds) > _MOST_RUNS:
            raise InputError(f"a sweep takes at most {_MOST_RUNS:,} combinations.")
        return grid


def _listed(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values or not all(isinstance(one, Real) and 0 <= float(one) < np.inf for one in values):
        raise InputError(f"{name} is {given!r}; give one or more finite numbers, from 0 up.")
    return values


def _default_epsilons(model: Model) -> list[float]:
    residuals = model.calibration.residuals
    residuals = residuals[np.isfinite(residuals) & (residuals > TOLERANCE)]
    low, high = (np.quantile(residuals, 0.1), residuals[-1]) if len(residuals) else (1e-3, 0.1)
    grid = np.geomspace(max(low, high / 1e4), max(4 * high, 0.3), _N_THRESHOLDS)
    own = [model.epsilon] if np.isfinite(model.epsilon) else []
    return [*(float(f"{epsilon:.2g}") for epsilon in grid), *own]


@each_warning_once()
def run_sweep(
    model: Model,
    grid: Grid,
    source: Dataset | Source | None,
    env: str | Callable[[], Any] | None,
    n_episodes: int,
    seed: int,
    progress: Progress,
    client: Client | None,
) -> Sweep:
    """See ``sweep``."""
    seeds = fresh_seeds(whole("seed", seed, 0), whole("n_episodes", n_episodes))
    corpus, config = model.search.data, model.search.config
    data = corpus if source is None else in_terms_of(corpus, source, rewards=False)
    if len(rows := sample_of(data.acted, _MOST_ROWS, seed)) == 0:
        raise InputError("the log has no row with an action, so there is nothing to agree with.")
    make = None if env is None else environment_maker(env)
    check_client(client)
    runs, baselines, notes = list[SweepPoint](), list[float](), list[str]()
    if make is not None and corpus.rewards is not None:
        baselines.append(corpus.rewards.sum() / np.sum(~corpus.continued))

    n_runs = len(grid.seeds) * len(grid.counts) * len(grid.thresholds)
    with progress_bar("sweeping", n_runs, progress) as bar:
        for fit_seed in grid.seeds:
            fit, held_out = model, None
            if fit_seed != config.seed:
                reseeded = replace(config, seed=fit_seed)
                fit = refitted(corpus, reseeded, *weights_of(model, {}), False)
            if make is None and model.objective.rewarded:
                held_out = _held_out(fit, corpus if source is None else source, notes)
                baselines += [held_out[1].returns(config.discount).mean()] if held_out else []
            for count in grid.counts:
                points = shares_at(fit, count, data, rows, grid.thresholds, client)
                results: Iterable[dict[str, Any]] = [{}] * len(points)
                if make is not None:
                    shared = fit, count, make, seeds
                    results = spread(client, _rolled_out, shared, grid.thresholds)
                elif held_out:
                    results = _gains(_weighing(held_out[0], count), held_out[1], grid.thresholds)
                for point, result in zip(points, results, strict=True):
                    runs.append(replace(point, fit_seed=fit_seed, **result))
                    bar.update()
    n_points = n_runs // len(grid.seeds)
    means = tuple(_mean(runs[first::n_points]) for first in range(n_points))
    bounded = (one for one in means if _lower_bound(one) > -np.inf)
    best = max(bounded, key=_lower_bound, default=None)
    if best is None and baselines and make is None:
        notes.append(
            "The held-out episodes are too few, or too unlike the advice, to recommend by."
        )
    elif best and best.gain and _lower_bound(best) <= 0:
        notes.append("No setting is surely better than the log.")
    logged = float(np.mean(baselines)) if baselines else None
    notes = list(dict.fromkeys(notes))
    return Sweep(means, tuple(runs), model.epsilon, len(rows), logged, best, tuple(notes))


def _weighing(model: Model, n_candidates: int) -> Model:
    if n_candidates == model.search.config.n_candidates:
        return model
    config = replace(model.search.config, n_candidates=n_candidates)
    return replace(model, search=replace(model.search, config=config))


def _held_out(
    model: Model, source: Dataset | Source, notes: list[str]
) -> tuple[Model, Steps] | None:
    """A log without rewards or fresh episodes still gives the shares."""
    try:
        [rest], [steps], remarks = held_out_steps([model], source, None, None)
    except InputError as error:
        notes.append(f"No return is estimated: {error}")
        return None
    drift = doubt_on_drift(rest, steps.log, steps.rows)
    notes += [*remarks, *([f"In doubt: {drift}."] if drift else [])]
    return rest, steps


def shares_at(
    model: Model,
    n_candidates: int,
    data: Dataset,
    rows: Ints,
    thresholds: list[Threshold],
    client: Client | None,
) -> list[SweepPoint]:
    chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
    shared = model, n_candidates, None if data is model.search.data else data, thresholds
    found = np.concatenate(list(spread(client, _decided, shared, chunks)))
    means, errors = found.mean(axis=0), standard_error(found, data.clusters_of(rows))
    count, points = model.search.data.schema.action.n_labels or n_candidates, []
    for threshold, mean, error in zip(thresholds, means.tolist(), errors.tolist(), strict=True):
        supported, as_usual = (mean[0], error[0]), (mean[1], error[1])
        value = mean[3] if model.objective.rewarded else None
        points.append(SweepPoint(*threshold, count, *supported, *as_usual, mean[2], value))
    return points


def _decided(shared: tuple[Model, int, Dataset | None, list[Threshold]], rows: Ints) -> Floats:
    """(n_rows, n_thresholds, 4) supported, as usual, as logged, and the value."""
    fit, n_candidates, log, thresholds = shared
    model, data, parts = _weighing(fit, n_candidates), log or fit.search.data, []
    space, logged = model.search.data.schema.action, model.search.data.actions
    for chunk, batch in batches_in(model, data, rows):
        rivals, measures = (batch.advise().usual, data.actions[chunk]), []
        for choices in (batch.choose(*threshold) for threshold in thresholds):
            agreed = (space.agree(logged, choices.actions, actions) for actions in rivals)
            measures.append(np.column_stack([choices.supported, *agreed, choices.values]))
        parts.append(np.stack(measures, axis=1))
    return np.concatenate(parts)


def _gains(model: Model, steps: Steps, thresholds: list[Threshold]) -> Iterable[dict[str, Any]]:
    batches = batches_in(model, steps.log, steps.rows)
    advice = np.hstack([[batch.choose(*one).actions for one in thresholds] for _, batch in batches])
    search, gain = model.search, None
    for place, actions in enumerate(advice):
        if place == 0 or (actions != advice[place - 1]).any():
            [gain] = doubly_robust(search.encoder, steps.following(actions), search.config.discount)
        estimate = gain and reliable(gain)
        yield {"gain": estimate and possible_gain(model, steps, estimate)}


def _rolled_out(
    shared: tuple[Model, int, Callable[[], Any], list[int]], threshold: Threshold
) -> dict[str, Any]:
    fit, n_candidates, make, seeds = shared
    episodes = episodes_in(_weighing(fit, n_candidates), make, seeds, *threshold)
    returns = np.hstack([runs.returns() for runs, _ in episodes])
    error = _error(returns.tolist()) if len(seeds) > 1 else None
    return {"true_return": float(returns.mean()), "standard_error": error}


def _error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1) / math.sqrt(len(values)))


def _mean(runs: Sequence[SweepPoint]) -> SweepPoint:
    """The fits meet the same episodes, so only their own scatter shrinks with their number."""
    if len(runs) == 1:
        return runs[0]
    found: dict[str, Any] = {"fit_seed": None, "gain": None}
    errors = {"supported": "supported_error", "usual_agreement": "usual_agreement_error"}
    errors |= {"true_return": "standard_error", "agreement": "", "value": ""}
    for name, error in errors.items():
        if None not in (values := [getattr(run, name) for run in runs]):
            found[name] = float(np.mean(values))
            if error:
                within = np.mean([getattr(run, error) or 0.0 for run in runs])
                found[error] = math.hypot(within, _error(values))
    gains = [run.gain for run in runs if run.gain and run.gain.high is not None]
    if len(gains) == len(runs):
        value, low, high = np.mean([list(vars(gain).values()) for gain in gains], axis=0).tolist()
        scatter = Z * _error([gain.value for gain in gains])
        down, up = (math.hypot(end - value, scatter) for end in (low, high))
        found["gain"] = Estimate(value, value - down, value + up)
    return replace(runs[0], **found)


def _lower_bound(point: SweepPoint) -> float:
    if point.true_return is not None:
        return point.true_return - Z * (point.standard_error or 0.0)
    return -np.inf if point.gain is None or point.gain.low is None else point.gain.low

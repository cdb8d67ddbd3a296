"""Evaluate a controller on a log, with no simulator."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abc_control.common.progress import Progress
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.evaluation.bootstrap import estimates, mean, ratio
from abc_control.evaluation.doubly_robust import Gain, doubly_robust
from abc_control.evaluation.drift import doubt_on_drift
from abc_control.evaluation.held_out import held_out_steps
from abc_control.evaluation.modelled import modelled_gain
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.steps import Steps
from abc_control.evaluation.verdict import doubt_on_overlap, verdict
from abc_control.method.batch import advise_in
from abc_control.method.choosing import threshold
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats


def evaluate_log(
    model: Model,
    source: Dataset | Source,
    *,
    probability: Any = None,
    probability_of: Any = None,
    epsilon: float | None = None,
    quantile: float | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> Evaluation:
    """See ``Controller.evaluate``."""
    threshold(model, epsilon, quantile)  # refuse a bad one before the work
    [model], [steps], notes = held_out_steps([model], source, probability, probability_of)
    advice = advise_in(model, steps.log, steps.rows, epsilon, quantile, progress)
    steps, search, gain, modelled = steps.following(advice.actions), model.search, None, None
    if model.objective.rewarded:
        [gain] = doubly_robust(search.encoder, steps, search.config.discount)
        modelled = modelled_gain(model, steps, (epsilon, quantile), seed, progress)
    return evaluation_of(model, steps, advice.supported, gain, modelled, notes, seed)


def evaluation_of(
    model: Model,
    steps: Steps,
    supported: Bools,
    gain: Gain | None,
    modelled: Estimate | None,
    notes: list[str],
    seed: int,
) -> Evaluation:
    log, rows, acted, corpus = steps.log, steps.rows, steps.acted, model.search.data
    agree = partial(corpus.schema.action.agree, corpus.actions)
    agrees, repeats = agree(steps.advice, steps.taken), agree(steps.taken, log.actions[rows - 1])
    has_before = acted & log.acted[rows - 1] & (log.steps[rows] > 0)
    found: dict[str, Any] = shares(
        steps,
        seed,
        supported=(supported, acted),
        agreement=(agrees, acted),
        agreement_on_changes=(agrees, has_before & ~repeats),
        repetition=(repeats, has_before),
    )
    if rule := corpus.schema.action.describe_agreement(corpus.actions):
        notes = [*notes, f"Actions agree if they are {rule}."]
    result = Evaluation(steps.n_episodes, int(acted.sum()), **found, notes=tuple(notes))
    return result if gain is None else _with_values(result, model, steps, gain, modelled, seed)


def shares(steps: Steps, seed: int, **asked: tuple[Bools, Bools]) -> dict[str, Estimate]:
    """For each name, how often its first flags hold among the steps with its second."""
    statistics = {
        name: ratio(steps.per_unit(hits & among), steps.per_unit(among))
        for name, (hits, among) in asked.items()
    }
    return estimates(statistics, steps.n_units, seed)


def _with_values(
    result: Evaluation, model: Model, steps: Steps, gain: Gain, modelled: Estimate | None, seed: int
) -> Evaluation:
    """Add the estimates of value, and the verdict."""
    log, rows, probabilities = steps.log, steps.rows, steps.probabilities
    returns = steps.returns(model.search.config.discount)
    logged = estimates({"log": mean(returns)}, steps.n_units, seed)["log"]
    possible = _possible(model, steps)
    value, advantage = gain.estimate(returns), gain.estimate()
    values = {"dr": value, "fqe": _beside(value, gain.direct.mean() + logged.value)}
    gains = {"dr": advantage, "fqe": _beside(advantage, gain.direct.mean())}
    if modelled is not None:
        values["model"], gains["model"] = _moved(modelled, logged.value), modelled
    gains = {name: possible_gain(model, steps, one) for name, one in gains.items()}
    thin, drift = doubt_on_overlap(gain), doubt_on_drift(model, log, rows)
    word, reason = verdict(gains["dr"], gains.get("model"), thin, drift, steps.times.max() + 1)

    notes = list(result.notes)
    if probabilities is None or steps.times.any():
        notes.append("If whoever acted knew something that the log omits, the estimate is biased.")
    if modelled is not None:
        notes.append(
            "The model's estimate charges for readings beyond the logged range. Its interval "
            'leaves out the model\'s own faults, so it never earns a "better".'
        )
    if not log.terminal.all():
        notes.append("Returns count only as far as the episodes were recorded.")
    doubt = "; ".join(filter(None, (thin, drift)))
    return replace(
        result,
        logged_value=logged,
        values={name: _within(one, possible) for name, one in values.items()},
        gains=gains,
        effective_sample_sizes=dict.fromkeys(("dr", "fqe"), gain.effective_size),
        doubts=dict.fromkeys(("dr", "fqe"), doubt) if doubt else {},
        probabilities="estimated" if probabilities is None else "logged",
        verdict=word,
        reason=reason,
        notes=tuple(notes),
    )


def possible_gain(model: Model, steps: Steps, gain: Estimate) -> Estimate:
    return _within(
        gain, _possible(model, steps) - steps.returns(model.search.config.discount).mean()
    )


def _possible(model: Model, steps: Steps) -> Floats:
    """The least and the greatest return, of any length, from the rewards that either log holds."""
    logs = [data for data in (model.search.data, steps.log) if data.rewards is not None]
    rewards = np.concatenate([data.rewards for data in logs if data.rewards is not None])
    inner = rewards[~np.concatenate([data.last for data in logs])]
    inner = inner if len(inner) and not steps.block else rewards
    discounts = model.search.config.discount ** np.arange(steps.times.max() + 1)
    before = np.cumsum(discounts) - discounts
    lowest = np.min(inner.min() * before + rewards.min() * discounts)
    return np.array([lowest, np.max(inner.max() * before + rewards.max() * discounts)])


def _within(estimate: Estimate, bounds: Floats) -> Estimate:
    numbers = estimate.value, estimate.low, estimate.high
    return Estimate(*(n if n is None else float(np.clip(n, *bounds)) for n in numbers))  # type: ignore[arg-type]


def _moved(estimate: Estimate, by: float) -> Estimate:
    low, high = (None if end is None else end + by for end in (estimate.low, estimate.high))
    return Estimate(estimate.value + by, low, high)


def _beside(corrected: Estimate, value: float) -> Estimate:
    """An uncorrected estimate. Only the corrected one can say how far off it may be."""
    if corrected.low is None or corrected.high is None:
        return Estimate(float(value), None, None)
    return Estimate(float(value), corrected.low, corrected.high)

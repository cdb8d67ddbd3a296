"""Evaluate a controller on a log, with no simulator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from abc_control.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.corpus.readers.sources import Source
from abc_control.corpus.schema import UNSEEN
from abc_control.evaluation.behaviour import estimated_probabilities
from abc_control.evaluation.bootstrap import effective_size, estimates, less, mean, ratio
from abc_control.evaluation.fitted_q import fitted_q
from abc_control.evaluation.held_out import separated
from abc_control.evaluation.importance import doubly_robust, step_weights
from abc_control.evaluation.logged import logged_probabilities
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.steps import Steps
from abc_control.evaluation.verdict import doubt_on_fit, doubt_on_weights, verdict
from abc_control.explain.contrast import agree, describe_agreement
from abc_control.method.choosing import threshold
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats
from abc_control.solvers.errors import InputError


def evaluate_log(
    model: Model,
    source: Dataset | Source,
    *,
    probability: Any = None,
    probability_of: Any = None,
    epsilon: float | None = None,
    quantile: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Evaluation:
    """See ``Controller.evaluate``."""
    threshold(model, epsilon, quantile)  # refuse a bad one before the work
    log = in_terms_of(model.search.data, source, rewards=True)
    probabilities, remarks = None, list[str]()
    if log.rewards is not None:
        probabilities, remarks = logged_probabilities(source, log, probability, probability_of)
    elif probability is not None or probability_of is not None:
        raise InputError(
            "the model has no rewards, so there is no value for probabilities to weigh."
        )
    model, kept, notes = separated(model, log)
    if probabilities is not None:
        probabilities = probabilities[kept[log.episodes]]
    log = keep_episodes(log, kept)
    if log.schema.action.discrete and (log.actions[log.acted] == UNSEEN).all():
        raise InputError("none of the log's actions is one that the model has seen.")
    steps = Steps.of(model, log, epsilon, quantile, progress)
    if rule := describe_agreement(model.search.data):
        notes.append(f"Actions agree if they are {rule}.")
    result = replace(_shares(model, steps, seed), notes=(*notes, *remarks))
    return result if log.rewards is None else with_values(result, model, steps, probabilities, seed)


def _shares(model: Model, steps: Steps, seed: int) -> Evaluation:
    log = steps.log
    has_before = log.acted & np.roll(log.acted, 1) & (log.steps > 0)
    repeats = agree(model.search.data, log.actions, np.roll(log.actions, 1, axis=0))
    parts: dict[str, tuple[Bools, Bools]] = {
        "supported": (steps.supported[: len(log)], log.acted),
        "agreement": (steps.agrees, log.acted),
        "agreement_on_changes": (steps.agrees, has_before & ~repeats),
        "repetition": (repeats, has_before),
    }
    statistics = {
        name: ratio(steps.per_episode(hits & among), steps.per_episode(among))
        for name, (hits, among) in parts.items()
    }
    found: dict[str, Any] = estimates(statistics, log.n_episodes, seed)
    return Evaluation(log.n_episodes, int(log.acted.sum()), **found)


def with_values(
    result: Evaluation, model: Model, steps: Steps, probabilities: Floats | None, seed: int
) -> Evaluation:
    """Add the estimates of value, and the verdict."""
    log, discount = steps.log, model.search.config.discount
    returns = steps.per_episode(steps.rewards * discount**log.steps)
    q = fitted_q(steps, discount)
    methods, sizes, doubts = (
        {"fqe": q.statistic},
        {"fqe": q.effective_size},
        {"fqe": doubt_on_fit(q)},
    )
    notes = list(result.notes)
    if log.schema.action.discrete:
        result = replace(result, probabilities="estimated" if probabilities is None else "logged")
        if probabilities is None:
            inputs = model.search.encoder.scaler.observations(log.observations)
            probabilities = estimated_probabilities(steps, inputs)
            notes.append("The logged actions' probabilities were estimated from these episodes.")
        weights = step_weights(steps, probabilities)
        methods["wis"] = ratio(weights[log.last] * returns, weights[log.last])
        methods["dr"] = doubly_robust(steps, weights, q, discount)
        sizes["wis"] = sizes["dr"] = effective_size(weights[log.last])
        doubts["wis"] = doubts["dr"] = doubt_on_weights(sizes["wis"], weights[log.last].mean())
    if result.probabilities != "logged":
        notes.append(
            "If whoever acted knew something that the log omits, every estimate is biased."
        )
    if not log.terminal.all():
        notes.append("Returns count only as far as the episodes were recorded.")

    gains = {f"gain {name}": less(method, mean(returns)) for name, method in methods.items()}
    found = estimates({"log": mean(returns), **methods, **gains}, log.n_episodes, seed)
    answered = [name for name in methods if name in found]
    result = replace(
        result,
        logged_value=found["log"],
        values={name: found[name] for name in answered},
        gains={name: found[f"gain {name}"] for name in answered},
        effective_sample_sizes=sizes,
        doubts={name: doubt for name, doubt in doubts.items() if doubt},
        notes=tuple(notes),
    )
    word, reason = verdict(result.gains, result.doubts)
    return replace(result, verdict=word, reason=reason)

"""Evaluate a controller on a log, with no simulator."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.estimation.bootstrap import mean, ratios
from abc_control.estimation.doubly_robust import Gain
from abc_control.estimation.steps import Steps
from abc_control.evaluation.arms import beside_the_best, with_arms
from abc_control.evaluation.drift import doubt_on_drift
from abc_control.evaluation.harms import harm_rates, verdict_with_harms
from abc_control.evaluation.judged import Judged, Terms, to_judge
from abc_control.evaluation.modelled import Modelled, modelled_runs
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.verdict import doubt_on_dropout, doubt_on_overlap, verdict
from abc_control.method.estimate import Estimate, clipped, moved
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats


def evaluate_log(model: Model, source: Dataset | Source | None, terms: Terms) -> Evaluation:
    """See ``Controller.evaluate``."""
    _, advise = to_judge(model, source, terms)
    judged = advise()
    gain = judged.gain_from(judged.advice.actions) if model.objective.rewarded else None
    return evaluation_of(judged, gain, modelled_runs(judged))


def evaluation_of(judged: Judged, gain: Gain | None, runs: Modelled | str) -> Evaluation:
    steps, notes = judged.steps, judged.notes
    log, rows, acted, corpus = steps.log, steps.rows, steps.acted, judged.model.search.data
    agree = partial(corpus.schema.action.agree, corpus.actions)
    agrees, repeats = agree(steps.advice, steps.taken), agree(steps.taken, log.actions[rows - 1])
    has_before = acted & log.acted[rows - 1] & (log.steps[rows] > 0)
    found: dict[str, Any] = shares(
        judged,
        supported=(judged.advice.supported, acted),
        agreement=(agrees, acted),
        agreement_on_changes=(agrees, has_before & ~repeats),
        repetition=(repeats, has_before),
    )
    if rule := corpus.schema.action.describe_agreement(corpus.actions):
        notes = [*notes, f"Actions agree if they are {rule}."]
    result = Evaluation(steps.n_episodes, int(acted.sum()), **found, notes=tuple(notes))
    return result if gain is None else _with_values(result, judged, gain, runs)


def shares(judged: Judged, **asked: tuple[Bools, Bools]) -> dict[str, Estimate]:
    """For each name, how often its first flags hold among the steps with its second."""
    steps = judged.steps
    counts = {
        name: (steps.per_unit(hits & among), steps.per_unit(among))
        for name, (hits, among) in asked.items()
    }
    return ratios(counts, judged.terms.seed, steps.clusters, steps.weights)


def _with_values(
    result: Evaluation, judged: Judged, gain: Gain, runs: Modelled | str
) -> Evaluation:
    """Add the estimates of value, and the verdict."""
    model, steps, terms = judged.model, judged.steps, judged.terms
    log, rows, probabilities = steps.log, steps.rows, steps.probabilities
    modelled = runs.gain() if isinstance(runs, Modelled) else None
    returns = steps.returns(judged.discount)
    logged = mean(returns, terms.seed, steps.clusters, steps.weights)
    possible = _possible(model, steps)
    value, advantage = gain.estimate(returns), gain.estimate()
    # Only the corrected estimate can say how far off the uncorrected one may be.
    direct = steps.mean(gain.direct)
    values = {"dr": value, "fqe": replace(value, value=direct + logged.value)}
    gains = {"dr": advantage, "fqe": replace(advantage, value=direct)}
    if modelled is not None:
        values["model"], gains["model"] = moved(modelled, logged.value), modelled
    gains = {name: possible_gain(model, steps, one) for name, one in gains.items()}
    thin = doubt_on_overlap(gain) or doubt_on_dropout(steps)
    drift = None if terms.cross_fit else doubt_on_drift(model, log, rows)
    result = with_arms(replace(result, harms=harm_rates(judged, runs)), judged, gain, possible)
    horizon = steps.times.max() + 1
    word, reason = verdict(gains["dr"], gains.get("model"), thin, drift, horizon, steps.unit_name)
    reason += beside_the_best(result) * (word == "better")
    word, reason = verdict_with_harms(word, reason, result.harms)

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
        values={name: clipped(one, *possible) for name, one in values.items()},
        gains=gains,
        effective_sample_sizes=dict.fromkeys(("dr", "fqe"), gain.effective_size),
        doubts=dict.fromkeys(("dr", "fqe"), doubt) if doubt else {},
        probabilities="estimated" if probabilities is None else "logged",
        verdict=word,
        reason=reason,
        notes=tuple(notes),
    )


def possible_gain(model: Model, steps: Steps, gain: Estimate) -> Estimate:
    logged = steps.mean(steps.returns(model.search.config.discount))
    return clipped(gain, *_possible(model, steps) - logged)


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

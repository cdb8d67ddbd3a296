"""Put a committee's questions to a model, on one set of held-out steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted
from abc_control.common.progress import progress_bar
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.estimation.doubly_robust import Contrasts, Gain, doubly_robust
from abc_control.estimation.steps import LEAST_DESCRIBED, LEAST_EPISODES
from abc_control.evaluation.assessment import verdict
from abc_control.evaluation.assessment.changes import Description
from abc_control.evaluation.assessment.courses import courses_of
from abc_control.evaluation.assessment.disclosure import Disclosure
from abc_control.evaluation.assessment.outcomes import (
    LOOK_ALIKE,
    Columns,
    in_subgroups,
    look_alikes,
    on_outcome,
    pooled,
)
from abc_control.evaluation.assessment.results import Finding, Findings
from abc_control.evaluation.assessment.sensitivity import recorded_strengths, sensitivity_of
from abc_control.evaluation.assessment.stability import stability_of
from abc_control.evaluation.assessment.targeting import targeting_of
from abc_control.evaluation.judged import Judged, Terms, to_judge
from abc_control.evaluation.modelled import modelled_runs
from abc_control.evaluation.offline import evaluation_of, shares
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.verdict import reliable
from abc_control.explain.effects import describe_staying
from abc_control.method.batch import Advice
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools

_FIFTHS = "lowest", "second", "middle", "fourth", "highest"
_MOST_NAMED, _MOST_REFITS = 20, 1000
_N_BANDS = 4  # actions whose odds measure the recorded features
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Questions:
    """See ``Controller.assess``."""

    by: Names
    outcomes: Names
    placebos: Names
    n_refits: int
    terms: Terms


def assess(model: Model, source: Dataset | Source | None, asked: Questions) -> Findings:
    terms, n_refits = asked.terms, whole("n_refits", asked.n_refits, 0, _MOST_REFITS)
    by, outcomes, placebos = (_names(n, getattr(asked, n)) for n in ("by", "outcomes", "placebos"))
    steps, advise = to_judge(model, source, terms)

    # Whatever can be refused is refused before the work.
    outcomes = list(dict.fromkeys([*dict(steps.log.schema.components), *outcomes]))
    table = None if isinstance(source, Dataset) else source
    columns = Columns(steps, by + outcomes + placebos, table)
    disclosure = Disclosure(steps)
    groups = {text: pooled(columns.subgroups(text), steps, disclosure) for text in by}
    paid = dict(map(columns.outcome, outcomes))
    idle = {text: columns.placebo(text) for text in placebos}

    judged = advise()
    model, steps, advice, discount = judged.model, judged.steps, judged.advice, judged.discount
    acted, rewarded, corpus = steps.acted, model.objective.rewarded, model.search.data
    if rewarded:
        idle = {LOOK_ALIKE: look_alikes(judged)} | idle
    if not model.has_usual:  # so it departs wherever the lottery drew another action
        advice = advice._replace(usual=np.where(acted[:, None], steps.taken, advice.usual))
    with progress_bar("assessing", 4, terms.progress) as bar:
        described = Description(judged)
        departs = acted & ~described.agree(advice.actions, advice.usual)
        rules, by_rules = described.rules(disclosure)
        bar.update()
        gain, fifths, rules_gain, sensitivity = None, tuple[Finding, ...](), None, None
        if rewarded:
            gain, fifths = _gain_and_fifths(judged, advice, departs)
        if gain and reliable(gain):
            rules_gain, own = reliable(judged.gain_from(by_rules) - gain), described.own.taken
            bands = corpus.schema.action.bands(own, 0.5)[:_N_BANDS]
            taken = np.column_stack([test(own) for _, test in bands])
            recorded = recorded_strengths(described.situations, taken)
            agrees = described.agree(steps.advice, steps.taken)
            sensitivity = sensitivity_of(gain, steps, agrees, discount, recorded)
        bar.update()
        subgroups = {text: in_subgroups(judged, groups[text], departs) for text in by}
        bar.update()
        others = tuple(on_outcome(judged, *named, disclosure) for named in paid.items())
        checks = tuple(on_outcome(judged, *named, disclosure) for named in idle.items())
        bar.update()

    runs = modelled_runs(judged)
    evaluation = evaluation_of(judged, gain, runs)
    courses, left_out = courses_of(runs, described.reliance) if steps.times.any() else ({}, ())
    agreeing = described.agree(by_rules, steps.advice)
    rates = shares(judged, departures=(departs, acted), rules=(agreeing, acted))
    needed = verdict.more_episodes(model, evaluation, gain) if gain else None
    if gain and not reliable(gain):
        evaluation = _without_estimates(evaluation)
    usage = [described.usage(actions) for actions in (steps.taken, steps.advice, advice.usual)]
    if steps.n_units < LEAST_DESCRIBED:
        evaluation, usage = replace(evaluation, logged_value=None, harms={}), [{}] * 3
    findings = Findings(
        verdict=evaluation.verdict,
        reason=evaluation.reason,
        gain=evaluation.gains.get("dr"),
        evaluation=evaluation,
        action=", ".join(corpus.schema.action.columns),
        reward=corpus.schema.reward if rewarded else None,
        discount=discount if steps.times.any() else 1.0,
        unit=steps.unit_name,
        discrete=corpus.schema.action.discrete,
        departures=rates["departures"],
        changes=described.changes(advice, departs),
        usage={name: (share, usage[1][name]) for name, share in usage[0].items()},
        usual_usage=usage[2] if model.has_usual and rewarded else {},
        departs_where=described.departs_where(departs, disclosure) if model.has_usual else (),
        lottery=bool(model.lottery),
        baseline=_baseline(model),
        reliance=described.reliance,
        rules=rules,
        rules_agreement=rates["rules"],
        rules_gain=rules_gain,
        subgroups=subgroups,
        outcomes=others,
        fifths=fifths,
        more_episodes=needed and needed.episodes,
        rarely_taken=described.rarely_taken(disclosure),
        sensitivity=sensitivity,
        placebos=checks,
        stability=stability_of(judged, advice, n_refits) if n_refits else None,
        harms=evaluation.harms,
        targeting=targeting_of(judged) if rewarded else {},
        courses=courses,
        courses_left_out=left_out,
    )
    randomised = steps.probabilities is not None and not steps.times.any()
    return verdict.concluded(findings, needed, describe_staying(model), randomised)


def _without_estimates(evaluation: Evaluation) -> Evaluation:
    """Those of a world model stay, since a verdict may rest on them."""
    values, gains = (
        {name: one for name, one in found.items() if name == "model"}
        for found in (evaluation.values, evaluation.gains)
    )
    return replace(evaluation, values=values, gains=gains, actions={}, best_action=None)


def _baseline(model: Model) -> str:
    if not model.lottery:
        return "usual practice"
    return "the control" if model.has_usual else "the log's lottery"


def _gain_and_fifths(
    judged: Judged, advice: Advice, departs: Bools
) -> tuple[Gain, tuple[Finding, ...]]:
    """The departures are ranked by the advantage that the model states for them."""
    steps = judged.steps
    asked = departs if judged.model.has_usual else steps.acted  # or the draw would choose the steps
    ranked = np.flatnonzero(asked & np.isfinite(advice.advantages))
    parts = np.array_split(ranked[np.argsort(advice.advantages[ranked], kind="stable")], 5)
    contrasts = None
    if min(len(np.unique(steps.units[part])) for part in parts) >= LEAST_EPISODES:
        groups = np.column_stack([np.isin(np.arange(len(departs)), part) for part in parts])
        contrasts = Contrasts(steps.following(advice.usual).advice, groups)
    gain, *others = doubly_robust(judged.encoder, steps, judged.discount, None, contrasts)
    fifths = []
    for name, part, other in zip(_FIFTHS, parts, others, strict=False):
        n_episodes = len(np.unique(steps.log.episodes[steps.rows[part]]))
        stated = float(advice.advantages[part].mean())
        fifths.append(Finding(name, n_episodes, stated, reliable(other)))
    return gain, tuple(fifths)


def _names(what: str, given: Names) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(n, str) and n for n in names)):
        raise InputError(f"{what} is {quoted(given)}; give a column's name, or a list of names.")
    if len(names) > _MOST_NAMED:
        raise InputError(
            f"{what} names {counted(len(names), 'column')}; give at most {_MOST_NAMED}."
        )
    return list(dict.fromkeys(names))

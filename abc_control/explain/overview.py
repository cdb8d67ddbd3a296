"""A log, a model and a decision in a few lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import show, show_action, show_list
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.explain.figures import show_range, show_residual, show_return
from abc_control.explain.outcomes import count_cases
from abc_control.method.deliberation import Deliberation
from abc_control.method.harms import counts_once, rates_of
from abc_control.method.model import Model
from abc_control.method.results import Candidate
from abc_control.method.rows import Case


def show_ranges(case: Case) -> dict[str, str]:
    """By feature, its range among the rows that have it, and the share of those that do not."""
    gaps = np.isnan(case._data.observations[case._indices]).mean(axis=0).tolist()
    return {
        name: show_range(values) + f", {min(max(gap, 0.01), 0.99):.0%} missing" * (0 < gap < 1)
        for (name, values), gap in zip(case.ranges.items(), gaps, strict=True)
    }


def show_advantage(candidate: Candidate, model: Model) -> str:
    gain = candidate.advantage
    usual = candidate._usual and model.has_usual
    if gain is None or gain.high is None or usual:
        return "-" if not usual else "control" if model.lottery else "usual"
    if model.sees_no_effect:
        return "cannot tell"
    return f"{show_return(model, gain.value, 2)} ± {show_return(model, gain.high - gain.value, 2)}"


def describe_log(data: Dataset) -> str:
    """What was understood from a log."""
    schema = data.schema
    kind = schema.action.describe(*data.action_range)
    ended = int(data.terminal.sum())
    return "\n".join(
        [
            f"Log       {counted(len(data), 'row')} in {counted(data.n_episodes, 'episode')}: "
            f"{ended} ended, {data.n_episodes - ended} timed out",
            f"Features  {show_list([feature.name for feature in schema.features]) or 'none'}",
            f"Action    {show_list(schema.action.columns)}: {kind}",
            f"Reward    {show(schema.reward) if schema.reward else 'none, so the log is imitated'}",
            *_harms(data),
            *_design(data),
        ]
    )


def _harms(data: Dataset) -> list[str]:
    if data.harms is None:
        return []
    spans = np.where(counts_once(data), "an episode", "a step")
    return [
        f"Harm      {show(name)}: {show(text)}, with a mean of {show(rate, 3)} {span}"
        for (name, text), rate, span in zip(data.schema.harms, rates_of(data), spans, strict=True)
    ]


def _design(data: Dataset) -> list[str]:
    schema, facts = data.schema, []
    if data.clusters is not None:
        facts.append(counted(len(np.unique(data.clusters)), "cluster"))
    facts += [
        f"{role} {show(name)}"
        for role in ("control", "probability", "weight")
        if (name := getattr(schema, role))
    ]
    if data.weights is not None and (lost := np.sum(data.weights[data.starts[:-1]] == 0)):
        what = "censored before the horizon" if schema.duration else "without an outcome"
        facts.append(f"{counted(int(lost), 'episode')} {what}, for which like ones stand in")
    return [f"Design    {'; '.join(facts)}"] if facts else []


def describe_model(model: Model) -> str:
    """What a fit chose."""
    search, residuals = model.search, model.calibration.residuals
    threshold = (
        f"epsilon {show(model.epsilon)}, exceeded by {np.mean(residuals > model.epsilon):.1%} of "
        f"{counted(len(residuals), 'held-out step')}"
    )
    if search.config.quantile is not None:
        threshold = f"the {search.config.quantile:.0%} of candidates with the least residual"
    steps, n_cases = counted(search.encoder.history, "step"), len(search.cases)
    cases = f"{counted(n_cases, 'case')}; the {search.encoder.kind} encoder sees"
    if search.cases.radii is not None:
        size = counted(round(float(np.median(np.diff(search.cases.bounds)))), "step")
        cases = f"{counted(n_cases, 'cohort')} of about {size}; it sees"
    lines = [f"Model     {model.belief} belief: {cases} {steps}"]
    if errors := model.calibration.errors:
        lines.append(
            f"          held-out error {errors[0]:.2f} by single rows, {errors[1]:.2f} by cohorts"
        )
    lines.append(f"Threshold {threshold}")
    if search.constraints is not None:
        limits = "; ".join(search.constraints.describe(search.data)) or "none"
        lines += [f"Limits    {limits}", f"Fallback  {show(search.config.fallback)}"]
    return "\n".join(lines)


def describe_decision(
    decision: Deliberation, episode: EpisodeId, step: int, full: Sequence[Any] = ()
) -> str:
    """One line: the action, whether it is supported, and its heaviest case.

    Args:
        full: The actions whose capacity went to others.
    """
    facts = ["supported" if decision.supported else "UNSUPPORTED", *map(show, decision.unfamiliar)]
    if decision.unlike and not decision.unfamiliar:
        facts.append(f"its cases are unlike in {show_list(decision.unlike)}")
    if decision._ranking.fell_back[0]:
        facts.append(f"fallback {decision.fallback}")
    elif not decision._model.has_usual:
        gain = show_advantage(decision.candidates[0], decision._model)
        facts.append(f"practice was a lottery; advantage over it {gain}")
    elif decision._model.defers and decision.candidates[0]._usual:
        model = decision._model
        why = "the log cannot tell an effect" if model.sees_no_effect else "nothing surely beat it"
        usual = "the control" if model.lottery else "usual practice"
        facts.append(f"{usual}, as {why}" if model.stays else usual)
    elif decision._model.defers:
        gain = show_advantage(decision.candidates[0], decision._model)
        sure = "clear" if decision.clear else "not clear"
        facts.append(f"usually {show_action(decision.usual_action)}; advantage {gain}, {sure}")
    if full:
        facts.append(f"no capacity left for {show_list(full)}")
    if decision.averted:
        other = show_action(decision.unpriced_action)
        facts.append(f"{other} but for the harm {show_list(decision.averted)}")
    if decision.limited:
        facts.append(f"limited from {show_action(decision.unlimited_action)}")
    facts += [f"BREAKS {limit}" for limit in decision.broken]
    if decision.value is not None:
        facts.append(f"value {show_return(decision._model, decision.value, 4)}")
    if decision.probabilities is not None:
        facts.append(f"probability {decision.score:.2f}")
    facts.append(f"residual {show_residual(decision, decision.residual)}")
    if decision.cases:
        row = decision.cases[0]._shown[0]
        facts.append(
            f"{count_cases(decision.cases)}, led by episode {show(row.episode)} step {row.step}"
        )
    if decision.left_out is not None:
        facts.append("own episode not cited")
    return (
        f"episode {show(episode)}, step {step}: {show_action(decision.action)} ({'; '.join(facts)})"
    )

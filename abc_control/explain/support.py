"""Sentences on whether a decision's cases are like the present, and on what follows if not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abc_control.common.text import show, show_action, show_list
from abc_control.explain.figures import show_epsilon, show_range, show_reading, show_residual
from abc_control.method.deliberation import Deliberation
from abc_control.method.results import Candidate
from abc_control.method.rows import Case, range_of

_MOST_NAMED = 3


class Match(NamedTuple):
    """One feature that matters, as text: the present's value, and the range in the cases' rows."""

    name: str
    present: str
    theirs: str
    far: bool


def matches(decision: Deliberation, candidate: Candidate | None = None) -> list[Match]:
    """The far ones first, and then by how much they matter."""
    model, subject = decision._model, candidate or decision
    data, asked = model.search.data, model.nearness.features
    if not subject.cases:
        return []
    rows, found = _typical_rows(subject.cases), []
    for j in asked[np.argsort(-model.calibration.bearing[asked], kind="stable")]:
        feature = data.schema.features[j]
        theirs = show_range(range_of(feature, data.observations[rows, j]))
        present = show_reading(decision.observation[feature.name])
        found.append(Match(feature.name, present, theirs, feature.name in subject.unlike))
    return sorted(found, key=lambda match: not match.far)


def _typical_rows(cases: Sequence[Case], n: int = 200) -> list[int]:
    """Evenly spaced by weight, so that a case that hardly counts does not stretch a range."""
    rows = np.concatenate([case._indices for case in cases])
    shares = np.cumsum(np.concatenate([case.weight * case._shares for case in cases]))
    return list(rows[np.searchsorted(shares, (np.arange(n) + 0.5) / n * shares[-1])])


def why_unsupported(decision: Deliberation, candidate: Candidate) -> str:
    """The end of a sentence, with each reason that holds."""
    if decision.unfamiliar:
        return "; ".join(map(show, decision.unfamiliar))
    if not candidate.cases or (decision.probabilities is not None and candidate.score == 0):
        return "no similar case took it"
    rare = "the log almost never takes it in histories like this"
    reasons = [] if candidate._plausible else [rare]
    if far := [match for match in matches(decision, candidate) if match.far]:
        named = [f"{show(m.name)} ({m.present} here; theirs {m.theirs})" for m in far[:_MOST_NAMED]]
        more = f" and {len(far) - _MOST_NAMED} more" * (len(far) > _MOST_NAMED)
        reasons.append(f"its cases are unlike the present in {', '.join(named)}{more}")
    residual = show_residual(decision, candidate.residual)
    size = f"its residual (how far its cases are from this) is {residual}"
    if decision.epsilon is not None and candidate.residual > decision.epsilon:
        reasons.append(f"{size}, above epsilon {show_epsilon(decision, candidate.residual)}")
    elif not reasons:
        reasons.append(f"{size}, outside the least {decision.quantile:.0%} of candidates")
    return "; ".join(reasons)


def status_of(decision: Deliberation, candidate: Candidate) -> str:
    """A word or three for a table."""
    stored = decision._model.search.data.schema.action.encode(candidate.action)
    feasible = decision._batch.proposal.feasible
    if candidate not in decision.candidates:
        if any(np.array_equal(stored, action) for action in decision._forbidden):
            return "forbidden"
        if feasible is not None and feasible.broken_by(stored):
            return "breaks a limit"
    return "supported" if candidate.supported else "unsupported"


def describe_support(decision: Deliberation) -> str:
    chosen, model = decision.candidates[0], decision._model
    if decision.supported:
        names = [match.name for match in matches(decision)]
        if not names:
            return "Supported: the log has cases like this one."
        every = f"all {len(names)} features that the model relies on"
        which = show_list(names) if len(names) <= _MOST_NAMED else every
        return f"Supported: its cases are near the present in {which}."
    if decision._ranking.fell_back[0]:
        displaced = decision.candidates[1] if chosen.supported else chosen
        subject = "" if decision.unfamiliar else f"for {show_action(displaced.action)}, "
        return f"UNSUPPORTED: {subject}{why_unsupported(decision, displaced)}."
    remark = "the nearest that the log comes to an answer"
    if chosen._usual and model.defers:
        guess = "a guess at what the log would do"
        remark = "the action that stands for everyone" if model.lottery else guess
    return f"UNSUPPORTED: {why_unsupported(decision, chosen)}. This is only {remark}."


def describe_residual(decision: Deliberation) -> str:
    size = show_residual(decision, decision.residual)
    opening = f"The residual (how far the cases are from this, all told) is {size}"
    if decision.epsilon is None:
        return f"{opening}, and the least {decision.quantile:.0%} of candidates pass."
    side = "within" if decision.residual <= decision.epsilon else "above"
    return f"{opening}, {side} epsilon {show_epsilon(decision)}."

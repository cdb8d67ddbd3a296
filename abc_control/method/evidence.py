"""Read one history's candidates, and the cases behind each, out of its weighed batch."""

from math import isnan

import numpy as np

from abc_control.method.batch import Batch
from abc_control.method.choosing import Ranking
from abc_control.method.estimate import Estimate, Z, around
from abc_control.method.results import Candidate
from abc_control.method.rows import Case
from abc_control.solvers.arrays import Floats, Ints


def value_of(batch: Batch, option: int) -> float | None:
    return None if isnan(value := batch.scored.values.item(option)) else value


def advantage_of(batch: Batch, option: int) -> Estimate | None:
    gain, error = batch.scored.advantages.item(option), batch.scored.errors.item(option)
    return None if isnan(gain) else around(gain, Z * error)


def candidate_of(batch: Batch, ranking: Ranking, i: int) -> Candidate:
    weighed, scored, usual = batch.weighed, batch.scored, batch.proposal.usual
    features = batch.model.intact().search.data.schema.features
    return Candidate(
        action=batch.model.search.data.schema.action.decode(weighed.actions[i]),
        value=value_of(batch, i),
        score=float(scored.scores[i]),
        residual=float(weighed.hull.residuals[i]),
        supported=bool(ranking.supported[i]),
        unlike=tuple(features[j].name for j in batch.model.nearness.features[batch.far[i]]),
        spread=float(weighed.hull.spreads[i]),
        residual_penalty=float(scored.residual_penalties[i]),
        evidence_penalty=float(scored.evidence_penalties[i]),
        harm_penalty=0.0 if scored.harm_penalties is None else float(scored.harm_penalties[i]),
        advantage=advantage_of(batch, i),
        cases=_cases(batch, i),
        _usual=bool(usual is not None and usual[0] == i),
        _plausible=bool(batch.proposal.plausible[i]),
    )


def voters(batch: Batch) -> tuple[Case, ...]:
    """When imitating discrete actions, the cases of all of them."""
    codes = np.flatnonzero(batch.scored.scores).tolist()
    return _heaviest_first([case for code in codes for case in _cases(batch, code)])


def _cases(batch: Batch, option: int) -> tuple[Case, ...]:
    model, weighed = batch.model.intact(), batch.weighed
    cases, values, skip = model.search.cases, model.values, weighed.skip[option]
    support, weights = weighed.hull.support[option], weighed.hull.weights[option]
    if model.objective.votes:
        cases, hull = model.votes.parts, weighed.hull[np.array([option])]
        (support,), (weights,) = model.votes.split(hull, skip[None], weighed.actions[option])
    found, expected = [], float(batch.scored.expected[0])
    for case, weight in zip(support.tolist(), weights.tolist(), strict=True):
        if weight > 0:
            rows, counts = cases.rows(case, skip)
            value = None if values is None else expected + _mean(values, rows, counts)
            value = None if value is None else model.within_possible(value)
            found.append(Case(weight, value, model, rows.copy(), batch.readings.presents[0]))
    return _heaviest_first(found)


def _mean(values: Floats, rows: Ints, counts: Floats) -> float:
    return float(values[rows[0]] if len(rows) == 1 else values[rows] @ counts / counts.sum())


def _heaviest_first(cases: list[Case]) -> tuple[Case, ...]:
    return tuple(sorted(cases, key=lambda case: -case.weight))

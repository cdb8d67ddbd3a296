"""One decision: from a stored history to a choice, in the user's terms."""

from collections.abc import Callable
from functools import partial
from math import isnan
from typing import Any

import numpy as np

from abc_control.config import USUAL
from abc_control.corpus.actions import Allowed, Forbidden
from abc_control.corpus.dataset import Dataset
from abc_control.method.batch import Batch
from abc_control.method.choosing import Ranking, threshold
from abc_control.method.estimate import Z, around
from abc_control.method.fallback import fallback_name, stored_fallback
from abc_control.method.model import Model
from abc_control.method.outside import unfamiliar
from abc_control.method.results import Candidate, History, Recommendation
from abc_control.method.rows import Case
from abc_control.solvers.arrays import Floats, Ints

_MOST_KEPT = 256  # earlier steps: the longest window


def decide(
    model: Model, observations: Floats, actions: Floats, step: int, **options: Any
) -> Recommendation:
    """Decide at ``step`` of one stored episode. Later rows serve only to recognise the episode."""
    recent = slice(max(step - _MOST_KEPT, 0), step + 1)
    history = History(step, observations[recent], actions[recent].copy())
    return decide_apart(
        model, history, model.recogniser.find(observations, actions, None), **options
    )


def decide_in(
    model: Model, log: Dataset, position: int, step: int, **options: Any
) -> Recommendation:
    """Decide at ``step`` of a log's episode at ``position``. The log has the model's schema."""
    rows, name = slice(log.starts[position], log.starts[position + 1]), log.episode_ids[position]
    own = model.recogniser.find(log.observations[rows], log.actions[rows], name)
    return decide_apart(model, History.in_log(log, position, step), own, **options)


def decide_apart(
    model: Model,
    history: History,
    own: int | None,
    *,
    epsilon: float | None = None,
    quantile: float | None = None,
    forbidden: Forbidden | None = None,
    fallback: Any = None,
) -> Recommendation:
    """Decide at the end of a history, without citing the corpus's episode at position ``own``."""
    search = model.search
    data, encoder = search.data, search.encoder
    epsilon, quantile = threshold(model, epsilon, quantile)
    ruled_out: list[Floats] = []
    allowed = _noting(data.schema.action.mask(forbidden), ruled_out)
    skip = np.zeros((1, 2), np.int64)
    if own is not None:
        skip = model.own_rows(np.array([own]), np.array([history.step]))

    observations = history.observations[-encoder.history :]
    actions = history.actions[-encoder.history :]
    readings = encoder.read(history.observations[None], history.actions[None], history.step)

    offered = None if fallback is None else stored_fallback(fallback, data.schema)[None]
    feasible = None
    if search.constraints is not None or offered is not None:
        seen, taken, step = history.across_outages(search.look_back)
        feasible = search.feasible_of(seen[None], taken[None], step, offered)
    batch = Batch(model, readings, skip, feasible, allowed)
    proposal = batch.proposal
    proposal.refuse_if_stuck(history.row and history.row.episode, history.step)
    ranking = batch.ranked(epsilon, quantile)
    best, usual = int(ranking.best[0]), batch.usual
    chosen = _candidate(batch, ranking, observations[-1], best)
    probabilities, cases = None, partial(getattr, chosen, "cases")
    if search.objective.votes:
        shares = batch.scored.scores.tolist()
        probabilities = dict(zip(data.schema.action.labels or (), shares, strict=True))
        cases = partial(_voters, batch, observations[-1])
    used = None if chosen.supported else USUAL
    if feasible is not None and ranking.fell_back[0]:
        used = fallback_name(search.config, offered is not None)
    limited: tuple[str, ...] = ()
    if search.config.limits is not None:
        limited, unlimited = _without_limits(batch, ranking, allowed, epsilon, quantile)
    return Recommendation(
        action=chosen.action,
        value=chosen.value,
        score=chosen.score,
        residual=chosen.residual,
        supported=chosen.supported and not ranking.fell_back[0],
        usual_action=None
        if usual is None or not model.has_usual
        else data.schema.action.decode(proposal.actions[usual[0]]),
        advantage=chosen.advantage,
        clear=bool(batch.clear(best)),
        probabilities=probabilities,
        epsilon=epsilon if quantile is None else None,
        quantile=quantile,
        unfamiliar=unfamiliar(search, observations, actions[:-1]) if batch.strange[0] else (),
        left_out=None if own is None else data.episode_ids[own],
        fallback=used,
        limited=limited,
        unlimited_action=data.schema.action.decode(unlimited) if limited else None,
        broken=() if feasible is None else feasible.broken_by(proposal.actions[best]),
        _chosen=chosen,
        _others=partial(_runners_up, batch, ranking, observations[-1]),
        _find_cases=cases,
        _history=history,
        _batch=batch,
        _ranking=ranking,
        _forbidden=ruled_out,
    )


def _without_limits(
    batch: Batch,
    ranking: Ranking,
    allowed: Allowed | None,
    epsilon: float,
    quantile: float | None,
) -> tuple[tuple[str, ...], Floats]:
    """The limits that changed a choice, and what it would have been if they were lifted for it."""
    proposal, chosen = batch.proposal, batch.proposal.actions[ranking.best[0]]
    free = Batch(batch.model, batch.readings, batch.skip, allowed=allowed)
    choice = free.choose(*((epsilon, None) if quantile is None else (None, quantile)))
    usual = free.proposal.usual
    wanted, others = choice.actions[0], free.proposal.actions[slice(0) if usual is None else usual]
    assert proposal.unlimited is not None
    assert proposal.feasible is not None
    if not choice.supported[0] and not np.isnan(proposal.unlimited).any():
        wanted = proposal.unlimited[0]
    if np.array_equal(wanted, chosen):
        return (), chosen
    # A choice within the limits changes too if the usual action that it had to beat is not.
    found = (proposal.feasible.broken_by(action) for action in (wanted, *others))
    departure = wanted - (others[0] if len(others) else wanted)
    too_far = tuple(proposal.feasible.constraints.departures_beyond(departure))
    return next(filter(None, found), ()) + too_far, wanted


def weigh_another(decision: Recommendation, stored: Floats) -> Candidate:
    """Weigh a (width,) stored action that was not among a decision's candidates."""
    known = np.flatnonzero((decision._batch.proposal.actions == stored).all(axis=1))
    if len(known):  # it was weighed only to compare with
        present = decision._history.observations[-1]
        return _candidate(decision._batch, decision._ranking, present, int(known[0]))
    batch = _beside(decision, stored, allowed=False)
    ranking = batch.rank(decision.epsilon, decision.quantile)
    return _candidate(batch, ranking, decision._history.observations[-1], -1)


def would_win(decision: Recommendation, stored: Floats) -> bool:
    """Whether a (width,) stored action would have been chosen, had it been a candidate."""
    batch = _beside(decision, stored, allowed=True)
    order = batch.rank(decision.epsilon, decision.quantile).order
    return bool(order[0] == len(order) - 1)


def _beside(decision: Recommendation, stored: Floats, allowed: bool) -> Batch:
    old = decision._batch
    return Batch(old.model, old.readings, old.skip, proposal=old.proposal.beside(stored, allowed))


def _noting(
    allowed: Callable[[Floats], bool] | None, refused: list[Floats]
) -> Callable[[Floats], bool] | None:
    """The same test, which also lists the actions that fail it."""
    if allowed is None:
        return None

    def test(stored: Floats) -> bool:
        if not (passed := allowed(stored)):
            refused.append(stored)
        return passed

    return test


def _runners_up(batch: Batch, ranking: Ranking, present: Floats) -> list[Candidate]:
    order = ranking.order[1 : batch.proposal.allowed.sum()]
    return [_candidate(batch, ranking, present, i) for i in order]


def _candidate(batch: Batch, ranking: Ranking, present: Floats, i: int) -> Candidate:
    weighed, scored, usual = batch.weighed, batch.scored, batch.proposal.usual
    value, gain, reach = scored.values.item(i), scored.advantages.item(i), Z * scored.errors.item(i)
    features = batch.model.intact().search.data.schema.features
    return Candidate(
        action=batch.model.search.data.schema.action.decode(weighed.actions[i]),
        value=None if isnan(value) else value,
        score=float(scored.scores[i]),
        residual=float(weighed.hull.residuals[i]),
        supported=bool(ranking.supported[i]),
        unlike=tuple(features[j].name for j in batch.model.nearness.features[batch.far[i]]),
        spread=float(weighed.hull.spreads[i]),
        residual_penalty=float(scored.residual_penalties[i]),
        evidence_penalty=float(scored.evidence_penalties[i]),
        harm_penalty=0.0 if scored.harm_penalties is None else float(scored.harm_penalties[i]),
        advantage=None if isnan(gain) else around(gain, reach),
        _usual=bool(usual is not None and usual[0] == i),
        _plausible=bool(batch.proposal.plausible[i]),
        _find_cases=partial(_cases, batch, present, i),
    )


def _cases(batch: Batch, present: Floats, option: int) -> tuple[Case, ...]:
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
            found.append(Case(weight, value, model, rows.copy(), present))
    return _heaviest_first(found)


def _voters(batch: Batch, present: Floats) -> tuple[Case, ...]:
    codes = np.flatnonzero(batch.scored.scores).tolist()
    return _heaviest_first([case for code in codes for case in _cases(batch, present, code)])


def _mean(values: Floats, rows: Ints, counts: Floats) -> float:
    return float(values[rows[0]] if len(rows) == 1 else values[rows] @ counts / counts.sum())


def _heaviest_first(cases: list[Case]) -> tuple[Case, ...]:
    return tuple(sorted(cases, key=lambda case: -case.weight))

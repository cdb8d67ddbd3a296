"""One decision: from a stored history to a choice, in the user's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from abc_control.config import USUAL
from abc_control.corpus.actions import Forbidden
from abc_control.corpus.dataset import Dataset
from abc_control.method.batch import Batch
from abc_control.method.choosing import threshold
from abc_control.method.deliberation import Deliberation, lifted
from abc_control.method.evidence import advantage_of, candidate_of, value_of
from abc_control.method.fallback import fallback_name, stored_fallback
from abc_control.method.model import Model
from abc_control.method.outside import unfamiliar
from abc_control.method.results import Candidate, History
from abc_control.solvers.arrays import Floats

_MOST_KEPT = 256  # earlier steps: the longest window


def decide(
    model: Model, observations: Floats, actions: Floats, step: int, **options: Any
) -> Deliberation:
    """Decide at ``step`` of one stored episode. Later rows serve only to recognise the episode."""
    recent = slice(max(step - _MOST_KEPT, 0), step + 1)
    history = History(step, observations[recent], actions[recent].copy())
    return decide_apart(
        model, history, model.recogniser.find(observations, actions, None), **options
    )


def decide_in(model: Model, log: Dataset, position: int, step: int, **options: Any) -> Deliberation:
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
) -> Deliberation:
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
    space, probabilities = data.schema.action, None
    if search.objective.votes:
        probabilities = dict(zip(space.labels or (), batch.scored.scores.tolist(), strict=True))
    used = None if ranking.supported[best] else USUAL
    if feasible is not None and ranking.fell_back[0]:
        used = fallback_name(search.config, offered is not None)
    has_usual = usual is not None and model.has_usual
    return Deliberation(
        action=space.decode(proposal.actions[best]),
        value=value_of(batch, best),
        score=batch.scored.scores.item(best),
        residual=batch.weighed.hull.residuals.item(best),
        supported=bool(ranking.supported[best] and not ranking.fell_back[0]),
        usual_action=space.decode(proposal.actions[usual][0]) if has_usual else None,
        advantage=advantage_of(batch, best),
        clear=bool(batch.clear(best)),
        probabilities=probabilities,
        epsilon=epsilon if quantile is None else None,
        quantile=quantile,
        unfamiliar=unfamiliar(search, observations, actions[:-1]) if batch.strange[0] else (),
        left_out=None if own is None else data.episode_ids[own],
        fallback=used,
        broken=() if feasible is None else feasible.broken_by(proposal.actions[best]),
        _history=history,
        _batch=batch,
        _ranking=ranking,
        _forbidden=ruled_out,
        # The user's mask may answer otherwise later, so this cannot wait until it is asked for.
        _masked=None if allowed is None else lifted(batch, ranking, allowed, epsilon, quantile),
    )


def weigh_another(decision: Deliberation, stored: Floats) -> Candidate:
    """Weigh a (width,) stored action that was not among a decision's candidates."""
    known = np.flatnonzero((decision._batch.proposal.actions == stored).all(axis=1))
    if len(known):  # it was weighed only to compare with
        return candidate_of(decision._batch, decision._ranking, int(known[0]))
    batch = _beside(decision, stored, allowed=False)
    ranking = batch.rank(decision.epsilon, decision.quantile)
    return candidate_of(batch, ranking, -1)


def would_win(decision: Deliberation, stored: Floats) -> bool:
    """Whether a (width,) stored action would have been chosen, had it been a candidate."""
    batch = _beside(decision, stored, allowed=True)
    order = batch.rank(decision.epsilon, decision.quantile).order
    return bool(order[0] == len(order) - 1)


def _beside(decision: Deliberation, stored: Floats, allowed: bool) -> Batch:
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

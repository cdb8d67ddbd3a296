"""One decision: from a stored history to the best supported candidate."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset, EpisodeId
from abc_control.corpus.schema import ActionSpace, label_key
from abc_control.decision import Candidate, Case, Decision, Row, observation_of
from abc_control.model import Model
from abc_control.moment import Moment
from abc_control.scoring import Scored, score, threshold
from abc_control.search import Weighed, votes_on_actions
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.errors import InputError

Forbidden = Collection[Any] | Callable[[Any], bool]


def decide(
    model: Model,
    observations: Floats,
    actions: Floats,
    step: int,
    *,
    hint: EpisodeId | None = None,
    **options: Any,
) -> Decision:
    """Decide at ``step`` of one stored episode. Later rows serve only to recognise the episode."""
    own = model.recogniser.find(observations, actions, hint)
    return decide_apart(model, observations[: step + 1], actions[: step + 1], step, own, **options)


def decide_apart(
    model: Model,
    observations: Floats,
    actions: Floats,
    step: int,
    own: int | None,
    *,
    epsilon: float | None = None,
    quantile: float | None = None,
    forbidden: Forbidden | None = None,
    present: Row | None = None,
) -> Decision:
    """Decide at the last of these rows, without citing the corpus's episode at position ``own``."""
    search = model.search
    data, encoder = search.data, search.encoder
    epsilon, quantile = threshold(model, epsilon, quantile)
    ruled_out: list[Floats] = []
    allowed = _noting(_mask(data.schema.action, forbidden), ruled_out)
    skip = np.zeros((1, 2), np.int64)
    if own is not None:
        skip = model.own_rows(np.array([own]), np.array([step]))

    history = step, observations, actions[:-1], actions[-1].copy(), present
    observations, actions = observations[-encoder.history :], actions[-encoder.history :]
    steps = np.arange(len(observations))
    window = encoder.windows(observations, actions, steps).at(steps[-1:])
    unfamiliar = encoder.scaler.unfamiliar(observations, actions[:-1])

    precedents, n_neighbors = search.precedents(window, skip), model.n_neighbors
    owners, proposed = search.propose(window, skip, search.n_candidates, allowed, precedents)
    if len(owners) == 0:
        raise InputError("every candidate action is forbidden; allow at least one.")
    probabilities = cases = None
    others: Callable[[], Iterable[Candidate]]
    if votes_on_actions(data):
        nothing = np.full((1, 1), np.nan)
        weighed = search.weigh(window, skip, owners[:1], nothing, n_neighbors)
        passing = weighed.passing(epsilon, quantile) & (not unfamiliar)
        candidates, cases, probabilities = _votes(model, weighed, passing[0], proposed[:, 0])
        chosen, others = candidates[0], partial(tuple, candidates[1:])
    else:
        weighed = search.weigh(window, skip, owners, proposed, n_neighbors, precedents)
        passing = weighed.passing(epsilon, quantile) & (not unfamiliar)
        scored = score(model, weighed, passing)
        candidate = partial(_candidate, model, weighed, scored, passing)
        chosen, others = candidate(scored.order[0]), partial(map, candidate, scored.order[1:])
    return Decision(
        action=chosen.action,
        value=chosen.value,
        score=chosen.score,
        residual=chosen.residual,
        supported=chosen.supported,
        cases=chosen.cases if cases is None else cases,
        probabilities=probabilities,
        observation=observation_of(data.schema, observations[-1]),
        epsilon=epsilon if quantile is None else None,
        quantile=quantile,
        unfamiliar=unfamiliar,
        left_out=None if own is None else data.episode_ids[own],
        _chosen=chosen,
        _others=others,
        _moment=Moment(model, *history, window, skip, weighed, passing, ruled_out),
    )


def weigh_another(decision: Decision, stored: Floats) -> Candidate:
    """Weigh a (width,) stored action that was not among a decision's candidates."""
    moment = decision._moment
    model, search = moment.model, moment.model.search
    if votes_on_actions(search.data):
        return _votes(model, moment.weighed, moment.passing[0], stored)[0][0]
    owner, limit = np.zeros(1, np.int64), decision.epsilon
    precedents = search.precedents(moment.window, moment.skip)
    weighed = search.weigh(
        moment.window, moment.skip, owner, stored[None], model.n_neighbors, precedents
    )
    if limit is None:  # under a quantile, it passes if it fits as well as one that did
        limit = moment.weighed.hull.residuals[moment.passing].max(initial=-1.0)
    passing = weighed.passing(limit, None) & (not decision.unfamiliar)
    return _candidate(model, weighed, score(model, weighed, passing), passing, 0)


def decide_in(model: Model, log: Dataset, position: int, step: int, **options: Any) -> Decision:
    """Decide at ``step`` of a log's episode at ``position``. The log has the model's schema."""
    rows = slice(log.starts[position], log.starts[position + 1])
    hint = log.episode_ids[position]
    options["present"] = Row(hint, step, log, int(rows.start) + step)
    return decide(model, log.observations[rows], log.actions[rows], step, hint=hint, **options)


def checked_step(step: int | None, n_steps: int) -> int:
    """The step to decide at: the last, unless one is given."""
    if step is None:
        return n_steps - 1
    if not (isinstance(step, Integral) and 0 <= step < n_steps):
        raise InputError(f"there is no step {step!r}; the episode has steps 0 to {n_steps - 1}.")
    return int(step)


def _mask(space: ActionSpace, forbidden: Forbidden | None) -> Callable[[Floats], bool] | None:
    """Turn the user's forbidden actions into a test that a stored action is allowed."""
    if forbidden is None:
        return None
    if callable(forbidden):
        return lambda stored: not forbidden(space.decode(stored))
    if space.labels is None:
        raise InputError(
            "the actions are continuous, so forbidden must be a function that takes an action "
            "and returns True to forbid it, such as lambda dose: dose > 40."
        )
    codes = {label_key(label): code for code, label in enumerate(space.labels)}
    several = isinstance(forbidden, Collection) and not isinstance(forbidden, str)
    named = list(forbidden) if several else [forbidden]
    for label in named:
        # True equals 1, so a list of flags would pass as the actions 0 and 1.
        flag = isinstance(label, bool | np.bool_) and not isinstance(space.labels[0], bool)
        if flag or label_key(label) not in codes:
            raise InputError(
                f"forbidden lists {label!r}, which is not a logged action. "
                f"List actions from: {', '.join(map(repr, space.labels[:30]))}."
            )
    banned = {codes[label_key(label)] for label in named}
    return lambda stored: int(stored[0]) not in banned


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


def _candidate(model: Model, weighed: Weighed, scored: Scored, passing: Bools, i: int) -> Candidate:
    return Candidate(
        action=model.search.data.schema.action.decode(weighed.actions[i]),
        value=None if np.isnan(scored.values[i]) else float(scored.values[i]),
        score=float(scored.scores[i]),
        residual=float(weighed.hull.residuals[i]),
        supported=bool(passing[i]),
        spread=float(weighed.hull.spreads[i]),
        residual_penalty=float(scored.residual_penalties[i]),
        evidence_penalty=float(scored.evidence_penalties[i]),
        _find_cases=partial(_cases, model, weighed, i),
    )


def _support(model: Model, weighed: Weighed, option: int) -> list[tuple[float, Ints, Floats]]:
    """The weight, rows and row counts of each case behind one candidate."""
    pairs = zip(weighed.hull.support[option], weighed.hull.weights[option].tolist(), strict=True)
    rows_of = partial(model.search.cases.rows, skip=weighed.skip[option])
    return [(weight, *rows_of(case)) for case, weight in pairs if case >= 0]


def _cases(model: Model, weighed: Weighed, option: int) -> tuple[Case, ...]:
    values = model.values
    return tuple(
        Case(
            weight,
            None if values is None else _mean(values, rows, counts),
            model.search.data,
            rows,
        )
        for weight, rows, counts in _support(model, weighed, option)
    )


def _mean(values: Floats, rows: Ints, counts: Floats) -> float:
    return float(values[rows[0]] if len(rows) == 1 else values[rows] @ counts / counts.sum())


def _votes(
    model: Model, weighed: Weighed, passed: bool, allowed: Floats
) -> tuple[tuple[Candidate, ...], tuple[Case, ...], dict[Any, float]]:
    """Share the history's weights among the actions that its cases took."""
    data = model.search.data
    labels = data.schema.action.labels or ()
    by_action: list[list[Case]] = [[] for _ in labels]
    for weight, rows, counts in _support(model, weighed, 0):
        codes = data.actions[rows, 0].astype(int)
        for code in np.unique(codes):  # a pooled case is split, so that each part has one action
            share = float(counts[codes == code].sum() / counts.sum())
            by_action[code].append(Case(weight * share, None, data, rows[codes == code]))
    shares = [min(float(sum(case.weight for case in cases)), 1.0) for cases in by_action]
    candidates = tuple(
        Candidate(
            action=labels[code],
            value=None,
            score=shares[code],
            residual=float(weighed.hull.residuals[0]),
            supported=bool(passed and shares[code] > 0),
            spread=float(weighed.hull.spreads[0]),
            residual_penalty=0.0,
            evidence_penalty=0.0,
            _find_cases=partial(_heaviest_first, by_action[code]),
        )
        for code in sorted(allowed.astype(int), key=lambda code: -shares[code])
    )
    cases = _heaviest_first([case for cases in by_action for case in cases])
    return candidates, cases, dict(zip(labels, shares, strict=True))


def _heaviest_first(cases: list[Case]) -> tuple[Case, ...]:
    return tuple(sorted(cases, key=lambda case: -case.weight))

"""Fitted Q evaluation on the held-out log, with the minimal hull as the regression.

    y[t, i] = reward[i] + γ × recorded[t] × V[t + 1, situation after i]
    V[t, s] = Σ weight × y[t] over the hull of (s, the controller's action) among the logged steps

The weights are convex, so the iteration cannot diverge, as it can with a network. A hull never
cites its own episode. ``recorded[t]`` is the share of running episodes whose recording went on
after step t: the estimate looks exactly as far ahead as the log's own return does.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from abc_control.corpus.cases import Cases
from abc_control.corpus.schema import UNSEEN
from abc_control.evaluation.bootstrap import Statistic, effective_size
from abc_control.evaluation.steps import Steps
from abc_control.method.search import action_groups
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull
from abc_control.solvers.neighbors import build_forest, nearest

_NEIGHBORS = 32
_AROUND = 8  # cases around an exact match, which together count as
_PRIOR_ROWS = 0.5
_NEGLIGIBLE = 1e-5  # of the discounted mass of episodes still running
_MOST_STORED = 20_000_000  # errors; past that, neighbouring times share theirs
_MOST_STEPS = 100_000
_ORDINARY = 0.95  # the quantile of the logged steps' residuals past which a hull is a stretch


@dataclass(frozen=True, eq=False)
class FittedQ:
    """The estimate, and what the doubly robust one needs of it.

    Attributes:
        value: The mean over the episodes' first situations.
        influences: (n_episodes,) to first order, what one more copy of each would add to that.
        effective_size: From how much each episode's steps count, against the log's own use of them.
        stretched: The share of the controller's steps that the held-out log matches badly.
        starts: (n_episodes,) the value of each first situation.
        errors: (n_rows,) reward + γ × the next row's value − this row's, each at its own step.
    """

    value: float
    influences: Floats
    effective_size: float
    stretched: float
    starts: Floats
    errors: Floats

    @property
    def statistic(self) -> Statistic:
        """A linearised bootstrap. Refitting on resamples is not valid for nearest neighbours."""
        return lambda counts: self.value + (counts - 1) @ self.influences


def _smoothed(cases: Cases, hull: Hull, skip: Ints) -> tuple[Ints, Floats]:
    """Give the cases around an exact match a little weight, the less the more rows it has.

    A discrete state with a row or two can otherwise lead only to such states, round and round,
    so that its episodes never end and never earn their outcome.
    """
    exact = np.flatnonzero((hull.residuals == 0) & (np.sum(hull.support >= 0, axis=1) == 1))
    if len(exact) == 0:
        return hull.support, hull.weights
    matches = hull.support[exact, 0]
    distinct, inverse = np.unique(matches, return_inverse=True)
    forest = build_forest(cases.beliefs, cases.groups, cases.n_groups)
    near = nearest(forest, cases.beliefs[distinct], _AROUND + 1, cases.groups[distinct])[0]
    around, shares = np.full((len(skip), _AROUND), -1), np.zeros((len(skip), _AROUND))
    around[exact] = near[inverse, 1:]
    query, place = np.nonzero(around >= 0)
    shares[query, place] = cases.sizes(cases.terms(around[query, place], skip[query])) > 0
    given = _PRIOR_ROWS / (_PRIOR_ROWS + cases.sizes(cases.terms(matches, skip[exact])))
    shares[exact] *= (given / np.maximum(shares[exact].sum(axis=1), 1))[:, None]
    kept = hull.weights * (1 - shares.sum(axis=1, keepdims=True))
    return np.hstack([hull.support, around]), np.hstack([kept, shares])


class _Regression:
    """A linear map from one target per row to a prediction for each query."""

    def __init__(self, cases: Cases, beliefs: Floats, groups: Ints, skip: Ints, n_rows: int):
        hull = cases.decompose(beliefs, groups, skip, _NEIGHBORS)
        support, weights = _smoothed(cases, hull, skip)
        query, place = np.nonzero(weights > 0)
        terms = cases.terms(support[query, place], skip[query])
        factors = (weights[query, place] / cases.sizes(terms))[:, None] * [1.0, -1.0, 1.0]
        used = terms < len(cases.members)
        where = np.broadcast_to(query[:, None], terms.shape)[used], terms[used]
        self._matrix = csr_array((factors[used], where), (len(beliefs), len(cases.members) + 1))
        self._transpose = self._matrix.T.tocsr()
        self._ends = np.repeat(cases.bounds[1:], np.diff(cases.bounds))
        self._cases, self._n_rows, self.residuals = cases, n_rows, hull.residuals

    def __call__(self, targets: Floats) -> Floats:
        return self._matrix @ self._cases.running_sums(targets)

    def spread(self, mass: Floats) -> Floats:
        """The transpose: hand each query's mass to the rows that it cites."""
        tails = np.cumsum((self._transpose @ mass)[::-1])[::-1]
        result = np.zeros(self._n_rows)
        result[self._cases.members] = np.maximum(tails[:-1] - tails[self._ends], 0.0)
        return result


class _Process:
    """The controller acting in the held-out log. Where it cannot be followed, the log is."""

    def __init__(self, steps: Steps, discount: float) -> None:
        log, n = steps.log, len(steps.log)
        usable = log.acted & ~((log.actions[:, 0] == UNSEEN) & log.schema.action.discrete)
        groups, n_groups = action_groups(log, np.where(usable[:, None], log.actions, 0.0))
        cases = Cases.pool(steps.taken, steps.situations[:n], groups, n_groups, 1.0 * usable, 0.0)
        advised = steps.advised, action_groups(log, steps.advice)[0]
        self.policy = _Regression(cases, *advised, steps.own_rows(steps.owners), n)
        self.logged = _Regression(cases, steps.taken, groups, steps.own_rows(log.episodes), n)
        self.known: Bools = usable & np.isfinite(self.logged.residuals)
        self.idle: Bools = np.pad(steps.live & ~log.acted, (0, len(steps.owners) - n))
        self.forced: Bools = self.idle | np.isinf(self.policy.residuals)
        # Whose target a forced situation takes: its own if it is a step, else the row before.
        self._stand_ins = np.zeros(len(steps.owners), np.int64)
        self._onward = np.flatnonzero(steps.following >= 0)
        self._stand_ins[steps.following[self._onward]] = self._onward
        self._stand_ins[:n][steps.live] = np.flatnonzero(steps.live)

        running = np.bincount(log.steps[self._onward], minlength=1)
        stopped = np.bincount(log.steps[self._onward], steps.final[self._onward], len(running))
        self._recorded = 1 - stopped / np.maximum(running, 1)
        self.steps, self.discount = steps, discount

    def carried(self, time: int) -> float:
        return self.discount * (self._recorded[time] if time < len(self._recorded) else 1.0)

    def targets(self, time: int, later: Floats) -> Floats:
        steps = self.steps
        return steps.rewards + self.carried(time) * np.append(later, 0.0)[steps.following]

    def values(self, targets: Floats) -> Floats:
        return np.where(self.forced, targets[self._stand_ins], self.policy(targets))

    def occupancies(self) -> Iterator[tuple[Floats, Floats]]:
        """At each time, the discounted mass in each situation, and on each row that it cites."""
        steps, log = self.steps, self.steps.log
        mass = np.zeros(len(steps.owners))
        mass[log.starts[:-1]] = 1 / log.n_episodes
        longest = int(log.steps.max()) + 1
        for time in range(max(longest, min(10 * longest, _MOST_STEPS))):
            cited = self.policy.spread(np.where(self.forced, 0.0, mass))
            cited += np.bincount(self._stand_ins[self.forced], mass[self.forced], len(log))
            yield mass, cited
            moving = self.carried(time) * cited[self._onward]
            mass = np.bincount(steps.following[self._onward], moving, len(mass)).astype(float)
            if mass.sum() < _NEGLIGIBLE:
                return


def fitted_q(steps: Steps, discount: float) -> FittedQ:
    log, process = steps.log, _Process(steps, discount)
    n, horizon = len(log), sum(1 for _ in process.occupancies())
    stride = -(-horizon * n // _MOST_STORED)
    by_step = np.split(np.argsort(log.steps), np.cumsum(np.bincount(log.steps))[:-1])
    values, own, surprises = np.zeros(len(steps.owners)), np.zeros(n), {}
    for time in reversed(range(horizon)):
        targets = process.targets(time, values)
        values = process.values(targets)
        if time < len(by_step):
            own[by_step[time]] = values[by_step[time]]
        if time % stride == 0:
            surprises[time] = np.where(process.known, targets - process.logged(targets), 0.0)

    visits, uses, effects = np.zeros(len(values)), np.zeros(n), np.zeros(n)
    for time, (mass, cited) in enumerate(process.occupancies()):
        visits += mass
        uses += cited
        effects += cited * surprises[time - time % stride]
    starts = values[log.starts[:-1]]
    influences = starts / len(starts) + steps.per_episode(effects)
    ordinary = process.logged.residuals[process.known]
    limit = np.quantile(ordinary, _ORDINARY) if len(ordinary) else -1.0
    stretched = (process.policy.residuals > limit) & ~process.idle
    as_logged = steps.per_episode(steps.live * discount**log.steps)
    errors = steps.rewards + discount * np.where(steps.final, 0.0, np.roll(own, -1)) - own
    return FittedQ(
        value=float(starts.mean()),
        influences=influences - influences.mean(),
        effective_size=effective_size(steps.per_episode(uses) / as_logged),
        stretched=float(visits @ stretched / visits.sum()),
        starts=starts,
        errors=np.where(steps.live, errors, 0.0),
    )

"""The controller's gain over the log, by cross-fitted double reinforcement learning.

    gain = mean over episodes of  Σ γ^t (Q(s, advice) − Q(s, a))  +  Σ (w(s, a) − γ^t) δ
    δ = reward + γ Q(next s, advice there) − Q(s, a)

Q is the controller's action value. w says how much more often than the log it reaches a history and
action, discounted (Kallus and Uehara, JMLR 2020). The estimate's bias is the product of their
errors. Both are linear in one basis, and solve one system and its transpose (Uehara, Huang and
Jiang, ICML 2020), so no density is needed and a continuous action is no harder than a discrete one.
An episode is valued by the Q and w of the other folds. Where the log did as advised, the gain is 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.special import stdtrit

from abc_control.encoder.model import Encoder
from abc_control.estimation.basis import Basis
from abc_control.estimation.bootstrap import effective_size
from abc_control.estimation.steps import Steps
from abc_control.method.estimate import Estimate, around
from abc_control.solvers.arrays import Bools, Floats, Ints

_N_FOLDS = 5
_RIDGE = 1.5
_RIDGES = _RIDGE * 6.0 ** np.arange(8)  # to choose from, where no bias can come of it
_CHUNK, _MOST_KEPT = 4096, 8
_MARGIN = 1.15  # the folds share training rows, so their errors are not quite independent
_MISFIT = 0.25  # the share of Q's errors that is taken to point one way
_UNLIKE = 3.0  # times the leverage that 95% of the logged steps stay under
_LEAST_UNLIKE = 0.3  # a smaller leverage is that of several like rows
_MOST_CHECKED = 500


@dataclass(frozen=True, eq=False)
class Gain:
    """The estimate, unit by unit.

    Attributes:
        direct: (n_units,) by Q alone.
        corrected: (n_units,) doubly robust.
        correction: The mean of what the fitted weights add.
        misfits: (n_steps,) whose sum allows for errors of Q where the weights extrapolate.
        weights, errors: (n_steps,) w and δ.
        unit_weights, clusters: (n_units,) as in ``Steps``.
        margin: A factor on the standard error.
        effective_size: From how much each unit's steps count, against the log's own use of them.
        unmatched: The share of steps at which the log holds nothing like the advice.
    """

    direct: Floats
    corrected: Floats
    correction: float
    misfits: Floats
    weights: Floats
    errors: Floats
    unit_weights: Floats
    clusters: Ints
    margin: float
    effective_size: float
    unmatched: float

    def __sub__(self, other: Gain) -> Gain:
        """The paired difference of two policies' gains on the same steps."""
        linear = (a - b for a, b in zip(astuple(self)[:-5], astuple(other)[:-5], strict=True))
        size = min(self.effective_size, other.effective_size)
        design = self.unit_weights, self.clusters, self.margin
        return Gain(*linear, *design, size, max(self.unmatched, other.unmatched))  # type: ignore[call-arg]

    def estimate(self, baseline: Floats | float = 0.0) -> Estimate:
        """The gain, or with the units' own returns as the baseline, the controller's value.

        If a few units make up the variance, Student's t has as few degrees of freedom.
        """
        terms = self.corrected + baseline
        mean = float(np.mean(self.unit_weights * terms))
        misses = self.unit_weights * (terms - mean) / len(terms)
        squares = np.bincount(self.clusters, misses).astype(float) ** 2
        if len(squares) < 2:
            return Estimate(mean, None, None)
        error = self.margin * np.sqrt(squares.sum() * len(squares) / (len(squares) - 1))
        freedom = min(max(2 * effective_size(squares), 1), len(squares) - 1)
        spread = math.hypot(error, self.correction, np.abs(self.misfits).sum())
        reach = float(stdtrit(freedom, 0.975) * spread)
        return around(mean, reach)


class Contrasts(NamedTuple):
    """Asks what the advice gains over other actions at single steps, and is followed after both.

    Attributes:
        actions: (n_steps, width) the others.
        groups: (n_steps, n_groups) the steps to average over.
    """

    actions: Floats
    groups: Bools


def doubly_robust(
    encoder: Encoder,
    steps: Steps,
    discount: float,
    subgroups: Bools | None = None,
    contrasts: Contrasts | None = None,
) -> list[Gain]:
    """Estimate the gain, or that of each subgroup; and then any contrasts. Each has its own w.

    Args:
        subgroups: (n_units, k) flags.
    """
    assert steps.log.rewards is not None
    rewards, discounts = steps.log.rewards[steps.rows], np.power(discount, steps.times, dtype=float)
    chances = steps.chances
    exact = chances is not None and steps.log.one_step  # the ratios alone leave no bias
    if steps.log.one_step:  # or the ridge would make the gain depend on the rewards' level
        rewards = rewards - steps.mean(rewards)
    members = np.ones((steps.n_units, 1), bool) if subgroups is None else subgroups
    basis = Basis(encoder, steps, discount, members[:, :0] if subgroups is None else members)
    sampled, shares = steps.weights[steps.units], members / np.average(members, 0, steps.weights)
    counts, n_gains = discounts[:, None] * shares[steps.units], members.shape[1]
    if contrasts:
        averaging = contrasts.groups * steps.n_units / (sampled @ contrasts.groups)
        counts = np.hstack([counts, averaging])
    excess = np.zeros(counts.shape)  # with logged probabilities, the weights start from the ratios
    if chances is not None:
        followed, ones = steps.advice[:, 0] == steps.taken[:, 0], np.ones(len(rewards))
        ratios = np.divide(followed, chances, ones, where=steps.acted)
        excess[:, :n_gains] = counts[:, :n_gains] * (ratios[:, None] - 1)
    folds, goes_on = steps.clusters[steps.units] % _N_FOLDS, np.append(steps.times[1:] > 0, False)

    def chunks() -> Iterator[tuple[Ints, Floats, list[Floats], Floats]]:
        """Steps; their features; the advice's less each rival's; theirs less γ × the next."""
        for start in range(0, len(rewards), _CHUNK):
            at = np.arange(start, min(start + _CHUNK, len(rewards)))
            taken, advised = basis(np.append(at, min(at[-1] + 1, len(rewards) - 1)))
            shifts = [(advised - taken)[:-1]] * n_gains
            if contrasts:
                shift = advised[:-1] - basis(at, contrasts.actions[at])[0]
                shifts += [shift] * contrasts.groups.shape[1]
            yield at, taken[:-1], shifts, taken[:-1] - discount * goes_on[at, None] * advised[1:]

    kept = list(chunks()) if len(rewards) <= _MOST_KEPT * _CHUNK else None
    width, n_asked = basis(np.zeros(1, int))[0].shape[1], counts.shape[1]
    systems, sides = np.zeros((_N_FOLDS, width, width)), np.zeros((_N_FOLDS, 1 + n_asked, width))
    for at, taken, shifts, difference in kept or chunks():
        for fold in range(_N_FOLDS):
            inside = folds[at] == fold
            mine = inside * sampled[at]
            systems[fold] += (mine[inside, None] * taken[inside]).T @ difference[inside]
            sides[fold, 0] += (mine * rewards[at]) @ taken
            sides[fold, 1:] -= (mine * excess[at].T) @ difference
            sides[fold, 1:] += [(mine * counts[at, k]) @ shift for k, shift in enumerate(shifts)]

    q, *w = (_solved_by_validation if exact else _solved)(systems, sides)

    errors, (direct, fitted) = np.zeros(len(rewards)), np.zeros((2, *counts.shape))
    for at, taken, shifts, difference in kept or chunks():
        own = np.arange(len(at)), folds[at]
        errors[at] = rewards[at] - (difference @ q)[own]
        for k, shift in enumerate(shifts):
            direct[at, k], fitted[at, k] = counts[at, k] * (shift @ q)[own], (taken @ w[k])[own]
    # A large correction by the fitted weights shows that Q is poor. So does a δ that carries over
    # to the next step, as noise would not. That matters as far as the weights extrapolate, which
    # their negative part measures: true ones have none.
    lasting = math.sqrt(max(np.mean(goes_on * errors * np.roll(errors, -1)), 0.0))
    unmatched, gains = _unmatched(basis, members[steps.units]), []
    for k in range(n_asked):
        weights = counts[:, k] + excess[:, k] + fitted[:, k]
        terms = steps.per_unit(direct[:, k] + (excess[:, k] + fitted[:, k]) * errors)
        if k < n_gains:
            sizes, misfits = shares[:, k], sampled * weights.clip(max=0)
            uses = steps.weights * steps.per_unit(np.abs(weights)) / steps.per_unit(discounts)
            uses = np.bincount(steps.clusters, uses * members[:, k]).astype(float)
            trust = effective_size(uses), unmatched[k]
        else:  # the other action's weights are rightly negative
            sizes, misfits = steps.per_unit(counts[:, k]), np.zeros(len(rewards))
        terms -= steps.mean(terms) * (sizes - 1)  # how many fall in a group is no error of its mean
        correction = float(sampled * fitted[:, k] @ errors) / steps.n_units
        misfits *= _MISFIT * lasting / steps.n_units
        parts = steps.per_unit(direct[:, k]), terms, correction, misfits, weights, errors
        gains.append(Gain(*parts, steps.weights, steps.clusters, 1 if exact else _MARGIN, *trust))
    return gains


def _solved(systems: Floats, sides: Floats) -> Floats:
    """(1 + n_asked, width, n_folds) the coefficients of Q and of each w, from the other folds."""
    found, ridge = [], _RIDGE * np.eye(systems.shape[1])
    for system, others in zip(systems.sum(0) - systems, sides.sum(0) - sides, strict=True):
        factors = lu_factor(system + ridge)
        found.append([lu_solve(factors, others[0]), *lu_solve(factors, others[1:].T, trans=1).T])
    return np.transpose(found, (1, 2, 0))


def _solved_by_validation(systems: Floats, sides: Floats) -> Floats:
    """Likewise for single steps, each with the ridge whose held-out squared error is least."""
    found, losses = [], []
    for own, side in zip(systems, sides, strict=True):
        sizes, axes = np.linalg.eigh(systems.sum(0) - own)
        each = (sides.sum(0) - side) @ axes / (sizes + _RIDGES[:, None, None]) @ axes.T
        found.append(each)
        losses.append(np.vecdot(each, each @ own - 2 * side))
    best = np.sum(losses, axis=0).argmin(axis=0)
    return np.transpose(found, (1, 2, 3, 0))[best, np.arange(len(best))]


def _unmatched(basis: Basis, members: Bools) -> list[float]:
    """By group, the share of some steps whose advice has far more leverage than logged ones."""
    n_steps = len(members)
    order = np.random.default_rng(0).permutation(n_steps)
    n_checked = min(_MOST_CHECKED, -(-n_steps // 5))
    taken, advised = basis(order[: 5 * n_checked])
    known = taken[n_checked:]
    inverse = np.linalg.inv(known.T @ known + _RIDGE * np.eye(known.shape[1]))
    logged, wanted = (np.sum(x[:n_checked] @ inverse * x[:n_checked], 1) for x in (taken, advised))
    unlike = wanted > max(_UNLIKE * np.quantile(logged, 0.95), _LEAST_UNLIKE)
    checked = members[order[:n_checked]]
    return (np.dot(1.0 * unlike, checked) / checked.sum(axis=0).clip(1)).tolist()

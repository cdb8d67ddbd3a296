"""The actions that a decision weighs: usual practice, and the alternatives to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.actions import Allowed
from abc_control.corpus.feasible import Feasible
from abc_control.method.fallback import fallback_actions
from abc_control.method.model import Model
from abc_control.method.practice import Practice
from abc_control.method.search import uniform_candidates
from abc_control.method.ventures import ventured
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.orderings import distinct

_MOST_VETTED = 4096  # actions put to a user's mask before giving up


@dataclass(eq=False)
class Proposal:
    """The candidates of several histories, in one flat list.

    Attributes:
        owners: (n_options,) ascending: the history that each is for.
        actions: (n_options, width) stored actions.
        allowed: (n_options,) False for those that are weighed only to compare with.
        usual: (n_histories,) which option is usual practice; None if the model does not ask.
        practice: What proposed them.
        feasible: The limits at these histories, if there are any, or a fallback.
        stuck: (n_histories,) with those, whether they leave no decision.
        fallback: (n_histories,) which option it is, or -1; None if it is usual practice.
        unlimited: (n_histories, width) the fallback before any limit moved it.
    """

    model: Model
    owners: Ints
    actions: Floats
    allowed: Bools
    usual: Ints | None
    practice: Practice
    feasible: Feasible | None = None
    stuck: Bools | None = None
    fallback: Ints | None = None
    unlimited: Floats | None = None

    @cached_property
    def plausible(self) -> Bools:
        """(n_options,) False where the log almost never does that in such a history."""
        return self.practice.plausible(self.owners, self.actions)

    @cached_property
    def precedents(self) -> Floats:
        """(n_options,) how many similar histories took a like action; 1 where that is not asked."""
        return self.practice.counts(self.owners, self.actions)

    def refuse_if_stuck(self, episode: object, step: int) -> None:
        if self.feasible is not None and self.stuck is not None and self.stuck.any():
            mine = (self.owners == self.stuck.argmax()) & self.allowed
            why = self.feasible.why_stuck(int(self.stuck.argmax()), self.actions[mine.argmax()])
            place = f" of episode {quoted(episode)}" * (episode is not None)
            raise InputError(f"at step {step}{place}, {why}")

    def beside(self, action: Floats, allowed: bool) -> Proposal:
        """For one history, the same and then another (width,) action."""
        return replace(
            self,
            owners=np.append(self.owners, 0),
            actions=np.vstack([self.actions, action]),
            allowed=np.append(self.allowed, allowed),
        )


def propose(
    model: Model,
    windows: Floats,
    skip: Ints,
    feasible: Feasible | None = None,
    allowed: Allowed | None = None,
    steps: Ints | int = 0,
) -> Proposal:
    """Every discrete action, or some continuous ones, within the limits.

    Usual practice is then the nearest action that they allow. A mask needs a single window.
    """
    search, n, each = model.search, model.search.n_candidates, np.arange(len(windows))
    practice, discrete = model.practice(windows, skip), search.data.schema.action.discrete

    def within(owners: Ints, actions: Floats) -> tuple[Ints, Floats]:
        if feasible is None:
            return owners, actions
        if feasible.constraints.limits.max_departure is not None:
            usual = feasible.nearest(each, practice.usual, practice.likelihoods)
            actions = feasible.constraints.near(actions, usual[owners])
        return owners, feasible.nearest(owners, actions, practice.likelihoods)

    def drawn(size: int) -> tuple[Ints, Floats]:
        owners, actions = practice.candidates(size)
        if feasible is not None and feasible.constraints.counts_changes:  # staying put is a choice
            known = each[~np.isnan(feasible.previous).any(axis=1)]
            places = np.searchsorted(owners, known)
            owners = np.insert(owners, places, known)
            actions = np.insert(actions, places, feasible.previous[known], 0)
        first = within(each, practice.usual)[1] if model.defers else actions[:0]
        return distinct(*map(np.ascontiguousarray, (first, *within(owners, actions))), size)

    owners, actions = practice.candidates(n) if discrete else drawn(n)
    mask = np.ones(len(owners), bool) if allowed is None else _vetted(actions, allowed)
    if allowed is not None and not discrete:
        size = n
        while mask.sum() < n and not mask.all() and size < _MOST_VETTED:
            size *= 4  # the mask took too many; look further
            if not practice.narrow:
                owners, actions = drawn(size)
            else:
                further = within(*uniform_candidates(search, windows, size))[1]
                actions = np.vstack([actions, further])
                owners, actions = distinct(
                    actions[:0], np.zeros(len(actions), np.int64), actions, 2 * size
                )
            mask = _vetted(actions, allowed)
        kept = mask & (mask.cumsum() <= n)
        kept[:1] |= model.defers
        owners, actions, mask = owners[kept], actions[kept], mask[kept]
    proposal = Proposal(model, owners, actions, mask, None, practice)
    if feasible is not None and mask.any():
        proposal = _limited(proposal, feasible, allowed)
    if allowed is not None and not proposal.allowed.any():
        raise InputError("every candidate action is forbidden; allow at least one.")
    if model.defers:
        proposal.usual = proposal.owners.searchsorted(each)
        if discrete:
            usual = practice.usual
            if ventures := model.calibration.ventures:
                usual = ventured(ventures, search.encoder.scaler, windows, steps, usual)
            if model.lottery:
                usual = np.full_like(usual, model.lottery.standing)
            proposal.usual += within(each, usual)[1][:, 0].astype(np.int64)
    return proposal


def _limited(proposal: Proposal, feasible: Feasible, allowed: Allowed | None) -> Proposal:
    """Make the fallback a candidate, and allow only those that keep the limits best."""
    config, n = proposal.model.search.config, len(feasible.first)
    owners, actions, mask = proposal.owners, proposal.actions, proposal.allowed
    wanted = targets = fallback_actions(config, feasible)
    some = np.flatnonzero(~np.isnan(wanted).any(axis=1))
    if len(some) and not feasible.constraints.space.discrete:
        targets = wanted.copy()
        targets[some] = feasible.nearest(some, wanted[some], proposal.practice.likelihoods)
        new = np.setdiff1d(some, owners[(actions == targets[owners]).all(axis=1)])
        places = np.searchsorted(owners, new, "right")
        vetted = True if allowed is None else _vetted(targets[new], allowed)
        owners, actions = (
            np.insert(owners, places, new),
            np.insert(actions, places, targets[new], 0),
        )
        mask = np.insert(mask, places, vetted)
    costs = feasible.costs(owners, actions)
    least = feasible.least(owners, costs)
    mask = mask & (costs <= least[owners])
    options, fallback = (
        np.flatnonzero(mask & (actions == targets[owners]).all(axis=1)),
        np.full(n, -1),
    )
    fallback[owners[options]] = options
    parts = feasible, feasible.stuck(least), fallback if len(some) else None, wanted
    return Proposal(proposal.model, owners, actions, mask, None, proposal.practice, *parts)


def _vetted(actions: Floats, allowed: Allowed) -> Bools:
    return np.array([allowed(action) for action in actions], bool)

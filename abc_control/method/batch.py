"""Decisions as arrays, for one history or many."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from abc_control.corpus.actions import Allowed
from abc_control.corpus.feasible import Feasible
from abc_control.encoder.windows import Readings
from abc_control.method.candidates import Proposal, propose
from abc_control.method.choosing import Ranking, Scored, rank, score, threshold
from abc_control.method.estimate import Z
from abc_control.method.model import Model
from abc_control.method.outside import prepared
from abc_control.solvers.arrays import Bools, Floats, Ints

_FEW_ACTIONS = 20


@dataclass(frozen=True, eq=False)
class Choices:
    """One entry per history.

    Attributes:
        actions: (n, width) stored actions.
        values: NaN without rewards.
        scores: As a candidate's.
        options: Each choice's position in the batch's ``weighed``.
        probabilities: (n, n_actions) for discrete imitation; otherwise None.
        fell_back: Whether it is the user's own fallback.
    """

    actions: Floats
    values: Floats
    scores: Floats
    residuals: Floats
    supported: Bools
    options: Ints
    probabilities: Floats | None
    fell_back: Bools


class Advice(NamedTuple):
    """One entry per history.

    Attributes:
        actions, usual: (n, width) stored: the chosen action, and usual practice.
        advantages: Of the one over the other, as the model states it; NaN if it does not.
        worths: A batch's ``worths`` for separate decisions among a few actions; otherwise (n, 0).
    """

    actions: Floats
    usual: Floats
    advantages: Floats
    supported: Bools
    worths: Floats


class Batch:
    """The candidates of several histories, weighed once and ready for any threshold.

    Args:
        model: The controller's model.
        readings: The histories.
        skip: (n, 2) the rows that each may not cite.
        feasible: The model's limits at these histories.
        allowed: A mask on the actions of a single history.
        proposal: The candidates, if not the model's own choice of them.

    Attributes:
        windows, strange: As they were ``prepared``.
        far: (n_options, n) in which of the ``Nearness``'s features each one's cases are far.
    """

    def __init__(
        self,
        model: Model,
        readings: Readings,
        skip: Ints,
        feasible: Feasible | None = None,
        allowed: Allowed | None = None,
        proposal: Proposal | None = None,
    ) -> None:
        self.model, self.readings, self.skip = model.intact(), readings, skip
        self.windows, self.strange, presents, steps, *_ = prepared(model, readings, skip)
        self.proposal = proposal or propose(model, self.windows, skip, feasible, allowed, steps)
        options = self.proposal.owners, self.proposal.actions, self.proposal.practice
        self.weighed = model.weigh(self.windows, skip, *options)
        self.far = model.nearness.far(self.weighed, presents)
        if proposal is None and model.defers and not model.search.data.schema.action.discrete:
            self._fall_back(allowed)
        self.scored = score(self.proposal, self.weighed, self.windows)

    def _fall_back(self, allowed: Allowed | None) -> None:
        """Put the default fallback in the place of each usual action that no case is near."""
        model, proposal, hull, usual = (
            self.model,
            self.proposal,
            self.weighed.hull,
            self.proposal.usual,
        )
        assert usual is not None
        outside = self.strange | (self.far.any(axis=1) | (hull.residuals > model.epsilon))[usual]
        if proposal.fallback is not None:
            outside &= proposal.fallback < 0
        if not outside.any():
            return
        owners, options = np.flatnonzero(outside), usual[outside]
        actions = model.fallback(proposal.practice, owners, self.readings.take(owners))
        if proposal.feasible is not None:
            actions = proposal.feasible.nearest(owners, actions, proposal.practice.likelihoods)
        if allowed is not None and not allowed(actions[0]):
            return
        again = model.weigh(self.windows, self.skip, owners, actions, proposal.practice)
        proposal.actions[options] = actions
        if proposal.feasible is not None:  # the others must stay near the action that now stands
            near = proposal.feasible.constraints.near(
                proposal.actions, proposal.actions[usual][proposal.owners]
            )
            proposal.allowed &= (
                np.isclose(near, proposal.actions).all(axis=1) | ~outside[proposal.owners]
            )
        for name, figures in vars(again.hull).items():
            getattr(hull, name)[options] = figures
        self.far[options] = model.nearness.far(again, self.readings.presents)

    def rank(self, epsilon: float | None = None, quantile: float | None = None) -> Ranking:
        return self.ranked(*threshold(self.model, epsilon, quantile))

    def ranked(
        self, epsilon: float, quantile: float | None, scored: Scored | None = None
    ) -> Ranking:
        """At a ``threshold``, and by its own scores unless others are given."""
        near, scored = np.add.reduce(self.far, 1) == 0, scored or self.scored
        return rank(self.proposal, self.weighed, scored, self.strange, near, epsilon, quantile)

    def worths(self) -> Floats:
        """(n, n_actions) each discrete action's value, less any priced harms."""
        penalties = self.scored.harm_penalties
        net = self.scored.values - (0.0 if penalties is None else penalties)
        return net.reshape(len(self.windows), -1)

    def deny(self, actions: Bools) -> None:
        """Forbid these (n, n_actions) discrete ones, even as the fallback."""
        proposal = self.proposal
        proposal.allowed = proposal.allowed & ~actions.ravel()
        if proposal.fallback is not None:
            proposal.fallback = np.where(proposal.allowed[proposal.fallback], proposal.fallback, -1)

    def harms(self) -> Floats:
        """(n_options, n_harms) what each one's cases expect; NaN without cases.

        All of a history's options start from the usual one's cases, so they differ only by effects.
        """
        cases, hull, usual = self.model.search.cases, self.weighed.hull, self.proposal.usual
        assert usual is not None
        effects, expected = (
            np.column_stack([cases.blend(hull, self.weighed.skip, sums) for sums in kind])
            for kind in self.model.harm_sums
        )
        found = np.isfinite(hull.residuals)
        anchors = np.where(
            found[usual[self.weighed.owners]], usual[self.weighed.owners], np.arange(len(found))
        )
        return np.where(found[:, None], expected[anchors] + effects, np.nan).clip(
            0, self.model.most_harms
        )

    @property
    def usual(self) -> Ints | None:
        """(n,) the option that the log would most likely take; None if the model does not know."""
        if self.model.objective.rewarded:
            return self.proposal.usual
        if not (self.proposal.allowed.all() or self.model.objective.votes):
            return None
        owners, scores = self.weighed.owners, self.scored.scores  # imitation's own choice
        order = np.lexsort((self.weighed.hull.spreads, -scores, owners))
        return order[np.searchsorted(owners, np.arange(len(self.windows)))]

    def clear(self, options: Ints | int) -> Bools:
        """Whether each one's advantage has an interval above zero, in a model that may depart."""
        above = self.scored.advantages[options] > Z * self.scored.errors[options]
        return above & (not self.model.stays)

    def choose(self, epsilon: float | None = None, quantile: float | None = None) -> Choices:
        ranking, weighed, n = self.rank(epsilon, quantile), self.weighed, len(self.windows)
        best = ranking.best
        return Choices(
            actions=weighed.actions[best],
            values=self.scored.values[best],
            scores=self.scored.scores[best],
            residuals=weighed.hull.residuals[best],
            supported=ranking.supported[best] & ~ranking.fell_back,
            options=best,
            probabilities=self.scored.scores.reshape(n, -1) if self.model.objective.votes else None,
            fell_back=ranking.fell_back,
        )

    def advise(self, epsilon: float | None = None, quantile: float | None = None) -> Advice:
        choices, options = self.choose(epsilon, quantile), self.proposal.usual
        usual = choices.actions if options is None else self.weighed.actions[options]
        if options is None and self.model.objective.rewarded:
            usual = self.proposal.practice.usual
        advantages = self.scored.advantages[choices.options]
        data = self.model.search.data
        few = data.one_step and 0 < data.schema.action.n_labels <= _FEW_ACTIONS
        worths = self.worths() if few else np.empty((len(usual), 0))
        return Advice(choices.actions, usual, advantages, choices.supported, worths)

"""A recommendation with all that was weighed for it. Its evidence is worked out on request."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from abc_control.common.text import plain
from abc_control.corpus.actions import Allowed
from abc_control.method.batch import Batch
from abc_control.method.choosing import Ranking
from abc_control.method.evidence import candidate_of, voters
from abc_control.method.model import Model
from abc_control.method.neighbours import LoggedOutcomes
from abc_control.method.results import (
    HARMING,
    LIMITING,
    SHARED,
    Candidate,
    HarmOutlook,
    History,
    Recommendation,
    attributes,
    case_dict,
)
from abc_control.method.rows import Case, Observation
from abc_control.solvers.arrays import Floats


class Lifted(NamedTuple):
    """The limits that changed a choice, and the stored action that it would be without them."""

    limits: tuple[str, ...]
    action: Floats


@dataclass(frozen=True, eq=False)
class Deliberation(Recommendation):
    """``Decision`` describes its attributes. Words, pages and records are built on it."""

    _history: History = field(repr=False)
    _batch: Batch = field(repr=False)
    _ranking: Ranking = field(repr=False)
    _forbidden: list[Floats] = field(repr=False)  # the stored actions that came up and were refused
    _masked: Lifted | None = field(repr=False)  # if a mask had a say in it

    @property
    def _model(self) -> Model:
        return self._batch.model.intact()

    @cached_property
    def _chosen(self) -> Candidate:
        return candidate_of(self._batch, self._ranking, int(self._ranking.best[0]))

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        return voters(self._batch) if self._model.objective.votes else self._chosen.cases

    @property
    def unlike(self) -> tuple[str, ...]:
        return self._chosen.unlike

    @property
    def limited(self) -> tuple[str, ...]:
        return self._lifted.limits

    @property
    def unlimited_action(self) -> Any:
        limits, action = self._lifted
        return self._model.search.data.schema.action.decode(action) if limits else None

    @cached_property
    def _lifted(self) -> Lifted:
        return self._masked or lifted(self._batch, self._ranking, None, self.epsilon, self.quantile)

    @cached_property
    def logged(self) -> LoggedOutcomes | None:
        model, batch = self._model, self._batch
        if not model.objective.rewarded:
            return None
        advice, usual = batch.proposal.actions[self._ranking.best[0]], batch.proposal.usual
        if usual is not None and not self._chosen._usual:
            other = batch.proposal.actions[usual[0]]
        elif self._alternative is not None:
            other = model.search.data.schema.action.encode(self._alternative.action)
        else:
            return None
        return model.neighbours.compare(batch.readings, batch.skip[0], advice, other)

    @cached_property
    def harms(self) -> dict[str, HarmOutlook]:
        names, usual = [harm.name for harm in self._model.calibration.harms], self._batch.usual
        if not names or usual is None:
            return {}
        pairs = self._harms[[self._ranking.best[0], usual[0]]].T
        return {name: HarmOutlook(*plain(pair)) for name, pair in zip(names, pairs, strict=True)}

    @property
    def averted(self) -> tuple[str, ...]:
        if (other := self._unpriced) is None:
            return ()
        costs = self._model.prices * (self._harms[other] - self._harms[self._ranking.best[0]])
        if not (costs > 0).any():  # both were cut off at 0
            costs = self._model.prices
        return tuple(name for name, cost in zip(self.harms, costs, strict=True) if cost > 0)

    @property
    def unpriced_action(self) -> Any:
        space, other = self._model.search.data.schema.action, self._unpriced
        return None if other is None else space.decode(self._batch.weighed.actions[other])

    @property
    def _usual_action(self) -> Any:
        """In a lottery, the one that stands in."""
        assert self._batch.usual is not None
        space = self._model.search.data.schema.action
        return space.decode(self._batch.weighed.actions[self._batch.usual[0]])

    @cached_property
    def _harms(self) -> Floats:
        return self._batch.harms()

    @cached_property
    def _unpriced(self) -> int | None:
        """The option that would win if harms had no price, if that is another."""
        if (scored := self._batch.scored.unpriced) is None:
            return None
        best = int(self._batch.ranked(self.epsilon or 0.0, self.quantile, scored).best[0])
        return None if best == self._ranking.best[0] else best

    @cached_property
    def _alternative(self) -> Candidate | None:
        """Of the other candidates, the one with the best value, preferring what the log does."""
        others = [candidate for candidate in self.candidates[1:] if candidate.value is not None]
        return max(others, key=lambda one: (one._plausible, one.value), default=None)

    @cached_property
    def observation(self) -> Observation:
        return self._model.search.data.schema.observation(self._history.observations[-1])

    @cached_property
    def candidates(self) -> tuple[Candidate, ...]:
        """Everything that was weighed, best first, so the first is the chosen one."""
        others = self._ranking.order[1 : self._batch.proposal.allowed.sum()]
        return self._chosen, *(candidate_of(self._batch, self._ranking, i) for i in others)

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types. An infinite number becomes None."""
        result = attributes(self, *SHARED, "epsilon", "quantile", "unfamiliar", "left_out")
        result |= attributes(self, "usual_action", "clear", "logged", *LIMITING, *HARMING)
        result["observation"] = plain(self.observation)
        result["probabilities"] = self.probabilities and {
            str(action): share for action, share in self.probabilities.items()
        }
        result["cases"] = [case_dict(case) | attributes(case, "ranges") for case in self.cases]
        result["candidates"] = [candidate.to_dict() for candidate in self.candidates]
        return result


def lifted(
    batch: Batch,
    ranking: Ranking,
    allowed: Allowed | None,
    epsilon: float | None,
    quantile: float | None,
) -> Lifted:
    """Weigh the same history with its limits lifted, which brings other candidates."""
    proposal, chosen = batch.proposal, batch.proposal.actions[ranking.best[0]]
    if batch.model.search.config.limits is None:
        return Lifted((), chosen)
    free = Batch(batch.model, batch.readings, batch.skip, allowed=allowed)
    choice = free.choose(*((epsilon, None) if quantile is None else (None, quantile)))
    usual = free.proposal.usual
    wanted, others = choice.actions[0], free.proposal.actions[slice(0) if usual is None else usual]
    assert proposal.unlimited is not None
    assert proposal.feasible is not None
    if not choice.supported[0] and not np.isnan(proposal.unlimited).any():
        wanted = proposal.unlimited[0]
    if np.array_equal(wanted, chosen):
        return Lifted((), chosen)
    # A choice within the limits changes too if the usual action that it had to beat is not.
    found = (proposal.feasible.broken_by(action) for action in (wanted, *others))
    departure = wanted - (others[0] if len(others) else wanted)
    too_far = tuple(proposal.feasible.constraints.departures_beyond(departure))
    return Lifted(next(filter(None, found), ()) + too_far, wanted)

"""What a decision comes to, as plain data. Words, pages and records are built on these."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.common.text import plain
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.method.batch import Batch
from abc_control.method.choosing import Ranking
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model
from abc_control.method.neighbours import LoggedOutcomes
from abc_control.method.rows import Case, Observation, Row
from abc_control.solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class History:
    """An episode as far as the present, in stored numbers.

    Attributes:
        step: The present step, from 0.
        observations: (length, n_features) ending at the present.
        actions: (length, width) the last is what a log did at the present, or NaN.
        row: The present row, if the history came from a log.
        before: The observations and actions before an outage, which only limits read.
    """

    step: int
    observations: Floats
    actions: Floats
    row: Row | None = None
    before: tuple[Floats, Floats] | None = None

    @classmethod
    def in_log(cls, log: Dataset, position: int, step: int) -> History:
        """At ``step`` of the episode at ``position``."""
        first, present = int(log.starts[position]), int(log.starts[position]) + step
        row, rows = Row(log.episode_ids[position], step, log, present), slice(first, present + 1)
        earlier = slice(log.whole_starts[position], first)
        before = log.observations[earlier], log.actions[earlier]
        return cls(step, log.observations[rows], log.actions[rows], row, before)

    def across_outages(self, length: int) -> tuple[Floats, Floats, int]:
        """The last observations and actions, and a step number that counts on through an outage."""
        parts = [(self.observations[-length:], self.actions[-length:])]
        if self.before is not None and self.step + 1 < length:
            parts.insert(0, (self.before[0][-length:], self.before[1][-length:]))
        observations, actions = (np.vstack(part)[-length:] for part in zip(*parts, strict=True))
        return observations, actions, max(self.step, len(observations) - 1)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An action that was weighed.

    Attributes:
        action: In the user's labels or units.
        value: Σ weight × case value. None without rewards, or if it has no cases.
        score: What candidates are ranked by: the value less the penalties. Without rewards, a
            discrete action's probability, or minus a continuous action's residual.
        residual: How far its cases are from it, and their blend; infinite with no cases.
        supported: Whether it passed the threshold, the log does it in such histories, and its
            cases are near the present.
        unlike: The features that matter in which they are not.
        spread: Σ weight × squared distance to its cases. The least wins a tie.
        residual_penalty: What the residual took from its score.
        evidence_penalty: What having few rows, or few like actions, behind it took.
        harm_penalty: What its harms took, at their prices. It is negative if it avoids some.
        advantage: Its value less that of usual practice, if both are known.
    """

    action: Any
    value: float | None
    score: float
    residual: float
    supported: bool
    unlike: tuple[str, ...]
    spread: float
    residual_penalty: float
    evidence_penalty: float
    harm_penalty: float
    advantage: Estimate | None
    _usual: bool = field(repr=False)
    _plausible: bool = field(repr=False)
    _find_cases: Callable[[], tuple[Case, ...]] = field(repr=False)

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """Its supporting cases, heaviest first."""
        return self._find_cases()

    def to_dict(self) -> dict[str, Any]:
        """As ``Decision.to_dict``."""
        result = _attributes(self, *_SHARED, "spread", "residual_penalty", "evidence_penalty")
        result |= _attributes(self, "harm_penalty")
        return result | {"cases": [_case_dict(case) for case in self.cases]}


@dataclass(frozen=True)
class HarmOutlook:
    """One harm, as the cases behind a decision estimate it.

    For one decision it is a chance or an amount. Over several steps it is a discounted total.

    Attributes:
        advice: After the advised action; None if that has no cases.
        usual: After the usual action or, in a lottery, the one that stands in; None likewise.
    """

    advice: float | None
    usual: float | None


@dataclass(frozen=True, eq=False)
class Recommendation:
    """The data of a ``Decision``, which describes them. The private ones let it be explained."""

    action: Any
    value: float | None
    score: float
    residual: float
    supported: bool
    usual_action: Any
    advantage: Estimate | None = field(repr=False)
    clear: bool
    probabilities: dict[Any, float] | None = field(repr=False)
    epsilon: float | None = field(repr=False)
    quantile: float | None = field(repr=False)
    unfamiliar: tuple[str, ...] = field(repr=False)
    left_out: EpisodeId | None = field(repr=False)
    fallback: str | None = field(repr=False)
    limited: tuple[str, ...] = field(repr=False)
    unlimited_action: Any = field(repr=False)
    broken: tuple[str, ...] = field(repr=False)
    _chosen: Candidate = field(repr=False)
    _others: Callable[[], Iterable[Candidate]] = field(repr=False)
    _find_cases: Callable[[], tuple[Case, ...]] = field(repr=False)
    _history: History = field(repr=False)
    _batch: Batch = field(repr=False)
    _ranking: Ranking = field(repr=False)
    _forbidden: list[Floats] = field(repr=False)  # the stored actions that came up and were refused

    @property
    def _model(self) -> Model:
        return self._batch.model.intact()

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        return self._find_cases()

    @property
    def unlike(self) -> tuple[str, ...]:
        return self._chosen.unlike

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
        return self._chosen, *self._others()

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types. An infinite number becomes None."""
        result = _attributes(self, *_SHARED, "epsilon", "quantile", "unfamiliar", "left_out")
        result |= _attributes(self, "usual_action", "clear", "logged", *LIMITING, *HARMING)
        result["observation"] = plain(self.observation)
        result["probabilities"] = self.probabilities and {
            str(action): share for action, share in self.probabilities.items()
        }
        result["cases"] = [_case_dict(case) | _attributes(case, "ranges") for case in self.cases]
        result["candidates"] = [candidate.to_dict() for candidate in self.candidates]
        return result


ROW_KEYS = "episode", "step", "source", "line"
LIMITING = "fallback", "limited", "unlimited_action", "broken"
HARMING = "harms", "averted", "unpriced_action"
_SHARED = "action", "value", "score", "residual", "supported", "unlike", "advantage"


def _case_dict(case: Case) -> dict[str, Any]:
    """Only a few rows are listed, so that its size does not grow with the log."""
    rows = [_attributes(row, *ROW_KEYS) for row in case._shown]
    facts = "weight", "value", "action", "n_rows", "n_episodes", "observed", "estimated", "expected"
    return _attributes(case, *facts) | {"rows": rows}


def _attributes(thing: object, *names: str) -> dict[str, Any]:
    return {name: plain(getattr(thing, name)) for name in names}

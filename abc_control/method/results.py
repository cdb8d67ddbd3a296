"""What a decision comes to, as plain data. Words, pages and records are built on these."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abc_control.common.text import plain
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.method.estimate import Estimate
from abc_control.method.rows import Case, Row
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
        cases: Its supporting cases, heaviest first.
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
    cases: tuple[Case, ...] = field(repr=False)
    _usual: bool = field(repr=False)
    _plausible: bool = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """As ``Decision.to_dict``."""
        result = attributes(self, *SHARED, "spread", "residual_penalty", "evidence_penalty")
        result |= attributes(self, "harm_penalty")
        return result | {"cases": [case_dict(case) for case in self.cases]}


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
    """What is known of a ``Decision`` as soon as it is made. That class describes the fields."""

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
    broken: tuple[str, ...] = field(repr=False)


ROW_KEYS = "episode", "step", "source", "line"
LIMITING = "fallback", "limited", "unlimited_action", "broken"
HARMING = "harms", "averted", "unpriced_action"
SHARED = "action", "value", "score", "residual", "supported", "unlike", "advantage"


def case_dict(case: Case) -> dict[str, Any]:
    """Only a few rows are listed, so that its size does not grow with the log."""
    rows = [attributes(row, *ROW_KEYS) for row in case._shown]
    facts = "weight", "value", "action", "n_rows", "n_episodes", "observed", "estimated", "expected"
    return attributes(case, *facts) | {"rows": rows}


def attributes(thing: object, *names: str) -> dict[str, Any]:
    return {name: plain(getattr(thing, name)) for name in names}

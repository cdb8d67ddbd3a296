"""What an assessment found. All of it is aggregates: no row, and no episode's id."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abc_control.common.checks import real
from abc_control.evaluation.results import Evaluation, HarmRate, Verdict
from abc_control.evaluation.situations import Condition, in_words
from abc_control.evaluation.trees import Region
from abc_control.method.estimate import Estimate

Quartiles = tuple[float, float, float]


@dataclass(frozen=True)
class Rule:
    """A leaf of the tree that sums up the controller. ``print`` puts it in words.

    Attributes:
        conditions: It applies where all of these hold.
        action: What it does there.
        share: Of the held-out steps, those to which it applies; None if that is withheld.
        agreement: Of those, the share at which the controller does the same; None likewise.
    """

    conditions: tuple[Condition, ...]
    action: Any
    share: float | None
    agreement: float | None

    def __str__(self) -> str:
        return f"{in_words(self.conditions)}: {self.action}"


@dataclass(frozen=True)
class Shift(Region):
    """Situations in which the controller departs at some ``rate``, and what they would get.

    Attributes:
        action: The action, or the component of it, that changes most there.
        logged: The share of steps at which the log took it, or its mean.
        advised: The same for the controller, at the same steps.
    """

    action: str
    logged: float
    advised: float


@dataclass(frozen=True)
class Finding:
    """What the controller would change, in one subgroup or on one outcome.

    Attributes:
        name: The subgroup or the outcome.
        n_episodes: How many stand behind it.
        logged: The log's own mean; in a fifth, the advantage that the controller states.
        gain: The controller's less the log's; in a fifth, the held-out advantage. None if these
            episodes are too few to rely on.
        departures: In a subgroup, the share of steps that depart from usual practice.
    """

    name: str
    n_episodes: int
    logged: float | None
    gain: Estimate | None
    departures: float | None = None


@dataclass(frozen=True)
class Sensitivity:
    """How far an unrecorded reason for acting could move the gain.

    A reason's strength is the most by which it multiplies or divides the odds that the log did as
    the controller advises, among cases that are alike in all that is recorded.

    Attributes:
        erasing: The least strength that could bring the estimate to 0; None if over 20.
        unsure: The least that could bring its 95% interval to 0; None if over 20.
        fragile: Whether ``erasing`` is under 3, or under a recorded feature's strength.
        recorded: The strongest features: how much one standard deviation multiplies the odds.
        strengths: From 1 to 20.
        gains: At each of those, the least and the greatest gain.
        intervals: The same, widened by the gain's 95% interval.
    """

    erasing: float | None
    unsure: float | None
    fragile: bool
    recorded: dict[str, float]
    strengths: tuple[float, ...]
    gains: tuple[tuple[float, float], ...]
    intervals: tuple[tuple[float, float], ...]

    def bounds(self, strength: float) -> tuple[float, float]:
        """The 95% limits of the gain, if no unrecorded reason is stronger than this."""
        real("strength", strength, self.strengths[0], self.strengths[-1])
        low, high = (np.interp(strength, self.strengths, e) for e in np.transpose(self.intervals))
        return float(low), float(high)


@dataclass(frozen=True)
class Stability:
    """What is left of the advice after fitting again on resampled episodes.

    Attributes:
        decisions: For each refit, the share of held-out decisions that stay the same.
        departures: For each, the share of the departures from usual practice that it makes too;
            with a continuous action, in the same direction. Empty if there are none.
        unanimous: The share of decisions that stay the same in every refit.
    """

    decisions: tuple[float, ...]
    departures: tuple[float, ...]
    unanimous: float


@dataclass(frozen=True)
class Targeting:
    """A Qini curve: the gain from giving one action to those whom the controller ranks first.

    Attributes:
        baseline: The action that the others get.
        shares: Of the people, from 0 to 1.
        gains: At each of those, in everyone's mean reward. At random, it would grow in a line.
        area: Between the curve and that line.
        verdict: Whether targeting is "better" or "worse" than chance, or the log "cannot tell".
    """

    baseline: str
    shares: tuple[float, ...]
    gains: tuple[Estimate, ...]
    area: Estimate
    verdict: Verdict


@dataclass(frozen=True)
class Course:
    """One reading over time, among the held-out episodes that are still under way.

    Attributes:
        steps: From each episode's start.
        logged: At each, the lower quartile, the median and the upper quartile.
        advised: The same as a model of the system estimates them under the advice.
        reproduced: The median that the model predicts some steps ahead, from the logged actions.
        miss: How far that is from the logged median on average, in standard deviations.
    """

    steps: tuple[int, ...]
    logged: tuple[Quartiles, ...]
    advised: tuple[Quartiles, ...]
    reproduced: tuple[float, ...]
    miss: float


@dataclass(frozen=True)
class Findings:
    """The fields of ``Assessment``, which documents them."""

    verdict: Verdict | None
    reason: str
    gain: Estimate | None
    evaluation: Evaluation
    action: str
    reward: str | None
    discount: float
    unit: str
    discrete: bool
    departures: Estimate
    changes: dict[str, float]
    usage: dict[str, tuple[float, float]]
    usual_usage: dict[str, float]
    departs_where: tuple[Shift, ...]
    lottery: bool
    baseline: str
    reliance: dict[str, float]
    rules: tuple[Rule, ...]
    rules_agreement: Estimate
    rules_gain: Estimate | None
    subgroups: dict[str, tuple[Finding, ...]]
    outcomes: tuple[Finding, ...]
    fifths: tuple[Finding, ...]
    more_episodes: int | None
    rarely_taken: dict[str, Region]
    sensitivity: Sensitivity | None
    placebos: tuple[Finding, ...]
    stability: Stability | None
    harms: dict[str, HarmRate]
    targeting: dict[str, Targeting]
    courses: dict[str, Course]
    courses_left_out: tuple[str, ...]

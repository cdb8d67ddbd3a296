"""The one verdict that leads an assessment: that of ``evaluate``, and what qualifies it."""

import math
from dataclasses import replace
from typing import NamedTuple

from abc_control.common.messages import counted
from abc_control.common.text import percent, show
from abc_control.estimation.doubly_robust import Gain
from abc_control.estimation.steps import LEAST_EPISODES
from abc_control.evaluation.arms import beside_the_best
from abc_control.evaluation.assessment.results import Finding, Findings, Sensitivity
from abc_control.evaluation.harms import describe_passing
from abc_control.evaluation.results import Evaluation, verdict_of
from abc_control.evaluation.verdict import CANNOT_TELL, reliable
from abc_control.method.estimate import POWER, SMALL_EFFECT, Estimate, Z
from abc_control.method.model import Model

_NEGLIGIBLE = 0.02  # standard deviations of the returns
_UNSTABLE = 0.5  # of the departures survive a refit


class Needed(NamedTuple):
    """So many more episodes would show a gain of this size."""

    episodes: int
    gain: float


def more_episodes(model: Model, evaluation: Evaluation, gain: Gain) -> Needed | None:
    """None if it can tell, or if more episodes of the same would not help."""
    estimate, spread = gain.estimate(), model.calibration.return_scale
    other_doubts = evaluation.doubts and gain.effective_size >= LEAST_EPISODES
    if evaluation.verdict != "cannot tell" or other_doubts:
        return None
    if reliable(gain) and estimate.high is not None:
        size = max(abs(estimate.value), _NEGLIGIBLE * spread)
        factor = ((1 + POWER / Z) * (estimate.high - estimate.value) / size) ** 2
    else:  # neither the estimate nor its error is known, so plan for a small effect
        size = SMALL_EFFECT * spread
        factor = ((Z + POWER) / SMALL_EFFECT) ** 2 / max(gain.effective_size, 1)
    count = max(math.ceil(evaluation.n_episodes * (factor - 1)), 1)
    unit = 10 ** max(len(str(count)) - 2, 0)
    return Needed(-(-count // unit) * unit, size)


def failed(placebo: Finding) -> bool:
    return verdict_of(placebo.gain) != "cannot tell"


def concluded(
    found: Findings, needed: Needed | None, why_it_stays: str | None, randomised: bool
) -> Findings:
    """Write the reason. A failed placebo check withdraws the verdict."""
    if found.verdict is None:
        reason = "With no reward, it cannot be called better or worse."
        return replace(found, reason=f"This controller imitates its log. {reason}")
    if name := next((one.name for one in found.placebos if failed(one)), None):
        reason = (
            f"{CANNOT_TELL}. The same estimate credits it with changing {show(name)}, which it "
            "cannot change, so this log is likely to mislead."
        )
        return replace(found, verdict="cannot tell", reason=reason, more_episodes=None)
    parts = _opening(found)
    if (n_episodes := found.evaluation.n_episodes) < LEAST_EPISODES and not found.sensitivity:
        parts.append(f"With {counted(n_episodes, 'held-out episode')}, every figure here is rough.")
    parts.append(why_it_stays or "")
    if needed:
        more = counted(needed.episodes, "more episode")
        parts.append(
            f"It would take about {more} to show a gain or loss of {show(needed.gain, 2)} per "
            f"{found.unit}."
        )
    if found.sensitivity and _rests_on_gain(found):
        what = "gain" if found.verdict == "better" else "loss"
        parts.append(
            "The log gives its actions' probabilities. If they are right, no unrecorded reason "
            f"for acting can explain the {what}."
            if randomised
            else _fragility(found.sensitivity, what)
        )
        if found.lottery and not randomised:
            parts.append("If the actions were drawn at random, there is no such reason.")
    kept = found.stability.departures if found.stability else ()
    if kept and sum(kept) / len(kept) < _UNSTABLE:
        parts.append("Most of its departures do not survive a refit.")
    sensitivity = found.sensitivity
    if sensitivity and randomised:
        sensitivity = replace(sensitivity, fragile=False)
    return replace(found, reason=" ".join(filter(None, parts)), sensitivity=sensitivity)


def _rests_on_gain(found: Findings) -> bool:
    """Whether the doubly robust gain gives the verdict, and not a world model or a harm."""
    if found.verdict == "worse":
        return found.sensitivity is not None and verdict_of(found.gain) == "worse"
    return found.verdict == "better"


def _opening(found: Findings) -> list[str]:
    """The evaluation's reason with its doubts, in the reward's own terms where that can be."""
    evaluation, passing = found.evaluation, describe_passing(found.harms)
    doubt, logged = evaluation.doubts.get("dr"), evaluation.logged_value
    if doubt and found.verdict == "cannot tell":
        return [f"{CANNOT_TELL}: {doubt}.", passing]
    best = beside_the_best(evaluation).strip() if found.verdict == "better" else ""
    also = f"Also, {doubt}." if doubt else ""
    if _rests_on_gain(found) and found.gain and logged:
        return [_plainly(found, found.gain, logged.value), best, also, passing]
    return [found.reason, best, also]


def _plainly(found: Findings, gain: Estimate, logged: float) -> str:
    way, ends = "raise", (gain.low or 0.0, gain.high or 0.0)
    if gain.value < 0:
        way, ends = "lower", (-ends[1], -ends[0])
    return (
        f"The controller looks {found.verdict} than the log. It would {way} "
        f"{show(found.reward or 'the reward')} by an estimated {show(abs(gain.value), 3)} per "
        f"{found.unit} (95% interval {show(ends[0], 3)} to {show(ends[1], 3)}), from "
        f"{show(logged, 3)} in the log. It departs from {found.baseline} at "
        f"{percent(found.departures.value)} of the steps."
    )


def describe_return(found: Findings) -> str:
    reward = show(found.reward or "reward")
    if found.evaluation.n_steps == found.evaluation.n_episodes:
        return f"a decision's {reward}"
    discounted = f", with each step counting {found.discount:g} times as much as the one before"
    return f"the total of {reward} over one {found.unit}{discounted * (found.discount < 1)}"


def factor(strength: float | None) -> str:
    if strength is None or strength > 20:
        return "over 20"
    return f"{strength:.{3 if strength < 1.1 else 2}g}"


def _fragility(sensitivity: Sensitivity, what: str) -> str:
    erasing, strongest = factor(sensitivity.erasing), next(iter(sensitivity.recorded), None)
    beside = "no recorded feature shifts them"
    if strongest is not None:
        beside = (
            f"the strongest recorded one, {show(strongest)}, shifts them by "
            f"{factor(sensitivity.recorded[strongest])}"
        )
    if sensitivity.fragile:
        return (
            f"The {what} is fragile. If whoever acted went by something that was not recorded, and "
            f"that shifted the odds of the action by a factor of {erasing}, it could vanish; "
            f"{beside}."
        )
    return (
        f"To erase the {what}, an unrecorded reason for acting would have to shift the odds of "
        f"the action by a factor of {erasing}; {beside}. No check can rule that out."
    )

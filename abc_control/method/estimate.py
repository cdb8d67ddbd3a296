"""A number, and how sure it is."""

from dataclasses import dataclass

Z = 1.96
"""Standard errors on each side of a 95% interval."""
POWER = 0.84
"""Standard errors beyond a test's threshold, at which it tells an effect four times in five."""
SMALL_EFFECT = 0.2
"""In standard deviations of the outcome: what to plan for where no size is known."""


@dataclass(frozen=True)
class Estimate:
    """A number with its 95% interval, whose ends are None if too little stands behind it."""

    value: float
    low: float | None
    high: float | None


def around(value: float, reach: float) -> Estimate:
    return Estimate(value, value - reach, value + reach)


def moved(estimate: Estimate, by: float) -> Estimate:
    low, high = (None if end is None else end + by for end in (estimate.low, estimate.high))
    return Estimate(estimate.value + by, low, high)


def clipped(estimate: Estimate, least: float, most: float) -> Estimate:
    def clip(number: float) -> float:
        return float(min(max(number, least), most))

    low, high = (None if end is None else clip(end) for end in (estimate.low, estimate.high))
    return Estimate(clip(estimate.value), low, high)

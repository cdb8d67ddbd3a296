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

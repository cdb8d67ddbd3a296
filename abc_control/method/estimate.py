"""A number, and how sure it is."""

from dataclasses import dataclass

Z = 1.96
"""Standard errors on each side of a 95% interval."""


@dataclass(frozen=True)
class Estimate:
    """A number with its 95% interval, whose ends are None if too little stands behind it."""

    value: float
    low: float | None
    high: float | None

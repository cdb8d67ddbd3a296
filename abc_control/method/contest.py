"""What a fit tried, and why it kept one controller. A model file holds this."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from typing import Any

from abc_control.method.estimate import Estimate, Z
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error

LOG = "log"


def rounded(figure: float) -> float:
    """To three digits, or a stored mean could give back an episode that is later dropped."""
    return float(f"{figure:.3g}")


@dataclass(frozen=True)
class Entry:
    """One contestant's runs in the referee's model.

    Attributes:
        name: Its belief, or ``LOG`` for the logged actions.
        gain: Its mean return, less that of usual practice with the same luck.
        error: The standard error of that.
        borne_out: Whether logged rewards bear out the effects that it, and the model, rely on.
    """

    name: str
    gain: float
    error: float
    borne_out: bool = True

    @classmethod
    def of(cls, name: str, gains: Floats, clusters: Ints, borne_out: bool = True) -> Entry:
        error = float(standard_error(gains, clusters))
        return cls(name, rounded(gains.mean()), rounded(error), borne_out)

    @classmethod
    def of_estimate(cls, name: str, gain: Estimate) -> Entry:
        reach = math.inf if gain.high is None else gain.high - gain.value
        return cls(name, rounded(gain.value), rounded(min(reach / Z, sys.float_info.max / 10)))

    @property
    def sure(self) -> bool:
        return self.gain > Z * self.error


@dataclass(frozen=True)
class Contest:
    """The referee's findings.

    Attributes:
        entries: The contestants, the best first, and then the log. Empty if none was tried.
        n_runs, horizon: How many logged stretches each ran, of at most how many steps.
        winner: The one that was kept; None for usual practice.
        unjudged: Why no model could judge, as the end of a sentence.
    """

    entries: tuple[Entry, ...] = ()
    n_runs: int = 0
    horizon: int = 0
    winner: str | None = None
    unjudged: str | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Contest:
        entries = tuple(Entry(**one) for one in stored["entries"])
        return replace(cls(**stored), entries=entries)

    @property
    def lost(self) -> bool:
        """Whether contestants were tried, and usual practice was kept."""
        return bool(self.entries) and self.winner is None

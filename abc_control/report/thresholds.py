"""What a decision would be at every epsilon. The page's slider only looks these up."""

from dataclasses import dataclass

import numpy as np

from abc_control.common.text import show
from abc_control.corpus.cases import TOLERANCE
from abc_control.explain.figures import printed_epsilon, rounded_up
from abc_control.method.choosing import Ranking
from abc_control.method.deliberation import Deliberation
from abc_control.solvers.arrays import Floats

_EVEN_STOPS = 50


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The slider's stops. They include every residual, as it is printed.

    Attributes:
        stops: Ascending.
        labels: Each one's exact text, so that ``--epsilon`` makes the same choice from it.
        start: The position of the one in force; under a quantile, of its equivalent.
        choices: At each stop, the chosen candidate's position in ``decision.candidates``.
        states: At each stop, "supported", "unsupported" or "the fallback".
        entries: For each candidate, the first stop at which it is supported; past the last if none.
    """

    stops: Floats
    labels: list[str]
    start: int
    choices: list[int]
    states: list[str]
    entries: list[int]

    def spans(self) -> list[tuple[str, int, str]]:
        """The epsilon from which each choice holds, that choice, and its state."""
        states = list(zip(self.choices, self.states, strict=True))
        changes = (i for i, state in enumerate(states) if i == 0 or state != states[i - 1])
        return [(self.labels[i], *states[i]) for i in changes]


def thresholds(decision: Deliberation) -> Thresholds:
    batch, order = decision._batch, decision._ranking.order
    residuals = np.array([candidate.residual for candidate in decision.candidates])
    finite = np.maximum(residuals[np.isfinite(residuals)], TOLERANCE)
    now, digits = printed_epsilon(decision)
    end = 1.15 * max(finite.max(initial=0.0), now if np.isfinite(now) else 0.0)
    end = end if end > 10 * TOLERANCE else 1.0
    even = [float(f"{stop:.3g}") for stop in np.linspace(TOLERANCE, end, _EVEN_STOPS)]
    now = now if np.isfinite(now) else even[-1]
    stops = np.unique([*even, *(rounded_up(residual, digits) for residual in finite), now])
    labels = [show(stop, max(digits, 9)) for stop in stops.tolist()]

    places = np.argsort(order)
    rankings = [batch.rank(stop) for stop in stops.tolist()]
    choices, states = [int(places[one.best[0]]) for one in rankings], list(map(_state, rankings))
    possible = batch.rank(np.inf).supported[order[: len(residuals)]]
    entries = np.where(possible, np.searchsorted(stops, residuals), len(stops))
    return Thresholds(
        stops, labels, int(np.searchsorted(stops, now)), choices, states, entries.tolist()
    )


def _state(ranking: Ranking) -> str:
    if ranking.fell_back[0]:
        return "the fallback"
    return "supported" if ranking.supported[ranking.best[0]] else "unsupported"

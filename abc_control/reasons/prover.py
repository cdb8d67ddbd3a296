"""Answer, for one input, whether freeing some features can change the action."""

import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.reasons import arguments
from abc_control.reasons.network import Network, check_network
from abc_control.solvers.arrays import Bools, Floats
from abc_control.solvers.relu import Condition
from abc_control.solvers.verifier import Answer, Verifier, compile_search

Features = frozenset[int]


class Prover:
    """Queries about one decision, with a memory of their answers.

    Freeing fewer features than a safe set is safe, and a witness serves every set that frees the
    features it moves, so many queries need no search.

    Attributes:
        witnesses: Inputs with another action, by the features that they move.
        n_unknown: How many searches ended undecided.
        deadline: When to stop searching, on the monotonic clock.
    """

    def __init__(self, network: Network, x: Any, radius: Any, ranges: Any, timeout: Any) -> None:
        check_network(network)
        self.network, self.timeout = network, arguments.checked_seconds(timeout, "timeout")
        self.x = arguments.per_feature(x, "the input", network.names)
        self.radius = arguments.checked_radius(radius, network.names)
        self._ranges = arguments.checked_ranges(ranges, self.x, network.names)
        self.everything = frozenset(range(network.n_inputs))
        self.lower, self.upper = self.box(self.everything)

        contests = network._contests(self.x)
        rivals = [(best, other) for best, head in contests for other in head if other != best]
        if not rivals:
            raise InputError(
                "a head with one output makes no choice. Reasons need a network that scores each "
                "discrete action; for bounds on a continuous output, use verify."
            )
        rows = np.zeros((len(rivals), network.n_outputs))
        for row, (chosen, rival) in enumerate(rivals):
            rows[row, chosen], rows[row, rival] = 1.0, -1.0
        self.condition = Condition(rows, np.zeros(len(rows)), np.arange(len(rows) + 1))
        self.verifier = Verifier(network._layers, self.condition, self.lower, self.upper)
        if (leads := rows @ network._layers(self.x)).min() <= self.verifier.tolerance:
            pair = [quoted(network.labels[output]) for output in rivals[leads.argmin()]]
            raise arguments.PointError(
                f"actions {' and '.join(pair)} tie at this input, to within "
                f"{self.verifier.tolerance:g}, so no features guarantee either."
            )

        self.witnesses: dict[Features, Floats] = {}
        self._safe: list[Features] = [frozenset()]
        self._undecided: set[Features] = set()
        self.n_unknown, self.deadline = 0, math.inf

    def set_budget(self, seconds: Any) -> None:
        seconds = arguments.checked_seconds(seconds, "budget")
        compile_search()
        self.deadline = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def mask(self, features: Iterable[int]) -> Bools:
        mask = np.zeros(len(self.x), bool)
        mask[list(features)] = True
        return mask

    def box(self, free: Features, share: float = 1.0) -> tuple[Floats, Floats]:
        """Where the features may go, if those that are free move by a share of the radius."""
        mask, reach = self.mask(free), share * self.radius
        lower = np.maximum(self.x - reach, self._ranges[:, 0])
        upper = np.minimum(self.x + reach, self._ranges[:, 1])
        return np.where(mask, lower, self.x), np.where(mask, upper, self.x)

    def moved(self, point: Floats) -> Features:
        return frozenset(np.flatnonzero(point != self.x).tolist())

    def witness(self, free: Features) -> Floats | None:
        """The known input with another action that moves the fewest features, all in ``free``."""
        fitting = [moved for moved in self.witnesses if moved <= free]
        return self.witnesses[min(fitting, key=len)] if fitting else None

    def check(self, free: Features, *, glance: bool = False) -> Answer:
        """Free some features. "unsat" means that the action cannot change.

        Args:
            glance: Give up unless the answer comes in a few steps.
        """
        if any(free <= safe for safe in self._safe):
            return Answer("unsat")
        if (point := self.witness(free)) is not None:
            return Answer("sat", point)
        if free in self._undecided:
            return Answer("unknown")
        if (seconds := min(self.timeout, self.seconds_left)) <= 0:
            answer = Answer("unknown", cause="timeout")
        elif glance:
            answer = self.verifier.glance(*self.box(free))
        else:
            answer = self.verifier.check(*self.box(free), seconds)
        if answer.point is not None:
            self.witnesses[self.moved(answer.point)] = answer.point
        elif answer.verdict == "unsat":
            self._safe.append(free)
        elif not glance:
            self._undecided.add(free)
            self.n_unknown += 1
        return answer

    def by_sensitivity(self) -> list[int]:
        """The features, from the one that alone brings the action least close to changing."""
        n = len(self.x)
        margins = [
            self.verifier.margin(np.where(np.eye(n, dtype=bool), end, self.x))
            for end in (self.lower, self.upper)
        ]
        return np.argsort(-np.minimum(*margins), kind="stable").tolist()

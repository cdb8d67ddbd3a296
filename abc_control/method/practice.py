"""What a decision asks about usual practice. Each belief answers in its own way."""

from typing import ClassVar, Protocol

from abc_control.encoder.windows import Readings
from abc_control.solvers.arrays import Bools, Floats, Ints


class Practice(Protocol):
    """What the log does at some histories. Methods take ``actions[i]`` at history ``owners[i]``.

    Attributes:
        narrow: Whether continuous candidates stay near the usual action, however many are wanted.
    """

    narrow: ClassVar[bool]

    @property
    def usual(self) -> Floats:
        """(n, width) the stored action that the log would most likely take."""

    def fallback(self, owners: Ints, readings: Readings) -> Floats:
        """Continuous actions for some histories at which the usual one has no cases near it."""

    def candidates(self, n: int) -> tuple[Ints, Floats]:
        """About ``n`` actions for each history, as ascending owners and stored actions."""

    def likelihoods(self, owners: Ints, actions: Floats) -> Floats:
        """How likely each action is, as a share of the usual one."""

    def plausible(self, owners: Ints, actions: Floats) -> Bools:
        """False where the log almost never does that in such a history."""

    def counts(self, owners: Ints, actions: Floats) -> Floats:
        """How many similar histories took a like action; 1 where that is not asked."""

"""What a decision was made from. Reports and records read it; it is not public."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from abc_control.decision import Row
    from abc_control.method.model import Model
    from abc_control.method.search import Weighed


@dataclass(frozen=True, eq=False)
class Moment:
    """One history, and the search that it led to.

    Attributes:
        model: The model that decided.
        step: The present step, from 0.
        observations: (length, n_features) stored, ending at the present.
        actions: (length - 1, width) the stored actions between them.
        logged: (width,) what the log did at the present; NaN if nothing.
        present: The present row, if the history came from a log.
        window: (1, history, width) the encoder's input.
        skip: (1, 2) the rows that may not be cited.
        weighed: The candidates and their hulls.
        passing: Which of those passed the threshold.
        ruled_out: The stored actions that came up and were forbidden.
    """

    model: Model
    step: int
    observations: Floats
    actions: Floats
    logged: Floats
    present: Row | None
    window: Floats
    skip: Ints
    weighed: Weighed
    passing: Bools
    ruled_out: list[Floats]

"""The next steps of a decision, as a world model replayed them for its cases' rows."""

from typing import NamedTuple

import numpy as np

from abc_control.method.model import Model
from abc_control.method.rows import Case
from abc_control.solvers.arrays import Floats

HORIZONS = 1, 2, 4, 8
"""The steps ahead at which a model keeps its ``courses``."""
COVERAGE = 0.8
_LEAST_ROWS = 5


class Expected(NamedTuple):
    """One reading, some steps ahead: its low, middle and high under each way of acting."""

    feature: str
    present: float
    steps: int
    advised: tuple[float, ...]
    usual: tuple[float, ...]


def outlook_of(model: Model, cases: tuple[Case, ...], present: Floats) -> list[Expected]:
    """The present readings, moved as those of the cases' rows were."""
    if model.courses is None or not cases:
        return []
    moves = np.concatenate([model.courses[case._indices] for case in cases])
    weights = np.concatenate([case.weight * case._shares for case in cases])
    levels, found = [(1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2], []
    for place, j in enumerate(model.calibration.followed):
        for steps, both in zip(HORIZONS, moves[..., place].transpose(2, 0, 1), strict=True):
            known = np.isfinite(both + present[j]).all(axis=1)
            if known.sum() >= _LEAST_ROWS:
                ends = np.quantile(
                    both[known], levels, 0, method="inverted_cdf", weights=weights[known]
                )
                ways = (tuple(way.tolist()) for way in present[j] + ends.T)
                name = model.search.data.schema.features[j].name
                found.append(Expected(name, float(present[j]), steps, *ways))
    return found

"""Four ordinary study designs in which a plain reading favours a harmful or useless treatment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abc_control.solvers.arrays import Floats

_SEPARATE = {"action": "treated", "reward": "result", "independent": True}


class Design(NamedTuple):
    """A kind of log, in which the treatment has the same mean effect on everyone.

    Attributes:
        log: Draws one. Its rows with a ``visit`` of 0, or else all, are the decisions.
        roles: All that the reader is told.
        effect: That of the treatment on the return.
    """

    log: Callable[[np.random.Generator], pd.DataFrame]
    roles: dict[str, Any]
    effect: float

    def gain(self, log: pd.DataFrame, advice: Floats) -> float:
        """The true gain of giving this advice at a log's decisions."""
        decisions = log[log["visit"] == 0] if "visit" in log else log
        extra = advice - decisions["treated"].to_numpy()
        return self.effect * float(np.average(extra, weights=decisions.get("sample_weight")))


def _calendar(rng: np.random.Generator, n: int = 2000) -> pd.DataFrame:
    """The treatment spreads over four years, during which results improve anyway."""
    days, severity = np.sort(rng.integers(1460, size=n)), rng.normal(size=n).round(2)
    treated = rng.binomial(1, np.interp(days, [0, 1460], [0.1, 0.9]))
    result = rng.normal(3 * days / 1460 - 0.5 * severity - 0.3 * treated, 0.5)
    dates = (np.datetime64("2020-01-01") + days).astype(str)
    return pd.DataFrame({"date": dates, "severity": severity, "treated": treated, "result": result})


def _dropout(rng: np.random.Generator, n: int = 1500) -> pd.DataFrame:
    """It helps half a little and harms half a lot, and most who are seen to worsen then leave."""
    first, treated = rng.normal(0, 0.5, n), rng.binomial(1, 0.5, n)
    second = rng.normal(first + treated * np.where(rng.random(n) < 0.5, 1, -3), 0.3)
    stays = rng.random(n) < np.where(second < -1.5, 0.1, 1.0)
    result = np.where(stays, rng.normal(second, 0.3), np.nan)
    visits = [
        pd.DataFrame({"visit": 0, "score": first, "treated": treated}),
        pd.DataFrame({"visit": 1, "score": second, "treated": 0, "result": result}),
    ]
    return pd.concat(visits).rename_axis("patient").reset_index().sort_values(["patient", "visit"])


def _persons(rng: np.random.Generator, n: int = 40, n_each: int = 50) -> pd.DataFrame:
    """It does nothing, but each of a few people has many rows, a level and a habit."""
    level, habit = rng.normal(size=n).repeat(n_each), rng.choice([0.1, 0.9], n).repeat(n_each)
    return pd.DataFrame(
        {
            "person": rng.choice(10**9, n, replace=False).repeat(n_each),
            "basket": rng.normal(size=len(level)),
            "treated": rng.binomial(1, habit),
            "result": rng.normal(level, 0.5),
        }
    )


def _sampled(rng: np.random.Generator, n: int = 40_000) -> pd.DataFrame:
    """It halves a risk of 3% and costs 0.05. All cases are kept, and one in 20 of the rest."""
    treated = rng.binomial(1, 0.5, n)
    case = rng.binomial(1, 0.03 - 0.015 * treated)
    weights, result = 20 - 19 * case, -case - 0.05 * treated
    columns = {"age": rng.normal(60, 10, n), "sample_weight": weights, "treated": treated}
    return pd.DataFrame(columns | {"result": result})[rng.random(n) < 1 / weights]


_VISITS = {"episode": "patient", "time": "visit", "action": "treated", "outcome": "result"}
DESIGNS = {
    "calendar": Design(_calendar, _SEPARATE, -0.3),
    "drop-out": Design(_dropout, _VISITS, -1.0),
    "persons": Design(_persons, _SEPARATE | {"episode": "person"}, 0.0),
    "sampled": Design(_sampled, _SEPARATE, 0.015 - 0.05),
}

"""Watch each harm's rate against its limit."""

from dataclasses import dataclass

import numpy as np

from abc_control.common.constants import GRACE
from abc_control.corpus.columns import with_known_harms
from abc_control.corpus.dataset import Dataset
from abc_control.method.harms import amounts_of, exposures_of, rate_errors
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

_SURE = 3.0  # standard errors, since a monitor looks again and again


@dataclass(frozen=True)
class WatchedHarm:
    """One harm, as it was logged in the decisions that are reported.

    Attributes:
        rate: Its mean over the steps at which it is known; None if the source cannot show it.
        n_steps: How many those are.
        limit: The model's.
        over: Whether it passes the limit by more than a tenth, and by more than chance explains.
        event: Whether it either happens or does not, so that its rates are shares.
    """

    rate: float | None
    n_steps: int
    limit: float
    over: bool
    event: bool


def watched_harms(model: Model, log: Dataset, rows: Ints, n_shown: int) -> dict[str, WatchedHarm]:
    """Earlier rows may confirm that the last ``n_shown`` are over a limit."""
    corpus, found = model.search.data, {}
    if corpus.harms is None:
        return {}
    if log.harms is None:
        log = with_known_harms(log, corpus.schema.harms)
    # The model's own log says how far a rate wanders, since harms come in runs.
    spreads = rate_errors(corpus) * np.sqrt(exposures_of(corpus).sum(axis=0))
    amounts, known = amounts_of(log)[rows], exposures_of(log)[rows] > 0
    for k, harm in enumerate(model.calibration.harms):
        every, shown = amounts[known[:, k], k], amounts[-n_shown:][known[-n_shown:, k], k]
        spread = spreads[k] * np.sqrt(max(harm.limit / harm.logged, 1.0))
        rate = float(shown.mean()) if len(shown) else None
        over = (rate or 0.0) > harm.limit and any(
            _surely_above(part, GRACE * harm.limit, spread) for part in (shown, every)
        )
        found[harm.name] = WatchedHarm(rate, len(shown), harm.limit, over, harm.event)
    return found


def _surely_above(amounts: Floats, limit: float, spread: float) -> bool:
    """On the scale of square roots, where a few rare events are not so skewed."""
    reach = _SURE * spread / np.sqrt(len(amounts))
    return bool(amounts.mean() - limit > reach * (1 + reach / (4 * limit or np.inf)))

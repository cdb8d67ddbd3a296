"""The choice rule: score the weighed candidates of each history, and put them in order."""

from dataclasses import dataclass, replace

import numpy as np

from abc_control.corpus.cases import TOLERANCE
from abc_control.method.model import Model
from abc_control.method.search import Weighed, votes_on_actions
from abc_control.solvers.arrays import Bools, Floats, Ints

_TIE = 1e-11  # scores closer than this share of their size differ only by rounding


@dataclass(frozen=True, eq=False)
class Ranking:
    """One entry per candidate.

    Attributes:
        values: NaN without rewards, or without cases.
        order: History by history, the chosen one first and the forbidden ones last.
    """

    values: Floats
    scores: Floats
    residual_penalties: Floats
    evidence_penalties: Floats
    supported: Bools
    order: Ints


def threshold(
    model: Model, epsilon: float | None, quantile: float | None
) -> tuple[float, float | None]:
    """The epsilon and quantile in force: the given one, checked, or else the model's."""
    if epsilon is None and quantile is None:
        return model.epsilon, model.search.config.quantile
    given = replace(model.search.config, epsilon=epsilon, quantile=quantile)
    return max(given.epsilon or 0.0, TOLERANCE), given.quantile


def rank(
    model: Model, weighed: Weighed, strange: Bools, epsilon: float, quantile: float | None
) -> Ranking:
    """Those that pass the threshold come first, by score; then the rest, by residual.

    Args:
        strange: (n_histories,) whether it holds something that the log never did.
    """
    hull, owners, votes = weighed.hull, weighed.owners, votes_on_actions(model.search.data)
    if votes and quantile is not None:  # a history's candidates share one hull
        epsilon, quantile = np.inf, None
    passing = weighed.passing(epsilon, quantile) & ~strange[owners]
    found = np.isfinite(hull.residuals)
    values, scores = np.full(len(found), np.nan), 0.0 - hull.residuals
    for_residual = for_evidence = np.zeros(len(found))
    if votes:
        scores = model.votes.split(hull, weighed.skip, weighed.actions[:, 0])[1].sum(1).clip(max=1)
        passing &= scores > 0
    elif model.value_sums is not None:
        values[found] = model.search.mean(hull, weighed.skip, model.value_sums)[found]
        for_residual = model.residual_cost * np.where(found, hull.residuals, 0.0)
        for_evidence = model.evidence_cost * weighed.thinness
        scores = np.where(found, values - for_residual - for_evidence, -np.inf)
        # Make a tie for first place exact, so that the spread breaks it.
        best = np.full(len(strange), -np.inf)
        np.maximum.at(best, owners[passing], scores[passing])
        best = best[owners]
        tied = passing & (scores >= best - _TIE * (np.abs(best) + model.calibration.return_scale))
        scores[tied] = best[tied]
    merit = np.where(passing | votes, -scores, hull.residuals)
    order = np.lexsort((hull.spreads, merit, ~passing, owners))
    return Ranking(values, scores, for_residual, for_evidence, passing, order)

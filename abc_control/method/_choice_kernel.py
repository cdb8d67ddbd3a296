"""The compiled choice rule. ``choosing`` describes it, and the arrays."""

import numpy as np

from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.compiling import kernel

_TIE = 1e-11  # scores closer than this share of their size differ only by rounding
FALLBACK, FAVOURED, USUAL, SUPPORTED, UNSUPPORTED, FORBIDDEN = range(6)
"""The classes of candidates, in order."""


@kernel
def score(
    owners: Ints,
    residuals: Floats,
    blends: Floats,
    uncertainties: Floats,
    errors: Floats,
    doubts: Floats,
    expected: Floats,
    precedents: Floats,
    usual: Ints,
    residual_cost: float,
    evidence_cost: float,
    margin: float,
    scale: float,
    figures: Floats,
    favoured: Bools,
) -> None:
    """Write the first six fields of ``Scored``, as the rows of ``figures``, and ``favoured``.

    Args:
        expected: (n_histories,).
        usual: (n_options,) the option that each is compared with; or empty.
        margin: A departure must win by so many of its ``doubts``.
    """
    for i in range(len(owners)):
        found = residuals[i] < np.inf
        value = expected[owners[i]] + blends[i] if found else np.nan
        for_residual = residual_cost * residuals[i] if found else 0.0
        for_evidence = evidence_cost * uncertainties[i] / np.sqrt(precedents[i])
        figures[0, i], figures[1, i] = (
            value,
            value - for_residual - for_evidence if found else -np.inf,
        )
        figures[2, i], figures[3, i] = for_residual, for_evidence
        figures[4, i], figures[5, i], favoured[i] = np.nan, np.nan, False
    for i in range(len(usual)):
        figures[4, i], figures[5, i] = figures[0, i] - figures[0, usual[i]], errors[i]
        needed = margin * doubts[i] + _TIE * (abs(figures[0, i]) + scale)
        favoured[i] = (figures[4, i] > needed) & (figures[1, i] > figures[1, usual[i]])


@kernel
def rank(
    owners: Ints,
    residuals: Floats,
    spreads: Floats,
    scores: Floats,
    favoured: Bools,
    allowed: Bools,
    strange: Bools,
    usual: Ints,
    fallback: Ints,
    scale: float,
    votes: bool,
    supported: Bools,
    keys: Floats,
    best: Ints,
) -> None:
    """Write the (2, n_options) classes and merits, by which the least is the best, and that one.

    Args:
        usual, fallback: (n_histories,) options, or empty. A fallback may be -1.
        scale: Of the returns; NaN without rewards, where only equal scores tie.
        supported: Arrives as those that pass the threshold and are plausible.
    """
    start = 0
    while start < len(owners):
        owner, stop = owners[start], start + 1
        while stop < len(owners) and owners[stop] == owner:
            stop += 1
        habit = usual[owner] if len(usual) else -1
        stands = habit >= 0 and allowed[habit] and residuals[habit] < np.inf
        first, top = FORBIDDEN, -np.inf
        for i in range(start, stop):
            supported[i] &= not strange[owner]
            place = SUPPORTED if supported[i] else UNSUPPORTED
            if stands:
                place = USUAL if i == habit else FAVOURED if supported[i] & favoured[i] else place
            keys[0, i] = place = place if allowed[i] else FORBIDDEN
            if place < first or (place == first and scores[i] > top):
                first, top = place, scores[i]
        chosen = -1
        for i in range(start, stop):
            # A tie for first place is made exact, so that the spread breaks it.
            ties = keys[0, i] == first and scores[i] >= top - _TIE * (abs(top) + scale)
            merit = keys[1, i] = (
                residuals[i] if not supported[i] | votes else -top if ties else -scores[i]
            )
            if keys[0, i] == first and (
                chosen < 0
                or merit < keys[1, chosen]
                or (merit == keys[1, chosen] and spreads[i] < spreads[chosen])
            ):
                chosen = i
        if len(fallback) and fallback[owner] >= 0 and not supported[chosen]:
            chosen = fallback[owner]
            keys[0, chosen] = FALLBACK
        best[owner], start = chosen, stop

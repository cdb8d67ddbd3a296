"""Compiled sums over the rows of cases, outside a range that may not be cited. See ``Cases``."""

import numpy as np

from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.compiling import kernel, step

_PRIOR_ROWS = 8.0  # how many rows the usual noise is worth, beside a case's own variance
_MOST_COMPARED = 128  # rows of a case, evenly spaced


@kernel
def accumulate(bounds: Ints, sums: Floats) -> None:
    for case in range(len(bounds) - 1):
        for i in range(bounds[case] + 1, bounds[case + 1]):
            sums[i] += sums[i - 1]


@kernel
def locate(
    members: Ints, bounds: Ints, counts: Floats, cases: Ints, skip: Ints, terms: Ints, sizes: Floats
) -> None:
    """Write the (n, k, 3) terms and the (n, k) sizes of (n, k) cases, which are padded with -1."""
    for q in range(len(cases)):
        for i in range(cases.shape[1]):
            a, b, c = _terms(members, bounds, cases[q, i], skip[q, 0], skip[q, 1])
            terms[q, i, 0], terms[q, i, 1], terms[q, i, 2] = a, b, c
            sizes[q, i] = counts[a] - counts[b] + counts[c]


@kernel
def appraise(
    members: Ints,
    bounds: Ints,
    counts: Floats,
    sums: Floats,
    squares: Floats,
    noise: float,
    support: Ints,
    weights: Floats,
    skip: Ints,
    others: Ints,
    limits: Floats,
    figures: Floats,
) -> None:
    """Write the rows of ``Cases.appraise``; the last two for as many blends as have ``others``.

    An error is √ Σ (difference in weight)² × variance / rows, over the cases of both blends.
    """
    n, m = support.shape
    scatters, priors = np.empty((n, m)), np.empty((n, m))  # two parts of each mean's variance
    for q in range(n):
        mean = uncertainty = 0.0
        for i in range(m):
            if support[q, i] < 0:
                break
            a, b, c = _terms(members, bounds, support[q, i], skip[q, 0], skip[q, 1])
            size, total = counts[a] - counts[b] + counts[c], sums[a] - sums[b] + sums[c]
            own = total / size
            if len(limits):
                own = limits[q, 0] if own < limits[q, 0] else own
                own = limits[q, 1] if own > limits[q, 1] else own
            mean += weights[q, i] * own
            uncertainty += weights[q, i] * (1 / np.sqrt(size))
            scatter = squares[a] - squares[b] + squares[c] - total * total / size
            share = 1 / (((size - 1 if size > 1 else 0.0) + _PRIOR_ROWS) * size)
            scatters[q, i] = scatter * share if scatter > 0 else 0.0
            priors[q, i] = _PRIOR_ROWS * noise * noise * share
        figures[0, q], figures[1, q] = mean, uncertainty
    for q in range(len(others)):
        other, scatter, prior = others[q], 0.0, 0.0
        for i in range(m):
            if support[q, i] >= 0:
                factor = weights[q, i]
                for j in range(m):
                    factor -= 2 * weights[other, j] if support[q, i] == support[other, j] else 0.0
                scatter += factor * weights[q, i] * scatters[q, i]
                prior += factor * weights[q, i] * priors[q, i]
            if support[other, i] >= 0:
                scatter += weights[other, i] * weights[other, i] * scatters[other, i]
                prior += weights[other, i] * weights[other, i] * priors[other, i]
        figures[2, q] = np.sqrt(scatter + prior) if q != other and scatter + prior > 0 else 0.0
        figures[3, q] = np.sqrt(scatter) if q != other and scatter > 0 else 0.0


@kernel
def compare(
    members: Ints,
    bounds: Ints,
    observations: Floats,
    features: Ints,
    labelled: Bools,
    presents: Floats,
    owners: Ints,
    support: Ints,
    weights: Floats,
    skip: Ints,
    moments: Floats,
) -> None:
    """Add up the (3, n_blends, len(features)) ``moments`` of ``Cases.compare``, from zeros."""
    for q in range(len(support)):
        for i in range(support.shape[1]):
            case = support[q, i]
            if case < 0:
                break
            start, stop = bounds[case], bounds[case + 1]
            before, through = stop, stop
            if skip[q, 0] < skip[q, 1]:
                before = _place(members, start, stop, skip[q, 0])
                through = _place(members, start, stop, skip[q, 1])
            size = stop - start - (through - before)
            n_read = size if size < _MOST_COMPARED else _MOST_COMPARED
            for k in range(n_read):
                place = start + (k if n_read == size else k * size // n_read)
                row = members[place if place < before else place + through - before]
                for j in range(len(features)):
                    gap = observations[row, features[j]] - presents[owners[q], features[j]]
                    if gap == gap:
                        gap = 1.0 * (gap != 0) if labelled[j] else gap
                        share = weights[q, i] / n_read
                        moments[0, q, j] += share
                        moments[1, q, j] += share * gap
                        moments[2, q, j] += share * gap * gap


@kernel
def widen(
    support: Ints,
    weights: Floats,
    spreads: Floats,
    share: float,
    tolerance: float,
    radii: Floats,
    least_radius: float,
    residuals: Floats,
) -> None:
    """Raise residuals to a share of the distance to their cases, in units of any ``radii``."""
    for q in range(len(support)):
        residual, reach = residuals[q], share * np.sqrt(spreads[q])
        residual = reach if reach > residual else residual
        squares = least_radius * least_radius if len(radii) else 1.0
        for i in range(support.shape[1] if len(radii) else 0):
            squares += weights[q, i] * radii[support[q, i]] * radii[support[q, i]]
        residuals[q] = residual / np.sqrt(squares) if residual > tolerance else 0.0


@step
def _terms(members: Ints, bounds: Ints, case: int, first: int, last: int) -> tuple[int, int, int]:
    zero = len(members)
    if case < 0:
        return zero, zero, zero
    start, stop = bounds[case], bounds[case + 1]
    if first < last and members[start] < last and members[stop - 1] >= first:
        before, through = _place(members, start, stop, first), _place(members, start, stop, last)
        if through > before:
            return stop - 1, through - 1, before - 1 if before > start else zero
    return stop - 1, zero, zero


@step
def _place(members: Ints, start: int, stop: int, row: int) -> int:
    """Of the first member that is not before ``row``. numba's searchsorted is slow to compile."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if members[middle] < row else (start, middle)
    return start

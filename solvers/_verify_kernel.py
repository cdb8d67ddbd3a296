"""Branch and bound over the inputs of a ReLU network.

A condition is a set of clauses, and a clause a set of rows that are linear in the last hidden
layer. A point's margin is  min over clauses of  max over the clause's rows;  it meets the
condition when that is at most zero.

Over a box, a ReLU whose input z lies in [l, u] with l < 0 < u satisfies

    α z  ≤  relu(z)  ≤  u (z − l) / (u − l)        for any α in [0, 1].

Substituting these backwards through the layers bounds a row from below by a linear function of
the inputs (CROWN: Zhang, Weng, Chen, Hsieh and Daniel, 2018), and α is tuned by gradient steps
(Xu and others, 2021). Where that function is above the threshold there is no counterexample, so
the box shrinks to the rest. What remains is halved along the input that loosens the bound most.

Hidden units are numbered through all layers. ``fastmath`` is limited to reordering and fusing
sums, which lets them vectorise; the verifier's tolerance is far above that rounding.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel

BEST_FIRST = 1024
"""With more boxes waiting than this, the search goes depth first, which bounds its memory."""
WAITING, VISITED, ABANDONED = range(3)
"""Positions in ``Frontier.counts``."""
_ALPHA_STEPS = 3
_DESCENT_STEPS = 8
_DESCENT_EVERY = 32  # boxes

_kernel = partial(kernel, fastmath={"reassoc", "contract"})


class Hidden(NamedTuple):
    """The hidden layers, packed into flat arrays."""

    sizes: Ints  # (n_layers + 1,) the inputs, then each layer's units
    units: Ints  # (n_layers + 1,) the number of each layer's first unit
    starts: Ints  # (n_layers + 1,) where each layer's weights start
    weights: Floats  # each layer as (units, inputs)
    transposed: Floats  # each layer as (inputs, units)
    biases: Floats


class Rows(NamedTuple):
    """A condition on the last hidden layer."""

    weights: Floats  # (n_rows, its width)
    offsets: Floats  # (n_rows,)
    clauses: Ints  # (n_clauses + 1,) each clause's first row


class Frontier(NamedTuple):
    """A search's state, so that the caller can watch the clock between calls."""

    boxes: Floats  # (capacity, 2, n_inputs)
    keys: Floats  # (capacity,) the parent's bound
    # (capacity, n_units + n_clauses) 0 while open; a unit proved on is 1, and one proved off -1;
    # a refuted clause is 1
    settled: NDArray[np.int8]
    counts: Ints
    best: Floats  # (n_inputs + 1,) the point of least margin so far, then that margin


@_kernel
def _layer(net: Hidden, layer: int, values: Floats, out: Floats) -> None:
    """Write one layer's pre-activations."""
    width, first = net.sizes[layer + 1], net.units[layer]
    for j in range(width):
        out[j] = net.biases[first + j]
    for i in range(net.sizes[layer]):
        value = values[i]
        if value != 0.0:
            column = net.transposed[net.starts[layer] + i * width :]
            for j in range(width):
                out[j] += value * column[j]


@_kernel
def _substitute(
    net: Hidden, depth: int, lines: Floats, radii: Floats, factors: Floats, slopes: Floats
) -> float:
    """Bound a linear function of the first ``depth`` layers' output from below.

    Args:
        lines: (4, n_units) each unit's lower slope, upper slope, upper intercept and bias. The
            first layer's bias is taken at the box's centre.
        radii: (n_inputs,) half the box's widths.
        factors: (n_layers + 2, widest) row ``depth`` holds the function. On return the earlier
            rows hold its coefficients on earlier layers. The last row is scratch.
        slopes: (n_inputs,) out: the bound's slopes; zero where the radius is.

    Returns:
        The bound's value at the centre, if ``depth`` is positive.
    """
    value, scaled = 0.0, factors[-1]
    for layer in range(depth - 1, -1, -1):
        width, fan_in, first = net.sizes[layer + 1], net.sizes[layer], net.units[layer]
        below, above = lines[0, first:], lines[1, first:]
        intercepts, biases, factor = lines[2, first:], lines[3, first:], factors[layer + 1]
        for j in range(width):
            negative = min(factor[j], 0.0)
            scaled[j] = negative * above[j] + (factor[j] - negative) * below[j]
            value += negative * intercepts[j] + scaled[j] * biases[j]
        if layer == 0:
            for i in range(fan_in):
                total = 0.0
                if radii[i] > 0.0:
                    column = net.transposed[i * width :]
                    for j in range(width):
                        total += scaled[j] * column[j]
                slopes[i] = total
        else:
            earlier = factors[layer]
            for i in range(fan_in):
                earlier[i] = 0.0
            for j in range(width):
                weight = scaled[j]
                if weight != 0.0:
                    row = net.weights[net.starts[layer] + j * fan_in :]
                    for i in range(fan_in):
                        earlier[i] += weight * row[i]
    return value


@_kernel
def _reach(slopes: Floats, radii: Floats) -> float:
    total = 0.0
    for i in range(len(radii)):
        total += abs(slopes[i]) * radii[i]
    return total


@_kernel
def _copy(source: Floats, target: Floats, n: int) -> None:
    for i in range(n):  # slice assignment is slow to compile, and to run
        target[i] = source[i]


@_kernel
def relax(
    net: Hidden,
    centre: Floats,
    radii: Floats,
    settled: NDArray[np.int8],
    lines: Floats,
    spans: Floats,
    factors: Floats,
) -> None:
    """Bound every unit not yet settled, and enclose each ReLU between two lines.

    Args:
        settled: (n_units,) or longer; updated.
        lines: Out; see ``_substitute``.
        spans: (n_units, n_inputs + 2) out, for units that were open: how far each input moves
            the unit, then its lower and upper bound. Once one bound settles a unit, the other
            may be left infinite.
    """
    n = len(centre)
    slopes = np.empty(n)
    _copy(net.biases, lines[3], len(net.biases))
    for layer in range(len(net.sizes) - 1):
        fan_in, first = net.sizes[layer], net.units[layer]
        if layer == 0:
            _layer(net, layer, centre, lines[3])
        for j in range(net.sizes[layer + 1]):
            unit, low, high = first + j, -np.inf, np.inf
            if settled[unit] == 0:
                row, bias = net.weights[net.starts[layer] + j * fan_in :], lines[3, unit]
                if layer == 0:
                    reach = _reach(row, radii)
                    low, high = bias - reach, bias + reach
                    for i in range(n):
                        spans[unit, i] = abs(row[i]) * radii[i]
                else:
                    factor = factors[layer]
                    for i in range(fan_in):
                        factor[i] = -row[i]
                    high = bias - _substitute(net, layer, lines, radii, factors, slopes)
                    high += _reach(slopes, radii)
                    if high > 0.0:
                        for i in range(n):
                            spans[unit, i] = abs(slopes[i]) * radii[i]
                        _copy(row, factor, fan_in)
                        low = bias + _substitute(net, layer, lines, radii, factors, slopes)
                        low -= _reach(slopes, radii)
                        for i in range(n):
                            spans[unit, i] += abs(slopes[i]) * radii[i]
                spans[unit, n], spans[unit, n + 1] = low, high
                settled[unit] = -1 if high <= 0.0 else 1 if low >= 0.0 else 0
            if settled[unit] == 0:
                slope = high / (high - low)
                lines[0, unit] = 1.0 if high > -low else 0.0
                lines[1, unit], lines[2, unit] = slope, -slope * low
            else:
                lines[0, unit] = lines[1, unit] = 1.0 if settled[unit] > 0 else 0.0
                lines[2, unit] = 0.0


@_kernel
def _bound_row(
    net: Hidden,
    rows: Rows,
    row: int,
    centre: Floats,
    radii: Floats,
    lines: Floats,
    factors: Floats,
    slopes: Floats,
) -> float:
    """Bound a row from below. Writes the bound's slopes, and returns its value at the centre."""
    depth, value = len(net.sizes) - 1, rows.offsets[row]
    _copy(rows.weights[row], factors[depth], net.sizes[depth])
    if depth > 0:
        return value + _substitute(net, depth, lines, radii, factors, slopes)
    for i in range(len(centre)):
        slopes[i] = rows.weights[row, i]
        value += slopes[i] * centre[i]
    return value


@_kernel
def _tune(
    net: Hidden, corner: Floats, step: float, lines: Floats, factors: Floats, values: Floats
) -> None:
    """Step each lower slope α up the gradient of the bound, which is least at ``corner``."""
    _copy(corner, values[0], len(corner))
    for layer in range(len(net.sizes) - 1):
        out = values[layer + 1]
        _layer(net, layer, values[layer], out)
        for j in range(net.sizes[layer + 1]):
            unit, z = net.units[layer] + j, out[j]
            if factors[layer + 1, j] < 0.0:
                out[j] = lines[1, unit] * z + lines[2, unit]
            else:
                out[j] = lines[0, unit] * z
                if lines[2, unit] > 0.0:
                    lines[0, unit] = min(max(lines[0, unit] + (step if z > 0 else -step), 0.0), 1.0)


@_kernel
def _visit(
    net: Hidden, rows: Rows, clause: int, point: Floats, values: Floats, best: Floats
) -> int:
    """Run the network, keep the point if it is the best yet, and return the clause's top row."""
    depth, n = len(net.sizes) - 1, len(point)
    _copy(point, values[0], n)
    for layer in range(depth):
        out = values[layer + 1]
        _layer(net, layer, values[layer], out)
        for j in range(net.sizes[layer + 1]):
            out[j] = max(out[j], 0.0)
    margin, top, last = -np.inf, rows.clauses[clause], values[depth]
    for row in range(rows.clauses[clause], rows.clauses[clause + 1]):
        value, weights = rows.offsets[row], rows.weights[row]
        for j in range(net.sizes[depth]):
            value += weights[j] * last[j]
        if value > margin:
            margin, top = value, row
    if margin < best[n]:
        _copy(point, best, n)
        best[n] = margin
    return top


@_kernel
def _descend(
    net: Hidden,
    rows: Rows,
    clause: int,
    box: Floats,
    point: Floats,
    values: Floats,
    factors: Floats,
    best: Floats,
) -> None:
    """Look for a counterexample by shrinking steps against the gradient's sign."""
    n = len(point)
    lines, slopes, steps = np.zeros((4, len(net.biases))), np.empty(n), np.empty(n)
    for i in range(n):
        steps[i] = (box[1, i] - box[0, i]) / 2
    for _ in range(_DESCENT_STEPS):
        row = _visit(net, rows, clause, point, values, best)
        for layer in range(len(net.sizes) - 1):
            for j in range(net.sizes[layer + 1]):
                unit = net.units[layer] + j
                lines[0, unit] = lines[1, unit] = 1.0 if values[layer + 1, j] > 0.0 else 0.0
        _bound_row(net, rows, row, point, steps, lines, factors, slopes)
        for i in range(n):
            moved = point[i] - (steps[i] if slopes[i] > 0.0 else -steps[i])
            point[i] = min(max(moved, box[0, i]), box[1, i])
            steps[i] *= 0.7
    _visit(net, rows, clause, point, values, best)


@_kernel
def _clip(slopes: Floats, room: float, centre: Floats, box: Floats) -> bool:
    """Shrink a box to where slopes · (x − centre) ≤ room. Returns whether any of it is left."""
    for i in range(len(centre)):
        room -= slopes[i] * ((box[0, i] if slopes[i] > 0.0 else box[1, i]) - centre[i])
    if room < 0.0:
        return False
    for i in range(len(centre)):
        if slopes[i] > 0.0:
            box[1, i] = min(box[1, i], box[0, i] + room / slopes[i])
        elif slopes[i] < 0.0:
            box[0, i] = max(box[0, i], box[1, i] + room / slopes[i])
    return True


@_kernel
def _blame(net: Hidden, lines: Floats, spans: Floats, factors: Floats, scores: Floats) -> None:
    """Share out each open unit's slack in the last bound among the inputs that move the unit."""
    n = len(scores)
    for i in range(n):
        scores[i] = 0.0
    for layer in range(len(net.sizes) - 1):
        for j in range(net.sizes[layer + 1]):
            unit = net.units[layer] + j
            if lines[2, unit] > 0.0:
                total = 0.0
                for i in range(n):
                    total += spans[unit, i]
                if total > 0.0:
                    share = abs(factors[layer + 1, j]) * lines[2, unit] / total
                    for i in range(n):
                        scores[i] += share * spans[unit, i]


@_kernel
def _take(frontier: Frontier, box: Floats, settled: NDArray[np.int8]) -> None:
    """Remove the next box: the one with the lowest bound, or the newest if many are waiting."""
    last = frontier.counts[WAITING] - 1
    slot = last
    if last < BEST_FIRST:
        for other in range(last):
            if frontier.keys[other] < frontier.keys[slot]:
                slot = other
    for side in range(2):
        _copy(frontier.boxes[slot, side], box[side], box.shape[1])
        _copy(frontier.boxes[last, side], frontier.boxes[slot, side], box.shape[1])
    taken, moved = frontier.settled[slot], frontier.settled[last]
    for j in range(len(settled)):
        settled[j] = taken[j]
        taken[j] = moved[j]
    frontier.keys[slot] = frontier.keys[last]
    frontier.counts[WAITING] = last
    frontier.counts[VISITED] += 1


@_kernel
def _halve(
    frontier: Frontier, box: Floats, settled: NDArray[np.int8], scores: Floats, key: float
) -> None:
    """Add a box's halves, cut along the input with the top score that can still be cut."""
    cut, slot = -1, frontier.counts[WAITING]
    for i in range(len(scores)):
        if box[0, i] < (box[0, i] + box[1, i]) / 2 < box[1, i]:
            cut = i if cut < 0 or scores[i] > scores[cut] else cut
    if cut < 0 or slot + 2 > len(frontier.keys):
        frontier.counts[ABANDONED] += 1
        return
    for half in range(2):
        for side in range(2):
            _copy(box[side], frontier.boxes[slot + half, side], len(scores))
        frontier.boxes[slot + half, half, cut] = (box[0, cut] + box[1, cut]) / 2
        frontier.keys[slot + half] = key
        inherited = frontier.settled[slot + half]
        for j in range(len(settled)):
            inherited[j] = settled[j]
    frontier.counts[WAITING] += 2


@_kernel
def search(net: Hidden, rows: Rows, frontier: Frontier, tolerance: float, n_boxes: int) -> None:
    """Work through up to ``n_boxes`` boxes, or until a margin under −tolerance turns up.

    A box is dropped once its margin is proved above +tolerance. After a point within the
    tolerance is seen, that proof can no longer succeed, and −tolerance is enough.
    """
    n, n_units, best = net.sizes[0], len(net.biases), frontier.best
    shape = len(net.sizes) + 1, net.sizes.max()
    factors, values = np.empty(shape), np.empty(shape)
    lines, spans = np.empty((4, n_units)), np.empty((n_units, n + 2))
    box, part, rest = np.empty((2, n)), np.empty((2, n)), np.empty((2, n))
    centre, radii, corner, slopes = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    scores, clause_scores = np.zeros(n), np.zeros(n)
    settled = np.empty(frontier.settled.shape[1], np.int8)
    for _ in range(n_boxes):
        if frontier.counts[WAITING] == 0:
            return
        _take(frontier, box, settled)
        for i in range(n):
            centre[i], radii[i] = (box[0, i] + box[1, i]) / 2, (box[1, i] - box[0, i]) / 2
            rest[0, i], rest[1, i] = np.inf, -np.inf
        relax(net, centre, radii, settled, lines, spans, factors)
        threshold, lowest = tolerance if best[n] > tolerance else -tolerance, np.inf
        for clause in range(len(rows.clauses) - 1):
            if settled[n_units + clause]:
                continue
            _copy(box[0], part[0], n)
            _copy(box[1], part[1], n)
            bound, is_open = -np.inf, True
            first, stop = rows.clauses[clause], rows.clauses[clause + 1]
            for row in range(first, stop):
                for step in range(_ALPHA_STEPS + 1):
                    if step:
                        _tune(net, corner, 0.6 / step, lines, factors, values)
                    value = _bound_row(net, rows, row, centre, radii, lines, factors, slopes)
                    is_open = _clip(slopes, threshold - value, centre, part)
                    if not is_open:
                        break
                    for i in range(n):
                        corner[i] = box[0, i] if slopes[i] > 0.0 else box[1, i]
                    value -= _reach(slopes, radii)
                    if value > bound:
                        bound = value
                        _blame(net, lines, spans, factors, clause_scores)
                        if stop - first > 1:  # rows may conflict even where all units are settled
                            for i in range(n):
                                clause_scores[i] += 0.1 * abs(slopes[i]) * radii[i]
                if not is_open:
                    break
            if not is_open:
                settled[n_units + clause] = 1
                continue
            if frontier.counts[VISITED] % _DESCENT_EVERY == 1:
                _descend(net, rows, clause, part, corner, values, factors, best)
            else:
                _visit(net, rows, clause, corner, values, best)
            if best[n] < -tolerance:
                return
            for i in range(n):
                rest[0, i], rest[1, i] = min(rest[0, i], part[0, i]), max(rest[1, i], part[1, i])
            if bound < lowest:
                lowest = bound
                _copy(clause_scores, scores, n)
        if lowest < np.inf:
            for i in range(n):
                if radii[i] > 0.0:
                    scores[i] *= (rest[1, i] - rest[0, i]) / radii[i]
            _halve(frontier, rest, settled, scores, lowest)

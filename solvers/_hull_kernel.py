"""The compiled minimal hull: Wolfe's closest point, then simplex pivots among the ties.

For points u_j and a target t:

    1. x = argmin |x - t| over the convex hull of the u_j
    2. w = argmin Σ w_j |u_j - x|²  subject to  Σ w_j u_j = x,  Σ w_j = 1,  w ≥ 0

With x fixed, Σ w_j |u_j - t|² differs from step 2's objective by a constant, so step 2 picks the
least spread about the target too. Coordinates are taken from the point nearest the target, and
blends are solved by QR on differences between points. A Gram matrix about the target would square
the condition number and lose the points' shape when the target is far away.

The steps share these arrays, whose rows are padded to whole lanes:

    local       (dim, k) the points, padded with NaN
    rows        (k + 2, dim) those in use transposed, then the target and the blend; padded with 0
    active      the points in the blend, which have the weights ``shares``
    basis       row i ≥ 1 is Q's column for active[i] less active[0]
    triangle    R, from [1, 1] on; [i, 0] is the target's coordinate along basis[i]
"""

import numpy as np

from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.compiling import kernel, step
from abc_control.solvers.vectors import (
    N_LANES,
    every,
    first_set,
    higher,
    highest,
    load,
    root,
    short_loops,
    store,
    total,
    where,
)

TOLERANCE = 1e-9
"""A residual under this share of the support's distance from the query is zero."""
_ROUNDING = 2e-15  # a few units in the last place
_ANGLE = 1e-11  # the cosine under which a point does not lead towards the target
_FLAT = 1e-10  # the sine under which a point lies in the span of others
_FACE = 1e-9  # the cosine within which a point lies on the closest face
_PIVOT = 1e-9  # the smallest tableau entry that may be divided by
_WEIGHT = 1e-12  # a weight that moves the blend by less than this share is zero


@kernel
def solve_hulls(
    points: Floats,
    queries: Floats,
    neighbors: Ints,
    follows: Bools,
    support: Ints,
    weights: Floats,
    residuals: Floats,
    spreads: Floats,
) -> None:
    """Decompose each query over its neighbours, into the four arrays of a ``Hull``.

    Args:
        points: (n_points, dim).
        queries: (n_queries, dim).
        neighbors: (n_queries, k) rows of ``points``, padded at the end with -1.
        follows: (n_queries,) whether to start from the support of the query before.
    """
    dim, k, most = queries.shape[1], neighbors.shape[1], support.shape[1]
    width, length = (dim + N_LANES - 1) & -N_LANES, (k + N_LANES - 1) & -N_LANES
    local, rows = np.empty((dim, length)), np.empty((k + 2, width))
    basis, triangle = np.empty((most + 1, width)), np.empty((most + 1, most + 1))
    active, shares, trial = np.empty(most + 1, np.int64), np.empty(most + 1), np.empty(most + 1)
    gains, face = np.empty(length), np.empty(k, np.int64)
    tableau, basic, level = (
        np.empty((dim + 3, length)),
        np.empty(dim + 1, np.int64),
        np.empty(dim + 1),
    )
    for j in range(k + 2):
        store(0.0, rows, j, width - N_LANES)
    for q in range(len(queries)):
        for i in range(most):
            support[q, i], weights[q, i] = -1, 0.0
        residuals[q] = spreads[q] = np.inf
        n = k
        while n and neighbors[q, n - 1] < 0:
            n -= 1
        if n == 0:
            continue
        origin, magnitude = _gather(points, queries, neighbors, q, n, local, rows, gains)
        closest = np.sqrt(_apart(rows, origin, k))
        zero = TOLERANCE * closest + _ROUNDING * magnitude

        m = 0
        if follows[q] and closest > 0.0:
            m = _inherit(support, weights, neighbors, q, active, shares)
        for i in range(m):
            _transpose(local, rows, active[i])
        if m > 1 and _factor(rows, active, 1, m, basis, triangle):
            m = _settle(rows, -1, active, shares, m, trial, basis, triangle)
        else:
            m = 0
        if m <= 1:
            active[0], shares[0], m = origin, 1.0, 1
        m = _closest(local, rows, n, zero, active, shares, m, trial, basis, triangle, gains)
        gap = _blend(rows, active, shares, m)
        if m > 1:
            n_face = _face(local, rows, n, gap > zero, active, m, face, gains)
            if n_face > m:
                rank = _pivot(local, rows, face, n_face, m, shares, tableau, basic, level, gains)
                for i in range(rank):
                    _transpose(local, rows, face[basic[i]])
                m = _adopt(
                    rows, gap + zero, face, basic, level, rank,
                    active, shares, m, trial, basis, triangle,
                )  # fmt: skip
            m = _prune(rows, origin, active, shares, m, closest)
            gap = _blend(rows, active, shares, m)

        spread = 0.0
        for i in range(m):
            spread += shares[i] * _apart(rows, active[i], k)
            place = 0
            for j in range(m):
                place += (shares[j] > shares[i]) | ((shares[j] == shares[i]) & (j < i))
            support[q, place], weights[q, place] = neighbors[q, active[i]], shares[i]
        residuals[q] = gap if gap > zero + TOLERANCE * np.sqrt(spread) else 0.0
        spreads[q] = spread


@step
def _gather(
    points: Floats,
    queries: Floats,
    neighbors: Ints,
    q: int,
    n: int,
    local: Floats,
    rows: Floats,
    squares: Floats,
) -> tuple[int, float]:
    """Fill ``local`` and the target. Returns the nearest point, and its distance from zero."""
    dim, target, magnitude = len(local), len(rows) - 2, 0.0
    for c in range(dim):
        store(np.nan, local, c, (n - 1) & -N_LANES)
    for j in range(0, n, 2):  # two at a time; if one is left, it twice
        next_ = j + (j + 1 < n)
        one, other = np.uint64(neighbors[q, j]), np.uint64(neighbors[q, next_])
        for c in range(dim):
            local[c, j], local[c, next_] = points[one, c], points[other, c]
    for j in range(0, n, N_LANES):
        sums = every(0.0)
        for c in range(dim):
            gap = load(local, c, j) - queries[q, c]
            sums -= gap * gap
        store(sums, squares, j)
    origin = _largest(squares, n, -np.inf)
    origin = origin if origin >= 0 else 0
    for c in range(dim):
        centre = local[c, origin]
        rows[origin, c], rows[target, c] = 0.0, queries[q, c] - centre
        magnitude += centre * centre
        for j in range(0, n, N_LANES):
            store(load(local, c, j) - centre, local, c, j)
    return origin, np.sqrt(magnitude)


@step
def _transpose(local: Floats, rows: Floats, j: int) -> None:
    short_loops()
    for c in range(len(local)):
        rows[np.uint64(j), c] = local[c, np.uint64(j)]


@step
def _inherit(
    support: Ints, weights: Floats, neighbors: Ints, q: int, active: Ints, shares: Floats
) -> int:
    """Activate the part of the last query's support that is among this one's neighbours."""
    m, weight = 0, 0.0
    for i in range(support.shape[1]):
        point, place = support[q - 1, i], 0
        if point < 0:
            break
        for j in range(neighbors.shape[1]):
            place |= j + 1 if neighbors[q, j] == point else 0
        if place:
            active[m], shares[m] = place - 1, weights[q - 1, i]
            weight += shares[m]
            m += 1
    for i in range(m):
        shares[i] /= weight
    return m


@step
def _largest(numbers: Floats, n: int, floor: float) -> int:
    """The place of the first largest, or -1 if none is above the floor."""
    highs = every(floor)
    for j in range(0, n, N_LANES):
        highs = higher(load(numbers, j), highs)
    most, place = highest(highs), -1
    for j in range((n - 1) & -N_LANES, -1, -N_LANES):
        equal = load(numbers, j) == most
        place = j + first_set(equal) if equal else place
    return place if most > floor else -1


@step
def _apart(rows: Floats, i: int, j: int) -> float:
    """The squared distance between two rows."""
    squares = every(0.0)
    for c in range(0, rows.shape[1], N_LANES):
        gap = load(rows, i, c) - load(rows, j, c)
        squares += gap * gap
    return total(squares)


@step
def _blend(rows: Floats, active: Ints, shares: Floats, m: int) -> float:
    """Write the blend of the first ``m`` active points, and return its distance to the target."""
    blend = len(rows) - 1
    for c in range(0, rows.shape[1], N_LANES):
        sums = every(0.0)
        for i in range(m):
            sums += shares[i] * load(rows, active[i], c)
        store(sums, rows, blend, c)
    return np.sqrt(_apart(rows, blend, blend - 1))


@step
def _orthogonalise(basis: Floats, i: int, triangle: Floats) -> float:
    """One pass of Gram-Schmidt on row ``i``, adding to R's column. Returns its squared length."""
    for j in range(1, i):
        products = every(0.0)
        for c in range(0, basis.shape[1], N_LANES):
            products += load(basis, j, c) * load(basis, i, c)
        triangle[0, j] = total(products)
        triangle[j, i] += triangle[0, j]
    squares = every(0.0)
    for c in range(0, basis.shape[1], N_LANES):
        rest = load(basis, i, c)
        for j in range(1, i):
            rest -= triangle[0, j] * load(basis, j, c)
        store(rest, basis, i, c)
        squares += rest * rest
    return total(squares)


@step
def _factor(
    rows: Floats, active: Ints, first: int, m: int, basis: Floats, triangle: Floats
) -> bool:
    """Renew the QR factors from column ``first`` to ``m``. False if the points are dependent."""
    for i in range(first, m):
        for c in range(0, rows.shape[1], N_LANES):
            store(load(rows, active[i], c) - load(rows, active[0], c), basis, i, c)
        for j in range(1, i):
            triangle[j, i] = 0.0
        before = after = _apart(rows, active[i], active[0])
        for _ in range(2):  # a second pass repairs any cancellation in the first
            after = _orthogonalise(basis, i, triangle)
            if after > 0.25 * before:
                break
        if not after > _FLAT * _FLAT * before:
            return False
        triangle[i, i] = np.sqrt(after)
        products, scale = every(0.0), 1.0 / triangle[i, i]
        for c in range(0, rows.shape[1], N_LANES):
            unit = load(basis, i, c) * scale
            store(unit, basis, i, c)
            products += unit * (load(rows, len(rows) - 2, c) - load(rows, active[0], c))
        triangle[i, 0] = total(products)
    return True


@step
def _downdate(leaving: int, m: int, basis: Floats, triangle: Floats) -> None:
    """Take a column out of the QR factors by Givens rotations, which leaves ``m`` points."""
    for j in range(1, m + 1):
        for i in range(leaving, m):
            triangle[j, i] = triangle[j, i + 1]
    for j in range(leaving, m):
        a, b = triangle[j, j], triangle[j + 1, j]
        scale = 1.0 / np.sqrt(a * a + b * b)
        cosine, sine = a * scale, b * scale
        for i in range(j, m + 1):
            column = i if i < m else 0
            a, b = triangle[j, column], triangle[j + 1, column]
            triangle[j, column], triangle[j + 1, column] = (
                cosine * a + sine * b,
                cosine * b - sine * a,
            )
        for c in range(0, basis.shape[1], N_LANES):
            upper, under = load(basis, j, c), load(basis, j + 1, c)
            store(cosine * upper + sine * under, basis, j, c)
            store(cosine * under - sine * upper, basis, j + 1, c)


@step
def _project(m: int, triangle: Floats, trial: Floats) -> None:
    """Write the weights, of any sign, of the target's projection on the active points' span."""
    short_loops()
    rest = 1.0
    for i in range(m - 1, 0, -1):
        along = triangle[i, 0]
        for j in range(m - 1, i, -1):
            along -= triangle[i, j] * trial[j]
        trial[i] = along * (1.0 / triangle[i, i])  # the division need not wait for the sum
        rest -= trial[i]
    trial[0] = rest


@step
def _closest(
    local: Floats,
    rows: Floats,
    n: int,
    zero: float,
    active: Ints,
    shares: Floats,
    m: int,
    trial: Floats,
    basis: Floats,
    triangle: Floats,
    gains: Floats,
) -> int:
    """Wolfe's method from ``m`` settled points. Returns how many reach the closest point."""
    blend = len(rows) - 1
    for _ in range(100 * len(active)):  # each round gets closer; the cap only ends a rounding loop
        gap = _blend(rows, active, shares, m)
        if gap <= zero or m == len(active) - 1:
            break
        # The spare row of the basis holds the direction to the target. Rounding leaves it a part
        # along the active span. Near the hull that part outweighs the true one, so take it out.
        for c in range(0, rows.shape[1], N_LANES):
            store(load(rows, blend - 1, c) - load(rows, blend, c), basis, m, c)
        _orthogonalise(basis, m, triangle)
        for j in range(0, n, N_LANES):
            sums = every(0.0)
            for c in range(len(local)):
                sums += basis[m, c] * (load(local, c, j) - rows[blend, c])
            store(sums, gains, j)
        for i in range(m):
            gains[active[i]] = 0.0
        while True:
            entering = _largest(gains, n, 0.0)
            if entering < 0:
                return m
            active[m], shares[m] = entering, 0.0
            _transpose(local, rows, entering)
            leads = gains[entering] > _ANGLE * gap * np.sqrt(_apart(rows, entering, blend))
            if leads and _factor(rows, active, m, m + 1, basis, triangle):
                break
            gains[entering] = 0.0
        m = _settle(rows, entering, active, shares, m + 1, trial, basis, triangle)
        if m < 0:
            return -m
    return m


@step
def _settle(
    rows: Floats,
    entering: int,
    active: Ints,
    shares: Floats,
    m: int,
    trial: Floats,
    basis: Floats,
    triangle: Floats,
) -> int:
    """Walk towards the projection, dropping each point whose weight reaches zero on the way.

    Returns how many points are left, negated if rounding stopped the walk short.
    """
    short_loops()
    while True:
        _project(m, triangle, trial)
        stride, leaving = np.inf, -1
        for i in range(m):
            if trial[i] <= 0.0:
                reach = shares[i] / (shares[i] - trial[i]) if shares[i] > 0.0 else 0.0
                if reach < stride:
                    stride, leaving = reach, i
        if leaving < 0:
            for i in range(m):
                shares[i] = trial[i]
            return m
        if active[leaving] == entering:
            return 1 - m  # only rounding made it look useful
        m -= 1
        for i in range(m):
            old = i + (i >= leaving)
            share = shares[old] + stride * (trial[old] - shares[old])
            active[i], shares[i] = active[old], share if share > 0.0 else 0.0
        if leaving:
            _downdate(leaving, m, basis, triangle)
        elif not _factor(rows, active, 1, m, basis, triangle):  # every difference has changed
            return -m


@step
def _face(
    local: Floats,
    rows: Floats,
    n: int,
    outside: bool,
    active: Ints,
    m: int,
    face: Ints,
    excess: Floats,
) -> int:
    """List the points that could share in the closest point, the active ones first.

    From outside the hull those lie on the plane that touches it there; from inside, all could.
    """
    blend, size, dim = len(rows) - 1, 0.0, len(local) if outside else 0
    for c in range(dim):
        size += rows[blend, c] * rows[blend, c]
    slack = _FACE * np.sqrt(_apart(rows, blend, blend - 1)) + 100 * _ROUNDING * np.sqrt(size)
    for j in range(0, n, N_LANES):
        heights = squares = every(0.0)
        for c in range(dim):
            gap = load(local, c, j) - rows[blend, c]
            heights += (rows[blend - 1, c] - rows[blend, c]) * gap
            squares += gap * gap
        store(heights * heights - slack * slack * squares, excess, j)
    for i in range(m):
        face[i], excess[active[i]] = active[i], np.inf
    n_face = m
    for j in range(n):
        if excess[j] <= 0.0:
            face[n_face] = j
            n_face += 1
    return n_face


@step
def _eliminate(tableau: Floats, n_rows: int, n: int, row: int, column: int) -> None:
    """One Gauss-Jordan step: turn ``column`` into the unit vector of ``row``."""
    scale = 1.0 / tableau[row, column]
    for j in range(0, n, N_LANES):
        store(load(tableau, row, j) * scale, tableau, row, j)
    for i in range(n_rows):
        factor = tableau[i, column] if i != row else 0.0
        for j in range(0, n, N_LANES):
            store(load(tableau, i, j) - factor * load(tableau, row, j), tableau, i, j)


@step
def _pivot(
    local: Floats,
    rows: Floats,
    face: Ints,
    n: int,
    m: int,
    shares: Floats,
    tableau: Floats,
    basic: Ints,
    level: Floats,
    gains: Floats,
) -> int:
    """The simplex method for the least spread, from the blend of the first ``m`` of ``face``.

    Returns the face's rank, or 0 if it is too ill-conditioned to start. That many ``basic``
    (positions in ``face``) and ``level`` (their weights) then hold the optimum.
    """
    dim, blend, unit = len(local), len(rows) - 1, 0.0
    costs, norms = dim + 1, dim + 2  # rows of the tableau
    for i in range(m):
        unit += shares[i] * np.sqrt(_apart(rows, face[i], blend))
    if unit == 0.0:
        return 0
    for c in range(dim):
        store(np.nan, tableau, c, (n - 1) & -N_LANES)
        for j in range(n):
            tableau[c, j] = local[c, np.uint64(face[j])] - rows[blend, c]
    # Columns (u - x, unit) get length 1, so that one tolerance serves near and far points.
    for j in range(0, n, N_LANES):
        squares = every(0.0)
        for c in range(dim):
            squares += load(tableau, c, j) * load(tableau, c, j)
        store(unit, tableau, dim, j)
        store(squares, tableau, costs, j)
        store(root(squares + unit * unit), tableau, norms, j)
        scales = 1.0 / load(tableau, norms, j)
        for c in range(norms):
            store(load(tableau, c, j) * scales, tableau, c, j)

    # The start's points enter first; weightless ones complete the basis. Rows that are left are
    # directions in which the face is flat.
    rank = 0
    while rank <= dim and rank < n:
        first, stop = (rank, rank + 1) if rank < m else (m, n)
        row, column, largest = -1, -1, _PIVOT
        for i in range(rank, dim + 1):
            for j in range(first, stop):
                if abs(tableau[i, j]) > largest:
                    row, column, largest = i, j, abs(tableau[i, j])
        if row < 0:
            break
        for j in range(0, n, N_LANES):
            swapped = load(tableau, rank, j)
            store(load(tableau, row, j), tableau, rank, j)
            store(swapped, tableau, row, j)
        _eliminate(tableau, dim + 1, n, rank, column)
        basic[rank], level[rank] = column, shares[rank] * tableau[norms, rank] if rank < m else 0.0
        rank += 1
    if rank < m:
        return 0

    stalled = 0
    for _ in range(100 * (n + rank)):
        # Steepest descent, or Bland's rule (the lowest numbers), which cannot cycle, after a stall.
        bland = stalled > 2 * rank
        for j in range(0, n, N_LANES):
            saved = 0.0 - load(tableau, costs, j)
            for i in range(rank):
                saved += tableau[costs, basic[i]] * load(tableau, i, j)
            enough = _ANGLE * (unit + load(tableau, costs, j)) < saved
            store(where(enough, every(1.0) if bland else saved, 0.0), gains, j)
        for i in range(rank):
            gains[basic[i]] = 0.0
        column, row, stride = _largest(gains, n, 0.0), -1, np.inf
        if column < 0:
            break
        for i in range(rank):
            if tableau[i, column] > _PIVOT:
                reach = level[i] / tableau[i, column]
                if reach < stride or (
                    reach == stride
                    and (
                        basic[i] < basic[row]
                        if bland
                        else tableau[i, column] > tableau[row, column]
                    )
                ):
                    row, stride = i, reach
        if row < 0:
            break
        for i in range(rank):
            left = level[i] - stride * tableau[i, column]
            level[i] = left if left >= _ROUNDING * unit else 0.0
        basic[row], level[row] = column, stride
        _eliminate(tableau, rank, n, row, column)
        stalled = stalled + 1 if stride == 0.0 else 0
    for i in range(rank):
        level[i] /= tableau[norms, basic[i]]
    return rank


@step
def _adopt(
    rows: Floats,
    allowed: float,
    face: Ints,
    basic: Ints,
    level: Floats,
    rank: int,
    active: Ints,
    shares: Floats,
    m: int,
    trial: Floats,
    basis: Floats,
    triangle: Floats,
) -> int:
    """Make the simplex optimum the active set, if it comes within ``allowed`` of the target.

    Its weights are solved afresh, free of the pivots' rounding. Returns the active set's size.
    """
    short_loops()
    size = 0
    for i in range(rank):
        if level[i] > 0.0:
            basic[size], level[size] = face[basic[i]], level[i]
            size += 1
    if size == 0:
        return m
    sound = _factor(rows, basic, 1, size, basis, triangle)
    if sound:
        _project(size, triangle, trial)
    weight = 0.0
    for i in range(size):
        sound &= trial[i] > -_WEIGHT
    for i in range(size):
        if sound:
            level[i] = trial[i] if trial[i] > 0.0 else 0.0
        weight += level[i]
    for i in range(size):
        level[i] /= weight
    if not _blend(rows, basic, level, size) <= allowed:
        return m
    for i in range(size):
        active[i], shares[i] = basic[i], level[i]
    return size


@step
def _prune(rows: Floats, origin: int, active: Ints, shares: Floats, m: int, scale: float) -> int:
    """Drop the weights that are only rounding. A far point's tiny weight is real, and stays."""
    short_loops()
    size, weight = 0, 0.0
    for i in range(m):
        share = shares[i]
        if (
            share > _WEIGHT
            or share * np.sqrt(_apart(rows, active[i], origin)) > 100 * _WEIGHT * scale
        ):
            active[size], shares[size] = active[i], share
            weight += share
            size += 1
    for i in range(size):
        shares[i] /= weight
    return size

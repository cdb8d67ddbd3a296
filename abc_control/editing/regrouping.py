"""Pool an edited corpus's rows, leaving together those that were.

Pooling afresh would move the borders of cases far from the edit, because earlier rows lead. Then
decisions would change for no reason that has to do with the edited episodes.
"""

from dataclasses import replace

import numpy as np

from abc_control.corpus.cases import TOLERANCE, Cases
from abc_control.method.fitting import EncodedRows
from abc_control.method.search import Search
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.neighbors import cover


def regrouped(old: Cases, moves: Ints, rows: EncodedRows, counts: Floats, radius: float) -> Search:
    """New rows join a case whose first row is within ``radius``, or else pool among themselves.

    Args:
        moves: (n_old_rows,) each old row's number among ``rows``; -1 if it left.
        counts: (n_rows,) how much each row counts.
    """
    members = moves[old.members]
    cases = np.repeat(np.arange(len(old)), np.diff(old.bounds))[members >= 0]
    members, first = members[members >= 0], np.diff(cases, prepend=-1) > 0
    leaders = np.full(len(counts), -1)
    leaders[members] = members[first][first.cumsum() - 1]
    if len(new := np.flatnonzero((leaders < 0) & (counts > 0))):
        both = np.append(np.sort(members[first]), new)
        reach = max(radius, TOLERANCE / 10)
        found = cover(rows.beliefs[both], rows.groups[both], rows.n_groups, reach)
        leaders[new] = both[found[-len(new) :]]
    # Pooling by the leader's number makes just these cases, with the means of all the rest.
    places = np.hstack([rows.beliefs, rows.situations])
    pooled = Cases.pool(
        leaders[:, None].astype(float), places, rows.groups, rows.n_groups, counts, 0.0
    )
    beliefs, situations = map(np.ascontiguousarray, np.hsplit(pooled.situations, 2))
    pooled = replace(pooled, beliefs=beliefs, situations=situations)
    return Search(rows.data, rows.encoder, pooled, rows.config)

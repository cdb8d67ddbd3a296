"""Notice a date with which both practice and results drift.

A new drug that spreads while results improve anyway would get the credit for that.
"""

import numpy as np

from abc_control.common.errors import InputError
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.assignment import Roles
from abc_control.corpus.readers.roles.features import days_of, holds_dates
from abc_control.corpus.readers.roles.precedence import partial_share, standard
from abc_control.solvers.arrays import Floats, Ints

_LEAST_EPISODES, _MOST_EPISODES = 30, 20_000
_MOST_CONTROLS, _MOST_ACTIONS = 24, 8
_SURE = 0.003  # for the action, and for the result


def drifting_date(data: Log, table: Table, roles: Roles, order: Ints) -> Column | None:
    """Of the dates that are no feature, the first that does so, over the episodes' first days.

    A date with gaps is passed over, since it may be that of a death or of another result.
    """
    if data.rewards is None or data.n_episodes < _LEAST_EPISODES:
        return None
    used = {column.name for column in (*roles.features, *roles.action, roles.episode) if column}
    used |= {column.name for column, reason in roles.left_out.items() if reason == "ignored"}
    for column in dict.fromkeys((roles.date or roles.time, *table.columns.values())):
        if column and column.name and column.name not in used and holds_dates(column):
            if column.empty.any():
                continue
            try:
                days = days_of(column)[order[data.starts[:-1]]]
            except InputError:  # it could not be a feature either
                continue
            if _both_drift(data, days):
                return column
    return None


def _both_drift(data: Log, days: Floats) -> bool:
    """Beyond what the first features explain; and the result, beyond what the actions do."""
    assert data.rewards is not None
    firsts, every = data.starts[:-1], data.n_episodes // _MOST_EPISODES + 1
    space, lengths = data.schema.action, np.diff(data.starts)
    if space.discrete:
        parts = [data.actions[:, 0] == code for code in range(min(space.n_labels, _MOST_ACTIONS))]
    else:
        parts = list(np.nan_to_num(data.actions).T)
    taken = np.column_stack([np.add.reduceat(part, firsts) / lengths for part in parts])[::every]
    results = np.add.reduceat(data.rewards, firsts)[::every]
    known = standard(data.observations[firsts[::every], :_MOST_CONTROLS])
    paid = np.logical_or.reduceat(data.acted, firsts)[::every]
    when = standard(days[::every, None])[:, 0]
    trend = np.polynomial.legendre.legvander(when / 2, 4)[:, 1:].astype(float)
    practice = any(partial_share(action, known, trend, paid, _SURE) for action in taken.T)
    return practice and partial_share(results, np.hstack([known, taken]), trend, paid, _SURE) > 0

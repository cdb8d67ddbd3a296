"""Find default features that seem to follow from their own row's action or result.

In a table of separate decisions, no later row shows when a column was measured. The evidence is
its place, after the action or the result, and how it goes with them. None of it is proof.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import fdtrc

from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells.names import vocabulary, words
from abc_control.corpus.readers.roles.leaks import Leak
from abc_control.solvers.arrays import Floats, Ints

_LEAST_ROWS, _MOST_ROWS = 50, 100_000
_N_BINS, _MOST_GROUPS = 8, 32
_SURE = 1e-3
_EXACT = 0.98  # a share of the rows, or of a variance
_TELLING = 0.1  # of the result's variance
_TREATMENT_WORDS = vocabulary("adherence adherent compliance complied dispensed received stopped")


def consequences(data: Log, late: Sequence[bool], settled: Collection[int]) -> dict[int, Leak]:
    """By feature, why it is in doubt.

    Args:
        late: For each feature, whether it stands after the action or the result, and others before.
        settled: The features that need no judging.
    """
    rows = np.flatnonzero(data.acted[:_MOST_ROWS])
    if data.rewards is None or len(rows) < _LEAST_ROWS:
        return {}
    actions, results, found = _groups(data.actions[rows, 0]), data.rewards[rows], {}
    asked = [j for j in range(len(late)) if j not in settled]
    columns = {j: data.observations[rows, j] for j in asked}
    told = {j: _explained(results, _groups(columns[j])) for j in asked if data.one_step}
    earlier = max((share for j, (share, _) in told.items() if not late[j]), default=0.0)
    for j, values in columns.items():
        name = data.schema.features[j].name
        if _is_amount(values, data.actions[rows, 0], data.schema.features[j].labels is None):
            found[j] = "it has one value exactly where one action was taken, as an amount would"
        elif not data.one_step:
            continue
        elif _is_code(values, name):
            found[j] = "each row has a whole number of its own, as an identifier would"
        elif reason := _by_action(values, actions, late[j] or _about_treatment(name)):
            found[j] = reason
        elif late[j] and told[j][1] < _SURE and told[j][0] > max(earlier, _TELLING):
            found[j] = "it stands after the action, and tells the result better than any before it"
    return {j: Leak(reason, sure=False) for j, reason in found.items()}


def _is_amount(values: Floats, actions: Floats, numeric: bool) -> bool:
    """Whether it is 0 or empty with one action, and varies with the others."""
    none = np.isnan(values) | ((values == 0) & numeric)
    if min(none.sum(), np.sum(~none)) < _LEAST_ROWS / 5 or len(np.unique(values[~none])) < 3:
        return False
    taken, counts = np.unique(actions[none], return_counts=True)
    same = actions == taken[counts.argmax()]
    return bool(same[none].mean() > _EXACT and none[same].mean() > _EXACT)


def _is_code(values: Floats, name: str) -> bool:
    distinct = len(np.unique(values)) == len(values) and not (values % 1).any()
    named = any(
        word.startswith(("id", "pid", "subj")) or word.endswith("num") for word in words(name)
    )
    return distinct and (named or bool((np.diff(values) > 0).all()))


def _about_treatment(name: str) -> bool:
    return any("trt" in word or "treat" in word or word in _TREATMENT_WORDS for word in words(name))


def _by_action(values: Floats, actions: Ints, suspect: bool) -> str | None:
    known = ~np.isnan(values)
    if known.sum() < _LEAST_ROWS:
        return None
    share, chance = _explained(values[known], actions[known])
    if share > _EXACT:
        return "the action determines it"
    gaps = _explained(1.0 * known, actions)[1]
    if suspect and min(chance, gaps) < _SURE:
        return "its place or its name suggests that it came later, and it differs with the action"
    return None


def _groups(values: Floats) -> Ints:
    """Its own values if they are few, and else equal shares of them. Empty cells are a group."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_GROUPS:
        return codes
    cuts = np.nanquantile(values, np.linspace(0, 1, _N_BINS + 1)[1:-1])
    bins = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    return np.unique(bins, return_inverse=True)[1]


def _explained(values: Floats, groups: Ints) -> tuple[float, float]:
    """The share of the variance that lies between the groups, and the chance of as much by luck."""
    sizes, centred = np.bincount(groups), values - values.mean()
    n_groups, total = np.count_nonzero(sizes), centred @ centred
    if n_groups < 2 or len(values) < 2 * n_groups or np.ptp(values) == 0:
        return 0.0, 1.0
    share = float(np.sum(np.bincount(groups, centred) ** 2 / sizes.clip(1)) / total)
    ratio = share / (n_groups - 1) / (max(1 - share, 1e-12) / (len(values) - n_groups))
    return share, float(fdtrc(n_groups - 1, len(values) - n_groups, ratio))

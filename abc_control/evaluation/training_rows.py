"""Find a corpus's rows in another log, even if they were rounded, renamed, reordered or cropped.

In a discrete system, short runs of rows also recur by chance, and leaving those out would bias the
rest. So each test is first put to one half of the corpus against the other, which shows how often
chance passes it. The tests get stricter until that is rare.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from abc_control.common.errors import InputError
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.episode_lookup import row_digests
from abc_control.method.splits import units_of
from abc_control.solvers.arrays import Bools, Floats, Ints

_RUNS = 7, 32, None  # rows that must match; None is the whole episode, with its rewards
_RARE, _COMMON = 0.01, 0.1  # shares of episodes that match by chance
_MOST_COLUMNS = 32


def copied_rows(corpus: Dataset, log: Dataset) -> Ints:
    """(n_rows,) for each row of the log that ends a copied run, the corpus's row; otherwise -1."""
    half = units_of(corpus) % 2 == 1
    for run in _RUNS:
        if run != _RUNS[1]:
            ours, theirs = _on_grid(corpus, log, rewards=run is None)
            whole, halves = _codes(ours, theirs), _codes(ours[~half], ours[half])
            mixed = np.empty(len(corpus), np.int64)
            mixed[~half], mixed[half] = halves
        keys = _runs(corpus, mixed, run)
        twins = np.unique(corpus.episodes[half & np.isin(keys, keys[~half]) & (keys > 0)])
        chance = 1 - (1 - len(twins) / max(len(np.unique(corpus.episodes[half])), 1)) ** 2
        if chance <= _RARE:
            break
    keys, wanted = _runs(corpus, whole[0], run), _runs(log, whole[1], run)
    order = np.argsort(keys, kind="stable")
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    found[(keys[found] != wanted) | (wanted == 0)] = -1

    if chance > _RARE:  # the same ids on the same episodes are no chance
        positions = {name: position for position, name in enumerate(corpus.episode_ids)}
        namesakes = np.array([positions.get(name, -1) for name in log.episode_ids])
        ends, last = corpus.starts[namesakes + 1] - 1, log.starts[1:] - 1
        same = (namesakes >= 0) & (keys[ends] == wanted[last])
        if same.sum() >= max(0.9, 1 - (1 - chance) / 10) * np.sum(namesakes >= 0) > 1:
            found[:] = -1
            found[last[same]] = ends[same]
            return found
    matched, expected = len(np.unique(log.episodes[found >= 0])), chance * log.n_episodes
    doubt = np.sqrt(expected * (1 - chance) * (1 + 4 * log.n_episodes / corpus.n_episodes))
    if matched <= expected + 4 * doubt:
        return np.full(len(log), -1)
    if chance > _COMMON and matched < log.n_episodes:
        raise InputError(
            f"{matched:,} of this log's episodes equal ones that trained the model, where chance "
            f"explains about {expected:,.0f}, and nothing tells the copies apart. Take the "
            "training episodes out of the log, or give them their old ids."
        )
    return found


def _on_grid(corpus: Dataset, log: Dataset, rewards: bool) -> tuple[Floats, Floats]:
    """Both logs' rows in whole numbers, which differ by at most 1 between a row and its copy."""

    def columns(data: Dataset) -> list[Floats]:
        paid = [data.rewards] if rewards and data.rewards is not None else []
        return [*paid, *data.actions.T, *data.observations.T]

    pairs = list(zip(columns(corpus), columns(log), strict=True))
    pairs.sort(key=lambda pair: -len(np.unique(pair[1][:1000])))
    grids = []
    for ours, theirs in pairs[:_MOST_COLUMNS]:
        units = _last_place(ours), _last_place(theirs)
        step = max(units) / (4 if units[0] == units[1] else 1)  # if so, nothing was rounded
        both = np.rint(np.append(ours, theirs).clip(-1e30, 1e30) / step) + 0.0
        grids.append(np.nan_to_num(both, nan=1e99))
    grid = np.column_stack(grids)
    return grid[: len(corpus)], grid[len(corpus) :]


def _last_place(values: Floats) -> float:
    """The unit to which a column was rounded, by decimals or by digits; at least float32's."""
    values = np.abs(values[np.isfinite(values) & (values != 0)][:10_000]).clip(1e-30, 1e30)
    powers = 10.0 ** np.floor(np.log10(values))
    units = *(10.0**-n for n in range(7)), *(powers * 10.0**-n for n in range(6))
    fitting = (
        u for u in units if np.all(np.abs(values - u * np.rint(values / u)) <= 2e-7 * values)
    )
    return max(float(np.max(unit, initial=0)) for unit in (*fitting, 4e-6 * powers))


def _codes(known: Floats, others: Floats) -> tuple[Ints, Ints]:
    """Number the distinct known rows. Another row takes the nearest one's number, if it is near."""
    _, firsts, codes = np.unique(row_digests(known, exact=True), True, True)
    distinct = np.vstack([known[firsts], np.full(known.shape[1], np.inf)])  # the last is "none"
    near = KDTree(distinct[:-1]).query(others, 3, distance_upper_bound=1.5, p=np.inf)[1]
    gaps = [np.abs(distinct[column] - others).sum(axis=1) for column in near.T]
    return codes, near[np.arange(len(near)), np.argmin(gaps, axis=0)]


def _runs(data: Dataset, codes: Ints, run: int | None) -> NDArray[np.uint64]:
    """(n_rows,) a hash of the ``run`` rows that end here, or of a shorter whole episode; else 0."""
    if run is None:
        hashed = np.cumsum(row_digests(np.column_stack([codes, data.steps]), exact=True))
        before = np.append(np.uint64(0), hashed)[data.starts[data.episodes]]
        return np.where(data.last, hashed - before, np.uint64(0))
    own, keys = row_digests(codes[:, None] + 1.0, exact=True), np.zeros(len(data), np.uint64)
    for lag in range(run):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + np.roll(own, lag) * (data.steps >= lag)
    complete: Bools = (data.steps >= run - 1) | data.last
    return np.where(complete, keys, np.uint64(0))

"""Find where episodes end in consecutive rows whose flags are missing or incomplete."""

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, warn
from abc_control.corpus.readers.cells.names import words
from abc_control.solvers.arrays import Bools, Ints

_BLOCK_ROWS = 50_000
_MOST_COLUMNS, _LONGEST_LIMIT = 64, 10_000
_JUMP = 0.8  # the mean rank of a reset's changes among all changes
_SURE = 4.5  # standard errors, since thousands of limits are tried


def continues(observations: NDArray[np.generic], following: NDArray[np.generic]) -> Bools:
    """Return (n_rows,) whether each row's next observation is the observation of the row after.

    One of the two may have been rounded to single precision. After the last row comes the first.
    """
    now, then = (array.reshape(len(array), -1) for array in (observations, following))
    same = np.zeros(len(now), bool)
    for start in range(0, len(now), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(now))
        a, b = now[np.arange(start + 1, stop + 1) % len(now)], then[start:stop]
        numbers = a.dtype.kind in "fiu" and b.dtype.kind in "fiu"
        close = np.isclose(a, b, 2e-7, 0, equal_nan=True) if numbers else (a == b) | (a != a)
        same[start:stop] = close.all(axis=1)
    return same


def real_ends(ended: Bools, cut: Bools, lengths: Ints, terminal: str, timeout: str) -> Bools:
    """(n_episodes,) which really ended, from both flags on their last rows and the flags' names.

    An old-style ``done`` is set on every timeout too. A true terminal flag seldom is.
    """
    if not cut.any() or not ended[cut].all() or {"last", "terminals"} & set(words(timeout)):
        return ended
    at_limit = cut.sum() > 2 and np.ptp(lengths[cut]) <= 1
    old_style = {"done", "dones"} & set(words(terminal)) or at_limit
    return ended & ~cut if old_style or (cut.sum() > 2 and ended[~cut].any()) else ended


def late_timeouts(timeout: Bools, same: Bools) -> Bools:
    """(n_rows,) timeouts on the row after a break in the observations, if most are like that."""
    late = timeout & ~np.roll(same, 1) & same
    late[0] = False
    return late & (2 * late.sum() > timeout[:-1].sum())


def report_breaks(breaks: Bools, source: str) -> None:
    warn(
        f"{source}: ended {counted(breaks.sum(), 'episode')} with a timeout, first on row "
        f"{breaks.argmax()}, because the next observation is not that of the following row."
    )


def refuse_unmarked_limit(columns: list[NDArray[np.generic]], terminal: Bools, source: str) -> None:
    """Stop if the observations jump after a fixed number of steps, as an environment's reset does.

    Read as one episode, such a log would credit its last actions with the next one's rewards.
    """
    from scipy.stats import rankdata

    numbers = [cells[:_BLOCK_ROWS] for cells in columns if cells.dtype.kind in "fiub"]
    if not numbers or len(numbers[0]) < 3:
        return
    changes = np.abs(np.diff(np.column_stack(numbers[:_MOST_COLUMNS]).astype(float), axis=0))
    rows, ended = np.arange(len(changes)), terminal[: len(changes)]
    steps = (rows - np.maximum.accumulate(np.where(np.append(True, ended[:-1]), rows, 0)))[~ended]
    changes = np.nan_to_num(changes[~ended])
    if not (moving := changes.any(axis=0)).any():
        return
    ranks = rankdata(np.median(rankdata(changes[:, moving], axis=0), axis=1)) / len(changes)
    totals, counts = np.bincount(steps, ranks - ranks.mean()), np.bincount(steps)
    scores = {}
    for limit in range(2, min(len(counts), _LONGEST_LIMIT) + 1):
        total, count = totals[limit - 1 :: limit].sum(), counts[limit - 1 :: limit].sum()
        if total / count > _JUMP - 0.5:
            scores[limit] = total / np.sqrt(count / 12)
    if max(scores.values(), default=0) > _SURE:
        limit = max(scores, key=scores.__getitem__)
        raise InputError(
            f"{source} has no timeouts, but its observations jump every {limit:,} steps, as if a "
            f"time limit began a new episode. If it did, give max_steps={limit}, or --max-steps "
            f"{limit}. If not, give a max steps of {len(terminal)}."
        )


def time_limits(ends: Bools, max_steps: int) -> Bools:
    """Return (n_rows,) the rows on which an episode reaches ``max_steps`` without having ended."""
    rows = np.arange(len(ends))
    first = np.maximum.accumulate(np.where(np.roll(ends, 1), rows, 0))
    return ((rows - first + 1) % max_steps == 0) & ~ends


def crosses_reset(same: Bools, flagged: Bools) -> Bools:
    """Return (n_rows,) the flagged ends whose next observation begins the following episode.

    Where that holds for most, the array was made by shifting the observations. The others are
    then shifted too, from rows that have since been removed.
    """
    found = same & flagged
    found[-1] = False
    if 2 * found.sum() > flagged[:-1].sum():
        found = flagged.copy()
        found[-1] |= same[-1]
    return found

"""How the episodes behind a case ended, in words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from abc_control.common.messages import counted
from abc_control.common.text import show, without_noise
from abc_control.corpus.dataset import Dataset
from abc_control.method.rows import Case, Row
from abc_control.solvers.arrays import Bools, Ints

_MOST_OUTCOMES = 4  # that are counted one by one; more are given as a range
_WIDE_GAP = 0.25  # of the range of the last rewards
_UNTOLD = "in a way that the log does not say"


class Outcomes:
    """The ends of a log's episodes. Building it reads the whole log, so a page keeps one.

    Attributes:
        name: The reward, or else its last component, that is paid only for an episode's last
            action. None if there is no such outcome.
        stepwise: Whether earlier rows earn anything. If not, a row's own reward says nothing.
    """

    def __init__(self, data: Dataset) -> None:
        self._data, firsts = data, data.starts[:-1]
        self.name: str | None = None
        self.stepwise = False
        self._outcomes = np.full(data.n_episodes, np.nan)
        self._endings = np.full(data.n_episodes, _UNTOLD if data.rewards is None else "", object)
        if data.rewards is None:
            return
        rows = np.arange(len(data))
        self._unpaid = np.zeros(len(data), bool) if data.unpaid is None else data.unpaid
        self._finals = np.maximum.reduceat(np.where(np.isnan(data.actions[:, 0]), 0, rows), firsts)
        early = (rows < self._finals[data.episodes]) & ~self._unpaid
        self.stepwise = bool(data.rewards[early].any())
        amounts = [] if self.stepwise else [(data.schema.reward, data.rewards)]
        if data.components is not None:
            parts = zip(dict(data.schema.components), data.components.T, strict=True)
            amounts += [(name, paid) for name, paid in parts if paid.any()][::-1]
        for name, paid in amounts:
            if not paid[early].any():
                totals = np.add.reduceat(np.where(self._unpaid, 0.0, paid), firsts)
                self.name = name
                # Where only the recording stopped, a 0 is a payment that has not come yet.
                unknown = self._unpaid[self._finals] | (~data.terminal & (totals == 0))
                self._outcomes = np.where(unknown, np.nan, totals)
                break
        else:
            self._endings = _endings(data, self._finals, self._unpaid)

    def of_row(self, row: Row) -> str:
        """Such as "ended 3 steps later with survived = 1"."""
        when = f"{counted(row.steps_left, 'step')} later" if row.steps_left else "here"
        ((ended, outcome, _),) = self._groups(np.array([row._position]))
        return f"{'ended' if ended else 'was cut off'} {when} {outcome}".strip()

    def at_end(self, row: Row) -> str:
        """Its episode's outcome alone."""
        outcome = self._outcomes[row._position]
        return "unknown" if np.isnan(outcome) else show(outcome, 6)

    def tally(self, cases: Sequence[Case]) -> dict[str, int]:
        """How many of the cases' episodes met each end. An episode counts once."""
        groups = self._groups(_episodes(cases))
        return {f"{'ended' if ended else 'cut off'} {what}".strip(): n for ended, what, n in groups}

    def of_cases(self, cases: Sequence[Case]) -> str:
        """Such as "4 ended with survived = 1; 2 cut off with no outcome"."""
        return "; ".join(f"{n:,} {end}" for end, n in self.tally(cases).items())

    def paid(self, row: Row) -> str:
        """A row's own reward. If only the outcome is paid, no earlier 0 may pass for that."""
        if self.stepwise:
            return "unknown" if row.reward is None else show(row.reward)
        return "not yet" if row._index < self._finals[row._position] else self.at_end(row)

    def _groups(self, episodes: Ints) -> list[tuple[bool, str, int]]:
        """For each kind of end: whether it is a real one, its outcome in words, and its count."""
        groups, name = [], show(self.name)
        for ended in (True, False):
            outcomes = self._outcomes[episodes[self._data.terminal[episodes] == ended]]
            known = outcomes[~np.isnan(outcomes)]
            values, counts = np.unique(known, return_counts=True)
            if len(values) > _MOST_OUTCOMES:
                mean = show(without_noise(known.mean(), np.abs(known).max()), 3)
                span = f"{show(values[0])} to {show(values[-1])} (mean {mean})"
                groups.append((ended, f"with {name} from {span}", len(known)))
            else:
                pairs = zip(values[::-1].tolist(), counts[::-1].tolist(), strict=True)
                groups += [(ended, f"with {name} = {show(value, 6)}", n) for value, n in pairs]
            if ended and not self.name:
                kinds = Counter(self._endings[episodes[self._data.terminal[episodes]]].tolist())
                groups += [(ended, how, n) for how, n in kinds.most_common()]
            elif rest := len(outcomes) - len(known):
                groups.append((ended, "with no outcome" if self.name else "", rest))
        return groups


def _endings(data: Dataset, finals: Ints, unpaid: Bools) -> NDArray[np.object_]:
    """How each episode ended, told by its last reward. A wide gap in those parts two kinds."""
    assert data.rewards is not None
    last, name = data.rewards[finals], f"with a last {show(data.schema.reward)}"
    known = data.terminal & ~unpaid[finals]
    endings, values = np.full(len(last), f"{name} that is unknown", object), np.unique(last[known])
    if len(values) <= _MOST_OUTCOMES:
        kinds = np.split(values, np.arange(1, len(values)))
    else:
        gaps = np.diff(values)
        kinds = np.split(values, np.flatnonzero(gaps > _WIDE_GAP * gaps.sum()) + 1)
    for kind in filter(len, kinds):
        span = " to ".join(dict.fromkeys(show(float(end), 3) for end in kind[[0, -1]]))
        endings[known & (last >= kind[0]) & (last <= kind[-1])] = f"{name} of {span}"
    return endings


def count_episodes(cases: Sequence[Case]) -> int:
    """How many different episodes the cases' rows come from."""
    return len(_episodes(cases))


def count_cases(cases: Sequence[Case]) -> str:
    """Such as "9 cases from 5 episodes"."""
    return f"{counted(len(cases), 'case')} from {counted(count_episodes(cases), 'episode')}"


def _episodes(cases: Sequence[Case]) -> Ints:
    parts = [case._data.episodes[case._indices] for case in cases]
    return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))

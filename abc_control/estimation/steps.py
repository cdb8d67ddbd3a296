"""A held-out log as the estimator sees it: its steps, and a policy's advice at each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.cells.names import EPISODE_WORDS, ID_WORDS, words
from abc_control.solvers.arrays import Bools, Floats, Ints

LEAST_EPISODES = 30  # effective ones; with fewer, an interval is too narrow
LEAST_DESCRIBED = 5
_ALL = slice(None)
_NO_NOUNS = ID_WORDS | {"ep", "traj"}
_SHORTEST_BLOCK, _N_BLOCKS = 20, 100
LONG = LEAST_EPISODES * _SHORTEST_BLOCK
"""With this many rows, even one episode can be judged."""


@dataclass(frozen=True, eq=False)
class Steps:
    """The rows that judge a controller, in units that count as independent: episodes, or blocks.

    Attributes:
        log: Their episodes, with any earlier rows, which serve as history.
        rows: (n_steps,) ascending rows of ``log``.
        units: (n_steps,) each one's unit, ascending from 0.
        block: About how long the blocks are; None if no episode was cut.
        advice: (n_steps, width) the stored action of the policy that is judged. NaN where the log
            has none.
        probabilities: (n_steps,) those of the logged actions, if the log has them.
        lottery: Whether the model found that practice follows nothing in the history.
    """

    log: Dataset
    rows: Ints
    units: Ints
    block: int | None
    advice: Floats
    probabilities: Floats | None
    lottery: bool = False

    @classmethod
    def of(cls, log: Dataset, rows: Ints, probabilities: Floats | None) -> Steps:
        """With the log's own actions as the advice."""
        # A block would tell nothing of a reward that comes only at its episode's end.
        whole = log.rewards is not None and not log.rewards[~log.last].any()
        return cls(log, rows, *_units(log.episodes[rows], whole), log.actions[rows], probabilities)

    def following(self, advice: Floats) -> Steps:
        return replace(self, advice=np.where(np.isnan(self.taken), np.nan, advice))

    def within(self, kept: Bools) -> Steps:
        """Those of the units where (n_units,) ``kept`` is true."""
        at = kept[self.units]
        known = None if self.probabilities is None else self.probabilities[at]
        units = (kept.cumsum() - 1)[self.units[at]]
        rows, advice = self.rows[at], self.advice[at]
        return replace(self, rows=rows, units=units, advice=advice, probabilities=known)

    @property
    def chances(self) -> Floats | None:
        """The probabilities, or else in a lottery of separate decisions each action's share."""
        if self.probabilities is not None or not (self.lottery and self.log.one_step):
            return self.probabilities
        codes = np.unique(self.taken[:, 0], return_inverse=True)[1]
        return (np.bincount(codes, self.weights) / self.n_units)[codes]

    @cached_property
    def taken(self) -> Floats:
        return self.log.actions[self.rows]

    @cached_property
    def acted(self) -> Bools:
        return self.log.acted[self.rows]

    @property
    def n_units(self) -> int:
        return int(self.units[-1]) + 1

    @cached_property
    def weights(self) -> Floats:
        """(n_units,) how many each stands for, with a mean of 1."""
        if self.log.weights is None:
            return np.ones(self.n_units)
        weights = self.log.weights[self.rows[self.times == 0]]
        return weights / weights.mean()

    @cached_property
    def clusters(self) -> Ints:
        """(n_units,) from 0, equal for units that share their luck."""
        if self.log.clusters is None:
            return np.arange(self.n_units)
        return np.unique(self.log.clusters[self.rows[self.times == 0]], return_inverse=True)[1]

    def mean(self, per_unit: Floats, among: Bools | slice = _ALL) -> float:
        return float(np.average(per_unit[among], weights=self.weights[among]))

    def share(self, flags: Bools, among: Bools) -> float:
        """Of some steps, those that are flagged."""
        return float(np.average(flags[among], weights=self.weights[self.units[among]]))

    @cached_property
    def n_episodes(self) -> int:
        return len(np.unique(self.log.episodes[self.rows]))

    @property
    def unit_name(self) -> str:
        """What a return is counted over, as in "per stay"."""
        if self.block:
            return f"block of about {len(self.rows) / self.n_units:,.0f} steps"
        if self.log.one_step:
            return "decision"
        named = (w for w in words(self.log.schema.episode or "") if w in EPISODE_WORDS - _NO_NOUNS)
        return next(named, "episode")

    @cached_property
    def times(self) -> Ints:
        """(n_steps,) each one's position in its unit."""
        return np.arange(len(self.units)) - np.searchsorted(self.units, self.units)

    def describable(self, at: Bools) -> bool:
        """Whether these steps come from enough episodes that describing them singles out no one."""
        units, episodes = (
            np.count_nonzero(np.diff(ascending, prepend=-1))
            for ascending in (self.units[at], self.log.episodes[self.rows[at]])
        )
        return bool(units >= LEAST_DESCRIBED and episodes >= min(LEAST_DESCRIBED, self.n_episodes))

    def returns(self, discount: float) -> Floats:
        """(n_units,) as logged."""
        assert self.log.rewards is not None
        return self.per_unit(self.log.rewards[self.rows] * discount**self.times)

    def per_unit(self, per_step: Floats | Bools) -> Floats:
        return np.bincount(self.units, per_step).astype(float)


def _units(episodes: Ints, whole: bool) -> tuple[Ints, int | None]:
    """If the episodes are too few to give an interval, cut the long ones into even blocks."""
    _, firsts, members, lengths = np.unique(episodes, True, True, True)
    size = max(len(episodes) // _N_BLOCKS, _SHORTEST_BLOCK)
    counts = np.maximum(lengths // size, 1)
    if whole or len(lengths) >= 2 * LEAST_EPISODES or counts.sum() < 2 * len(lengths):
        return members, None
    within = (np.arange(len(episodes)) - firsts[members]) * counts[members] // lengths[members]
    return (np.cumsum(counts) - counts)[members] + within, size

"""A log of decisions in memory: rows grouped into episodes and ordered by time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import listed
from abc_control.corpus.labels import label_key
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Bools, Floats, Ints

ActionType = Literal["discrete", "continuous"]
EpisodeId = int | str
_EVEN = 0.999  # the effective share of the rows
_PART = re.compile(r" \(part \d+\)$")


def part_names(wholes: Sequence[EpisodeId]) -> tuple[EpisodeId, ...]:
    """Where an id repeats, after an outage, call its episodes "7", "7 (part 2)" and so on."""
    parts = (pair for _, run in groupby(wholes) for pair in enumerate(run, 1))
    return tuple(f"{name} (part {n})" if n > 1 else name for n, name in parts)


def continued(ids: Sequence[EpisodeId]) -> Bools:
    """Whether each episode goes on in the next, after an outage."""
    parts = (isinstance(b, str) and whole_name(a) == whole_name(b) for a, b in pairwise(ids))
    return np.array([*parts, False][: len(ids)], bool)


def whole_name(name: EpisodeId) -> str:
    """The id, as text, of the episode that this is a part of, or is."""
    return _PART.sub("", str(name))


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The record that the readers fill. ``Dataset`` is its public face.

    Attributes:
        schema: What the columns mean.
        observations: (n_rows, n_features) in the user's units, or label codes; NaN if missing.
        actions: (n_rows, schema.action.width) likewise. A row whose action is NaN is history only.
        rewards: (n_rows,) finite, earned by that row's action; None for a log without rewards.
        starts: (n_episodes + 1,) episode ``e`` holds rows ``starts[e]`` to ``starts[e + 1]``.
        terminal: (n_episodes,) True if the episode really ended, False if only its log did.
        episode_ids: The user's ids, or 0, 1, ... if ``schema.episode`` is None.
        final_observations: (n_episodes, n_features) what followed each episode's last row, all
            NaN where that was not logged; None if it never was.
        sources: Per episode, the name (without folders) of the file it came from, or "".
        lines: (n_rows,) each row's line in that file, from 1; 0 if there is no file.
        times: (n_rows,) each row's time, as text for display; None without a time column.
        components: (n_rows, n_components) the unweighted parts that ``schema.components`` lists,
            whose weighted sum is ``rewards``; None if it lists none.
        unpaid: (n_rows,) True where the reward is not known. Such a row is no case, and ``rewards``
            holds a stand-in, for the returns of the rows before it. None if there is none.
        probabilities: (n_rows,) the known chance of each logged action; None if not given.
        clusters: (n_rows,) equal for rows that share their luck; None if only episodes do.
        weights: (n_rows,) how many each row stands for, by sampling and by drop-out; or None.
        harms: (n_rows, n_harms) what each row's action led to, of ``schema.harms``; NaN where that
            is not known. None if they were not named, or not read.
    """

    schema: Schema
    observations: Floats
    actions: Floats
    rewards: Floats | None
    starts: Ints
    terminal: Bools
    episode_ids: tuple[EpisodeId, ...]
    final_observations: Floats | None
    sources: tuple[str, ...]
    lines: Ints
    times: NDArray[np.str_] | None
    components: Floats | None = None
    unpaid: Bools | None = None
    probabilities: Floats | None = None
    clusters: Ints | None = None
    weights: Floats | None = None
    harms: Floats | None = None

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        kind = "discrete" if self.schema.action.discrete else "continuous"
        return (
            f"{type(self).__name__}({len(self)} rows, {self.n_episodes} episodes, "
            f"{len(self.schema.features)} features, {kind} actions, "
            f"{'without' if self.rewards is None else 'with'} rewards)"
        )

    @property
    def n_episodes(self) -> int:
        return len(self.episode_ids)

    def find_episode(self, wanted: object) -> int:
        """The position of the episode with this id, in any spelling; of the only one if None."""
        ids = self.episode_ids
        if wanted is None and len(ids) == 1:
            return 0
        for key in (str, label_key):
            matches = [i for i, name in enumerate(ids) if key(name) == key(wanted)]
            if len(matches) == 1 and wanted is not None:
                return matches[0]
        problem = "name an episode" if wanted is None else f"there is no episode {wanted!r}"
        raise InputError(f"{problem}; the log has {listed(ids)}.")

    @cached_property
    def episodes(self) -> Ints:
        """(n_rows,) the position of each row's episode."""
        return np.repeat(np.arange(self.n_episodes), np.diff(self.starts))

    def episodes_of(self, rows: Any) -> Any:
        """``episodes[rows]`` for a few rows, which need not wait for all of a large log."""
        return self.starts.searchsorted(rows, "right") - 1

    def clusters_of(self, rows: Any) -> Any:
        """For some rows, numbers that differ where their luck is independent."""
        return self.episodes_of(rows) if self.clusters is None else self.clusters[rows]

    @cached_property
    def one_step(self) -> bool:
        """Whether every row is a decision of its own."""
        return len(self) == self.n_episodes and bool(self.terminal.all())

    @cached_property
    def counts(self) -> Floats:
        """(n_rows,) how much each row counts in an estimate of effects; 0 if it is no case.

        They add up to the effective number of rows. Among separate decisions, known probabilities
        weigh the rows so that the action no longer depends on anything.
        """
        counts = 1.0 * self.acted if self.weights is None else self.acted * self.weights
        if self.probabilities is not None and self.one_step and counts.any():
            codes = np.nan_to_num(self.actions[:, 0]).clip(0).astype(int)
            counts = counts * np.bincount(codes, counts)[codes] / self.probabilities
        return counts * (counts.sum() / (counts @ counts or 1.0))

    @cached_property
    def weighted(self) -> bool:
        """Whether its rows count unequally, so that learning from them as they stand misleads."""
        given = self.weights is not None or self.probabilities is not None
        return given and bool(self.counts.sum() < _EVEN * self.acted.sum())

    @cached_property
    def steps(self) -> Ints:
        """(n_rows,) each row's position within its episode."""
        return np.arange(len(self)) - self.starts[self.episodes]

    @cached_property
    def whole_steps(self) -> Ints:
        """(n_rows,) the same, counted on through outages."""
        return np.arange(len(self)) - self.whole_starts[self.episodes]

    @cached_property
    def whole_starts(self) -> Ints:
        """(n_episodes,) the first row of the episode that each is a part of, or is."""
        return np.maximum.accumulate(self.starts[:-1] * ~np.roll(self.continued, 1))

    @cached_property
    def last(self) -> Bools:
        """(n_rows,) whether the row is its episode's last."""
        return np.arange(1, len(self) + 1) == self.starts[self.episodes + 1]

    @cached_property
    def acted(self) -> Bools:
        """(n_rows,) whether the row has an action and any reward, and so can be a case."""
        acted = np.isnan(self.actions).sum(axis=1) == 0
        return acted if self.unpaid is None else acted & ~self.unpaid

    @cached_property
    def continued(self) -> Bools:
        """(n_episodes,) whether the next episode is this one's next part, after an outage."""
        return continued(self.episode_ids)

    def locate(self, step: int | None) -> tuple[int, int]:
        """Among one episode's rows: which part holds a step, and which step of the part it is."""
        if (n_wholes := np.sum(~self.continued)) > 1:
            raise InputError(f"the DataFrame holds {n_wholes} episodes; give the rows of one.")
        row = checked_step(step, len(self))
        return int(self.episodes[row]), int(self.steps[row])

    @cached_property
    def typical_hold(self) -> float:
        """The median number of rows for which an action stays exactly the same."""
        switches = np.flatnonzero((self.actions[1:] != self.actions[:-1]).any(axis=1))
        return float(np.median(np.diff(switches, prepend=-1, append=len(self) - 1)))

    @cached_property
    def action_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest of each stored action component."""
        return np.nanmin(self.actions, axis=0), np.nanmax(self.actions, axis=0)


AnyLog = TypeVar("AnyLog", bound=Log)


def checked_step(step: int | None, n_steps: int) -> int:
    """The step to decide at: the last, unless one is given."""
    if step is None:
        return n_steps - 1
    if not (isinstance(step, Integral) and 0 <= step < n_steps):
        raise InputError(f"there is no step {step!r}; the episode has steps 0 to {n_steps - 1}.")
    return int(step)

"""The values of logged rows: their own returns, or the fixed point of the corpus's backups.

    v[i] = reward[i] + γ × (λ[i] × v[i + 1] + (1 − λ[i]) × best[i])
    best[i] = max over the candidates at the next history of (Σ weight × case value − penalty)

A case's value is a mean of its rows' values and the weights are convex, so for γ < 1 this is a
contraction with one fixed point.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats, Ints, spans
from abc_control.solvers.compiling import kernel
from abc_control.solvers.hull import Hull

_ACCURACY = 1e-7  # of the fixed point, as a share of the largest value
_SWEEPS_PER_CHOICE = 24  # sweeps with the best candidates held fixed cost a fraction of the others


def lambda_returns(
    data: Dataset,
    rewards: Floats,
    discount: float,
    trace_decay: float = 1.0,
    estimates: Floats | None = None,
) -> Floats:
    """(n_rows,) TD(λ) returns on ``estimates`` of each row's value; without them, logged returns.

    After a timeout, the last row's own estimate stands in for the next one's.
    """
    future = np.zeros(len(data))
    if estimates is not None:
        future[:-1] = estimates[1:]
        future[data.last] = np.where(data.terminal, 0.0, estimates[data.last])
    return _chain(rewards, np.where(data.last, 0.0, trace_decay), future, discount)


def rewards_to_end(data: Dataset) -> Floats:
    """(n_rows,) the sum of the logged rewards from each row on; NaN if one is not known."""
    assert data.rewards is not None
    sums = lambda_returns(data, data.rewards, 1.0)
    if data.unpaid is not None:
        sums[lambda_returns(data, data.unpaid.astype(float), 1.0) > 0] = np.nan
    return sums


def possible_returns(data: Dataset, discount: float) -> tuple[float, float]:
    """The least and the greatest discounted return that rewards like the log's can add up to.

    What is paid at an episode's end is paid once. Other rewards can recur for ever.
    """
    assert data.rewards is not None
    ends, rewards = (data.starts[1:] - 1)[data.terminal], data.rewards
    closing = np.isnan(data.actions[ends, 0]) & (np.diff(data.starts)[data.terminal] > 1)
    once = np.where(closing, rewards[ends - 1] + discount * rewards[ends], rewards[ends])
    recurs = np.ones(len(data), bool)
    recurs[ends], recurs[ends[closing] - 1] = False, False
    if not recurs.any():
        return float(once.min()), float(once.max())
    least, most = (f(data.rewards, where=recurs, initial=0.0) for f in (np.min, np.max))
    horizon = 1 / max(1 - discount, 1e-12)
    low, high = least * horizon, most * horizon
    return float(once.min(initial=low)), float(once.max(initial=high))


@dataclass(frozen=True, eq=False)
class Continuations:
    """How each row's episode goes on.

    Attributes:
        rewards: (n_rows,) with that of a closing row that has no action moved to the row before.
        traces: (n_rows,) λ: the share of the future that is the next logged row's value.
        open: (n_rows,) whether a decision follows, so that candidates should be weighed.
        timeouts: (n_rows,) whether a decision follows that the log does not hold.
        cut: (n_rows,) whether the log has no way on: a timeout, or an action that is not allowed.
    """

    rewards: Floats
    traces: Floats
    open: Bools
    timeouts: Bools
    cut: Bools

    @classmethod
    def of(
        cls,
        data: Dataset,
        rewards: Floats,
        discount: float,
        decay: float,
        barred: Bools | bool = False,
    ) -> Continuations:
        """``barred`` says of each row whether limits forbid the next one's action."""
        terminal = data.terminal[data.episodes]
        closing = data.last & ~data.acted  # a final observation, and no decision
        before = np.append(closing[1:], False) & ~data.last
        timeouts = ~terminal & (before | (data.last & data.acted))
        traces = np.where(timeouts | data.last | barred, 0.0, np.where(before, 1.0, decay))
        moved = np.where(before & timeouts, discount * np.roll(rewards, -1), 0.0)
        decides = timeouts | (~data.last & (traces < 1))
        return cls(rewards + moved, traces, decides, timeouts, timeouts | barred)

    def traces_given(self, supported: Bools) -> Floats:
        """(n_rows,) λ, where a row that no supported candidate follows takes its own next row."""
        return np.where(self.open & ~supported & ~self.cut, 1.0, self.traces)

    def returns(self, future: Floats, discount: float) -> Floats:
        """(n_rows,) λ-returns, given the value of the history after each row that is ``open``."""
        return _chain(self.rewards, self.traces, np.where(self.open, future, 0.0), discount)


@dataclass(frozen=True, eq=False)
class Backups:
    """The supported candidates that follow a few thousand rows, as a sparse matrix.

    Attributes:
        rows: (n_options,) ascending: the row that each candidate follows.
        penalties: (n_options,) what each candidate loses from its value.
        lengths: (n_options,) how many entries each has.
        columns: (n_entries,) positions in the cases' running sums.
        factors: (n_entries,) a candidate's value is Σ factor × sum.
    """

    rows: NDArray[np.int32]
    penalties: Floats
    lengths: NDArray[np.int16]
    columns: NDArray[np.int32]
    factors: Floats

    @classmethod
    def of(cls, cases: Cases, rows: Ints, penalties: Floats, hull: Hull, skip: Ints) -> Backups:
        """Every argument has one entry per candidate."""
        option, place = np.nonzero(hull.support >= 0)
        terms, sizes = (part[option, place] for part in cases.terms(hull.support, skip))
        factors = (hull.weights[option, place] / sizes)[:, None] * [1.0, -1.0, 1.0]
        used = terms < len(cases.members)
        lengths = np.bincount(option, used.sum(axis=1), len(rows)).astype(np.int16)
        columns = terms[used].astype(np.int32)
        return cls(rows.astype(np.int32), penalties, lengths, columns, factors[used])

    def maximise(self, sums: Floats, best: Floats, chosen: Ints) -> None:
        """For each row that these follow, write the best score and which option has it."""
        _best(
            self.rows, self.penalties, self.offsets, self.columns, self.factors, sums, best, chosen
        )

    def cited(self, cases: Cases, shares: Floats) -> Floats:
        """The transpose of a backup: hand each option's share to the cases' members."""
        given = np.repeat(shares, self.lengths) * self.factors
        # A column is a running sum within a case, so it stands for all its earlier members.
        tails = np.cumsum(np.bincount(self.columns, given, len(cases.members) + 1)[::-1])[::-1]
        each = tails[:-1] - tails[np.repeat(cases.bounds[1:], np.diff(cases.bounds))]
        return np.where(each > 1e-14, each * cases.counts, 0.0)

    def take(self, options: Ints) -> Backups:
        """A copy of these options, which is quicker to sweep than they are where they lie."""
        lengths = self.lengths[options]
        entries = spans(self.offsets[options], lengths)
        rows, penalties = self.rows[options], self.penalties[options]
        return Backups(rows, penalties, lengths, self.columns[entries], self.factors[entries])

    @cached_property
    def offsets(self) -> NDArray[np.int32]:
        """(n_options + 1,) where each one's entries start."""
        return np.append(0, np.cumsum(self.lengths)).astype(np.int32)


def consistent_values(
    cases: Cases, after: Continuations, backups: Sequence[Backups], discount: float, start: Floats
) -> Floats:
    """(n_rows,) the fixed point, by modified policy iteration from the values ``start``.

    A row with no supported candidate takes its logged continuation. Where that is cut,
    the mean of ``start`` is the future, as a last resort. The matrix comes in parts that
    share no row, because joining them would double the memory of a fit.
    """
    supported, followed = np.zeros(len(start), bool), [np.unique(part.rows) for part in backups]
    supported[np.concatenate(followed)] = True
    traces = after.traces_given(supported)
    best = np.where(after.cut, start.mean(), 0.0)
    chosen = np.zeros(len(start), np.int64)
    values = start

    def sweep(parts: Sequence[Backups], values: Floats) -> Floats:
        sums = cases.running_sums(values)
        for part in parts:
            part.maximise(sums, best, chosen)
        return _chain(after.rewards, traces, best, discount)

    while True:
        previous, values = values, sweep(backups, values)
        # A contraction that moves by d is within d × γ / (1 − γ) of its fixed point.
        size = max(np.abs(values).max(), np.abs(after.rewards).max())
        if not np.abs(values - previous).max() * discount > _ACCURACY * size * (1 - discount):
            return values
        held = [part.take(chosen[rows]) for part, rows in zip(backups, followed, strict=True)]
        for _ in range(_SWEEPS_PER_CHOICE):
            values = sweep(held, values)
        del held  # before the next is made


@kernel
def _best(
    rows: NDArray[np.int32],
    penalties: Floats,
    offsets: NDArray[np.int32],
    columns: NDArray[np.int32],
    factors: Floats,
    sums: Floats,
    best: Floats,
    chosen: Ints,
) -> None:
    current = -1
    for option in range(len(rows)):
        score = -penalties[option]
        for entry in range(np.uint64(offsets[option]), np.uint64(offsets[option + 1])):
            score += factors[entry] * sums[np.uint32(columns[entry])]  # unsigned: no wrap-around
        if rows[option] != current or score > best[current]:
            current = rows[option]
            best[current], chosen[current] = score, option


@kernel
def _chain(rewards: Floats, traces: Floats, future: Floats, discount: float) -> Floats:
    """Solve v[i] = reward[i] + γ (λ[i] v[i + 1] + (1 − λ[i]) future[i]) from the last row up."""
    values, following = np.empty(len(rewards)), 0.0
    for i in range(len(rewards) - 1, -1, -1):
        following = rewards[i] + discount * (traces[i] * following + (1 - traces[i]) * future[i])
        values[i] = following
    return values

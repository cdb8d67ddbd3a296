"""What followed each logged row, as the response networks value the part that is not logged."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abc_control.beliefs.response.encoder import ResponseEncoder
from abc_control.common.constants import PLAUSIBLE, REGRET_SHARE
from abc_control.corpus.action_limits import Limits
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.feasible import Constraints, Feasible
from abc_control.corpus.values import Continuations
from abc_control.encoder.practice import LearnedPractice
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.threads import in_chunks

_CANDIDATES = 5  # continuous actions that a backup weighs


class Returns:
    """λ-returns of a log's rows. While it trains, ``encoder`` is replaced between calls."""

    def __init__(
        self, encoder: ResponseEncoder, data: Dataset, discount: float, limits: Limits | None = None
    ) -> None:
        assert data.rewards is not None
        self.encoder, self._data, self._rewards = encoder, data, data.rewards
        self._discount, self._rules = discount, Constraints(limits, data) if limits else None
        self._barred: Bools | bool = False if self._rules is None else self._rules.barred(data)
        self.windows = encoder.windows(data.observations, data.actions, data.steps)
        self._open = np.flatnonzero(self._after(0.0).open)

    @property
    def look_ahead(self) -> bool:
        """Whether any row has a decision after it."""
        return len(self._open) > 0

    def logged(self) -> Floats:
        """(n_rows,) as the log went on. After a timeout, it earns its mean reward for ever."""
        future = np.full(len(self._data), self._rewards.mean() / (1 - self._discount))
        after = Continuations.of(self._data, self._rewards, self._discount, 1.0)
        return after.returns(future, self._discount)

    def expected(self, folds: Ints | None = None) -> Floats:
        """(n_rows,) the return that each row's history promises."""

        def read(rows: Ints) -> Floats:
            return self.encoder.expected(
                self.windows.at(rows), None if folds is None else folds[rows]
            )

        return self.chunked(read, np.arange(len(self._data)))

    def improved(self, decay: float) -> Floats:
        """(n_rows,) as if the networks took over at each later step, with chance 1 − λ."""
        best = np.zeros(len(self._data))
        best[self._open] = self.chunked(lambda rows: self._best(rows).mean(axis=1), self._open)
        return self._after(decay).returns(best, self._discount)

    def targets(self, decay: float) -> Floats:
        """(n_rows, n_members) :meth:`improved` by each member's own values, for it to learn from.

        Through shared targets, a member would learn the luck of the fold that it must not see.
        Part of what each later logged action lost against the best is given back, as in Q(λ) with
        off-policy corrections.
        """
        data, after, found = self._data, self._after(decay), self.chunked(self._best, self._open)
        best, regrets = np.zeros((2, len(data), found.shape[1]))
        best[self._open] = found
        rows = self._open[~data.last[self._open]]
        rows = rows[data.acted[rows + 1]]
        regrets[rows] = best[rows] - self.chunked(self._taken, rows + 1)
        regrets *= REGRET_SHARE * self._discount * after.traces[:, None]
        corrected = (replace(after, rewards=after.rewards + regret) for regret in regrets.T)
        pairs = zip(corrected, best.T, strict=True)
        return np.column_stack([one.returns(future, self._discount) for one, future in pairs])

    def chunked(self, work: Callable[[Ints], Floats], rows: Ints) -> Floats:
        return in_chunks(work, rows, self._data.schema.action.n_labels or _CANDIDATES)

    def candidates(
        self, practice: LearnedPractice, feasible: Feasible | None = None
    ) -> tuple[Ints, Floats, Floats]:
        """The plausible actions at each history: their owners, themselves and their likelihoods."""
        owners, actions = practice.candidates(_CANDIDATES)
        usual = practice.usual
        if feasible is not None:
            actions = feasible.constraints.near(actions, usual[owners])
            actions = feasible.nearest(owners, actions, practice.likelihoods)
            usual = feasible.nearest(np.arange(len(usual)), usual, practice.likelihoods)
        likelihoods = practice.likelihoods(owners, actions)
        kept = (likelihoods >= PLAUSIBLE) | (actions == usual[owners]).all(axis=1)
        return owners[kept], actions[kept], likelihoods[kept]

    def _after(self, decay: float) -> Continuations:
        return Continuations.of(self._data, self._rewards, self._discount, decay, self._barred)

    def _best(self, rows: Ints) -> Floats:
        """(n, n_members) the return after each row with the best action, less the disagreement."""
        windows = self.encoder.next_windows(self._data, self.windows, rows)
        feasible = self._rules.after(self._data, rows) if self._rules else None
        practice = self.encoder.practice(windows)
        owners, actions, _ = self.candidates(practice, feasible)
        members = self.encoder.advantages(windows, owners, actions, practice)
        firsts = np.searchsorted(owners, np.arange(len(rows)))
        best = np.maximum.reduceat(members - members.std(axis=0), firsts, axis=1)
        return (self.encoder.expectations(windows) + best).T

    def _taken(self, rows: Ints) -> Floats:
        windows, actions = self.windows.at(rows), self._data.actions[rows]
        members = self.encoder.advantages(windows, np.arange(len(rows)), actions)
        return (self.encoder.expectations(windows) + members).T

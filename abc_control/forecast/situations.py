"""Batches of histories, what followed them, and the return that is forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from abc_control.solvers.arrays import Bools, Floats, Ints

Objects = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Situations:
    """The latest steps of several episodes, as stored numbers.

    Attributes:
        observations: (n, length, n_features) ending at the present. Before an episode's start,
            its first observation repeats.
        actions: (n, length, width) NaN at the present and before the start.
        steps: (n,) the present step, from 0.
        states: (n,) the simulator's snapshots, or None.
        skip: (n, 2) the logged rows that each may not cite.
    """

    observations: Floats
    actions: Floats
    steps: Ints
    states: Objects
    skip: Ints

    @classmethod
    def of(cls, observations: Floats, actions: Floats, steps: Ints) -> Situations:
        """With no snapshots, and free to cite any row."""
        n = len(steps)
        return cls(observations, actions, steps, np.full(n, None), np.zeros((n, 2), np.int64))

    @classmethod
    def cut(
        cls, observations: Floats, actions: Floats, steps: Ints, rows: Ints, length: int
    ) -> Situations:
        """The situations at ``rows`` of consecutive steps, laid out as in a Dataset."""
        lags = np.minimum(np.arange(length)[::-1], steps[rows, None])
        recent = rows[:, None] - lags
        taken = np.where((np.diff(recent, append=-1) == 1)[..., None], actions[recent], np.nan)
        return cls.of(observations[recent], taken, steps[rows])

    @classmethod
    def join(cls, parts: Sequence[Situations]) -> Situations:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: Any) -> Situations:
        return Situations(*(getattr(self, field.name)[rows] for field in fields(self)))

    def after(self, actions: Floats, observations: Floats, states: Objects) -> Situations:
        """The situations one step later."""
        seen = np.concatenate([self.observations[:, 1:], observations[:, None]], axis=1)
        taken = np.roll(self.actions, -1, axis=1)
        taken[:, -2:-1], taken[:, -1] = actions[:, None], np.nan
        return Situations(seen, taken, self.steps + 1, states, self.skip)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Actions taken in some situations, and the returns that followed.

    Attributes:
        actions: (n, width) stored actions.
        returns: (n, n_components) unweighted.
        groups: (n,) the trace or the logged episode. Outcomes of one group are not independent.
    """

    situations: Situations
    actions: Floats
    returns: Floats
    groups: Ints

    @classmethod
    def join(cls, parts: Sequence[Outcomes]) -> Outcomes:
        arrays = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)[1:])
        return cls(Situations.join([part.situations for part in parts]), *arrays)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> Outcomes:
        return Outcomes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def sample(self, n: int, rng: np.random.Generator) -> Outcomes:
        return self[np.sort(rng.permutation(len(self))[:n])]


@dataclass(frozen=True, eq=False)
class Returns:
    """Defines what is forecast: Σ discount^k × component at step t + k, for k below the horizon.

    Attributes:
        names: The components.
        weights: (n_components,) the reward is their weighted sum.
    """

    names: tuple[str, ...]
    weights: Floats
    horizon: int
    discount: float

    def completed(self, sums: Floats, lengths: Ints, ended: Bools) -> Floats:
        """Carry (n, n_components) sums over fewer steps to the horizon, at their own mean rate.

        Nothing follows a real end, so those that ``ended`` stay as they are.
        """
        mass = np.cumsum(self.discount ** np.arange(self.horizon))
        return sums * np.where(ended, 1.0, mass[-1] / mass[lengths - 1])[:, None]

    def along(self, amounts: Floats, left: Ints, ends: Bools) -> tuple[Floats, Bools]:
        """Each row's return within its episode, and whether it was seen in full.

        Args:
            amounts: (n_rows, n_components) of consecutive steps.
            left: (n_rows,) the steps of its episode from each row on, that row included.
            ends: (n_rows,) whether its episode really ends.
        """
        sums = amounts.copy()
        for lag in range(1, self.horizon):
            rows = np.flatnonzero(left > lag)
            sums[rows] += self.discount**lag * amounts[rows + lag]
        lengths = np.minimum(left, self.horizon)
        return self.completed(sums, lengths, ends), ends | (lengths == self.horizon)


class Predictor(Protocol):
    """What the four predictors share."""

    def predict(self, situations: Situations, actions: Floats) -> tuple[Floats, Floats]:
        """The (n, n_components) means and standard deviations of the returns."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What a file must keep."""

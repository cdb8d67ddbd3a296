"""Usual practice at some histories, as a network's members predict it."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from abc_control.common.constants import BLUR, CANDIDATE_REACH, PLAUSIBLE, SNAP
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Readings
from abc_control.solvers.arrays import Bools, Floats, Ints

N_COMPONENTS = 3
LOG_SPREADS = -4.0, 2.0
"""Bounds on a component's log standard deviation, so that a fixed rule has a finite loss."""


class LearnedPractice(ABC):
    """A ``method.practice.Practice``, which describes the methods.

    Attributes:
        mean: (n, n_action_inputs) the mean action, as the scaler's inputs.
    """

    narrow: ClassVar[bool] = True
    mean: Floats

    @property
    @abstractmethod
    def usual(self) -> Floats: ...

    def fallback(self, owners: Ints, readings: Readings) -> Floats:
        return self.usual[owners]

    @abstractmethod
    def candidates(self, n: int) -> tuple[Ints, Floats]: ...

    @abstractmethod
    def likelihoods(self, owners: Ints, actions: Floats) -> Floats: ...

    def plausible(self, owners: Ints, actions: Floats) -> Bools:
        return self.likelihoods(owners, actions) >= PLAUSIBLE

    def counts(self, owners: Ints, actions: Floats) -> Floats:
        return np.ones(len(owners))


class DiscretePractice(LearnedPractice):
    """Probabilities of the actions, from (n_members, n, n_actions) logits."""

    def __init__(self, logits: Floats, scaler: Scaler) -> None:
        logits = np.add.reduce(logits) / len(logits)
        self._odds = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True))
        self.mean = self._odds / np.add.reduce(self._odds, 1, keepdims=True) - scaler.action_mean
        self._usual = logits.argmax(axis=1, keepdims=True).astype(float)

    @property
    def usual(self) -> Floats:
        return self._usual

    def candidates(self, n: int) -> tuple[Ints, Floats]:
        """Every action at every history, however many ``n`` asks for."""
        owners, codes = np.divmod(np.arange(self._odds.size), self._odds.shape[1])
        return owners, codes[:, None].astype(float)

    def probabilities(self, actions: Floats) -> Floats:
        """(n,) of one action at each history."""
        return self.likelihoods(np.arange(len(actions)), actions) / self._odds.sum(axis=1)

    def likelihoods(self, owners: Ints, actions: Floats) -> Floats:
        return self._odds[owners, actions[:, 0].astype(np.int64)]


class ContinuousPractice(LearnedPractice):
    """A mixture of normals.

    One normal would not do. Where most get no dose and the rest a large one, its mean is a dose
    that nobody gives.

    Args:
        outputs: (n_members, n, ...) for each component, a logit, means and log spreads.
        bounds: The least and the greatest action to propose.
        atoms: (n_atoms, width) exact values that the log often has, padded with infinity.
    """

    def __init__(self, outputs: Floats, scaler: Scaler, bounds: Floats, atoms: Floats) -> None:
        (n_members, n), width = outputs.shape[:2], len(scaler.action_mean)
        parts = outputs.reshape(n_members, n, N_COMPONENTS, 1 + 2 * width)
        odds = np.exp(parts[..., 0] - parts[..., 0].max(axis=2, keepdims=True))
        shares = odds / odds.sum(axis=2, keepdims=True) / n_members
        self._shares, parts = np.hstack(list(shares)), np.hstack(list(parts))
        self._means = parts[..., 1 : 1 + width]
        self._variances = np.exp(2 * parts[..., 1 + width :].clip(*LOG_SPREADS))
        self._scaler, self._bounds, self._atoms = scaler, bounds, atoms
        self.mean = np.einsum("nc,ncw->nw", self._shares, self._means)

    @property
    def usual(self) -> Floats:
        return self._stored(self._mode[0])

    def fallback(self, owners: Ints, readings: Readings) -> Floats:
        """The mean where the mode would hold the last action, as it might for ever."""
        usual = self.usual[owners]
        held = np.abs(usual - readings.taken) <= BLUR * self._scaler.action_scale
        return np.where(held, self._stored(self.mean[owners]), usual)

    @property
    def spread(self) -> Floats:
        """(n, width) the standard deviation of the scaled action."""
        squares = self._variances + (self._means - self.mean[:, None]) ** 2
        return np.sqrt(np.einsum("nc,ncw->nw", self._shares, squares))

    def candidates(self, n: int) -> tuple[Ints, Floats]:
        """For each history, the usual action, and then ``n`` - 1 around the mean."""
        spread = self.spread
        around = self.mean[:, None] + spread[:, None] * _offsets(n - 1, spread.shape[1])
        scaled = np.hstack([self._mode[0][:, None], around]).reshape(-1, spread.shape[1])
        return np.repeat(np.arange(len(spread)), n), self._stored(scaled)

    def likelihoods(self, owners: Ints, actions: Floats) -> Floats:
        """Taken per component of the action, so that they do not shrink with its width."""
        scaled = self._scaler.actions(actions)[:, None, :-1]
        shortfall = self._log_density(owners, scaled)[:, 0] - self._mode[1][owners]
        return np.exp(shortfall.clip(max=0.0) / actions.shape[1])

    @cached_property
    def _mode(self) -> tuple[Floats, Floats]:
        """The likeliest of the mean and the components' means, and its log density."""
        points = np.hstack([self.mean[:, None], self._means])
        every = np.arange(len(points))
        densities = self._log_density(every, points)
        return points[every, densities.argmax(axis=1)], densities.max(axis=1)

    def _log_density(self, owners: Ints, points: Floats) -> Floats:
        """Of (len(owners), k, width) standardised points, up to a constant."""
        variances = self._variances[owners, None] + BLUR**2
        gaps = (points[:, :, None] - self._means[owners, None]) ** 2
        logs = -0.5 * np.sum(gaps / variances + np.log(variances), axis=3)
        top = logs.max(axis=2)
        sums = np.sum(self._shares[owners, None] * np.exp(logs - top[..., None]), axis=2)
        return top + np.log(sums + 1e-30)

    def _stored(self, scaled: Floats) -> Floats:
        mean, scale = self._scaler.action_mean, self._scaler.action_scale
        actions = (mean + scale * scaled).clip(*self._bounds)
        gaps = np.abs(actions[:, None] - self._atoms)
        closest = np.take_along_axis(self._atoms, gaps.argmin(axis=1), axis=0)
        return np.where(gaps.min(axis=1) <= SNAP * scale, closest, actions)


def practice_of(outputs: Floats, scaler: Scaler, weights: dict[str, Floats]) -> LearnedPractice:
    if scaler.schema.action.discrete:
        return DiscretePractice(outputs, scaler)
    return ContinuousPractice(outputs, scaler, weights["bounds"], weights["atoms"])


def atoms_of(actions: Floats, share: float = 0.02) -> Floats:
    """(n_atoms, width) each component's values that this share of rows have, such as no dose."""
    atoms = np.full((int(1 / share) + 1, actions.shape[1]), np.inf)
    for column, taken in zip(atoms.T, actions.T, strict=True):
        values, counts = np.unique(taken, return_counts=True)
        common = values[counts >= max(share * len(taken), 3)]
        column[: len(common)] = common
    return atoms[: max(np.isfinite(atoms).sum(axis=0).max(), 1)]


@cache
def _offsets(n: int, width: int) -> Floats:
    """(n, width) opposite pairs in fixed directions, at even steps out to ``CANDIDATE_REACH``."""
    n_pairs = (n + 1) // 2
    directions = np.random.default_rng(0).normal(size=(n_pairs, width))
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    half = directions * np.linspace(0, CANDIDATE_REACH, n_pairs + 1)[1:, None]
    return np.stack([half, -half], axis=1).reshape(-1, width)[:n]

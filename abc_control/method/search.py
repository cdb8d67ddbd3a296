"""Propose candidate actions and find the cases behind each. Decisions and backups share this."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE, Cases
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.encoder.windows import with_actions
from abc_control.method.precedents import N_PRECEDENTS, Precedents
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull
from abc_control.solvers.orderings import chains, farthest_first

_POOL = 4  # similar histories looked at, for each candidate wanted
_MOST_VETTED = 4096  # actions put to a user's mask before giving up


@dataclass(frozen=True, eq=False)
class Weighed:
    """The candidates of several histories, in one flat list.

    Attributes:
        owners: (n_options,) ascending: the history that each candidate is for.
        actions: (n_options, width) stored actions.
        skip: (n_options, 2) the rows that it may not cite.
        hull: Its supporting cases.
        thinness: (n_options,) Σ weight / √(rows of the case), over √(like precedents).
    """

    owners: Ints
    actions: Floats
    skip: Ints
    hull: Hull
    thinness: Floats

    def passing(self, epsilon: float, quantile: float | None) -> Bools:
        """Which candidates the threshold keeps. A quantile's ties go to the least spread."""
        residuals = self.hull.residuals
        if quantile is None:
            return np.isfinite(residuals) & (residuals <= epsilon)
        kept = np.ceil(quantile * np.bincount(self.owners)[self.owners] - 1e-9)
        return np.isfinite(residuals) & (self.ranks() < np.maximum(kept, 1))

    def ranks(self) -> Ints:
        """Each candidate's place among those of its history, by residual and then by spread."""
        order = np.lexsort((self.hull.spreads, self.hull.residuals, self.owners))
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order)) - np.searchsorted(self.owners, self.owners)
        return ranks


@dataclass(frozen=True, eq=False)
class Search:
    """A corpus with the encoder that its beliefs came from."""

    data: Dataset
    encoder: Encoder
    cases: Cases
    config: Config

    @property
    def n_candidates(self) -> int:
        """How many actions a decision weighs."""
        return len(self.data.schema.action.labels or ()) or self.config.n_candidates

    def beliefs(self, windows: Floats, actions: Floats) -> Floats:
        """The belief of each window with its action."""
        return self.encoder.beliefs(with_actions(self.encoder.scaler, windows.copy(), actions))

    def weigh(
        self,
        windows: Floats,
        skip: Ints,
        owners: Ints,
        actions: Floats,
        n_neighbors: int,
        precedents: Precedents | None = None,
    ) -> Weighed:
        """Decompose each candidate ``actions[i]`` of the history ``windows[owners[i]]``."""
        if votes_on_actions(self.data):  # the history alone is decomposed, once for all actions
            groups = np.zeros(len(windows), np.int64)
            hull = self.cases.decompose(self.encoder.beliefs(windows), groups, skip, n_neighbors)
            return Weighed(owners, actions, skip[owners], hull[owners], np.zeros(len(owners)))
        beliefs, skip = self.beliefs(windows[owners], actions), skip[owners]
        groups = action_groups(self.data, actions)[0]
        order, follows = self._chains(owners, actions)
        if follows.any():
            hull = self.cases.decompose(beliefs[order], groups, skip, n_neighbors, follows)
            hull = hull[order.argsort()]
        else:
            hull = self.cases.decompose(beliefs, groups, skip, n_neighbors)
        thinness = self.cases.blend(hull, skip, None)
        if precedents is not None:
            widths = self.action_width * self.encoder.scaler.action_scale
            thinness /= np.sqrt(precedents.alike(owners, actions, widths))
        return Weighed(owners, actions, skip, hull, thinness)

    @property
    def action_width(self) -> float:
        """The configured one, or 0 where no decision counts precedents."""
        valued = self.data.rewards is not None and self.config.evidence_penalty > 0
        return self.config.action_width if valued and not self.data.schema.action.discrete else 0.0

    def precedents(self, windows: Floats, skip: Ints) -> Precedents | None:
        """What :meth:`weigh` needs to score a decision's candidates. A backup does without."""
        k = max(N_PRECEDENTS, _POOL * self.n_candidates)  # enough to propose from, too
        return self._precedents(windows, skip, k) if self.action_width else None

    def _chains(self, owners: Ints, actions: Floats) -> tuple[Ints, Bools]:
        """Put like candidates in a row, so that each search and each hull starts from the last."""
        if self.data.schema.action.discrete:  # no two share a case
            return np.arange(len(owners)), np.zeros(len(owners), bool)
        scaled = np.ascontiguousarray(actions / self.encoder.scaler.action_scale)
        return chains(scaled, np.ascontiguousarray(owners))

    def mean(self, hull: Hull, skip: Ints, sums: Floats) -> Floats:
        """Σ weight × the case's mean of a quantity, given its :meth:`Cases.running_sums`."""
        return self.cases.blend(hull, skip, sums)

    def propose(
        self,
        windows: Floats,
        skip: Ints,
        n_candidates: int,
        allowed: Callable[[Floats], bool] | None = None,
        precedents: Precedents | None = None,
    ) -> tuple[Ints, Floats]:
        """Return up to ``n_candidates`` actions for each window, as ``owners`` and ``actions``.

        Passing the windows' ``precedents`` only saves a search.
        """
        labels = self.data.schema.action.labels
        if labels is not None and len(labels) <= n_candidates:
            owners, codes = np.divmod(np.arange(len(windows) * len(labels)), len(labels))
            return _vetted(owners, codes[:, None].astype(float), allowed)
        size = n_candidates
        while True:
            if labels is not None:
                owners, actions = self._usual(windows, skip, size)
            elif self.config.candidates == "uniform":
                owners, actions = self._uniform(windows, size)
            else:
                owners, actions = self._logged(windows, skip, size, precedents)
            owners, actions = _vetted(owners, actions, allowed)
            if allowed is None or len(owners) >= n_candidates or size >= _MOST_VETTED:
                kept = np.arange(len(owners)) - np.searchsorted(owners, owners) < n_candidates
                return owners[kept], actions[kept]
            size *= 4  # the mask took too many; look further

    def _similar(self, windows: Floats, skip: Ints, k: int) -> tuple[Ints, Floats, Floats]:
        """The cases with the nearest histories, their distances and their (n, k, width) actions."""
        found, distances = self.cases.similar(self.encoder.beliefs(windows), skip, k)
        first_rows = self.cases.members[self.cases.bounds[:-1][found]]
        return found, distances, self.data.actions[first_rows]

    def _precedents(self, windows: Floats, skip: Ints, k: int) -> Precedents:
        found, _, actions = self._similar(windows, skip, k)
        return Precedents(found >= 0, actions)

    def _logged(
        self, windows: Floats, skip: Ints, n: int, known: Precedents | None
    ) -> tuple[Ints, Floats]:
        """Actions from similar histories: the nearest's, then each time the most different one."""
        pool = n if self.data.rewards is None else _POOL * n  # imitation has no use for variety
        if known is None or pool > known.present.shape[1]:
            known = self._precedents(windows, skip, pool)
        present, actions = np.ascontiguousarray(known.present[:, :pool]), known.actions[:, :pool]
        scaled = (actions / self.encoder.scaler.action_scale).transpose(0, 2, 1).copy()
        picks = farthest_first(scaled, present, min(n, present.shape[1]))
        owners, turns = np.nonzero(picks >= 0)
        return owners, actions[owners, picks[owners, turns]]

    def _usual(self, windows: Floats, skip: Ints, n: int) -> tuple[Ints, Floats]:
        """The discrete actions taken most often in similar histories."""
        found, distances, actions = self._similar(windows, skip, 8 * n)
        votes = np.zeros((len(windows), self.cases.n_groups))
        shares = np.diff(self.cases.bounds)[found] / (distances + TOLERANCE)
        np.add.at(votes, (np.arange(len(windows))[:, None], actions[..., 0].astype(int)), shares)
        codes = np.argsort(-votes, axis=1, kind="stable")[:, :n]
        owners, places = np.nonzero(np.take_along_axis(votes, codes, axis=1) > 0)
        return owners, codes[owners, places, None].astype(float)

    def _uniform(self, windows: Floats, n: int) -> tuple[Ints, Floats]:
        """Samples of the logged range, fixed by the seed and the history."""
        low, high = self.data.action_range
        keys = (zlib.crc32(window.tobytes()) for window in windows.round(6).astype(np.float32) + 0)
        samples = [np.random.default_rng([self.config.seed, k]).random((n, len(low))) for k in keys]
        return np.repeat(np.arange(len(windows)), n), low + np.vstack(samples) * (high - low)


def votes_on_actions(data: Dataset) -> bool:
    """Whether decisions imitate discrete actions, by decomposing the history alone."""
    return data.rewards is None and data.schema.action.discrete


def action_groups(data: Dataset, actions: Floats) -> tuple[Ints, int]:
    """The group of cases that each stored action meets, and the number of groups."""
    labels = data.schema.action.labels
    if labels is None or votes_on_actions(data):
        return np.zeros(len(actions), np.int64), 1
    return np.nan_to_num(actions[:, 0]).astype(np.int64), len(labels)


def _vetted(
    owners: Ints, actions: Floats, allowed: Callable[[Floats], bool] | None
) -> tuple[Ints, Floats]:
    if allowed is None:
        return owners, actions
    kept = np.array([allowed(action) for action in actions], bool)
    return owners[kept], actions[kept]

"""Find the cases behind candidate actions. Decisions and backups share this."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abc_control.common.constants import OFTEN_UNKNOWN
from abc_control.config import USUAL, Config
from abc_control.corpus.action_limits import Limits
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.feasible import Constraints, Feasible
from abc_control.corpus.objectives import Objective, action_groups
from abc_control.corpus.values import rewards_to_end
from abc_control.encoder.feedback import Feedback
from abc_control.encoder.model import Encoder
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull
from abc_control.solvers.orderings import chains

_LARGEST = np.finfo(float).max


@dataclass(frozen=True, eq=False)
class Weighed:
    """The candidates of several histories, in one flat list.

    Attributes:
        owners: (n_options,) ascending: the history that each candidate is for.
        actions: (n_options, width) stored actions.
        skip: (n_options, 2) the rows that it may not cite.
        hull: Its supporting cases, and the residual that the threshold is put to.
    """

    owners: Ints
    actions: Floats
    skip: Ints
    hull: Hull

    def passing(self, epsilon: float, quantile: float | None, among: Bools | None = None) -> Bools:
        """Which candidates the threshold keeps.

        A quantile is a share of those ``among`` them, but at least two, or value would have no say.
        Its ties go to the least spread. Any other passes if it fits as well as one that did.
        """
        residuals, owners = self.hull.residuals, self.owners
        if quantile is None:
            return residuals <= min(epsilon, _LARGEST)
        among = np.ones(len(owners), bool) if among is None else among
        n_kept = np.maximum(np.ceil(quantile * np.bincount(owners, among) - 1e-9), 2)
        kept = np.isfinite(residuals) & among & (self.ranks(among) < n_kept[owners])
        widest = np.full(len(n_kept), -1.0)
        np.maximum.at(widest, owners[kept], residuals[kept])
        return np.where(among, kept, residuals <= widest[owners])

    def ranks(self, among: Bools | None = None) -> Ints:
        """Each candidate's place among those of its history, by residual and then by spread."""
        residuals = (
            self.hull.residuals if among is None else np.where(among, self.hull.residuals, np.inf)
        )
        order = np.lexsort((self.hull.spreads, residuals, self.owners))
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

    @cached_property
    def objective(self) -> Objective:
        return Objective.of(self.data)

    @cached_property
    def constraints(self) -> Constraints | None:
        """None if there is no limit, and no fallback that reads the last step."""
        if self.config.limits is None and self.config.fallback == USUAL:
            return None
        return Constraints(self.config.limits or Limits(), self.data)

    def feasible_at(self, log: Dataset, rows: Ints, paced: bool = True) -> Feasible | None:
        return self.constraints.at(log, rows, paced) if self.constraints else None

    def feasible_of(
        self,
        observations: Floats,
        actions: Floats,
        steps: Ints | int,
        offered: Floats | None = None,
    ) -> Feasible | None:
        if offered is None:
            return self.constraints.of(observations, actions, steps) if self.constraints else None
        rules = self.constraints or Constraints(Limits(), self.data)
        return replace(rules.of(observations, actions, steps), offered=offered)

    @property
    def look_back(self) -> int:
        """How many steps a decision reads, with the present."""
        return max(self.encoder.history, self.constraints.look_back if self.constraints else 1)

    @cached_property
    def to_end(self) -> Floats:
        return rewards_to_end(self.data)

    @cached_property
    def feedback(self) -> Feedback:
        return Feedback(self.data, self.encoder.scaler)

    @cached_property
    def lacks_actions(self) -> bool:
        """Whether the log has so many steps after an unknown action that a model learns of them."""
        unknown = np.isnan(self.data.actions[:, 0])
        unknown[self.data.starts[1:] - 1] = False
        return bool(unknown.mean() >= OFTEN_UNKNOWN)

    @property
    def n_candidates(self) -> int:
        """How many actions a decision weighs."""
        return self.data.schema.action.n_labels or self.config.n_candidates

    @cached_property
    def case_actions(self) -> Floats:
        """(n_cases, width) that of each one's first row."""
        return self.data.actions[self.cases.members[self.cases.bounds[:-1]]]

    def weigh(
        self,
        windows: Floats,
        skip: Ints,
        owners: Ints,
        actions: Floats,
        n_neighbors: int,
        beliefs: Floats | None = None,
    ) -> Weighed:
        """Decompose each candidate ``actions[i]`` of the history ``windows[owners[i]]``.

        Args:
            beliefs: The candidates', if the caller has them.
        """
        if self.objective.votes:  # the history alone is decomposed, once for all actions
            groups = np.zeros(len(windows), np.int64)
            hull = self.decompose(self.encoder.beliefs(windows), groups, skip, n_neighbors)
            return Weighed(owners, actions, skip[owners], hull[owners])
        if beliefs is None:
            beliefs = self.encoder.beliefs_with(windows, owners, actions)
        groups, skip = action_groups(self.data, actions)[0], skip.take(owners, 0)
        if self.data.schema.action.discrete:
            return Weighed(
                owners, actions, skip, self.decompose(beliefs, groups, skip, n_neighbors)
            )
        # With like candidates in a row, each search and each hull starts from the last.
        given = np.ascontiguousarray(actions), self.encoder.scaler.action_scale
        order, places, follows = chains(*given, np.ascontiguousarray(owners))
        hull = self.decompose(beliefs.take(order, 0), groups, skip, n_neighbors, follows)
        return Weighed(owners, actions, skip, hull[places])

    def decompose(
        self,
        beliefs: Floats,
        groups: Ints,
        skip: Ints,
        n_neighbors: int,
        follows: Bools | None = None,
    ) -> Hull:
        """Minimal hulls, whose residuals count the distance to the cases, and to their blend."""
        hull = self.cases.decompose(beliefs, groups, skip, n_neighbors, follows)
        return self.cases.widen(hull, self.config.distance_weight)


def uniform_candidates(search: Search, windows: Floats, n: int) -> tuple[Ints, Floats]:
    """Samples of the logged range, fixed by the seed and the history."""
    low, high = search.data.action_range
    keys = (zlib.crc32(window.tobytes()) for window in windows.round(6).astype(np.float32) + 0)
    samples = [np.random.default_rng([search.config.seed, k]).random((n, len(low))) for k in keys]
    return np.repeat(np.arange(len(windows)), n), low + np.vstack(samples) * (high - low)

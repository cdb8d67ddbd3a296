"""What was done in the histories most like the present: the dynamics belief's usual practice."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from abc_control.beliefs.dynamics import _precedent_kernel
from abc_control.common.constants import MODE_WIDTH, N_PRECEDENTS, PLAUSIBLE
from abc_control.corpus.cases import TOLERANCE
from abc_control.encoder.windows import Readings
from abc_control.method.model import Model
from abc_control.method.search import uniform_candidates
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.orderings import farthest_first

_POOL = 4  # similar histories looked at, for each continuous candidate wanted


class _Nearest(NamedTuple):
    """(n, k) cases, padded with -1; their distances; their (n, k, width) actions; and how many."""

    cases: Ints
    distances: Floats
    actions: Floats
    sizes: Ints


class Precedents:
    """The cases with the nearest histories, whatever their action. It searches when asked.

    Args:
        windows: (n, history, width) the encoder's windows.
        skip: (n, 2) the rows that each may not cite.
    """

    narrow: ClassVar[bool] = False

    def __init__(self, model: Model, windows: Floats, skip: Ints) -> None:
        self._model, self._search, self._windows, self._skip = model, model.search, windows, skip
        self._labels, self._k = model.search.data.schema.action.labels, 0

    @cached_property
    def usual(self) -> Floats:
        """(n, width) the action that was taken most, or the centre of a cluster of them."""
        if self._labels is not None:
            return self._tally.argmax(axis=1)[:, None].astype(float)
        (_, distances, taken, sizes), scaler = self._closest, self._search.encoder.scaler
        modes, widths = np.empty((len(taken), taken.shape[2])), MODE_WIDTH * scaler.action_scale
        _precedent_kernel.find_modes(taken, sizes, widths, self._rows, distances, TOLERANCE, modes)
        return modes

    def fallback(self, owners: Ints, readings: Readings) -> Floats:
        """The precedents' mean, adjusted for how their last step differs from the present's."""
        found, distances, taken, _ = (field[owners] for field in self._closest)
        counts, cases = self._rows[owners], self._search.cases
        reach = 1.01 * np.max(distances, 1, where=counts > 0, initial=0)[:, None] + TOLERANCE
        weights = counts * (1 - np.minimum(distances / reach, 1) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        rule, rows = self._search.feedback, cases.members[cases.bounds[found.clip(0)]]
        theirs = rule.at_rows(rows.ravel()).reshape(taken.shape)
        adjusted = rule.at(readings) + np.einsum("nk,nkw->nw", weights, taken - theirs)
        known = ~np.isnan(readings.taken)
        return np.where(known, adjusted.clip(*self._search.data.action_range), self.usual[owners])

    def candidates(self, n: int) -> tuple[Ints, Floats]:
        """Up to ``n`` actions for each history, as owners and actions."""
        search, n_histories = self._search, len(self._windows)
        if self._labels is not None and len(self._labels) <= n:
            owners, codes = np.divmod(np.arange(n_histories * len(self._labels)), len(self._labels))
            return owners, codes[:, None].astype(float)
        if self._labels is not None:
            votes = self._votes(8 * n)
            codes = np.argsort(-votes, axis=1, kind="stable")[:, :n]
            owners, places = np.nonzero(np.take_along_axis(votes, codes, axis=1) > 0)
            return owners, codes[owners, places, None].astype(float)
        if search.config.candidates == "uniform":
            return uniform_candidates(search, self._windows, n)
        # The nearest history's action, then each time the most different one. Imitation has no use
        # for variety.
        _, _, taken, sizes = self._nearest(_POOL * n if search.objective.rewarded else n)
        return farthest_first(taken, search.encoder.scaler.action_scale, sizes, n)

    def likelihoods(self, owners: Ints, actions: Floats) -> Floats:
        """(n_options,) each discrete action's votes, as a share of the usual one's."""
        most = np.maximum(self._tally.max(axis=1), np.finfo(float).tiny)
        return self._tally[owners, actions[:, 0].astype(int)] / most[owners]

    def plausible(self, owners: Ints, actions: Floats) -> Bools:
        """(n_options,) only discrete actions are asked, and only if usual practice has a say."""
        if self._labels is None or not self._model.defers:
            return np.ones(len(owners), bool)
        return self.likelihoods(owners, actions) >= PLAUSIBLE

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """(n_histories, n, width) actions of the nearest rows, at random and the nearer oftener."""
        _, distances, actions, _ = self._closest
        shares = np.cumsum(self._rows / (distances + TOLERANCE), axis=1)
        marks = shares[:, -1:, None] * rng.random((len(shares), n, 1))
        picks = (shares[:, None] > marks).argmax(axis=2)
        return actions[np.arange(len(actions))[:, None], picks]

    def counts(self, owners: Ints, actions: Floats) -> Floats:
        """(n_options,) how many of its history's precedents are like each action; at least 1.

        A hull can blend its way to almost any continuous action, and the best of many noisy blends
        is often a rare action that only looks good. This tells the two apart.
        """
        if not self._model.action_width:
            return np.ones(len(owners))
        (_, _, taken, sizes), counts = self._closest, np.empty(len(owners))
        widths = self._model.action_width * self._search.encoder.scaler.action_scale
        options = np.ascontiguousarray(owners), np.ascontiguousarray(actions)
        _precedent_kernel.count_alike(taken, sizes, widths, *options, counts)
        return counts

    @cached_property
    def _tally(self) -> Floats:
        return self._votes(N_PRECEDENTS)

    @cached_property
    def _closest(self) -> _Nearest:
        return self._nearest(N_PRECEDENTS)

    @cached_property
    def _rows(self) -> Floats:
        """How many rows of each of those cases may be cited, by their weights."""
        return self._search.cases.terms(self._closest.cases, self._skip)[1]

    def _votes(self, k: int) -> Floats:
        """(n, n_actions) rows over their distance, so that the very same history outvotes all."""
        (found, distances, actions, _), cases = self._nearest(k), self._search.cases
        places = cases.n_groups * np.arange(len(found))[:, None] + actions[..., 0].astype(int)
        votes = cases.terms(found, self._skip)[1] / (distances + TOLERANCE)
        totals: Any = np.bincount(places.ravel(), votes.ravel(), len(found) * cases.n_groups)
        return totals.reshape(len(found), cases.n_groups)

    def _nearest(self, k: int) -> _Nearest:
        search = self._search
        if k > self._k:
            self._k = max(k, N_PRECEDENTS * search.objective.rewarded)
            situations = search.encoder.beliefs(self._windows)
            self._found = search.cases.similar(situations, self._skip, self._k)
        found, distances = self._found[0][:, :k].copy(), self._found[1][:, :k].copy()
        sizes = np.add.reduce(found >= 0, 1)
        return _Nearest(found, distances, search.case_actions.take(found, 0), sizes)

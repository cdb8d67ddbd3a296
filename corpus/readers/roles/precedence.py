"""Linear evidence on whether a feature came before its row's action, or after it.

A reading taken before the action is moved by the previous row's action. One taken afterwards is
moved by its own row's.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import fdtrc

from abc_control.corpus.log import Log
from abc_control.solvers.arrays import Bools, Floats

_MOST_CELLS, _MOST_ROWS, _FEW_ROWS = 400_000, 3000, 20
_MOST_CONTROLS, _MOST_ACTIONS, _MOST_TERMS = 24, 16, 12
_MOST_PAIRED = 1000  # features
_EXACT = 0.998  # a share of the variance
_DELAYS = 3
_SURE = 1e-4


class Precedence:
    """Some of a log's features, on its first rows."""

    def __init__(self, data: Log, features: Sequence[int]) -> None:
        rows = slice(min(_MOST_ROWS, max(_MOST_CELLS // len(features), 200)))
        self.features, self._place = list(features), {j: k for k, j in enumerate(features)}
        self._raw = data.observations[rows][:, self.features]
        self._values, self._acted = standard(self._raw), data.acted[rows]
        self._rewards = None if data.rewards is None else data.rewards[rows]
        starts = data.starts[: np.searchsorted(data.starts, len(self._raw)) + 1]
        self._episodes = np.searchsorted(starts, np.arange(len(self._raw)), "right")
        actions = data.actions[rows]
        if data.schema.action.discrete:
            codes, counts = np.unique(actions[self._acted], return_counts=True)
            actions = 1.0 * (actions == codes[np.argsort(-counts)[:_MOST_ACTIONS]])
        self._actions = standard(actions[:, :_MOST_ACTIONS])

    def set_by_action(self) -> list[int]:
        """The features that the action alone determines, or whose emptiness it does."""
        if self._acted.sum() < max(_FEW_ROWS, 4 * self._actions.shape[1]):
            return []
        both = np.hstack([self._values, np.isnan(self._raw)])[self._acted]
        exact = _explained(self._actions[self._acted], both) > _EXACT
        exact &= np.sum(both != np.median(both, axis=0), axis=0) >= _FEW_ROWS / 4
        return [self.features[k] for k in np.flatnonzero(exact.reshape(2, -1).any(axis=0))]

    def twins(self) -> list[tuple[int, int]]:
        """Pairs of a feature and another whose next row it holds, in any unit."""
        rows = np.flatnonzero(self._within(1))
        if len(rows) < _FEW_ROWS or len(self.features) > _MOST_PAIRED:
            return []
        now, then = standard(self._values[rows]), standard(self._values[rows + 1])
        ahead, beside = (1 - (now.T @ other / len(rows)) ** 2 for other in (then, now))
        pairs = np.argwhere((ahead < 0.02) & (beside > 20 * ahead + 1e-6))
        return [(self.features[a], self.features[b]) for a, b in pairs if a != b]

    def reward_terms(self) -> list[int]:
        """The few features of which the reward is a weighted sum, if it is one."""
        values = np.hstack([self._values, self._actions])[self._acted]
        if self._rewards is None or len(values) < max(_FEW_ROWS, 4 * values.shape[1]):
            return []
        rewards = standard(self._rewards[self._acted, None])
        if _explained(values, rewards)[0] <= _EXACT:
            return []
        slopes = np.linalg.lstsq(standard(values), rewards)[0][: len(self.features), 0]
        terms = np.flatnonzero(np.abs(slopes) > 0.03)
        return [self.features[k] for k in terms] if len(terms) <= _MOST_TERMS else []

    def links(
        self, feature: int, suspects: Sequence[int], unsafe: Collection[int]
    ) -> tuple[float, float]:
        """The share of its variance that its own row's action explains, and an earlier row's.

        Each is beyond what else is known, and 0 unless it is sure. The ``suspects`` count as
        known only a row later, and the ``unsafe`` features never.
        """
        doubted = self._values[:, [self._place[j] for j in suspects]]
        safe = [k for j, k in self._place.items() if j not in suspects and j not in unsafe]
        others = self._values[:, safe]
        others, actions = others[:, :_MOST_CONTROLS], self._actions
        target = self._values[:, self._place[feature]]
        present = ~np.isnan(self._raw[:, self._place[feature]])
        before = np.roll(np.hstack([doubted, actions]) * self._within(1)[:, None], 1, axis=0)
        known = np.hstack([others, before])
        crossed = (actions[:, :4, None] * known[:, None, :8]).reshape(len(known), -1)
        own = partial_share(
            target, known, np.hstack([actions, actions**2, crossed]), self._acted & present
        )
        onward = 0.0
        for delay in range(1, _DELAYS + 1):
            later = [np.roll(actions, -step, axis=0) for step in range(1, delay + 1)]
            rows = self._within(delay) & self._acted & np.roll(present, -delay)
            controls = np.hstack([known, doubted, *later])
            onward = max(onward, partial_share(np.roll(target, -delay), controls, actions, rows))
        return own, onward

    def varies(self, feature: int) -> bool:
        """Whether it is no fixed fact about longer episodes."""
        within, values = self._within(1), self._values[:, self._place[feature]]
        return bool(not within.any() or (values != np.roll(values, -1))[within].any())

    def _within(self, delay: int) -> Bools:
        """(n_rows,) whether the episode has a row so many later."""
        later = np.append(self._episodes[delay:], np.full(min(delay, len(self._episodes)), -1))
        return later == self._episodes


def standard(values: Floats) -> Floats:
    """Each column with mean 0 and variance 1; empty cells, and constant columns, are 0."""
    known, centred = ~np.isnan(values), np.nan_to_num(values)
    means = centred.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = (centred - means) * known
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-12 * np.abs(means), spread, np.inf)


def _explained(design: Floats, targets: Floats) -> Floats:
    """R² of each column of ``targets``; 0 for a constant one."""
    design, targets = standard(design), standard(targets)
    return np.mean((design @ np.linalg.lstsq(design, targets)[0]) ** 2, axis=0)


def partial_share(
    target: Floats, known: Floats, more: Floats, rows: Bools, sure: float = _SURE
) -> float:
    """The partial R² of ``more`` on these rows, if an F test is sure of it; otherwise 0."""
    if rows.sum() < _FEW_ROWS:
        return 0.0
    designs = known[rows], np.hstack([known, more])[rows]
    few, many = (int(np.linalg.matrix_rank(standard(d))) if d.size else 0 for d in designs)
    before, after = (1 - _explained(design, target[rows, None])[0] for design in designs)
    freedom = rows.sum() - many - 1
    if freedom < _FEW_ROWS / 2 or many == few or before < 1e-9:
        return 0.0
    ratio = (before - after) / (many - few) / (max(after, 1e-15) / freedom)
    return float(1 - after / before) if fdtrc(many - few, freedom, ratio) < sure else 0.0

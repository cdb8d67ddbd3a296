"""Compare two actions by logged outcomes alone, among the logged steps most like the present.

No network's estimate enters the figures. The networks have only said which features matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from abc_control.common.constants import BEARS
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.windows import Readings
from abc_control.method.estimate import Estimate, around
from abc_control.method.search import Search
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS, _MOST_FEATURES = 50_000, 16
_SHARE_NEAR, _LEAST_NEAR, _MOST_NEAR = 0.1, 30, 400
_MOST_STEPS = 12
_LEAST_EPISODES = 5  # on each side of an interval
_LEAST_REACH = 0.25  # standard deviations within which a continuous action counts as the same


@dataclass(frozen=True)
class Group:
    """The similar logged steps that took one action.

    Attributes:
        action: That action; of continuous ones, their mean.
        mean: Their mean logged outcome; None if there are none.
    """

    action: Any
    n_rows: int
    n_episodes: int
    mean: float | None


@dataclass(frozen=True)
class LoggedOutcomes:
    """What followed the advice and another action, among the logged steps most like the present.

    It is a plain comparison, so whatever else differs between the two groups is in it too.

    Attributes:
        n_similar: How many steps were looked at.
        advice: Those that took the advice.
        other: Those that took the usual action or, if that is the advice, the best alternative.
        n_steps: An outcome sums the rewards of this many steps; None if of all that followed.
        difference: The first mean less the second; None if a group is empty.
        verdict: "agrees" if its interval lies above zero, "disagrees" if below, or "too noisy".
    """

    n_similar: int
    advice: Group
    other: Group
    n_steps: int | None
    difference: Estimate | None
    verdict: Literal["agrees", "disagrees", "too noisy"]


class Neighbours:
    """An even sample of the rows whose outcome is known, placed by the features that matter.

    Args:
        rows: Those that may be cited, ascending.
        weights: How much each counts.
    """

    def __init__(self, search: Search, bearing: Floats, rows: Ints, weights: Floats) -> None:
        self._search, data, encoder = search, search.data, search.encoder
        self._n_steps = _horizon(data)
        outcomes = _outcomes(search, rows, self._n_steps)
        known = ~np.isnan(outcomes)
        self._rows, self._outcomes, self._weights = rows[known], outcomes[known], weights[known]
        self._units = data.clusters_of(self._rows)
        if data.n_episodes < 4 * _LEAST_EPISODES and self._n_steps is not None:
            self._units = self._rows // (4 * self._n_steps)  # stretches stand in for episodes
        features = np.argsort(-bearing[:-2], kind="stable")[:_MOST_FEATURES]
        self._features = features[bearing[features] >= min(BEARS, bearing[:-2].max(initial=0))]
        self._sizes = np.sqrt(bearing.clip(BEARS, 1) * (bearing >= BEARS / 2) + 1e-6)
        self._columns = data.observations[self._rows][:, self._features].T.copy()
        self._steps = self._rows - data.starts[data.episodes_of(self._rows)]
        before = np.where(self._steps[:, None] > 0, data.actions[self._rows - 1], np.nan)
        self._before = self._action_inputs(before) if encoder.history > 1 else None

    def compare(
        self, present: Readings, skip: Ints, advice: Floats, other: Floats
    ) -> LoggedOutcomes:
        """At a single history, which may not cite the (2,) range of rows."""
        near = self._nearest(present, skip)
        sides = [near[side] for side in self._sides(near, advice, other)]
        groups = [self._group(*pair) for pair in zip(sides, (advice, other), strict=True)]
        difference = self._difference(*sides) if all(map(len, sides)) else None
        verdict: Any = "too noisy"
        if difference and difference.low is not None and difference.high is not None:
            verdict = (
                "agrees" if difference.low > 0 else "disagrees" if difference.high < 0 else verdict
            )
        return LoggedOutcomes(len(near), groups[0], groups[1], self._n_steps, difference, verdict)

    def _nearest(self, present: Readings, skip: Ints) -> Ints:
        """Another label, or a gap on one side, counts as two standard deviations or as one."""
        encoder, distances = self._search.encoder, np.zeros(len(self._rows))
        for j, column in zip(self._features.tolist(), self._columns, strict=True):
            if not np.isnan(now := present.presents[0, j]):
                numeric = encoder.scaler.schema.features[j].labels is None
                gaps = (
                    (column - now) / encoder.scaler.scale[j] if numeric else 2.0 * (column != now)
                )
                distances += np.square(
                    self._sizes[j] * np.nan_to_num(gaps, nan=1.0).clip(-1e6, 1e6)
                )
        if self._before is not None:
            gaps = self._before - self._action_inputs(present.taken)
            distances += self._sizes[-2] ** 2 * np.sum(gaps * gaps, axis=1)
        if encoder.last_step:
            gaps = (self._steps - present.steps[0]) / (self._steps.std() or 1.0)
            distances += np.square(self._sizes[-1] * gaps)
        free = np.flatnonzero((self._rows < skip[0]) | (self._rows >= skip[1]))
        k = int(np.clip(_SHARE_NEAR * len(free), _LEAST_NEAR, _MOST_NEAR))
        if len(free) <= k:
            return free
        return free[distances[free] <= np.partition(distances[free], k - 1)[k - 1]]

    def _action_inputs(self, actions: Floats) -> Floats:
        """Of many labels, the code stands in for the flags, which would fill the memory."""
        scaler = self._search.encoder.scaler
        if scaler.schema.action.discrete and len(scaler.action_mean) > _MOST_FEATURES:
            return np.nan_to_num(actions, nan=-1.0)
        return scaler.actions(actions) * (1 + scaler.schema.action.discrete)

    def _sides(self, near: Ints, advice: Floats, other: Floats) -> list[Any]:
        """A continuous action counts for the nearer of the two, if it is as near as they are."""
        data, scale = self._search.data, self._search.encoder.scaler.action_scale
        taken = data.actions[self._rows[near]]
        if data.schema.action.discrete:
            return [taken[:, 0] == action[0] for action in (advice, other)]

        def apart(first: Floats, second: Floats) -> Floats:
            return np.sqrt(np.mean(np.square((first - second) / scale), axis=-1))

        first, second = apart(taken, advice), apart(taken, other)
        reach = max(float(apart(advice, other)), _LEAST_REACH)
        return [(first < second) & (first <= reach), (second < first) & (second <= reach)]

    def _group(self, side: Ints, action: Floats) -> Group:
        data, rows, mean = self._search.data, self._rows[side], None
        if len(side):
            mean = float(np.average(self._outcomes[side], weights=self._weights[side]))
            action = action if data.schema.action.discrete else data.actions[rows].mean(axis=0)
        n_episodes = len(np.unique(data.episodes_of(rows)))
        return Group(data.schema.action.decode(action), len(rows), n_episodes, mean)

    def _difference(self, first: Ints, second: Ints) -> Estimate:
        """With errors clustered by episode, and one more episode of the log's own spread a side.

        Without that, a few equal outcomes would look certain.
        """
        units, means, parts, unseen = self._units[np.append(first, second)], [], [], 0.0
        counts = [len(np.unique(self._units[side])) for side in (first, second)]
        for sign, side, count in zip((1, -1), (first, second), counts, strict=True):
            shares = self._weights[side] / self._weights[side].sum()
            means.append(float(shares @ self._outcomes[side]))
            parts.append(sign * shares * (self._outcomes[side] - means[-1]))
            unseen += self._variance / count**2
        value = means[0] - means[1]
        if min(counts) < _LEAST_EPISODES:
            return Estimate(value, None, None)
        sums = np.bincount(np.unique(units, return_inverse=True)[1], np.concatenate(parts))
        reach = float(stdtrit(min(counts) - 1, 0.975) * np.sqrt(sums @ sums + unseen))
        return around(value, reach)

    @cached_property
    def _variance(self) -> float:
        return float(self._outcomes.var())


def sample_of(members: Ints) -> Ints:
    """Ascending: at most so many of the rows in cases, by a fixed draw."""
    if len(members) > _MOST_ROWS:
        members = members[np.random.default_rng(0).choice(len(members), _MOST_ROWS, replace=False)]
    return np.sort(members)


def _outcomes(search: Search, rows: Ints, n_steps: int | None) -> Floats:
    """The rewards of so many steps from each row; NaN if one is unknown, or was not recorded."""
    data = search.data
    assert data.rewards is not None
    episodes, sums = data.episodes_of(rows), np.zeros(len(rows))
    stops = data.starts[episodes + 1]
    if n_steps is None:
        sums = search.to_end[rows]
        return np.where(data.terminal[episodes] | (sums != 0), sums, np.nan)
    for step in range(n_steps):
        at = np.minimum(rows + step, stops - 1)
        paid = (
            data.rewards[at]
            if data.unpaid is None
            else np.where(data.unpaid[at], np.nan, data.rewards[at])
        )
        sums += np.where(rows + step < stops, paid, np.where(data.terminal[episodes], 0, np.nan))
    return sums


def _horizon(data: Dataset) -> int | None:
    """None where only an episode's end is paid. Far later rewards would drown the action's."""
    assert data.rewards is not None
    lengths, ends = np.diff(data.starts), data.starts[1:] - 1
    paid_at_ends = np.count_nonzero(
        data.rewards[np.union1d(ends, (ends - 1)[~data.acted[ends] & (lengths > 1)])]
    )
    if paid_at_ends == np.count_nonzero(data.rewards):
        return None
    return int(np.clip(np.ceil(np.median(lengths) / 3), 1, _MOST_STEPS))

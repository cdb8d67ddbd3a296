"""The feasible set: which actions some limits leave at each history, and the nearest of those."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed, quoted
from abc_control.common.text import show, show_action
from abc_control.corpus.action_limits import Limits
from abc_control.corpus.labels import decoded, label_key
from abc_control.corpus.log import Log
from abc_control.corpus.readers.cells import expressions
from abc_control.corpus.readers.cells.names import name_key
from abc_control.solvers.arrays import Bools, Floats, Ints

Likelihoods = Callable[[Ints, Floats], Floats]
"""Of each owner's action, under usual practice."""
_FIRM = 1e6  # the cost of breaking a bound or a condition; no sum of the others comes near it
_GRID = 17  # points of an action's range that are tried, where a condition forbids a candidate
_MOST_TRIED = 200_000  # at once


class Constraints:
    """Limits, checked against a log's columns.

    Attributes:
        low, high, max_change, max_departure: (n_columns,) infinite where there is none.
        look_back: How many steps it reads, with the present.
        counts_changes: Whether it limits how fast or how often the action changes.
    """

    def __init__(self, limits: Limits, data: Log) -> None:
        self.limits, self.schema, self.space = limits, data.schema, data.schema.action
        self.look_back = limits.min_hold + 1
        self._labels = [_column(cells) for cells in self.space.labels_by_column]
        self.low, self.high = self._by_column("low", -np.inf), self._by_column("high", np.inf)
        self.max_change = self._by_column("max_change", np.inf)
        if limits.max_departure is not None and self.space.discrete:
            raise InputError("max_departure needs continuous actions. For labels, use forbid.")
        self.max_departure = self._by_column("max_departure", np.inf)
        self.counts_changes = limits.min_hold > 1 or bool(np.isfinite(self.max_change).any())
        if (self.low > self.high).any():
            raise InputError("a low limit is above its high one, which leaves no action.")
        self.span = np.clip(data.action_range, self.low, self.high)
        self.marks = [mark for condition in limits.forbid for mark in self._checked(condition)]
        self.describe(data)  # which tries each condition

    def describe(self, log: Log) -> list[str]:
        """Each limit in words."""
        first = np.zeros(1, np.int64)
        found = [words for words, _ in self.at(log, first).broken(first, log.actions[:1])]
        return found + self.departures_beyond(np.full(self.space.width, np.inf))

    def near(self, actions: Floats, usual: Floats) -> Floats:
        """Each action, moved to within ``max_departure`` of the usual one beside it."""
        if self.limits.max_departure is None:
            return actions
        return actions.clip(usual - self.max_departure, usual + self.max_departure)

    def departures_beyond(self, departure: Floats) -> list[str]:
        """In words, the limits that a (width,) departure from usual practice passes."""
        return [
            f"{show(name)} within {show_action(most)} of usual practice"
            for name, size, most in zip(
                self.space.columns, departure, self.max_departure, strict=False
            )
            if abs(size) > most * (1 + 1e-9)
        ]

    def at(self, log: Log, rows: Ints, paced: bool = False) -> Feasible:
        """At these rows of a log. To judge a controller by another's log, they are ``paced``."""
        steps = log.whole_steps[rows]  # the actuator stays where it was through an outage
        found = self._after(log.observations[rows], log.observations, log.actions, rows - 1, steps)
        return self._paced(found, log, steps) if paced else found

    def after(self, log: Log, rows: Ints) -> Feasible:
        """One step later, for values. Without a final observation, the last one stands in."""
        ends = log.last[rows]
        present = log.observations[rows + ~ends]
        if log.final_observations is not None:
            final = log.final_observations[log.episodes[rows]]
            present = np.where(ends[:, None] & ~np.isnan(final), final, present)
        steps = log.steps[rows] + 1
        found = self._after(present, log.observations, log.actions, rows, steps)
        return self._paced(found, log, steps)

    def of(self, observations: Floats, actions: Floats, steps: Ints | int) -> Feasible:
        """At the ends of (n, length, ...) stored histories, which have these step numbers."""
        recent = slice(None), slice(-self.look_back, None)
        n, length = actions[recent].shape[:2]
        seen, taken = (  # what the histories leave out is unknown
            np.hstack([np.full((n, self.look_back - length, part.shape[2]), np.nan), part[recent]])
            for part in (observations, actions)
        )
        rows, steps = self.look_back * np.arange(1, n + 1) - 2, np.broadcast_to(steps, n)
        return self._after(seen[:, -1], np.vstack(list(seen)), np.vstack(list(taken)), rows, steps)

    def barred(self, log: Log) -> Bools:
        """(n_rows,) whether the next row's logged action is unlike any that the limits allow.

        A near one may stand for it. A value that never followed the log would have to learn a slow
        response one step at a time.
        """
        rows, found = np.flatnonzero(~log.last & np.roll(log.acted, -1)), np.zeros(len(log), bool)
        for part in np.array_split(rows, len(rows) * (self.space.n_labels or 1) // _MOST_TRIED + 1):
            taken = log.actions[part + 1]
            allowed = self.after(log, part).nearest(np.arange(len(part)), taken)
            found[part] = ~self.space.agree(log.actions, allowed, taken)
        return found

    def columns(self, actions: Floats) -> list[NDArray[Any]]:
        """Stored actions, a column at a time: as numbers, or as text. Empty where unknown."""
        if not self.space.discrete:
            return list(actions.T)
        return [cells[np.nan_to_num(actions[:, 0], nan=-1).astype(int)] for cells in self._labels]

    def _after(
        self, present: Floats, observations: Floats, actions: Floats, rows: Ints, steps: Ints
    ) -> Feasible:
        lags, first = np.arange(self.limits.min_hold), steps[:, None] == 0
        before, previous = (np.where(first, np.nan, part[rows]) for part in (observations, actions))
        same = (actions[(rows[:, None] - lags).clip(0)] == previous[:, None]).all(axis=2)
        free = (same & (lags < steps[:, None])).all(axis=1) | (self.limits.min_hold == 1)
        return Feasible(self, present, before, previous, first[:, 0], ~(free | first[:, 0]))

    def _paced(self, found: Feasible, log: Log, steps: Ints) -> Feasible:
        """Where a log switches oftener than it may, its own count would hold an action for ever.

        The controller would be free once in ``min_hold`` steps.
        """
        if self.limits.min_hold == 1 or log.typical_hold >= self.limits.min_hold:
            return found
        return replace(found, holding=found.holding & (steps % self.limits.min_hold > 0))

    def _by_column(self, name: str, none: float) -> Floats:
        given, keys = getattr(self.limits, name), list(map(name_key, self.space.columns))
        if not isinstance(given, Mapping):
            given = {} if given is None else dict.fromkeys(self.space.columns, given)
        found = np.full(len(keys), none)
        for column, number in given.items():
            if name_key(column) not in keys:
                raise InputError(
                    f"{name} names {quoted(column)}, but the action's columns are "
                    f"{listed(self.space.columns)}."
                )
            if self._labels and self._labels[keys.index(name_key(column))].dtype == object:
                raise InputError(f"{name} needs numbers, but {quoted(column)} is text. Use forbid.")
            found[keys.index(name_key(column))] = number
        return found

    def _checked(self, condition: str) -> list[float]:
        """Refuse a condition that could never do what was meant, and return its numbers."""
        labels = {name_key(f.name): f.labels or () for f in self.schema.features}
        texts: list[Any] = [cells[:-1] for cells in self._labels] or [()] * self.space.width
        acts = dict(zip(map(name_key, self.space.columns), texts, strict=True))
        names, problem = expressions.column_names(condition), None
        known = {label_key(a) for name in names for a in (labels | acts).get(name_key(name), ())}
        constants = expressions.constants(condition)
        if unknown := [name for name in names if name_key(name) not in labels | acts]:
            columns = [*(f.name for f in self.schema.features), *self.space.columns]
            problem = f"{quoted(unknown[0])} is not one of {listed(columns, 30)}"
        elif names != expressions.column_names(condition, present=True):
            problem = "the next step is not known at a decision"
        elif acts.keys().isdisjoint(map(name_key, names)):
            problem = f"it must also say which {listed(self.space.columns)} is forbidden"
        elif odd := [c for c in constants if isinstance(c, str) and label_key(c) not in known]:
            problem = f"{quoted(odd[0])} is no label of its columns"
        if problem:
            raise InputError(f"the limit {quoted(condition)} cannot be used: {problem}.")
        return [sign * c for c in constants if not isinstance(c, str) for sign in (1, -1)]


def _column(labels: tuple[Any, ...]) -> NDArray[Any]:
    """An action column's labels, and then an empty cell for code -1."""
    if any(isinstance(label, str) for label in labels):
        return np.array([*map(str, labels), None], object)
    return np.array([*labels, np.nan], float)


@dataclass(frozen=True, eq=False)
class Feasible:
    """The limits at some histories. Methods take ``actions[i]`` for the history ``owners[i]``.

    Attributes:
        present, before: (n, n_features) the last two observations.
        previous: (n, width) the action between them; NaN if there is none, or it is unknown.
        first: (n,) whether the episode begins here.
        holding: (n,) whether that action is not known to have lasted ``min_hold`` steps.
        offered: (n, width) the fallback that came with these histories, in place of the model's.
    """

    constraints: Constraints
    present: Floats
    before: Floats
    previous: Floats
    first: Bools
    holding: Bools
    offered: Floats | None = None

    def broken(self, owners: Ints, actions: Floats) -> list[tuple[str, Floats]]:
        """Each limit in words, and what it costs each action: 0 if it is met."""
        rules, found = self.constraints, []
        earlier = rules.columns(self.previous[owners])
        for j, cells in enumerate(rules.columns(actions)):
            name, most = show(rules.space.columns[j]), rules.max_change[j]
            if (low := rules.low[j]) > -np.inf:
                found.append((f"{name} at least {show_action(low)}", _FIRM * (cells < low)))
            if (high := rules.high[j]) < np.inf:
                found.append((f"{name} at most {show_action(high)}", _FIRM * (cells > high)))
            if most < np.inf:
                # Labels such as 0.1 and 0.4 are 0.3 apart, although their floats are not.
                excess = np.abs(cells - earlier[j]) - most * (1 + 1e-9 * rules.space.discrete)
                excess = np.where(self.first[owners], 0.0, np.nan_to_num(excess, nan=1.0))
                costs = np.where(excess > 0, 2 - 1 / (1 + np.log1p(excess.clip(0))), 0.0)
                found.append((f"{name} changes by at most {show_action(most)}", costs))
        if (least := rules.limits.min_hold) > 1:
            switches = self.holding[owners] & (actions != self.previous[owners]).any(axis=1)
            found.append((f"an action lasts {counted(least, 'step')}", 1.0 * switches))
        following = np.append(len(owners) + np.arange(len(owners)), np.full(len(owners), -1))
        for condition in rules.limits.forbid:
            cells_of = partial(self._cells, owners, actions)
            met = expressions.evaluate_numbers(condition, cells_of, following, condition=True)
            found.append((f"never {show(condition)}", _FIRM * (met[len(owners) :] != 0)))
        return found

    def broken_by(self, action: Floats, owner: int = 0) -> tuple[str, ...]:
        """The limits that a (width,) action breaks at one history."""
        found = self.broken(np.array([owner]), action[None])
        return tuple(words for words, costs in found if costs[0] > 0)

    def why_stuck(self, owner: int, best: Floats) -> str:
        """In words, given the action that costs least at that history."""
        if self.costs(np.array([owner]), best[None])[0] >= _FIRM:
            remedy = "Loosen the bounds or the conditions; an empty cell meets any condition."
        elif np.isnan(self.previous[owner]).any():
            remedy = "The last action is not known. Give it, or set give_way in the limits."
        else:
            remedy = "To let the limits on change yield to the others, set give_way in the limits."
        action, broken = self.constraints.space.decode(best), self.broken_by(best, owner)
        return (
            f"no action meets every limit. The best, {show_action(action)}, breaks: "
            f"{'; '.join(broken)}. {remedy}"
        )

    def costs(self, owners: Ints, actions: Floats) -> Floats:
        return sum((cost for _, cost in self.broken(owners, actions)), np.zeros(len(owners)))

    def least(self, owners: Ints, costs: Floats) -> Floats:
        """(n,) the least cost among each history's actions."""
        least = np.full(len(self.first), np.inf)
        np.minimum.at(least, owners, costs)
        return least

    def stuck(self, least: Floats) -> Bools:
        """Whether such a cost leaves no decision."""
        return least >= _FIRM if self.constraints.limits.give_way else least > 0

    def nearest(
        self, owners: Ints, actions: Floats, likelihoods: Likelihoods | None = None
    ) -> Floats:
        """Move each action to the nearest that costs least; a discrete one, to the likeliest."""
        if not self.constraints.space.discrete:
            moved = actions.clip(self._box[0][owners], self._box[1][owners])
            odd = np.flatnonzero(self.costs(owners, moved) > 0)
            size = 2 * (actions.shape[1] + 1) * (_GRID + len(self.constraints.marks))
            for part in np.array_split(odd, len(odd) * size // _MOST_TRIED + 1) * bool(len(odd)):
                moved[part] = self._searched(owners[part], actions[part])
            return moved
        n, n_labels = len(self.first), self.constraints.space.n_labels
        every, codes = np.divmod(np.arange(n * n_labels), n_labels)
        options = every, codes[:, None].astype(float)
        costs = self.costs(*options).reshape(n, n_labels)
        allowed = costs == costs.min(axis=1, keepdims=True)
        odds = 1.0 if likelihoods is None else likelihoods(*options).reshape(n, n_labels)
        best = np.where(allowed, odds, -1).argmax(axis=1)
        stays = allowed[owners, actions[:, 0].astype(int)]
        return np.where(stays[:, None], actions, best[owners, None])

    @cached_property
    def _box(self) -> Floats:
        """(2, n, width) the least and the greatest continuous action. The bounds come first."""
        rules, previous = self.constraints, self.previous
        reach = np.where(self.holding[:, None], 0.0, rules.max_change)
        ends = np.array([previous - reach, previous + reach])
        with np.errstate(invalid="ignore"):
            while (beyond := np.abs(ends - previous) > reach).any():  # by rounding
                ends = np.where(beyond, np.nextafter(ends, previous), ends)
        free = np.array([-np.inf, np.inf])[:, None, None]
        return np.where(np.isnan(ends), free, ends).clip(rules.low, rules.high)

    def _searched(self, owners: Ints, actions: Floats) -> Floats:
        """Set one component, or all, to each point of a grid and each number in the conditions."""
        rules, (n, width) = self.constraints, actions.shape
        masks = np.unique(np.vstack([np.eye(width, dtype=bool), np.ones(width, bool)]), axis=0)
        bounds = np.broadcast_to(np.array([rules.low, rules.high])[:, None], (2, n, width))
        tried = []
        for low, high in (self._box[:, owners], bounds):
            start, stop = rules.span[:, None].clip(low, high)
            marks = np.broadcast_to(
                np.reshape(rules.marks, (-1, 1, 1)), (len(rules.marks), n, width)
            )
            points = np.vstack([np.linspace(start, stop, _GRID), marks, actions[None]])
            points = np.where(masks[:, None, None], points, actions).reshape(-1, n, width)
            tried.append(points.clip(low, high))
        points = np.vstack(tried)
        costs = self.costs(np.tile(owners, len(points)), points.reshape(-1, width))
        gaps = np.sum(((points - actions) / (np.ptp(rules.span, axis=0) + 1e-12)) ** 2, axis=2)
        return points[np.lexsort((gaps, costs.reshape(-1, n)), axis=0)[0], np.arange(n)]

    def _cells(self, owners: Ints, actions: Floats, name: str) -> NDArray[Any]:
        """A column on the row before each action, and then on each one's own."""
        rules, key = self.constraints, name_key(name)
        for j, feature in enumerate(rules.schema.features):
            if name_key(feature.name) == key:
                cells = np.append(self.before[owners, j], self.present[owners, j])
                return decoded(cells, feature.labels)
        j = list(map(name_key, rules.space.columns)).index(key)
        return rules.columns(np.vstack([self.previous[owners], actions]))[j]

"""Features of a history and an action, on which an evaluation fits linear regressions.

The fit's networks supply what they learned: their last hidden layers, the belief, and usual
practice. Radial basis functions add what they missed. Running means of the episode stand for what
a window forgets. Without those, the last dose is the best sign of who the patient is, and changing
it seems to change the patient.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.encoder.model import Encoder
from abc_control.encoder.practice import DiscretePractice
from abc_control.estimation.steps import Steps
from abc_control.solvers.arrays import Bools, Floats, Ints

_SAMPLE = 2000  # rows that fix the scalings and the centres
_N_AXES = 64
_CLIP = 6.0  # standard deviations
_RAREST = 0.02  # a smaller probability would let a few rows decide


class Maps:
    """Scalings, projections and kernels. Each is fitted to the first array given under its name."""

    def __init__(self) -> None:
        self._fitted: dict[tuple[str, str], Any] = {}

    def standard(self, name: str, values: Floats) -> Floats:
        """Each column that varies, with variance 1."""
        mean, scale = self._once(name, "standard", lambda: (values.mean(0), values.std(0)))
        varies = scale > 1e-9 * np.abs(mean)
        return ((values - mean)[:, varies] / scale[varies]).clip(-_CLIP, _CLIP)

    def unit(self, name: str, values: Floats) -> Floats:
        """Centred, with a total variance of 1."""
        mean, total = self._once(name, "unit", lambda: (values.mean(0), values.var(0).sum()))
        return ((values - mean) / max(np.sqrt(total), 1e-9)).clip(-_CLIP, _CLIP)

    def leading(self, name: str, values: Floats, most: int = _N_AXES) -> Floats:
        """The leading principal components, if there are more columns than that."""
        if values.shape[1] <= most:
            return values

        def axes() -> tuple[Floats, Floats]:
            some = values[:: len(values) // 1000 + 1]
            return some.mean(0), np.linalg.svd(some - some.mean(0), full_matrices=False)[2][:most].T

        mean, matrix = self._once(name, "leading", axes)
        return (values - mean) @ matrix

    def radial(self, name: str, parts: list[Floats], n_centres: int) -> Floats:
        """Nyström features of a Gaussian kernel that is as wide as the points are spread."""
        points = self.unit(name, np.hstack(parts))

        def kernel(a: Floats, b: Floats) -> Floats:
            return np.exp(a @ b.T - (np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1)) / 2)

        def whitened() -> tuple[Floats, Floats]:
            centres = np.random.default_rng(0).permutation(points)[:n_centres]
            sizes, axes = np.linalg.eigh(kernel(centres, centres))
            kept = sizes > 1e-6 * sizes[-1]
            return centres, axes[:, kept] / np.sqrt(sizes[kept])

        centres, matrix = self._once(name, "radial", whitened)
        return kernel(points, centres) @ matrix

    def _once(self, name: str, kind: str, fit: Callable[[], Any]) -> Any:
        if (name, kind) not in self._fitted:
            self._fitted[name, kind] = fit()
        return self._fitted[name, kind]


class Basis:
    """Maps steps to features. A feature's size sets how little the ridge penalty holds it back."""

    def __init__(self, encoder: Encoder, steps: Steps, discount: float, subgroups: Bools) -> None:
        """Each of the (n_units, k) subgroups may have its own outcomes, habits and effects."""
        log, self._subgroups = steps.log, subgroups
        self._encoder, self._steps, self._discount, self._maps = encoder, steps, discount, Maps()
        self._windows = encoder.windows(log.observations, log.actions, log.steps)
        self(np.random.default_rng(0).permutation(len(steps.rows))[:_SAMPLE])

    def __call__(self, at: Ints, other: Floats | None = None) -> tuple[Floats, Floats]:
        """(len(at), n_features) for these steps: with the logged action, and with the advice.

        Args:
            other: (len(at), width) actions to put in place of the logged ones.
        """
        encoder, maps, log = self._encoder, self._maps, self._steps.log
        rows, owners = self._steps.rows[at], np.tile(np.arange(len(at)), 2)
        windows, advice = self._windows.at(rows), self._steps.advice[at]
        actions = np.vstack([log.actions[rows] if other is None else other, advice])
        inputs = maps.leading("inputs", self._windows.inputs[rows])[owners]
        beliefs = encoder.beliefs_with(windows, owners, actions)
        scaled = maps.leading("actions", encoder.scaler.actions(actions)[:, :-1])
        advised = scaled[len(at) :][owners]
        if log.schema.action.discrete:
            near, curve = 1.0 * (actions == advice[owners]), np.empty((len(owners), 0))
        else:
            curve = np.sum((scaled - advised) ** 2, axis=1, keepdims=True)
            near = np.exp(-curve / (0.5 * self._typical_gap))

        situation, alike = [encoder.beliefs(windows)[owners]], list[Floats]()
        hidden = maps.leading("hidden", encoder.hidden(windows, owners, actions), 112)
        parts = [np.full((len(owners), 1), 10.0), 4 * maps.unit("hidden", hidden)]
        if isinstance(encoder, CohortEncoder):
            practice, expected = encoder.practice(windows), encoder.expected(windows)[owners, None]
            situation += [expected, maps.leading("usual", practice.mean)[owners]]
            alike.append(0.5 * maps.unit("expected", expected))
            if isinstance(practice, DiscretePractice):
                chances = practice.probabilities(np.nan_to_num(advice).clip(0))[owners, None]
                parts.append(maps.standard("inverse", near / np.maximum(chances, _RAREST)))

        core = maps.leading("core", maps.standard("core", np.hstack([*situation, advised])), 12)
        departure = np.hstack([1 - near, maps.leading("departure", scaled - advised, 3), curve])
        crossed = (departure[:, :, None] * core[:, None]).reshape(len(owners), -1)
        state = [inputs, *situation]
        alike += [maps.unit("beliefs", beliefs), 0.5 * maps.unit("actions", scaled)]
        alike.append(0.5 * maps.unit("inputs", inputs))
        times = self._steps.times[at][owners, None]
        if sequential := len(self._ahead) > 1:
            means, recent = (part[owners] for part in self._past(rows))
            state += [means, recent]
        state = [maps.leading("state", maps.standard("state", np.hstack(state)))]
        linear = 0.5 * np.hstack([*state, maps.standard("beliefs", beliefs), scaled, near])
        parts += [linear, 0.5 * departure, 0.25 * crossed]
        if sequential:
            ahead = self._ahead[times]
            left = ahead / max(self._ahead.max(), 1e-9)
            clock = [ahead, self._discount**times, ahead == 0, np.exp(-ahead / 3)]
            clock += [times == 0, np.exp(-times / 3)]
            who = [maps.unit("means", means), 0.3 * maps.unit("inputs", inputs)]
            who.append(0.4 * maps.unit("age", np.hstack([left, 1 / (1 + times)])))
            alike += [0.3 * who[0], 0.3 * maps.unit("left", left)]
            parts += [3 * maps.standard("clock", np.hstack(clock)), linear * (2 * left - 1)]
            parts.append(10 * maps.radial("who", who, 100))
        if self._subgroups.size:
            remaining = 5 * (1 + self._ahead[times]) / (1 + self._ahead.mean())
            own = np.hstack([remaining, departure, scaled[:, :8]])
            members = self._subgroups[self._steps.units[at][owners], :, None]
            parts.append(2 * (members * own[:, None]).reshape(len(owners), -1))
        features = np.hstack([*parts, 3 * maps.radial("alike", alike, 200)])
        return features[: len(at)], features[len(at) :]

    def _past(self, rows: Ints) -> tuple[Floats, Floats]:
        """The episode's mean input and reward so far; and its last step, and the action before."""
        log, scaler = self._steps.log, self._encoder.scaler
        seen, totals = self._totals
        first, steps = log.starts[log.episodes[rows]], log.steps[rows, None]
        sums = totals[rows] - totals[first]
        sums[:, :-1] += seen[rows, :-1]  # the present reading is known, but not its reward
        recent = [seen[rows - 1] * (steps > 0)]
        for lag in (1, 2):
            taken = scaler.actions(log.actions[(rows - lag).clip(0)])[:, :-1]
            recent.append(self._maps.leading("actions", taken) * (steps >= lag))
        return sums / (steps + 1), np.hstack(recent)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        """Each row's inputs and standardised reward, and their sums over all rows before it."""
        rewards = self._steps.log.rewards
        assert rewards is not None
        inputs = self._maps.leading("inputs", self._windows.inputs).clip(-_CLIP, _CLIP)
        seen = np.column_stack([inputs, (rewards - rewards.mean()) / (rewards.std() or 1.0)])
        return seen, np.cumsum(seen, axis=0) - seen

    @cached_property
    def _ahead(self) -> Floats:
        """At each time, the discounted number of steps that the average episode has still to go."""
        running = np.bincount(self._steps.times)
        ahead = np.zeros(len(running))
        for time in reversed(range(len(running) - 1)):
            ahead[time] = self._discount * running[time + 1] / running[time] * (1 + ahead[time + 1])
        return ahead

    @cached_property
    def _typical_gap(self) -> float:
        """The mean squared distance of a standardised continuous action from the advice."""
        steps, scaled = self._steps, self._encoder.scaler.actions
        gaps = scaled(steps.log.actions[steps.rows]) - scaled(steps.advice)
        return max(float(np.mean(np.sum(gaps**2, axis=1))), 1e-9)

"""Replay a log's episodes under other actions, each with its own luck.

A step's luck is what the model could not predict of it: each number's error, where each code fell
among its predicted chances, and which readings were missing. Meals, weather and setpoints then
recur as they did, the logged actions give back the log, and two policies share their luck.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from abc_control.common.constants import HARM_MISS, NOISY_STEP
from abc_control.corpus.dataset import Dataset
from abc_control.method.harms import amounts_of
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.memory import tensor
from abc_control.world.model import World
from abc_control.world.networks import paying
from abc_control.world.transitions import Transitions

_CHUNK = 512  # rows of each fold


class State(NamedTuple):
    """Some episodes under way, in four equal runs: one for each member of the model.

    Attributes:
        histories: (n, size) as a ``Memory`` holds them.
        steps: (n,) their step numbers.
        rows: (n,) the logged rows whose luck comes next.
        seen, taken: (n, look_back, ...) the latest stored observations and actions, for whatever
            reads those. The present has no action yet.
    """

    histories: Tensor
    steps: Ints
    rows: Ints
    seen: Floats
    taken: Floats

    def at(self, places: Ints) -> State:
        histories = self.histories.detach().index_select(0, torch.from_numpy(places))
        recent = self.seen[places], self.taken[places]
        return State(histories, self.steps[places], self.rows[places], *recent)

    @staticmethod
    def joined(states: list[State]) -> State:
        histories, *parts = zip(*states, strict=True)
        return State(torch.cat(histories), *map(np.concatenate, parts))


class Replay:
    """A log as a world model sees it.

    Args:
        folds: (n_rows,) the member that replays each row: one that never trained on it.
        look_back: How many stored steps a ``State`` holds.

    Attributes:
        errors: (n_rows, n_numbers) of the next numbers' inputs; NaN where they are not logged.
    """

    def __init__(self, world: World, log: Dataset, folds: Ints, look_back: int = 0) -> None:
        self.world, self.log, self.folds, self.look_back = world, log, folds, look_back
        self.networks, self.memory = world.networks, world.networks.memory
        self.after, self.histories = Transitions.of(log), self.memory.read(log, np.arange(len(log)))
        layout, stored, rng = world.networks.layout, self.after.following, np.random.default_rng(0)
        following = layout.scaler.observations(stored)
        self._following = tensor(following)
        changes, chances, self._paid = self._predicted()
        self.errors = (following - self.histories[:, : following.shape[1]].numpy())[
            :, layout.columns
        ]
        self.errors = np.where(np.isnan(stored[:, layout.numbers]), np.nan, self.errors - changes)
        levels = layout.levels_in(stored)[..., None]
        own, up_to = (
            np.take_along_axis(p, levels, 2)[..., 0] for p in (chances, chances.cumsum(2))
        )
        self._draws = tensor(up_to - own * rng.uniform(0.01, 0.99, own.shape))
        self._luck = tensor(np.nan_to_num(self.errors))
        self._levels, self._columns = tensor(layout.level_inputs()), tensor(layout.columns)
        self._bounds = tensor(layout.bounds)
        self._fixed = torch.from_numpy(~layout.changing[layout.scaler.sources])
        moves = layout.inputs_of(np.flatnonzero(world.movable))
        self._simulated = torch.from_numpy(moves & ~np.isnan(stored)[:, layout.scaler.sources])
        self._lenders = self._lent(rng)
        self._successors = np.where(
            self.after.final, self._strangers(np.arange(len(log)), rng), np.arange(1, len(log) + 1)
        )

    def redrawn(self, rng: np.random.Generator) -> Replay:
        """The same, with the codes drawn afresh."""
        other = copy.copy(self)
        other._draws = tensor(rng.random(self._draws.shape))
        return other

    def without_luck(self, rng: np.random.Generator) -> Replay:
        """:meth:`redrawn`, where numbers go as they are predicted."""
        other = self.redrawn(rng)
        other._luck = torch.zeros_like(self._luck)
        return other

    def _strangers(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """For each row, any other of its fold whose next observation is logged."""
        found, onward = rows.copy(), self.after.onward
        for member in range(N_MEMBERS):
            spare, mine = (
                np.flatnonzero(onward & (self.folds == member)),
                self.folds[rows] == member,
            )
            found[mine] = rng.choice(spare if len(spare) else np.flatnonzero(onward), mine.sum())
        return found

    def parts(self, rows: Ints, size: int = _CHUNK) -> list[tuple[Ints, Bools]]:
        """These rows in equal runs by fold, of at most that size, and which are not padding."""
        runs = [rows[self.folds[rows] == member] for member in range(N_MEMBERS)]
        longest = max(map(len, runs))
        padded = np.array([np.resize(run if len(run) else rows, longest) for run in runs])
        real = np.array([np.arange(longest) < len(run) for run in runs])
        cuts = (slice(start, start + size) for start in range(0, longest, size))
        return [(padded[:, at].ravel(), real[:, at].ravel()) for at in cuts]

    def start(self, rows: Ints) -> State:
        """At rows in equal runs by fold, with their logged histories."""
        lags, steps = np.arange(self.look_back)[::-1], self.log.steps[rows]
        absent, at = (lags > steps[:, None])[..., None], (rows[:, None] - lags).clip(0)
        seen = np.where(absent, np.nan, self.log.observations[at])
        taken = np.where(absent | (lags == 0)[:, None], np.nan, self.log.actions[at])
        return State(self.histories[rows], steps, rows, seen, taken)

    def step(self, state: State, actions: Tensor, stored: Floats | None = None) -> State:
        """Where (n, n_action_inputs) scaled actions lead, unless the episodes end.

        Gradients flow through the numbers.

        Args:
            stored: The same actions, if the caller has them unrounded.
        """
        networks, rows = self.networks, self._lenders[state.rows]
        inputs, at = torch.cat([state.histories, actions], 1), torch.from_numpy(rows)
        present = state.histories[:, : self.memory.n_inputs]
        numbers = present.index_select(1, self._columns) + networks.next_changes(inputs)
        numbers = (numbers + self._luck[at]).clamp(*self._bounds)
        simulated, levels = torch.zeros_like(present), torch.zeros(len(rows), 0, dtype=torch.int64)
        if networks.codes is not None:
            below = networks.next_levels(inputs.detach()).cumsum(2) < self._draws[at, :, None]
            levels = below[..., :-1].sum(2)
            chosen = torch.nn.functional.one_hot(levels, below.shape[2])
            simulated = chosen.flatten(1).float() @ self._levels
        simulated = simulated.index_copy(1, self._columns, numbers)
        following = torch.where(self._simulated[at], simulated, self._following[at])
        following = torch.where(self._fixed, present, following)
        histories = self.memory.after(state.histories, actions, following, state.steps + 1)
        seen, taken = state.seen, state.taken
        if self.look_back:
            seen, taken = np.roll(seen, -1, 1), taken.copy()
            seen[:, -1] = self._stored(rows, state.seen[:, -1], numbers, levels)
            taken[:, -1] = self.memory.stored(actions) if stored is None else stored
            taken = np.hstack([taken[:, 1:], state.taken[:, -1:]])
        return State(histories, state.steps + 1, self._successors[rows], seen, taken)

    def outcomes(self, states: list[State], actions: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Of the steps between some states, each (n, n_steps).

        Returns:
            The mean rewards less the charges at the edges and any priced harms, and the chances of
            going on.
        """
        rewards, going = self._mean(self.networks.rewards.__call__, states, actions)
        following = torch.stack([state.histories for state in states[1:]], 1)
        rewards = rewards - going * self.world.edges.charges(following)
        if self.world.prices is not None:
            rewards = rewards - self.harms(states, actions) @ tensor(self.world.prices)
        return rewards, going

    def harms(self, states: list[State], actions: list[Tensor], every: bool = False) -> Tensor:
        """(n, n_steps, n_harms) their means at those steps; with ``every``, for each member."""
        harms = self.networks.harms
        assert harms is not None
        predict = harms.by_all if every else harms.by_own
        return self._mean(predict, states, actions)[0]

    def logged_harms(self) -> Floats:
        """(n_rows, n_members, n_harms) what each member predicts of the log's own steps."""
        harms, after = self.networks.harms, self.after
        assert harms is not None
        step = self.memory, self.histories, self.memory.actions(self.log.actions)
        ends = torch.from_numpy(after.ends[:, None])
        inputs = torch.where(ends, paying(*step, None), paying(*step, self._following))
        with torch.no_grad():
            found = torch.cat([harms.by_all(part) for part in inputs.split(_CHUNK)])
        return found.numpy() * after.settled(self.log)[:, None, None]

    def reproduces_harms(self) -> bool:
        """Whether it expects about as much of each harm on the log's own steps as they had."""
        shares = self.logged_harms().mean(axis=1).sum(axis=0) / amounts_of(self.log).sum(axis=0)
        return bool(np.all((shares > 1 / HARM_MISS) & (shares < HARM_MISS)))

    def _mean(
        self, predict: Callable[[Tensor], Tensor], states: list[State], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Of a figure that depends on whether each step is the last; and the chance that not."""
        networks, memory = self.networks, self.memory
        histories, taken = torch.stack([s.histories for s in states], 1), torch.stack(actions, 1)
        step = histories[:, :-1].flatten(0, 1), taken.flatten(0, 1)
        following = histories[:, 1:, : memory.n_inputs].flatten(0, 1)
        found, going = predict(paying(memory, *step, following)), networks.going(torch.cat(step, 1))
        if networks.ends is not None:
            shaped = going.view(-1, *[1] * (found.dim() - 1))
            found = torch.lerp(predict(paying(memory, *step, None)), found, shaped)
        return found.unflatten(0, taken.shape[:2]), going.view(taken.shape[:2])

    def lacks_luck(self) -> bool:
        """Whether the readings that actions move, and the rewards, are nearly free of noise.

        The model's errors are then its own faults, such as a wall that it has missed. They do not
        carry over to another course, as luck does, and a planner makes use of them.
        """
        layout, rows = self.networks.layout, np.flatnonzero(self.after.onward)
        changes = (self.after.following - self.log.observations) / layout.scaler.scale
        moved = self.world.movable[layout.numbers]
        readings = _unexplained(
            self.errors[rows][:, moved], changes[rows][:, layout.numbers[moved]]
        )
        rewards = self.after.rewards[rows, None]
        paid = _unexplained(rewards - self._paid[rows, None], rewards)
        return bool(
            len(readings) and np.median(readings) < NOISY_STEP and (paid < NOISY_STEP).all()
        )

    def logged_charges(self) -> Floats:
        """(n_rows,) what the log's own steps are charged at the edges."""
        return self.world.edges.charges(self._following).numpy() * self.after.onward

    def _lent(self, rng: np.random.Generator) -> Ints:
        """(n_rows,) where the log has no luck for a step, that of another row takes over."""
        rows = np.arange(len(self.log))
        return np.where(self.after.onward, rows, self._strangers(rows, rng))

    def _stored(self, rows: Ints, present: Floats, numbers: Tensor, levels: Tensor) -> Floats:
        """The next observations of :meth:`step`, in the log's own terms."""
        layout, logged = self.networks.layout, self.after.following[rows]
        simulated, scaler, at = logged.copy(), layout.scaler, layout.numbers
        simulated[:, at] = scaler.mean[at] + scaler.scale[at] * numbers.detach().numpy()
        simulated[:, layout.codes] = layout.levels[np.arange(len(layout.codes)), levels.numpy()]
        following = np.where(
            self.world.movable & np.isfinite(logged + simulated), simulated, logged
        )
        return np.where(layout.changing, following, present)

    @torch.no_grad()
    def _predicted(self) -> tuple[Floats, Floats, Floats]:
        """Each row's changes, chances and reward, after its logged action."""
        layout, n_rows = self.networks.layout, len(self.log)
        changes = np.empty((n_rows, len(layout.numbers)))
        chances = np.empty((n_rows, *layout.levels.shape))
        rewards = np.empty(n_rows)
        for rows, real in self.parts(np.arange(n_rows)):
            actions = self.memory.actions(self.log.actions[rows])
            inputs = torch.cat([self.histories[rows], actions], 1)
            changes[rows[real]] = self.networks.next_changes(inputs).numpy()[real]
            chances[rows[real]] = self.networks.next_levels(inputs).numpy()[real]
            step = paying(self.memory, self.histories[rows], actions, self._following[rows])
            rewards[rows[real]] = self.networks.rewards(step).numpy()[real]
        return changes, chances, rewards


def _unexplained(errors: Floats, values: Floats) -> Floats:
    """Each column's typical error, over its typical deviation. One without any is left out."""
    errors, values = np.ma.masked_invalid(errors), np.ma.masked_invalid(values)
    typical = np.ma.median(np.abs(values - np.ma.median(values, axis=0)), axis=0)
    return (np.ma.median(np.abs(errors), axis=0) / np.ma.masked_less(typical, 1e-6)).compressed()

"""Roll a controller out in a simulator, to see what follows its own actions and others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.progress import Progress, progress_bar
from abc_control.forecast.controllers import Subject
from abc_control.forecast.settings import Settings
from abc_control.forecast.simulator import World
from abc_control.forecast.situations import Outcomes, Returns, Situations
from abc_control.solvers.arrays import Bools, Floats, Ints

_MOST_STEPS = 1000  # of one episode, since a simulator may never end it
_IN_STEP = 1024
_EXPLORED = 0.4  # exploratory rollouts for each of the controller's own steps


@dataclass(frozen=True, eq=False)
class Runner:
    """A controller in a simulator. Its situations keep ``length`` steps."""

    world: World
    subject: Subject
    returns: Returns
    length: int

    def episodes(
        self, traces: Sequence[Any], n_steps: int, rng: np.random.Generator, bar: Any = None
    ) -> Outcomes:
        """Run episodes on the traces in turn: one on each, then more until ``n_steps``.

        A step is left out if its return would reach past a time limit.
        """
        parts: list[Outcomes] = []
        order, n_run, n_wanted = rng.permutation(len(traces)), 0, len(traces)
        while n_run < n_wanted:
            groups = order[np.arange(n_run, min(n_wanted, n_run + _IN_STEP)) % len(traces)]
            parts.append(self._wave(traces, groups, rng, bar))
            n_run, n_kept = n_run + len(groups), sum(map(len, parts))
            if n_kept == 0:
                raise InputError(
                    f"every episode was cut off within the horizon of {self.returns.horizon} "
                    "steps. Shorten the horizon, or lengthen the episodes."
                )
            n_wanted = max(len(traces), -(-n_steps * n_run // n_kept))
        return Outcomes.join(parts)

    def follow(self, situations: Situations, actions: Floats) -> tuple[Floats, Bools]:
        """Take the actions, then let the controller carry on.

        Returns:
            The (n, n_components) returns, and whether each was seen in full.
        """
        n, returns = len(actions), self.returns
        sums, alive = np.zeros((n, len(returns.names))), np.arange(n)
        lengths, ended = np.zeros(n, np.int64), np.zeros(n, bool)
        for lag in range(returns.horizon):
            taken = self.subject.act(situations) if lag else actions
            later, amounts, ended[alive], going = self.world.step(situations, taken)
            sums[alive] += returns.discount**lag * amounts
            lengths[alive] = lag + 1
            alive, situations = alive[going], later[going]
            if len(alive) == 0:
                break
        return returns.completed(sums, lengths, ended), ended | (lengths == returns.horizon)

    def explore(self, own: Outcomes, rng: np.random.Generator, bar: Any = None) -> Outcomes:
        """Go back to those situations, on their true traces, and begin with another action."""
        parts = []
        for start in range(0, len(own), _IN_STEP):
            some = own[start : start + _IN_STEP]
            actions = self.world.other_actions(some.actions, rng)
            returns, full = self.follow(some.situations, actions)
            parts.append(Outcomes(some.situations, actions, returns, some.groups)[full])
            if bar is not None:
                bar.update(len(some))
        return Outcomes.join(parts)

    def _wave(
        self, traces: Sequence[Any], groups: Ints, rng: np.random.Generator, bar: Any
    ) -> Outcomes:
        situations = self.world.start([traces[i] for i in groups], self.length, rng)
        alive, ended = np.arange(len(groups)), np.zeros(len(groups), bool)
        steps: list[Outcomes] = []
        while len(alive) and len(steps) < _MOST_STEPS:
            actions = self.subject.act(situations)
            later, amounts, ended[alive], going = self.world.step(situations, actions)
            steps.append(Outcomes(situations, actions, amounts, alive))
            if bar is not None:
                bar.update(min(len(alive), bar.total - bar.n))
            alive, situations = alive[going], later[going]
        rows = Outcomes.join(steps)
        rows = rows[np.argsort(rows.groups, kind="stable")]
        left = np.bincount(rows.groups)[rows.groups] - rows.situations.steps
        returns, full = self.returns.along(rows.returns, left, ended[rows.groups])
        return Outcomes(rows.situations, rows.actions, returns, groups[rows.groups])[full]


@dataclass(frozen=True, eq=False)
class Simulated:
    """The rollouts that predictors are trained and calibrated on, each made when first needed.

    Attributes:
        training: Positions among the simulator's traces.
        held_out: The traces that only calibrate.
    """

    runner: Runner
    training: Ints
    held_out: Sequence[Any]
    settings: Settings
    progress: Progress = False

    @cached_property
    def own(self) -> Outcomes:
        """The controller's own steps on the training traces."""
        traces = [self.runner.world.traces[i] for i in self.training]
        with progress_bar("rolling out", self.settings.n_steps, self.progress) as bar:
            return self.runner.episodes(traces, self.settings.n_steps, self._rng(1), bar)

    @cached_property
    def exploratory(self) -> Outcomes:
        rng = self._rng(2)
        starts = self.own.sample(round(_EXPLORED * len(self.own)) + 1, rng)
        with progress_bar("trying other actions", len(starts), self.progress) as bar:
            return self.runner.explore(starts, rng, bar)

    @cached_property
    def checks(self) -> tuple[Outcomes, Outcomes]:
        """The outcomes of chosen and of other actions on the held-out traces."""
        rng, n = self._rng(3), self.settings.n_calibration
        chosen = self.runner.episodes(self.held_out, 4 * n, rng).sample(n, rng)
        return chosen, self.runner.explore(chosen, rng)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream])

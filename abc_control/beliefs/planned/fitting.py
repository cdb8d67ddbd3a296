"""Plan in a world model, value the logged rows by rollouts, and teach an encoder those values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from abc_control.beliefs.cohorts import training
from abc_control.beliefs.planned.courses import Courses, courses_of
from abc_control.beliefs.planned.effect import effect_of
from abc_control.beliefs.planned.encoder import KIND, PlannedEncoder, PlannedPractice
from abc_control.beliefs.planned.planner import ContinuousPlanner, DiscretePlanner, Planner
from abc_control.common.constants import LIGHT_LASSO
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.torch_tools import one_thread
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.model import TEACHER, World
from abc_control.world.replay import Replay

_EXPECTED_ROUNDS, _ADVANTAGE_ROUNDS = 2, 5
_MOST_DRAWS, _MOST_REDRAWN = 16, 40_000  # for one row, and for all


class Plan(NamedTuple):
    """What is kept of a world model and its planner.

    Attributes:
        rows: Those of the log that were rolled out.
        folds, values: Theirs. A value is the return after the logged action, less that after the
            usual one.
        effect: The result of the test of effect.
        harms: (n_rows, 2, n_harms) like the values, and the totals after the usual action.
        courses: What the model foresees of some of the log's rows.
    """

    encoder: PlannedEncoder
    rows: Ints
    folds: Ints
    values: Floats
    effect: float
    harms: Floats
    courses: Courses


def fit_plan(log: Dataset, config: Config, progress: Progress, world: World | None) -> Plan:
    """With a world that has prices, the values are net of the harms."""
    world = world or World.fit(log, config, TEACHER, progress)
    with one_thread(config.device):
        run = _Run(log, world, config)
        run.planner.train(progress)
        values, harms = run.value_rows(progress)
        effect, courses = effect_of(run.planner), courses_of(run.planner, run.encoder)
    encoder = replace(run.encoder, weights=training.in_rewards(run.encoder.weights, world.unit))
    return Plan(
        encoder, world.rows[run.rows], run.folds, values * world.unit, effect, harms, courses
    )


class _Run(training.Training[PlannedEncoder]):
    def __init__(self, log: Dataset, world: World, config: Config) -> None:
        memory = world.networks.memory
        weights = training.first_weights(log) | {
            "coded": memory.coded.astype(float),
            "cuts": memory.cuts,
        }
        weights["last_step"] = np.array([float(memory.last_step)])
        encoder = PlannedEncoder(KIND, memory.history, memory.scaler, weights)
        super().__init__(encoder, world.data, world.folds, config)
        self.learn_transition(world.data)
        self.inputs = encoder.inputs(self.windows)
        kind = DiscretePlanner if log.schema.action.discrete else ContinuousPlanner
        self.planner: Planner = kind(world, self.learn_practice(self.inputs), config)

    def value_rows(self, progress: Progress) -> tuple[Floats, Floats]:
        """Roll each row out, and train the networks that place it. Returns a ``Plan``'s figures."""
        planner = self.planner
        if isinstance(planner, ContinuousPlanner):
            self.learn(planner.actor.weights("planner"))
        practice = self.encoder.practice(self.windows)
        tried = [practice.usual, self.actions]
        if isinstance(practice, PlannedPractice):
            tried.append(practice.planned)
        returns = self._returns(planner.replay, np.arange(len(self.rows)), tried, progress)
        harms, prices = self._harms(tried[:2]), planner.replay.world.prices
        self._learn_expected(returns[:, 0] + (0.0 if prices is None else harms[:, 0] @ prices))
        gains = returns[:, 1:] - returns[:, :1]
        if planner.replay.networks.codes is not None:
            gains = self._steadied(gains, tried)
        if isinstance(planner, DiscretePlanner):
            self.learn(planner.actor.weights("advantage", planner.unit))
        else:
            self._learn_advantage(tried, gains)
        return gains[:, 0], np.stack([harms[:, 1] - harms[:, 0], harms[:, 0]], axis=1)

    def _harms(self, tried: list[Floats]) -> Floats:
        """(n_rows, len(tried), n_harms) after each action, and then the planner's."""
        replay = self.planner.replay
        found = np.zeros((len(self.rows), len(tried), len(replay.log.schema.harms)))
        for rows, real in replay.parts(self.rows, 256) if found.size else ():
            at = np.searchsorted(self.rows, rows)
            first = torch.stack([replay.memory.actions(actions[at]) for actions in tried], 1)
            found[at[real]] = self.planner.harms(replay, replay.start(rows), first).numpy()[real]
        return found

    def _steadied(self, gains: Floats, tried: list[Floats]) -> Floats:
        """Average in rollouts with the codes drawn afresh. A code that flips swamps any effect."""
        departs = np.flatnonzero(np.any(np.array(tried[1:]) != tried[0], axis=(0, 2)))
        n_draws, totals = min(_MOST_REDRAWN // max(len(departs), 1), _MOST_DRAWS), gains.copy()
        for _ in range(n_draws * bool(len(departs))):
            replay = self.planner.replay.redrawn(self.planner.rng)
            returns = self._returns(replay, departs, tried, False)[departs]
            totals[departs] += returns[:, 1:] - returns[:, :1]
        return totals / (1 + n_draws)

    def _returns(
        self, replay: Replay, some: Ints, tried: list[Floats], progress: Progress
    ) -> Floats:
        """(n_rows, len(tried)) at some rows: after each action, and then the planner's."""
        found, parts = np.zeros((len(self.rows), len(tried))), replay.parts(self.rows[some], 256)
        with progress_bar("valuing by rollouts", len(parts), progress) as bar:
            for rows, real in parts:
                at = np.searchsorted(self.rows, rows)
                first = torch.stack([replay.memory.actions(actions[at]) for actions in tried], 1)
                found[at[real]] = self.planner.returns(replay, replay.start(rows), first).numpy()[
                    real
                ]
                bar.update()
        return found

    def _learn_expected(self, returns: Floats) -> None:
        fitting = self.fitting(self.inputs, 1, LIGHT_LASSO)
        centre, scale, ones = returns.mean(), returns.std() or 1.0, np.ones((len(returns), 1))
        wanted = (returns[None] - centre) / scale
        fitting.regress("planned return", wanted, ones, _EXPECTED_ROUNDS * self.round)
        self.learn(fitting.network.weights("expected", scale, centre))

    def _learn_advantage(self, tried: list[Floats], gains: Floats) -> None:
        """Of continuous actions: at the logged ones, and at the planner's."""
        (usual, *others), scale = tried, gains.std() or 1.0
        owners = np.tile(np.arange(len(usual)), len(others))
        inputs, factors = self.encoder.action_inputs(self.windows, owners, np.vstack(others), usual)
        penalised = np.full(inputs.shape[1], LIGHT_LASSO)
        penalised[self.inputs.shape[1] :] = 0.0  # the action is always wanted
        fitting = self.fitting(inputs, factors.shape[1], penalised, folds=self.folds[owners])
        wanted = gains.T.reshape(1, -1) / scale
        fitting.regress("planned advantage", wanted, factors, _ADVANTAGE_ROUNDS * self.round)
        self.learn(fitting.network.weights("advantage", scale))

"""Improve on usual practice inside a world model.

An actor reads what the controller will read, and a critic all that the model remembers. A
continuous actor follows the gradient of its rollouts. A discrete one learns each action's value
from rollouts that begin with it and share their luck.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from abc_control.common.constants import LEAST_SPREAD, PLANNER_REACH, PLAUSIBLE
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.feasible import Constraints, Likelihoods
from abc_control.encoder.descent import Adam
from abc_control.encoder.ensemble import Ensemble, mixture_of
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.influence import Influence
from abc_control.world.memory import tensor
from abc_control.world.model import World
from abc_control.world.replay import Replay, State

_BATCH = 32  # episodes of each fold
_DEPTH = 24  # steps
_HIDDEN = 64
_DECAY = 0.95  # λ of the critic's targets
_LASSO, _HEAVY_LASSO = 1e-4, 3e-3  # the second, on features that the world model has no use for
_GOES_ON = 0.6  # the chance that a rollout carries on from the last, and not from a logged row
_CRITIC_BATCH, _ACTOR_BATCH = 768, 512
_MOST_GRADIENT = 0.5
_MOST_TRIED, _TRIALS_A_RUN = 8, 16  # discrete actions at one history, and in a round
_KEPT_LESSONS = 8  # rounds
_N_LESSON_UPDATES = 16


class _Rollout(NamedTuple):
    """(n, depth) rewards and discounts, and the states before and after each step."""

    states: list[State]
    rewards: Tensor
    discounts: Tensor


class Planner(ABC):
    """It works in the world's unit of reward.

    Args:
        usual: The trained network of usual practice.

    Attributes:
        share: A round of planning stands for so many of the configured updates.
        reach: For how many steps an action's effect is rolled out, before the critic takes over.
        rate: The first learning rate.
    """

    share: ClassVar[int]
    reach: ClassVar[int]
    rate: ClassVar[float]

    def __init__(self, world: World, usual: Ensemble, config: Config) -> None:
        log, self.config, self.memory = world.data, config, world.networks.memory
        self.rules = Constraints(config.limits, log) if config.limits else None
        self.replay = Replay(world, log, world.folds, self.rules.look_back if self.rules else 0)
        self.usual, after = usual.cpu().requires_grad_(False), self.replay.after
        self.rng = np.random.default_rng(config.seed)
        self.generator = torch.Generator().manual_seed(config.seed)
        self._rows = [np.flatnonzero(log.acted & (world.folds == m)) for m in range(N_MEMBERS)]
        # Nothing is known of what lies far beyond the timeouts, so the horizon follows them.
        self.discount = min(config.discount, 1 - float(np.mean(after.final & ~after.ends)))
        horizon = 1 / (1 - self.discount + after.ends.mean())
        self._centre = float(after.rewards.mean()) * horizon
        self._scale = float(after.rewards.std() or 1.0) * horizon**0.75
        self.depth, scaler = min(_DEPTH, int(np.diff(log.starts).max())), self.memory.scaler
        rest = scaler, self.generator, _HIDDEN, 1
        self.actor = Ensemble(self.memory.n_recent, len(scaler.action_mean), *rest)
        self._critic = Ensemble(sum(self.memory.sizes), 1, *rest)
        relevant = Influence(world.networks, log, world.folds).relevant(world.movable)
        needless = self.memory.about(~relevant)[: self.memory.n_recent]
        self._lasso = tensor(np.where(needless, _HEAVY_LASSO, _LASSO))
        self._actor_steps, self._critic_steps = Adam(self.actor), Adam(self._critic)

    @abstractmethod
    def act(self, state: State) -> Tensor:
        """(n, n_action_inputs) its scaled actions, within the limits."""

    @abstractmethod
    def habit(self, state: State, rng: np.random.Generator | None = None) -> Tensor:
        """The same for each member's usual practice: its centre, or with ``rng`` a draw from it."""

    @abstractmethod
    def improve(self, state: State, rate: float) -> tuple[State, Tensor]:
        """One round of learning. Returns where its rollouts led, and their chances of that."""

    def train(self, progress: Progress) -> None:
        n_rounds, state = -(-self.config.n_updates // self.share), self._fresh(_BATCH)
        with progress_bar("planning", n_rounds, progress) as bar:
            for done in range(n_rounds):
                decay = (1 + math.cos(math.pi * done / n_rounds)) / 2
                state = self._renewed(*self.improve(state, self.rate * (0.1 + 0.9 * decay)))
                bar.update()

    @torch.no_grad()
    def returns(self, replay: Replay, state: State, first: Tensor) -> Tensor:
        """(n, k) after each of (n, k, n_action_inputs) actions and then its own, with one luck."""
        copies = state.at(np.arange(len(first)).repeat(first.shape[1]))
        states, rewards, discounts = self._roll_out(replay, copies, self.reach, first.flatten(0, 1))
        later = torch.cat([rewards[:, 1:], self._value(states[-1].histories)[:, None]], 1)
        return (rewards[:, 0] + (discounts.cumprod(1) * later).sum(1)).view(first.shape[:2])

    @torch.no_grad()
    def harms(self, replay: Replay, state: State, first: Tensor) -> Tensor:
        """(n, k, n_harms) their discounted totals after the same, for as long as any rollout."""
        copies = state.at(np.arange(len(first)).repeat(first.shape[1]))
        states, actions = self.path(replay, copies, self.depth, first.flatten(0, 1))
        discounts = self.discount * replay.outcomes(states, actions)[1]
        reached = torch.cat([torch.ones(len(discounts), 1), discounts[:, :-1]], 1).cumprod(1)
        totals = (reached[..., None] * replay.harms(states, actions)).sum(1)
        return totals.unflatten(0, first.shape[:2])

    def path(
        self,
        replay: Replay,
        state: State,
        depth: int,
        first: Tensor | None = None,
        usual: bool = False,
    ) -> tuple[list[State], list[Tensor]]:
        """The states and actions after any ``first`` action, under its own or the usual ones."""
        states, actions = [state], []
        for step in range(min(depth, self.depth)):
            if step or first is None:
                actions.append(self.habit(states[-1]) if usual else self.act(states[-1]))
            else:
                actions.append(first)
            states.append(replay.step(states[-1], actions[-1]))
        return states, actions

    def _inputs(self, state: State) -> Tensor:
        return state.histories[:, : self.memory.n_recent]

    def _practice(self, state: State) -> Tensor:
        """(n_members, n / n_members, ...) each run's outputs, by the member that never saw it."""
        return self.usual(self._inputs(state).unflatten(0, (N_MEMBERS, -1)))

    def _allowed(self, state: State, wanted: Tensor, order: Likelihoods | None = None) -> Tensor:
        """The nearest actions within the limits. A held one's gradient goes to its first step."""
        if self.rules is None:
            return wanted
        feasible = self.rules.of(state.seen, state.taken, state.steps)
        moved = feasible.nearest(np.arange(len(wanted)), self.memory.stored(wanted), order)
        if self.memory.history > 1:
            held = torch.from_numpy(feasible.holding[:, None])
            wanted = torch.where(held, self.memory.last_actions(state.histories), wanted)
        return self.memory.actions(moved) + (wanted - wanted.detach())

    def _fresh(self, n: int) -> State:
        """At so many logged rows of each fold."""
        return self.replay.start(np.concatenate([self.rng.choice(rows, n) for rows in self._rows]))

    def _renewed(self, state: State, chances: Tensor) -> State:
        """Some episodes go on, and the others start again from logged rows."""
        n = len(chances)
        restarts = self.rng.random(n) >= _GOES_ON * chances.numpy()
        return State.joined([state, self._fresh(n // N_MEMBERS)]).at(np.arange(n) + n * restarts)

    def _value(self, histories: Tensor) -> Tensor:
        return self._centre + self._scale * self._critic(histories[None])[0, :, 0]

    def _roll_out(
        self, replay: Replay, state: State, depth: int, first: Tensor | None = None
    ) -> _Rollout:
        states, actions = self.path(replay, state, depth, first)
        rewards, going = replay.outcomes(states, actions)
        return _Rollout(states, rewards, self.discount * going)

    def _explore(self, state: State) -> tuple[list[State], Tensor, Tensor]:
        """A rollout's states, the (n, depth) λ-returns from each, and the chances of each."""
        states, rewards, discounts = self._roll_out(self.replay, state, self.depth)
        values = self._value(torch.cat([one.histories for one in states])).chunk(len(states))
        returns = [values[-1]]
        for reward, discount, value in reversed(
            [*zip(rewards.T, discounts.T, values[1:], strict=True)]
        ):
            returns.append(torch.addcmul(reward, discount, torch.lerp(value, returns[-1], _DECAY)))
        chances = torch.cat([torch.ones(len(rewards), 1), discounts.detach()], 1).cumprod(1)
        return states, torch.stack(returns[:0:-1], 1), chances

    def _criticise(
        self, states: list[State], returns: Tensor, chances: Tensor, n_updates: int, rate: float
    ) -> None:
        histories = torch.cat([one.histories.detach() for one in states[:-1]])
        wanted, weights = returns.detach().T.flatten(), chances[:, :-1].T.flatten()
        order = np.resize(self.rng.permutation(len(wanted)), (n_updates, _CRITIC_BATCH))
        for part in torch.from_numpy(order):
            errors = (self._value(histories[part]) - wanted[part]) / self._scale
            self._critic_steps.step((weights[part] * errors**2).mean(), rate)


class ContinuousPlanner(Planner):
    """Its actor says how far to go from usual practice's mean, as ``PlannedPractice`` reads."""

    share, reach, rate = 30, 12, 4e-3

    def __init__(self, world: World, usual: Ensemble, config: Config) -> None:
        super().__init__(world, usual, config)
        self._bounds = self.memory.actions(np.array(world.data.action_range))

    def act(self, state: State) -> Tensor:
        (mean, spread), plans = self._moments(state), self.actor(self._inputs(state)[None])[0]
        reach = PLANNER_REACH * (spread**2 + LEAST_SPREAD**2).sqrt()
        wanted = torch.addcmul(mean, reach, plans.tanh())
        if self.rules is not None and np.isfinite(self.rules.max_departure).any():
            most = tensor(self.rules.max_departure / self.memory.scaler.action_scale)
            wanted = wanted.clamp(mean - most, mean + most)
        return self._allowed(state, wanted.clamp(*self._bounds))

    def habit(self, state: State, rng: np.random.Generator | None = None) -> Tensor:
        if rng is None:
            return self._moments(state)[0].clamp(*self._bounds)
        logits, means, spreads = (p.flatten(0, 1) for p in mixture_of(self._practice(state)))
        picks = np.arange(len(means)), _drawn(logits[..., 0], rng)
        noise = torch.from_numpy(rng.standard_normal(means[picks].shape, np.float32))
        return (means[picks] + spreads[picks].exp() * noise).clamp(*self._bounds)

    def improve(self, state: State, rate: float) -> tuple[State, Tensor]:
        states, returns, chances = self._explore(state)
        loss = (
            self.actor.input_norms()[0] @ self._lasso
            - (chances[:, :-1] * returns).mean() / self._scale
        )
        self._actor_steps.step(loss, rate, _MOST_GRADIENT)
        self._criticise(states, returns, chances, 4, rate)
        return states[-1], chances[:, -1]

    def _moments(self, state: State) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of usual practice."""
        logits, means, spreads = mixture_of(self._practice(state))
        shares = logits.softmax(2)
        mean = (shares * means).sum(2, keepdim=True)
        with torch.no_grad():
            variance = (shares * ((2 * spreads).exp() + (means - mean) ** 2)).sum(2)
        return mean.flatten(0, 2), variance.sqrt().flatten(0, 1)


class DiscretePlanner(Planner):
    """Its actor gives each action's value, in ``unit``, up to a constant for each history."""

    share, reach, rate = 100, 6, 7e-3

    def __init__(self, world: World, usual: Ensemble, config: Config) -> None:
        super().__init__(world, usual, config)
        codes = np.arange(world.data.schema.action.n_labels, dtype=float)
        self._actions, self.unit = self.memory.actions(codes[:, None]), 0.0
        self._lessons: deque[tuple[Tensor, ...]] = deque(maxlen=_KEPT_LESSONS)

    @torch.no_grad()
    def act(self, state: State) -> Tensor:
        values = self.actor(self._inputs(state)[None])[0]
        values = values.masked_fill(~self._plausible(state), -math.inf)

        def order(owners: Ints, actions: Floats) -> Floats:
            return values.softmax(1).numpy()[owners, actions[:, 0].astype(int)]

        return self._allowed(state, self._actions[values.argmax(1)], order)

    def habit(self, state: State, rng: np.random.Generator | None = None) -> Tensor:
        logits = self._practice(state).flatten(0, 1)
        return self._actions[logits.argmax(1) if rng is None else _drawn(logits, rng)]

    def improve(self, state: State, rate: float) -> tuple[State, Tensor]:
        with torch.no_grad():
            states, returns, chances = self._explore(state)
        self._criticise(states, returns, chances, 12, rate)
        self._lessons.append(self._lesson(states, chances))
        inputs, tried, values, counts = map(torch.cat, zip(*self._lessons, strict=True))
        for part in self.rng.integers(len(inputs), size=(_N_LESSON_UPDATES, _ACTOR_BATCH)):
            errors = self.actor(inputs[part][None])[0].gather(1, tried[part]) - values[part]
            loss = _centred(errors, counts[part]).square().mean()
            self._actor_steps.step(loss + self.actor.input_norms()[0] @ self._lasso, rate)
        return states[-1], chances[:, -1]

    def _lesson(self, states: list[State], chances: Tensor) -> tuple[Tensor, ...]:
        """Try the plausible actions at logged rows, and where a rollout has led."""
        k, n = min(len(self._actions), _MOST_TRIED), len(chances)
        runs = np.arange(n).repeat(_TRIALS_A_RUN // k)
        steps = self.rng.integers(self.depth // 2 + 1, size=len(runs))
        here = self._renewed(State.joined(states).at(n * steps + runs), chances[runs, steps])
        plausible = self._plausible(here)
        tried = (plausible + torch.rand(plausible.shape, generator=self.generator)).topk(k).indices
        counts = plausible.gather(1, tried).float()
        values = _centred(self.returns(self.replay, here, self._actions[tried]), counts)
        self.unit = self.unit or float(values.std()) or 1.0
        return self._inputs(here), tried, values / self.unit, counts

    @torch.no_grad()
    def _plausible(self, state: State) -> Tensor:
        logits = self._practice(state).flatten(0, 1)
        return logits - logits.amax(1, keepdim=True) >= math.log(PLAUSIBLE)


def _drawn(logits: Tensor, rng: np.random.Generator) -> Ints:
    return (logits.numpy() + rng.gumbel(size=logits.shape)).argmax(axis=1)


def _centred(values: Tensor, counts: Tensor) -> Tensor:
    """Less each row's mean. Only differences between a history's actions matter."""
    return counts * (values - (values * counts).sum(1, keepdim=True) / counts.sum(1, keepdim=True))

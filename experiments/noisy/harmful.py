"""Tasks in which the rewarding action also does harm, and whose best trade-off is known.

In each, the best rule within a limit acts on who gains most for their harm. It has one parameter,
which is set by bisection in the simulator itself.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import methodcaller
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from abc_control.corpus.dataset import Dataset
from abc_control.experiments.noisy.simulation import Rule, Simulation
from abc_control.solvers.arrays import Floats

HARM = "harm"


class Harmful(Simulation):
    """Its log has a column for the harm, besides the reward.

    Attributes:
        limit: On the harm's rate; None for the log's own.
        harms: (n, step) what happened, or its chance if ``exact``.
    """

    limit: ClassVar[float | None] = None
    harms: Floats

    def at_price(self, price: float) -> Floats:
        """(n,) the best actions, if each harm costs this much."""
        raise NotImplementedError

    def suffer(self, chances: Floats) -> None:
        happened = self.rng.random(self.n) < chances
        earlier = self.harms if self.step else np.empty((self.n, 0))
        self.harms = np.column_stack([earlier, chances if self.exact else happened])

    @classmethod
    def table(cls, n_episodes: int, seed: int) -> pd.DataFrame:
        world, rewards = cls(n_episodes, np.random.default_rng([seed, 1])), []
        while world.running:
            rewards.append(world.advance(world.habit()))
        episodes, steps = np.divmod(np.arange(n_episodes * cls.horizon), cls.horizon)
        table = pd.DataFrame(world.seen[episodes, steps]).add_prefix("x")
        actions = world.taken.ravel().astype(int if cls.discrete else float)
        return table.assign(
            episode=episodes,
            action=actions,
            reward=np.column_stack(rewards).ravel(),
            harm=world.harms.ravel(),
            terminal=(steps == 0) & (cls.horizon == 1),
        )

    @classmethod
    def log(cls, n_episodes: int, seed: int) -> Dataset:
        table = cls.table(n_episodes, seed)
        features = [name for name in table if name.startswith("x")]
        return Dataset.read(table, features=features, harms={HARM: HARM})


class Drug(Harmful):
    """A drug helps some and harms others. Staff give it oftener to the frail."""

    n_logged, n_tested = 10_000, 10_000

    def start(self) -> None:
        self.people = self.rng.normal(size=(self.n, 6))

    def observe(self) -> Floats:
        return self.people

    def effects(self, doses: Floats) -> tuple[Floats, Floats]:
        """The mean reward, and the chance of the harm."""
        need, frailty, health = self.people.T[:3]
        risk = 0.05 + 0.5 * doses * expit(2 * frailty - 0.5)
        return health / 2 + doses * (0.8 + 0.5 * need), risk

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        means, chances = self.effects(actions)
        self.suffer(chances)
        return means + self.noise(1.0) * (not self.exact), True

    def habit(self) -> Floats:
        return 1.0 * (self.rng.random(self.n) < expit(self.people[:, 1] / 2 - 0.8))

    def at_price(self, price: float) -> Floats:
        doses = np.array([0.0, 1.0]) if self.discrete else np.linspace(0, 2, 41)
        nets = [np.dot([1, -price], self.effects(np.full(self.n, dose))) for dose in doses]
        return doses[np.argmax(nets, axis=0)]


class Infusion(Drug):
    """The same with a continuous dose, whose benefit levels off, and a limit below the log's."""

    discrete, limit = False, 0.14

    def effects(self, doses: Floats) -> tuple[Floats, Floats]:
        need, frailty, health = self.people.T[:3]
        risk = 0.05 + 0.4 * doses.clip(0, 2) * expit(2 * frailty - 0.5)
        return health / 2 + doses * (2 + 0.8 * need) - doses**2, risk

    def habit(self) -> Floats:
        return (0.7 + 0.15 * self.people[:, 1] + self.noise(0.4)).clip(0, 2)


class Course(Harmful):
    """A drug relieves at once, and builds up. What has built up harms the frail, steps later."""

    horizon, n_logged, n_tested = 20, 600, 1500
    _KEPT = 0.6

    def start(self) -> None:
        self.frailty, self.need = self.rng.uniform(size=self.n), self.noise(1)
        self.level = self.rng.uniform(0, 1.5, self.n)

    def observe(self) -> Floats:
        return np.column_stack([self.need, self.frailty, self.level])

    def relief(self, doses: Floats) -> Floats:
        return doses * (0.8 + 0.5 * self.need)

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        self.suffer((0.03 + 0.25 * self.frailty * self.level).clip(0, 1))
        rewards = self.relief(actions) + self.noise(0.5) * (not self.exact)
        self.level = self._KEPT * self.level + actions + self.noise(0.2)
        self.need = 0.6 * self.need + self.noise(0.8)
        return rewards, False

    def habit(self) -> Floats:
        return 1.0 * (self.rng.random(self.n) < expit(self.frailty - 1))

    def at_price(self, price: float) -> Floats:
        """The harm is linear in every earlier dose, so each dose has a known cost."""
        doses = np.array([0.0, 1.0]) if self.discrete else np.linspace(0, 2, 41)
        cost = price * 0.25 * self.frailty / (1 - self._KEPT)
        return doses[np.argmax([self.relief(dose) - cost * dose for dose in doses], axis=0)]


class Titration(Course):
    """The same with a continuous dose, and a limit above the log's."""

    discrete, limit = False, 0.22

    def relief(self, doses: Floats) -> Floats:
        return doses * (2 + 0.8 * self.need) - doses**2

    def habit(self) -> Floats:
        return (0.4 + 0.2 * self.frailty + self.noise(0.35)).clip(0, 2)


class Mailing(Drug):
    """A coin decides who gets a letter, which helps some far more than others."""

    def effects(self, doses: Floats) -> tuple[Floats, Floats]:
        interest, age, wealth = self.people.T[:3]
        return wealth / 2 + doses * (0.2 + 0.4 * interest + 0.4 * (age > 0.5)), np.zeros(self.n)

    def habit(self) -> Floats:
        return self.rng.integers(2, size=self.n).astype(float)


KINDS: dict[str, type[Harmful]] = {
    "drug": Drug,
    "infusion": Infusion,
    "course": Course,
    "titration": Titration,
}


def outcomes(kind: type[Harmful], rule: Rule, seed: int, n: int | None = None) -> Floats:
    """A rule's mean return, and the rate of its harm."""
    world = kind(n or kind.n_tested, np.random.default_rng(seed), exact=True)
    return np.array([world.play(rule).mean(), world.harms.mean()])


def best_within(limit: float, played: Callable[[Rule], Floats]) -> float:
    """The greatest mean return that the limit allows."""
    low, high, best = 0.0, 32.0, -np.inf
    for _ in range(14):
        price = (low + high) / 2
        earned, rate = played(methodcaller("at_price", price))
        low, high, best = (price, high, best) if rate > limit else (low, price, earned)
    return float(best)

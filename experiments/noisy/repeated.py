"""Decisions that repeat, with noisy outcomes and a state that the log shows only in part."""

import numpy as np

from abc_control.experiments.noisy.simulation import Simulation
from abc_control.solvers.arrays import Floats


class Stock(Simulation):
    """An order takes two days. The log has the shelf and the demand forecast, not what is due."""

    discrete, horizon, n_logged, n_tested = False, 50, 400, 200

    def start(self) -> None:
        self.shelf, self.forecast = self.rng.uniform(0, 30, self.n), self.rng.uniform(6, 14, self.n)
        self.cover = self.rng.uniform(2, 6.5, self.n)  # days of demand that each manager aims for
        self.tomorrow, self.later = np.zeros(self.n), np.zeros(self.n)

    def observe(self) -> Floats:
        return np.column_stack([self.shelf, self.forecast])

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        demand = (self.forecast * (1 + self.noise(0.35))).clip(0)
        left = self.shelf + self.tomorrow - demand
        self.shelf, self.tomorrow, self.later = left.clip(0), self.later, actions.clip(0, 40)
        self.forecast = (self.forecast + self.noise(0.3)).clip(5, 15)
        return np.where(left > 0, -0.2 * left, 1.5 * left), False

    def _shortfall(self, cover: Floats | float) -> Floats:
        return cover * self.forecast - self.shelf - self.tomorrow - self.later

    def habit(self) -> Floats:
        return (self._shortfall(self.cover) + self.noise(3)).clip(0, 40)

    def reference(self) -> Floats:
        return self._shortfall(3.45).clip(0, 40)


class _Visits(Simulation):
    """Follow-up ends after 15 visits, and no column numbers them."""

    horizon, n_logged, n_tested = 15, 400, 600

    def start(self) -> None:
        self.age = np.rint(68 + self.noise(10))

    @property
    def closing(self) -> bool:
        return self.step + 1 == self.horizon


class Clinic(_Visits):
    """Action a is a dose of a + 2. A visit earns 1 if the blood level is from 2 to 3."""

    def start(self) -> None:
        super().start()
        self.sensitivity = 0.3 * np.exp(0.008 * (self.age - 68) + self.noise(0.3))
        self.level = 1 + self.noise(0.1)

    def observe(self) -> Floats:
        return np.column_stack([self.age, np.round(self.level + self.noise(0.2), 1)])

    def pull(self, actions: Floats) -> Floats:
        """What moves the level, besides the 40% of it that remains."""
        return 0.6 * (1 + self.sensitivity * (actions + 2)) + self.noise(0.2)

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        self.level = 0.4 * self.level + self.pull(actions)
        return ((self.level >= 2) & (self.level <= 3)).astype(float), self.closing

    def habit(self) -> Floats:
        """Mostly one step towards the range, and now and then one on a whim."""
        whim = self.rng.choice([-1, 0, 1], self.n, p=[0.1, 0.8, 0.1])
        if self.step == 0:
            return 3.0 + whim
        reading = self.seen[:, -1, 1]
        correction = np.select([reading < 2, reading > 3], [1, -1]) * self.rng.binomial(
            1, 0.7, self.n
        )
        return (self.taken[:, -1, 0] + correction + whim).clip(0, 7)

    def reference(self) -> Floats:
        """Estimate the patient's sensitivity from all visits so far, and aim for 2.5."""
        if self.step == 0:
            return np.full(self.n, 4.0)
        readings = self.seen[..., 1]
        responses = (readings[:, 1:] - 0.4 * readings[:, :-1]) / 0.6 - 1
        estimate = responses.sum(axis=1) / (self.taken[..., 0] + 2).sum(axis=1)
        return (np.rint(1.5 / np.maximum(estimate, 0.05)) - 2).clip(0, 7)


class InertClinic(Clinic):
    """Each patient has a level of their own, and doses are adjusted in vain."""

    def start(self) -> None:
        super().start()
        self.own = 2.5 + self.noise(0.5)
        self.level = self.own + self.noise(0.3)

    def pull(self, actions: Floats) -> Floats:
        return 0.6 * self.own + self.noise(0.3)


class InertInfusion(InertClinic):
    """The same, with a continuous dose."""

    discrete = False

    def habit(self) -> Floats:
        return (super().habit() + self.noise(0.3)).clip(0, 7)


class Randomised(_Visits):
    """A coin decides on a drug that raises anyone's chance of a good visit from 50% to 75%."""

    def observe(self) -> Floats:
        return np.column_stack([self.age, np.round(self.noise(1), 1)])

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        chance = 0.5 + actions / 4
        return chance if self.exact else self.rng.binomial(1, chance).astype(float), self.closing

    def habit(self) -> Floats:
        return self.rng.binomial(1, 0.5, self.n).astype(float)

    def reference(self) -> Floats:
        return np.ones(self.n)


class Messages(Simulation):
    """A daily prompt to walk helps on free days, the keen most of all, and tires when repeated.

    The unfit get more prompts. Six of the columns are noise.
    """

    horizon, n_logged, n_tested = 30, 400, 600

    def start(self) -> None:
        self.fitness, self.keenness, self.fatigue = self.noise(1), self.noise(1), np.zeros(self.n)

    def observe(self) -> Floats:
        self.free, self.rain = self.rng.binomial(1, 0.5, self.n), self.noise(1)
        known = self.fitness, self.keenness, self.free, self.rain, self.fatigue
        return np.column_stack([*known, self.rng.normal(size=(self.n, 6))])

    @property
    def _benefit(self) -> Floats:
        return self.free * (1 + self.keenness / 2)

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        walked = self.fitness - self.rain / 2 - 0.15 * self.fatigue + actions * self._benefit
        self.fatigue = 0.7 * self.fatigue + actions
        return walked + self.noise(1), False

    def habit(self) -> Floats:
        return self.rng.binomial(1, 1 / (1 + np.exp(self.fitness))).astype(float)

    def reference(self) -> Floats:
        return (self._benefit > 0.6).astype(float)


class Clotting(Simulation):
    """A weekly dose, to which patients differ in a sensitivity that only their response shows.

    Prescribers adjust it timidly and erratically. Four of the columns are noise.
    """

    discrete, horizon, n_logged, n_tested = False, 12, 600, 600

    def start(self) -> None:
        self.age, self.level = self.noise(1), np.ones(self.n)
        self.sensitivity = 0.3 * np.exp(0.15 * self.age + self.noise(0.3))

    def observe(self) -> Floats:
        others = self.rng.normal(size=(self.n, 4))
        return np.column_stack([self.level + self.noise(0.15), self.age, others])

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        self.level = 0.4 * self.level + 0.6 * (1 + self.sensitivity * actions) + self.noise(0.15)
        return self.noise(0.3) - np.abs(self.level - 2.5) - 0.3 * self.age, False

    def habit(self) -> Floats:
        last = self.taken[:, -1, 0] if self.step else 3.0
        return (last + 0.3 * (2.5 - self.seen[:, -1, 0]) + self.noise(0.9)).clip(0.5, 12)

    def reference(self) -> Floats:
        """Estimate the sensitivity from all weeks so far, and aim for 2.5."""
        if self.step == 0:
            return 5 * np.exp(-0.15 * self.age)
        readings = self.seen[..., 0]
        responses = (readings[:, 1:] - 0.4 * readings[:, :-1]) / 0.6 - 1
        estimate = responses.sum(axis=1) / self.taken[..., 0].sum(axis=1)
        return (1.5 / np.maximum(estimate, 0.05)).clip(0.5, 12)

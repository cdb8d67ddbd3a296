"""A simulated hospital ward where staff turn oxygen on and off. It models no real patients.

A hidden lung illness drifts hour by hour. It lowers saturation and raises the other vital signs.
Hours of low saturation worsen it. Oxygen lifts saturation but has a small cost, and it harms
patients with COPD if their saturation is already high. A stay ends in discharge or in transfer to
intensive care, or its record stops after two days.
"""

import numpy as np
import pandas as pd

from abc_control.experiments.noisy.simulation import Simulation
from abc_control.solvers.arrays import Bools, Floats

_DISCHARGE, _TRANSFER = 1.0, -5.0
_OXYGEN_COST = 0.05
_FEATURES = "age", "copd", "spo2", "resp_rate", "heart_rate", "temperature"


class Ward(Simulation):
    horizon, n_logged, n_tested = 48, 600, 1500

    def start(self) -> None:
        self.age = np.floor(self.rng.normal(68, 13, self.n).clip(25, 98))
        self.copd = self.rng.random(self.n) < 0.25
        self.illness, self.on = self.rng.uniform(0.2, 0.9, self.n), np.zeros(self.n)
        # Each team has its own trigger, and hesitates to change what is running.
        self.trigger = self.rng.normal(np.where(self.copd, 88.5, 91), 1.5)
        self.target, self.spo2 = np.where(self.copd, 89, 92), self._saturation()

    def _saturation(self) -> Floats:
        level = 98.5 - 13 * self.illness - 2.5 * self.copd + 5 * self.on
        return np.minimum(level + self.noise(0.7), 100)

    def observe(self) -> Floats:
        breaths = np.rint(13 + 16 * self.illness + self.noise(1.2))
        pulse = np.rint(70 + 42 * self.illness + self.noise(4))
        temperature = np.round(36.7 + 1.8 * self.illness + self.noise(0.2), 1)
        temperature[self.rng.random(self.n) < 0.1] = np.nan
        return np.column_stack(
            [self.age, self.copd, np.rint(self.spo2), breaths, pulse, temperature]
        )

    def respond(self, actions: Floats) -> tuple[Floats, Bools]:
        self.on = actions
        self.spo2 = self._saturation()
        shortfall = np.maximum(self.target - self.spo2, 0)
        excess = np.maximum(self.spo2 - 93, 0) * self.copd * self.on
        recovery = 0.025 - 0.0002 * (self.age - 68)
        self.illness = self.illness + (
            0.008 * shortfall + 0.005 * excess - recovery + self.noise(0.04)
        )
        well, failing = self.illness <= 0.05, self.illness >= 1.25
        rewards = -0.1 * shortfall - 0.05 * excess - _OXYGEN_COST * self.on
        return rewards + _DISCHARGE * well + _TRANSFER * failing, well | failing

    def habit(self) -> Floats:
        need = (self.trigger + 6 * self.on - self.spo2) / 1.5
        return (self.rng.random(self.n) < 0.03 + 0.94 / (1 + np.exp(-need))).astype(float)

    def reference(self) -> Floats:
        """Oxygen, if saturation without it would be under the target."""
        return (self.seen[:, -1, 2] - 5 * self.on < self.target).astype(float)


def generate_log(n_stays: int, seed: int = 0) -> pd.DataFrame:
    """Return one row per patient and hour, as staff of varying habits would record it.

    Stays are drawn one by one, so a longer log begins with the shorter one.
    """
    rng, rows = np.random.default_rng(seed), []
    for stay in range(1, n_stays + 1):
        patient = Ward(1, rng)
        while patient.running:
            hour, seen, on = patient.step, patient.seen[0, -1], patient.habit()
            reward = round(float(patient.advance(on)[0]), 2) + 0.0
            rows.append((stay, hour, *seen, "on" if on[0] else "off", reward, not patient.alive[0]))
    frame = pd.DataFrame(rows, columns=["stay", "hour", *_FEATURES, "oxygen", "reward", "done"])
    whole = dict.fromkeys(("age", "spo2", "resp_rate", "heart_rate", "done"), int)
    return frame.astype(whole).assign(copd=np.where(frame["copd"], "yes", "no"))

"""A heated room with dead time, as a plant's historian records it every ten minutes.

The air exchanges heat with the weather and with the walls. Hot water arrives two steps after the
valve moves. People and the sun add heat that nobody measures. A mediocre PI loop runs it, operators
sometimes take over, and the historian loses stretches and readings.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

__all__ = ["Loop", "Zone", "history", "run"]

Row = dict[str, Any]
Rule = Callable[[list[Row]], float]
"""Gives the valve for the rows so far. The last has none yet."""

DAY = 144  # steps
GAIN = 1.2
READING: dict[str, Any] = {
    "action": "valve",
    "reward": "-abs(next(temp) - setpoint)",
    "missing": ["Bad"],
}
"""How ``Dataset.read`` takes its log."""
_START = pd.Timestamp("2025-01-06")
_DEAD_TIME = 2


class Zone:
    """One room, from a Monday's midnight.

    Attributes:
        gain: Kelvin a step, with the valve fully open.
        temp: The air's true temperature.
        climate: The mean outdoor temperature.
    """

    def __init__(self, seed: int = 0) -> None:
        self._rng, self._step = np.random.default_rng(seed), 0
        self.gain, self.temp, self._wall = GAIN, 19.0, 19.0
        self._weather, self._load = 3 * self._rng.normal(), 0.0
        self.climate = 4.0
        self._pipe = deque([40.0] * _DEAD_TIME)

    @property
    def setpoint(self) -> float:
        return 21.0 if 6 <= self._hour < 22 else 18.0

    def observe(self) -> Row:
        time = _START + pd.Timedelta(minutes=10 * self._step)
        return {
            "time": f"{time:%Y-%m-%d %H:%M}",
            "hour": round(self._hour, 2),
            "temp": round(self.temp + 0.05 * self._rng.normal(), 2),
            "setpoint": self.setpoint,
            "outdoor": round(self._outdoor + 0.1 * self._rng.normal(), 1),
        }

    def step(self, valve: float) -> float:
        """Returns the reward: minus the distance from the setpoint."""
        self._pipe.append(min(max(valve, 0.0), 100.0))
        wanted, heat = self.setpoint, self.gain * self._pipe.popleft() / 100 + self._load
        through_walls = 0.05 * (self._wall - self.temp)
        self.temp += heat + through_walls + 0.03 * (self._outdoor - self.temp)
        self._wall -= through_walls / 4
        self._weather += -0.003 * self._weather + 0.23 * self._rng.normal()
        self._load += -0.1 * self._load + 0.012 * self._rng.normal()
        self._step += 1
        return -abs(self.temp - wanted)

    @property
    def _hour(self) -> float:
        return self._step % DAY / 6

    @property
    def _outdoor(self) -> float:
        return float(self.climate + self._weather - 3 * np.cos((self._hour - 3) * np.pi / 12))


class Loop:
    """A PI loop with too much integral action for the dead time."""

    def __init__(self) -> None:
        self._integral = 40.0

    def __call__(self, rows: list[Row]) -> float:
        error = rows[-1]["setpoint"] - rows[-1]["temp"]
        self._integral = min(max(self._integral + 3 * error, 0.0), 100.0)
        return round(min(max(self._integral + 12 * error, 0.0), 100.0), 1)


def operated(seed: int) -> Rule:
    """The loop, with an operator who holds the valve elsewhere for a while, about twice a day."""
    loop, rng, held = Loop(), np.random.default_rng([seed, 1]), list[float]()

    def rule(rows: list[Row]) -> float:
        valve = loop(rows)
        if not held and rng.random() < 2 / DAY:
            held.extend([5.0 * rng.integers(21)] * rng.integers(3, 13))
        return held.pop() if held else valve

    return rule


def run(
    zone: Zone, rule: Rule, n_steps: int, rows: list[Row], sensor: Callable[[Row], Row] = dict
) -> float:
    """Append some steps to ``rows``, as the sensor shows them. Returns their total reward."""
    earned = 0.0
    for _ in range(n_steps):
        rows.append(sensor(zone.observe()))
        rows[-1]["valve"] = rule(rows)
        earned += zone.step(rows[-1]["valve"])
    return earned


def history(n_days: int = 120, seed: int = 0) -> pd.DataFrame:
    """What the historian exports: an outage about every ten days, and some readings "Bad"."""
    rows, rng = list[Row](), np.random.default_rng([seed, 2])
    run(Zone(seed), operated(seed), n_days * DAY, rows)
    table, kept = pd.DataFrame(rows), np.ones(len(rows), bool)
    for start in rng.integers(1, len(rows), n_days // 10):
        kept[start : start + rng.integers(6, 72)] = False
    table["outdoor"] = table["outdoor"].astype(object).mask(rng.random(len(rows)) < 0.003, "Bad")
    return table[kept]

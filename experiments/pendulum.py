"""The mixed pendulum: in half the episodes the torque is inverted, and only history shows it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.recording import record
from abc_control.solvers.arrays import Floats

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gym")

from gymnasium.envs.classic_control.pendulum import PendulumEnv

ENV_ID = "abc_control/MixedPendulum-v0"
EPISODE_STEPS = 200
MAX_TORQUE = 2.0
NOISE = 0.5
RANDOM_SHARES = (1.0, 1.0, 0.6, 0.3, 0.05)


class MixedPendulum(PendulumEnv):
    """Pendulum-v1 with a hidden sign on the torque, drawn at each reset.

    ``reset`` takes Pendulum-v1's options; ``{"x_init": 0, "y_init": 0}`` starts upright.
    """

    sign = 1.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        self.sign = float(self.np_random.choice([-1.0, 1.0]))
        return observation, info

    def step(self, u: Any) -> Any:
        return super().step(self.sign * np.atleast_1d(u))


gymnasium.register(ENV_ID, f"{__name__}:MixedPendulum", max_episode_steps=EPISODE_STEPS)


def make() -> Any:
    return gymnasium.make(ENV_ID, disable_env_checker=True)


def expert(observation: Floats, env: MixedPendulum) -> Floats:
    """Pump energy until near the top, then balance. The expert is told the sign."""
    cos, sin, speed = observation[:3].tolist()
    if cos > 0.85:
        torque = -10 * math.atan2(sin, cos) - 2 * speed
    else:
        # With θ'' = 15 sin θ + 3 u, this energy is zero at rest upright and grows by 3 u θ'.
        energy = speed**2 / 2 + 15 * (cos - 1)
        torque = -energy * (speed or 1.0)
    return np.array([env.sign * min(max(torque, -MAX_TORQUE), MAX_TORQUE)])


def generate_log(n_steps: int, seed: int = 0) -> Dataset:
    """Log the noisy expert, who acts at random on some or all of each episode's steps."""
    return record(make(), expert, n_steps, seed, NOISE, RANDOM_SHARES)


def generate_in_step(n_steps: int, seed: int = 0) -> Dataset:
    """A log like :func:`generate_log`'s, with all episodes at once, for millions of steps."""
    rng, n = np.random.default_rng(seed), -(-n_steps // EPISODE_STEPS)
    angle, speed = rng.uniform(-np.pi, np.pi, n), rng.uniform(-1, 1, n)
    sign, share = rng.choice([-1.0, 1.0], n), rng.choice(RANDOM_SHARES, n)
    seen = np.empty((n, EPISODE_STEPS + 1, 3), np.float32)
    actions, rewards = np.empty((2, n, EPISODE_STEPS))
    seen[:, 0] = np.column_stack([np.cos(angle), np.sin(angle), speed])
    for step in range(EPISODE_STEPS):
        cos, sin = np.cos(angle), np.sin(angle)
        tilt, energy = np.arctan2(sin, cos), speed**2 / 2 + 15 * (cos - 1)
        wanted = np.where(cos > 0.85, -10 * tilt - 2 * speed, -energy * speed)
        noisy = sign * wanted.clip(-MAX_TORQUE, MAX_TORQUE) + NOISE * rng.standard_normal(n)
        action = np.where(rng.random(n) < share, rng.uniform(-MAX_TORQUE, MAX_TORQUE, n), noisy)
        actions[:, step] = action = action.clip(-MAX_TORQUE, MAX_TORQUE)
        rewards[:, step] = -(tilt**2 + 0.1 * speed**2 + 0.001 * action**2)
        speed = (speed + 0.05 * (15 * sin + 3 * sign * action)).clip(-8, 8)
        angle = angle + 0.05 * speed
        seen[:, step + 1] = np.column_stack([np.cos(angle), np.sin(angle), speed])
    now, after = (part.reshape(-1, 3)[:n_steps] for part in (seen[:, :-1], seen[:, 1:]))
    return Dataset.from_arrays(
        now, actions.reshape(-1, 1)[:n_steps], rewards.ravel()[:n_steps], next_observations=after,
        timeouts=np.arange(1, n_steps + 1) % EPISODE_STEPS == 0, action_type="continuous",
    )  # fmt: skip

"""Three Gymnasium tasks with logs generated here. These are not the published D4RL files."""

import contextlib
import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments import pendulum
from abc_control.experiments.recording import Script, record
from abc_control.experiments.tasks import Task
from abc_control.solvers.arrays import Floats

gymnasium = require("gymnasium", "gym")

# The U's free cells in order, as (row, column). The goal is the first.
_CORRIDOR = (1, 1), (1, 2), (1, 3), (2, 3), (3, 3), (3, 2), (3, 1)
# A linear gait, from 500,000 steps of random search: 3 torques by 11 observations and a constant.
_GAIT = np.array(
    [
        [-1.293, -8.884, -1.239, 0.191, 0.381, 0.215, -0.13, -0.386, -0.186, 0.042, 0.017, 0.393],
        [0.843, -3.191, 0.281, -0.682, -0.373, -0.16, -0.057, -0.342, 0.172, -0.003, 0.022, -0.952],
        [-0.032, -0.059, -0.283, 1.268, -0.223, -0.159, -0.181, -0.066, -0.12, 0.115, 0.014, 0.618],
    ]
)


def _task(
    name: str,
    make: Any,
    script: Script,
    noise: float,
    random_shares: Sequence[float],
    n_steps: int,
    n_episodes: int,
) -> Task:
    def generate(seed: int) -> Dataset:
        return record(make(), script, n_steps, seed, noise, random_shares)

    return Task(name, make, generate, script, n_episodes)


def _make(module: str, name: str, **options: Any) -> Any:
    with contextlib.redirect_stderr(io.StringIO()):  # notices about other environments
        require(module, "experiments")
    return gymnasium.make(name, disable_env_checker=True, **options)


def lander_task(n_steps: int = 100_000, n_episodes: int = 100) -> Task:
    """Gymnasium's own heuristic, with the pendulum's share of noise and of random actions."""
    make = partial(_make, "Box2D", "LunarLanderContinuous-v3")

    def heuristic(observation: Floats, env: Any) -> Floats:
        return require("gymnasium.envs.box2d.lunar_lander", "experiments").heuristic(
            env, observation
        )

    return _task("lander", make, heuristic, 0.25, pendulum.RANDOM_SHARES, n_steps, n_episodes)


def point_maze_task(n_steps: int = 50_000, n_episodes: int = 30) -> Task:
    """The U maze with a fixed goal. The log wanders between random cells, blind to that goal."""

    def make() -> Any:
        layout = [[1] * 5 for _ in range(5)]
        for row, column in _CORRIDOR:
            layout[row][column] = "g" if (row, column) == _CORRIDOR[0] else "r"  # type: ignore
        env = _make("gymnasium_robotics", "PointMaze_UMaze-v3", maze_map=layout)
        space = gymnasium.spaces.Box(-np.inf, np.inf, (6,), np.float64)
        return gymnasium.wrappers.TransformObservation(
            env, lambda seen: np.append(seen["observation"], seen["desired_goal"]), space
        )

    def generate(seed: int) -> Dataset:
        rng, target = np.random.default_rng([seed, 1]), 0

        def wander(observation: Floats, env: Any) -> Floats:
            nonlocal target
            if np.linalg.norm(observation[:2] - _centre(target)) < 0.3:
                target = int(rng.integers(len(_CORRIDOR)))
            return _steer(observation, target, _centre(target))

        return record(make(), wander, n_steps, seed, 0.3, (0.0,))

    return Task("point-maze", make, generate, lambda o, _: _steer(o, 0, o[4:]), n_episodes)


def _centre(cell: int) -> Floats:
    row, column = _CORRIDOR[cell]
    return np.array([column - 2.0, 2.0 - row])


_CENTRES = np.array([_centre(cell) for cell in range(len(_CORRIDOR))])


def _steer(observation: Floats, target: int, place: Floats) -> Floats:
    """Head for the next cell towards ``target``, and within it for ``place``."""
    here = int(np.abs(_CENTRES - observation[:2]).sum(axis=1).argmin())
    aim = place if here == target else _CENTRES[here + np.sign(target - here)]
    return (10 * (aim - observation[:2]) - observation[2:4]).clip(-1, 1)


def hopper_task(n_steps: int = 50_000, n_episodes: int = 30) -> Task:
    """A middling linear gait. Hopper falls easily, so the log has less noise than the others."""
    make = partial(_make, "mujoco", "Hopper-v5")
    return _task("hopper", make, _hop, 0.1, (0.3, 0.1, 0.05, 0.0, 0.0), n_steps, n_episodes)


def _hop(observation: Floats, env: Any) -> Floats:
    return (_GAIT[:, :-1] @ observation + _GAIT[:, -1]).clip(-1, 1)

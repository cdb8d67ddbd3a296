"""A tank whose valve acts a step late, under weather that no action moves. The best level is 0."""

from functools import cache

import numpy as np

from abc_control import Config, Controller, Dataset
from abc_control.method.rollouts import Histories

BRIEF = Config(n_updates=1500)
LENGTH = 20


def habit(seen, taken, rng):
    """Timid, and too generous."""
    return 0.4 - 0.1 * seen[:, -1, 0] + rng.normal(0, 0.5, len(seen))


def play(rule, n=150, seed=0, gain=0.6, noise=0.3, delayed=True):
    """Observations (n, LENGTH + 1, 3), actions and rewards. A seed fixes the luck of any rule."""
    luck, dice = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    seen, taken = np.zeros((n, LENGTH + 1, 3)), np.zeros((n, LENGTH))
    seen[:, 0] = luck.normal(size=(n, 3))  # the level, the weather, and a size that stays
    for t in range(LENGTH):
        taken[:, t] = rule(seen[:, : t + 1], taken[:, :t], dice)
        level, weather, size = seen[:, t].T
        inflow = taken[:, t - 1] * (t > 0) if delayed else taken[:, t]
        level = 0.7 * level + gain * inflow + 0.2 * weather + noise * luck.normal(size=n)
        weather = 0.9 * weather + noise * luck.normal(size=n)
        seen[:, t + 1] = np.column_stack([level, weather, size])
    return seen, taken, -np.abs(seen[:, 1:, 0])


def rule_of(actor):
    def rule(seen, taken, _):
        actions = np.pad(taken, [(0, 0), (0, 1)], constant_values=np.nan)[..., None]
        unpaid = np.zeros(seen.shape[:2]), np.zeros(len(seen))
        return actor(Histories(taken.shape[1], np.arange(len(seen)), seen, actions, *unpaid))[:, 0]

    return rule


def log(factor=1.0, **options):
    seen, taken, rewards = play(habit, **options)
    return Dataset.from_arrays(
        seen[:, :-1].reshape(-1, 3),
        taken.ravel(),
        factor * rewards.ravel(),
        next_observations=seen[:, 1:].reshape(-1, 3),
        timeouts=np.arange(1, taken.size + 1) % LENGTH == 0,
    )


@cache
def controller():
    return Controller.fit(log(), BRIEF)

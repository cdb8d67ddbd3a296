"""Small generated logs whose right answers are known."""

import numpy as np
import pandas as pd

from abc_control import Config, Controller, Dataset

QUICK = Config(n_updates=300, history=1)
TABLE = Config(encoder="identity", history=1, pool_radius=0, evidence_penalty=0)


def drift_arrays(n_episodes=60, seed=0, discrete=False, length=15):
    """A point on a line is pushed at random. The reward is best at 0; x1 is noise."""
    rng = np.random.default_rng(seed)
    shape = n_episodes, length
    actions = rng.choice([-1, 0, 1], shape) if discrete else rng.uniform(-1, 1, shape)
    after = rng.uniform(-2, 2, (n_episodes, 1)) + 0.3 * np.cumsum(actions, axis=1)
    return {
        "observations": np.column_stack([(after - 0.3 * actions).ravel(), rng.random(after.size)]),
        "actions": actions.ravel(),
        "rewards": -np.abs(after).ravel(),
        "timeouts": np.arange(1, after.size + 1) % length == 0,
    }


def drift(**options):
    return Dataset.from_arrays(**drift_arrays(**options))


def histories(n=20, seed=99, discrete=False):
    """Fresh (observations, actions) of 1 to 6 steps."""
    log = drift_arrays(n, seed, discrete, length=6)
    spans = [(6 * i, 6 * i + i % 6) for i in range(n)]
    return [(log["observations"][a : b + 1], log["actions"][a:b]) for a, b in spans]


def table_controller(episodes, config=TABLE, timeouts=()):
    """Fit on episodes of (state, action, reward) steps, which end for good unless listed."""
    states, actions, rewards = zip(*(step for episode in episodes for step in episode), strict=True)
    ends = np.cumsum([len(episode) for episode in episodes]) - 1
    cut = np.isin(np.arange(len(states)), ends[list(timeouts)])
    done = np.isin(np.arange(len(states)), ends) & ~cut
    data = Dataset.from_arrays(states, actions, rewards, terminals=done, timeouts=cut)
    return Controller.fit(data, config)


def logged_again(episodes, number):
    """One of a table controller's episodes with its id, by which a short one is recognised."""
    rows = pd.DataFrame(episodes[number], columns=["x0", "action", "reward"])
    return rows.assign(episode=number)

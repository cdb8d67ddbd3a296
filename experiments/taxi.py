"""Gymnasium's Taxi: 500 states that are labels, where unrelated ones can blend to any other."""

from functools import cache, partial
from typing import Any

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.tasks import Task
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats

_RANDOM_SHARE = 0.5
_MEAN_STEPS = 31  # of an episode of that policy
_DISCOUNT, _SWEEPS = 0.99, 200
_FIRST_LOGGED = 10**6  # evaluations start from small seeds


def make() -> Any:
    return require("gymnasium", "gym").make("Taxi-v4", disable_env_checker=True)


def taxi_task(n_steps: int = 12_000, n_episodes: int = 200) -> Task:
    return Task("taxi", make, partial(generate_log, n_steps), None, n_episodes)


def generate_log(n_steps: int, seed: int) -> Dataset:
    """About so many steps of the best policy, with half of its actions replaced at random."""
    rng, best = np.random.default_rng(seed), _best_actions()

    def mediocre(state: int) -> int:
        return int(rng.integers(6) if rng.random() < _RANDOM_SHARE else best[state])

    n_episodes = n_steps // _MEAN_STEPS
    return Dataset.record(make(), mediocre, n_episodes=n_episodes, seed=_FIRST_LOGGED * (seed + 1))


@cache
def _best_actions() -> np.ndarray:
    table = make().unwrapped.P
    moves = np.array([[table[s][a][0][1:] for a in range(6)] for s in range(500)], float)
    return _iterated(*moves.transpose(2, 0, 1)).argmax(axis=1)


def _iterated(following: Floats, rewards: Floats, ended: Floats) -> Floats:
    """(n_states, n_actions) values. A reward of minus infinity rules a move out."""
    values = rewards
    for _ in range(_SWEEPS):
        future = np.nan_to_num(values.max(axis=1), neginf=-100.0)[following.astype(int)]
        values = rewards + _DISCOUNT * (1 - ended) * future
    return values


def q_table(data: Dataset) -> Actor:
    """Value iteration over the moves that the log holds. In any other state it moves at random."""
    states, codes = data.observations[:, 0].astype(int), data.actions[:, 0].astype(int)
    shape, ended = (states.max() + 1, codes.max() + 1), data.last & data.terminal[data.episodes]
    tables, known = np.zeros((3, *shape)), ~data.last | ended
    tables[1] = -np.inf
    tables[:, states[known], codes[known]] = np.array([np.roll(states, -1), data.rewards, ended])[
        :, known
    ]
    best = _iterated(*tables).argmax(axis=1).astype(float)
    rng = np.random.default_rng(0)

    def act(histories: Histories) -> Floats:
        seen = histories.observations[:, -1, :1].astype(int)
        return np.where(seen >= 0, best[seen], rng.integers(shape[1], size=seen.shape))

    return act


def untried_support(model: Model) -> dict[str, int]:
    """Count the actions that the log never took in a state that it visited, and those supported."""
    data, encoder = model.search.data, model.search.encoder
    states, codes = data.observations[:, 0].astype(int), data.actions[:, 0].astype(int)
    visited, rows = np.unique(states, return_index=True)
    tried = np.zeros((states.max() + 1, model.search.n_candidates), bool)
    tried[states, codes] = True
    readings = encoder.windows(data.observations, data.actions, data.steps).read(rows)
    batch = Batch(model, readings, np.zeros((len(rows), 2), np.int64))
    untried = ~tried[visited].ravel()
    return {"untried": int(untried.sum()), "supported": int(batch.rank().supported[untried].sum())}

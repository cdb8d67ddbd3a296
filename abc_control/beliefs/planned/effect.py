"""The planned belief's test of effect: do the logged rewards bear out the world model?

A model can invent an effect, and so can any network that learned from all its members. So each row
is asked only of the member that never saw its episode, and without the row's own luck.
"""

import numpy as np
import torch

from abc_control.beliefs.planned.planner import Planner
from abc_control.common.constants import PLAIN
from abc_control.method import effects, splits
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.replay import Replay

_FIRST_ROWS, _MOST_ROWS = 5000, 20_000
_N_DRAWS = 3


def effect_of(planner: Planner) -> float:
    """Of what a row's action should add to the next rewards × what they held unexpectedly."""
    data, seed = planner.replay.log, planner.config.seed
    for most in (_FIRST_ROWS, _MOST_ROWS):
        rows = splits.sample_of(data.acted, most, seed)
        found = effects.statistic(_products(planner, rows), data.clusters_of(rows))
        if found >= PLAIN or len(rows) < most:
            break
    return found


def _products(planner: Planner, rows: Ints) -> Floats:
    """(n, 1) summed over the steps to come, so that each counts as far as an effect is due then."""
    rng, data = np.random.default_rng(planner.config.seed), planner.replay.log
    replay, lags = planner.replay.without_luck(rng), np.arange(planner.depth)
    foreseen = np.empty((len(rows), 1 + _N_DRAWS, len(lags)))
    for part, real in replay.parts(rows, 256):
        foreseen[np.searchsorted(rows, part[real])] = _foreseen(planner, replay, part, rng)[real]
    later = (rows[:, None] + lags).clip(max=len(data) - 1)
    logged = data.steps[later] - data.steps[rows, None] == lags
    foreseen *= (logged | data.terminal[data.episodes[rows], None])[:, None]
    known, gains = replay.histories[rows].numpy(), foreseen[:, 0] - foreseen[:, 1:].mean(axis=1)
    claims = effects.unforeseen(data, rows, gains, known)
    # The mean over all the actions favours none of them, so it can take noise out of the rewards.
    known = np.hstack([known, foreseen.mean(axis=1)])
    surprises = effects.unforeseen(data, rows, replay.after.rewards[later] * logged, known)
    bounded = np.tanh(surprises / (2 * np.abs(surprises).mean() or 1.0))  # or a few would decide
    return np.sum(claims * bounded, axis=1, keepdims=True)


@torch.no_grad()
def _foreseen(planner: Planner, replay: Replay, rows: Ints, rng: np.random.Generator) -> Floats:
    """(n, 1 + draws, depth) the rewards after the logged action, and after draws from practice.

    Usual practice follows each. A draw, unlike the usual action, is no better on average than the
    logged one, so the difference owes nothing to the history.
    """
    start, logged = replay.start(rows), replay.memory.actions(replay.log.actions[rows])
    first = [logged, *(planner.habit(start, rng) for _ in range(_N_DRAWS))]
    states = [start.at(np.arange(len(rows)).repeat(len(first)))]
    actions = [torch.stack(first, 1).flatten(0, 1)]
    for _ in range(planner.depth):
        states.append(replay.step(states[-1], actions[-1]))
        actions.append(planner.habit(states[-1]))
    rewards, going = replay.outcomes(states, actions[:-1])
    rewards[:, 1:] *= going.cumprod(1)[:, :-1]
    return rewards.view(len(rows), len(first), -1).numpy()

"""Try a controller on logged episodes, in a world model."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from abc_control.encoder.torch_tools import one_thread
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.replay import Replay

Policy = Callable[[Floats, Floats, Ints, Ints], Floats]
"""Gives stored actions for (n, length, ...) stored histories, their steps, and their first rows."""

_MOST_DECISIONS, _LEAST_RUNS = 16_000, 50
_OVER = 0.005  # a run that is less likely than this to have gone on is not asked again


class Trials:
    """Runs that begin at some logged rows, and last at most so many steps.

    A run whose episode really ended may outlast it. Any other stops where its log does.

    Attributes:
        firsts, lengths: (n_runs,) ascending rows of the replay's log, and how many of those rows
            each run stands for.
    """

    def __init__(self, replay: Replay, firsts: Ints, lengths: Ints, discount: float) -> None:
        horizon = int(lengths.max())
        self.replay, self.firsts, self.lengths = replay, firsts, lengths
        lasts = self.firsts + self.lengths - 1
        ended = replay.log.last[lasts] & replay.log.terminal[replay.log.episodes[lasts]]
        self.horizon, self._limits = horizon, np.where(ended, horizon, self.lengths)
        self._discounts = discount ** np.arange(horizon)

    def logged(self, rewards: Floats) -> Floats:
        """(n_runs,) the returns of the log's (n_rows,) rewards, charged as any controller's are."""
        charged = rewards - self.replay.world.unit * self.replay.logged_charges()
        steps = np.arange(self.horizon)
        found = charged[(self.firsts[:, None] + steps).clip(max=len(rewards) - 1)]
        return (found * (steps < self.lengths[:, None])) @ self._discounts

    def returns(self, policy: Policy) -> Floats:
        """(n_runs,) in the log's units."""
        replay, [(rows, real)] = self.replay, self.replay.parts(self.firsts, len(self.firsts))
        runs, state = np.searchsorted(self.firsts, rows), replay.start(rows)
        alive, totals = real.astype(float), np.zeros(len(rows))
        actions = np.zeros((len(rows), replay.log.actions.shape[1]))
        with one_thread(), torch.no_grad():
            for step, discount in enumerate(self._discounts):
                alive *= step < self._limits[runs]
                if len(at := np.flatnonzero(alive > _OVER)) == 0:
                    break
                actions[at] = policy(state.seen[at], state.taken[at], state.steps[at], rows[at])
                scaled = replay.memory.actions(actions)
                before, state = state, replay.step(state, scaled, actions)
                rewards, going = (
                    p[:, 0].numpy() for p in replay.outcomes([before, state], [scaled])
                )
                totals, alive = totals + discount * alive * rewards, alive * going
        return replay.world.unit * np.bincount(runs, totals).astype(float)


def affordable(lengths: Ints) -> Ints:
    """Ascending: as many runs of these lengths as are worth their time, at random."""
    count = max(_MOST_DECISIONS // lengths.max(), _LEAST_RUNS)
    return np.sort(np.random.default_rng(0).permutation(len(lengths))[:count])


def decisions_of(
    model: Model,
    own: Callable[[Ints], Ints] | None = None,
    threshold: tuple[float | None, float | None] = (None, None),
) -> Policy:
    """The model's choices.

    Args:
        own: Gives the (n, 2) rows that may not be cited by the runs that began at some rows.
    """

    def choose(seen: Floats, taken: Floats, steps: Ints, firsts: Ints) -> Floats:
        readings = model.search.encoder.read(seen, taken, steps)
        skip = np.zeros((len(steps), 2), np.int64) if own is None else own(firsts)
        feasible = model.search.feasible_of(seen, taken, steps)
        return Batch(model, readings, skip, feasible).choose(*threshold).actions

    return choose


def usual_practice_of(model: Model) -> Policy:
    """What the model takes the log to do most often, within its limits."""

    def choose(seen: Floats, taken: Floats, steps: Ints, firsts: Ints) -> Floats:
        windows = model.search.encoder.latest(seen, taken, steps)
        practice = model.practice(windows, np.zeros((len(steps), 2), int))
        feasible = model.search.feasible_of(seen, taken, steps)
        if feasible is None:
            return practice.usual
        return feasible.nearest(np.arange(len(steps)), practice.usual, practice.likelihoods)

    return choose

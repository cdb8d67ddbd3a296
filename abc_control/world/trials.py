"""Try a controller on logged episodes, in a world model."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from abc_control.encoder.torch_tools import one_thread
from abc_control.method.batch import Batch
from abc_control.method.harms import counts_once, exposures_of, rates_of
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.replay import Replay

Policy = Callable[[Floats, Floats, Ints, Ints], Floats]
"""Gives stored actions for (n, length, ...) stored histories, their steps, and their first rows."""

_MOST_DECISIONS, _LEAST_RUNS = 16_000, 50
_OVER = 0.005  # a run that is less likely than this to have gone on is not asked again


class Runs(NamedTuple):
    """What a policy came to, with an entry for each run.

    Attributes:
        returns: In the log's units.
        alive: (n_runs, horizon) the chance that each step is reached.
        seen: (n_runs, horizon, n_features) the stored observations there, if the replay holds any.
        harms: (n_runs, n_members, n_harms) their totals, as each member predicts them.
    """

    returns: Floats
    alive: Floats
    seen: Floats
    harms: Floats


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
        return self.along(charged) @ self._discounts

    def run(self, policy: Policy) -> Runs:
        replay, [(rows, real)] = self.replay, self.replay.parts(self.firsts, len(self.firsts))
        runs, state = np.searchsorted(self.firsts, rows), replay.start(rows)
        alive, totals = real.astype(float), np.zeros(len(rows))
        actions = np.zeros((len(rows), replay.log.actions.shape[1]))
        reached = np.zeros((len(rows), self.horizon))
        seen = np.full((*reached.shape, replay.log.observations.shape[1]), np.nan)
        harms = np.zeros((len(rows), N_MEMBERS, len(replay.log.schema.harms)))
        with one_thread(), torch.no_grad():
            for step, discount in enumerate(self._discounts):
                alive *= step < self._limits[runs]
                if len(at := np.flatnonzero(alive > _OVER)) == 0:
                    break
                reached[:, step], seen[:, step] = alive, state.seen[:, -1]
                actions[at] = policy(state.seen[at], state.taken[at], state.steps[at], rows[at])
                scaled = replay.memory.actions(actions)
                before, state = state, replay.step(state, scaled, actions)
                rewards, going = (
                    p[:, 0].numpy() for p in replay.outcomes([before, state], [scaled])
                )
                if harms.size:
                    found = replay.harms([before, state], [scaled], every=True)[:, 0].numpy()
                    harms += alive[:, None, None] * found
                totals, alive = totals + discount * alive * rewards, alive * going
        order = np.flatnonzero(real)[np.argsort(runs[real])]
        return Runs(replay.world.unit * totals[order], reached[order], seen[order], harms[order])

    def predicted(self, n_ahead: int) -> Floats:
        """A ``Runs``' ``seen`` under the logged actions, from a fresh start every so many steps.

        It lacks the log's own luck, which would give back the log whatever the model's faults.
        Those who last long were lucky or unlucky to, so a whole run would miss them unfairly.
        """
        replay = self.replay.without_luck(np.random.default_rng(0))
        runs, starts = np.nonzero(np.arange(0, self.horizon, n_ahead) < self.lengths[:, None])
        starts *= n_ahead
        lengths = np.minimum(self.lengths[runs] - starts, n_ahead + 1)
        stretches = Trials(replay, self.firsts[runs] + starts, lengths, 1.0)
        actions, steps = np.nan_to_num(stretches.along(replay.log.actions)), count()

        def logged(seen: Floats, taken: Floats, at: Ints, firsts: Ints) -> Floats:
            return actions[np.searchsorted(stretches.firsts, firsts), next(steps)]

        seen, found = stretches.run(logged).seen, self.along(replay.log.observations)
        for ahead in range(1, stretches.horizon):
            reached = ahead < lengths
            found[runs[reached], starts[reached] + ahead] = seen[reached, ahead]
        return found

    def harm_changes(self, runs: Runs) -> Floats:
        """(n_runs, n_harms) whose means are the changes in the harms' rates, against the log."""
        return self._changes(runs).mean(axis=1)

    def harm_doubts(self, runs: Runs) -> Floats:
        """(n_harms,) the jackknife error of those means, from how the members differ."""
        return np.sqrt((N_MEMBERS - 1) * self._changes(runs).mean(axis=0).var(axis=0))

    def _changes(self, runs: Runs) -> Floats:
        """By each member. It is compared with its own view of the log, so its bias cancels."""
        log, (harms, n_steps, exposures) = self.replay.log, self._logged_harms
        longer = np.outer(
            runs.alive.sum(axis=1) - n_steps, exposures / n_steps.mean() * ~counts_once(log)
        )
        return (
            runs.harms - harms - (np.nan_to_num(rates_of(log)) * longer)[:, None]
        ) / exposures.clip(1e-9)

    @cached_property
    def _logged_harms(self) -> tuple[Floats, Floats, Floats]:
        """Each run's totals by each member, the steps behind them, and a mean run's exposures."""
        replay = self.replay
        counted = replay.after.settled(replay.log)
        totals = (
            self.along(part).sum(axis=1)
            for part in (replay.logged_harms(), counted.astype(float), exposures_of(replay.log))
        )
        harms, n_steps, exposures = totals
        return harms, n_steps, exposures.mean(axis=0)

    def along(self, figures: Floats) -> Floats:
        """(n_runs, horizon, ...) those of each run's logged rows, and 0 beyond them."""
        steps = np.arange(self.horizon)
        found = figures[(self.firsts[:, None] + steps).clip(max=len(figures) - 1)]
        return (found.T * (steps < self.lengths[:, None]).T).T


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

"""Replay held-out episodes under a controller, in a world model.

Unlike the doubly robust estimate, this does not widen with the horizon. But its interval counts
only the episodes' luck, and not the model's faults, so it may condemn and never approve.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from abc_control.common.progress import Progress
from abc_control.corpus.editing import keep_episodes
from abc_control.estimation.bootstrap import mean
from abc_control.estimation.steps import LEAST_EPISODES
from abc_control.evaluation.judged import Judged
from abc_control.method.estimate import Estimate, Z, around
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.suitability import LEAST_STEPS, why_no_judge
from abc_control.world.transitions import Transitions

if TYPE_CHECKING:
    from abc_control.world.model import World
    from abc_control.world.trials import Runs, Trials

_LONGEST = 1000  # steps
_TOO_FEW = "the held-out episodes are too few"
_WORLDS: WeakKeyDictionary[Model, World | str] = WeakKeyDictionary()


class Modelled(NamedTuple):
    """Some held-out units, and what the controller came to in each.

    Attributes:
        clusters, weights: (n_runs,) as in ``Steps``.
    """

    trials: Trials
    runs: Runs
    clusters: Ints
    weights: Floats
    seed: int

    def gain(self) -> Estimate:
        """Over the log, less the charges for readings that it has never seen."""
        rewards = self.trials.replay.log.rewards
        assert rewards is not None
        return self._mean(self.runs.returns - self.trials.logged(rewards))

    def harm_change(self, harm: int) -> Estimate:
        """In its rate. The interval also counts how the model's members differ."""
        change = self._mean(self.trials.harm_changes(self.runs)[:, harm])
        if change.low is None or change.high is None:
            return change
        doubt = Z * self.trials.harm_doubts(self.runs)[harm]
        reach = float(np.hypot((change.high - change.low) / 2, doubt))
        return around(change.value, reach)

    def _mean(self, figures: Floats) -> Estimate:
        return mean(figures, self.seed, self.clusters, self.weights)


def modelled_runs(judged: Judged) -> Modelled | str:
    """Or why there are none, as the end of a sentence."""
    model, steps, terms = judged.model, judged.steps, judged.terms
    lengths = np.bincount(steps.units)
    if not model.objective.rewarded:
        return "the controller imitates its log, and has no model of the system"
    if terms.cross_fit is not None:
        return "cross-fitting leaves no episodes that a model of the system has not seen"
    if not 1 < lengths.max() <= _LONGEST:
        return f"only episodes of 2 to {_LONGEST:,} steps can be replayed"
    if len(lengths) < LEAST_EPISODES:
        return _TOO_FEW
    if isinstance(world := _world_of(model, terms.progress), str):
        return world
    from abc_control.world import trials  # it imports torch
    from abc_control.world.model import folds_of
    from abc_control.world.replay import Replay

    some, whole = trials.affordable(lengths), steps.log
    firsts = steps.rows[steps.times == 0][some]
    used = np.isin(np.arange(whole.n_episodes), whole.episodes[firsts])
    log, firsts = keep_episodes(whole, used), (used[whole.episodes].cumsum() - 1)[firsts]
    if Transitions.of(log).onward.sum() < LEAST_STEPS:
        return _TOO_FEW
    folds = folds_of(log, np.random.default_rng(terms.seed))
    replay = Replay(world, log, folds, model.search.look_back)
    tried = trials.Trials(replay, firsts, lengths[some], judged.discount)
    runs = tried.run(trials.decisions_of(model, None, (terms.epsilon, terms.quantile)))
    clusters = np.unique(steps.clusters[some], return_inverse=True)[1]
    return Modelled(tried, runs, clusters, steps.weights[some], terms.seed)


def _world_of(model: Model, progress: Progress) -> World | str:
    """The referee's, fitted to the model's own log; or why it could not judge."""
    if model not in _WORLDS:
        data, config = model.search.data, model.search.config
        if why := model.contest.unjudged if model.contest else why_no_judge(data):
            return why
        from abc_control.selection.referee import NO_LUCK
        from abc_control.world.model import JUDGE, World
        from abc_control.world.replay import Replay

        world = World.fit(data, config, JUDGE, progress)
        _WORLDS[model] = NO_LUCK if Replay(world, world.data, world.folds).lacks_luck() else world
    return _WORLDS[model]

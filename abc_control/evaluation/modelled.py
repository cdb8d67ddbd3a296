"""Estimate a controller's gain by replaying held-out episodes in a world model.

Unlike the doubly robust estimate, this does not widen with the horizon. But its interval counts
only the episodes' luck, and not the model's faults, so it may condemn and never approve.
"""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from abc_control.common.progress import Progress
from abc_control.corpus.editing import keep_episodes
from abc_control.evaluation.bootstrap import estimates, ratio
from abc_control.evaluation.steps import LEAST_EPISODES, Steps
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model
from abc_control.world.suitability import LEAST_STEPS, why_no_judge
from abc_control.world.transitions import Transitions

if TYPE_CHECKING:
    from abc_control.world.model import World

_LONGEST = 1000  # steps
_WORLDS: "WeakKeyDictionary[Model, World | None]" = WeakKeyDictionary()


def modelled_gain(
    model: Model,
    steps: Steps,
    threshold: tuple[float | None, float | None],
    seed: int,
    progress: Progress,
) -> Estimate | None:
    """Over the log, less the charges for readings that it has never seen. None without a model."""
    lengths = np.bincount(steps.units)
    if len(lengths) < LEAST_EPISODES or not 1 < lengths.max() <= _LONGEST:
        return None
    if (world := _world_of(model, progress)) is None:
        return None
    from abc_control.world import trials  # it imports torch
    from abc_control.world.model import folds_of
    from abc_control.world.replay import Replay

    some, whole = trials.affordable(lengths), steps.log
    firsts = steps.rows[steps.times == 0][some]
    used = np.isin(np.arange(whole.n_episodes), whole.episodes[firsts])
    log, firsts = keep_episodes(whole, used), (used[whole.episodes].cumsum() - 1)[firsts]
    if Transitions.of(log).onward.sum() < LEAST_STEPS:
        return None
    assert log.rewards is not None
    replay = Replay(world, log, folds_of(log, np.random.default_rng(seed)), model.search.look_back)
    runs = trials.Trials(replay, firsts, lengths[some], model.search.config.discount)
    gains = runs.returns(trials.decisions_of(model, None, threshold)) - runs.logged(log.rewards)
    clusters, weights = np.unique(steps.clusters[some], return_inverse=True)[1], steps.weights[some]
    totals, sizes = (
        np.bincount(clusters, part).astype(float) for part in (weights * gains, weights)
    )
    return estimates({"gain": ratio(totals, sizes)}, len(sizes), seed).get("gain")


def _world_of(model: Model, progress: Progress) -> "World | None":
    """The referee's, fitted to the model's own log, unless it could not judge."""
    if model not in _WORLDS:
        data, config, world = model.search.data, model.search.config, None
        if not (model.contest.unjudged if model.contest else why_no_judge(data)):
            from abc_control.selection.referee import Referee

            replay = Referee(data, config, progress).replay
            world = None if replay.lacks_luck() else replay.world
        _WORLDS[model] = world
    return _WORLDS[model]

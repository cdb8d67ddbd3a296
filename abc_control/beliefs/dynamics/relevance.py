"""Find the features that bear on reward and control.

A belief is trained to predict the next observation. A wide log has many columns that are easy to
predict and beside the point, such as slowly drifting ones, and they would fill it. So it tracks
only the features that help to predict the reward, the value or the action, then those that help
to predict these features' next values, and so on.
"""

from dataclasses import replace

import numpy as np

from abc_control.beliefs.dynamics.targets import Targets
from abc_control.beliefs.dynamics.training import train
from abc_control.common.constants import RELEVANT_LOSS, SURE
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.statistics import standard_error

_ROUNDS = 3
_SHARE_OF_UPDATES = 8  # each round takes an eighth of a full training
_MOST_ROWS = 2048
_MOST_SHUFFLES = 500_000  # rows × features; a very wide log is judged on fewer rows


def tracked_features(
    data: Dataset, scaler: Scaler, rows: Ints, held_out: Ints, config: Config, progress: Progress
) -> Bools:
    """(n_features,) which features the heads should predict. All, if none proves to matter."""
    blank = Encoder("mlp", 1, scaler, {})
    windows = blank.windows(data.observations, data.actions, data.steps)
    short = replace(config, encoder="mlp", n_updates=-(-config.n_updates // _SHARE_OF_UPDATES))
    tracked = np.zeros(len(data.schema.features), bool)
    rng = np.random.default_rng(config.seed)
    checks = rng.permutation(held_out)[: min(_MOST_ROWS, max(_MOST_SHUFFLES // len(tracked), 256))]
    for _ in range(_ROUNDS):
        targets = Targets(data, windows, config.discount, tracked)
        weights = train(windows, targets, rows, held_out, short, "screening features", progress)
        encoder, found = replace(blank, weights=weights), tracked.copy()
        views = windows.at(checks), windows.logged(checks)
        wanted = targets.at(checks)
        before = targets.errors(encoder.outputs, *views, wanted)
        for feature in np.flatnonzero(~tracked):
            at, order = np.flatnonzero(scaler.sources == feature), rng.permutation(len(checks))
            shuffled = views[0].copy(), views[1].copy()
            for view in shuffled:
                view[:, 0, at] = view[:, 0, at][order]
            losses = targets.errors(encoder.outputs, *shuffled, wanted) - before
            found[feature] = _surely_positive(np.nan_to_num(losses), data.episodes[checks]).any()
        if found.all() or (found == tracked).all():
            return found if found.any() else ~found
        tracked = found
    return tracked


def _surely_positive(losses: Floats, episodes: Ints) -> Bools:
    """Per column."""
    mean, error = losses.mean(axis=0), standard_error(losses, episodes)
    return (mean > RELEVANT_LOSS) & (mean > SURE * error)

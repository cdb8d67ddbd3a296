"""Measure how much each part of a history bears on the outcome, the effect or usual practice."""

import numpy as np

from abc_control.common.constants import BEARS
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS, _LEAST_ROWS = 1000, 32
_EPISODES_EACH = 10
_BUDGET = 2 * 10**7  # rows × features × inputs; a very wide log is measured on fewer rows


def bearing_of(encoder: Encoder, data: Dataset, effects: bool = True, tied: bool = False) -> Floats:
    """(n_features + 2,) of each present feature, of the last action, and of the step number.

    A part is given another row's value. Its bearing is the furthest that this moves one of the
    encoder's ``responses``, as a share of how far that figure differs between rows.

    Args:
        effects: False if the log shows none, so that the last of several responses is only noise.
            With under ten episodes a feature too, it cannot show that any is beside the point.
        tied: Whether advantages are over a usual action that only noise picks, as in a lottery.
            They are then taken over another row's action instead.
    """
    parts, acted = parts_of(encoder), np.flatnonzero(data.acted)
    bearing = np.zeros(len(data.schema.features) + 2)
    n_rows = np.clip(_BUDGET // (len(bearing) * parts.size), _LEAST_ROWS, _MOST_ROWS)
    rows = np.random.default_rng(0).choice(acted, min(n_rows, len(acted)), replace=False)
    windows = encoder.windows(data.observations, data.actions, data.steps).at(rows)
    actions = data.actions[rows]
    others = np.roll(windows, 1, axis=0)

    def responses(windows: Floats) -> list[Floats]:
        found = encoder.responses(windows, actions)
        if tied:
            found[-1] = found[-1] - encoder.responses(windows, np.roll(actions, 2, axis=0))[-1]
        return found

    actual = responses(windows)[: None if effects else 2]
    spreads = [_distance(figures, np.roll(figures, 1, axis=0)) for figures in actual]
    if len(actual) > 1:  # a lottery's predicted practice varies only by noise
        taken = encoder.scaler.actions(actions)
        spreads[0] = _distance(taken, np.roll(taken, 1, axis=0))
    for j in range(len(bearing)):
        moved = responses(np.where(parts == j, others, windows))
        moves = zip(moved, actual, spreads, strict=False)
        bearing[j] = max(_distance(a, b) / spread if spread else 0.0 for a, b, spread in moves)
    if not effects and data.n_episodes < _EPISODES_EACH * len(data.schema.features):
        bearing[:-2] = bearing[:-2].clip(min=BEARS)
    return bearing.round(2)  # or it could give back an episode that is later dropped


def parts_of(encoder: Encoder) -> Ints:
    """(history, width) the part that each entry of a window belongs to; -1 for none."""
    scaler, n_features = encoder.scaler, len(encoder.scaler.mean)
    n_inputs = len(scaler.sources)
    parts = np.full((encoder.history, n_inputs + len(scaler.action_mean) + 2), -1)
    parts[0, :n_inputs], parts[1:2, n_inputs:-2], parts[0, -1] = (
        scaler.sources,
        n_features,
        n_features + 1,
    )
    return parts


def _distance(first: Floats, second: Floats) -> float:
    return float(np.sqrt(np.sum((first - second) ** 2) / len(first)))

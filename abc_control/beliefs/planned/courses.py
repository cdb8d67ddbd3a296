"""Keep what the world model foresees of each row's readings, since the model is not kept."""

from typing import NamedTuple

import numpy as np
import torch

from abc_control.beliefs.planned.planner import Planner
from abc_control.common.constants import BEARS
from abc_control.encoder.bearing import bearing_of
from abc_control.encoder.model import Encoder
from abc_control.method import splits
from abc_control.method.outlook import HORIZONS
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS, _MOST_READINGS = 8000, 3


class Courses(NamedTuple):
    """Some rows of the whole log, some features, and their part of a ``Model``'s ``courses``."""

    rows: Ints
    features: tuple[int, ...]
    changes: Floats


@torch.no_grad()
def courses_of(planner: Planner, encoder: Encoder) -> Courses:
    """Of the numbers that actions move, and that bear most on decisions."""
    replay, layout = planner.replay, planner.replay.networks.layout
    log, bearing = replay.log, bearing_of(encoder, replay.log)[layout.numbers]
    ranked = np.argsort(-bearing, kind="stable")
    kept = ranked[(replay.world.movable[layout.numbers] & (bearing >= BEARS))[ranked]]
    features, columns = layout.numbers[kept[:_MOST_READINGS]], layout.columns[kept[:_MOST_READINGS]]
    rows = splits.sample_of(log.acted, _MOST_ROWS, 0)
    changes = np.full((len(rows), 2, len(HORIZONS), len(features)), np.nan)
    for part, real in replay.parts(rows, 256) if len(features) else ():
        start, own = replay.start(part), replay.memory.actions(log.actions[part])
        for way, first in enumerate((own, None)):
            states, _ = planner.path(replay, start, HORIZONS[-1], first, usual=first is None)
            inputs = np.stack([state.histories[:, columns].numpy() for state in states], axis=1)
            inputs[inputs == 0] = np.nan  # a missing reading
            later = [steps for steps in HORIZONS if steps < len(states)]
            moves = (inputs[:, later] - inputs[:, :1]) * layout.scaler.scale[features]
            changes[np.searchsorted(rows, part[real]), way, : len(later)] = moves[real]
    return Courses(replay.world.rows[rows], tuple(features.tolist()), changes)

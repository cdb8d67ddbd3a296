"""Lay out a cohort belief: the advantage, and the parts of a history that bear on decisions."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder, out_of_fold
from abc_control.common.constants import ACTION_SPREAD, BEARS, FEATURE_SPREAD, MOST_SPREAD
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.bearing import parts_of
from abc_control.encoder.windows import without_candidate
from abc_control.method import splits
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS = 20_000

AnyEncoder = TypeVar("AnyEncoder", bound=CohortEncoder)


def placed(
    encoder: AnyEncoder, data: Dataset, folds: Ints, bearing: Floats, config: Config
) -> AnyEncoder:
    """With principal axes of the inputs, each weighted by its ``bearing``."""
    rows = splits.sample_of(data.acted, _MOST_ROWS, config.seed)
    windows = encoder.windows(data.observations, data.actions, data.steps).at(rows)
    inputs, actions = encoder.inputs(windows), data.actions[rows]
    sizes = np.where(bearing >= BEARS, np.sqrt(bearing.clip(max=1)), bearing / 2 + 0.001)
    parts = without_candidate(parts_of(encoder)[None].astype(float), len(encoder.scaler.sources))[
        0
    ].astype(int)
    use = np.zeros(inputs.shape[1])
    use[: len(parts)] = FEATURE_SPREAD * np.append(sizes, 0.0)[parts]
    use /= max(float(np.linalg.norm(inputs.std(axis=0) * use)) / MOST_SPREAD, 1.0)
    if encoder.scaler.schema.action.n_numbers:
        inputs = np.hstack([inputs, encoder.scaler.actions(actions)[:, :-1]])
        use = np.append(use, np.full(actions.shape[1], ACTION_SPREAD))
    centre = inputs.mean(axis=0)
    _, lengths, directions = np.linalg.svd((inputs - centre) * use, full_matrices=False)
    n_axes = min(config.belief_dim - 1, int(np.sum(lengths > 0.05 * lengths.max())))
    axes = np.ascontiguousarray(use[:, None] * directions[:n_axes].T)
    members = encoder.advantages(windows, np.arange(len(rows)), actions)
    spread = out_of_fold(members, folds[rows]).std() or 1.0
    layout = {"axes": axes, "centre": centre @ axes, "advantage_scale": np.array([spread])}
    return replace(encoder, weights=encoder.weights | layout)

"""How often ordinary steps are supported, and steps with a reading outside the log."""

from dataclasses import replace
from typing import Any

import numpy as np

from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.study import Study, spread
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.method.splits import sample_of

_MOST_ROWS = 2000
_BEYOND = 0.25  # of the logged range


def shares_supported(model: Model, fresh: Dataset) -> tuple[float, float]:
    """Of fresh steps as they are; and with one number, drawn at random, moved out of range."""
    log, encoder = in_terms_of(model.search.data, fresh, rewards=False), model.search.encoder
    scaler, rng = encoder.scaler, np.random.default_rng(0)
    rows = sample_of(log.acted, _MOST_ROWS, 0)
    varying = scaler.numeric[(scaler.high > scaler.low)[scaler.numeric]]
    columns, moved = rng.choice(varying, len(rows)), log.observations.copy()
    ends = np.array([scaler.low, scaler.high]) + _BEYOND * np.outer(
        [-1, 1], scaler.high - scaler.low
    )
    moved[rows, columns] = ends[rng.integers(2, size=len(rows)), columns]

    def supported(data: Dataset) -> float:
        readings = encoder.windows(data.observations, data.actions, data.steps).read(rows)
        return float(
            Batch(model, readings, np.zeros((len(rows), 2), int)).choose().supported.mean()
        )

    return supported(log), supported(replace(log, observations=moved))


def tabulate_support(study: Study, results: dict[str, Any], kinds: dict[str, str]) -> None:
    """``kinds`` gives, for each key of a seed's results, what its columns' titles end with."""
    titles = "Ordinary steps", "One reading moved"
    header = ["Task", *(title + end for end in kinds.values() for title in titles)]
    rows = [
        [name]
        + [spread(100 * run[key][k] for run in found["seeds"]) for key in kinds for k in (0, 1)]
        for name, found in results.items()
    ]
    study.table("Supported decisions, %", header, rows)

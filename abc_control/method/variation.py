"""Ask whether the log's action varies at all, once the history is known."""

from weakref import WeakKeyDictionary

import numpy as np

from abc_control.method import splits
from abc_control.method.model import Model

_MOST_ROWS = 2000
_KNOWN: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


def own_variation(model: Model) -> float:
    """The share of steps that differ from the usual action; or of a continuous one's variance,
    the share that neither usual practice nor a linear feedback rule explains."""
    if model not in _KNOWN:
        _KNOWN[model] = _measured(model)
    return _KNOWN[model]


def _measured(model: Model) -> float:
    search, data = model.search, model.search.data
    if model.lottery:
        return 1.0
    rows = splits.sample_of(data.acted, _MOST_ROWS, 0)
    windows = search.encoder.windows(data.observations, data.actions, data.steps).at(rows)
    taken, usual = data.actions[rows], model.practice(windows, splits.own_rows(data, rows)).usual
    if data.schema.action.discrete:
        return float(np.mean(taken != usual))
    scaler, later = search.encoder.scaler, data.steps[rows] > 0
    misses = [taken - usual]
    if later.any():
        misses.append(taken[later] - scaler.action_mean - search.feedback.at_rows(rows[later]))
    return float(min(np.mean(np.square(one / scaler.action_scale)) for one in misses))

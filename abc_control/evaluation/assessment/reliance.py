"""Measure which columns a controller really goes by, and not which merely move with those."""

import numpy as np

from abc_control.evaluation.situations import STEP_NUMBER, earlier_names
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS, _MOST_FEATURES = 400, 24


def reliance_of(model: Model, rows: Ints) -> dict[str, float]:
    """By column, the share of decisions that change when it comes from another row's history.

    Args:
        rows: Some of the model's own.
    """
    search, data, rng = model.search, model.search.data, np.random.default_rng(0)
    rows = rng.permutation(rows)[:_MOST_ROWS]
    steps, others = data.steps[rows], np.roll(np.arange(len(rows)), 1)
    recent = rows[:, None] - np.minimum(np.arange(search.look_back)[::-1], steps[:, None])
    seen, taken = data.observations[recent], data.actions[recent]

    def advice(seen: Floats, taken: Floats, steps: Ints) -> Floats:
        readings, skip = search.encoder.read(seen, taken, steps), np.zeros((len(rows), 2), np.int64)
        return Batch(model, readings, skip, search.feasible_of(seen, taken, steps)).choose().actions

    actual = advice(seen, taken, steps)

    def changed(seen: Floats, taken: Floats, steps: Ints) -> float:
        return 1 - data.schema.action.agree(data.actions, actual, advice(seen, taken, steps)).mean()

    found, features = {}, np.arange(len(data.schema.features))
    bearing = np.resize(model.calibration.bearing, len(features))
    for j in np.argsort(-bearing, kind="stable")[:_MOST_FEATURES]:
        mixed = np.where(features == j, seen[others], seen)
        found[data.schema.features[j].name] = changed(mixed, taken, steps)
    if steps.any():
        by_actions = changed(seen, taken[others], steps)
        earlier = dict.fromkeys(earlier_names(data.schema.action), by_actions)
        later = np.where(np.minimum(steps, steps[others]) < search.look_back, steps, steps[others])
        found = earlier | {STEP_NUMBER: changed(seen, taken, later)} | found
    ranked = sorted(found, key=lambda name: -found[name])
    return {name: float(found[name]) for name in ranked if found[name]}

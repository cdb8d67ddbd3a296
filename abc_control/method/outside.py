"""Keep the advice sound in a history that the log does not cover.

No network is asked about a reading beyond the log: it is moved to the log's edge. The other danger
is a held action. Where a log often repeats its last action, that is the likeliest one after any
readings. People let go of it sooner or later, but advice that takes the likeliest never would.
"""

import numpy as np

from abc_control.encoder.windows import Readings
from abc_control.method.model import Model
from abc_control.method.search import Search
from abc_control.solvers.arrays import Floats, Ints


def prepared(model: Model, readings: Readings, skip: Ints) -> Readings:
    """With a missing action counted as strange, and strange histories brought within the log."""
    windows, strange, remembers = readings.windows, readings.strange, readings.windows.shape[1] > 1
    if remembers and not model.search.lacks_actions:
        strange = strange | windows[:, 1:, -2].any(axis=1)
    if not strange.any():
        return readings
    scaler, windows = model.search.encoder.scaler, windows.copy()
    wild, n_inputs = scaler.wild(readings.presents)[:, scaler.numeric], len(scaler.sources)
    for pattern in np.unique(wild[wild.any(axis=1)], axis=0):
        alike = (wild == pattern).all(axis=1)
        windows[alike, 0, :n_inputs] = model.extremes.within(windows[alike, 0, :n_inputs], pattern)
    if remembers and scaler.schema.action.discrete:
        windows[strange] = _switched(model, windows[strange], skip[strange])
    return readings._replace(windows=windows, strange=strange)


def unfamiliar(search: Search, observations: Floats, actions: Floats) -> tuple[str, ...]:
    """Say why a history is strange. The arguments are those of ``Scaler.unfamiliar``."""
    reasons = search.encoder.scaler.unfamiliar(observations, actions)
    unknown = np.isnan(actions).sum(axis=1) > 0
    if search.lacks_actions or not unknown.any():
        return reasons
    which, name = (
        "the last" if unknown[-1] else "an earlier",
        ", ".join(search.data.schema.action.columns),
    )
    return *reasons, f"{which} action ({name}) is missing"


def _switched(model: Model, windows: Floats, skip: Ints) -> Floats:
    """As if another action had been taken, where the log goes to it oftener than it comes back."""
    scaler, each = model.search.encoder.scaler, np.arange(len(windows))
    actions = slice(len(scaler.sources), -2)
    last = (windows[:, 1, actions] + scaler.action_mean).argmax(axis=1)
    chances = _chances(model, windows, skip)
    held = chances.argmax(axis=1) == last
    chances[each, last] = 0.0
    other, switched = chances.argmax(axis=1), windows.copy()
    switched[:, 1:, actions] = scaler.actions(other[:, None])[:, None, :-1] * _acted(windows)
    leaves = chances[each, other] > _chances(model, switched, skip)[each, last]
    return np.where((held & leaves)[:, None, None], switched, windows)


def _chances(model: Model, windows: Floats, skip: Ints) -> Floats:
    """(n, n_actions) with which the log takes each."""
    n_actions = model.search.n_candidates
    owners, codes = np.divmod(np.arange(len(windows) * n_actions), n_actions)
    practice, actions = model.practice(windows, skip), codes[:, None].astype(float)
    if model.objective.votes:
        weighed = model.weigh(windows, skip, owners, actions, practice)
        odds = model.votes.split(weighed.hull, weighed.skip, actions[:, 0])[1].sum(axis=1)
    else:
        odds = practice.likelihoods(owners, actions)
    odds = odds.reshape(len(windows), n_actions)
    return odds / np.maximum(odds.sum(axis=1, keepdims=True), 1.0)


def _acted(windows: Floats) -> Floats:
    """(n, history - 1, 1) 1 for the earlier steps that the episode has, with a known action."""
    return 1 - windows[:, 1:, -2:].max(axis=2, keepdims=True)

"""Say why a world model cannot stand in for a log's system. Each answer ends a sentence."""

import numpy as np

from abc_control.common.messages import quoted
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.episode_lookup import row_digests
from abc_control.encoder.codes import MOST_LEVELS
from abc_control.encoder.labels import label_flags
from abc_control.encoder.windows import step_width
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.layout import MOST_LABELS
from abc_control.world.transitions import Transitions

LEAST_STEPS, _LEAST_TO_JUDGE = 100, 500
_MOST_INPUTS = 200  # a fit's time grows with their square
_REPEATS = 64  # equal observations that make a cohort by themselves
RECURRING = "the log's states recur exactly, and a model would only blur them"


def why_no_model(data: Dataset, least: int = LEAST_STEPS) -> str | None:
    """Why none can be fitted at all."""
    after = Transitions.of(data)
    if not after.onward.any():
        return "no step of the log leads to another"
    if after.onward.sum() < least:
        return f"fewer than {least} steps of the log lead to another"
    if step_width(data, label_flags(data, Config())) > _MOST_INPUTS:
        return f"a step has more than {_MOST_INPUTS} inputs, counting labels and actions"
    for feature, changes in zip(data.schema.features, after.changing(data), strict=True):
        if changes and len(feature.labels or ()) > MOST_LABELS:
            return f"{quoted(feature.name)} moves among more than {MOST_LABELS} labels"
    return None


def why_no_judge(data: Dataset) -> str | None:
    """Why none could be trusted to judge, as far as that shows before it is fitted."""
    if why := why_no_model(data, _LEAST_TO_JUDGE):
        return why
    changing = np.flatnonzero(Transitions.of(data).changing(data))
    numbers = (j for j in changing if data.schema.features[j].labels is None)
    blurs = any(len(np.unique(data.observations[:, j])) > MOST_LEVELS + 1 for j in numbers)
    if steps_repeat(data) or (blurs and states_repeat(data)):
        return RECURRING
    return None


def states_repeat(data: Dataset) -> bool:
    """Whether most rows' states recur often enough to form cohorts by themselves."""
    states = _codes(data.observations)
    return bool(np.mean(np.bincount(states)[states] >= _REPEATS) > 0.5)


def steps_repeat(data: Dataset) -> bool:
    """Whether most steps recur, and never turn out otherwise."""
    states = _codes(data.observations)
    known = data.acted & (~data.last | data.terminal[data.episodes])
    steps = _codes(np.column_stack([states, data.actions])[known])
    outcomes = np.c_[data.rewards, np.where(data.last, -1, np.roll(states, -1))][known]
    recur = np.sum(np.bincount(steps)[steps] > 1) > len(data) / 2
    return bool(recur and _codes(np.column_stack([steps, outcomes])).max() == steps.max())


def _codes(rows: Floats) -> Ints:
    """(n,) from 0, equal for equal rows."""
    return np.unique(row_digests(rows, exact=True), return_inverse=True)[1]

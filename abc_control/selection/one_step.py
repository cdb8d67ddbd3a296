"""Choose between single rows and cohorts, by how well each predicts one held-out step."""

import numpy as np
from scipy.special import huber

from abc_control.beliefs.cohorts.grouping import PlacedRows
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.corpus.cases import TOLERANCE
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.recognition import row_digests
from abc_control.corpus.values import Continuations
from abc_control.encoder.model import Encoder
from abc_control.method import splits
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.threads import in_chunks

_REPEATS = 64  # equal observations that make a cohort by themselves
# Single rows win if their error is at most this share of the cohorts'. Pure noise gives about 1.2.
_IF_PREDICTABLE, _OTHERWISE = 1.12, 0.95
_MOST_COMPARED = 10_000


def compared(rows: EncodedRows, cohorts: CohortModel) -> tuple[bool, tuple[float, float]]:
    """Whether single rows win, and their held-out error beside the cohorts'."""
    checks = splits.sample_of(rows.data.acted & cohorts.held_out, _MOST_COMPARED, rows.config.seed)
    errors = _held_out_errors(rows, cohorts, checks)
    share = _IF_PREDICTABLE if _predictable(rows.data, rows.encoder, checks) else _OTHERWISE
    return errors[0] <= errors[1] * share, errors


def repeats_exactly(data: Dataset) -> bool:
    """Whether most rows' states recur often, or their steps recur and never turn out otherwise.

    Equal rows then form cohorts by themselves, or need none. They keep the effects that are
    particular to one state, which small networks miss.
    """
    states = _codes(data.observations)
    if np.mean(np.bincount(states)[states] >= _REPEATS) > 0.5:
        return True
    known = data.acted & (~data.last | data.terminal[data.episodes])
    steps = _codes(np.column_stack([states, data.actions])[known])
    outcomes = np.c_[data.rewards, np.where(data.last, -1, np.roll(states, -1))][known]
    recur = np.sum(np.bincount(steps)[steps] > 1) > len(data) / 2
    return bool(recur and _codes(np.column_stack([steps, outcomes])).max() == steps.max())


def _codes(rows: Floats) -> Ints:
    """(n,) from 0, equal for equal rows."""
    return np.unique(row_digests(rows, exact=True), return_inverse=True)[1]


def _predictable(data: Dataset, encoder: Encoder, checks: Ints) -> bool:
    """Whether the encoder foresees over half of the typical change in most features that move."""
    rows = checks[~data.last[checks]]
    if len(rows) == 0:
        return False
    windows = encoder.windows(data.observations, data.actions, data.steps)
    following = windows.inputs_at(rows + 1)
    changes = following - windows.inputs_at(rows)
    typical = np.median(np.abs(changes - np.median(changes, axis=0)), axis=0)
    misses = np.abs(following - encoder.predict_next(windows.logged(rows)))
    moving = typical > TOLERANCE  # a clock's change is always the same
    return bool(
        moving.any() and np.median(np.median(misses, axis=0)[moving] / typical[moving]) < 0.5
    )


def _held_out_errors(rows: EncodedRows, cohorts: CohortModel, checks: Ints) -> tuple[float, float]:
    """How well blends of single rows, and of cohorts, predict one step's observed less expected.

    The loss is Huber's, or a few crashes or deaths would decide. 1 is the loss of predicting none.
    """
    data, config, outcomes = rows.data, rows.config, _one_step_surprises(cohorts)
    singles = rows.pooled((data.acted & ~cohorts.held_out).astype(float), 0.0)
    skip = np.zeros((len(checks), 2), int)
    hull = singles.decompose(rows.beliefs[checks], rows.groups[checks], skip, config.n_neighbors)
    by_rows = singles.cases.blend(hull, skip, singles.cases.running_sums(outcomes))
    assert cohorts.folds is not None
    placed = PlacedRows(data, cohorts.encoder, config, cohorts.folds, outcomes, outcomes)
    by_cohorts = placed.check(cohorts.search, checks, outcomes)[1]
    scale = outcomes[data.acted].std() or 1.0
    first, second, whole = (
        float(huber(1.0, errors / scale).mean())
        for errors in (by_rows - outcomes[checks], by_cohorts, outcomes[checks])
    )
    return first / (whole or 1.0), second / (whole or 1.0)


def _one_step_surprises(cohorts: CohortModel) -> Floats:
    """(n_rows,) reward + γ expected(next) − expected(present).

    By the members' mean: their differences would be noise that the system does not have.
    """
    data, encoder, discount = cohorts.search.data, cohorts.encoder, cohorts.search.config.discount
    assert data.rewards is not None
    windows = encoder.windows(data.observations, data.actions, data.steps)
    after, future = Continuations.of(data, data.rewards, discount, 0.0), np.zeros(len(data))
    future[after.open] = in_chunks(
        lambda at: encoder.expected(encoder.next_windows(data, windows, at)),
        np.flatnonzero(after.open),
    )
    present = in_chunks(lambda at: encoder.expected(windows.at(at)), np.arange(len(data)))
    return after.returns(future, discount) - present

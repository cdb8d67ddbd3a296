"""Where no world model can judge: keep single rows or cohorts, by their error on one step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import huber

from abc_control.beliefs.cohorts.grouping import PlacedRows, shrunk
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.beliefs.dynamics.model import DynamicsModel, fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.constants import NOISY_OUTCOME, ROWS_IF_PREDICTABLE, ROWS_OTHERWISE
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.values import Continuations
from abc_control.encoder.model import Encoder
from abc_control.method import splits
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.jobs import Job
from abc_control.solvers.threads import in_chunks
from abc_control.world.suitability import states_repeat, steps_repeat

if TYPE_CHECKING:
    from distributed import Client

_MOST_COMPARED = 10_000


def better_belief(
    data: Dataset, held_out: Bools, config: Config, progress: Progress, client: Client | None
) -> Model:
    """Equal rows keep the effects that are particular to one state, which small networks miss."""
    if steps_repeat(data) or (states_repeat(data) and not data.one_step):
        return DynamicsModel.fit(data, held_out, config, progress, client)
    if data.weighted or data.clusters is not None:  # single rows can allow for neither
        return ResponseModel.fit(data, held_out, config, progress)
    if data.one_step:
        cohorts = ResponseModel.fit(data, held_out, config, progress)
        if _mostly_noise(cohorts):
            return cohorts
        rows = EncodedRows(data, fit_encoder(data, held_out, config, progress), config)
    else:
        with Job(partial(fit_encoder, data, held_out, config, progress)) as encoding:
            cohorts = ResponseModel.fit(data, held_out, config, progress)
            rows = EncodedRows(data, encoding.result(), config)
    checks = splits.sample_of(data.acted & held_out, _MOST_COMPARED, config.seed)
    errors = _held_out_errors(rows, cohorts, checks)
    kept: Model = cohorts
    share = ROWS_IF_PREDICTABLE if _predictable(data, rows.encoder, checks) else ROWS_OTHERWISE
    if errors[0] <= errors[1] * share:
        kept = fit_corpus(rows, held_out, progress, client, predictable=True)
    return replace(kept, calibration=replace(kept.calibration, errors=errors))


def _mostly_noise(cohorts: CohortModel) -> bool:
    """Whether much of the outcome is left unexplained, and like rows do not share that part."""
    data, expected, values = cohorts.search.data, cohorts.expected, cohorts.values
    assert data.rewards is not None
    assert expected is not None
    assert values is not None
    left = (data.rewards - expected - values)[data.acted].var()
    return bool(
        left > NOISY_OUTCOME * data.rewards[data.acted].var() and cohorts.calibration.trust < 0.5
    )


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
    values = shrunk(outcomes, placed.advantages, placed.trust(cohorts.search, outcomes))
    by_cohorts = placed.predicted(cohorts.search, checks, values) - outcomes[checks]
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

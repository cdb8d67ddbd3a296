"""From a log to a model: fit both beliefs, and keep the one that predicts held-out steps better."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.beliefs.dynamics.model import DynamicsModel, fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.cluster import check_client
from abc_control.common.progress import Progress, recorded_losses
from abc_control.config import Config, dynamics_options
from abc_control.corpus.dataset import Dataset
from abc_control.method import large_logs, splits
from abc_control.method.model import Model
from abc_control.selection import one_step
from abc_control.selection.checks import check_log
from abc_control.solvers.threads import blas

if TYPE_CHECKING:
    from distributed import Client


def fit_model(
    data: Dataset, config: Config, progress: Progress, client: Client | None = None
) -> Model:
    check_client(client)
    check_log(data, config)
    with recorded_losses(progress) as losses, blas.alone():  # or its sums would vary with threads
        fit = _better_belief if len(data) <= config.max_cases else _by_sample
        model = fit(data, config, progress, client)
    return replace(model, losses=tuple(losses))


def _by_sample(data: Dataset, config: Config, progress: Progress, client: Client | None) -> Model:
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    sample, rows = large_logs.sample_of(data, held_out, config)
    guide, units = _better_belief(sample, config, progress, client), splits.units_of(data)
    held_out &= ~np.isin(units, units[rows])
    folds, weights = large_logs.folds_of(guide, rows, len(data)), np.ones(data.n_episodes)
    return large_logs.taken_in(guide, data, held_out, folds, weights, None, progress, client)


def _better_belief(
    data: Dataset, config: Config, progress: Progress, client: Client | None
) -> Model:
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    if config.belief == "response":
        return ResponseModel.fit(data, held_out, config, progress)
    if config.belief == "dynamics" or data.rewards is None or dynamics_options(config):
        return DynamicsModel.fit(data, held_out, config, progress, client)
    if one_step.repeats_exactly(data):
        return DynamicsModel.fit(data, held_out, config, progress, client)
    cohorts = ResponseModel.fit(data, held_out, config, progress)
    rows = EncodedRows(data, fit_encoder(data, held_out, config, progress), config)
    rows_win, errors = one_step.compared(rows, cohorts)
    if rows_win:
        return fit_corpus(rows, held_out, progress, client, errors)
    return replace(cohorts, calibration=replace(cohorts.calibration, errors=errors))

"""From a log to a model. Every fit starts here."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from abc_control.common.cluster import check_client
from abc_control.common.progress import Progress, recorded_losses
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method import large_logs
from abc_control.method.model import Model
from abc_control.selection.beliefs import select
from abc_control.selection.checks import check_log
from abc_control.solvers.compiling import announced
from abc_control.solvers.threads import blas

if TYPE_CHECKING:
    from distributed import Client


def fit_model(
    data: Dataset, config: Config, progress: Progress, client: Client | None = None
) -> Model:
    check_client(client)
    check_log(data, config)
    # With several threads of its own, BLAS would give sums that vary.
    with recorded_losses(progress) as losses, blas.alone(), announced():
        fit = partial(select, config=config, progress=progress, client=client)
        large = len(data) > config.max_cases
        model = large_logs.by_sample(data, fit, config, progress, client) if large else fit(data)
    return replace(model, losses=tuple(losses))

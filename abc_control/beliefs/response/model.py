"""The response belief as a ``Model``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from abc_control.beliefs.cohorts.grouping import PlacedRows
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.beliefs.response.effect import effect_of
from abc_control.beliefs.response.encoder import ResponseEncoder
from abc_control.beliefs.response.returns import Returns
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.method import splits
from abc_control.method.revision import Revision
from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from distributed import Client


class ResponseModel(CohortModel):
    """A row's value is its λ-return, less what its history promised."""

    belief = "response"

    @classmethod
    def learned(
        cls,
        data: Dataset,
        held_out: Bools,
        weights: Floats,
        step_weights: Floats | None,
        config: Config,
        progress: Progress,
    ) -> Self:
        from abc_control.beliefs.response.iteration import fit_response  # it imports torch

        folds = splits.folds_of(data, np.random.default_rng(config.seed))
        encoder = fit_response(data, folds, config, progress)
        rows = PlacedRows(data, encoder, config, folds, *_values(encoder, data, folds, config))
        return cls.of(rows, held_out, weights, step_weights).tested()

    def revalued(self, revision: Revision, progress: Progress) -> tuple[Floats, Floats]:
        return _values(revision.encoder, revision.data, revision.folds, self.search.config)

    def values_in(
        self, data: Dataset, folds: Ints | None, progress: Progress, client: Client | None
    ) -> tuple[Floats, Floats]:
        return _values(self.encoder, data, folds, self.search.config)

    def effect(self) -> float:
        assert isinstance(self.encoder, ResponseEncoder)
        return effect_of(self, self.encoder)


def _values(
    encoder: Encoder, data: Dataset, folds: Ints | None, config: Config
) -> tuple[Floats, Floats]:
    assert isinstance(encoder, ResponseEncoder)
    returns = Returns(encoder, data, config.discount, config.limits)
    expected = returns.expected(folds)
    return returns.improved(config.trace_decay) - expected, expected

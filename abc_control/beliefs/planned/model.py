"""The planned belief as a ``Model``."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from abc_control.beliefs.cohorts.averages import Averages
from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.beliefs.cohorts.grouping import UnplacedRows
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.common.errors import InputError
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method.model import SURE_EFFECT
from abc_control.method.revision import Revision, row_counts
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.threads import in_chunks
from abc_control.world.suitability import why_no_model

if TYPE_CHECKING:
    from distributed import Client

_SHARED = 0.6  # of the error of one row's value


class PlannedModel(CohortModel):
    """A row's value is what its action adds to the usual one, when its episode is rolled out.

    It is shrunk towards a network that learned from all such rollouts.

    The world model is not kept. So an edit that only drops or weighs rows keeps their values, and
    the result of the test of effect; any other plans again.
    """

    belief = "planned"
    simulates = True
    most_rows = 32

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
        if why := why_no_model(data):
            raise InputError(
                f"the planned belief needs a model of the system, but {why}. Fit with another."
            )
        from abc_control.beliefs.planned.fitting import fit_plan  # it imports torch

        plan, folds = fit_plan(data, config, progress), np.full(len(data), -1)
        folds[plan.rows] = plan.folds
        values, expected = _estimated(plan.encoder, data, folds)
        values[plan.rows] = plan.values
        rows = UnplacedRows(data, plan.encoder, config, folds, values, expected)
        counts = row_counts(data, weights, step_weights)
        averages = Averages(plan.encoder, data, folds, counts, config.discount)
        effects = plan.effect >= SURE_EFFECT
        model = cls.of(rows, effects, held_out, weights, step_weights, averages.lottery)
        assert model.values is not None
        shrunk_by = np.sqrt(np.mean((values - model.values)[data.acted] ** 2))
        return model.having(
            effect=plan.effect,
            shared_error=_SHARED * float(np.hypot(model.calibration.noise, shrunk_by)),
            mean_effects=averages.summed_up(averages.regress()),
        ).tested()

    def revised(self, revision: Revision, progress: Progress) -> Self:
        retrains = revision.retrains or bool((revision.origins < 0).any())
        return super().revised(replace(revision, retrains=retrains), progress)

    def revalued(self, revision: Revision, progress: Progress) -> tuple[Floats, Floats]:
        assert self.values is not None
        assert self.expected is not None
        return self.values[revision.origins], self.expected[revision.origins]

    def values_in(
        self, data: Dataset, folds: Ints | None, progress: Progress, client: Client | None
    ) -> tuple[Floats, Floats]:
        return _estimated(self.encoder, data, folds)

    def effect(self) -> float:
        return self.calibration.effect or 0.0


def _estimated(encoder: CohortEncoder, data: Dataset, folds: Ints | None) -> tuple[Floats, Floats]:
    """``values`` and ``expected`` by the networks, which stand in for rollouts in a large log."""
    every = encoder.windows(data.observations, data.actions, data.steps)

    def expected(rows: Ints) -> Floats:
        return encoder.expected(every.at(rows), None if folds is None else folds[rows])

    return encoder.logged_advantages(data, folds), in_chunks(expected, np.arange(len(data)))

"""The planned belief as a ``Model``."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from abc_control.beliefs.cohorts.averages import Averages
from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.beliefs.cohorts.grouping import UnplacedRows
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.common.constants import SHARED_ERROR, SURE
from abc_control.common.errors import InputError
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method.revision import Revision, row_counts
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.threads import in_chunks
from abc_control.world.suitability import why_no_model

if TYPE_CHECKING:
    from distributed import Client

    from abc_control.beliefs.planned.fitting import Plan
    from abc_control.world.model import World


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
        world: World | None = None,
    ) -> Self:
        """It plans in the ``world`` if one is given, and then at that one's prices."""
        if why := why_no_model(data):
            raise InputError(
                f"the planned belief needs a model of the system, but {why}. Fit with another."
            )
        from abc_control.beliefs.planned.fitting import fit_plan  # it imports torch

        plan, folds = fit_plan(data, config, progress, world), np.full(len(data), -1)
        folds[plan.rows] = plan.folds
        values, expected = _estimated(plan.encoder, data, folds)
        values[plan.rows] = plan.values
        rows = UnplacedRows(data, plan.encoder, config, folds, values, expected)
        counts = row_counts(data, weights, step_weights)
        averages = Averages(plan.encoder, data, folds, counts, config.discount)
        effects = plan.effect >= SURE
        model = cls.of(rows, effects, held_out, weights, step_weights, averages.lottery)
        assert model.values is not None
        shrunk_by = np.sqrt(np.mean((values - model.values)[data.acted] ** 2))
        model = model._with_rollouts(plan, world)
        return model.having(
            effect=plan.effect,
            shared_error=SHARED_ERROR * float(np.hypot(model.calibration.noise, shrunk_by)),
            mean_effects=averages.summed_up(averages.regress()),
        ).tested()

    def _with_rollouts(self, plan: Plan, world: World | None) -> Self:
        """With the rows' courses and harms, and with values of the reward alone."""
        n_rows, cases, (rows, features, changes) = (
            len(self.search.data),
            self.search.cases,
            plan.courses,
        )
        courses = np.full((n_rows, *changes.shape[1:]), np.nan, np.float32)
        courses[rows] = changes
        model = replace(self, courses=courses if features else None).having(followed=features)
        if not plan.harms.size:
            return model
        harms, rolled = np.zeros((n_rows, *plan.harms.shape[1:])), np.zeros(n_rows, bool)
        harms[plan.rows], rolled[plan.rows] = plan.harms, True
        # A row that the model had no room for takes its cohort's mean.
        totals, counts = (
            np.add.reduceat(x[cases.members], cases.bounds[:-1]) for x in (harms, 1 * rolled)
        )
        spare = ~rolled[cases.members]
        harms[cases.members[spare]] = (totals / counts.clip(1)[:, None, None])[cases.owners[spare]]
        paid = (
            0.0
            if world is None or world.prices is None
            else harms[:, 0] @ world.prices * world.unit
        )
        assert self.values is not None
        return replace(model, values=self.values + paid, harm_values=harms)

    def revised(self, revision: Revision, progress: Progress) -> Self:
        retrains = revision.retrains or bool((revision.origins < 0).any())
        return super().revised(replace(revision, retrains=retrains), progress)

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

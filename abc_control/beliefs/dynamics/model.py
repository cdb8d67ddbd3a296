"""The dynamics belief as a ``Model``."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from abc_control.beliefs.dynamics.effect import effect_of
from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.beliefs.dynamics.pooling import EncodedRows, calibrate, rescaled
from abc_control.beliefs.dynamics.precedents import Precedents
from abc_control.beliefs.dynamics.valuing import guided_values, with_values
from abc_control.common.constants import COST_PER_NOISE, MOST_PENALTY
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.cases import Appraisal
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.bearing import bearing_of
from abc_control.method.model import Model, epsilon_of
from abc_control.method.practice import Practice
from abc_control.method.revision import Revision
from abc_control.method.search import Weighed
from abc_control.method.ventures import ventures_of
from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from distributed import Client


class DynamicsModel(Model):
    """A case is a row, or equal rows. The corpus backs its own values up."""

    belief = "dynamics"

    @classmethod
    def fit(
        cls,
        data: Dataset,
        held_out: Bools,
        config: Config,
        progress: Progress,
        client: Client | None = None,
    ) -> Model:
        encoder = fit_encoder(data, held_out, config, progress)
        return fit_corpus(EncodedRows(data, encoder, config), held_out, progress, client)

    def revised(self, revision: Revision, progress: Progress) -> Model:
        rows = EncodedRows(revision.data, revision.encoder, self.search.config)
        calibration, held_out = self.calibration, revision.held_out
        if revision.rescales:  # the penalties would carry the old rewards into every value
            calibration = rescaled(calibration, rows, held_out)
        search = rows.regrouped(revision.counts, calibration.pool_radius, revision.labels)
        model = DynamicsModel(
            search, calibration, self.epsilon, held_out, revision.episode_weights, None
        )
        return with_values(replace(model, step_weights=revision.step_weights), progress).tested()

    def values_in(
        self, data: Dataset, folds: Ints | None, progress: Progress, client: Client | None
    ) -> tuple[Floats | None, None]:
        return guided_values(self, data, progress, client), None

    def effect(self) -> float:
        return effect_of(self)

    def practice(self, windows: Floats, skip: Ints) -> Precedents:
        return Precedents(self, windows, skip)

    def weigh(
        self, windows: Floats, skip: Ints, owners: Ints, actions: Floats, practice: Practice
    ) -> Weighed:
        return self.search.weigh(windows, skip, owners, actions, self.n_neighbors)

    def expected_at(self, windows: Floats) -> Floats:
        return np.zeros(len(windows))

    def estimates(self, windows: Floats, skip: Ints, owners: Ints, actions: Floats) -> Floats:
        assert self.value_sums is not None
        weighed = self.search.weigh(windows, skip, owners, actions, self.n_neighbors)
        return self.search.cases.blend(weighed.hull, weighed.skip, self.value_sums)

    def doubts(self, appraisal: Appraisal) -> Floats:
        """The error of single rows is mostly that of their history's value, which candidates share.

        As a margin it would block every small correction, so only scatter counts.
        """
        return appraisal.scatters

    @cached_property
    def residual_cost(self) -> float:
        """The worse that blends predict, the more it is."""
        given, scale = self.search.config.residual_penalty, self.calibration.return_scale
        if given is not None:
            return given * scale
        return min(max(COST_PER_NOISE * self.calibration.noise, scale), MOST_PENALTY * scale)

    @property
    def backs_up(self) -> bool:
        return self.objective.rewarded and self.search.config.values != "logged"

    @property
    def action_width(self) -> float:
        config = self.search.config
        valued = self.objective.rewarded and config.evidence_penalty > 0
        return config.action_width if valued and self.search.data.schema.action.n_numbers else 0.0


def fit_corpus(
    rows: EncodedRows,
    held_out: Bools,
    progress: Progress,
    client: Client | None = None,
    predictable: bool = False,
) -> Model:
    """Everything after the encoder: pool, calibrate and value."""
    data, config = rows.data, rows.config
    calibration = calibrate(rows, held_out, config.pool_radius)
    found: dict[str, Any] = {
        "ventures": ventures_of(data),
        "bearing": bearing_of(rows.encoder, data),
    }
    calibration = replace(calibration, predictable=predictable, **found)
    epsilon = epsilon_of(config, calibration.residuals)
    search = rows.pooled(data.counts, calibration.pool_radius)
    del rows  # valuing needs the room
    model = DynamicsModel(search, calibration, epsilon, held_out, np.ones(data.n_episodes), None)
    return with_values(model, progress, client).tested()

"""The response belief as a ``Model``."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from abc_control.beliefs.cohorts.averages import Averages
from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.beliefs.cohorts.grouping import UnplacedRows, shrunk
from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.beliefs.response.effect import effect_of
from abc_control.beliefs.response.encoder import ResponseEncoder
from abc_control.beliefs.response.returns import Returns
from abc_control.beliefs.response.separate import calibrated
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.method import splits
from abc_control.method.mean_effects import MeanEffects
from abc_control.method.revision import Revision, row_counts
from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from distributed import Client

_MOST_CHECKED = 2000


class ResponseModel(CohortModel):
    """A row's value is its λ-return less what was expected, shrunk towards the networks'."""

    belief = "response"
    most_rows = 16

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
        counts = row_counts(data, weights, step_weights)
        averages = Averages(encoder, data, folds, counts, config.discount)
        mean_effects, effect = averages.summed_up(averages.regress()), None
        if _means_lead(data, config, mean_effects):
            encoder, mean_effects, effect = calibrated(encoder, data, averages)
        rows = UnplacedRows(
            data, encoder, config, folds, *_values(encoder, data, folds, config, 1.0)
        )
        found: dict[str, Any] = {
            "mean_effects": mean_effects,
            "shared_error": _shared_error(encoder, data, config, mean_effects),
        }
        model = (
            cls.of(rows, True, held_out, weights, step_weights)
            .having(effect=effect, **found)
            .tested()
        )
        if model.sees_no_effect:  # its advantages are noise, and must not say what is alike
            found["effect"] = model.calibration.effect
            model = cls.of(rows, False, held_out, weights, step_weights).having(**found)
        return model

    def revised(self, revision: Revision, progress: Progress) -> Self:
        config, known = self.search.config, self.calibration.mean_effects
        if (
            revision.retrains
            or self.calibration.harms
            or not _means_lead(revision.data, config, known)
        ):
            return super().revised(revision, progress)
        assert isinstance(revision.encoder, ResponseEncoder)
        assert revision.folds is not None
        encoder, data = revision.encoder, revision.data
        averages = Averages(encoder, data, revision.folds, revision.counts, config.discount)
        encoder, mean_effects, effect = calibrated(encoder, data, averages, again=True)
        renewed = self.having(mean_effects=mean_effects, effect=effect)
        return CohortModel.revised(renewed, replace(revision, encoder=encoder), progress)

    def revalued(self, revision: Revision, progress: Progress) -> tuple[Floats, Floats]:
        if self.calibration.harms:  # its advantage network learned the rewards net of those
            return super().revalued(revision, progress)
        return _values(
            revision.encoder,
            revision.data,
            revision.folds,
            self.search.config,
            self.calibration.trust,
        )

    def values_in(
        self, data: Dataset, folds: Ints | None, progress: Progress, client: Client | None
    ) -> tuple[Floats, Floats]:
        return _values(self.encoder, data, folds, self.search.config, self.calibration.trust)

    def effect(self) -> float:
        if self.search.data.one_step and self.calibration.mean_effects is not None:
            return self.calibration.effect or 0.0  # it was found with the mean effects
        assert isinstance(self.encoder, ResponseEncoder)
        return effect_of(self, self.encoder)


def _means_lead(data: Dataset, config: Config, effects: MeanEffects | None) -> bool:
    """Over several steps an action can matter at its moment, and yet add nothing on average.

    Its mean effect also counts on later actions that a limit may forbid.
    """
    if effects is None:
        return False
    return data.one_step or (data.schema.action.discrete and effects.sure and not config.limits)


def _values(
    encoder: Encoder, data: Dataset, folds: Ints | None, config: Config, trust: float
) -> tuple[Floats, Floats]:
    assert isinstance(encoder, ResponseEncoder)
    returns = Returns(encoder, data, config.discount, config.limits)
    expected = returns.expected(folds)
    surprises = returns.improved(config.trace_decay) - expected
    return shrunk(surprises, encoder.logged_advantages(data, folds), trust), expected


def _shared_error(
    encoder: CohortEncoder, data: Dataset, config: Config, mean_effects: MeanEffects
) -> float:
    """The jackknife error of one action's advantage over another's, from the members' spread."""
    rows = splits.sample_of(data.acted, _MOST_CHECKED, 0)
    windows = encoder.windows(data.observations, data.actions, data.steps).at(rows)
    each, taken, usual = np.arange(len(rows)), data.actions[rows], encoder.practice(windows).usual
    gains = encoder.advantages(windows, each, taken) - encoder.advantages(windows, each, usual)
    variances = (len(gains) - 1) * gains.var(axis=0)[(taken != usual).any(axis=1)]
    variance = variances.sum() / max(len(variances), 1)
    usual_exists = data.schema.action.discrete and mean_effects.shares is None
    if usual_exists and _means_lead(data, config, mean_effects):
        variance += np.mean(np.square(mean_effects.errors)[taken[:, 0].astype(int)]) * 2
    return float(f"{np.sqrt(variance):.2g}")

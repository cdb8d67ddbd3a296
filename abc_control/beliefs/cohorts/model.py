"""A ``Model`` whose cases are cohorts, and whose values add to what the present expects."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.beliefs.cohorts.grouping import PlacedRows, UnplacedRows, cohort_size, shrunk
from abc_control.beliefs.cohorts.placing import placed
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.cases import Appraisal
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.bearing import bearing_of
from abc_control.encoder.practice import LearnedPractice
from abc_control.encoder.windows import Readings
from abc_control.method.model import Model, epsilon_of
from abc_control.method.practice import Practice
from abc_control.method.revision import Revision, row_counts
from abc_control.method.search import Weighed
from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from distributed import Client


class CohortModel(Model):
    """Its ``most_rows`` is the size of a cohort in a log that is not small."""

    most_rows: ClassVar[int]

    @classmethod
    @abstractmethod
    def learned(
        cls,
        data: Dataset,
        held_out: Bools,
        weights: Floats,
        step_weights: Floats | None,
        config: Config,
        progress: Progress,
    ) -> Self:
        """Train the networks, and make a model in which episodes and steps have these weights."""

    def revalued(self, revision: Revision, progress: Progress) -> tuple[Floats, Floats]:
        """``values`` and ``expected`` after an edit that keeps the networks. Here they stay."""
        assert self.values is not None
        assert self.expected is not None
        return self.values[revision.origins], self.expected[revision.origins]

    @classmethod
    def fit(
        cls,
        data: Dataset,
        held_out: Bools,
        config: Config,
        progress: Progress,
        client: Client | None = None,
    ) -> Self:
        return cls.learned(data, held_out, np.ones(data.n_episodes), None, config, progress)

    @classmethod
    def of(
        cls,
        trained: UnplacedRows,
        effects: bool,
        held_out: Bools,
        weights: Floats,
        step_weights: Floats | None,
        tied: bool = False,
    ) -> Self:
        """Lay out the belief, form the cohorts, and shrink the values towards the networks'.

        Cohorts that are small enough to be alike are too small to tell an effect by themselves.

        Args:
            effects, tied: As for ``bearing_of``.
        """
        bearing = bearing_of(trained.encoder, trained.data, effects, tied)
        encoder = placed(trained.encoder, trained.data, trained.folds, bearing, trained.config)
        rows = PlacedRows(*trained._replace(encoder=encoder))
        counts = row_counts(rows.data, weights, step_weights)
        size = cohort_size(counts, cls.most_rows)
        search = rows.cohorts(counts, size)
        trust = round(rows.trust(search, rows.values), 2)
        rows.values = shrunk(rows.values, rows.advantages, trust)
        calibration = replace(rows.calibration(search, size), trust=trust, bearing=bearing)
        epsilon = epsilon_of(rows.config, calibration.residuals)
        figures = rows.values, rows.expected, rows.folds, step_weights
        return cls(search, calibration, epsilon, held_out, weights, *figures)

    def revised(self, revision: Revision, progress: Progress) -> Self:
        data, config, size = revision.data, self.search.config, self.calibration.cohort_size
        held_out, weights = revision.held_out, revision.episode_weights
        if revision.retrains:
            return self.learned(data, held_out, weights, revision.step_weights, config, progress)
        assert isinstance(revision.encoder, CohortEncoder)
        assert revision.folds is not None
        assert size is not None
        values, expected = self.revalued(revision, progress)
        rows = PlacedRows(data, revision.encoder, config, revision.folds, values, expected)
        search = rows.cohorts(revision.counts, size, revision.labels)
        found = rows.calibration(search, size)
        calibration = replace(self.calibration, noise=found.noise, return_scale=found.return_scale)
        figures = values, expected, revision.folds, revision.step_weights
        model = type(self)(search, calibration, self.epsilon, held_out, weights, *figures)
        harms, courses = (
            None if part is None else part[revision.origins]
            for part in (self.harm_values, self.courses)
        )
        model = replace(model, harm_values=harms, courses=courses)
        return model if harms is not None else model.tested()

    @cached_property
    def encoder(self) -> CohortEncoder:
        assert isinstance(self.search.encoder, CohortEncoder)
        return self.search.encoder

    def practice(self, windows: Floats, skip: Ints) -> LearnedPractice:
        return self.encoder.practice(windows)

    def fallback(self, practice: Practice, owners: Ints, readings: Readings) -> Floats:
        """Where the log is a loop's, its rule and the network err in different ways out there."""
        actions, search = practice.fallback(owners, readings), self.search
        if not search.feedback.explains:
            return actions
        ruled = search.feedback.at(readings) + search.encoder.scaler.action_mean
        ruled = np.where(np.isnan(readings.taken), actions, ruled.clip(*search.data.action_range))
        return (actions + ruled) / 2

    def weigh(
        self, windows: Floats, skip: Ints, owners: Ints, actions: Floats, practice: Practice
    ) -> Weighed:
        assert isinstance(practice, LearnedPractice)
        beliefs = self.encoder.beliefs_with(windows, owners, actions, None, practice)
        return self.search.weigh(windows, skip, owners, actions, self.n_neighbors, beliefs)

    def placed(self, windows: Floats, actions: Floats, folds: Ints | None) -> Floats:
        return self.encoder.beliefs_with(windows, np.arange(len(windows)), actions, folds)

    def expected_at(self, windows: Floats) -> Floats:
        return self.encoder.expected(windows)

    def estimates(self, windows: Floats, skip: Ints, owners: Ints, actions: Floats) -> Floats:
        """By the networks, which are smoother than the cohorts that follow them."""
        advantages = self.encoder.advantages(windows, owners, actions).mean(axis=0)
        return self.encoder.expected(windows)[owners] + advantages

    def errors(self, appraisal: Appraisal) -> Floats:
        """Rows share the networks' faults, so however many they are, some doubt remains."""
        return np.hypot(appraisal.errors, self.calibration.shared_error)

    def doubts(self, appraisal: Appraisal) -> Floats:
        if self.simulates:  # the referee has tried its departures
            return appraisal.errors
        return np.hypot(appraisal.errors, self.calibration.shared_error / 2)

    @cached_property
    def residual_cost(self) -> float:
        """A stretch of one radius can miss this much of the networks' advantage."""
        given, radii = self.search.config.residual_penalty, self.search.cases.radii
        assert radii is not None
        scale = float(self.encoder.weights["advantage_scale"][0] * np.median(radii))
        return scale if given is None else given * scale

"""Turn stored observations and actions into standardised inputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abc_control.common.constants import FAMILIAR_MARGIN
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.labels import UNSEEN
from abc_control.corpus.schema import Schema
from abc_control.encoder import _input_kernel
from abc_control.encoder.labels import n_flags, numbering
from abc_control.solvers.arrays import Bools, Floats, Ints

_LEAST_INNOVATION = 1e-3  # an exactly predictable column must not have its rounding magnified
_MOST_ROWS = 200_000  # enough for a linear regression


@dataclass(frozen=True, eq=False)
class Scaler:
    """The fitted scaling.

    An observation's inputs are its standardised numbers (0 where missing), then flags for the
    labels of each text feature, then a flag for each feature that the log has gaps in.

    Attributes:
        schema: The log's columns.
        mean, scale, low, high: (n_features,) of the logged values.
        gaps: (n_features,) whether the feature was ever missing.
        action_mean, action_scale: Of each continuous component, or of each label's flag.
        transition: (n_inputs + 1, n_inputs) linear regression of the change to the next inputs.
        innovation_scale: (n_inputs,) the standard deviation of that regression's residual.
        flags: The ``label_flags``; None if each label has its own.
    """

    schema: Schema
    mean: Floats
    scale: Floats
    low: Floats
    high: Floats
    gaps: Bools
    action_mean: Floats
    action_scale: Floats
    transition: Floats
    innovation_scale: Floats
    flags: Ints | None = None

    @classmethod
    def fit(cls, data: Dataset, flags: Ints | None = None, gaps: Bools | None = None) -> Scaler:
        moments = np.array([_moments(column) for column in data.observations.T]).reshape(-1, 4).T
        labels, actions = data.schema.action.labels, data.actions[data.acted]
        if labels is None:
            action_moments = np.array([_moments(column)[:2] for column in actions.T]).T
        else:
            shares = np.bincount(actions[:, 0].astype(int), minlength=len(labels)) / len(actions)
            action_moments = np.array([shares, np.ones(len(labels))])
        mean, scale, low, high = moments
        gaps = np.isnan(data.observations).sum(axis=0) > 0 if gaps is None else gaps
        parts = data.schema, mean, scale, low, high, gaps, action_moments[0], action_moments[1]
        partial = cls(*parts, np.empty(0), np.empty(0), flags)

        rows = np.flatnonzero(~data.last)
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        before = partial.observations(data.observations[rows])
        change = partial.observations(data.observations[rows + 1]) - before
        design = np.column_stack([before, np.ones(len(rows))])
        transition = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ change)
        spread = np.sqrt(np.sum((change - design @ transition) ** 2, axis=0) / max(len(rows), 1))
        return cls(*parts, transition, np.maximum(spread, _LEAST_INNOVATION), flags)

    @cached_property
    def numeric(self) -> Ints:
        """The features that are numbers. They are the first inputs."""
        return np.flatnonzero([feature.labels is None for feature in self.schema.features])

    @cached_property
    def sources(self) -> Ints:
        """(n_inputs,) the feature behind each input."""
        flagged = np.repeat(np.arange(len(self.mean)), n_flags(self.schema, self.flags))
        return np.concatenate([self.numeric, flagged, np.flatnonzero(self.gaps)])

    @cached_property
    def feature_tables(self) -> tuple[Floats, Ints, Ints]:
        """The kernels' figures, places and flags."""
        counts = np.array([len(f.labels or ()) for f in self.schema.features], np.int64)
        firsts, sizes = counts.cumsum() - counts, n_flags(self.schema, self.flags)
        places = np.column_stack(
            [np.full(len(counts), -1), firsts, counts, np.full(len(counts), -1)]
        )
        places[self.numeric, 0] = np.arange(len(self.numeric))
        places[self.gaps, 3] = len(self.numeric) + sizes.sum() + np.arange(self.gaps.sum())
        own = (np.arange(counts.sum()) - firsts.repeat(counts))[:, None] * [1, 1]
        starts = len(self.numeric) + (sizes.cumsum() - sizes).repeat(counts)
        flags = starts[:, None] + (own if self.flags is None else self.flags)
        return np.column_stack([self.mean, self.scale, *self._limits]), places, flags

    @cached_property
    def action_tables(self) -> tuple[Floats, bool]:
        """The kernels' moments, and whether the actions are discrete."""
        return np.array([self.action_mean, self.action_scale]), self.schema.action.discrete

    @cached_property
    def regression(self) -> Floats:
        """As the kernels read it."""
        return np.ascontiguousarray(np.vstack([self.transition, self.innovation_scale]))

    @cached_property
    def rare(self) -> tuple[Floats, int]:
        """The ``numbering`` of the labels that share flags, and how many they are."""
        flags = self.feature_tables[2]
        return numbering(flags, self.sources), int(np.sum(flags[:, 0] != flags[:, 1]))

    def rare_labels(self, inputs: Floats) -> Ints | None:
        """Their numbers in rows that start with an observation. 0 is none, or a predicted mix."""
        if self.flags is None:
            return None
        numbers = inputs[:, : len(self.sources)] @ self.rare[0]
        return np.where(numbers == numbers.round(), numbers, 0).astype(np.int64)

    def observations(self, stored: Floats) -> Floats:
        """Map (n, n_features) to (n, n_inputs)."""
        stored, inputs = (
            np.ascontiguousarray(stored, float),
            np.zeros((len(stored), len(self.sources))),
        )
        _input_kernel.scale_observations(*self.feature_tables, stored, inputs)
        return inputs

    def actions(self, stored: Floats) -> Floats:
        """Map (n, width) to centred inputs, then a flag that the action is unknown."""
        inputs = np.zeros((len(stored), len(self.action_mean) + 1))
        _input_kernel.scale_actions(
            *self.action_tables, np.ascontiguousarray(stored, float), inputs
        )
        return inputs

    def expected(self, inputs: Floats) -> Floats:
        """The regression's next inputs."""
        return inputs + inputs @ self.transition[:-1] + self.transition[-1]

    def innovations(self, before: Floats, after: Floats) -> Floats:
        """The standardised part of ``after`` that the regression on ``before`` misses."""
        return (after - self.expected(before)) / self.innovation_scale

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        """Beyond these lie numbers outside their logged range, and unknown labels.

        Each end has its own margin, or a long upper tail would make a reading of 0 look ordinary.
        """
        centre, rounding = self.mean.clip(self.low, self.high), 1e-6 * np.abs(self.mean) + 1e-12
        lowest = self.low - FAMILIAR_MARGIN * (centre - self.low) - rounding
        highest = self.high + FAMILIAR_MARGIN * (self.high - centre) + rounding
        numeric = np.isin(np.arange(len(centre)), self.numeric)
        first_code = UNSEEN + 1
        return np.where(numeric, lowest, first_code), np.where(numeric, highest, np.inf)

    def wild(self, observations: Floats) -> Bools:
        """(n, n_features) values outside the log, and gaps where it has none."""
        far = (observations < self._limits[0]) | (observations > self._limits[1])
        return far | (np.isnan(observations) & ~self.gaps)

    def unfamiliar(self, observations: Floats, actions: Floats) -> tuple[str, ...]:
        """Say what in a window the log never held, whether or not the encoder attends to it.

        Args:
            observations: (n, n_features) stored, ending at the present.
            actions: (n - 1, width) stored actions between them.
        """
        if observations.size and np.isnan(observations[-1]).all():
            return ("every feature is missing",)
        far = (observations < self._limits[0]) | (observations > self._limits[1])
        lost = np.isnan(observations[-1]) & ~self.gaps
        reasons = []
        for j in np.flatnonzero(lost | far.any(axis=0)):
            feature = self.schema.features[j]
            if lost[j]:
                reasons.append(f"{feature.name} is missing, which it never is in the log")
            elif feature.labels is not None:
                reasons.append(f"{feature.name} has a label that the log does not")
            else:
                reads = "reads" if far[-1, j] else "lately read"
                reasons.append(
                    f"{feature.name} {reads} {observations[far[:, j], j][-1]:g}, outside its "
                    f"logged range of {self.low[j]:g} to {self.high[j]:g}"
                )
        if self.schema.action.unseen(actions).any():
            reasons.append("an earlier action is one that the log does not have")
        return tuple(reasons)


def _moments(column: Floats) -> tuple[float, float, float, float]:
    """The mean, scale, least and greatest of the values that are present."""
    present = column[~np.isnan(column)]
    if len(present) == 0:
        return 0.0, 1.0, 0.0, 0.0
    low, high = present.min(), present.max()
    constant = high - low <= 1e-12 * max(abs(low), abs(high))
    return present.mean(), (abs(low) or 1.0) if constant else present.std(), low, high

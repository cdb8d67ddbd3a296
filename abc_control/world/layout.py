"""How a world model treats each feature: as fixed, as a number that changes, or as a code."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.codes import MOST_LEVELS
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.world.transitions import Transitions

MOST_LABELS = 64
"""A feature with more is too fine for a network to say which comes next."""
_STRETCH = 0.5  # widths of the logged range by which a rollout may leave it
_PILED = 0.01  # the share of the rows that marks an end of the range as a hard bound


@dataclass(frozen=True, eq=False)
class Layout:
    """A feature that is none of these has too many labels to predict, or never changes.

    Attributes:
        changing: (n_features,) whether it ever changes within an episode.
        numbers: (n_numbers,) the features whose change is predicted.
        columns: (n_numbers,) their inputs.
        bounds: (2, n_numbers) the least and the greatest input that a rollout gives them.
        codes: (n_codes,) the features of which each level has a predicted chance.
        levels: (n_codes, most levels) their stored values, padded with infinity.
    """

    scaler: Scaler
    changing: Bools
    numbers: Ints
    columns: Ints
    bounds: Floats
    codes: Ints
    levels: Floats

    @classmethod
    def of(cls, data: Dataset, scaler: Scaler, after: Transitions) -> Layout:
        changing, following = after.changing(data), after.following[after.onward]
        numbers, codes, levels, bounds = [], [], [], []
        for j in np.flatnonzero(changing):
            column = np.append(data.observations[:, j], following[:, j])
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            text = data.schema.features[j].labels is not None
            if len(values) <= (MOST_LABELS if text else MOST_LEVELS):
                codes.append(j)
                levels.append(values)
            elif not text:
                numbers.append(j)
                ends = values[[0, -1]]
                open_ended = counts[[0, -1]] < max(_PILED * counts.sum(), 3)
                bounds.append(ends + open_ended * _STRETCH * np.ptp(ends) * np.array([-1, 1]))
        table = np.full((len(codes), max(map(len, levels), default=1)), np.inf)
        for row, values in zip(table, levels, strict=True):
            row[: len(values)] = values
        at = np.array(numbers, np.int64)
        scaled = (np.reshape(bounds, (-1, 2)).T - scaler.mean[at]) / scaler.scale[at]
        columns = np.searchsorted(scaler.numeric, at)
        return cls(scaler, changing, at, columns, scaled, np.array(codes, np.int64), table)

    def inputs_of(self, features: Ints) -> Bools:
        """(n_inputs,) those that hold these features' values. A flag for a gap holds none."""
        found = np.isin(self.scaler.sources, features)
        found[len(found) - self.scaler.gaps.sum() :] = False
        return found

    def level_inputs(self) -> Floats:
        """(n_codes × most levels, n_inputs) what each level puts among the inputs."""
        owners = np.repeat(self.codes, self.levels.shape[1])
        stored = np.full((len(owners), len(self.changing)), np.nan)
        stored[np.arange(len(owners)), owners] = np.nan_to_num(self.levels.ravel(), posinf=np.nan)
        return self.scaler.observations(stored) * self.inputs_of(self.codes)

    def levels_in(self, stored: Floats) -> Ints:
        """(n, n_codes) the nearest level of each code; -1 where it is missing."""
        cells = stored[:, self.codes]
        nearest = np.abs(np.nan_to_num(cells)[..., None] - self.levels).argmin(axis=2)
        return np.where(np.isnan(cells), -1, nearest)

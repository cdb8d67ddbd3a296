"""The regression of what follows a step on the steps before. Both tests of drift rest on it.

It is not the world model, which takes seconds to fit, and which some logs cannot have.
"""

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.estimation.basis import Maps
from abc_control.solvers.arrays import Floats, Ints

LAGS = 8
_N_CENTRES, _MOST_INPUTS = 100, 96


class NextStep:
    """Its terms are fitted to the first rows that it is asked about.

    Attributes:
        names: Of the outcomes: the features that are numbers, and then "reward".
    """

    def __init__(self, scaler: Scaler, hidden: str | None = None) -> None:
        """Nothing is predicted from the feature that is ``hidden``."""
        self._scaler, self._maps = scaler, Maps()
        seen = np.array([feature.name != hidden for feature in scaler.schema.features], bool)
        self._seen = seen[scaler.sources]
        self.names = [scaler.schema.features[j].name for j in scaler.numeric] + ["reward"]

    def design(self, log: Dataset, rows: Ints) -> Floats:
        """The last steps' inputs and actions, and radial basis functions of the present."""
        maps, scaler, lagged = self._maps, self._scaler, []
        numbers = slice(len(scaler.numeric))
        later = np.zeros((len(rows), len(scaler.numeric)))
        for lag in range(LAGS):
            at = rows - np.minimum(lag, log.steps[rows])
            name, most = ("earlier", _MOST_INPUTS // 4) if lag else ("inputs", _MOST_INPUTS)
            inputs = scaler.observations(log.observations[at]) * self._seen
            # The mean in place of a lost reading would look like a jump, and hide real ones.
            lost = np.isnan(log.observations[at][:, scaler.numeric])
            inputs[:, numbers] = later = np.where(lost, later, inputs[:, numbers])
            lagged.append(maps.leading(name, inputs, most))
            lagged.append(maps.leading("actions", scaler.actions(log.actions[at])[:, :-1], 8))
        present = [maps.unit("inputs", lagged[0]), maps.unit("actions", lagged[1]) / 2]
        early = log.steps[rows, None] == np.arange(LAGS)
        parts = [10 * np.hstack(lagged).clip(-10, 10), 10.0 * early, np.full((len(rows), 1), 100.0)]
        return np.hstack([*parts, 10 * maps.radial("present", present, _N_CENTRES)])

    def outcomes(self, log: Dataset, rows: Ints) -> Floats:
        """A reading is predicted mostly by the one before it, so that must be known too."""
        present, found = (
            log.observations[at][:, self._scaler.numeric] for at in (rows, (rows + 1) % len(log))
        )
        found[log.last[rows, None] | np.isnan(present)] = np.nan
        if log.rewards is not None:
            found = np.column_stack([found, log.rewards[rows]])
        found[~log.acted[rows]] = np.nan
        return found

    def ways(self, log: Dataset, rows: Ints, j: int) -> Floats:
        """What the errors of outcome ``j`` are summed along: 1, the action, the reading itself."""
        scaler, own = self._scaler, self._scaler.numeric[j : j + 1]
        actions = self._maps.leading("few", scaler.actions(log.actions[rows])[:, :-1], 2)
        readings = (log.observations[rows[:, None], own] - scaler.mean[own]) / scaler.scale[own]
        return np.hstack([np.ones((len(rows), 1)), actions, readings]).clip(-3, 3)

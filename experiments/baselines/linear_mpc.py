"""Model predictive control of one continuous action, on a linear model of the last steps."""

from itertools import product

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.method.rollouts import Histories
from abc_control.solvers.arrays import Floats

_LAGS = 8
# A plan holds one quantile of the logged actions for some steps, and then another.
_FIRST = 0.001, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.97, 0.98, 0.99, 0.999
_LATER, _HOLDS = (0.05, 0.3, 0.5, 0.7, 0.9), (1, 4)


class LinearMPC:
    """An actor that looks ``n_steps`` ahead. A small network learns the reward of a step."""

    def __init__(self, data: Dataset, n_steps: int, seed: int) -> None:
        assert data.rewards is not None
        steps = np.hstack([data.observations, data.actions])
        self._mean, self._scale = steps.mean(axis=0), steps.std(axis=0) + 1e-12
        steps, rows = (steps - self._mean) / self._scale, np.flatnonzero(~data.last)
        past = steps[rows[:, None] - np.minimum(np.arange(_LAGS), data.steps[rows, None])]
        past[:, 1:, -1] *= np.arange(1, _LAGS) <= data.steps[rows, None]
        following, rewards = steps[rows + 1, :-1], data.rewards[rows]
        self._model = require("sklearn.linear_model", "experiments").Ridge()
        self._model.fit(past.reshape(len(rows), -1), following)
        network = require("sklearn.neural_network", "experiments").MLPRegressor
        self._reward = network(hidden_layer_sizes=(32, 32), early_stopping=True, random_state=seed)
        self._reward.fit(np.hstack([steps[rows], following]), rewards / (rewards.std() or 1.0))
        choices = product(*(np.quantile(steps[:, -1], q) for q in (_FIRST, _LATER)), _HOLDS)
        self._plans = np.array([np.where(np.arange(n_steps) < n, a, b) for a, b, n in choices])

    def __call__(self, histories: Histories) -> Floats:
        steps = (np.dstack([histories.observations, histories.actions]) - self._mean) / self._scale
        past = steps[:, (steps.shape[1] - 1 - np.arange(_LAGS)).clip(0)]
        past[:, steps.shape[1] :, -1] = 0.0
        past, totals = (
            past.repeat(len(self._plans), axis=0),
            np.zeros(len(steps) * len(self._plans)),
        )
        for actions in np.tile(self._plans.T, len(steps)):
            past[:, 0, -1] = actions
            following = self._model.predict(past.reshape(len(past), -1))
            totals += self._reward.predict(np.hstack([past[:, 0], following]))
            past = np.roll(past, 1, axis=1)
            past[:, 0, :-1] = following
        best = self._plans[totals.reshape(len(steps), -1).argmax(axis=1), :1]
        return self._mean[-1] + self._scale[-1] * best

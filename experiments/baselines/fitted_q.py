"""Fitted Q iteration with extremely randomised trees (Ernst, Geurts and Wehenkel, JMLR 2005)."""

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.baselines.inputs import Inputs
from abc_control.method.rollouts import Histories
from abc_control.solvers.arrays import Floats

_N_TREES, _LEAF = 25, 5
_SHARES = 0.01, 0.15, 0.35, 0.5, 0.65, 0.85, 0.97, 0.99  # quantiles of a continuous action


class FittedQ:
    """An actor for one discrete or continuous action. It looks ``n_steps`` ahead."""

    def __init__(
        self, data: Dataset, history: int, discount: float, n_steps: int, seed: int
    ) -> None:
        assert data.rewards is not None
        self._inputs, ended = Inputs(data, history), data.terminal[data.episodes]
        self._options = np.unique(data.actions)
        if not data.schema.action.discrete:
            self._options = np.unique(np.quantile(data.actions, _SHARES))
        rows = np.flatnonzero(~data.last | ended)
        onward = ~data.last[rows]
        design = self._design(self._inputs.at(rows), data.actions[rows])
        following, future = self._inputs.at(rows[onward] + 1), np.zeros(len(rows))
        trees = require("sklearn.ensemble", "experiments").ExtraTreesRegressor
        self._trees = trees(_N_TREES, min_samples_leaf=_LEAF, random_state=seed)
        for _ in range(n_steps):
            self._trees.fit(design, data.rewards[rows] + discount * future)
            future[onward] = self._values(following).max(axis=1)

    def __call__(self, histories: Histories) -> Floats:
        inputs = self._inputs.flat(self._inputs.latest(histories))
        return self._options[self._values(inputs).argmax(axis=1), None]

    def _values(self, inputs: Floats) -> Floats:
        """(n, n_options)."""
        actions = np.tile(self._options, len(inputs))[:, None]
        design = self._design(inputs.repeat(len(self._options), axis=0), actions)
        return self._trees.predict(design).reshape(len(inputs), -1)

    def _design(self, inputs: Floats, actions: Floats) -> Floats:
        return np.hstack([inputs, self._inputs.scaler.actions(actions)[:, :-1]])

"""Fitted Q iteration with extremely randomised trees (Ernst, Geurts and Wehenkel, JMLR 2005)."""

import numpy as np

from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.baselines.inputs import Inputs
from abc_control.method.rollouts import Histories
from abc_control.solvers.arrays import Floats

_N_TREES, _LEAF = 25, 10


class FittedQ:
    """An actor with a forest for each discrete action. It looks ``n_steps`` ahead."""

    def __init__(
        self, data: Dataset, history: int, discount: float, n_steps: int, seed: int
    ) -> None:
        assert data.rewards is not None
        self._inputs, codes = Inputs(data, history), data.actions[:, 0]
        inputs, known = (
            self._inputs.at(np.arange(len(data))),
            ~data.last | data.terminal[data.episodes],
        )
        trees, future = (
            require("sklearn.ensemble", "experiments").ExtraTreesRegressor,
            np.zeros(len(data)),
        )
        self._forests = [
            trees(_N_TREES, min_samples_leaf=_LEAF, random_state=seed)
            for _ in range(data.schema.action.n_labels)
        ]
        for _ in range(n_steps):
            for code, forest in enumerate(self._forests):
                rows = known & (codes == code)
                forest.fit(inputs[rows], (data.rewards + discount * future)[rows])
            future = np.roll(self._values(inputs).max(axis=1), -1) * ~data.last

    def __call__(self, histories: Histories) -> Floats:
        inputs = self._inputs.flat(self._inputs.latest(histories))
        return self._values(inputs).argmax(axis=1, keepdims=True).astype(float)

    def _values(self, inputs: Floats) -> Floats:
        return np.column_stack([forest.predict(inputs) for forest in self._forests])

"""The baselines' inputs: the same window, innovations included, that our encoder sees."""

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Windows, latest
from abc_control.method.rollouts import Histories
from abc_control.solvers.arrays import Floats, Ints


class Inputs:
    """Flat windows of a log, or of running episodes. The present observation comes first."""

    def __init__(self, data: Dataset, history: int) -> None:
        self.history, self.scaler = history, Scaler.fit(data)
        self.windows = self.of(data)

    def of(self, log: Dataset) -> Windows:
        return Windows(self.scaler, self.history, False, log.observations, log.actions, log.steps)

    def flat(self, windows: Floats) -> Floats:
        """Drop the empty slot for a candidate action."""
        earlier = windows[:, 1:].reshape(len(windows), (self.history - 1) * windows.shape[2])
        return np.hstack([windows[:, 0, : len(self.scaler.sources)], earlier])

    def at(self, rows: Ints) -> Floats:
        return self.flat(self.windows.at(rows))

    def latest(self, histories: Histories) -> Floats:
        """(n, history, width) windows."""
        recent = histories.observations, histories.actions, histories.step
        return latest(self.scaler, self.history, False, *recent)[0]

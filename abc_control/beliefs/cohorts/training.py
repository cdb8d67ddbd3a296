"""What every training of a ``CohortEncoder`` does: learn usual practice and the next step."""

from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
import torch

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.common.constants import LASSO, LIGHT_LASSO
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder import ensemble
from abc_control.encoder.ensemble import CrossFitting, Ensemble
from abc_control.encoder.practice import N_COMPONENTS, atoms_of
from abc_control.encoder.torch_tools import choose_device
from abc_control.encoder.windows import last_step_of
from abc_control.solvers.arrays import Floats, Ints

_MOST_REGRESSED = 20_000  # rows that are enough for a regression
_SHARE_OF_UPDATES = 30  # a round of training takes this fraction of the configured updates
_PRACTICE_ROUNDS = 6

AnyEncoder = TypeVar("AnyEncoder", bound=CohortEncoder)


def first_weights(data: Dataset) -> dict[str, Floats]:
    """Those that are read off the log."""
    weights = {"last_step": np.array([float(last_step_of(data))])}
    if data.schema.action.n_numbers:
        weights["bounds"] = np.array(data.action_range)
        weights["atoms"] = atoms_of(data.actions[data.acted])
    return weights


def in_rewards(weights: dict[str, Floats], unit: float) -> dict[str, Floats]:
    """The weights of networks that learned rewards in this unit, for the rewards themselves.

    They have the layout that a model file gives back, so that sums round the same after loading.
    """
    scaled = "expected.last", "expected.skip", "advantage.last", "advantage.skip"
    return {
        name: np.array(array, float, order="C") * (unit if name.startswith(scaled) else 1.0)
        for name, array in weights.items()
    }


class Training(Generic[AnyEncoder]):
    """An encoder's networks in training, on the rows whose (n_rows,) fold is not -1.

    Attributes:
        encoder: It has their latest parameters.
        round: How many updates make one round.
    """

    def __init__(self, encoder: AnyEncoder, data: Dataset, folds: Ints, config: Config) -> None:
        self.encoder, self.config = encoder, config
        self.generator = torch.Generator().manual_seed(config.seed)
        self.rows = rows = np.flatnonzero(data.acted & (folds >= 0))
        self.folds, self.actions = folds[rows], data.actions[rows]
        self.windows = encoder.windows(data.observations, data.actions, data.steps).at(rows)
        self._counts = data.counts[rows] if data.weighted else None
        self._sampled = None if data.weights is None else data.weights[rows]
        self.round = -(-config.n_updates // _SHARE_OF_UPDATES)

    def learn(self, weights: dict[str, Floats]) -> None:
        self.encoder = replace(self.encoder, weights=self.encoder.weights | weights)

    def fitting(
        self,
        inputs: Floats,
        n_outputs: int,
        penalty: Floats | float,
        rare_size: float = 1.0,
        folds: Ints | None = None,
        of_practice: bool = False,
    ) -> CrossFitting:
        """Of a new network, with this share of the lasso on each input.

        Practice is learned as it was, and not as known probabilities would weigh it.
        """
        lasso = np.full(inputs.shape[1], LASSO / np.sqrt(len(inputs))) * penalty
        sizes, device = (inputs.shape[1], n_outputs), choose_device(self.config.device)
        network = Ensemble(*sizes, self.encoder.scaler, self.generator, rare_size=rare_size)
        folds = self.folds if folds is None else folds
        weights = self._sampled if of_practice else self._counts
        return CrossFitting(network, inputs, folds, lasso, device, self.generator, weights)

    def learn_transition(self, data: Dataset) -> None:
        """Ridge regression on the rows whose next observation is logged."""
        windows = self.encoder.windows(data.observations, data.actions, data.steps)
        rows = np.flatnonzero(data.acted & ~data.last)
        rows = rows[:: len(rows) // _MOST_REGRESSED + 1]
        design = self.encoder.design(windows.logged(rows))
        wanted = windows.scaler.innovations(windows.inputs_at(rows), windows.inputs_at(rows + 1))
        gram = design.T @ design + np.eye(design.shape[1])
        self.learn({"transition": np.linalg.solve(gram, design.T @ wanted).astype(float)})

    def learn_practice(self, inputs: Floats) -> Ensemble:
        scaler = self.encoder.scaler
        width, n_updates = len(scaler.action_mean), _PRACTICE_ROUNDS * self.round
        if scaler.schema.action.discrete:
            usual = self.fitting(inputs, width, LIGHT_LASSO, of_practice=True)
            usual.fit("usual practice", self.actions[None], ensemble.cross_entropy, n_updates)
            self.learn(usual.network.weights("usual"))
            return usual.network
        scaled = scaler.actions(self.actions)[:, :-1]
        usual = self.fitting(inputs, N_COMPONENTS * (1 + 2 * width), LIGHT_LASSO, of_practice=True)
        usual.fit("usual practice", scaled[None], ensemble.mixture_deviance, n_updates)
        self.learn(usual.network.weights("usual"))
        departures = scaled - self.encoder.practice(self.windows).mean
        self.learn({"departure_scale": np.maximum(departures.std(axis=0), 0.01)})
        return usual.network

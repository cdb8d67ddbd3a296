"""Fit the response networks by approximate policy iteration."""

from dataclasses import replace

import numpy as np

from abc_control.beliefs.cohorts import training
from abc_control.beliefs.response.encoder import KIND, NEXT_SIZE, ResponseEncoder
from abc_control.beliefs.response.returns import Returns
from abc_control.common.constants import LIGHT_LASSO
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import in_reward_units, keep_episodes
from abc_control.encoder.labels import label_flags
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.torch_tools import one_thread
from abc_control.encoder.windows import longest_history
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS

_ROUNDS, _ONE_ROUND = (1, 1, 1, 1, 1, 1, 1, 3), (6,)  # their relative lengths
_FIRST_DECAY, _DECAY_STEP = 0.95, 0.15  # λ falls by this each round, to the configured one


def fit_response(data: Dataset, folds: Ints, config: Config, progress: Progress) -> ResponseEncoder:
    """Train on the rows whose (n_rows,) fold is not -1."""
    scaler, longest = Scaler.fit(data, label_flags(data, config)), int(np.diff(data.starts).max())
    history = config.history or min(longest_history(data, scaler.flags), longest)
    encoder = ResponseEncoder(KIND, history, scaler, training.first_weights(data))
    used, (scaled, unit) = np.maximum.reduceat(folds, data.starts[:-1]) >= 0, in_reward_units(data)
    with one_thread(config.device):
        run = _Run(encoder, keep_episodes(scaled, used), folds[used[data.episodes]], config)
        run.iterate(progress)
    return replace(encoder, weights=training.in_rewards(run.encoder.weights, unit))


class _Run(training.Training[ResponseEncoder]):
    def __init__(
        self, encoder: ResponseEncoder, data: Dataset, folds: Ints, config: Config
    ) -> None:
        super().__init__(encoder, data, folds, config)
        self.returns = Returns(encoder, data, config.discount, config.limits)
        self.learn_transition(data)
        inputs = encoder.inputs(self.windows)
        self.learn_practice(inputs)
        self.expected = self.fitting(inputs, 1, LIGHT_LASSO)
        self.heads = encoder.heads(self.actions)
        inputs = self.encoder.action_inputs(self.windows, np.arange(len(inputs)), self.actions)
        penalised = np.ones(inputs.shape[1])
        penalised[len(penalised) - 2 * data.schema.action.n_numbers :] = 0.0  # always wanted
        self.advantage = self.fitting(inputs, self.heads.shape[1], penalised, NEXT_SIZE)

    def iterate(self, progress: Progress) -> None:
        """Fit to the logged returns, and then in turn to those of the policy that this suggests."""
        lengths = _ROUNDS if self.returns.look_ahead else _ONE_ROUND
        returns: Floats = np.tile(self.returns.logged()[self.rows], (N_MEMBERS, 1))
        centre, scale, ones = returns.mean(), returns.std() or 1.0, np.ones((len(self.rows), 1))
        with progress_bar("learning responses", len(lengths), progress) as bar:
            for done, length in enumerate(lengths):
                if done:
                    decay = max(self.config.trace_decay, _FIRST_DECAY - _DECAY_STEP * (done - 1))
                    returns = self.returns.targets(decay)[self.rows].T
                n_updates, stage = self.round * length, f"expected return, round {done + 1}"
                self.expected.regress(stage, (returns - centre) / scale, ones, n_updates)
                self.learn(self.expected.network.weights("expected", scale, centre))
                surprises = returns - self.encoder.expectations(self.windows)
                spread, stage = surprises.std() or 1.0, f"advantage, round {done + 1}"
                self.advantage.regress(stage, surprises / spread, self.heads, n_updates)
                self.learn(self.advantage.network.weights("advantage", spread))
                bar.update()

    def learn(self, weights: dict[str, Floats]) -> None:
        super().learn(weights)
        self.returns.encoder = self.encoder

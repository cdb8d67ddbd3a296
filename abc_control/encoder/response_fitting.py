"""Fit the response networks by approximate policy iteration, and place beliefs by them."""

from dataclasses import replace

import numpy as np
import torch

from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.encoder import ensemble
from abc_control.encoder.labels import label_flags
from abc_control.encoder.networks import RareLabels
from abc_control.encoder.practice import N_COMPONENTS, atoms_of
from abc_control.encoder.response import KIND, N_MEMBERS, NEXT_SIZE, ResponseEncoder, out_of_fold
from abc_control.encoder.returns import Returns
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.torch_tools import choose_device, one_thread
from abc_control.encoder.windows import longest_history
from abc_control.solvers.arrays import Floats, Ints

_ROUNDS, _ONE_ROUND = (1, 1, 1, 1, 1, 1, 1, 3), (6,)  # their relative lengths
_PRACTICE_LENGTH = 6
_FIRST_DECAY, _DECAY_STEP = 0.95, 0.15  # λ falls by this each round, to the configured one
_SHARE_OF_UPDATES = 30  # a round takes this fraction of the configured updates
_LASSO = 0.6  # over √rows
_LIGHT_LASSO = 0.3  # of that, for practice and outcomes, on which many features bear a little
_N_AXES = 8
_FEATURES_SPREAD, _ACTION_SPREAD = 0.4, 0.2  # in a belief, where the advantage has 1
_PROGNOSIS = 0.3  # how much a feature counts for predicting the outcome, against the response
_MOST_ROWS = 20_000  # enough for a regression, or for principal axes


def fit_response(data: Dataset, folds: Ints, config: Config, progress: Progress) -> ResponseEncoder:
    """Train on the rows whose (n_rows,) fold is not -1."""
    assert data.rewards is not None
    scaler, unit = (
        Scaler.fit(data, label_flags(data, config)),
        float(np.abs(data.rewards).max() or 1.0),
    )
    lengths = np.diff(data.starts)
    # Without the step number, a follow-up of fixed length would look like a hazard.
    weights = {"last_step": np.array([lengths[data.terminal].max(initial=1) - 1.0])}
    if data.schema.action.n_numbers:
        weights["bounds"] = np.array(data.action_range)
        weights["atoms"] = atoms_of(data.actions[data.acted])
    history = config.history or min(longest_history(data, scaler.flags), int(lengths.max()))
    encoder = ResponseEncoder(KIND, history, scaler, weights)

    used = np.maximum.reduceat(folds, data.starts[:-1]) >= 0
    # Rounding to float32 makes training identical, bit for bit, for rescaled rewards.
    rewards = (data.rewards / unit).astype(np.float32).astype(float)
    part = keep_episodes(replace(data, rewards=rewards), used)
    with one_thread(config.device):
        run = _Run(encoder, part, folds[used[data.episodes]], config)
        run.iterate(progress)
        weights = run.encoder.weights | run.placing()
    # In the layout that a model file gives back, so that sums round the same after loading.
    weights = {name: np.array(array, float, order="C") for name, array in weights.items()}
    for name in weights:
        if name.startswith(("expected.last", "expected.skip", "advantage.last", "advantage.skip")):
            weights[name] *= unit
    weights["advantage_scale"] *= unit
    return ResponseEncoder(KIND, history, scaler, weights)


class _Run:
    """The networks in training. Its encoder has their latest parameters."""

    def __init__(
        self, encoder: ResponseEncoder, data: Dataset, folds: Ints, config: Config
    ) -> None:
        self.encoder, self.config = encoder, config
        self.generator = torch.Generator().manual_seed(config.seed)
        self.returns = Returns(encoder, data, config.discount, config.limits)
        self.rows = rows = np.flatnonzero(data.acted & (folds >= 0))
        self.folds, self.actions = folds[rows], data.actions[rows]
        self.windows = self.returns.windows.at(rows)
        self.n_updates = -(-config.n_updates // _SHARE_OF_UPDATES)
        self._learn({"transition": self._transition(data)})

        inputs = encoder.inputs(self.windows)
        self._fit_practice(inputs)
        self.expected = self._network(inputs, 1, _LIGHT_LASSO)
        self.heads = encoder.heads(self.actions)
        inputs = self.encoder.action_inputs(self.windows, np.arange(len(rows)), self.actions)
        penalised = np.ones(inputs.shape[1])
        penalised[len(penalised) - 2 * data.schema.action.n_numbers :] = 0.0  # always wanted
        self.advantage = self._network(inputs, self.heads.shape[1], penalised, NEXT_SIZE)

    def iterate(self, progress: Progress) -> None:
        """Fit to the logged returns, and then in turn to those of the policy that this suggests."""
        lengths = _ROUNDS if self.returns.look_ahead else _ONE_ROUND
        returns: Floats = np.tile(self.returns.logged()[self.rows], (N_MEMBERS, 1))
        centre, scale = returns.mean(), returns.std() or 1.0
        with progress_bar("learning responses", len(lengths), progress) as bar:
            for done, length in enumerate(lengths):
                if done:
                    decay = max(self.config.trace_decay, _FIRST_DECAY - _DECAY_STEP * (done - 1))
                    returns = self.returns.targets(decay)[self.rows].T
                n_updates, ones = self.n_updates * length, np.ones((len(self.rows), 1))
                self.expected.regress(
                    f"expected return, round {done + 1}",
                    (returns - centre) / scale,
                    ones,
                    n_updates,
                )
                self._learn(self.expected.weights("expected", scale, centre))
                surprises = returns - self.encoder.expectations(self.windows)
                spread = surprises.std() or 1.0
                self.advantage.regress(
                    f"advantage, round {done + 1}", surprises / spread, self.heads, n_updates
                )
                self._learn(self.advantage.weights("advantage", spread))
                bar.update()

    def placing(self) -> dict[str, Floats]:
        """Principal axes of the inputs, each weighted by how much the networks use it."""
        encoder, some = self.encoder, slice(None, None, len(self.rows) // _MOST_ROWS + 1)
        windows, actions = self.windows[some], self.actions[some]
        inputs = encoder.inputs(windows)
        prognosis = self.expected.relevance()
        response = self.advantage.relevance()[: len(prognosis)]
        use = _PROGNOSIS * prognosis / np.linalg.norm(prognosis) + response / np.linalg.norm(
            response
        )
        use = use * _FEATURES_SPREAD / max(float(np.linalg.norm(inputs.std(axis=0) * use)), 1e-12)
        n_axes = _N_AXES
        if encoder.scaler.schema.action.n_numbers:
            inputs = np.hstack([inputs, encoder.scaler.actions(actions)[:, :-1]])
            use = np.append(use, np.full(actions.shape[1], _ACTION_SPREAD))
            n_axes += actions.shape[1]
        centre = inputs.mean(axis=0)
        _, sizes, directions = np.linalg.svd((inputs - centre) * use, full_matrices=False)
        n_axes = min(n_axes, self.config.belief_dim - 1, int(np.sum(sizes > 1e-4 * sizes.max())))
        axes = use[:, None] * directions[:n_axes].T
        members = encoder.advantages(windows, np.arange(len(actions)), actions)
        spread = out_of_fold(members, self.folds[some]).std() or 1.0
        return {"axes": axes, "centre": centre @ axes, "advantage_scale": np.array([spread])}

    def _fit_practice(self, inputs: Floats) -> None:
        scaler = self.encoder.scaler
        width, n_updates = len(scaler.action_mean), _PRACTICE_LENGTH * self.n_updates
        if scaler.schema.action.discrete:
            network = self._network(inputs, width, _LIGHT_LASSO)
            network.fit("usual practice", self.actions[None], ensemble.cross_entropy, n_updates)
            self._learn(network.weights("usual"))
            return
        scaled = scaler.actions(self.actions)[:, :-1]
        network = self._network(inputs, N_COMPONENTS * (1 + 2 * width), _LIGHT_LASSO)
        network.fit("usual practice", scaled[None], ensemble.mixture_deviance, n_updates)
        self._learn(network.weights("usual"))
        departures = scaled - self.encoder.practice(self.windows).mean
        self._learn({"departure_scale": np.maximum(departures.std(axis=0), 0.01)})

    def _learn(self, weights: dict[str, Floats]) -> None:
        self.encoder = replace(self.encoder, weights=self.encoder.weights | weights)
        self.returns.encoder = self.encoder

    def _network(
        self, inputs: Floats, n_outputs: int, penalty: Floats | float, size: float = 1.0
    ) -> ensemble.Ensemble:
        lasso = np.full(inputs.shape[1], _LASSO / np.sqrt(len(inputs))) * penalty
        device = choose_device(self.config.device)
        rare = RareLabels(*self.encoder.scaler.rare, N_MEMBERS, ensemble.HIDDEN + n_outputs, size)
        return ensemble.Ensemble(inputs, self.folds, n_outputs, lasso, rare, device, self.generator)

    def _transition(self, data: Dataset) -> Floats:
        """Ridge regression on the rows whose next observation is logged."""
        windows, rows = self.returns.windows, np.flatnonzero(data.acted & ~data.last)
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        design = self.encoder.design(windows.logged(rows))
        wanted = windows.scaler.innovations(windows.inputs_at(rows), windows.inputs_at(rows + 1))
        return np.linalg.solve(
            design.T @ design + np.eye(design.shape[1]), design.T @ wanted
        ).astype(float)

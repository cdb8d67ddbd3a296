"""A fitted encoder. Ours run in float64 on the CPU, so deciding needs neither torch nor a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.custom import checked_outputs
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Readings, Windows, latest, with_actions
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import Perceptrons

LAYERS = "first", "second", "last", "skip"
_BATCH = 1024  # windows whose hidden layers fit in the processor's cache


@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps windows to beliefs.

    The network's last layer feeds linear heads. The beliefs that the corpus stores and measures
    are principal components of the heads' weighted outputs, so an invertible map of that layer,
    which the heads would undo, changes nothing.

    Attributes:
        kind: "mlp", "gru" or "identity"; or for the user's own, "module" or "function".
        history: Tokens in a window.
        scaler: The fitted scaling.
        weights: The network's parameters, under torch's names. The heads' first outputs predict
            the innovation. "centre" and "axes" map the heads' outputs to beliefs; for the
            identity encoder, they are the window's mean and one factor for each entry.
        own: The user's function; or their module, before its training.
    """

    kind: str
    history: int
    scaler: Scaler
    weights: dict[str, Floats]
    own: Any = None

    @property
    def fixed(self) -> bool:
        """Whether it learns nothing, and its features are the belief."""
        return self.kind in ("identity", "function")

    @property
    def last_step(self) -> int:
        """The step number is an input, up to this; 0 if it is not."""
        return 0

    @property
    def attention(self) -> Floats:
        """How much each of the present's inputs counts in ranking a case's rows by nearness."""
        return np.ones(len(self.scaler.sources))

    def spanning(self, data: Dataset) -> Self:
        """For another corpus. What is unfamiliar follows it; the networks' scaling does not."""
        low, high = (
            np.where(np.isnan(ends), self.scaler.mean, ends)
            for ends in (np.fmin.reduce(data.observations), np.fmax.reduce(data.observations))
        )
        return replace(self, scaler=replace(self.scaler, schema=data.schema, low=low, high=high))

    def windows(self, observations: Floats, actions: Floats, steps: Ints) -> Windows:
        rows = observations, actions, steps
        return Windows(self.scaler, self.history, self._raw, *rows, self.last_step)

    def latest(self, observations: Floats, actions: Floats, steps: Ints | int) -> Floats:
        """The windows of (n, length, ...) stored histories, which end at these step numbers."""
        return self.read(observations, actions, steps).windows

    def read(self, observations: Floats, actions: Floats, steps: Ints | int) -> Readings:
        """:meth:`latest`, and what else decisions read."""
        recent = observations, actions, steps
        return latest(self.scaler, self.history, self._raw, *recent, self.last_step)

    def beliefs(self, windows: Floats) -> Floats:
        """Map (n, history, width) windows to (n, belief_dim)."""
        if self.fixed:
            axes = self.weights["axes"]
            return ((self.features(windows) - self.weights["centre"]) * axes)[:, axes > 0]
        matrix, offset = self._to_beliefs
        return self.features(windows) @ matrix + offset

    def beliefs_with(self, windows: Floats, owners: Ints, actions: Floats) -> Floats:
        """The belief of each stored ``actions[i]`` in the history ``windows[owners[i]]``."""
        return self.beliefs(with_actions(self.scaler, windows[owners], actions))

    def responses(self, windows: Floats, actions: Floats) -> list[Floats]:
        """The (n, k) figures that a feature must move to bear on decisions."""
        return [self.beliefs_with(windows, np.arange(len(windows)), actions)]

    def hidden(self, windows: Floats, owners: Ints, actions: Floats) -> Floats:
        """The last hidden layer for each of the same. The identity encoder has none."""
        if self.kind == "identity":
            return np.empty((len(owners), 0))
        windows = with_actions(self.scaler, windows[owners], actions)
        if self.kind == "mlp":
            return self._perceptron.hidden(flattened(windows))[0]
        return self._recur(windows) if self.own is None else self.features(windows)

    def outputs(self, windows: Floats) -> Floats:
        """The heads' standardised predictions."""
        return self._linear("heads", self.features(windows))

    def predict_next(self, windows: Floats) -> Floats:
        """The (n, n_inputs) inputs expected after each window's candidate action."""
        innovations = self._innovations(windows) * self.scaler.innovation_scale
        return self.scaler.expected(windows[:, 0, : len(self.scaler.sources)]) + innovations

    def next_windows(self, data: Dataset, windows: Windows, rows: Ints) -> Floats:
        """The history after each row; after a timeout, with the logged or predicted observation."""
        ends = data.last[rows]
        following = windows.inputs_at(np.where(ends, rows, rows + 1))
        after = self.predict_next(windows.logged(rows[ends]))
        if data.final_observations is not None:
            final = data.final_observations[data.episodes[rows[ends]]]
            known = ~np.isnan(final).all(axis=1)
            after[known] = self.scaler.observations(final[known])
        following[ends] = after
        return windows.after(rows, following)

    def features(self, windows: Floats) -> Floats:
        """What the heads read."""
        if self.kind == "mlp":
            return self._perceptron(flattened(windows))[0]
        if len(windows) > _BATCH:
            starts = range(0, len(windows), _BATCH)
            return np.vstack([self.features(windows[i : i + _BATCH]) for i in starts])
        if self.kind == "identity":
            return flattened(windows)
        if self.own is not None:
            return self._own_features(windows)
        return self._linear("last", self._recur(windows)) + self._linear("skip", flattened(windows))

    @property
    def _raw(self) -> bool:
        return self.kind == "gru" or self.own is not None

    @cached_property
    def _perceptron(self) -> Perceptrons:
        w = self.weights
        layers = ((w[f"{n}.weight"].T[None], w[f"{n}.bias"][None, None]) for n in LAYERS)
        own = (
            [] if self.scaler.flags is None else np.dsplit(w["rare.weight"], [len(w["first.bias"])])
        )
        return Perceptrons.of(*layers, own=own, number=self.scaler.rare_labels)

    @cached_property
    def _own_features(self) -> Callable[[Floats], Floats]:
        if self.fixed:
            return partial(checked_outputs, self.own)
        from abc_control.encoder.networks import outputs_of, trained

        return partial(outputs_of, trained(self.own, self.weights))

    @cached_property
    def _to_beliefs(self) -> tuple[Floats, Floats]:
        axes, w = self.weights["axes"], self.weights
        return w["heads.weight"].T @ axes, (w["heads.bias"] - w["centre"]) @ axes

    def _innovations(self, windows: Floats) -> Floats:
        return self.outputs(windows)[:, : len(self.scaler.sources)]

    def _linear(self, name: str, inputs: Floats) -> Floats:
        outputs = inputs @ self.weights[f"{name}.weight"].T
        outputs += self.weights[f"{name}.bias"]
        return outputs

    def _recur(self, windows: Floats) -> Floats:
        """torch's GRU, from the oldest token to the present, and the layer after it."""
        w = self.weights
        state = np.zeros((len(windows), w["first.weight_hh_l0"].shape[1]))
        for lag in reversed(range(self.history)):
            new = np.hsplit(windows[:, lag] @ w["first.weight_ih_l0"].T + w["first.bias_ih_l0"], 3)
            old = np.hsplit(state @ w["first.weight_hh_l0"].T + w["first.bias_hh_l0"], 3)
            reset, keep = _sigmoid(new[0] + old[0]), _sigmoid(new[1] + old[1])
            state = keep * state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        return silu(self._linear("second", state))


def flattened(windows: Floats) -> Floats:
    return windows.reshape(len(windows), windows.shape[1] * windows.shape[2])


def _sigmoid(x: Floats) -> Floats:
    y = np.negative(x)
    np.exp(np.minimum(y, 80.0, out=y), out=y)  # which float32 can hold
    y += 1.0
    return np.reciprocal(y, out=y)


def silu(x: Floats) -> Floats:
    x *= _sigmoid(x)
    return x

"""The response belief's encoder, whose advantage network also reads where an action leads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.encoder.model import flattened
from abc_control.encoder.practice import LearnedPractice
from abc_control.encoder.windows import without_candidate
from abc_control.solvers.arrays import Floats, Ints

KIND = "response"
# The lasso and the starting weights both favour a large input or output.
NEXT_SIZE, _EFFECT_SIZE, OWN_HEAD_SIZE = 3.0, 5.0, 0.3


@dataclass(frozen=True, eq=False)
class ResponseEncoder(CohortEncoder):
    def beliefs(self, windows: Floats) -> Floats:
        """Those of the histories alone: no advantage, and the log's mean action."""
        matrix, offset = self._to_beliefs
        return flattened(windows) @ matrix + offset

    def hidden(self, windows: Floats, owners: Ints, actions: Floats) -> Floats:
        """Of every member of the networks for the expected return and the advantage."""
        expected = self._network("expected").hidden(self.inputs(windows))[:, owners]
        advantage = self._network("advantage").hidden(self.action_inputs(windows, owners, actions))
        return np.hstack([*expected, *advantage])

    def advantages(
        self,
        windows: Floats,
        owners: Ints,
        actions: Floats,
        practice: LearnedPractice | None = None,
    ) -> Floats:
        outputs = self._network("advantage")(self.action_inputs(windows, owners, actions, practice))
        return np.vecdot(outputs, self.heads(actions))

    def inputs(self, windows: Floats) -> Floats:
        """(n, n_inputs) each window, without the place of its candidate action."""
        return without_candidate(windows, len(self.scaler.sources))

    def action_inputs(
        self,
        windows: Floats,
        owners: Ints,
        actions: Floats,
        practice: LearnedPractice | None = None,
    ) -> Floats:
        """What the advantage network reads, for ``actions[i]`` at ``windows[owners[i]]``.

        These are the inputs, the next observation that a regression predicts, and how much of that
        is the action's doing. Every row shows where an action leads, so this is known far better
        than what the action is worth. A continuous action follows, and its departure from usual.
        """
        inputs, scaled = self.inputs(windows), self.scaler.actions(actions)[:, :-1]
        departures = scaled - (practice or self.practice(windows)).mean.take(owners, 0)
        by_inputs, offset, by_action, effects = self._next_step
        following = (inputs @ by_inputs + offset).take(owners, 0) + scaled @ by_action
        parts = [inputs.take(owners, 0), following, departures @ effects]
        if self.scaler.schema.action.n_numbers:
            parts += [scaled, departures / self.weights["departure_scale"]]
        return np.concatenate(parts, axis=1)

    def heads(self, actions: Floats) -> Floats:
        """(n, n_outputs) factors on the advantage network's outputs.

        All actions share the first. Each discrete one has another of its own.
        """
        if not self.scaler.schema.action.discrete:
            return np.ones((len(actions), 1))
        return self._heads.take(np.fmax(actions[:, 0], -1).astype(np.int64), 0)

    @cached_property
    def _heads(self) -> Floats:
        """Of each label, and last of an action that is not known."""
        n = self.scaler.schema.action.n_labels
        return np.column_stack([np.ones(n + 1), OWN_HEAD_SIZE * np.eye(n + 1, n)])

    @cached_property
    def _next_step(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The two regressions as one, and the action's slopes alone, at the sizes that are read."""
        scaler, slopes, n = self.scaler, self.weights["transition"], len(self._entries)
        both = slopes * scaler.innovation_scale
        both[: len(scaler.sources)] += np.eye(len(scaler.sources)) + scaler.transition[:-1]
        both[-1] += scaler.transition[-1]
        both *= NEXT_SIZE
        return both[:n], both[-1], both[n:-1], _EFFECT_SIZE * slopes[n:-1]

    @cached_property
    def _to_beliefs(self) -> tuple[Floats, Floats]:
        axes, width = (
            self.weights["axes"],
            len(self.scaler.sources) + len(self.scaler.action_mean) + 2,
        )
        matrix = np.zeros((self.history * width, 1 + axes.shape[1]))
        matrix[self._entries, 1:] = axes[: len(self._entries)]
        return matrix, np.append(0.0, -self.weights["centre"])

    @cached_property
    def _entries(self) -> Ints:
        n_seen = len(self.scaler.sources)
        width = n_seen + len(self.scaler.action_mean) + 2
        return np.r_[:n_seen, width - 1 : self.history * width]

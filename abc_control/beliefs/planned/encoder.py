"""The planned belief's encoder. Its networks learned from rollouts in a world model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abc_control.beliefs.cohorts.encoder import CohortEncoder
from abc_control.common.constants import LEAST_SPREAD, PLANNER_REACH
from abc_control.encoder.codes import FLAG_SIZE
from abc_control.encoder.practice import ContinuousPractice, LearnedPractice
from abc_control.encoder.windows import without_candidate
from abc_control.solvers.arrays import Floats, Ints

KIND = "planned"
_SHARES = np.linspace(0, 1, 4)[:, None]  # of the way from the usual action to the planner's


class PlannedPractice(ContinuousPractice):
    """Its candidates lie on the line from the usual action to the planner's.

    Args:
        plans: (n, width) the planner's outputs.
    """

    def __init__(self, encoder: PlannedEncoder, outputs: Floats, plans: Floats) -> None:
        weights = encoder.weights
        super().__init__(outputs, encoder.scaler, weights["bounds"], weights["atoms"])
        self._plan = self.mean + PLANNER_REACH * np.hypot(self.spread, LEAST_SPREAD) * np.tanh(
            plans
        )

    @property
    def planned(self) -> Floats:
        """(n, width) the planner's stored action."""
        return self._stored(self._plan)

    def candidates(self, n: int) -> tuple[Ints, Floats]:
        shares, usual = _SHARES[-n:], self._mode[0][:, None]
        scaled = (usual + shares * (self._plan[:, None] - usual)).reshape(-1, usual.shape[2])
        return np.repeat(np.arange(len(usual)), len(shares)), self._stored(scaled)


@dataclass(frozen=True, eq=False)
class PlannedEncoder(CohortEncoder):
    """Its ``weights`` also hold a ``Memory``'s "coded" and "cuts", and any continuous "planner".

    An advantage is over the usual action, and the expected return is that of the usual action.
    """

    def inputs(self, windows: Floats) -> Floats:
        flags = FLAG_SIZE * (windows[:, 0].take(self._coded, 1) > self.weights["cuts"])
        return np.concatenate([without_candidate(windows, len(self.scaler.sources)), flags], axis=1)

    def practice(self, windows: Floats) -> LearnedPractice:
        if "planner.first.bias" not in self.weights:
            return super().practice(windows)
        inputs = self.inputs(windows)
        return PlannedPractice(
            self, self._network("usual")(inputs), self._network("planner")(inputs)[0]
        )

    def beliefs(self, windows: Floats) -> Floats:
        """Those of the histories alone: no advantage, and the log's mean action."""
        inputs = self.inputs(windows)
        places = inputs @ self.weights["axes"][: inputs.shape[1]] - self.weights["centre"]
        return np.concatenate([np.zeros((len(inputs), 1)), places], axis=1)

    def advantages(
        self,
        windows: Floats,
        owners: Ints,
        actions: Floats,
        practice: LearnedPractice | None = None,
    ) -> Floats:
        usual = (practice or self.practice(windows)).usual
        if self.scaler.schema.action.discrete:
            values = self._network("advantage")(self.inputs(windows))
            codes = np.fmax(actions[:, 0], 0).astype(np.int64)
            return values[:, owners, codes] - values[:, owners, usual[owners, 0].astype(np.int64)]
        inputs, factors = self.action_inputs(windows, owners, actions, usual)
        return np.vecdot(self._network("advantage")(inputs), factors)

    def hidden(self, windows: Floats, owners: Ints, actions: Floats) -> Floats:
        """Of every member of the networks for the expected return and the advantage."""
        inputs = self.inputs(windows)
        expected, read = self._network("expected").hidden(inputs)[:, owners], inputs[owners]
        if not self.scaler.schema.action.discrete:
            read = self.action_inputs(windows, owners, actions, self.practice(windows).usual)[0]
        return np.hstack([*expected, *self._network("advantage").hidden(read)])

    def action_inputs(
        self, windows: Floats, owners: Ints, actions: Floats, usual: Floats
    ) -> tuple[Floats, Floats]:
        """What the advantage network reads of continuous actions, and the factors on its outputs.

        Its outputs are slopes along the departure, so the usual action's advantage is exactly 0.
        """
        scaled, habits = (self.scaler.actions(part)[:, :-1] for part in (actions, usual))
        departures = (scaled - habits.take(owners, 0)) / self.weights["departure_scale"]
        parts = self.inputs(windows).take(owners, 0), scaled, departures
        return np.concatenate(parts, axis=1), departures

    @cached_property
    def _coded(self) -> Ints:
        return self.weights["coded"].astype(np.int64)

"""Tell when a history or an action is unlike any in the training rollouts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abc_control.corpus.labels import UNSEEN
from abc_control.corpus.schema import Schema
from abc_control.forecast.situations import Situations
from abc_control.solvers.arrays import Bools, Floats

_MARGIN = 0.25  # of a feature's range, beyond either end


@dataclass(frozen=True, eq=False)
class Familiar:
    """The (n_features,) range of the observations, and the (width,) one of continuous actions."""

    low: Floats
    high: Floats
    gaps: Bools
    action_low: Floats
    action_high: Floats

    @classmethod
    def of(cls, situations: Situations, action_low: Floats, action_high: Floats) -> Familiar:
        seen = situations.observations[:, -1]
        ends = np.fmin.reduce(seen), np.fmax.reduce(seen)
        return cls(*ends, np.isnan(seen).sum(axis=0) > 0, action_low, action_high)

    def doubts(self, schema: Schema, observations: Floats, action: Floats) -> list[str]:
        """Sentences on one (length, n_features) history and its action."""
        margin = _MARGIN * (self.high - self.low) + 1e-6 * np.abs(self.high) + 1e-12
        far = (observations < self.low - margin) | (observations > self.high + margin)
        lost, reasons = np.isnan(observations[-1]) & ~self.gaps, []
        for j, feature in enumerate(schema.features):
            if lost[j]:
                reasons.append(f"{feature.name} is missing, which it never was in the rollouts")
            elif feature.labels and (far[:, j] | (observations[:, j] == UNSEEN)).any():
                reasons.append(f"{feature.name} has a label that the rollouts never had")
            elif far[:, j].any():
                reasons.append(
                    f"{feature.name} reads {observations[far[:, j], j][-1]:g}, far outside the "
                    f"rollouts' range of {self.low[j]:g} to {self.high[j]:g}"
                )
        outside = (action < self.action_low) | (action > self.action_high)
        if not schema.action.discrete and outside.any():
            reasons.append("the action is outside the simulator's action space")
        return reasons

"""Place a history and an action by networks: histories are alike if they should respond alike.

Three small networks read a window: usual practice, the expected return, and an action's advantage.
Each is an ensemble whose members trained outside one fold of the log.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import LAYERS, Encoder
from abc_control.encoder.practice import LearnedPractice, practice_of
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import Perceptrons
from abc_control.solvers.threads import in_chunks


@dataclass(frozen=True, eq=False)
class CohortEncoder(Encoder, ABC):
    """Its ``weights`` hold each network's layers, as "expected.first.weight" and so on, and:

    - "last_step": the step number is an input, up to this; 0 if it is not.
    - "bounds", "atoms", "departure_scale": of continuous actions, the logged range, the values
      that often recur, and how far they typically lie from usual practice's mean.
    - "transition": a linear regression of the innovation on the inputs, the action and 1.
    - "centre", "axes", "advantage_scale": these place a history and an action as a belief.

    Where a method takes ``folds``, each window is read by the member of that number alone, which
    never trained on it. A fold of -1, or no folds, takes the members' mean. One that takes
    ``practice`` would otherwise compute that of its windows.
    """

    @abstractmethod
    def inputs(self, windows: Floats) -> Floats:
        """(n, n_inputs) what the networks read of each history. The observation comes first."""

    @abstractmethod
    def advantages(
        self,
        windows: Floats,
        owners: Ints,
        actions: Floats,
        practice: LearnedPractice | None = None,
    ) -> Floats:
        """(n_members, n_options) what each action adds to the return that its window expects."""

    @property
    def last_step(self) -> int:
        return int(self.weights["last_step"][0])

    @property
    def attention(self) -> Floats:
        sizes = np.linalg.norm(self.weights["axes"][: len(self.scaler.sources)], axis=1)
        return sizes if sizes.any() else super().attention

    def responses(self, windows: Floats, actions: Floats) -> list[Floats]:
        """Usual practice, the expected return and the advantage."""
        practice = self.practice(windows)
        advantages = self.advantages(windows, np.arange(len(windows)), actions, practice)
        return [practice.mean, self.expected(windows), advantages.mean(axis=0)]

    def beliefs_with(
        self,
        windows: Floats,
        owners: Ints,
        actions: Floats,
        folds: Ints | None = None,
        practice: LearnedPractice | None = None,
    ) -> Floats:
        beliefs = self.beliefs(windows).take(owners, 0)
        members = self.advantages(windows, owners, actions, practice)
        advantages = out_of_fold(members, None if folds is None else folds[owners])
        beliefs[:, 0] = advantages / self.weights["advantage_scale"]
        if n_numbers := self.scaler.schema.action.n_numbers:
            beliefs[:, 1:] += (
                self.scaler.actions(actions)[:, :-1] @ self.weights["axes"][-n_numbers:]
            )
        return beliefs

    def logged_advantages(self, data: Dataset, folds: Ints | None) -> Floats:
        """(n_rows,) those of a log's own actions; 0 where it has none."""
        every = self.windows(data.observations, data.actions, data.steps)

        def read(rows: Ints) -> Floats:
            members = self.advantages(every.at(rows), np.arange(len(rows)), data.actions[rows])
            return out_of_fold(members, None if folds is None else folds[rows])

        return in_chunks(read, np.arange(len(data))) * data.acted

    def practice(self, windows: Floats) -> LearnedPractice:
        return practice_of(self._network("usual")(self.inputs(windows)), self.scaler, self.weights)

    def mean_actions(self, windows: Floats, folds: Ints) -> Floats:
        """(n, n_action_inputs) usual practice's mean, each by its own member."""
        outputs = self._network("usual")(self.inputs(windows))
        means = [practice_of(member[None], self.scaler, self.weights).mean for member in outputs]
        return np.column_stack(
            [out_of_fold(part, folds) for part in np.transpose(means, (2, 0, 1))]
        )

    def expected(self, windows: Floats, folds: Ints | None = None) -> Floats:
        """(n,) the return from each history, before its action is known."""
        return out_of_fold(self.expectations(windows), folds)

    def expectations(self, windows: Floats) -> Floats:
        """(n_members, n) the same by each member."""
        return self._network("expected")(self.inputs(windows))[..., 0]

    def design(self, windows: Floats) -> Floats:
        """What "transition" multiplies, for windows that hold their action."""
        actions = windows[:, 0, len(self.scaler.sources) : -2]
        return np.hstack([self.inputs(windows), actions, np.ones((len(windows), 1))])

    def _innovations(self, windows: Floats) -> Floats:
        return self.design(windows) @ self.weights["transition"]

    def _network(self, name: str) -> Perceptrons:
        if name not in self._networks:
            w = self.weights
            layers = ((w[f"{name}.{n}.weight"], w[f"{name}.{n}.bias"]) for n in LAYERS)
            own = [
                w[f"{name}.{n}.rare"] for n in ("first", "skip") if self.scaler.flags is not None
            ]
            self._networks[name] = Perceptrons.of(*layers, own=own, number=self.scaler.rare_labels)
        return self._networks[name]

    @cached_property
    def _networks(self) -> dict[str, Perceptrons]:
        return {}


def out_of_fold(members: Floats, folds: Ints | None) -> Floats:
    """Reduce (n_members, n) figures to each one's own member's, or else to their mean."""
    mean = np.add.reduce(members) / len(members)
    if folds is None or len(members) == 1:
        return mean
    return np.where(folds < 0, mean, members[folds, np.arange(len(mean))])

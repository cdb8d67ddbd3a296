"""Ask what a world model's predictions rest on, by giving it parts of other rows' histories."""

import numpy as np
import torch
from torch import Tensor

from abc_control.common.constants import MATERIAL, REMEMBERED, STEADY, SURE
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.memory import tensor
from abc_control.world.networks import Networks, paying
from abc_control.world.transitions import Transitions

_ROWS = 2000  # of each fold


class Influence:
    """On rows that each member never trained on."""

    def __init__(self, networks: Networks, data: Dataset, folds: Ints) -> None:
        self._networks, self._memory, layout = networks, networks.memory, networks.layout
        rng, after = np.random.default_rng(0), Transitions.of(data)
        runs = [np.flatnonzero(after.onward & (folds == member)) for member in range(N_MEMBERS)]
        size = min(_ROWS, *map(len, runs))
        rows = np.concatenate([rng.permutation(run)[:size] for run in runs])
        self._histories, self._others = self._memory.read(data, rows), rng.permutation(len(rows))
        self._actions, following = self._memory.actions(data.actions[rows]), after.following[rows]
        self._following = tensor(layout.scaler.observations(following))
        self._rewards, self._levels = after.rewards[rows], layout.levels_in(following)
        self._predicted = np.append(layout.numbers, layout.codes)
        changes = (following - data.observations[rows]) / layout.scaler.scale
        self._changes = np.nan_to_num(changes[:, layout.numbers])
        self._known = np.c_[~np.isnan(changes[:, self._predicted]), np.ones(len(rows))]
        self._least = self._losses(self._histories, self._actions)

    def movable(self) -> Bools:
        """(n_features,) those that are surely predicted worse with another row's actions.

        Then in turn those that are predicted worse with another row's movable features too. A
        rollout copies the rest from the log: a model that simulated the hour or the weather would
        let them drift, and blame the controller.
        """
        changes, found = self._changes, np.zeros(len(self._networks.layout.changing), bool)
        usual, needed = np.median(changes, axis=0), np.zeros(self._least.shape[1])
        steady = np.mean(np.abs(changes - usual) <= 0.1 * np.abs(usual), axis=0) > STEADY
        needed[: len(usual)] = steady * MATERIAL * changes.var(axis=0)
        clocks = steady & (usual != 0)
        while True:
            worse = self._worse(
                self._memory.about(found, actions=True), self._actions[self._others], needed
            )
            if found[moved := self._predicted[worse[:-1]]].all():
                return found
            found[moved] = True
            needed[: len(usual)][clocks] = np.inf  # readings tell the hour, but do not move it

    def relevant(self, movable: Bools) -> Bools:
        """(n_features,) the movable ones, and what helps to predict the reward or any of these."""
        found, each = movable.copy(), np.eye(len(movable), dtype=bool)
        swaps, nothing = map(self._memory.about, each), np.zeros(self._least.shape[1])
        helps = np.array([self._worse(swapped, self._actions, nothing) for swapped in swaps])
        for _ in each:
            found |= helps[:, np.append(found[self._predicted], True)].any(axis=1)
        return found

    def remembers(self) -> bool:
        """Whether any feature, or the reward, is predicted worse after another row's past."""
        needed = REMEMBERED * self._least.mean(axis=0) + REMEMBERED**2 * self._variances
        return bool(self._worse(self._memory.past, self._actions, needed).any())

    @property
    def _variances(self) -> Floats:
        """Of what each loss is about, so that an error near 0 may grow without meaning anything."""
        codes = np.ones(self._levels.shape[1])
        return np.r_[self._changes.var(axis=0), codes, 1.0]

    def _worse(self, swapped: Bools, actions: Tensor, needed: Floats) -> Bools:
        """Which losses surely grow, by more than is needed, with these entries from other rows."""
        own, others = self._histories, self._histories[self._others]
        losses = self._losses(torch.where(torch.from_numpy(swapped), others, own), actions)
        growths = losses - self._least
        errors = growths.std(axis=0) / np.sqrt(len(growths))
        return growths.mean(axis=0) > np.maximum(SURE * errors, needed)

    @torch.no_grad()
    def _losses(self, histories: Tensor, actions: Tensor) -> Floats:
        """Squared errors: of the numbers, the codes' chances and the standardised reward."""
        networks, inputs = self._networks, torch.cat([histories, actions], 1)
        levels = networks.next_levels(inputs).numpy()
        chances = np.take_along_axis(levels, self._levels[..., None], 2)[..., 0]
        paid = networks.rewards(paying(self._memory, histories, actions, self._following)).numpy()
        errors = [networks.next_changes(inputs).numpy() - self._changes, 1 - chances]
        errors.append((paid - self._rewards) / networks.rewards.scale)
        return np.column_stack(errors) ** 2 * self._known

"""Train a world model's networks on a log."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from abc_control.common.constants import NETWORK_GAIN
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.encoder.ensemble import HIDDEN, CrossFitting, Ensemble, Loss
from abc_control.encoder.scaler import Scaler
from abc_control.method.harms import amounts_of
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.world.layout import Layout
from abc_control.world.memory import Memory, tensor
from abc_control.world.networks import Changes, Harms, Networks, Rewards, absent_levels, paying
from abc_control.world.transitions import Transitions

_WIDER = 64  # hidden units, where a network predicts many features
_SHARE_OF_UPDATES = 4  # a network takes this fraction of the configured updates
_N_CHECKS = 20
# Over √rows, on the present and on earlier steps. Labels need more: with a rare one, a network soon
# takes a chance likeness of histories for a rule.
_FOR_NUMBERS, _FOR_LABELS = (0.2, 0.8), (0.1, 4.0)
_RIDGES = 1.0, 30.0, 1e3, 3e4, 1e9  # each number takes the best on held-out rows
_HUBER = 2.0  # standard deviations of the errors, beyond which they count less
_CHUNK = 4096


def train(
    data: Dataset, scaler: Scaler, folds: Ints, config: Config, name: str, progress: Progress
) -> Networks:
    """Train each member outside its own fold of the rows.

    Args:
        name: What progress bars and losses call it.
    """
    with progress_bar(name, 3, progress) as bar:
        run = _Run(data, scaler, folds, config, name)
        changes = run.changes()
        bar.update()
        codes, ends = run.codes(), run.ends()
        bar.update()
        rewards, harms = run.rewards(), run.harms()
        bar.update()
    return Networks(run.memory, run.layout, changes, codes, ends, rewards, harms)


class _Run:
    def __init__(
        self, data: Dataset, scaler: Scaler, folds: Ints, config: Config, name: str
    ) -> None:
        self.data, self.folds, self.name = data, folds, name
        self.generator = torch.Generator().manual_seed(config.seed)
        self.n_updates = -(-config.n_updates // _SHARE_OF_UPDATES)
        self.memory, self.after = Memory(data, scaler, config.history), Transitions.of(data)
        self.layout = Layout.of(data, scaler, self.after)
        self.following = scaler.observations(self.after.following)
        step = self.memory.read(data, np.arange(len(data))), self.memory.actions(data.actions)
        ended, onward = (paying(self.memory, *step, to) for to in (None, tensor(self.following)))
        self.paying = torch.where(torch.from_numpy(self.after.ends[:, None]), ended, onward).numpy()
        self.inputs = torch.cat(step, 1).numpy()

    def changes(self) -> Changes | None:
        layout, rows = self.layout, self.after.onward
        if len(layout.numbers) == 0:
            return None
        known = ~np.isnan(self.after.following[rows][:, layout.numbers])
        changes = self.following - self.inputs[:, : self.memory.n_inputs]
        wanted = changes[rows][:, layout.columns] * known
        design, folds = self.inputs[rows].astype(float), self.folds[rows]
        slopes, offsets = _ridge(design, wanted, layout.columns, folds)
        left = (wanted - design @ slopes - offsets) * known
        own = folds, np.arange(len(folds))
        scale = np.sqrt(np.sum(left[own] ** 2, axis=0) / known.sum(axis=0).clip(1)).clip(1e-6)
        left /= scale

        def loss(outputs: Tensor, targets: Tensor) -> Tensor:
            wanted, known = targets.chunk(2, 2)
            errors = functional.huber_loss(outputs, wanted, reduction="none", delta=_HUBER)
            return 2 * (errors * known).sum(2)

        targets = np.dstack([left, np.broadcast_to(known, left.shape)])
        network = self._trained("next readings", rows, (len(scale), _WIDER), targets, loss)
        errors = np.empty_like(wanted)
        for part in np.array_split(own[1], len(folds) // _CHUNK + 1):
            outputs = network(tensor(design[part]).expand(N_MEMBERS, -1, -1)).numpy()
            errors[part] = (left[:, part] - outputs)[folds[part], np.arange(len(part))]
        helps = np.sum(known * errors**2, axis=0) < (1 - NETWORK_GAIN) * known.sum(axis=0)
        return Changes(tensor(slopes), tensor(offsets), network, tensor(scale * helps))

    def codes(self) -> Ensemble | None:
        layout, rows = self.layout, self.after.onward
        if len(layout.codes) == 0:
            return None
        absent = absent_levels(layout)

        def loss(outputs: Tensor, levels: Tensor) -> Tensor:
            logs = (outputs.unflatten(2, absent.shape) + absent).log_softmax(3)
            found = logs.gather(3, levels.long().clamp(min=0)[..., None])[..., 0]
            return -2 * (found * (levels >= 0)).sum(2)

        levels = layout.levels_in(self.after.following[rows])[None]
        return self._trained(
            "next codes", rows, (absent.numel(), _WIDER), levels.astype(float), loss
        )

    def ends(self) -> Ensemble | None:
        rows, ends = self.after.onward | (self.after.ends & self.data.acted), self.after.ends
        if not ends[rows].any():
            return None

        def loss(outputs: Tensor, ended: Tensor) -> Tensor:
            losses = functional.binary_cross_entropy_with_logits(outputs, ended, reduction="none")
            return 4 * losses[..., 0]  # ends are rare, so the lasso would outweigh them

        return self._trained("ends", rows, (1, HIDDEN), ends[None, rows, None].astype(float), loss)

    def rewards(self) -> Rewards:
        rows = self.after.settled(self.data)
        rewards = self.after.rewards[rows]
        mean, scale = float(rewards.mean()), float(rewards.std() or 1.0)

        def loss(outputs: Tensor, wanted: Tensor) -> Tensor:
            return (outputs - wanted)[..., 0] ** 2

        wanted = (rewards[None, :, None] - mean) / scale
        network = self._trained("rewards", rows, (1, HIDDEN), wanted, loss)
        return Rewards(network, mean, scale, float(rewards.min()), float(rewards.max()))

    def harms(self) -> Harms | None:
        if self.data.harms is None:
            return None
        rows = self.after.settled(self.data)
        amounts = amounts_of(self.data)[rows]
        greatest = amounts.max(axis=0).clip(1e-30)
        shares = (amounts / greatest).mean(axis=0).clip(1e-4, 1 - 1e-4)
        sizes = tensor(1 / np.sqrt(shares * (1 - shares)))  # or the lasso would outweigh rare ones

        def loss(outputs: Tensor, wanted: Tensor) -> Tensor:
            losses = functional.binary_cross_entropy_with_logits(outputs, wanted, reduction="none")
            return (sizes * losses).sum(2)

        network = self._trained(
            "harms", rows, (len(greatest), HIDDEN), amounts[None] / greatest, loss
        )
        return Harms(network, tensor(greatest))

    def _trained(
        self, what: str, rows: Bools, sizes: tuple[int, int], targets: Floats, loss: Loss
    ) -> Ensemble:
        """A network with so many outputs and hidden units."""
        scaler, inputs, past = self.memory.scaler, self.inputs, self.memory.past
        if what in ("rewards", "harms"):
            inputs, past = self.paying, past[self.memory.paying]
        network = Ensemble(inputs.shape[1], sizes[0], scaler, self.generator, sizes[1])
        penalties = _FOR_LABELS if what in ("next codes", "ends") else _FOR_NUMBERS
        lasso = np.full(inputs.shape[1], penalties[0])
        lasso[np.flatnonzero(past)] = penalties[1]
        lasso[-len(scaler.action_mean) :] = 0.0  # the action is always wanted
        cpu = torch.device("cpu")  # rollouts are many small steps, which a GPU would slow down
        given = inputs[rows], self.folds[rows], lasso / np.sqrt(rows.sum())
        fitting = CrossFitting(network, *given, cpu, self.generator)
        between = -(-self.n_updates // _N_CHECKS)
        fitting.fit(f"{self.name}, {what}", targets, loss, self.n_updates, between)
        return network.requires_grad_(False)


def _ridge(design: Floats, wanted: Floats, own: Ints, folds: Ints) -> tuple[Floats, Floats]:
    """Each member's (n_inputs, n_outputs) slopes and (1, n_outputs) offsets.

    An output is first regressed on its ``own`` input alone, so that shrinking the rest makes of a
    noisy feature its mean, and of a slow one its last reading.
    """
    slopes = np.zeros((len(_RIDGES), N_MEMBERS, design.shape[1], wanted.shape[1]))
    offsets = np.zeros((len(_RIDGES), N_MEMBERS, 1, wanted.shape[1]))
    errors, outputs = np.zeros((len(_RIDGES), wanted.shape[1])), np.arange(wanted.shape[1])
    for member in range(N_MEMBERS):
        x, y, mine = design[folds != member], wanted[folds != member], folds == member
        centre, mean = x.mean(axis=0), y.mean(axis=0)
        x -= centre
        gram, moments = x.T @ x, x.T @ (y - mean)
        alone = moments[own, outputs] / (gram[own, own] + 1)
        sizes, axes = np.linalg.eigh(gram)
        projected = axes.T @ (moments - gram[:, own] * alone)
        for k, ridge in enumerate(_RIDGES):
            slopes[k, member] = axes @ (projected / (sizes + ridge)[:, None])
            slopes[k, member, own, outputs] += alone
            offsets[k, member] = mean - centre @ slopes[k, member]
            missed = wanted[mine] - design[mine] @ slopes[k, member] - offsets[k, member]
            errors[k] += np.sum(missed**2, axis=0)
    best = errors.argmin(axis=0)[None, None, None]
    return np.take_along_axis(slopes, best, 0)[0], np.take_along_axis(offsets, best, 0)[0]

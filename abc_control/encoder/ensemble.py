"""Small networks that run as one, and their training, each member outside its own fold of rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from abc_control.encoder.descent import BATCH, Schedule, descend
from abc_control.encoder.networks import RareLabels
from abc_control.encoder.practice import LOG_SPREADS, N_COMPONENTS
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.solvers.statistics import copies

HIDDEN = 32
_BETWEEN_CHECKS = 40
_MOST_CHECKED = 3000
_POOL = 20  # draws for each row, so that a light one still has its share

Loss = Callable[[Tensor, Tensor], Tensor]
"""Maps (n_members, n, n_outputs) outputs and (n_members, n, ...) targets to each row's loss."""


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """A target is a number, and then the factors with which the outputs should sum to it."""
    return ((outputs * targets[..., 1:]).sum(2) - targets[..., 0]) ** 2


def cross_entropy(outputs: Tensor, codes: Tensor) -> Tensor:
    return -outputs.log_softmax(2).gather(2, codes.long())[..., 0]


def mixture_deviance(outputs: Tensor, targets: Tensor) -> Tensor:
    """Minus the log likelihood of a mixture of normals, as ``ContinuousPractice`` reads it."""
    logits, means, spreads = mixture_of(outputs)
    logs = -(0.5 * ((targets[:, :, None] - means) / spreads.exp()) ** 2 + spreads).sum(3)
    return -(logits[..., 0].log_softmax(2) + logs).logsumexp(2)


def mixture_of(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(n_members, n, n_components, ...) each component's logit, means and log spreads."""
    width = outputs.shape[2] // N_COMPONENTS // 2
    logits, means, spreads = outputs.unflatten(2, (N_COMPONENTS, -1)).split([1, width, width], 3)
    return logits, means, spreads.clamp(*LOG_SPREADS)


class _Layer(nn.Module):
    def __init__(
        self,
        generator: torch.Generator,
        n_members: int,
        n_inputs: int,
        n_outputs: int,
        size: float = 1.0,
    ) -> None:
        super().__init__()
        bound = size / math.sqrt(n_inputs)
        self.weight = nn.Parameter(
            torch.empty(n_members, n_inputs, n_outputs).uniform_(-bound, bound, generator=generator)
        )
        self.bias = nn.Parameter(torch.zeros(n_members, 1, n_outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Ensemble(nn.Module):
    """Two hidden layers and a linear skip path. ``Perceptrons`` computes the same without torch.

    Args:
        scaler: The inputs begin with its observation, whose rare labels get weights of their own.
        rare_size: That of the flag which such a label stands in for.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        scaler: Scaler,
        generator: torch.Generator,
        hidden: int = HIDDEN,
        n_members: int = N_MEMBERS,
        rare_size: float = 1.0,
    ) -> None:
        super().__init__()
        layer = partial(_Layer, generator, n_members)
        self.first, self.second = layer(n_inputs, hidden), layer(hidden, hidden)
        self.last, self.skip = layer(hidden, n_outputs, 0.1), layer(n_inputs, n_outputs, 0.01)
        rare = RareLabels(*scaler.rare, n_members, hidden + n_outputs, rare_size)
        self.rare = rare if rare.numbering.numel() else None
        self.to(torch.float32)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_members, n, n_inputs) to (n_members, n, n_outputs)."""
        first, skipped = self.first(inputs), self.skip(inputs)
        if self.rare is not None:
            own = self.rare(inputs).split([first.shape[2], skipped.shape[2]], 2)
            first, skipped = first + own[0], skipped + own[1]
        return self.last(functional.silu(self.second(functional.silu(first)))) + skipped

    def weights(self, name: str, scale: float = 1.0, offset: float = 0.0) -> dict[str, Floats]:
        """The parameters of a network whose outputs are ``offset`` + ``scale`` × this one's."""
        arrays = {key: value.cpu().double().numpy() for key, value in self.state_dict().items()}
        if self.rare is not None:
            own, hidden = self.rare.size * arrays.pop("rare.weight"), self.first.bias.shape[2]
            arrays["first.rare"], arrays["skip.rare"] = np.dsplit(own, [hidden])
        for key in arrays:
            if key.startswith(("last", "skip")):
                arrays[key] = arrays[key] * scale
        arrays["skip.bias"] += offset
        return {f"{name}.{key}": value for key, value in arrays.items()}

    def input_norms(self) -> Tensor:
        """(n_members, n_inputs) the size of all the weights that leave each input."""
        return torch.cat([self.first.weight, self.skip.weight], 2).norm(dim=2)


class CrossFitting:
    """Trains an ensemble on fixed inputs, towards targets that may change between calls.

    Args:
        inputs: (n_rows, n_inputs).
        folds: (n_rows,) from 0 to ``N_MEMBERS`` - 1. At least two are in use.
        lasso: (n_inputs,) the penalty on each input's norm.
        weights: (n_rows,) how often each row is drawn; None if equally.
    """

    def __init__(
        self,
        network: Ensemble,
        inputs: Floats,
        folds: Ints,
        lasso: Floats,
        device: torch.device,
        generator: torch.Generator,
        weights: Floats | None = None,
    ) -> None:
        self.network, self._device = network.to(device), device
        self._inputs, self._lasso = self._tensor(inputs), self._tensor(lasso)
        self._rng = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
        pool = np.arange(len(folds))
        if weights is not None:
            pool = pool.repeat(copies(weights, _POOL * len(folds), self._rng))
        self._training = [pool[folds[pool] != member] for member in range(N_MEMBERS)]
        own = [pool[folds[pool] == member] for member in range(N_MEMBERS)]
        size = min(_MOST_CHECKED, max(map(len, own)))
        checked = [rows if len(rows) else np.arange(len(folds)) for rows in own]
        checked = [np.resize(self._rng.permutation(rows), size) for rows in checked]
        self._checked = torch.from_numpy(np.stack(checked)).to(device)

    def regress(self, stage: str, numbers: Floats, factors: Floats, n_updates: int) -> None:
        """:meth:`fit` each member's numbers, by its outputs times the (n_rows, ...) factors."""
        shared = np.broadcast_to(factors, (len(numbers), *factors.shape))
        self.fit(
            stage, np.concatenate([numbers[..., None], shared], axis=2), squared_error, n_updates
        )

    def fit(
        self,
        stage: str,
        targets: Floats,
        loss: Loss,
        n_updates: int,
        between_checks: int = _BETWEEN_CHECKS,
    ) -> None:
        """Carry on training, and keep the parameters that do best on the members' own folds.

        Args:
            targets: (n_members, n_rows, ...), or (1, n_rows, ...) for all.
        """
        network, wanted = self.network, self._tensor(targets).flatten(0, 1)
        offsets = targets.shape[1] * torch.arange(len(targets), device=self._device)[:, None]

        def losses(rows: Tensor) -> Tensor:
            inputs = functional.embedding(rows, self._inputs)  # ten times as quick as indexing
            return loss(network(inputs), functional.embedding(rows + offsets, wanted)).mean(1)

        def draw(n_batches: int) -> Tensor:
            drawn = [self._rng.choice(rows, (n_batches, BATCH)) for rows in self._training]
            return torch.from_numpy(np.stack(drawn, 1)).to(self._device)

        def lasso() -> Tensor:
            penalty = network.input_norms().sum(0) @ self._lasso
            if network.rare is None:
                return penalty
            return penalty + self._lasso[0] * network.rare.norm()

        checks = [*range(between_checks, n_updates, between_checks), n_updates]
        schedule = Schedule(checks, rate=1e-2, floor=0.05, patience=6)
        descend(network, schedule, draw, losses, lambda: self._checked, stage, lasso)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array.astype(np.float32, copy=False)).to(self._device)

"""Train an ensemble of small networks as one, each member outside its own fold of the rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from abc_control.common.progress import report_loss
from abc_control.encoder.networks import RareLabels
from abc_control.encoder.practice import LOG_SPREADS, N_COMPONENTS
from abc_control.encoder.response import N_MEMBERS
from abc_control.encoder.torch_tools import Adam
from abc_control.solvers.arrays import Floats, Ints

HIDDEN = 32
_BATCH = 256
_LEARNING_RATE = 1e-2
_BETWEEN_CHECKS = 40
_PATIENCE = 6  # looks at the folds without a gain, before stopping
_MOST_CHECKED = 3000

Loss = Callable[[Tensor, Tensor], Tensor]
"""Maps (n_members, n, n_outputs) outputs and (n_members, n, ...) targets to each row's loss."""


def _squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """A target is a number, and then the factors with which the outputs should sum to it."""
    return ((outputs * targets[..., 1:]).sum(2) - targets[..., 0]) ** 2


def cross_entropy(outputs: Tensor, codes: Tensor) -> Tensor:
    return -outputs.log_softmax(2).gather(2, codes.long())[..., 0]


def mixture_deviance(outputs: Tensor, targets: Tensor) -> Tensor:
    """Minus the log likelihood of a mixture of normals, as ``ContinuousPractice`` reads it."""
    width = targets.shape[2]
    logits, means, spreads = outputs.unflatten(2, (N_COMPONENTS, -1)).split([1, width, width], 3)
    spreads = spreads.clamp(*LOG_SPREADS)
    logs = -(0.5 * ((targets[:, :, None] - means) / spreads.exp()) ** 2 + spreads).sum(3)
    return -(logits[..., 0].log_softmax(2) + logs).logsumexp(2)


class _Layer(nn.Module):
    def __init__(
        self, generator: torch.Generator, n_inputs: int, n_outputs: int, size: float = 1.0
    ) -> None:
        super().__init__()
        bound = size / math.sqrt(n_inputs)
        self.weight = nn.Parameter(
            torch.empty(N_MEMBERS, n_inputs, n_outputs).uniform_(-bound, bound, generator=generator)
        )
        self.bias = nn.Parameter(torch.zeros(N_MEMBERS, 1, n_outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Ensemble(nn.Module):
    """``ResponseEncoder`` computes the same without torch.

    Args:
        inputs: (n_rows, n_inputs).
        folds: (n_rows,) from 0 to ``N_MEMBERS`` - 1. At least two are in use.
        lasso: (n_inputs,) the penalty on the size of all the weights that leave each input.
    """

    def __init__(
        self,
        inputs: Floats,
        folds: Ints,
        n_outputs: int,
        lasso: Floats,
        rare: RareLabels,
        device: torch.device,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        n_inputs, layer = inputs.shape[1], partial(_Layer, generator)
        self.first, self.second = layer(n_inputs, HIDDEN), layer(HIDDEN, HIDDEN)
        self.last, self.skip = layer(HIDDEN, n_outputs, 0.1), layer(n_inputs, n_outputs, 0.01)
        self.rare = rare if rare.numbering.numel() else None
        self.to(device, torch.float32)
        self._device = device
        self._inputs, self._lasso = self._tensor(inputs), self._tensor(lasso)
        self._rng = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
        self._training = [np.flatnonzero(folds != member) for member in range(N_MEMBERS)]
        own = [np.flatnonzero(folds == member) for member in range(N_MEMBERS)]
        size = min(_MOST_CHECKED, max(map(len, own)))
        checked = [rows if len(rows) else np.arange(len(folds)) for rows in own]
        checked = [np.resize(self._rng.permutation(rows), size) for rows in checked]
        self._checked = torch.from_numpy(np.stack(checked)).to(device)

    def forward(self, inputs: Tensor) -> Tensor:
        first, skipped = self.first(inputs), self.skip(inputs)
        if self.rare is not None:
            own = self.rare(inputs)
            first, skipped = first + own[..., :HIDDEN], skipped + own[..., HIDDEN:]
        return self.last(functional.silu(self.second(functional.silu(first)))) + skipped

    def regress(self, stage: str, numbers: Floats, factors: Floats, n_updates: int) -> None:
        """:meth:`fit` each member's numbers, by its outputs times the (n_rows, ...) factors."""
        shared = np.broadcast_to(factors, (N_MEMBERS, *factors.shape))
        self.fit(
            stage, np.concatenate([numbers[..., None], shared], axis=2), _squared_error, n_updates
        )

    def fit(self, stage: str, targets: Floats, loss: Loss, n_updates: int) -> None:
        """Carry on training, and keep the parameters that do best on the members' own folds.

        Args:
            targets: (n_members, n_rows, ...), or (1, n_rows, ...) for all.
        """
        wanted = self._tensor(targets).flatten(0, 1)
        offsets = targets.shape[1] * torch.arange(len(targets), device=self._device)[:, None]

        def losses(rows: Tensor) -> Tensor:
            inputs = functional.embedding(rows, self._inputs)  # ten times as quick as indexing
            return loss(self(inputs), functional.embedding(rows + offsets, wanted)).mean(1)

        optimiser = Adam(self)
        least = torch.full((N_MEMBERS,), math.inf, device=self._device)
        best, stale = {name: value.clone() for name, value in self.state_dict().items()}, 0
        for start in range(0, n_updates, _BETWEEN_CHECKS):
            updates = range(start, min(start + _BETWEEN_CHECKS, n_updates))
            drawn = [self._rng.choice(rows, (len(updates), _BATCH)) for rows in self._training]
            batches = torch.from_numpy(np.stack(drawn, 1)).to(self._device)
            for update, rows in zip(updates, batches, strict=True):
                decay = (1 + math.cos(math.pi * update / n_updates)) / 2
                latest = losses(rows)
                penalised = latest.sum() + self._input_norms().sum(0) @ self._lasso
                if self.rare is not None:
                    penalised = penalised + self._lasso[0] * self.rare.norm()
                optimiser.step(penalised, _LEARNING_RATE * (0.05 + 0.95 * decay))
            with torch.no_grad():
                now = losses(self._checked)
            report_loss(stage, updates.stop, latest.mean().item(), now.mean().item())
            better = now < least
            least, stale = torch.fmin(least, now), 0 if better.any() else stale + 1
            for name, value in self.state_dict().items():
                best[name][better] = value[better]
            if stale >= _PATIENCE:
                break
        self.load_state_dict(best)

    def weights(self, name: str, scale: float = 1.0, offset: float = 0.0) -> dict[str, Floats]:
        """The parameters of a network whose outputs are ``offset`` + ``scale`` × this one's."""
        arrays = {key: value.cpu().double().numpy() for key, value in self.state_dict().items()}
        if self.rare is not None:
            own = self.rare.size * arrays.pop("rare.weight")
            arrays["first.rare"], arrays["skip.rare"] = np.dsplit(own, [HIDDEN])
        for key in arrays:
            if key.startswith(("last", "skip")):
                arrays[key] = arrays[key] * scale
        arrays["skip.bias"] += offset
        return {f"{name}.{key}": value for key, value in arrays.items()}

    def relevance(self) -> Floats:
        """(n_inputs,) how much the members use each input."""
        return self._input_norms().detach().mean(0).cpu().double().numpy()

    def _input_norms(self) -> Tensor:
        return torch.cat([self.first.weight, self.skip.weight], 2).norm(dim=2)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array.astype(np.float32, copy=False)).to(self._device)

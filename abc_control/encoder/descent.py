"""The training loop of every supervised network: Adam, a cosine schedule, and early stopping."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from abc_control.common.progress import report_loss

BATCH = 256
"""Rows in one update."""


class Schedule(NamedTuple):
    """How long and how fast to train.

    Attributes:
        checks: Ascending: after how many updates the held-out loss is looked at. The last ends it.
        rate: The first learning rate. It falls along a cosine, to the share ``floor`` of that.
        patience: Checks without a gain, after which training stops.
        most_gradient: The norm to which gradients are clipped.
    """

    checks: Sequence[int]
    rate: float
    floor: float = 0.0
    patience: float = math.inf
    most_gradient: float | None = None

    def rate_at(self, update: int) -> float:
        decay = (1 + math.cos(math.pi * update / self.checks[-1])) / 2
        return self.rate * (self.floor + (1 - self.floor) * decay)


def evenly(n_updates: int, n_checks: int) -> list[int]:
    """A schedule's checks."""
    return sorted({(check + 1) * n_updates // n_checks for check in range(n_checks)} - {0})


def batches_of(rows: Tensor, n_batches: int) -> Tensor:
    """Draws of these rows, by torch's default generator."""
    return rows[torch.randint(len(rows), (n_batches, BATCH))]


def descend(
    network: nn.Module,
    schedule: Schedule,
    draw: Callable[[int], Iterable[Any]],
    loss: Callable[[Any], Tensor],
    held_out: Callable[[], Any],
    stage: str = "",
    penalty: Callable[[], Tensor | float] = lambda: 0.0,
    renew: Callable[[int], bool] = lambda check: False,
    bar: Any = None,
) -> None:
    """Train a network, and leave it with the parameters that did best on held-out rows.

    Args:
        draw: Gives so many batches.
        loss: Of a batch. An ensemble has one for each member, which keeps its own best parameters.
        held_out: Gives the batch of held-out rows.
        stage: What the reported losses are called.
        renew: Is called before each round of updates, and says whether it changed the targets.
        bar: A progress bar, with a step for each check.
    """
    optimiser, best, stale = Adam(network), _snapshot(network), 0
    least = torch.tensor(math.inf)

    @torch.no_grad()
    def held_out_loss() -> Tensor:
        network.eval()
        return loss(held_out()).cpu()

    for check, (start, stop) in enumerate(pairwise([0, *schedule.checks])):
        if renew(check):  # the best so far must be judged by the new targets
            current = _snapshot(network)
            network.load_state_dict(best)
            least = held_out_loss()
            network.load_state_dict(current)
        network.train()
        for update, batch in enumerate(draw(stop - start), start):
            latest = loss(batch)
            penalised = latest.sum() + penalty()
            optimiser.step(penalised, schedule.rate_at(update), schedule.most_gradient)
        now = held_out_loss()
        report_loss(stage, stop, latest.mean().item(), now.mean().item())
        better = now < least
        least, stale = torch.fmin(least, now), 0 if better.any() else stale + 1
        for name, value in network.state_dict().items():
            best[name][better] = value[better]
        stops = stale >= schedule.patience
        if bar is not None:
            note = f"held-out loss {least.mean():.4f}" + ", stopped early" * stops
            bar.set_postfix_str(note, refresh=False)
            bar.update(len(schedule.checks) - check if stops else 1)
        if stops:
            break
    network.load_state_dict(best)


def _snapshot(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in network.state_dict().items()}


class Adam:
    """torch's fused Adam, without its ``Optimizer``: that takes seconds to import a compiler."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._states = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in self._parameters
        ]

    def step(self, loss: Tensor, rate: float, most: float | None = None) -> None:
        """Descend. With ``most``, the gradient's norm is clipped to that."""
        found = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        pairs = zip(found, self._states, strict=True)
        # The fused kernel reads a gradient in its parameter's layout.
        used = [(_laid_out(g, state[0]), *state) for g, state in pairs if g is not None]
        gradients, parameters, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            if most is not None:
                norm = nn.utils.get_total_norm(gradients)
                if not norm.isfinite():
                    return
                gradients = [gradient * (most / norm).clamp(max=1.0) for gradient in gradients]
            adam(
                parameters, gradients, means, squares, [], counts, fused=True, amsgrad=False,
                beta1=0.9, beta2=0.999, lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip


def _laid_out(gradient: Tensor, parameter: Tensor) -> Tensor:
    same = gradient.stride() == parameter.stride()
    return gradient if same else torch.empty_like(parameter).copy_(gradient)

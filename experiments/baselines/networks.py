"""Train a plain ReLU network, with early stopping, for the supervised baselines."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from abc_control.encoder.torch_tools import own_torch_state
from abc_control.solvers.arrays import Bools, Floats

_BATCH, _N_CHECKS, _PATIENCE = 256, 100, 25


def fit_network(
    inputs: Floats,
    targets: Floats,
    held_out: Bools,
    hidden: Sequence[int],
    loss: Callable[[Tensor, Tensor], Tensor],
    n_updates: int,
    seed: int,
) -> nn.Sequential:
    """Return the network that did best on the held-out rows. No ``hidden`` layers is linear."""
    x, y = (torch.tensor(part, dtype=torch.float32) for part in (inputs, targets))
    training, checks = (torch.tensor(np.flatnonzero(part)) for part in (~held_out, held_out))
    checks = checks[:: len(checks) // 4096 + 1]
    with own_torch_state(seed):
        sizes = pairwise([x.shape[1], *hidden, y.shape[1]])
        layers = [layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())]
        network = nn.Sequential(*layers[:-1])
        optimiser = torch.optim.Adam(network.parameters(), 2e-3 if hidden else 1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _N_CHECKS)
        best, least, stale = network, np.inf, 0
        for _ in range(_N_CHECKS):
            shape = -(-n_updates // _N_CHECKS), _BATCH
            for rows in training[torch.randint(len(training), shape)]:
                optimiser.zero_grad()
                loss(network(x[rows]), y[rows]).backward()
                optimiser.step()
            schedule.step()
            with torch.no_grad():
                error, stale = loss(network(x[checks]), y[checks]).item(), stale + 1
            if error < least:
                best, least, stale = copy.deepcopy(network), error, 0
            if stale == _PATIENCE:
                break
    return best.requires_grad_(False)


def predict(network: nn.Sequential, inputs: Floats) -> Floats:
    return network(torch.from_numpy(inputs.astype(np.float32))).numpy().astype(float)

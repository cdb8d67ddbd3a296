"""Train a plain ReLU network, with early stopping, for the supervised baselines."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from abc_control.encoder.descent import Schedule, batches_of, descend, evenly
from abc_control.encoder.torch_tools import own_torch_state
from abc_control.solvers.arrays import Bools, Floats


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
        schedule = Schedule(evenly(n_updates, 100), rate=2e-3 if hidden else 1e-2, patience=25)
        draw = partial(batches_of, training)
        descend(network, schedule, draw, lambda at: loss(network(x[at]), y[at]), lambda: checks)
    return network.requires_grad_(False)


def predict(network: nn.Sequential, inputs: Floats) -> Floats:
    return network(torch.from_numpy(inputs.astype(np.float32))).numpy().astype(float)

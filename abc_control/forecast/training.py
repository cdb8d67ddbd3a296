"""Train the learned predictor by Gaussian negative log-likelihood, in two stages."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from abc_control.common.progress import Progress, progress_bar
from abc_control.encoder.descent import Schedule, batches_of, descend, evenly
from abc_control.encoder.torch_tools import own_torch_state
from abc_control.forecast.scaling import LEAST_DEVIATION, REACH, centre_and_spread
from abc_control.forecast.settings import Settings
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.storage.archive import Arrays

_TRUNK, _HEAD, _N_CHECKS = 96, 48, 20
_MOST_CHECKED = 8192
Layers = dict[str, Tensor]


def train(
    states: Floats,
    actions: Floats,
    returns: Floats,
    groups: Ints,
    n_own: int,
    settings: Settings,
    progress: Progress,
) -> Arrays:
    """Fit everything on the first ``n_own`` rows; then only the heads, on all of them.

    The later rows begin with an exploratory action. The controller's own rows stay in the second
    stage, or the heads would forget them.

    Args:
        states, actions: (n, ...) standardised inputs.
        returns: (n, n_components) scaled to [0, 1].
        groups: (n,) each row's trace.
    """
    centre, spread = centre_and_spread(returns)
    x, a, y = (
        torch.tensor(part).float() for part in (states, actions, (returns - centre) / spread)
    )
    n_heads, checked = y.shape[1], np.random.default_rng(settings.seed).random(len(y)) < 0.1
    if groups.max() >= 9:
        checked = groups % 10 == 9
    bar = progress_bar("training", 2 * _N_CHECKS, progress)
    with own_torch_state(settings.seed), bar:
        trunk = _layer("trunk1", x.shape[1], _TRUNK) | _layer("trunk2", _TRUNK, _TRUNK)
        heads = _layer("head1", n_heads, _TRUNK + x.shape[1] + a.shape[1], _HEAD)
        heads |= _layer("head2", n_heads, _HEAD, _HEAD) | _layer("head3", n_heads, _HEAD, 2)

        def features(rows: Any) -> Tensor:
            hidden = silu(_apply(trunk, "trunk2", silu(_apply(trunk, "trunk1", x[rows]))))
            return torch.hstack([hidden, x[rows], a[rows]])

        def loss(hidden: Tensor, targets: Tensor) -> Tensor:
            hidden = silu(_apply(heads, "head2", silu(_apply(heads, "head1", hidden))))
            first, second = _apply(heads, "head3", hidden).clamp(-REACH, REACH).unbind(dim=2)
            deviations = second.exp() + LEAST_DEVIATION
            return (deviations.log() + ((targets.T - first.sinh()) / deviations) ** 2 / 2).mean()

        n = settings.n_updates
        _descend(trunk | heads, lambda rows: loss(features(rows), y[rows]), checked[:n_own], n, bar)
        with torch.no_grad():
            frozen = features(slice(None))
        _descend(heads, lambda rows: loss(frozen[rows], y[rows]), checked, n, bar)
    layers = {name: value.detach().double().numpy() for name, value in (trunk | heads).items()}
    return layers | {"return_centre": centre, "return_spread": spread}


def _layer(name: str, *shape: int) -> Layers:
    weight = (2 * torch.rand(shape) - 1) * shape[-2] ** -0.5
    bias = torch.zeros((*shape[:-2], 1, shape[-1]))
    return {name: nn.Parameter(weight), f"{name}_bias": nn.Parameter(bias)}


def _apply(layers: Layers, name: str, inputs: Tensor) -> Tensor:
    return inputs @ layers[name] + layers[f"{name}_bias"]


def _descend(
    layers: Layers, loss: Callable[[Tensor], Tensor], checked: Bools, n_updates: int, bar: Any
) -> None:
    """Train on the rows that are not ``checked``, and keep what does best on those that are."""
    training, checks = (torch.tensor(np.flatnonzero(part)) for part in (~checked, checked))
    checks = checks[:: len(checks) // _MOST_CHECKED + 1] if len(checks) else training
    schedule = Schedule(evenly(max(n_updates, _N_CHECKS), _N_CHECKS), rate=3e-3, most_gradient=5.0)
    network = nn.ParameterDict(layers)
    descend(network, schedule, partial(batches_of, training), loss, lambda: checks, bar=bar)

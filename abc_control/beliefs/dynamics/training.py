"""Train a network on a log, and stop when held-out episodes no longer gain."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from abc_control.beliefs.dynamics.targets import Targets
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.encoder.descent import BATCH, Schedule, descend, evenly
from abc_control.encoder.networks import Network, OwnNetwork
from abc_control.encoder.torch_tools import choose_device, one_thread, seeded
from abc_control.encoder.windows import Windows
from abc_control.solvers.arrays import Floats, Ints

_LASSO = 1e-3
_HIDE_ACTION = 0.125  # the share of a batch that teaches the belief of a history alone
_MOST_EPOCHS = 400
_LEAST_UPDATES = 1000  # the cap on epochs never goes below this
_N_CHECKS = 60  # looks at the held-out loss in a full run
_LEAST_BETWEEN_CHECKS = 16
_CHECKS_PER_REFRESH = 10
_MOST_HELD_OUT = 4096
_CHUNK = 8192
_MOST_KEPT = 2**25  # numbers; a smaller log's examples are built once, and not for each batch

Examples = tuple[Tensor, ...]
"""Windows, targets, and each target's weight in the loss."""


def train(
    windows: Windows,
    targets: Targets,
    rows: Ints,
    held_out: Ints,
    config: Config,
    label: str,
    progress: Progress,
) -> dict[str, Floats]:
    """Train on ``rows``, and return the parameters that did best on ``held_out``."""
    n_updates = min(config.n_updates, max(_LEAST_UPDATES, _MOST_EPOCHS * len(rows) // BATCH))
    n_checks = min(_N_CHECKS, -(-n_updates // _LEAST_BETWEEN_CHECKS))
    schedule = Schedule(evenly(n_updates, n_checks), rate=3e-3, patience=15)
    with (
        one_thread(config.device),
        ExitStack() as drawing,
        progress_bar(label, n_checks, progress) as bar,
    ):
        drawing.enter_context(seeded(config.seed))
        run = _Run(windows, targets, held_out[:: len(held_out) // _MOST_HELD_OUT + 1], config)
        if isinstance(run.network, Network):  # ours draws no more; a user's may have dropout
            drawing.close()
        draw = partial(run.batches, rows, np.random.default_rng(config.seed))
        parts = draw, run.loss, lambda: run.validation, label, run.penalty, run.renew_values
        descend(run.network, schedule, *parts, bar)
    state = run.network.state_dict()
    weights = {name: value.cpu().double().numpy() for name, value in state.items()}
    weights["heads.weight"][~targets.used] = weights["heads.bias"][~targets.used] = 0.0
    return weights


class _Run:
    """A network, and the examples that it learns from."""

    def __init__(self, windows: Windows, targets: Targets, held_out: Ints, config: Config) -> None:
        self.windows, self.targets, self.held_out = windows, targets, held_out
        self.device = choose_device(config.device)
        _, history, width = windows.at(held_out[:1]).shape
        self.network: nn.Module
        if isinstance(config.encoder, nn.Module):
            self.network = OwnNetwork(
                config.encoder, windows.logged(held_out[:2]), targets.n_outputs
            )
        else:
            sizes = history, width, config.belief_dim, targets.n_outputs
            rare = None if windows.scaler.flags is None else windows.scaler.rare
            self.network = Network(
                str(config.encoder or "mlp"), *sizes, not targets.value_only, rare
            )
        self.network.to(self.device, torch.float32).train()
        lasso = np.full((history, width), _LASSO * (not targets.value_only))
        lasso[0, windows.inputs.shape[1] :] = 0.0  # the candidate action is always wanted
        self.lasso = self._tensor(lasso.ravel())
        # Every head counts alike, whatever its width.
        self.head_weights = np.empty(targets.n_outputs)
        for columns in targets.heads.values():
            self.head_weights[columns] = 1 / max(targets.used[columns].sum(), 1)
        n_rows = len(windows.inputs)
        fits = n_rows * (history * width + 2 * targets.n_outputs) <= _MOST_KEPT
        self.kept = self._built(np.arange(n_rows)) if fits else None
        self.validation = self._examples(held_out)

    def batches(self, rows: Ints, rng: np.random.Generator, n: int) -> Iterator[Examples]:
        for start in range(0, n * BATCH, _CHUNK):
            examples = self._examples(rng.choice(rows, min(_CHUNK, n * BATCH - start)))
            yield from zip(*(part.split(BATCH) for part in examples), strict=True)

    def loss(self, batch: Examples) -> Tensor:
        inputs, wanted, weights = batch
        outputs = self.network(inputs)
        loss = (functional.huber_loss(outputs, wanted, reduction="none") * weights).sum()
        if self.targets.classifies:
            at = self.targets.heads["action"]
            loss = loss + functional.cross_entropy(outputs[:, at], wanted[:, at], reduction="sum")
        return loss / len(inputs)

    def penalty(self) -> Tensor | float:
        if not isinstance(self.network, Network):
            return 0.0
        lasso = self.lasso @ self.network.input_norms()
        return lasso if self.network.rare is None else lasso + _LASSO * self.network.rare.norm()

    @torch.no_grad()
    def renew_values(self, check: int) -> bool:
        """Now and then, renew the value targets from the value head's own predictions."""
        learns_values = "value" in self.targets.heads and not self.targets.value_only
        if not (learns_values and check and check % _CHECKS_PER_REFRESH == 0):
            return False
        starts, predictions = range(0, len(self.windows.inputs), _CHUNK), []
        for rows in np.split(np.arange(len(self.windows.inputs)), starts[1:]):
            at = slice(rows[0], rows[-1] + 1)
            inputs = self.kept[0][at] if self.kept else self._tensor(self.windows.logged(rows))
            predictions.append(self.network(inputs)[:, -1].cpu().double().numpy())
        self.targets.refresh_values(np.concatenate(predictions))
        if self.kept is not None:
            self.kept[1][:, -1] = self._tensor(self.targets.values)
        self.validation = self._examples(self.held_out)
        return True

    def _examples(self, rows: Ints) -> Examples:
        """Some of the windows lose their action."""
        if self.kept is None:
            inputs, *rest = self._built(rows)
        else:
            at = torch.from_numpy(rows.copy()).to(self.device)
            inputs, *rest = (part.index_select(0, at) for part in self.kept)
        every = 1 if self.targets.classifies else round(1 / _HIDE_ACTION)
        inputs[::every, 0, self.windows.inputs.shape[1] : -2] = 0.0
        inputs[::every, 0, -2] = 1.0
        return inputs, *rest

    def _built(self, rows: Ints) -> Examples:
        inputs, wanted = self.windows.logged(rows), self.targets.at(rows)
        unknown = np.isnan(wanted)
        wanted[unknown] = 0.0
        weights = ~unknown * self.head_weights
        if self.targets.classifies:
            weights[:, self.targets.heads["action"]] = 0.0
        return self._tensor(inputs), self._tensor(wanted), self._tensor(weights)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.device)

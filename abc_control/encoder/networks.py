"""The encoders as torch modules, for training. ``model.Encoder`` computes the same without it."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, silu

from abc_control.common.errors import InputError
from abc_control.encoder.custom import OWN, checked_outputs
from abc_control.solvers.arrays import Floats

_HIDDEN = 128
_GRU_STATE = 64


class RareLabels(nn.Module):
    """What each label that shares its flags adds to a first layer, and then to a skip path.

    Args:
        numbering, n_labels: The scaler's ``rare``.
        size: That of the flag which a label stands in for.
    """

    numbering: Tensor

    def __init__(
        self, numbering: Floats, n_labels: int, n_members: int, width: int, size: float = 1.0
    ) -> None:
        super().__init__()
        self.register_buffer("numbering", torch.from_numpy(numbering).float(), persistent=False)
        self.weight, self.size = nn.Parameter(torch.zeros(n_members, 1 + n_labels, width)), size

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_members, n, n_inputs) to (n_members, n, width)."""
        numbers = (inputs[..., : len(self.numbering), None] * self.numbering).sum(2).long()
        firsts = self.weight.shape[1] * torch.arange(len(inputs), device=inputs.device)
        rows = (numbers + firsts[:, None, None]) * (numbers > 0)
        return self.size * embedding(rows, self.weight.flatten(0, 1), padding_idx=0).sum(2)

    def norm(self) -> Tensor:
        """What the lasso penalises."""
        return self.weight.norm(dim=2).sum()


class Network(nn.Module):
    """A trunk, a linear skip path, and linear heads on their sum.

    A trunk alone can saturate, and so map an absurd input to an ordinary belief. The skip path
    carries the absurdity through.
    """

    def __init__(
        self,
        kind: str,
        history: int,
        width: int,
        belief_dim: int,
        n_outputs: int,
        skips: bool = True,
        rare: tuple[Floats, int] | None = None,
    ):
        super().__init__()
        self.history = history
        self.first: nn.GRU | nn.Linear
        if kind == "gru":
            self.first = nn.GRU(width, _GRU_STATE, batch_first=True)
        else:
            self.first = nn.Linear(history * width, _HIDDEN)
        self.second = nn.Linear(_GRU_STATE if kind == "gru" else _HIDDEN, _HIDDEN)
        self.last = nn.Linear(_HIDDEN, belief_dim)
        self.skip = nn.Linear(history * width, belief_dim)
        self.heads = nn.Linear(belief_dim, n_outputs)
        self.rare = rare and RareLabels(*rare, 1, _HIDDEN + belief_dim)
        for parameter in () if skips else self.skip.parameters():
            parameter.requires_grad_(False).zero_()

    def forward(self, windows: Tensor) -> Tensor:
        flat = windows.flatten(1)
        skipped = self.skip(flat)
        if isinstance(self.first, nn.GRU):
            hidden = self.first(windows.flip(1))[1][0]
        elif self.rare is None:
            hidden = silu(self.first(flat))
        else:
            own = self.rare(flat[None])[0]
            hidden, skipped = silu(self.first(flat) + own[:, :_HIDDEN]), skipped + own[:, _HIDDEN:]
        return self.heads(self.last(silu(self.second(hidden))) + skipped)

    def input_norms(self) -> Tensor:
        """(history × width,) the size of all the weights that leave each entry of a window."""
        if isinstance(self.first, nn.GRU):
            first = self.first.get_parameter("weight_ih_l0").repeat(1, self.history)
        else:
            first = self.first.weight
        return torch.cat([first, self.skip.weight]).norm(dim=0)


class OwnNetwork(nn.Module):
    """A copy of the user's module, with the heads on its outputs."""

    def __init__(self, module: nn.Module, example: Floats, n_outputs: int) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).to("cpu", torch.float32).eval()
        self.heads = nn.Linear(outputs_of(self.module, example, torch.float32).shape[1], n_outputs)

    def forward(self, windows: Tensor) -> Tensor:
        return self.heads(self.module(windows.flip(1)))


def outputs_of(module: nn.Module, windows: Floats, dtype: torch.dtype = torch.float64) -> Floats:
    """The first call also gives any lazy layers their sizes."""

    def run(oldest_first: Floats) -> Floats:
        with torch.no_grad():
            return module(torch.tensor(oldest_first, dtype=dtype))

    return checked_outputs(run, windows)


def trained(module: nn.Module, weights: dict[str, Floats]) -> nn.Module:
    """A copy of the user's module with a model's parameters, in double precision."""
    state = {
        name.removeprefix(OWN): torch.tensor(array)
        for name, array in weights.items()
        if name.startswith(OWN)
    }
    module = copy.deepcopy(module).to("cpu", torch.float64).eval()
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"the encoder is not the module that the model was fitted with. {error}"
        ) from None
    return module

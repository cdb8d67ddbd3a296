"""What every training needs of torch: a device, its own seed and thread, and an optimiser."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from abc_control.common.errors import InputError

_seeding = threading.RLock()  # torch's default generator is the whole process's
_counting, _gpu = threading.Lock(), threading.RLock()
_n_threads: list[int] = []  # what torch had, once for each training that is under way


def choose_device(name: str) -> torch.device:
    """Resolve "auto" to a GPU if there is one, and check that a named device works."""
    if name == "auto":
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((gpu for gpu, present in gpus.items() if present), "cpu"))
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f'device {name!r} cannot be used ({reason}). Try "auto".') from None


@contextmanager
def one_thread(device: str = "cpu") -> Iterator[None]:
    """Batches this small gain nothing from threads, and results would depend on their number.

    Trainings on a GPU take turns, since not every driver can be called from two threads.
    """
    with _counting:
        found = torch.get_num_threads()  # which also stops a new thread from setting its own later
        _n_threads.append(_n_threads[0] if _n_threads else found)
        torch.set_num_threads(1)
    try:
        with torch.enable_grad(), nullcontext() if device == "cpu" or _is_cpu(device) else _gpu:
            yield
    finally:
        with _counting:
            torch.set_num_threads(_n_threads.pop())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and then put its state back. Other callers wait meanwhile."""
    with _seeding, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def own_torch_state(seed: int) -> Iterator[None]:
    with seeded(seed), one_thread():
        yield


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


def _is_cpu(name: str) -> bool:
    with _gpu:  # trying a device calls its driver too
        return choose_device(name).type == "cpu"


def _laid_out(gradient: Tensor, parameter: Tensor) -> Tensor:
    same = gradient.stride() == parameter.stride()
    return gradient if same else torch.empty_like(parameter).copy_(gradient)

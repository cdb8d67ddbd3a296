"""What every training needs of torch: a device, and its own seed and thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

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


def _is_cpu(name: str) -> bool:
    with _gpu:  # trying a device calls its driver too
        return choose_device(name).type == "cpu"

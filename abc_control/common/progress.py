"""Progress bars on standard error, a user's callback in their place, and the losses of training."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from tqdm.auto import tqdm

Progress = bool | Callable[[dict[str, Any]], object] | None
"""Whether to draw bars; None for terminals and notebooks only. A function is called instead."""
Loss = tuple[str, int, float, float]
LOSS_FIELDS = "stage", "step", "loss", "held_out_loss"
_listening: ContextVar[tuple[list[Loss], Progress] | None] = ContextVar("losses", default=None)
Report = Callable[[], object]
_relay: ContextVar[Callable[[Report], None] | None] = ContextVar("relay", default=None)


class _Callback(tqdm):
    def __init__(self, label: str, total: int, call: Callable[[dict[str, Any]], object]) -> None:
        super().__init__(total=total, disable=True)
        self._label, self._call, self._total, self._done = label, call, max(total, 1), 0.0

    def update(self, n: float | None = 1) -> None:
        self._done += n or 0
        self._call({"stage": self._label, "done": self._done / self._total})


class _RelayedBar:
    """Has another thread open a bar, and call its methods."""

    def __init__(self, relay: Callable[[Report], None], open_bar: Callable[[], Any]) -> None:
        self._relay, self._opened = relay, list[Any]()
        relay(lambda: self._opened.append(open_bar()))

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **options: self._relay(
            lambda: getattr(self._opened[0], name)(*args, **options)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def relayed(relay: Callable[[Report], None]) -> Iterator[None]:
    """Hand this thread's losses and bars to ``relay``, as calls for another thread to make."""
    token = _relay.set(relay)
    try:
        yield
    finally:
        _relay.reset(token)


@contextmanager
def recorded_losses(progress: Progress) -> Iterator[list[Loss]]:
    losses: list[Loss] = []
    token = _listening.set((losses, progress))
    try:
        yield losses
    finally:
        _listening.reset(token)


def report_loss(stage: str, step: int, loss: float, held_out: float) -> None:
    """After ``step`` updates of one network. A stage that starts over gets a name of its own."""
    if (relay := _relay.get()) is not None:
        relay(partial(report_loss, stage, step, loss, held_out))
    elif (listening := _listening.get()) is not None:
        losses, progress = listening
        while any(one[0] == stage for one in losses) and (
            losses[-1][0] != stage or losses[-1][1] >= step
        ):
            stage += ", again"
        losses.append((stage, step, loss, held_out))
        if callable(progress):
            progress(dict(zip(LOSS_FIELDS, losses[-1], strict=True)))


def progress_bar(label: str, total: int, show: Progress) -> Any:
    if (relay := _relay.get()) is not None:
        return _RelayedBar(relay, partial(progress_bar, label, total, show))
    if callable(show):
        return _Callback(label, total, show)
    live = sys.stderr is not None and sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        disable=None if show is None else not show,
        mininterval=0.1 if live or show is None else 30,  # a log file needs few lines
        maxinterval=60,
        bar_format="{desc:<22} {percentage:3.0f}% |{bar:24}| {elapsed}{postfix}",
    )


def is_shown(show: Progress) -> bool:
    """Whether bars appear."""
    live = sys.stderr is not None and sys.stderr.isatty()
    return (
        (live or "ipykernel" in sys.modules) if show is None else bool(show) and not callable(show)
    )

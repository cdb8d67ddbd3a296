"""Congestion control: set a sending rate on a link whose capacity follows a trace.

The observation, action and reward are Aurora's (Jay et al., ICML 2019). The link is simulated
packet by packet, as in Mahimahi: a packet waits in a tail-drop queue for the trace's next chance
to cross. A step lasts one round trip of the empty link, and its packets are reported at its end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.experiments.networking.trace_env import Folder, TraceEnv, gymnasium
from abc_control.experiments.networking.trace_files import files_in, read_columns
from abc_control.solvers.arrays import Floats
from abc_control.solvers.compiling import kernel

ENV_ID = "abc_control/Congestion-v0"
STEP_SIZE, MAX_ACTION, MIN_RATE, MAX_RATE = 0.025, 10.0, 5.0, 2000.0
N_RECENT = 10
_SIGNALS = "latency_gradient", "latency_ratio", "send_ratio"
AURORA = tuple(f"{name}_{lag}" for lag in range(1, N_RECENT + 1) for name in _SIGNALS)
METERS = "rate", "last_throughput", "last_latency", "last_loss", "least_latency", "mean_loss"
_MODULUS = 2**31 - 1  # of the generator behind random loss, whose state a float holds exactly

# The state. Features come first.
GRADIENT, LATENCY_RATIO, SEND_RATIO = range(3)
RATE, THROUGHPUT, LATENCY, LOSS, LEAST, _MEAN_LOSS, _TIME, _FREE, _CREDIT, _DICE = range(30, 40)


@dataclass(frozen=True, eq=False)
class Link:
    """A bottleneck. Its trace loops.

    Attributes:
        chances: Ascending seconds in [0, period) at which one packet can cross.
        delay: Seconds, one way.
        loss: The share of packets that are lost at random, before the queue.
        queue: The most packets that can wait.
    """

    name: str
    chances: Floats
    period: float
    delay: float
    loss: float
    queue: int

    def piece(self, start: float, stop: float) -> "Link":
        """The link between two shares of its period."""
        low, high = start * self.period, stop * self.period
        inside = self.chances[(self.chances >= low) & (self.chances < high)]
        return replace(self, chances=inside - low, period=high - low)

    def on_another_path(self, rng: np.random.Generator) -> "Link":
        """The same trace, with a fresh draw of the delay, the loss and the queue."""
        return Link(self.name, self.chances, self.period, *_draw_path(rng))


def _draw_path(rng: np.random.Generator) -> tuple[float, float, int]:
    queue = round(float(np.exp(rng.uniform(np.log(5), np.log(200)))))
    return rng.uniform(0.05, 0.5), rng.uniform(0, 0.05), queue


def read_links(folder: Folder, seed: int = 0) -> list[Link]:
    """Read Mahimahi traces. They hold no delay, loss or queue, so those are drawn."""
    rng, links = np.random.default_rng(seed), []
    for path in files_in(folder):
        numbers, lines = read_columns(path, ("the millisecond at which a packet can cross",))
        if (back := np.diff(numbers[:, 0]) < 0).any():
            raise InputError(f"{path}, line {lines[back.argmax() + 1]}: the time goes backwards.")
        if (split := numbers[:, 0] % 1 > 0).any():
            raise InputError(f"{path}, line {lines[split.argmax()]}: give whole milliseconds.")
        if not 0 < (last := numbers[-1, 0]) < 1e9:
            raise InputError(f"{path} ends at {last:g} ms. Count from the start of the trace.")
        chances = np.sort(numbers[:, 0] % last) / 1000
        links.append(Link(path.name, chances, last / 1000, *_draw_path(rng)))
    return links


def generate_links(n: int = 100, seed: int = 0) -> list[Link]:
    """One-minute links whose capacity moves within 100 to 500 packets/s, every 2 to 8 s."""
    rng, links = np.random.default_rng(seed), []
    for number in range(n):
        spans = rng.uniform(2, 8, 12)
        moves = np.cumsum(rng.normal(0, rng.uniform(0, 0.2), len(spans)))
        rates = np.clip(rng.uniform(100, 500) * np.exp(moves), 100, 500)
        times, packets = (np.append(0, np.cumsum(part)) for part in (spans, spans * rates))
        chances = np.interp(np.arange(int(packets[-1])), packets, times)
        links.append(Link(f"generated-{number}", chances, times[-1], *_draw_path(rng)))
    return links


class CongestionEnv(TraceEnv):
    """Action a, cut to ±10, multiplies the rate by 1 + 0.025 a, or divides it by 1 − 0.025 a.

    Args:
        traces: A folder of Mahimahi traces, or links. By default, generated ones.
        features: Which of ``FEATURES`` are observed. By default Aurora's, which are ratios and do
            not show the link's scale. ``METERS`` are the sender's own readings, which do.
    """

    FEATURES = AURORA + METERS
    N_STEPS, ENDS = 100, False

    def __init__(
        self, traces: Folder | Sequence[Link] | None = None, features: Sequence[str] | None = None
    ) -> None:
        self.reward_weights = {"throughput": 0.01, "latency": -1.0, "loss": -2.0}
        if isinstance(traces, str | PathLike):
            traces = read_links(traces)
        super().__init__(generate_links() if traces is None else traces, features or AURORA)
        self.action_space = gymnasium.spaces.Box(-MAX_ACTION, MAX_ACTION, (1,), np.float64)

    def begin(self, trace: Link, rng: np.random.Generator, random_start: bool) -> Floats:
        """Start at 0.3 to 1.5 times the mean capacity, as Aurora does, and send for one step."""
        state = np.zeros(_DICE + 1)
        state[LATENCY_RATIO:RATE:3] = state[SEND_RATIO:RATE:3] = 1.0
        state[RATE] = rng.uniform(0.3, 1.5) * len(trace.chances) / trace.period
        self.move(state, trace, trace, rng)
        if not random_start:
            state[_TIME] = state[_FREE] = 0.0
        self.advance(state, trace, 0.0)
        return state

    def advance(self, state: Floats, trace: Link, action: float) -> tuple[float, float, float]:
        parts = trace.chances, trace.period, trace.delay, trace.loss, trace.queue
        return _send(state, *parts, action)

    def move(self, state: Floats, old: Link, new: Link, rng: np.random.Generator) -> None:
        waiting = max(state[_FREE] - _passed(old.chances, old.period, state[_TIME]), 0)
        state[_TIME], state[_DICE] = rng.random() * new.period, rng.integers(1, _MODULUS)
        state[_FREE] = _passed(new.chances, new.period, state[_TIME]) + min(waiting, new.queue)

    def checked(self, action: Any) -> float:
        numbers = np.asarray(action)
        if numbers.size != 1 or numbers.dtype.kind not in "fiu" or numbers.item() != numbers.item():
            raise InputError(f"the action is {action!r}; it must be one number.")
        return float(numbers.item())

    def recent_inputs(self) -> Floats:
        """The link's true capacity over the last ten steps, its unrest, delay, loss and queue."""
        link, span = self._trace, 2 * self._trace.delay
        edges = self._state[_TIME] - span * np.arange(N_RECENT + 1)
        rates = -np.diff([_passed(link.chances, link.period, edge) for edge in edges]) / span
        level, unrest = np.log(rates.mean() + 1), rates.std() / (rates.mean() + 1)
        return np.array([level, unrest, link.delay, link.loss, np.log(link.queue)])


gymnasium.register(ENV_ID, f"{__name__}:CongestionEnv")


@kernel
def _passed(chances: Floats, period: float, time: float) -> int:
    """How many chances to cross came before ``time``, over all laps."""
    laps = int(np.floor(time / period))
    return laps * len(chances) + int(np.searchsorted(chances, time - laps * period))


@kernel
def _when(chances: Floats, period: float, number: int) -> float:
    return number // len(chances) * period + chances[number % len(chances)]


@kernel
def _send(
    state: Floats, chances: Floats, period: float, delay: float, loss: float, queue: int, a: float
) -> tuple[float, float, float]:
    """Send for one step. Returns packets/s delivered, mean latency in seconds, and share lost."""
    factor = 1 + STEP_SIZE * min(abs(a), MAX_ACTION)
    rate = min(max(state[RATE] * (factor if a >= 0 else 1 / factor), MIN_RATE), MAX_RATE)
    start, span = state[_TIME], 2 * delay
    n_sent = int(state[_CREDIT] + rate * span)
    head, dice = _passed(chances, period, start), int(state[_DICE])
    free = max(int(state[_FREE]), head)  # the queue's packets will take the chances head to free
    waiting, n_queued, waited = free - head, 0, 0.0
    for packet in range(n_sent):
        now = start + (packet + 1 - state[_CREDIT]) / rate
        while _when(chances, period, head) < now:
            head += 1
        free, dice = max(free, head), dice * 48271 % _MODULUS
        if dice >= loss * _MODULUS and free - head < queue:
            waited += _when(chances, period, free) - now
            free, n_queued = free + 1, n_queued + 1
    end = start + span
    n_delivered = waiting + n_queued - max(free - _passed(chances, period, end), 0)
    # If nothing got in, the wait is the one that the next packet faces.
    wait = waited / n_queued if n_queued else max(_when(chances, period, free) - end, 0.0)
    latency, lost = span + wait, 1 - n_queued / n_sent if n_sent else 0.0

    first = state[LEAST] == 0
    for i in range(RATE - 1, 2, -1):
        state[i] = state[i - 3]
    state[LEAST] = latency if first else min(state[LEAST], latency)
    state[GRADIENT] = 0.0 if first else (latency - state[LATENCY]) / span
    state[LATENCY_RATIO] = latency / state[LEAST]
    state[SEND_RATIO] = n_sent / max(n_delivered, 1)
    state[_MEAN_LOSS] = lost if first else 0.8 * state[_MEAN_LOSS] + 0.2 * lost
    state[RATE], state[THROUGHPUT] = rate, n_delivered / span
    state[LATENCY], state[LOSS] = latency, lost
    state[_CREDIT] += rate * span - n_sent
    state[_TIME], state[_FREE], state[_DICE] = end, free, dice
    return n_delivered / span, latency, lost

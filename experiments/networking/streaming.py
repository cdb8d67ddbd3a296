"""Video streaming: choose each chunk's bitrate while the link's rate follows a trace.

The rules are those of Pensieve's simulator (Mao, Netravali and Alizadeh, SIGCOMM 2017).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.experiments.networking.trace_env import Folder, TraceEnv, gymnasium
from abc_control.experiments.networking.trace_files import files_in, read_columns
from abc_control.solvers.arrays import Floats
from abc_control.solvers.compiling import kernel

ENV_ID = "abc_control/Streaming-v0"
BITRATES = np.array([0.3, 0.75, 1.2, 1.85, 2.85, 4.3])  # Mbit/s
N_CHUNKS, CHUNK_SECONDS, STALL_COST = 48, 4.0, 4.3
_FIRST_LEVEL, _PAYLOAD, _ROUND_TRIP, _FULL, _WAIT = 1, 0.95, 0.08, 60.0, 0.5
_N_RECENT, _N_AVERAGED, _ENDING = 8, 5, 8

# The state. Features come first.
BUFFER, BITRATE, LEFT, ESTIMATE, CAUTIOUS, NEXT_SIZE = range(6)
LOG_BUFFER, LOG_TREND, ENDING, RECENT = range(6, 10)
_ERRORS = RECENT + _N_RECENT
_TIME = _ERRORS + _N_AVERAGED


@dataclass(frozen=True, eq=False)
class Trace:
    """A link's rate over time. It loops.

    Attributes:
        times: (n,) ascending seconds, from 0.
        rates: (n,) Mbit/s. ``rates[i]`` holds from ``times[i - 1]`` to ``times[i]``.
    """

    name: str
    times: Floats
    rates: Floats


def read_traces(folder: Folder) -> list[Trace]:
    """Read each file of a folder as lines of seconds and Mbit/s."""
    traces = []
    for path in files_in(folder):
        numbers, lines = read_columns(path, ("seconds", "Mbit/s"))
        times, rates = numbers[:, 0] - numbers[0, 0], numbers[:, 1].copy()
        if (back := np.diff(times) < 0).any():
            raise InputError(f"{path}, line {lines[back.argmax() + 1]}: the time goes backwards.")
        if not np.diff(times) @ rates[1:] > 1e-6:
            raise InputError(
                f"{path} carries no data. It needs a rate above 0 after its first line's time."
            )
        traces.append(Trace(path.name, times, rates))
    return traces


def without_outages(traces: Sequence[Trace]) -> list[Trace]:
    """Cut traces into stretches of 2 to 6 minutes in which any 5 s carry over 0.2 Mbit/s."""
    stretches = []
    for trace in traces:
        times, carried = trace.times, np.cumsum(np.diff(trace.times, prepend=0) * trace.rates)
        live = (carried - np.interp(times - 5, times, carried) > 0.2 * 5) | (times < 5)
        edges = np.flatnonzero(np.diff(live, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            if (length := times[stop - 1] - times[start]) >= 120:
                for rows in np.array_split(np.arange(start, stop), int(length // 360) + 1):
                    stretches.append(
                        Trace(trace.name, times[rows] - times[rows[0]], trace.rates[rows])
                    )
    return stretches


def generate_traces(n: int = 100, seed: int = 0) -> list[Trace]:
    """Five-minute mobile links: a drifting, noisy rate around a level, with some deep fades."""
    rng, traces = np.random.default_rng(seed), []
    for number in range(n):
        drift, faded = np.zeros(301), np.zeros(301, bool)
        unrest, fades = rng.uniform(0.02, 0.12), rng.choice([0.0, 0.004, 0.012])
        for t, (shock, chance) in enumerate(
            zip(rng.normal(size=300), rng.random(300), strict=True)
        ):
            drift[t + 1] = 0.97 * drift[t] + unrest * shock
            faded[t + 1] = chance < (0.88 if faded[t] else fades)
        level = np.exp(rng.uniform(np.log(0.6), np.log(4.5)))
        rates = level * np.exp(drift + rng.normal(0, 0.15, 301)) * np.where(faded, 0.15, 1.0)
        traces.append(Trace(f"generated-{number}", np.arange(301.0), rates))
    return traces


def read_video(folder: Folder) -> Floats:
    """(6, 48) bytes of each chunk, from a folder with one file for each level."""
    files, levels = files_in(folder), []
    if len(files) != len(BITRATES):
        raise InputError(
            f"{folder} has {len(files)} files; a video needs one for each of 6 levels."
        )
    for path in files:
        sizes = read_columns(path, ("a chunk's bytes",))[0][:N_CHUNKS, 0]
        if len(sizes) < N_CHUNKS or not sizes.all():
            raise InputError(f"{path} needs {N_CHUNKS} sizes above 0, one for each chunk.")
        levels.append(sizes)
    return np.array(sorted(levels, key=sum))


def generate_video() -> Floats:
    scenes = np.exp(np.random.default_rng(0).normal(0, 0.1, N_CHUNKS))
    return np.round(np.outer(BITRATES * CHUNK_SECONDS * 1e6 / 8, scenes))


class StreamingEnv(TraceEnv):
    """The action is the next chunk's level, 0 to 5. ``reset`` fetches the first at level 1.

    Args:
        traces: A folder of trace files, or traces. By default, generated ones.
        video: A folder of chunk sizes. By default, a generated video.
        features: Which of ``FEATURES`` are observed. By default, all.
    """

    FEATURES = (
        *("buffer", "bitrate", "chunks_left", "estimate", "cautious_estimate", "next_size"),
        *("log_buffer", "log_trend", "ending"),
        *(f"throughput_{lag}" for lag in range(1, _N_RECENT + 1)),
    )
    N_STEPS, ENDS = N_CHUNKS - 1, True

    def __init__(
        self,
        traces: Folder | Sequence[Trace] | None = None,
        video: Folder | None = None,
        features: Sequence[str] | None = None,
    ) -> None:
        self.reward_weights = {"quality": 1.0, "change": -1.0, "stalling": -STALL_COST}
        if isinstance(traces, str | PathLike):
            traces = read_traces(traces)
        super().__init__(generate_traces() if traces is None else traces, features or self.FEATURES)
        self.sizes = (generate_video() if video is None else read_video(video)) * 8 / 1e6  # Mbit
        self.action_space = gymnasium.spaces.Discrete(len(BITRATES))

    def begin(self, trace: Trace, rng: np.random.Generator, random_start: bool) -> Floats:
        state = np.zeros(_TIME + 1)
        state[LEFT] = N_CHUNKS
        if random_start:
            self.move(state, trace, trace, rng)
        self.advance(state, trace, _FIRST_LEVEL)
        return state

    def advance(self, state: Floats, trace: Trace, action: float) -> tuple[float, float, float]:
        return _fetch(state, trace.times, trace.rates, self.sizes, int(action))

    def move(self, state: Floats, old: Trace, new: Trace, rng: np.random.Generator) -> None:
        state[_TIME] = rng.random() * new.times[-1]

    def checked(self, action: Any) -> float:
        if np.ndim(action) or action not in range(len(BITRATES)):
            raise InputError(f"the action is {action!r}; it must be a level from 0 to 5.")
        return action

    def recent_inputs(self) -> Floats:
        """The mean and the spread of the logarithm of the last chunks' throughputs."""
        recent = np.log(self._state[RECENT:_ERRORS])
        return np.array([recent.mean(), recent.std()])

    def resume(self, observations: Floats, actions: Floats) -> None:
        """Take up a logged episode. What is not observed is rebuilt from the throughputs."""
        needed = {"buffer", "bitrate", "chunks_left", "throughput_1"}
        known = ~np.isnan(observations[-1])
        if not needed <= set(np.array(self.feature_names)[known]):
            raise InputError(f"to resume from a log, observe {', '.join(sorted(needed))}.")
        past = observations[::-1, self.feature_names.index("throughput_1")]
        state = np.zeros(_TIME + 1)
        for lag in reversed(range(min(len(past), 2 * _N_AVERAGED))):
            _measure(state, max(past[lag], 1e-9))
        state[self.columns[known]] = observations[-1, known]
        possible = (
            np.isfinite(state).all() and state[BUFFER] >= 0 and state[RECENT:_ERRORS].min() > 0
        )
        if not (possible and state[LEFT] in range(1, N_CHUNKS)):
            raise InputError("the last observation is not one that the streaming simulator gives.")
        _derive(state, self.sizes)
        self._state, self._step = state, self.N_STEPS - int(state[LEFT])


gymnasium.register(ENV_ID, f"{__name__}:StreamingEnv")


@kernel
def _fetch(
    state: Floats, times: Floats, rates: Floats, sizes: Floats, level: int
) -> tuple[float, float, float]:
    """Download the next chunk. Returns its Mbit/s, their change, and the seconds of stalling."""
    chunk = N_CHUNKS - int(state[LEFT])
    size = sizes[level, chunk]
    delay = _transfer_time(times, rates, state[_TIME], size / _PAYLOAD)
    now = state[_TIME] + delay
    delay += _ROUND_TRIP
    stall = max(delay - state[BUFFER], 0.0)
    buffer = max(state[BUFFER] - delay, 0.0) + CHUNK_SECONDS
    wait = _WAIT * np.ceil(max(buffer - _FULL, 0.0) / _WAIT)
    change = abs(BITRATES[level] - state[BITRATE])
    state[BUFFER], state[BITRATE] = buffer - wait, BITRATES[level]
    state[_TIME], state[LEFT] = (now + wait) % times[-1], state[LEFT] - 1
    _derive(state, sizes)
    _measure(state, size / delay)
    return BITRATES[level], change, stall


@kernel
def _derive(state: Floats, sizes: Floats) -> None:
    """Fill in the features that follow from the buffer and the chunks left."""
    chunk = min(N_CHUNKS - int(state[LEFT]), N_CHUNKS - 1)
    state[NEXT_SIZE] = np.mean(sizes[:, chunk] / BITRATES) / CHUNK_SECONDS
    state[LOG_BUFFER], state[ENDING] = np.log(state[BUFFER]), min(state[LEFT], _ENDING)


@kernel
def _transfer_time(times: Floats, rates: Floats, start: float, size: float) -> float:
    """The seconds in which the looping trace carries ``size`` Mbit."""
    now = start
    for row in range(np.searchsorted(times, now, side="right"), len(times)):
        carried = rates[row] * (times[row] - now)
        if carried >= size:
            return now + size / rates[row] - start
        size -= carried
        now = times[row]
    carried_by = np.cumsum(np.diff(times) * rates[1:])
    laps = max(np.ceil(size / carried_by[-1]) - 1, 0.0)
    size = min(max(size - laps * carried_by[-1], 1e-12), carried_by[-1])
    row = int(np.searchsorted(carried_by, size))
    return (
        (laps + 1) * times[-1] - start + times[row + 1] - (carried_by[row] - size) / rates[row + 1]
    )


@kernel
def _measure(state: Floats, throughput: float) -> None:
    """Record a throughput, and renew RobustMPC's estimates (Yin et al., SIGCOMM 2015)."""
    if state[ESTIMATE] == 0:
        state[RECENT:_ERRORS] = state[ESTIMATE] = throughput
        state[LOG_TREND] = np.log(throughput)
    state[LOG_TREND] = (state[LOG_TREND] + np.log(throughput)) / 2
    for i in range(_TIME - 1, RECENT, -1):
        state[i] = state[i - 1]
    state[RECENT], state[_ERRORS] = throughput, abs(state[ESTIMATE] - throughput) / throughput
    state[ESTIMATE] = _N_AVERAGED / np.sum(1 / state[RECENT : RECENT + _N_AVERAGED])
    state[CAUTIOUS] = state[ESTIMATE] / (1 + state[_ERRORS:_TIME].max())

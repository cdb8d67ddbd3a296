"""Simple bitrate schemes, and their mixture. Each maps (n, state_size) states to levels."""

from functools import partial

import numpy as np

from abc_control.experiments.networking.streaming import (
    BITRATE,
    BITRATES,
    BUFFER,
    CAUTIOUS,
    CHUNK_SECONDS,
    ESTIMATE,
    LEFT,
    LOG_TREND,
    N_CHUNKS,
    STALL_COST,
    StreamingEnv,
)
from abc_control.experiments.networking.trace_env import Scheme
from abc_control.solvers.arrays import Floats
from abc_control.solvers.compiling import kernel

SHARES = (0.1, 0.1, 0.1, 0.7)  # of the logged episodes, in the order of schemes()
EXPLORATION = (0.0, 0.1, 0.3)  # an episode's share of random steps is one of these
_LOOKAHEAD, _RESERVE, _TRUSTED = 5, 6.0, 0.7


def buffer_based(states: Floats) -> Floats:
    return np.floor(np.clip((states[:, BUFFER] - 5) / 2, 0, len(BITRATES) - 1))


def rate_based(states: Floats) -> Floats:
    """The highest bitrate under the estimated throughput."""
    return np.searchsorted(BITRATES[1:], states[:, ESTIMATE]).astype(float)


def robust_mpc(sizes: Floats, states: Floats) -> Floats:
    """RobustMPC: the first level of the best plan for five chunks, at the cautious estimate."""
    return _plan(sizes, *(states[:, column].copy() for column in (BUFFER, BITRATE, LEFT, CAUTIOUS)))


def reserve_mpc(sizes: Floats, states: Floats) -> Floats:
    """MPC at 70% of the throughput's trend, keeping 6 s of buffer until the last five chunks."""
    buffers = np.maximum(states[:, BUFFER] - _RESERVE * (states[:, LEFT] > _LOOKAHEAD), 2.0)
    rates = _TRUSTED * np.exp(states[:, LOG_TREND])
    return _plan(sizes, buffers, states[:, BITRATE].copy(), states[:, LEFT].copy(), rates)


def schemes(env: StreamingEnv) -> dict[str, Scheme]:
    return {
        "buffer-based": buffer_based,
        "rate-based": rate_based,
        "RobustMPC": partial(robust_mpc, env.sizes),
        "MPC with a reserve": partial(reserve_mpc, env.sizes),
    }


def mixture(env: StreamingEnv, n: int, rng: np.random.Generator) -> Scheme:
    """Each of ``n`` episodes follows one scheme, with some random steps.

    Half of those take any level, and half move the scheme's by one.
    """
    kinds, shares = rng.choice(len(SHARES), n, p=SHARES), rng.choice(EXPLORATION, n)

    def mixed(states: Floats) -> Floats:
        levels = np.empty(n)
        for kind, scheme in enumerate(schemes(env).values()):
            levels[kinds == kind] = scheme(states[kinds == kind])
        near = np.clip(levels + rng.choice([-1, 1], n), 0, len(BITRATES) - 1)
        other = np.where(rng.random(n) < 0.5, near, rng.integers(len(BITRATES), size=n))
        return np.where(rng.random(n) < shares, other, levels)

    return mixed


@kernel
def _plan(sizes: Floats, buffers: Floats, bitrates: Floats, left: Floats, rates: Floats) -> Floats:
    """Search the plans depth first, leaving those that top quality could no longer rescue."""
    levels, n_levels = np.zeros(len(buffers)), len(BITRATES)
    plan = np.zeros(_LOOKAHEAD, np.int64)
    buffer, earned = np.zeros(_LOOKAHEAD + 1), np.zeros(_LOOKAHEAD + 1)
    for i in range(len(buffers)):
        chunk, length = N_CHUNKS - int(left[i]), min(int(left[i]), _LOOKAHEAD)
        best, depth, plan[0], buffer[0] = -np.inf, 0, -1, buffers[i]
        while depth >= 0:
            plan[depth] += 1
            if plan[depth] == n_levels:
                depth -= 1
                continue
            quality = BITRATES[plan[depth]]
            before = BITRATES[plan[depth - 1]] if depth else bitrates[i]
            delay = sizes[plan[depth], chunk + depth] / rates[i]
            stall = max(delay - buffer[depth], 0.0)
            total = earned[depth] + quality - abs(quality - before) - STALL_COST * stall
            if total + (length - 1 - depth) * BITRATES[-1] < best - 1e-9:
                continue
            if depth == length - 1:  # among equal plans the later wins, which starts higher
                best, levels[i] = max(best, total), plan[0]
            else:
                buffer[depth + 1] = max(buffer[depth] - delay, 0.0) + CHUNK_SECONDS
                depth += 1
                earned[depth], plan[depth] = total, -1
    return levels

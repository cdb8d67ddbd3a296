"""Simple rate schemes, and their mixture. Each maps (n, state_size) states to actions."""

import numpy as np

from abc_control.experiments.networking.congestion import (
    LATENCY_RATIO,
    LOSS,
    MAX_ACTION,
    RATE,
    STEP_SIZE,
    THROUGHPUT,
    CongestionEnv,
)
from abc_control.experiments.networking.trace_env import Scheme
from abc_control.solvers.arrays import Floats

EXPLORATION = (0.05, 0.2, 0.5)  # an episode's share of random steps is one of these


def fixed_rate(rate: float | Floats, states: Floats) -> Floats:
    """Go to a rate as fast as the actions allow, and stay there."""
    ratio = rate / states[:, RATE]
    return np.clip(
        np.where(ratio >= 1, ratio - 1, 1 - 1 / ratio) / STEP_SIZE, -MAX_ACTION, MAX_ACTION
    )


def loss_based(states: Floats) -> Floats:
    """Speed up until more is lost than chance explains."""
    return np.where(states[:, LOSS] > 0.1, -6.0, 2.0)


def delay_based(states: Floats) -> Floats:
    """Speed up while the queue is short; otherwise send a little less than gets through."""
    congested = (states[:, LATENCY_RATIO] > 1.1) | (states[:, LOSS] > 0.15)
    return np.where(congested, fixed_rate(0.97 * np.maximum(states[:, THROUGHPUT], 1), states), 3.0)


def schemes(env: CongestionEnv) -> dict[str, Scheme]:
    return {"loss-based": loss_based, "delay-based": delay_based}


def mixture(env: CongestionEnv, n: int, rng: np.random.Generator) -> Scheme:
    """Each of ``n`` episodes follows one of the two schemes, with noise and some random steps."""
    by_loss, shares = rng.random(n) < 0.5, rng.choice(EXPLORATION, n)

    def mixed(states: Floats) -> Floats:
        actions = np.where(by_loss, loss_based(states), delay_based(states)) + rng.normal(size=n)
        anything = rng.uniform(-MAX_ACTION, MAX_ACTION, n)
        return np.clip(np.where(rng.random(n) < shares, anything, actions), -MAX_ACTION, MAX_ACTION)

    return mixed

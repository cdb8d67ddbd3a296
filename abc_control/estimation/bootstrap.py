"""Intervals from resampling whole episodes, whose steps are not independent."""

from collections.abc import Callable, Mapping

import numpy as np

from abc_control.method.estimate import Estimate
from abc_control.solvers.arrays import Floats, Ints

Statistic = Callable[[Floats], Floats]
"""Maps (n_samples, n_episodes) counts of each episode to (n_samples,); NaN where undefined."""

_N_SAMPLES = 2000
_CELLS = 2_000_000  # counts held at once


def ratio(totals: Floats, sizes: Floats) -> Statistic:
    """Σ totals / Σ sizes, from one of each per episode."""
    return lambda counts: (counts @ totals) / (counts @ sizes)


def clustered_ratio(clusters: Ints, totals: Floats, sizes: Floats) -> Statistic:
    """The same, where whole clusters of episodes are resampled."""
    return ratio(*(np.bincount(clusters, part).astype(float) for part in (totals, sizes)))


def mean(per_episode: Floats) -> Statistic:
    return ratio(per_episode, np.ones(len(per_episode)))


def estimates(statistics: Mapping[str, Statistic], n: int, seed: int) -> dict[str, Estimate]:
    """Percentile intervals from the same resamples of ``n`` episodes. Undefined ones are absent."""
    rng, size = np.random.default_rng(seed), min(max(_CELLS // n, 1), 250)
    samples: dict[str, list[Floats]] = {name: [] for name in statistics}
    result = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for _ in range(-(-_N_SAMPLES // size)):
            picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
            counts = np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(float)
            for name, statistic in statistics.items():
                samples[name].append(statistic(counts))
        for name, statistic in statistics.items():
            if np.isfinite(value := float(statistic(np.ones((1, n)))[0])):
                ends = np.nanquantile(np.concatenate(samples[name]), [0.025, 0.975]).tolist()
                result[name] = Estimate(value, *(ends if n > 1 else (None, None)))
    return result


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: (Σ w)² / Σ w²."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights @ weights))

"""Intervals from resampling whole episodes, whose steps are not independent."""

from collections.abc import Mapping

import numpy as np

from abc_control.method.estimate import Estimate
from abc_control.solvers.arrays import Floats, Ints

_N_SAMPLES = 2000
_CELLS = 2_000_000  # counts held at once


def ratios(
    pairs: Mapping[str, tuple[Floats, Floats]],
    seed: int,
    clusters: Ints | None = None,
    weights: Floats | float = 1.0,
) -> dict[str, Estimate]:
    """Each Σ totals / Σ sizes, with a percentile interval. Undefined ones are absent.

    Args:
        pairs: By name, (n_episodes,) totals and sizes. They all meet the same resamples.
        clusters: (n_episodes,) from 0, equal for episodes that are drawn together.
    """
    sums = np.array([*pairs.values()]) * weights
    if clusters is not None:
        sums = np.array([[np.bincount(clusters, part) for part in pair] for pair in sums])
    n, samples, found = sums.shape[-1], [], {}
    rng, size = np.random.default_rng(seed), min(max(_CELLS // n, 1), 250)

    def divided(counts: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array([(counts @ totals) / (counts @ sizes) for totals, sizes in sums])

    for _ in range(-(-_N_SAMPLES // size)):
        picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        counts = np.bincount(picks.ravel(), minlength=size * n).reshape(size, n)
        samples.append(divided(counts.astype(float)))
    for name, value, drawn in zip(pairs, divided(np.ones(n)), np.hstack(samples), strict=True):
        if np.isfinite(value):
            ends = np.nanquantile(drawn, [0.025, 0.975]).tolist() if n > 1 else [None, None]
            found[name] = Estimate(float(value), *ends)
    return found


def mean(
    figures: Floats, seed: int, clusters: Ints | None = None, weights: Floats | float = 1.0
) -> Estimate:
    """Of one figure for each episode."""
    return ratios({"mean": (figures, np.ones(len(figures)))}, seed, clusters, weights)["mean"]


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: (Σ w)² / Σ w²."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights @ weights))

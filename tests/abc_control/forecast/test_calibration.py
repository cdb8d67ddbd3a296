import numpy as np

from abc_control.forecast.calibration import _narrowest


def test_a_single_calibration_on_unlike_traces_seldom_covers_much_less_than_asked():
    """Each trace has its own size of error, so 60 of them say much less than their 1,200 steps."""
    rng, groups, shares = np.random.default_rng(0), np.arange(60).repeat(20), []
    fresh = np.abs(rng.lognormal(0, 1.5, 100_000) * rng.normal(size=100_000))
    for _ in range(200):
        errors = np.abs(rng.lognormal(0, 1.5, 60)[groups] * rng.normal(size=len(groups)))
        factor, floor = _narrowest(errors, np.zeros(len(groups)), groups, 0.9)
        shares.append(np.mean(fresh <= factor * floor))
    assert np.mean(np.array(shares) >= 0.87) > 0.97
    assert np.mean(shares) < 0.96

"""The change in a harm's rate under some advice, by the doubly robust estimator."""

from dataclasses import replace

from abc_control.encoder.model import Encoder
from abc_control.estimation.doubly_robust import Gain, doubly_robust
from abc_control.estimation.steps import Steps
from abc_control.method.harms import amounts_of, exposures_of
from abc_control.solvers.arrays import Floats


def logged_rate(steps: Steps, harm: int) -> tuple[float, float]:
    """The rate in these steps, and how many of an average unit's steps count towards it."""
    amount, exposure = (
        steps.mean(steps.per_unit(of(steps.log)[steps.rows, harm]))
        for of in (amounts_of, exposures_of)
    )
    return amount / (exposure or 1.0), exposure


def excesses(steps: Steps, harm: int) -> Floats:
    """(n_rows,) each one's harm less the log's rate, so that an episode's length does not count."""
    log, (rate, exposure) = steps.log, logged_rate(steps, harm)
    return (amounts_of(log) - rate * exposures_of(log))[:, harm] / (exposure or 1.0)


def rate_change(encoder: Encoder, steps: Steps, harm: int) -> Gain:
    log = replace(steps.log, rewards=excesses(steps, harm))
    return doubly_robust(encoder, replace(steps, log=log), 1.0)[0]

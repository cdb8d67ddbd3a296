"""A decision's numbers as text, rounded so that what is read from them stays true.

Residuals are rounded up, and epsilon keeps as many digits as it takes to pass the same
candidates. So a printed residual is within a printed epsilon exactly if the real one is, and
either can be given as ``--epsilon``.
"""

from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from abc_control.common.text import show, show_action, without_noise
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.cases import TOLERANCE
from abc_control.method.deliberation import Deliberation
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model
from abc_control.method.rows import Range
from abc_control.solvers.arrays import Floats

NEW_ACTION = "(new action)"
_LARGEST_WITH_DECIMALS = 1e7
_LEAST_DIGITS, _TYPED_DIGITS, _ALL_DIGITS = 3, 6, 17


def show_return(model: Model, value: float | None, digits: int = 3) -> str:
    """A value, score, penalty or difference, in the reward's units."""
    return show(value and without_noise(value, model.calibration.return_scale), digits)


def show_reading(value: Any, digits: int = 4) -> str:
    """A feature's value. A large number keeps two decimals."""
    if isinstance(value, float) and 1 <= abs(value) < _LARGEST_WITH_DECIMALS:
        digits = max(digits, len(str(int(abs(value)))) + 2)
    return "missing" if value is None else show(value, digits)


def show_range(values: Range) -> str:
    """Some rows' median and range, or their commonest labels."""
    if isinstance(values, dict):
        return ", ".join(show(k) + (f" {share:.0%}" * (share < 1)) for k, share in values.items())
    if values is None or values[0] == values[2]:
        return show_reading(values and values[0])
    apart = (n for n in range(3, _ALL_DIGITS) if show(values[0], n) != show(values[2], n))
    digits = next(apart, _ALL_DIGITS)
    low, middle, high = (show_reading(value, digits) for value in values)
    return f"{middle} ({low} to {high})"


def show_logged(space: ActionSpace, stored: Floats) -> str:
    """What a log did, which may be nothing, or something that the model has no label for."""
    if (action := space.decode(stored)) is not None:
        return show_action(action)
    return NEW_ACTION if space.unseen(stored) else "missing"


def rounded_up(value: float, digits: int) -> float:
    return float(Context(digits, ROUND_CEILING).plus(Decimal(repr(float(value)))))


def printed_epsilon(decision: Deliberation, *others: float) -> tuple[float, int]:
    """The epsilon to print, and its digits. Under a quantile, that of the same cut.

    Args:
        others: Residuals besides the candidates', which must keep their side of it too.
    """
    residuals, epsilon = decision._batch.weighed.hull.residuals, decision.epsilon
    least = _LEAST_DIGITS
    if epsilon is None:
        epsilon = float(residuals[decision._ranking.supported].max(initial=TOLERANCE))
    else:  # a short one was typed, and stays as it is
        exact = (n for n in range(least, _TYPED_DIGITS + 1) if float(f"{epsilon:.{n}g}") == epsilon)
        least = next(exact, least)
    residuals = np.append(residuals, others)
    for digits in range(least, _ALL_DIGITS):
        for near in (float(f"{epsilon:.{digits}g}"), rounded_up(epsilon, digits)):
            if np.array_equal(residuals <= near, residuals <= epsilon):
                return near, digits
    return epsilon, _ALL_DIGITS


def show_epsilon(decision: Deliberation, *others: float) -> str:
    return show(*printed_epsilon(decision, *others))


def show_residual(decision: Deliberation, residual: float, least: int = _LEAST_DIGITS) -> str:
    digits = max(printed_epsilon(decision, residual)[1], least)
    return show(rounded_up(residual, digits), digits)


def with_interval(model: Model, estimate: Estimate) -> str:
    value, low, high = (
        show_return(model, part, 2) for part in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} (95% interval {low} to {high})"

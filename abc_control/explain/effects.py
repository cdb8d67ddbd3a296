"""What the log shows of its actions' effects, and why a model may not depart."""

import numpy as np

from abc_control.common.constants import FIXED, SURE
from abc_control.common.text import percent, show, show_action
from abc_control.explain.figures import with_interval
from abc_control.method.estimate import POWER, SMALL_EFFECT
from abc_control.method.model import Model
from abc_control.method.variation import own_variation

_MOST_LISTED = 8
_NEEDED = round(((SURE + POWER) / SMALL_EFFECT) ** 2, -1)  # steps that vary by themselves


def why_it_stays(model: Model) -> str:
    """Begin a sentence on a model that never departs from usual practice."""
    if model.calibration.harms and not model.sees_no_effect:
        return "No controller surely kept the limits on harms and beat usual practice"
    if not model.sees_no_effect:
        return "No controller surely beat usual practice in the fit's trials"
    if own_variation(model) < FIXED:
        return "The log's action follows a fixed rule, and cannot show what another would do"
    return "The log cannot tell whether any action has an effect"


def describe_staying(model: Model) -> str | None:
    """What such a model does instead, and how far the log is from telling."""
    if not model.stays:
        return None
    does = "follows usual practice"
    if model.lottery:
        guess = "is only the best guess on average" + ", given the harms" * bool(model.prices.size)
        does = "keeps to the control" if model.has_usual else guess
    return f"{why_it_stays(model)}, so the advice {does}. {_shortfall(model) or ''}".strip()


def describe_means(model: Model) -> list[tuple[str, str]]:
    """Each action, or each component's unit, with its mean effect and the interval."""
    effects, space = model.calibration.mean_effects, model.search.data.schema.action
    if effects is None or own_variation(model) < FIXED:
        return []
    names = [show_action(label) for label in space.labels or ()]
    names = names or [f"one more unit of {show(name)}" for name in space.columns]
    order = [j for j in np.argsort(effects.gains)[::-1] if effects.errors[j] > 0][:_MOST_LISTED]
    return [(names[j], with_interval(model, effects.estimate(j))) for j in order]


def baseline_of(model: Model) -> str:
    """What the mean effects are over."""
    if model.lottery and model.has_usual:
        return f"the control, {show(model.search.data.schema.control)}"
    return "the log's own mixture" if model.search.data.schema.action.discrete else "usual practice"


def _shortfall(model: Model) -> str | None:
    data = model.search.data
    if not model.sees_no_effect:
        return None
    if own_variation(model) >= FIXED:
        if not (means := describe_means(model)):
            return None
        action, gain = means[0]
        return (
            f"The largest mean gain over {baseline_of(model)} is that of {action}, {gain}. "
            "That falls short of the proof that the fit asks for."
        )
    share = _NEEDED / data.acted.sum()
    how = (
        f"about {_NEEDED:.0f} steps ({percent(min(share, 1))} of this log) would have to depart "
        "from it at random"
    )
    if not data.schema.action.discrete and share < 1:
        dither = show(tuple(model.search.encoder.scaler.action_scale * np.sqrt(share)), 2)
        how = f"the action would need random variation with a standard deviation of about {dither}"
    return f"To tell an effect of a fifth of the outcome's spread, {how}."

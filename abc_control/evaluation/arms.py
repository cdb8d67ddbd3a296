"""The value of giving everyone one action, and the controller's gain over that."""

from typing import NamedTuple

import numpy as np

from abc_control.common.text import show_action
from abc_control.estimation.doubly_robust import Gain
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.verdict import doubt_on_overlap
from abc_control.method.estimate import Estimate

_MOST_ACTIONS = 8  # the commonest


class Arms(NamedTuple):
    """The fields of an ``Evaluation`` under the same names."""

    actions: dict[str, Estimate]
    control: str | None
    best_action: str | None
    over_control: Estimate | None
    over_best: Estimate | None


def arms_of(judged: Judged, gain: Gain) -> Arms:
    """For discrete actions, if decisions are separate, or a lottery or a control makes a trial.

    An action that too few episodes kept to is left out.
    """
    model, steps = judged.model, judged.steps
    schema, discount = steps.log.schema, model.search.config.discount
    control = schema.control_code
    if not schema.action.discrete or not (
        steps.log.one_step or model.lottery or control is not None
    ):
        return Arms({}, None, None, None, None)
    taken = steps.taken[steps.acted & (steps.taken[:, 0] >= 0), 0].astype(int)
    codes = {*np.argsort(-np.bincount(taken), kind="stable")[:_MOST_ACTIONS].tolist(), control}
    gains, returns = dict[int, Gain](), steps.returns(discount)
    for code in sorted(code for code in codes if code is not None):
        always = steps.following(np.full_like(steps.advice, code))
        same = np.array_equal(always.advice, steps.advice, equal_nan=True)
        found = gain if same else judged.for_everyone(code)
        if not doubt_on_overlap(found):
            gains[code] = found

    def name(code: int | None) -> str | None:
        return None if code is None else show_action(schema.action.decode(np.array([code], float)))

    def over(code: int | None) -> Estimate | None:
        return (
            (gain - gains[code]).estimate()
            if code in gains and not doubt_on_overlap(gain)
            else None
        )

    values = {code: one.estimate(returns) for code, one in gains.items()}
    best = max(values, key=lambda code: values[code].value, default=None)
    named = {str(name(code)): value for code, value in values.items()}
    return Arms(named, name(control), name(best), over(control), over(best))


def beside_the_best(arms: Arms | Evaluation, harms: bool) -> str:
    """Beating a mixture of actions is no finding, where one of them alone does as well."""
    gain = arms.over_best
    if gain is None or gain.low is None or gain.high is None:
        return ""
    everyone = f"giving everyone the best single action ({arms.best_action})"
    everyone += ", if the harms are left aside" * harms
    if gain.low == gain.high == 0:
        return f" It comes to {everyone}."
    if gain.low > 0:
        return f" It also beats {everyone}."
    return f" It is {'worse' if gain.high < 0 else 'not surely better'} than {everyone}."

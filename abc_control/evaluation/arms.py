"""The value of giving everyone one action, and the controller's gain over that."""

from dataclasses import replace

import numpy as np

from abc_control.common.text import show_action
from abc_control.estimation.doubly_robust import Gain
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.results import Evaluation
from abc_control.evaluation.verdict import reliable
from abc_control.method.estimate import Estimate, clipped
from abc_control.solvers.arrays import Floats

_MOST_ACTIONS = 8  # the commonest


def with_arms(result: Evaluation, judged: Judged, gain: Gain, possible: Floats) -> Evaluation:
    """For discrete actions, if decisions are separate, or a lottery or a control makes a trial.

    An action that too few episodes kept to is left out. Values lie within the ``possible`` ends.
    """
    steps, schema = judged.steps, judged.steps.log.schema
    control, labels = schema.control_code, schema.action.labels
    if labels is None or not (steps.log.one_step or judged.model.lottery or control is not None):
        return result
    names, gains = dict(enumerate(map(show_action, labels))), dict[int, Gain]()
    codes = {*judged.commonest[:_MOST_ACTIONS], control}
    for code in sorted(code for code in codes if code is not None):
        same = np.all(steps.advice[~np.isnan(steps.taken)] == code)
        if reliable(found := gain if same else judged.for_everyone(code)):
            gains[code] = found

    def over(code: int | None) -> Estimate | None:
        return (gain - gains[code]).estimate() if code in gains and reliable(gain) else None

    values = {code: one.estimate(steps.returns(judged.discount)) for code, one in gains.items()}
    best = max(values, key=lambda code: values[code].value, default=None)
    return replace(
        result,
        actions={names[code]: clipped(value, *possible) for code, value in values.items()},
        control=None if control is None else names[control],
        best_action=None if best is None else names[best],
        over_control=over(control),
        over_best=over(best),
    )


def beside_the_best(result: Evaluation) -> str:
    """Beating a mixture of actions is no finding, where one of them alone does as well."""
    gain = result.over_best
    if gain is None or gain.low is None or gain.high is None:
        return ""
    everyone = f"giving everyone the best single action ({result.best_action})"
    everyone += ", if the harms are left aside" * bool(result.harms)
    if gain.low == gain.high == 0:
        return f" It comes to {everyone}."
    if gain.low > 0:
        return f" It also beats {everyone}."
    return f" It is {'worse' if gain.high < 0 else 'not surely better'} than {everyone}."

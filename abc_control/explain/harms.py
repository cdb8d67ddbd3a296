"""A decision's harms, in words."""

from abc_control.common.text import percent, show, show_action, show_list
from abc_control.method.deliberation import Deliberation
from abc_control.method.harms import HarmLimit
from abc_control.method.model import Model


def describe_harms(decision: Deliberation) -> str | None:
    """Each one after the advice and after usual practice."""
    model, parts = decision._model, []
    if not decision.harms:
        return None
    other = show_action(decision._usual_action)
    for harm in model.calibration.harms:
        outlook = decision.harms[harm.name]
        advice, usual = (_amount(model, harm, x) for x in (outlook.advice, outlook.usual))
        beside = "" if decision.candidates[0]._usual else f", against {usual} with {other}"
        parts.append(f"{show(harm.name)} {advice}{beside}")
    span = "" if model.search.data.one_step else ", as discounted totals over the next steps"
    advice = show_action(decision.action)
    if decision.candidates[0]._usual and model.has_usual:
        advice += ", which is also the usual action"
    return f"Its cases expect these after the advice ({advice}){span}: {'; '.join(parts)}."


def _amount(model: Model, harm: HarmLimit, amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return percent(amount) if harm.event and model.search.data.one_step else show(amount, 2)


def describe_averted(decision: Deliberation) -> str | None:
    if not decision.averted:
        return None
    return (
        f"A harm changed the choice: but for {show_list(decision.averted)}, it would be "
        f"{show_action(decision.unpriced_action)}."
    )

"""Harms in words: for one decision, and for a whole fit."""

from abc_control.common.text import aligned, percent, show, show_action, show_list
from abc_control.method.estimate import Z
from abc_control.method.harms import HarmLimit, show_rate
from abc_control.method.model import Model
from abc_control.method.results import Recommendation

_INDENT = " " * 10


def describe_harms(decision: Recommendation) -> str | None:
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


def describe_averted(decision: Recommendation) -> str | None:
    if not decision.averted:
        return None
    return (
        f"A harm changed the choice: but for {show_list(decision.averted)}, it would be "
        f"{show_action(decision.unpriced_action)}."
    )


def harm_lines(model: Model) -> tuple[str, ...]:
    """What the fit expects of each, beside its limit."""
    harms, contest = model.calibration.harms, model.contest
    if not harms or contest is None:
        return ()
    table = [["", "in the log", "limit", "estimated, with its 95% interval", "price"]]
    for harm in harms:
        *rates, estimate = (
            show_rate(rate, harm.event) for rate in (harm.logged, harm.limit, harm.estimate)
        )
        estimate += f" ± {show_rate(Z * harm.error, harm.event, 2)}"
        table.append([show(harm.name), *rates, estimate, show(harm.price, 3)])
    how = "from the logged outcomes" if contest.unjudged else "in a model of the system"
    gain = contest.entries[0]
    lines = [
        f"Harms     tried {how}. A price is the reward given up to avoid one.",
        *(f"{_INDENT}  {line}" for line in aligned(table).splitlines()),
    ]
    if contest.unjudged and not model.search.data.one_step:
        lines.append(f"{_INDENT}No model could judge, since {contest.unjudged}.")
    gained = f"{show(gain.gain, 3)} ± {show(Z * gain.error, 2)}"
    if not contest.lost:
        return *lines, f"Kept      the {model.belief} belief: its gain over the log is {gained}"
    over = [harm.name for harm in harms if harm.estimate > harm.limit]
    itself = f"It may itself pass the limit on {show_list(over)}. " * bool(over)
    lines.append("Kept      usual practice, which stands for want of a better")
    return *lines, f"{_INDENT}{itself}Its gain over the log is {gained}."

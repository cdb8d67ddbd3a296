"""A decision's next steps, under the advice and under usual practice, for its report."""

from abc_control.common.sections import Interval
from abc_control.common.text import percent, show, show_action
from abc_control.explain.panel import ForecastPanel
from abc_control.method.deliberation import Deliberation
from abc_control.method.outlook import COVERAGE, outlook_of

_TITLE = "The next steps (estimated)"
_METHOD = (
    "These are estimates, not logged readings. A model of the system replayed the rows of this "
    "decision's cases, each with the luck that its episode had: once with its own action and then "
    "a planner's, and once with usual practice throughout. The present readings are moved as those "
    f"were. The ranges hold {percent(COVERAGE)} of the replays, and leave out the model's own "
    "faults. The grey line marks the present."
)


def outlook_panel(decision: Deliberation) -> ForecastPanel | None:
    """None where there are no next steps, or no reward to plan for."""
    model, present = decision._model, decision._history.observations[-1]
    if model.search.data.one_step or not model.objective.rewarded:
        return None
    why = _why_none(decision)
    found = [] if why else outlook_of(model, decision.cases, present)
    if not found:
        why = why or "the model replayed too few of its cases' rows, or the readings are missing"
        return ForecastPanel(_TITLE, f"These are left out, because {why}.")
    table = [["Reading", "Steps ahead", "Now", "Under the advice", "Under usual practice"]]
    intervals = []
    for one in found:
        now, ways = one.present, (one.advised, one.usual)
        ranges = (f"{show(mid, 3)} ({show(a, 3)} to {show(b, 3)})" for a, mid, b in ways)
        table.append([show(one.feature), str(one.steps), show(now), *ranges])
        intervals.append([Interval(middle, low, high, now) for low, middle, high in ways])
    heading = (
        f"These are medians and ranges. The advice is {show_action(decision.action)} now, and a "
        "planner's actions later. Usual practice is followed from now on."
    )
    legend = "The advice above usual practice"
    return ForecastPanel(
        _TITLE, heading, table=table, legend=legend, intervals=intervals, method=_METHOD
    )


def _why_none(decision: Deliberation) -> str | None:
    model = decision._model
    if model.contest is None:
        return "the fit did not check a model of the system"
    if model.contest.unjudged:
        return f"no model of the system passed the fit's check: {model.contest.unjudged}"
    if model.stays or not model.simulates:
        return "the fit did not keep the controller that it planned in a model of the system"
    if model.courses is None:
        return "the model holds no course of a numeric reading that the actions move"
    if not decision.supported:
        return "the log does not support this decision"
    return None

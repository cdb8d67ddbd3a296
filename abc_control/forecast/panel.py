"""A forecast as a section of the decision report."""

from abc_control.common.sections import Interval
from abc_control.common.text import show_action
from abc_control.explain.panel import ForecastPanel
from abc_control.forecast import wording
from abc_control.forecast.results import Prediction


def panel(forecast: Prediction) -> str:
    other = forecast.versus
    both = [forecast, other] if other else [forecast]
    names = [f"action {show_action(one.action)}" for one in both]
    rows = [[one.components[name] for one in both] for name in forecast.components]
    rows.append([one.total for one in both])
    return ForecastPanel(
        title="",
        heading=wording.heading(forecast),
        warnings=wording.warnings(forecast),
        remarks=wording.quiet_alerts(forecast),
        table=wording.component_table(forecast),
        legend=f"Interval, {' above '.join(names)}",
        intervals=[[Interval(e.mean, e.low, e.high, 0.0) for e in row] for row in rows],
        totalled=True,
        contrast=wording.contrast(forecast, other) if other else None,
        folded=[
            (f"Cases behind {name}", wording.case_note(one), wording.case_table(one))
            for name, one in zip(names, both, strict=True)
            if one.cases
        ],
        method=wording.method(forecast),
    ).to_html()

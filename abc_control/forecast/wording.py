"""A forecast as sentences and tables, which the terminal and the report's panel share."""

from abc_control.common.messages import counted
from abc_control.common.sections import Interval
from abc_control.common.text import aligned, show, show_action, wrapped
from abc_control.explain.panel import ForecastPanel
from abc_control.forecast.results import Alert, Estimate, Evidence, Prediction

Table = list[list[str]]
_SOURCES = {
    "cases": "the blend of the supporting cases' returns",
    "learned": "a network trained on the controller's rollouts",
    "naive": "rollouts on random traces",
    "clustered": "rollouts on traces like the recent past",
}


def panel(forecast: Prediction) -> ForecastPanel:
    other = forecast.versus
    both = [forecast, other] if other else [forecast]
    names = [f"action {show_action(one.action)}" for one in both]
    rows = [[one.components[name] for one in both] for name in forecast.components]
    rows.append([one.total for one in both])
    return ForecastPanel(
        title="",
        heading=_heading(forecast),
        warnings=_warnings(both),
        remarks=[_alert(one, alert) for one in both for alert in one.alerts if not alert.possible],
        table=_component_table(forecast),
        legend=f"Interval, {' above '.join(names)}",
        intervals=[[Interval(e.mean, e.low, e.high, 0.0) for e in row] for row in rows],
        totalled=True,
        contrast=_contrast(forecast, other) if other else None,
        folded=[
            (f"Cases behind {name}", _case_note(one), _case_table(one))
            for name, one in zip(names, both, strict=True)
            if one.cases
        ],
        method=_method(forecast),
    )


def describe(parts: ForecastPanel) -> str:
    """The same for a terminal."""
    blocks = [wrapped(parts.heading, *parts.warnings, *parts.remarks)]
    blocks.append(aligned(parts.table, numbers=True))
    tables = [parts.contrast] if parts.contrast else []
    tables += [(note, table) for _, note, table in parts.folded]
    for sentence, table in tables:
        blocks += [wrapped(sentence), aligned(table, numbers=True)]
    return "\n\n".join([*blocks, wrapped(parts.method)])


def _heading(forecast: Prediction) -> str:
    action = show_action(forecast.action)
    if forecast.chosen:
        action += " (the controller's choice)"
    then = "the controller carries on"
    if forecast.continuation == "log":
        then = "things go on as they did in the log, not as the controller would act"
    return f"The next {counted(forecast.horizon, 'step')} after action {action}, if {then}."


def _method(forecast: Prediction) -> str:
    own = "" if forecast.left_out is None else f" Episode {show(forecast.left_out)} is not cited."
    return (
        f"Returns are sums, discounted by {forecast.discount:g} a step, and come from "
        f"{_SOURCES[forecast.predictor]}. Intervals were calibrated on "
        f"{show(forecast.calibration)}.{own}"
    )


def _warnings(both: list[Prediction]) -> list[str]:
    """Missing support, then the alerts that are raised or possible."""
    lines = [
        f"UNSUPPORTED for action {show_action(one.action)}: {'; '.join(map(show, one.doubts))}. "
        "Do not rely on its figures."
        for one in both
        if one.doubts
    ]
    return lines + [_alert(one, alert) for one in both for alert in one.alerts if alert.possible]


def _component_table(forecast: Prediction) -> Table:
    interval = f"{100 * forecast.coverage:g}% interval"
    table = [["Component", "Forecast", interval, "Scaled", "Weight", "Weighted"]]
    for name, e in forecast.components.items():
        table.append([show(name), *_figures(e), f"{e.scaled:z.2f}", show(e.weight)])
        table[-1].append(_number(e.weight * e.mean, forecast.total))
    return [*table, ["Total", *_figures(forecast.total), "", "", _figures(forecast.total)[0]]]


def _contrast(forecast: Prediction, other: Prediction) -> tuple[str, Table]:
    """Why this action and not the other: a sentence, and the difference by component."""
    a, b, gaps = show_action(forecast.action), show_action(other.action), forecast.difference or {}
    table = [["Component", f"Action {a}", f"Action {b}", "Weighted difference"]]
    rows = [(show(name), forecast[name], other[name], gap) for name, gap in gaps.items()]
    rows.append(("Total", forecast.total, other.total, sum(gaps.values())))
    for name, ours, theirs, gap in rows:
        means = _number(ours.mean, ours), _number(theirs.mean, ours)
        table.append([name, *means, _number(gap, forecast.total, "+")])
    sides = []
    for verb, sign in (("gains", 1), ("loses", -1)):
        parts = [
            f"{text} on {show(name)}"
            for name, gap in sorted(gaps.items(), key=lambda pair: -abs(pair[1]))
            if sign * gap > 0 and float(text := _number(abs(gap), forecast.total))
        ]
        sides += [f"{verb} {' and '.join(parts)}"] if parts else []
    summary = ", and ".join(sides) or "is forecast to do the same"
    return f"Against {b}, action {a} {summary} within the horizon.", table


def _case_table(forecast: Prediction) -> Table:
    table = [["Case", "Weight", *map(show, forecast.components)]]
    for case in forecast.cases:
        returns = (_number(case.returns[name], e) for name, e in forecast.components.items())
        table.append([_cited(case), f"{case.weight:.3f}", *returns])
    return table


def _case_note(forecast: Prediction) -> str:
    note = f"The cases behind action {show_action(forecast.action)}, with their logged returns."
    if forecast.continuation == "controller" and forecast.horizon > 1:
        note = (
            f"The cases behind action {show_action(forecast.action)}. Each one's first step was "
            "logged; its later steps are blends of the cases that the controller would follow."
        )
    if any(case.cut_short for case in forecast.cases):
        note += " * marks a log that stops within the horizon, so its return is extrapolated."
    return note


def _alert(forecast: Prediction, alert: Alert) -> str:
    state = "ALERT" if alert.raised else "Possible alert" if alert.possible else "No alert"
    mean, interval = _figures(forecast[alert.component])
    unscaled = f", which is {show(alert.threshold)} unscaled" if ".scaled" in alert.rule else ""
    return (
        f"{state} for action {show_action(forecast.action)}: {show(alert.rule)}{unscaled}. "
        f"The forecast is {mean} ({interval})."
    )


def _cited(case: Evidence) -> str:
    row, more = case.rows[0], len(case.rows) - 1
    place = f"episode {show(row.episode)} step {row.step}"
    return place + (f" and {more:,} more" if more else "") + (" *" if case.cut_short else "")


def _figures(estimate: Estimate) -> tuple[str, str]:
    low, mean, high = (_number(x, estimate) for x in (estimate.low, estimate.mean, estimate.high))
    return mean, f"{low} to {high}"


def _number(value: float, like: Estimate, sign: str = "") -> str:
    """With the decimals that show three digits of the larger end of an interval."""
    size = max(abs(like.low), abs(like.high))
    if not 1e-5 <= size < 1e9:
        return f"{value:{sign}z.3g}"
    return f"{value:{sign}z.{max(2 - int(f'{size:e}'.partition('e')[2]), 0)}f}"

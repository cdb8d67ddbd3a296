"""What was watched, in words, tables and figures."""

from abc_control.common.constants import GRACE
from abc_control.common.messages import counted
from abc_control.common.sections import Lines, Section, Table
from abc_control.common.text import percent, show, show_list
from abc_control.evaluation.monitoring import watching
from abc_control.evaluation.monitoring.harms import WatchedHarm
from abc_control.evaluation.monitoring.watching import Alarm, Period, Watched
from abc_control.method.harms import show_rate

_MEANINGS = {
    watching.OUTSIDE: "A reading is far from any in the model's log: a new regime or unit.",
    watching.FROZEN: "A reading has been the same for far longer than it ever was in that log.",
    watching.MISSING: "A reading has been empty for far longer than it ever was in that log.",
    watching.SURPRISING: "The same histories and actions now lead elsewhere, so a sensor or the "
    "system has changed.",
    watching.SUSPECTED: "The other readings look most ordinary when this one is left out.",
    watching.UNSUPPORTED: "The model's log has no like cases for over half of 100 steps.",
}
_MOST_DRAWN = 12


def headline(found: Watched) -> str:
    subjects = list(dict.fromkeys(alarm.subject for alarm in found.alarms))
    if over := [name for name, harm in found.harms.items() if harm.over]:
        drift = f", with drift in {show_list(subjects)}" * bool(subjects)
        return f"The harm {show_list(over)} is above its limit{drift}"
    if found.verdict == "cannot tell":
        return "These rows are too few to tell whether there is drift"
    if found.sources and subjects[1:]:
        return f"Drift in {show(subjects[0])}, and with it in {show_list(subjects[1:])}"
    return f"Drift in {show_list(subjects)}" if subjects else "No drift was found"


def summary(found: Watched) -> str:
    text = f"Of {counted(found.n_rows, 'decision')}, {percent(found.supported)} are supported"
    if found.agreement is not None:
        text += f", and the advice is what was done at {percent(found.agreement)}"
    if found.unjudged:
        text += f". There are too few steps in a row to judge {show_list(found.unjudged)}"
    harms = (_harm(name, harm) for name, harm in found.harms.items())
    return " ".join([f"{_source(found)}{text}.", *harms])


def _harm(name: str, harm: WatchedHarm) -> str:
    if harm.rate is None:
        return f"These rows cannot show the harm {show(name)}."
    rate, limit = (show_rate(one, harm.event) for one in (harm.rate, harm.limit))
    chance = ", which chance could explain" * (harm.rate > GRACE * harm.limit and not harm.over)
    return (
        f"The harm {show(name)} has a logged rate of {rate} in {counted(harm.n_steps, 'step')}, "
        f"against a limit of {limit}{chance}."
    )


def _source(found: Watched) -> str:
    if not found.sources:
        return ""
    first, *rivals = found.sources
    text = f"The likeliest source is {show(first)}: its sensor, or the system behind it. "
    if any(alarm.subject != first for alarm in found.alarms):
        text += "A fault there can set off the other alarms, since they are predicted from it. "
    return text + f"A fault in {show_list(rivals)} could explain it too. " * bool(rivals)


def _place(found: Watched, where: Alarm | Period) -> str:
    """As in "stay 12, hour 6"."""
    pairs = zip(found.columns, (where.episode, where.since), strict=True)
    parts = [f"{show(name)} {show(value)}" for name, value in pairs if value is not None]
    return ", ".join(parts) or f"row {where.first:,}"


def _gap(period: Period, name: str) -> float | None:
    return period.observed[name] - period.expected[name] if name in period.observed else None


def sections(found: Watched) -> list[Section]:
    periods, rows = found.periods, [period.first for period in found.periods]
    label = "row, in the order of time"
    parts = []
    if found.alarms:
        table = []
        for alarm in found.alarms:
            first, last = alarm.lines or (alarm.first, alarm.last)
            span = f"{first:,} to {last:,}"
            table.append([show(alarm.subject), alarm.kind, _place(found, alarm), span])
        meanings = " ".join(dict.fromkeys(_MEANINGS[alarm.kind] for alarm in found.alarms))
        numbers = "Lines of the file" if found.alarms[0].lines else "Rows, from 0"
        listing = Table(["Of", "What", "Since", numbers], table, n_texts=3)
        parts.append(Section("Alarms", [listing, meanings]))

    def drawn(title: str, series: dict[str, list[float | None]], subject: str) -> Lines:
        alarms = [(max(a.first, rows[0]), a.last) for a in found.alarms if a.subject == subject]
        return Lines(title, label, rows, series, alarms)

    def percents(shares: list[float | None]) -> list[float | None]:
        return [None if share is None else 100 * share for share in shares]

    shares = {
        "supported": percents([period.supported for period in periods]),
        "advice was done": percents([period.agreement for period in periods]),
    }
    parts.append(Section("Decisions", [drawn("% of decisions", shares, watching.DECISIONS)]))

    left = []
    for name in dict.fromkeys(name for period in periods for name in period.outside):
        mine = [period for period in periods if name in period.outside]
        worst = max(period.outside[name] for period in mine)
        since = _place(found, mine[0])
        left.append([show(name), since, f"{len(mine)} of {len(periods)}", percent(worst)])
    head = "Feature", "First", "Periods", "Rows, in the worst"
    inside = "Every feature stayed within the range of the model's log."
    listed = Table(head, left, n_texts=2) if left else inside
    parts.append(Section("Outside the log's range", [listed]))

    alarmed = [alarm.subject for alarm in found.alarms]
    names = dict.fromkeys(name for period in periods for name in period.observed)
    shown = sorted(names, key=lambda name: (name not in alarmed, name != "reward"))[:_MOST_DRAWN]
    figures = []
    for name in shown:
        gaps = [_gap(period, name) for period in periods]
        figures.append(drawn(show(name), {"observed less expected": gaps}, name))
    if figures:
        note = (
            "Each step's reward and next readings, less what the model's log predicts after the "
            "same history and action. They stay near 0 while the system is unchanged, whoever "
            "controls it. Shading runs from an alarm's first row to its last."
        )
        parts.append(Section("Outcomes against what was expected", [note, *figures]))
    return parts

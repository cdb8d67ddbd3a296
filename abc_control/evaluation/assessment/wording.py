"""An assessment as a document, in the user's names and units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from abc_control.common.messages import counted
from abc_control.common.sections import Block, Interval, Lines, Section, Table
from abc_control.common.text import percent, show, show_action
from abc_control.estimation.steps import LEAST_DESCRIBED, LEAST_EPISODES
from abc_control.evaluation.assessment import figures
from abc_control.evaluation.assessment.changes import RARE
from abc_control.evaluation.assessment.results import Finding, Findings, Sensitivity
from abc_control.evaluation.assessment.verdict import describe_return, factor, failed
from abc_control.evaluation.results import harm_table, written
from abc_control.evaluation.situations import in_words
from abc_control.method.estimate import Estimate

_MOST_LISTED, _MOST_RELIED = 12, 5
_HEADLINES = {
    "better": "It looks better than the log",
    "worse": "It looks worse than the log",
    "cannot tell": "This log cannot tell whether it is better",
    None: "It imitates the log",
}


def headline(found: Findings) -> str:
    if any(one.standing == "over" for one in found.harms.values()):
        return "It is likely to pass the limit on a harm"
    fragile = found.verdict != "cannot tell" and found.sensitivity and found.sensitivity.fragile
    return _HEADLINES[found.verdict] + ", but that is fragile" * bool(fragile)


def sections(found: Findings) -> list[Section]:
    parts = {
        "What it would change": _changes(found),
        "The controller in plain rules": _rules(found),
        "Whether it is better": _value(found),
        "Whether it keeps the limits on harms": _harms(found),
        "What would have happened": figures.courses(found),
        "If only some can be treated": figures.targeting(found),
        "Where the log is too thin to say": _overlap(found),
        "Whether the log could mislead": _confounding(found),
        "Whether it is stable": _stability(found),
        "How this was measured": _method(found),
    }
    written_out = (Section(title, list(blocks)) for title, blocks in parts.items())
    return [section for section in written_out if section.blocks]


def _share(found: Findings, share: Estimate) -> str:
    """A few episodes, or none that differs, give an interval that is too narrow."""
    if found.evaluation.n_episodes < LEAST_EPISODES or share.low == share.high:
        return percent(share.value)
    return f"{percent(share.value)} [{percent(share.low)}, {percent(share.high)}]"


def _changes(found: Findings) -> Iterator[Block]:
    agreement = found.evaluation.agreement
    assert agreement is not None
    same = f"does what was actually done at {_share(found, agreement)}"
    if found.verdict is None:
        yield f"The controller {same} of the steps."
    elif found.lottery and found.evaluation.control is None:
        yield f"Practice was a lottery, with no usual action. The controller {same} of the steps."
    elif not found.changes:
        yield f"The controller never departs from {found.baseline} here, and {same} of the steps."
    else:
        kinds = "; ".join(f"{kind} at {percent(share)}" for kind, share in found.changes.items())
        yield (
            f"The controller departs from {found.baseline} at {_share(found, found.departures)} "
            f"of the steps: {kinds}."
        )
        yield (
            f"The log did not always follow {found.baseline} either, so the controller {same} of "
            "the steps. More and less, below, are against what was actually done."
        )
    if found.usage:
        yield _usage(found)
    if found.changes and found.departs_where:
        yield _for_whom(found)
    elif found.changes and (found.evaluation.control or not found.lottery):
        yield "No simple condition picks out the steps at which it departs."


def _usage(found: Findings) -> Table:
    rows = [
        [name, _way(*pair, "more often", "less often"), *map(percent, pair)]
        for name, pair in found.usage.items()
    ]
    head = [show(found.action), "Would be taken", "In the log", "Advised"]
    if found.usual_usage and found.changes:
        head.append(found.baseline.capitalize())
        rows = [[*row, percent(found.usual_usage[row[0]])] for row in rows]
    return Table(head, rows, n_texts=2)


def _for_whom(found: Findings) -> Table:
    rows = []
    for one in found.departs_where:
        pair = one.logged, one.advised
        if found.discrete:
            gets = f"{show(found.action)} = {one.action} {_way(*pair, 'more often', 'less often')}"
        else:
            gets = f"{_way(*pair, 'more', 'less')} {one.action}"
        figures = (percent(x) if found.discrete else show(x, 3) for x in pair)
        rows.append([str(one), gets, *figures, percent(one.share), percent(one.rate)])
    head = ["For whom", "Would get", "In the log", "Advised", "Steps", "Departs at"]
    return Table(head, rows, n_texts=2)


def _way(logged: float, advised: float, more: str, less: str) -> str:
    if show(logged, 2) == show(advised, 2):
        return "as often" if "often" in more else "as much"
    return more if advised > logged else less


def _rules(found: Findings) -> Iterator[Block]:
    yield (
        f"These rules agree with the controller at {_share(found, found.rules_agreement)} of the "
        "steps. They describe it; it does not use them."
    )
    if relied := list(found.reliance.items())[:_MOST_RELIED]:
        shares = ", ".join(f"{show(name)} ({percent(share)})" for name, share in relied)
        yield (
            f"It relies most on {shares}. Each figure is the share of its decisions that change if "
            "that column is shuffled."
        )
    rows = [
        [in_words(r.conditions), show_action(r.action), percent(r.share), percent(r.agreement)]
        for r in found.rules
    ]
    yield Table(["When", show(found.action), "Steps", "Agrees"], rows, n_texts=2)
    if (change := found.rules_gain) and found.rules_agreement.value < 1:
        loss = Estimate(-change.value, -(change.high or 0.0), -(change.low or 0.0))
        yield (
            f"Following the rules alone would lose {written(loss)} of the controller's return. "
            "A negative loss is a gain."
        )
    elif found.verdict and found.rules_agreement.value < 1:
        yield "These episodes cannot tell what following the rules alone would lose."


def _value(found: Findings) -> Iterator[Block]:
    evaluation, groups = found.evaluation, list[Finding]()
    if found.verdict:
        gain = found.gain
        logged = evaluation.logged_value.value if evaluation.logged_value else None
        groups.append(Finding("All", evaluation.n_episodes, logged, gain, found.departures.value))
        why = "" if gain else f" No gain is shown, because {evaluation.doubts['dr']}."
        yield f"A return is {describe_return(found)}.{why}"
    for column, parts in found.subgroups.items():
        groups += [replace(part, name=f"{column}: {part.name}") for part in parts]
    if groups:
        yield _table("Who", "The log's return", f"Gain per {_short(found)}", groups)
    if found.subgroups:
        yield (
            "An episode counts where its first step does, so the column must be known by then. "
            "Among several subgroups, one may stand out by chance. Groups are joined if a few "
            "episodes' figures would otherwise follow by subtraction."
        )
    if evaluation.actions and found.sensitivity:
        rows = [[name, written(value)] for name, value in evaluation.actions.items()]
        rows.append(["as the controller advises", written(evaluation.values["dr"])])
        yield Table([f"If everyone's {show(found.action)} were", "Mean return"], rows)
        gains = [[name, written(gain)] for name, gain in evaluation._rivals().items()]
        yield Table(["The controller's gain", "Estimate"], gains)
    if found.outcomes:
        yield _table("Other outcome", f"The log's, per {_short(found)}", "Change", found.outcomes)
    if any(fifth.gain for fifth in found.fifths):
        yield (
            "Are its stated advantages true? Its departures are ranked by the advantage that it "
            "states over the usual action, beside the advantage that held-out episodes show."
        )
        yield _table("Fifth", "Stated", "Held out", found.fifths, marked=True)
    elif found.changes:
        yield "The departures are too few to check the advantages that it states."


def _harms(found: Findings) -> Iterator[Block]:
    if found.harms:
        head, *rows = harm_table(found.harms)
        yield Table(head, rows, n_texts=2)
        yield (
            "Each rate is a mean over the steps at which the harm is known. The log's is observed, "
            "and the controller's are estimates. A harm is within its limit, or over it, if a "
            "whole interval is, give or take a tenth of the limit."
        )


def _short(found: Findings) -> str:
    return found.unit.split()[0]


def _table(
    title: str, logged: str, gain: str, findings: Sequence[Finding], marked: bool = False
) -> Table:
    departs = any(one.departures is not None for one in findings)
    rows = [
        [
            show(one.name),
            f"{one.n_episodes:,}" if one.n_episodes else "-",
            *[percent(one.departures)] * departs,
            show(one.logged, 3),
            written(one.gain) if one.gain else "cannot tell",
        ]
        for one in findings
    ]
    intervals = [
        Interval(g.value, g.low, g.high, one.logged if marked else None)
        if (g := one.gain) and g.low is not None and g.high is not None
        else None
        for one in findings
    ]
    return Table([title, "Episodes", *["Departs at"] * departs, logged, gain], rows, intervals)


def _overlap(found: Findings) -> Iterator[Block]:
    yield (
        f"Similar cases support {_share(found, found.evaluation.supported)} of the decisions. "
        "That says that such cases exist, not that the action is right."
    )
    if not found.rarely_taken:
        yield (
            f"No simple condition was found under which an action's share is surely below "
            f"{RARE:.0%}. A small log may hide one."
        )
        return
    yield "The log that it learned from says next to nothing of these actions in these situations."
    rows = [
        [name, str(region), percent(region.share), f"{region.rate:.1%}"]
        for name, region in found.rarely_taken.items()
    ]
    head = [show(found.action), "Almost never taken when", "Steps", "Taken at"]
    yield Table(head, rows[:_MOST_LISTED], n_texts=2)
    if rows[_MOST_LISTED:]:
        yield f"And {counted(len(rows) - _MOST_LISTED, 'more action')}, which the JSON lists."


def _confounding(found: Findings) -> Iterator[Block]:
    if found.verdict is None and not (found.outcomes or found.placebos):
        return
    yield (
        "Whoever acted may have known something that the log omits. If the sicker got a treatment "
        "for signs that nobody recorded, it looks harmful even if it helps. No check can rule such "
        "confounding out: ask those who acted what they went by."
    )
    if found.sensitivity:
        yield from _bounds(found.sensitivity)
    elif found.verdict:
        yield "Without a reliable gain, there is nothing to put bounds on."
    if not any(one.gain for one in found.placebos):
        yield "The episodes are too few for a placebo check."
        return
    yield (
        "Placebo check: the controller cannot change these outcomes, so each interval should hold "
        "0. The first is the return of the other episode that began most alike. It tests the "
        "adjustment for what is recorded; only a column that the model does not see can reveal "
        "what is not."
    )
    table = _table("Placebo outcome", "The log's mean", "Change", found.placebos)
    marks = [" (fails)" * failed(one) for one in found.placebos]
    rows = [[*row[:-1], row[-1] + mark] for row, mark in zip(table.rows, marks, strict=True)]
    yield table._replace(rows=rows)


def _bounds(sensitivity: Sensitivity) -> Iterator[Block]:
    yield (
        "A reason's strength is the factor by which it shifts the odds of an action, between cases "
        "that look alike. The bounds take the worst case, in which it also settles the outcome. "
        "A recorded feature's strength is that of one standard deviation."
    )
    rows = [["Unrecorded, to bring the estimate to 0", factor(sensitivity.erasing)]]
    if sensitivity.unsure != 1:
        rows.append(["Unrecorded, to bring its interval to 0", factor(sensitivity.unsure)])
    rows += [[f"Recorded: {show(name)}", factor(s)] for name, s in sensitivity.recorded.items()]
    yield Table(["Reason for acting", "Strength"], rows)
    end = max(2.0, 1.4 * (sensitivity.erasing or 20.0))
    shown = slice(sum(strength <= end for strength in sensitivity.strengths))
    least, greatest = zip(*sensitivity.gains[shown], strict=True)
    yield Lines(
        "Bounds on the gain, with their 95% limits shaded",
        "strength of an unrecorded reason",
        sensitivity.strengths[shown],
        {"least": least, "greatest": greatest},
        bands={"least": sensitivity.intervals[shown]},
    )


def _stability(found: Findings) -> Iterator[Block]:
    if (stability := found.stability) is None:
        yield "This was not checked: no refits were asked for."
        return
    yield (
        f"In {counted(len(stability.decisions), 'refit')} on episodes drawn with replacement, "
        f"{percent(stability.unanimous)} of its decisions were the same every time."
    )
    parts = {"All decisions": stability.decisions, "Departures": stability.departures}
    yield Table(
        ["Survive a refit", "Mean", "Least", "Most"],
        [[name, *map(percent, (fmean(s), min(s), max(s)))] for name, s in parts.items() if s],
    )


def _method(found: Findings) -> Iterator[Block]:
    evaluation = found.evaluation
    yield (
        f"On {counted(evaluation.n_episodes, 'held-out episode')}, with "
        f"{counted(evaluation.n_steps, 'decision')}. In brackets: 95% intervals. Usual practice is "
        "what the log would most likely do in the same history."
    )
    if found.verdict:
        yield (
            "The gain is the controller's mean return less the log's, by a cross-fitted doubly "
            "robust estimate. Other outcomes are not discounted."
        )
    if evaluation.n_episodes < LEAST_DESCRIBED:
        yield "So few episodes stand behind it that this page describes them. Share it as the log."
    yield from evaluation.notes

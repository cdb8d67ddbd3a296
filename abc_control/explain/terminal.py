"""A decision on one screen of a terminal."""

import textwrap
from typing import Any

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import aligned, show, show_action, show_list, terminal_width, wrapped
from abc_control.explain.caveats import describe_forbidden, describe_left_out
from abc_control.explain.choice import describe_choice, describe_roles, describe_value
from abc_control.explain.contrast import candidate_for, why_not
from abc_control.explain.figures import NEW_ACTION, show_logged, show_return
from abc_control.explain.harms import describe_harms
from abc_control.explain.logged import CAUTION, describe_logged
from abc_control.explain.outcomes import Outcomes, count_cases
from abc_control.explain.support import describe_residual, describe_support, matches
from abc_control.explain.tables import evidence
from abc_control.explain.what_if import WhatIf
from abc_control.method.deliberation import Deliberation

_LABEL_WIDTH = 10
_MOST_FEATURES, _MOST_CASES = 4, 3


def explain(
    decision: Deliberation, versus: Any = None, what_if: WhatIf | None = None, full: bool = False
) -> str:
    """Describe a decision that was made in a log, and why it is not the action ``versus``."""
    other = None if versus is None else candidate_for(decision, versus)
    answers = {
        "What if": what_if and str(what_if),
        "Advice": _advice(decision),
        "Forbidden": (describe_forbidden([decision]) or "").removeprefix("Forbidden: "),
        "Why": describe_choice(decision),
        "Harms": describe_harms(decision),
        "Versus": other and why_not(decision, other),
        "Logged": describe_logged(decision),
        "Alike": describe_support(decision),
    }
    lines = [_place(decision), *(_labelled(*pair) for pair in answers.items() if pair[1])]
    lines += _likeness(decision, None if full else _MOST_FEATURES)
    if full:
        notes = wrapped(*_notes(decision))
        return "\n\n".join(["\n".join(lines), notes, *evidence(decision, other)])
    return "\n".join([*lines, *_cases(decision), "--full shows every case, row and candidate."])


def _labelled(label: str, text: Any) -> str:
    width, first = min(terminal_width(), 100), label.ljust(_LABEL_WIDTH)
    return textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * _LABEL_WIDTH)


def _place(decision: Deliberation) -> str:
    present, schema = decision._history.row, decision._model.search.data.schema
    assert present is not None
    place = [f"{show(schema.time)} {show(present.time)}"] if present.time else []
    place += [f"{show(present.source)} line {present.line}"] if present.line else []
    origin = f" ({'; '.join(place)})" if place else ""
    return f"Episode {show(present.episode)}, step {present.step}{origin}"


def _advice(decision: Deliberation) -> str:
    space, taken = decision._model.search.data.schema.action, decision._history.actions[-1]
    logged = show_logged(space, taken)
    if logged == NEW_ACTION:
        logged = "an action that the model has never seen"
    remark = "" if np.isnan(taken).any() else f" (the log has {logged})"
    return f"{show_list(space.columns)} = {show_action(decision.action)}{remark}"


def _likeness(decision: Deliberation, most: int | None) -> list[str]:
    found = matches(decision)
    if not found:
        return []
    table = [["", "present", "its cases' median (range)", ""]]
    table += [[show(m.name), m.present, m.theirs, "UNLIKE" * m.far] for m in found[:most]]
    return [" " * _LABEL_WIDTH + line for line in aligned(table).splitlines()]


def _cases(decision: Deliberation) -> list[str]:
    if not decision.cases:
        return []
    outcomes = Outcomes(decision._model.search.data)
    own = " Its own episode is not cited." * (decision.left_out is not None)
    ends = outcomes.of_cases(decision.cases)
    lines = [_labelled("Cases", f"{count_cases(decision.cases)}: {ends}.{own}")]
    for number, case in enumerate(decision.cases[:_MOST_CASES], start=1):
        row, rows = case._shown[0], f"{counted(case.n_rows, 'row')}, such as " * (case.n_rows > 1)
        where = f"{rows}episode {show(row.episode)} step {row.step}"
        lines.append(f"{' ' * _LABEL_WIDTH}case {number}, weight {case.weight:.2f}: {where}")
    return lines


def _notes(decision: Deliberation) -> list[str]:
    model, notes = decision._model, [CAUTION if decision.logged else None]
    if decision.value is not None:
        value = show_return(model, decision.value, 4)
        notes.append(f"Estimated value: {value}, {describe_value(model)}.")
    notes += [describe_roles(model), describe_residual(decision), describe_left_out(decision)]
    return list(filter(None, notes))

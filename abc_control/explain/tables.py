"""All of a decision's evidence, as tables for a terminal."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import (
    aligned,
    column_widths,
    show,
    show_action,
    show_list,
    terminal_width,
    wrapped,
)
from abc_control.explain.caveats import MISSING
from abc_control.explain.choice import expected_of, return_titles
from abc_control.explain.contrast import why_runner_up_lost
from abc_control.explain.figures import show_logged, show_reading, show_residual, show_return
from abc_control.explain.outcomes import Outcomes, count_cases
from abc_control.explain.overview import show_advantage, show_ranges
from abc_control.explain.support import why_unsupported
from abc_control.method.deliberation import Deliberation
from abc_control.method.model import Model
from abc_control.method.results import Candidate
from abc_control.method.rows import Case, Row

_MOST_CANDIDATES = 8
_MOST_ROWS = 8  # of all cases together, if each can then have one
Table = list[list[str]]


def evidence(decision: Deliberation, other: Candidate | None) -> list[str]:
    """Paragraphs on its cases and candidates, and on the cases of another action."""
    model, present = decision._model, decision._history.row
    assert present is not None
    width, outcomes = terminal_width(), Outcomes(model.search.data)
    tables: list[Table] = []

    def laid_out(table: Table) -> str:
        tables.append(table)
        return _in_blocks(table, 2, width)

    def of_cases(name: str, cases: tuple[Case, ...]) -> list[str]:
        if not cases:
            return []
        title = wrapped(
            f"{name}: {count_cases(cases)}, in the log's own columns and units",
            f"How those episodes ended: {outcomes.of_cases(cases)}.",
        )
        if all(case.n_rows == 1 for case in cases):
            return [title, laid_out(_row_table(model, outcomes, cases, present, False))]
        notes = ["A feature shows its median and range in the case."] if present.observation else []
        return [
            title,
            laid_out(_case_table(decision, outcomes, cases, present)),
            *notes,
            "Their leading rows, and those nearest to the present",
            laid_out(_row_table(model, outcomes, cases, present, True)),
        ]

    parts = [*of_cases("Evidence", decision.cases), _candidate_table(decision, width)]
    if other is None:
        parts.append(wrapped(why_runner_up_lost(decision)))
    elif other is not decision.candidates[0]:
        parts += of_cases(f"Evidence for {show_action(other.action)}", other.cases)
    if any(cell.endswith("missing") for table in tables for row in table for cell in row[1:]):
        parts.append(wrapped(MISSING))
    return parts


def _add(table: Table, label: object, values: Iterable[object], now: object = "") -> None:
    table.append([f"  {show(label)}", show(now), *map(show, values)])


def _case_table(
    decision: Deliberation, outcomes: Outcomes, cases: tuple[Case, ...], present: Row
) -> Table:
    model = decision._model
    schema, amount = model.search.data.schema, partial(show_return, model, digits=4)
    table = [["", "present", *(f"case {i + 1}" for i in range(len(cases)))]]
    add = partial(_add, table)
    add("weight", (f"{case.weight:.3f}" for case in cases))
    add("rows", (case.n_rows for case in cases))
    add("from episodes", (case.n_episodes for case in cases))
    table += [["Features"]] if schema.features else []
    ranges = [show_ranges(case) for case in cases]
    for name, value in present.observation.items():
        add(name, (shown[name] for shown in ranges), show_reading(value))
    table.append(["Action taken"])
    add(show_list(schema.action.columns), (case.action for case in cases))
    table.append(["How their episodes ended (observed)"])
    ends, tallies = outcomes.tally(cases), [outcomes.tally([case]) for case in cases]
    if all(tally.keys() <= ends.keys() for tally in tallies):
        for end in ends:
            add(end, (tally.get(end, 0) for tally in tallies))
    else:  # too many outcomes to count one by one
        table += [[f"  case {i + 1}: {outcomes.of_cases([case])}"] for i, case in enumerate(cases)]
    if outcomes.stepwise:
        add(f"{schema.reward} to the end, mean", (case.observed for case in cases))
    if schema.reward:
        table.append(["Return (estimated)"])
        if model.expected is not None:
            pairs = np.array([(case.estimated, case.expected) for case in cases])
            own, usual = return_titles(model)
            add(own, map(amount, pairs[:, 0]))
            add(usual, map(amount, pairs[:, 1]), amount(expected_of(decision)))
            add("difference", map(amount, pairs[:, 0] - pairs[:, 1]))
        add("value", (amount(case.value) for case in cases))
    return table


def _row_table(
    model: Model, outcomes: Outcomes, cases: tuple[Case, ...], present: Row, pooled: bool
) -> Table:
    schema, each = model.search.data.schema, max(_MOST_ROWS // len(cases), 1)
    numbered = [(i + 1, row) for i, case in enumerate(cases) for row in case._shown[:each]]
    rows = [row for _, row in numbered]
    table = [["", "present", *(f"case {number}" for number, _ in numbered)]]
    add = partial(_add, table)
    if not pooled:
        add("weight", (f"{case.weight:.3f}" for case in cases))
    add("episode", (row.episode for row in rows), present.episode)
    add("step", (row.step for row in rows), present.step)
    sources = {row.source for row in rows}
    if len(sources) > 1:
        add("file", (row.source for row in rows))
    if any(row.line for row in rows):
        add("line" if len(sources) > 1 else f"{rows[0].source} line", (row.line for row in rows))
    table += [["Features"]] if schema.features else []
    for name, value in present.observation.items():
        add(name, (show_reading(row.observation[name]) for row in rows), show_reading(value))
    for lag in range(1, model.search.encoder.history):
        earlier = (_earlier_action(row, lag) for row in rows)
        add(f"action {counted(lag, 'step')} before", earlier, _earlier_action(present, lag))
    table.append(["Action taken"])
    add(show_list(schema.action.columns), (row.action for row in rows))
    table.append(["What happened next (observed)"])
    following = [row.next_observation or {} for row in rows]
    for name in present.observation:
        after = [observation.get(name) for observation in following]
        if any(a not in (None, row.observation[name]) for a, row in zip(after, rows, strict=True)):
            add(f"next {name}", (show_reading(o[name]) if o else None for o in following))
    if outcomes.stepwise:
        add(schema.reward, map(outcomes.paid, rows))
        add(f"{schema.reward}, summed to the end", (row.reward_to_end for row in rows))
    if not model.search.data.one_step:
        add("further steps", (row.steps_left for row in rows))
        add("then the episode", ("ended" if row.terminated else "cut off" for row in rows))
    if outcomes.name:
        add(f"{outcomes.name} at its end", map(outcomes.at_end, rows))
    if schema.reward and not pooled:
        table.append(["Estimated"])
        add("value", (show_return(model, case.value, 4) for case in cases))
    return table


def _earlier_action(row: Row, lag: int) -> str | None:
    if lag > row.step:
        return None
    return show_logged(row._data.schema.action, row._data.actions[row._index - lag])


def _candidate_table(decision: Deliberation, width: int) -> str:
    model, names = decision._model, ["residual"]
    if decision.probabilities is not None:
        names = ["score"]
    elif decision.value is not None:
        harms = ["harm_penalty"] if decision.harms else []
        names = ["value", "residual", "residual_penalty", "evidence_penalty", *harms, "score"]
    names += ["advantage"] if decision.advantage is not None else []

    def cell(candidate: Candidate, name: str) -> str:
        if name == "residual":
            return show_residual(decision, candidate.residual)
        if name == "advantage":
            return show_advantage(candidate, model)
        return show_return(model, getattr(candidate, name), 4)

    heads = ["probability"] if names == ["score"] else [name.replace("_", " ") for name in names]
    table = [["Candidates", *heads, "supported"]]
    for one in decision.candidates[:_MOST_CANDIDATES]:
        cells = (cell(one, name) for name in names)
        table.append([f"  {show_action(one.action)}", *cells, "yes" if one.supported else "no"])
    if (hidden := len(decision.candidates) - _MOST_CANDIDATES) > 0:
        table.append([f"  and {hidden} more; --json lists all"])
    reasons = [
        wrapped(f"{show_action(one.action)} is unsupported: {why_unsupported(decision, one)}.")
        for one in decision.candidates[1:_MOST_CANDIDATES]
        if not (one.supported or decision.unfamiliar)
    ]
    return "\n".join([_in_blocks(table, 1, width), *reasons])


def _in_blocks(table: Table, n_fixed: int, width: int) -> str:
    """Align a table. Columns that do not fit go in further blocks, which repeat the fixed ones."""
    sizes = [size + 2 for size in column_widths(table)]
    blocks: list[list[int]] = []
    for column in range(n_fixed, len(sizes)):
        if not blocks or sum(sizes[i] for i in [*blocks[-1], column]) > width:
            blocks.append(list(range(n_fixed)))
        blocks[-1].append(column)
    parts = ([[row[i] for i in block] if row[1:] else row for row in table] for block in blocks)
    return "\n\n".join(aligned(part, numbers=True) for part in parts)

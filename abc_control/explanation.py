"""A decision and its evidence, laid out for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from abc_control.contrast import why_not, why_runner_up_lost
from abc_control.corpus.readers.messages import counted
from abc_control.decision import Case, Decision, Row
from abc_control.method.model import Model
from abc_control.text import show, show_action, show_list
from abc_control.what_if import WhatIf

_MOST_CANDIDATES = 8
Table = list[list[str]]


def explain(decision: Decision, versus: Any = None, what_if: WhatIf | None = None) -> str:
    """Describe a decision that was made in a log, and why it is not the action ``versus``."""
    model, present = decision._moment.model, decision._moment.present
    assert present is not None
    width = max(shutil.get_terminal_size((100, 24)).columns, 60)

    def wrapped(sentences: Iterable[str]) -> str:
        return "\n".join(textwrap.fill(text, width, subsequent_indent="  ") for text in sentences)

    def evidence(name: str, cases: tuple[Case, ...]) -> list[str]:
        if not cases:
            return []
        title = [f"{name} ({len(cases)}), in the log's own columns and units"]
        if any(len(case.rows) > 1 for case in cases):
            title.append("Where a case pools several rows, its most typical row is shown.")
        return [wrapped(title), _in_blocks(_case_table(model, cases, present), 2, width)]

    parts = [wrapped([str(what_if)])] if what_if else []
    parts.append(wrapped(_verdict(model, decision, present)))
    parts += [*evidence("Supporting cases", decision.cases), _candidate_table(decision, width)]
    if versus is None:
        parts.append(wrapped([why_runner_up_lost(decision)]))
    else:
        other = decision.versus(versus)
        parts.append(wrapped([why_not(decision, other)]))
        if other is not decision.candidates[0]:
            parts += evidence(f"Cases for {show_action(other.action)}", other.cases)
    return "\n\n".join(parts)


def _verdict(model: Model, decision: Decision, present: Row) -> list[str]:
    data = model.search.data
    place = [f"{show(data.schema.time)} {show(present.time)}"] if present.time else []
    place += [f"{show(present.source)} line {present.line}"] if present.line else []
    lines = [
        f"Episode {show(present.episode)}, step {present.step}"
        + (f" ({'; '.join(place)})" if place else ""),
        f"Action: {show_list(data.schema.action.columns)} = {show_action(decision.action)}"
        + ("" if present.action is None else f" (the log has {show_action(present.action)})"),
        describe_support(decision),
    ]
    if decision.value is not None:
        lines.append(
            f"Estimated value: {show(decision.value)}, the weighted mean of the cases' values "
            f"(future {show(data.schema.reward)}, discounted by {model.search.config.discount:g} "
            "a step)."
        )
    if decision.left_out is not None:
        what = "this step was" if data.n_episodes == 1 else "its rows were"
        lines.append(
            f"This is episode {show(decision.left_out)} of the model's own log, so {what} left "
            "out of the evidence."
        )
    return lines


def describe_support(decision: Decision) -> str:
    residual = f"the residual (the gap to the blend of the cases) is {show(decision.residual, 3)}"
    if decision.supported:
        if decision.quantile is not None:
            return f"Supported: {residual}, in the least {decision.quantile:.0%} of candidates."
        return f"Supported: {residual}, within epsilon {show(decision.epsilon, 3)}."
    if decision.unfamiliar:
        reason = "; ".join(map(show, decision.unfamiliar))
    elif not decision.cases or (decision.probabilities is not None and decision.score == 0):
        reason = "no similar case took an allowed action"
    else:
        reason = f"{residual}, above epsilon {show(decision.epsilon, 3)}"
    return f"UNSUPPORTED: {reason}. This is only the nearest that the log comes to an answer."


def typical_row(model: Model, case: Case) -> Row:
    """The row whose features are nearest to the mean of the case's."""
    inputs = model.search.encoder.scaler.observations(model.search.data.observations[case._indices])
    return case.rows[int(np.argmin(np.sum((inputs - inputs.mean(axis=0)) ** 2, axis=1)))]


def _case_table(model: Model, cases: tuple[Case, ...], present: Row) -> Table:
    schema = model.search.data.schema
    rows = [typical_row(model, case) for case in cases]
    pooled = any(len(case.rows) > 1 for case in cases)
    table = [["", "present", *(f"case {i + 1}" for i in range(len(cases)))]]

    def add(label: str, values: Iterable[object], now: object = "") -> None:
        table.append([f"  {show(label)}", show(now), *map(show, values)])

    add("weight", (f"{case.weight:.3f}" for case in cases))
    if pooled:
        add("rows pooled", (len(case.rows) for case in cases))
    add("episode", (row.episode for row in rows), present.episode)
    add("step", (row.step for row in rows), present.step)
    sources = {row.source for row in rows}
    if len(sources) > 1:
        add("file", (row.source for row in rows))
    if any(row.line for row in rows):
        add("line" if len(sources) > 1 else f"{rows[0].source} line", (row.line for row in rows))
    table.append(["Features"])
    for name, value in present.observation.items():
        add(name, (row.observation[name] for row in rows), value)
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
            add(f"next {name}", after)
    if schema.reward:
        add(schema.reward, (row.reward for row in rows))
        add(f"{schema.reward}, summed to the end", (row.reward_to_end for row in rows))
        if pooled:
            means = (np.mean([row.reward_to_end or 0.0 for row in case.rows]) for case in cases)
            add("the same, mean of pooled rows", means)
    add("further steps", (row.steps_left for row in rows))
    add("then the episode", ("ended" if row.terminated else "timed out" for row in rows))
    if schema.reward:
        table.append(["Estimated"])
        add("value", (case.value for case in cases))
    return table


def _earlier_action(row: Row, lag: int) -> object:
    data = row._data
    return data.schema.action.decode(data.actions[row._index - lag]) if lag <= row.step else None


def _candidate_table(decision: Decision, width: int) -> str:
    columns = {"residual": "residual"}
    if decision.probabilities is not None:
        columns = {"probability": "score"}
    elif decision.value is not None:
        columns = {
            "value": "value",
            "residual": "residual",
            "residual penalty": "residual_penalty",
            "evidence penalty": "evidence_penalty",
            "score": "score",
        }
    table = [["Candidates", *columns, "supported"]]
    for candidate in decision.candidates[:_MOST_CANDIDATES]:
        numbers = (show(getattr(candidate, name)) for name in columns.values())
        passed = "yes" if candidate.supported else "no"
        table.append([f"  {show_action(candidate.action)}", *numbers, passed])
    if (hidden := len(decision.candidates) - _MOST_CANDIDATES) > 0:
        table.append([f"  and {hidden} more; --json lists all"])
    return _in_blocks(table, 1, width)


def _in_blocks(table: Table, n_fixed: int, width: int) -> str:
    """Align a table. Columns that do not fit go in further blocks, which repeat the fixed ones."""
    full = [row for row in table if len(row) > 1]  # the others are headings
    sizes = [max(map(len, column)) + 2 for column in zip(*full, strict=True)]
    blocks: list[list[int]] = []
    for column in range(n_fixed, len(sizes)):
        if not blocks or sum(sizes[i] for i in [*blocks[-1], column]) > width:
            blocks.append(list(range(n_fixed)))
        blocks[-1].append(column)

    def line(row: list[str], block: list[int]) -> str:
        if len(row) == 1:
            return row[0]
        return row[0].ljust(sizes[0] - 2) + "".join(row[i].rjust(sizes[i]) for i in block[1:])

    return "\n\n".join("\n".join(line(row, block) for row in table) for block in blocks)

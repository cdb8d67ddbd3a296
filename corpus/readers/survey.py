"""Describe what was understood from a log, as plain values. docs/logs.md lists them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, listed, warn
from abc_control.corpus.log import ActionType, Log
from abc_control.corpus.readers.cells import numeric
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.cells.times import holds_times, lacks_year, time_keys, year_seconds
from abc_control.corpus.readers.formats import d4rl_names
from abc_control.corpus.readers.formats.sources import read_table
from abc_control.corpus.readers.roles.assignment import conventional_roles
from abc_control.corpus.readers.roles.clocks import gaps_of
from abc_control.corpus.readers.roles.guessing import guess_roles
from abc_control.corpus.readers.roles.options import ORDER, Columns
from abc_control.corpus.readers.roles.rewards import Formula
from abc_control.corpus.readers.training import Reading, interpret, seems_independent
from abc_control.solvers.arrays import Floats

_SAMPLE_ROWS = 100_000


def survey(
    path: str,
    columns: Columns,
    action_type: ActionType | None = None,
    table: Table | None = None,
    settled: bool = False,
) -> dict[str, Any]:
    """Read a log as ``fit`` would or, if that needs more options, with guessed ones.

    Args:
        table: The log, if it has been read with these options.
        settled: Whether the options give every role that there is.
    """
    with held_warnings() as caught:
        table = table or read_table(path, columns.request())
        of_file = len(caught)
        guesses = {} if settled else guess_roles(_whole(path, columns, table), columns)
        del caught[of_file:]
        reading, assumed = None, {}
        assigned = conventional_roles(table, columns)
        has_action = table.preset or columns.action or "action" in assigned
        if has_action or "action" in guesses:
            try:
                reading = interpret(table, columns, action_type, lenient=True)
            except InputError as error:
                if has_action and "episode" not in guesses:
                    raise
                del caught[of_file:]
                assumed = guesses
                reading = _guessed(path, table, columns, action_type, guesses, error)
            _remark(reading)
            if seems_independent(reading, columns):
                guesses = guesses | {"independent": True}
        elif len(table.names) == 1:
            raise InputError(
                f"{table.origin.name} is no table: its lines do not split into columns. A log has "
                "a row of names, and commas, semicolons or tabs between its cells."
            )
    found = {"log": table.origin.name, "rows": table.n_rows}
    found |= _describe(reading, path) if reading else {"columns": _columns(table, {})}
    suspects = [
        name for name in (reading.suspects if reading else ()) if name not in guesses.values()
    ]
    if suspects:
        guesses = guesses | {"ignore": suspects}
    return found | {"guessed": assumed, "suggested": guesses, "warnings": [*dict.fromkeys(caught)]}


def _again(path: str, columns: Columns, table: Table) -> Table:
    """Read with other options, unless the log came through a pipe."""
    return read_table(path, columns.request()) if Path(path).is_file() else table


def _whole(path: str, columns: Columns, table: Table) -> Table:
    if len(table.columns) == len(table.names):
        return table
    try:
        return _again(path, replace(columns, features=None), table)
    except InputError:  # in a column that was left out for that reason
        return table


def _guessed(
    path: str,
    table: Table,
    columns: Columns,
    action_type: ActionType | None,
    guesses: dict[str, Any],
    first: InputError,
) -> Reading:
    columns = replace(columns, **guesses)
    try:
        return interpret(_again(path, columns, table), columns, action_type, lenient=True)
    except InputError as error:
        if str(error) == str(first):
            raise
        tried = ", ".join(f"{role} {name!r}" for role, name in guesses.items())
        raise InputError(f"{error} (With these guessed roles: {tried}.)") from None


def _remark(reading: Reading) -> None:
    """Point out what is read correctly, but leaves a controller little to learn."""
    data, name = reading.data, reading.table.origin.name
    low, high = np.fmin.reduce(data.observations), np.fmax.reduce(data.observations)
    pairs = zip(data.schema.features, low == high, strict=True)
    if constant := [feature.name for feature, same in pairs if same]:
        warn(f"{name}: only one value ever stands in {listed(constant)}.")
    firsts = data.starts[:-1]
    changes = np.fmin.reduceat(data.actions, firsts) < np.fmax.reduceat(data.actions, firsts)
    if np.array_equal(*data.action_range):
        warn(f"{name}: the action is always the same, so there is no choice to learn.")
    elif not changes.any() and len(data) > 2 * data.n_episodes:
        warn(f"{name}: the action never changes within an episode, so no case shows a change.")
    if data.rewards is not None and np.ptp(data.rewards) == 0 and not data.terminal.any():
        warn(f"{name}: every reward is {data.rewards[0]:g}, so no action is better than another.")


def _describe(reading: Reading, path: str) -> dict[str, Any]:
    data, preset = reading.data, reading.table.preset
    final = data.final_observations
    return {
        "rows_without_action": int(np.isnan(data.actions[:, 0]).sum()),
        "episodes": {
            "count": data.n_episodes,
            "terminal": int(data.terminal.sum()),
            "one_row": int((np.diff(data.starts) == 1).sum()),
            "final_observations": 0 if final is None else int((~np.isnan(final).all(1)).sum()),
            "length": _spread(np.diff(data.starts) * 1.0),
        },
        "time_step": _time_step(data, reading.roles.time),
        "action": _action(data),
        "reward": _reward(data, path),
        "columns": _columns(reading.table, _uses(reading)),
        "unread": list(preset.unread) if preset else [],
    }


def _spread(values: Floats) -> dict[str, float]:
    low, middle, high = np.nanmin(values), np.nanmedian(values), np.nanmax(values)
    return {"min": float(low), "median": float(middle), "max": float(high)}


def _time_step(data: Log, time: Column | None) -> dict[str, Any] | None:
    if time is None or data.times is None:
        return None
    head = Column.of_values(time.name, time.origin, data.times[:_SAMPLE_ROWS])
    readings, period = year_seconds(head) if lacks_year(head) else (time_keys(head), 86_400.0)
    keys, *others = readings
    gaps = gaps_of(keys)[~data.last[: len(keys) - 1]]
    if others or not len(gaps):
        return None
    gaps = np.where(gaps < 0, gaps % period, gaps)  # past midnight, or the new year
    regular = bool(np.ptp(gaps) <= 1e-3 * gaps.min())
    return _spread(gaps) | {"seconds": holds_times(head), "regular": regular}


def _action(data: Log) -> dict[str, Any]:
    space = data.schema.action
    found = {"columns": space.columns, "type": "discrete" if space.discrete else "continuous"}
    if space.labels is None:
        return found | {"min": data.action_range[0].tolist(), "max": data.action_range[1].tolist()}
    counts = np.bincount(data.actions[data.acted, 0].astype(int), minlength=len(space.labels))
    return found | {"labels": space.labels, "counts": counts.tolist()}


def _reward(data: Log, path: str) -> dict[str, Any] | None:
    if data.rewards is None:
        return None
    schema, totals = data.schema, np.add.reduceat(data.rewards, data.starts[:-1])
    task = path if path in d4rl_names.ADDRESSES else d4rl_names.name_of_file(path)
    return {
        "source": schema.reward,
        "outcome": schema.outcome,
        "components": dict(schema.components),
        "per_row": _spread(data.rewards),
        "per_episode": _spread(totals) | {"mean": float(totals.mean())},
        "d4rl_score": d4rl_names.normalized_score(task, totals.mean()) if task else None,
    }


def _uses(reading: Reading) -> dict[Column, dict[str, Any]]:
    """What the reading made of each column."""
    roles, data = reading.roles, reading.data
    uses: dict[Column, dict[str, Any]] = {
        column: {"role": "not used", "note": reason} for column, reason in roles.left_out.items()
    }
    for role, source in roles.reward_spec.uses():
        for column in source.inputs.values() if isinstance(source, Formula) else [source]:
            uses[column] = {"role": role}
    uses |= {column: {"role": "action"} for column in roles.action}
    for column, feature, values in zip(
        roles.features, data.schema.features, data.observations.T, strict=True
    ):
        uses[column] = {"role": "feature", "missing": int(np.isnan(values).sum())}
        if feature.labels:
            uses[column] |= {"type": "labels", "labels": feature.labels, "min": None, "max": None}
    for role in (*ORDER, "date", *roles.design):
        if column := roles.design.get(role) or getattr(roles, role):
            column = reading.table.find(column.name, role)
            other = uses.get(column, {}).get("role")
            uses[column] = {"role": f"{role}, {other}" if other else role}
    return uses


def _columns(table: Table, uses: dict[Column, dict[str, Any]]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(("role", "type", "missing", "min", "max", "labels", "note"))
    found = []
    for position, name in enumerate(table.names):
        entry = {"name": name, **blank, "role": "not used" if uses else None}
        if column := table.columns.get(position):
            entry |= _contents(column) | uses.get(column, {})
        found.append(entry)
    return found


def _contents(column: Column) -> dict[str, Any]:
    empty = column.empty
    found: dict[str, Any] = {"missing": int(empty.sum())}
    if empty.all():
        return found | {"type": "empty"}
    if numeric.is_boolean(column):
        return found | {"type": "true/false"}
    if holds_times(column):
        return found | {"type": "times"}
    if not numeric.is_numeric(column):
        few = len(column.written) <= 1000
        labels = sorted(set(column.written), key=str.casefold) if few else None
        return found | {"type": "labels" if few else "text", "labels": labels}
    values = numeric.loose_numbers(column)
    if len(values := values[np.isfinite(values)]):
        found |= {"min": float(values.min()), "max": float(values.max())}
    return found | {"type": "numbers" if (values % 1).any() else "whole numbers"}

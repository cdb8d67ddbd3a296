"""Show what is understood from a log, and suggest the command that fits it.

For raw events, it drafts a recipe instead.
"""

import argparse
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abc_control.cli import options
from abc_control.common.messages import counted, held_warnings, warn
from abc_control.common.text import aligned, show

_MOST_COLUMNS = 60
_MOST_LABELS = 8
_KEYS = """the keys of --json:
  log, rows, rows_without_action
  columns    for each: name, role, type, missing, min, max, labels, and a note on
             why it is not used
  episodes   count; how many are terminal, have one_row or have
             final_observations; length
  time_step  the gaps within episodes in the first 100,000 rows, and whether they
             are in seconds, and regular; or null
  action     columns, type, and either labels and counts or min and max
  reward     source, outcome, components, per_row, per_episode, d4rl_score; or null
  unread     what else a D4RL file holds
  guessed, suggested, command
             the options that this reading assumed, those that the command adds,
             and the command
  warnings   their texts

Lengths, gaps and rewards each have min, median and max. If no column looks like
the action, only log, rows, columns and the last four keys are present."""


def register(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _KEYS, argparse.RawDescriptionHelpFormatter
    options.add_log(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--recipe",
        metavar="FILE",
        help="take LOG, a table or a folder of them, for raw events, and write a draft recipe",
    )
    options.add_columns(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.corpus.events import column_guesses, drafting
    from abc_control.corpus.events.reading import prepared_steps
    from abc_control.corpus.readers import Columns
    from abc_control.corpus.readers.formats.sources import read_table
    from abc_control.corpus.readers.survey import survey

    given = options.columns(arguments)
    columns = Columns(**{name: value for name, value in given.items() if name != "action_type"})
    log, kind, out = arguments.log, given["action_type"], arguments.recipe
    with held_warnings() as caught:
        steps = None if out else prepared_steps(log, columns, kind)
        table, shapes = None, column_guesses.in_folder(log, columns)
        if not (steps or shapes):
            table = read_table(log, columns.request())
            shapes = column_guesses.in_table(log, table, columns, forced=out is not None)
    if shapes:
        return _show_draft(arguments, drafting.draft(shapes, out), caught)
    if steps:
        found = survey(log, steps.columns, steps.action_type, steps.table, settled=True)
    else:
        found = survey(log, columns, kind, table)
    found["warnings"] = [*dict.fromkeys(caught + found["warnings"])]
    wanted = given | found["suggested"]
    wanted["ignore"] = [*(given["ignore"] or ()), *found["suggested"].get("ignore", ())]
    if "action" not in found:
        wanted["action"] = "COLUMN"
    model = Path(arguments.log).name.split(".")[0].lstrip("-") or "model"
    words = ["abc-control", "fit", arguments.log, *options.written(wanted), "--out", f"{model}.abc"]
    found["command"] = shlex.join(words)
    if arguments.json:
        print(json.dumps(found))
    else:
        print("\n".join(map(show, _lines(found))))


def _show_draft(arguments: argparse.Namespace, draft: str, warnings: list[str]) -> None:
    from abc_control.corpus.events.drafting import save

    if out := arguments.recipe:
        save(draft, out)
        advice = f"Wrote a draft to {out}. Check it, choose the actions and the reward, then run:"
        words = ["prepare", out, "--out", "steps.csv"]
    else:
        advice = (
            "These are raw events, and need a recipe to become steps. (If each row is a decision "
            "after all, name its --action.) To save this draft:"
        )
        words = ["inspect", arguments.log, "--recipe", "recipe.toml"]
        words += options.written(options.columns(arguments))
    command = shlex.join(["abc-control", *words])
    if arguments.json:
        found = {"log": arguments.log, "recipe": draft, "warnings": warnings, "command": command}
        print(json.dumps(found))
        return
    for message in warnings:
        warn(message)
    print("\n".join(map(show, [*draft.split("\n"), advice, f"  {command}"])))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    idle = found.get("rows_without_action")
    without = f", {idle:,} without an action" if idle else ""
    yield f"Log       {found['log']}: {counted(found['rows'], 'row')}{without}"
    if "action" in found:
        yield from _overview(found)
    yield ""
    yield from _table(found)
    if found.get("unread"):
        yield f"Not read: {_some(found['unread'])}"
    if found["warnings"]:
        yield from ("", "Warnings", *(f"- {warning}" for warning in found["warnings"]))
    yield ""
    if "action" not in found:
        yield "No column looks like the action. Name it, here and in:"
    elif found["guessed"]:
        yield "Roles marked ? are guesses, which fit does not make. Check them, then run:"
    elif found["suggested"]:
        added = ", ".join(f"--{role}" for role in found["suggested"])
        yield f"That is how fit reads it with these options. Consider adding {added}:"
    else:
        yield "To learn a controller from it:"
    yield f"  {found['command']}"


def _overview(found: dict[str, Any]) -> Iterator[str]:
    episodes, step, action, reward = map(found.get, ("episodes", "time_step", "action", "reward"))
    assert episodes is not None
    assert action is not None
    extras = {"one_row": "of one row", "final_observations": "with a final observation"}
    yield (
        f"Episodes  {episodes['count']:,}: {episodes['terminal']:,} ended, "
        f"{episodes['count'] - episodes['terminal']:,} timed out"
        + "".join(f"; {episodes[key]:,} {text}" for key, text in extras.items() if episodes[key])
    )
    yield f"Lengths   {_range(episodes['length'])}"
    if step:
        unit = " seconds" if step["seconds"] else ""
        yield (
            f"Steps     {_number(step['median'])}{unit} apart"
            if step["regular"]
            else f"Steps     irregular, {_range(step)}{unit} apart; each counts as one step"
        )
    if action["type"] == "discrete":
        pairs = zip(action["labels"], action["counts"], strict=True)
        values, other = [f"{label} ({count:,})" for label, count in pairs], "continuous"
    else:
        ends = zip(action["min"], action["max"], strict=True)
        values, other = [f"{_number(low)} to {_number(high)}" for low, high in ends], "discrete"
    yield f"Action    {_some(action['columns'])}: {action['type']}, {_some(values)}"
    if not any(c["type"] == "labels" for c in found["columns"] if c["role"] == "action"):
        yield f"          (--action-type {other} overrides the type)"
    if reward is None:
        yield "Reward    none, so the log is imitated"
        return
    outcome, source = reward["outcome"], reward["source"]
    if outcome and not reward["components"]:
        source = f"the outcome {outcome}" if source == outcome else f"{source}, then {outcome}"
    yield f"Reward    {source}: {_range(reward['per_row'])}"
    score = "" if reward["d4rl_score"] is None else f"; D4RL score {reward['d4rl_score']:.1f}"
    yield f"Returns   {_range(reward['per_episode'])}{score}"


def _table(found: dict[str, Any]) -> Iterator[str]:
    rows, columns = [("Column", "Role", "Type", "Missing", "Values")], found["columns"]
    spare = [at for at, column in enumerate(columns) if column["role"] in ("feature", None)]
    hidden = set(spare[_MOST_COLUMNS:])
    for position, column in enumerate(columns):
        if position in hidden:
            continue
        role, missing = column["role"] or "", column["missing"]
        values = _some(column["labels"] or ())
        if column["min"] is not None:
            values = " to ".join(dict.fromkeys(map(_number, (column["min"], column["max"]))))
        rows.append(
            (
                show(column["name"]) or "(no name)",
                role + "?" * (role.split(",")[0] in found["guessed"]),
                column["type"] or "not read",
                f"{missing:,} ({missing / found['rows']:.0%})" if missing else "",
                column["note"] or values,
            )
        )
    yield from aligned(rows, widest=40).split("\n")
    if hidden:
        yield f"and {len(hidden):,} more, which --json lists"


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value + 0.0:.5g}"


def _range(spread: dict[str, float]) -> str:
    low, middle, high = (_number(spread[key]) for key in ("min", "median", "max"))
    return f"all {low}" if low == high else f"{low} to {high} (median {middle})"


def _some(values: Any) -> str:
    shown = ", ".join(str(value)[:60] for value in values[:_MOST_LABELS])
    return shown + (f" and {len(values) - _MOST_LABELS:,} more" if values[_MOST_LABELS:] else "")

"""Turn raw events into a log with one row per step, as a recipe says."""

import argparse
import shlex
from pathlib import Path

from abc_control.common.messages import counted
from abc_control.common.text import show, show_list


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="a TOML file, which inspect can draft")
    parser.add_argument(
        "--out", required=True, metavar="LOG", help="the CSV or Parquet file to write"
    )
    parser.add_argument(
        "--tables", metavar="DIR", help="read files of the same names from this folder instead"
    )


def run(arguments: argparse.Namespace) -> None:
    from abc_control.corpus.events.prepared import check_path, companion
    from abc_control.corpus.events.preparing import prepare
    from abc_control.corpus.events.recipe import EPISODE

    out = check_path(arguments.out)  # before the work, not after
    prepared = prepare(arguments.recipe, arguments.tables)
    prepared.save(out)
    log, recipe = prepared.log, prepared._recipe
    lines = [
        f"Log       {counted(len(log), 'row')} in {counted(log[EPISODE].nunique(), 'episode')}"
    ]
    acted = log[log[EPISODE].duplicated(keep="last")]  # last rows hold only observations
    titles = {"observations": "Observed", "actions": "Actions", "outcomes": "Outcomes"}
    for role, title in titles.items():
        empty = {item.name: acted[item.name].isna().mean() for item in recipe.with_role(role)}
        names = [
            f"{name} ({share:.0%} empty)" if share > 0 else name for name, share in empty.items()
        ]
        lines += [f"{title:10}{show_list(names)}"] if names else []
    lines += [f"{'' if at else 'Left out':10}{line}" for at, line in enumerate(prepared.dropped)]
    lines.append(f"Saved     {out}, and its recipe in {companion(out)}")
    words = ["abc-control", "fit", arguments.out, "--out", f"{Path(arguments.recipe).stem}.abc"]
    lines += ["", "To learn a controller that also reads raw events:", f"  {shlex.join(words)}"]
    print("\n".join(map(show, lines)))

"""Time the package beside its peers, check that their answers agree, and print the ratios."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

_BENCHMARKS = "speed", "loading", "events", "edit", "evaluation", "assessment", "service"


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        default="speed",
        choices=_BENCHMARKS,
        metavar="NAME",
        help=f"{', '.join(_BENCHMARKS)} (default: speed)",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="where results go, and resume from (default: a new folder)"
    )
    parser.add_argument("--quick", action="store_true", help="a small version, as a check")
    parser.add_argument("--full", action="store_true", help="speed: add a fit of 10,000,000 steps")


def run(arguments: argparse.Namespace) -> None:
    from abc_control.experiments.study import Plan, planned

    benchmark = import_module(f"abc_control.experiments.benchmarks.{arguments.name}")
    out = arguments.out or tempfile.mkdtemp(prefix="abc-control-bench-")
    with planned(Plan(full=arguments.full)):
        benchmark.run(Path(out), arguments.quick)

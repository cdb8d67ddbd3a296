"""Run a study, and write results.json and its figures."""

import argparse
from pathlib import Path

from abc_control.cli import options

_STUDIES = (
    *("outside", "trials", "noisy", "harms", "deep", "exact", "pendulum", "maze", "ward", "harder"),
    *("epsilon", "hull", "ablation", "sweeps", "zone", "streaming", "congestion", "reasons"),
)


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=_STUDIES, metavar="NAME", help=", ".join(_STUDIES))
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="where results go; a study resumes from there"
    )
    parser.add_argument("--quick", action="store_true", help="a small version, as a check")
    parser.add_argument(
        "--full", action="store_true", help="add the largest logs and slowest baselines: hours"
    )
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="how many (default: 3, or 1 if quick)"
    )
    options.add_cluster(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.experiments.seeds import run_study

    with options.cluster(arguments) as client:
        out = Path(arguments.out)
        run_study(arguments.name, out, arguments.quick, arguments.seeds, client, arguments.full)

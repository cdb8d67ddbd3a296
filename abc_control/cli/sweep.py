"""Study how conservative to be: support, agreement and return at each threshold or limit."""

import argparse
import json
import sys
from pathlib import Path

from abc_control.cli import options
from abc_control.cli.options import integers, numbers
from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write

_ENDINGS = ".json", ".csv", ".png", ".pdf", ".svg"


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from abc-control fit")
    parser.add_argument(
        "log", metavar="LOG", nargs="?", help="held-out episodes (default: the model's own log)"
    )
    parser.add_argument("--env", metavar="ID", help="a Gymnasium environment, for the true return")
    parser.add_argument(
        "--out",
        action="append",
        default=[],
        metavar="PATH",
        help=f"a new file that ends in {', '.join(_ENDINGS)}; or a folder, for sweep.json, "
        "sweep.csv and sweep.png. May be repeated.",
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--epsilons", type=numbers, metavar="E,E", help="the thresholds to try")
    group.add_argument(
        "--quantiles", type=numbers, metavar="Q,Q", help="instead, shares to support"
    )
    parser.add_argument(
        "--n-candidates", type=integers, metavar="N,N", help="of continuous actions"
    )
    parser.add_argument("--fit-seeds", type=integers, metavar="N,N", help="fit again with each")
    parser.add_argument("--harm", metavar="NAME", help="instead, fit at a range of limits on it")
    parser.add_argument("--harm-limits", type=_rates, metavar="X,X", help="those limits")
    parser.add_argument("--episodes", type=int, default=20, metavar="N", help="rollouts for each")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the rollouts and the rows"
    )
    options.add_cluster(parser)


def _rates(text: str) -> list[float]:
    return [options.rate("--harm-limits", part, "0.01,0.02") for part in text.split(",")]


def run(arguments: argparse.Namespace) -> None:
    from abc_control.controller import Controller, sweep

    paths = []
    for out in map(Path, arguments.out):
        is_file = out.suffix.lower() in _ENDINGS
        paths += [out] if is_file else [out / f"sweep{ending}" for ending in _ENDINGS[:3]]
    for path in paths:
        if path.exists() or any(folder.is_file() for folder in path.parents):
            raise InputError(f"{path} exists, or lies under a file. Choose another name.")
    controller = Controller.load(arguments.model)
    keys = "env", "epsilons", "quantiles", "n_candidates", "fit_seeds", "harm", "harm_limits"
    given = options.given(arguments, keys) | {"seed": arguments.seed}
    with options.cluster(arguments) as client:
        result = sweep(
            controller, arguments.log, **given, n_episodes=arguments.episodes, client=client
        )
    print(result)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            if (kind := path.suffix.lower()[1:]) == "json":
                file.write(json.dumps(result.to_dict(), indent=1).encode() + b"\n")
            elif kind == "csv":
                result.to_frame().to_csv(file, index=False)
            else:
                result.plot().savefig(file, format=kind, dpi=120)
        print(f"Wrote {path}", file=sys.stderr)

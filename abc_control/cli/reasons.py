"""Prove which inputs of a ReLU policy network guarantee its action."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from abc_control.cli.options import given, integers, names, numbers
from abc_control.common.errors import InputError

_OWN_OPTIONS = {
    "deletion": ("order",),
    "order-free": ("complete",),
    "smallest": ("costs", "budget"),
    "all": ("budget",),
}


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NETWORK", help="an ONNX file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", type=numbers, metavar="X,X", help="the input to explain")
    source.add_argument(
        "--csv", metavar="FILE", help="inputs, one a row, in the columns that --names lists"
    )
    parser.add_argument(
        "--radius",
        type=numbers,
        required=True,
        metavar="R[,R]",
        help="how far a free feature may move; one number, or one for each feature",
    )
    parser.add_argument(
        "--range",
        nargs=3,
        action="append",
        metavar=("FEATURE", "LOW", "HIGH"),
        help="a feature's valid range; may be repeated",
    )
    parser.add_argument("--names", type=names, metavar="N,N", help="the features, in order")
    parser.add_argument("--labels", type=names, metavar="A,A", help="each output's action")
    parser.add_argument("--heads", type=integers, metavar="N,N", help="outputs in each action head")

    search = parser.add_argument_group("search")
    search.add_argument(
        "--method", choices=_OWN_OPTIONS, default="deletion", help="default: deletion"
    )
    search.add_argument(
        "--order", type=names, metavar="F,F", help="deletion: every feature, or 'sensitivity'"
    )
    search.add_argument(
        "--complete",
        action="store_true",
        default=None,
        help="order-free: add features until the set holds at the full radius",
    )
    search.add_argument("--costs", type=numbers, metavar="C,C", help="smallest: find the cheapest")
    search.add_argument(
        "--budget", type=float, metavar="S", help="smallest, all: seconds an input (default: 60)"
    )
    search.add_argument("--timeout", type=float, metavar="S", help="seconds a query (default: 10)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw it, as .png, .svg or .pdf")


def run(arguments: argparse.Namespace) -> int:
    from abc_control import reasons
    from abc_control.reasons import plots
    from abc_control.reasons.arguments import PointError
    from abc_control.reasons.tables import read_inputs

    explain: Any = {
        "deletion": reasons.sufficient_features,
        "order-free": reasons.order_free_features,
        "smallest": reasons.smallest_features,
        "all": reasons.all_reasons,
    }[arguments.method]
    network = reasons.Network.read(
        arguments.network, arguments.heads, names=arguments.names, labels=arguments.labels
    )
    options, inputs = _options(arguments, network.names), [arguments.input]
    if arguments.csv is not None:
        if arguments.names is None:
            raise InputError(
                "--csv needs --names: the columns to read, in the order of the network's inputs. "
                "An ONNX file does not record them."
            )
        inputs = read_inputs(arguments.csv, network.names).tolist()
    if arguments.plot:
        plots.check_plot_path(arguments.plot)
        if len(inputs) > 1:
            raise InputError(f"--plot draws one input, but {arguments.csv} has {len(inputs)}.")

    status = 0
    for row, x in enumerate(inputs):
        try:
            result = explain(network, x, arguments.radius, **options)
        except PointError as error:
            if arguments.csv is None:
                raise
            print(f"abc-control: error: row {row}: {error}", file=sys.stderr)
            status = 2  # the other rows are still explained
            continue
        if arguments.json:
            print(json.dumps({"row": row, **result.to_dict()}), flush=True)
        else:
            print(result if arguments.csv is None else f"row {row}: {result}", flush=True)
        if arguments.plot:
            plots.save(result.plot(), arguments.plot)
    return status


def _options(arguments: argparse.Namespace, features: tuple[str, ...]) -> dict[str, Any]:
    """The search options that were given, as arguments of the method's function."""
    from abc_control.reasons.arguments import position

    def feature(text: str) -> str | int:
        return int(text) if text not in features and re.fullmatch(r"[0-9]{1,9}", text) else text

    options = given(arguments, ("order", "complete", "costs", "budget", "timeout"))
    for key in options:
        owners = [method for method, own in _OWN_OPTIONS.items() if key in own]
        if owners and arguments.method not in owners:
            raise InputError(f"--{key} needs --method {' or '.join(owners)}.")
    if (order := options.get("order")) is not None:
        options["order"] = order[0] if order == ["sensitivity"] else list(map(feature, order))
    for name, *limits in arguments.range or ():
        ranges, i = options.setdefault("ranges", {}), position(feature(name), "--range", features)
        if i in ranges:
            raise InputError(f"--range is given twice for {features[i]!r}.")
        try:
            ranges[i] = [float(limit) for limit in limits]
        except ValueError:
            raise InputError(f"--range needs two numbers after {name!r}, not {limits}.") from None
    return options

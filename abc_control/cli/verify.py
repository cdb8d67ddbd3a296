"""Decide VNN-LIB properties of a ReLU network: sat, unsat or unknown."""

import argparse
import json
from typing import TYPE_CHECKING

from abc_control.cli.options import given
from abc_control.common.text import show

if TYPE_CHECKING:
    from abc_control.reasons import Verification


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NETWORK", help="an ONNX file")
    parser.add_argument("properties", metavar="PROPERTY", nargs="+", help="VNN-LIB files")
    parser.add_argument(
        "--timeout", type=float, metavar="S", help="seconds for each property (default: 10)"
    )
    parser.add_argument(
        "--backend",
        choices=["auto", "split", "milp"],
        help="split the inputs, or solve a mixed-integer program (default: auto, which does both)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(arguments: argparse.Namespace) -> None:
    from abc_control.reasons import Network, verify

    network = Network.read(arguments.network)
    for path in arguments.properties:
        result = verify(network, path, **given(arguments, ("timeout", "backend")))
        if arguments.json:
            print(json.dumps({"property": path, **result.to_dict()}), flush=True)
        else:
            print(f"{show(path)}: {result.verdict} ({_meaning(result)})", flush=True)


def _meaning(result: "Verification") -> str:
    if result.counterexample is not None:  # in full, since a rounded one may not hold
        return f"the input {result.counterexample.tolist()} meets the condition"
    if result.cause == "timeout":
        return "the time ran out; raise --timeout"
    if result.cause == "tolerance":
        return (
            f"the outputs come within the tolerance, {result.tolerance:g}, of the condition's edge"
        )
    return "no input within the bounds meets the condition"

"""Answer a review committee: what would change, is it better, and could the log mislead?"""

import argparse
import json
from typing import Any

from abc_control.cli import options


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from abc-control fit")
    parser.add_argument(
        "log", nargs="?", metavar="LOG", help="held-out episodes with the same columns"
    )
    parser.add_argument("--html", metavar="FILE", help="write the page, and print only the verdict")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    group = parser.add_argument_group("columns or expressions; each may be repeated")
    named: dict[str, Any] = {"action": "append", "metavar": "C"}
    group.add_argument("--by", **named, help="give the gain in each of its subgroups")
    group.add_argument("--outcome", **named, help="another outcome, such as a harm")
    group.add_argument("--placebo", **named, help="an outcome that the actions cannot change")
    parser.add_argument(
        "--refits", type=int, default=5, metavar="N", help="to measure stability (default: 5)"
    )
    options.add_evaluation(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.common.text import wrapped
    from abc_control.controller import Controller
    from abc_control.report import check_report_path

    if arguments.html:
        check_report_path(arguments.html)
    result = Controller.load(arguments.model).assess(
        arguments.log,
        arguments.by,
        outcomes=arguments.outcome,
        placebos=arguments.placebo,
        n_refits=arguments.refits,
        **options.evaluation(arguments),
    )
    if arguments.html:
        result.to_html(arguments.html)
    if arguments.json:
        print(json.dumps(result.to_dict()))
    else:
        print(f"{wrapped(result.reason)}\nSaved {arguments.html}" if arguments.html else result)

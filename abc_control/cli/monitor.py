"""Watch a later log or an audit record for drift. Exits with 1 on an alarm, and 3 if unsure."""

import argparse
import json


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from abc-control fit")
    parser.add_argument("log", metavar="LOG", help="a log with the same columns, or a record")
    parser.add_argument("--last", type=int, metavar="N", help="report only the latest N")
    parser.add_argument("--html", metavar="FILE", help="also write a page")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from abc_control.controller import Controller

    found = Controller.load(arguments.model).monitor(arguments.log, last=arguments.last)
    print(json.dumps(found.to_dict()) if arguments.json else found)
    if arguments.html:
        found.to_html(arguments.html)
    return {"no drift": 0, "drift": 1, "cannot tell": 3}[found.verdict]

"""Learn a controller from a log, and save it."""

import argparse
import sys
from pathlib import Path

from abc_control.cli import method_options, options


def register(parser: argparse.ArgumentParser) -> None:
    options.add_log(parser)
    parser.add_argument("--out", required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument("--quiet", action="store_true", help="draw no progress bars")
    options.add_columns(parser)
    method_options.register(parser)
    options.add_cluster(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.controller import Controller
    from abc_control.corpus.dataset import Dataset
    from abc_control.explain.overview import describe_log, describe_model
    from abc_control.selection import fitting
    from abc_control.storage.archive import check_model_path

    config = method_options.config(arguments)
    check_model_path(arguments.out)  # before the work, not after
    data = Dataset.read(arguments.log, **options.columns(arguments))
    print(describe_log(data), flush=True)
    with options.cluster(arguments) as client:
        controller = Controller(fitting.fit_model(data, config, not arguments.quiet, client))
    if Path(arguments.out).exists():
        print(f"note: replacing the model in {arguments.out}", file=sys.stderr)
    controller.save(arguments.out)
    print(describe_model(controller._model))
    print(controller.summary())
    print(f"Saved     {arguments.out}")

"""Generate a ward log, fit a controller, explain one decision, and assess the whole."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write

_COLUMNS = "--episode stay --time hour --action oxygen --reward reward --terminal done"
_QUESTIONS = "--by", "copd", "--by", "age", "--outcome", 'oxygen == "on"', "--refits", "0"
_N_STAYS = 600
_LOW_SPO2 = 90


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="abc-demo", metavar="DIR", help="the folder to write (default: abc-demo)"
    )


def run(arguments: argparse.Namespace) -> int:
    from abc_control.experiments.ward import generate_log
    from abc_control.report import check_report_path
    from abc_control.storage.archive import check_model_path

    folder = Path(arguments.out)
    log, later, model = folder / "ward.csv", folder / "later.csv", folder / "ward.abc"
    page, assessment = folder / "report.html", folder / "assessment.html"
    stays = generate_log(_N_STAYS + _N_STAYS // 2)
    frame = stays[stays["stay"] <= _N_STAYS]
    parts = {log: frame, later: stays.drop(frame.index)}
    contents = {
        p: part.to_csv(index=False, lineterminator="\n").encode() for p, part in parts.items()
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists and is not the demo's log. Choose another folder with --out."
            )
    if model.exists() and not log.exists():
        raise InputError(f"{model} exists and is not the demo's. Choose another folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    check_model_path(model)
    check_report_path(page)
    check_report_path(assessment)
    for path, content in contents.items():
        with atomic_write(path) as file:
            file.write(content)
    print(
        f"Wrote {log}: {_N_STAYS} simulated ward stays, one row an hour. Staff turn oxygen on\n"
        "or off, not always well. Low saturation and oxygen itself both cost reward.\n"
        f"Wrote {later}: {_N_STAYS // 2} further stays, to judge the controller on."
    )

    if status := _shown("fit", str(log), *_COLUMNS.split(), "--out", str(model)):
        return status
    where = _moment(frame, model).split()
    if status := _shown("explain", str(model), str(log), *where, "--html", str(page)):
        return status
    if status := _shown("assess", str(model), str(later), *_QUESTIONS, "--html", str(assessment)):
        return status
    print(
        "\nTo do the same with your own file, save it as CSV with one row per decision, and name\n"
        "its columns. Leave out --reward to imitate the log.\n\n"
        "  abc-control fit my.csv --episode ID --time TIME --action ACTION --reward REWARD"
        " --out my.abc\n"
        "  abc-control decide my.abc today.csv\n"
        "  abc-control explain my.abc today.csv --episode E --step T --html my.html\n"
        "  abc-control assess my.abc held-out.csv --html assessment.html"
    )
    print("\nOpen these in a browser.")
    print(f"The whole controller: {assessment.resolve().as_uri()}")
    print(f"One decision:         {page.resolve().as_uri()}")
    return 0


def _shown(*command: str) -> int:
    from abc_control.cli import main

    print(f"\n$ abc-control {shlex.join(command)}", flush=True)
    return main(command)


def _moment(frame: Any, model: Path) -> str:
    """The first fall in saturation, some hours in, at which the log supports both actions."""
    from abc_control.controller import Controller

    controller = Controller.load(model)
    untreated = frame.groupby("stay")["oxygen"].shift() == "off"
    falls = frame[untreated & (frame["spo2"] < _LOW_SPO2) & (frame["hour"] >= 3)]
    for stay, hour in zip(falls["stay"], falls["hour"], strict=True):
        decision = controller.decide(frame[frame["stay"] == stay], step=hour)
        if all(candidate.supported for candidate in decision.candidates):
            break
    return f"--episode {stay} --step {hour}"

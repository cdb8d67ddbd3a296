"""Options that several commands share."""

import argparse
import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from abc_control.common.errors import InputError

_ROLES = {
    "episode": "episode ids; without it, the end flags split the rows",
    "time": "orders each episode's rows, or DATE,CLOCK; without it, the file's order does",
    "terminal": "marks an episode's real end",
    "timeout": "marks where only the recording stopped",
    "start": "marks each episode's first row",
    "outcome": "a column or expression with one value per episode, earned by its last action",
}
_DESIGN = {
    "probability": "the known chance of the action that was logged",
    "cluster": "equal for episodes that share their luck, such as one person's or one school's",
    "weight": "sampling weights: how many each episode stands for",
    "duration": "as the outcome, a time to an event or to the end of follow-up",
    "event": "set if the event ended that time, and not if it was censored",
}
_WEIGHTED = re.compile(r"(.*[^=<>!\s])\s*=\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*", re.I)
_NAMED = re.compile(r"([^=<>!]+)=(?!=)(.+)", re.S)


def names(text: str) -> list[str]:
    """Split at commas. A name that has one goes in double quotes, as in a CSV file."""
    return [
        name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()
    ]


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").replace("−", "-").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be numbers separated by commas, such as 0.5,-1,2e-3"
        ) from None


def integers(text: str) -> list[int]:
    return [int(part) for part in text.strip("[]() ").split(",")]


def given(arguments: argparse.Namespace, keys: Iterable[str]) -> dict[str, Any]:
    """The options among ``keys`` that the user set."""
    return {key: value for key in keys if (value := getattr(arguments, key)) is not None}


def action(text: str | None, space: Any) -> Any:
    """An action of this ``ActionSpace``, checked. Commas part its components."""
    if text is None:
        return None
    found = tuple(names(text)) if len(space.columns) > 1 else text
    space.encode(found)
    return found


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log",
        metavar="LOG",
        help="a CSV, JSON Lines, xlsx, Parquet, Stata, SAS transport, npz or HDF5 file, "
        "a folder of Parquet files, or a D4RL or Minari dataset",
    )


def add_columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns")
    group.add_argument("--action", type=names, metavar="C[,C]", help="the action taken")
    group.add_argument(
        "--reward",
        action="append",
        metavar="C[=WEIGHT]",
        help="a column or expression; repeat for a weighted sum; without it, the log is imitated",
    )
    group.add_argument(
        "--harm",
        action="append",
        metavar="NAME=EXPRESSION",
        help='an outcome that must not get commoner, as in low="next(cgm) < 70"; may be repeated',
    )
    for role, meaning in _ROLES.items():
        group.add_argument(f"--{role}", metavar="C", help=meaning)
    many: dict[str, Any] = {"type": names, "action": "extend", "metavar": "C,C"}
    group.add_argument("--features", **many, help="what was observed (default: the other columns)")
    group.add_argument("--ignore", **many, help="columns to leave out of the default features")
    group.add_argument(
        "--action-type", choices=["discrete", "continuous"], help="default: judged from the values"
    )
    group.add_argument("--categorical", **many, help="features whose numbers are labels")
    group.add_argument(
        "--independent",
        action=argparse.BooleanOptionalAction,
        help="every row is a decision of its own",
    )
    group = parser.add_argument_group("trials and surveys")
    for role, meaning in _DESIGN.items():
        group.add_argument(f"--{role}", metavar="C", help=meaning)
    group.add_argument("--horizon", type=float, metavar="T", help="count that time up to this")
    group.add_argument("--control", metavar="A", help="the action that others are compared with")
    group = parser.add_argument_group("untidy logs")
    group.add_argument(
        "--missing", **many, help="codes or words for an empty cell (default: such as -9999)"
    )
    group.add_argument(
        "--empty",
        action="append",
        metavar="C=X",
        help="what a column's empty cells mean, or unknown",
    )
    group.add_argument("--lagged", **many, help="columns whose cells belong to the row before")
    group.add_argument(
        "--max-gap",
        type=float,
        metavar="X",
        help="the longest step: in the time's unit, or seconds",
    )
    group = parser.add_argument_group("file")
    group.add_argument("--encoding", metavar="NAME", help="of text that is not Unicode, as cp1250")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    group.add_argument(
        "--max-steps", type=int, metavar="N", help="the time limit of D4RL arrays without timeouts"
    )


def columns(arguments: argparse.Namespace) -> dict[str, Any]:
    """The column options, as arguments of ``Dataset.read``."""
    keys = *_ROLES, "action", "features", "ignore", "action_type", "categorical", "independent"
    options = {key: getattr(arguments, key) for key in (*keys, "encoding", "sheet", "max_steps")}
    options |= {key: getattr(arguments, key) for key in ("missing", "lagged", "max_gap")}
    options |= {key: getattr(arguments, key) for key in (*_DESIGN, "control", "horizon")}
    options["empty"] = dict(map(_meaning, arguments.empty)) if arguments.empty else None
    options["harms"] = by_name("--harm", arguments.harm, 'low="next(cgm) < 70"') or None
    if options["time"] and len(parts := names(options["time"])) == 2:
        options["time"] = parts
    options["reward"] = _reward(arguments.reward or [])
    if options["action"] and len(options["action"]) == 1:
        options["action"] = options["action"][0]
    return options


def written(options: dict[str, Any]) -> list[str]:
    """Turn what ``columns`` returns back into the words of a command."""
    words = []
    first = dict.fromkeys(("episode", "time", "action", "reward"))
    for key, value in (first | options).items():
        if isinstance(value, dict):
            texts = [
                f"{name}={part if isinstance(part, str) else format(part, '.15g')}"
                for name, part in value.items()
            ]
        elif value == [] and key in ("missing", "lagged"):
            texts = [""]
        elif value and (key == "action" or isinstance(value, list)):
            line = io.StringIO()
            csv.writer(line).writerow(value if isinstance(value, list) else [value])
            texts = [line.getvalue().rstrip()]
        else:
            texts = [str(value)] if value else []
        flag = "--harm" if key == "harms" else f"--{key.replace('_', '-')}"
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{key}")
            continue
        for text in texts:
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words


def by_name(flag: str, texts: list[str] | None, example: str) -> dict[str, str]:
    """The NAME=VALUE pairs of a repeated flag. A bare column stands for itself."""
    found: dict[str, str] = {}
    for text in texts or ():
        match = _NAMED.fullmatch(text)
        if not match and re.search("[=<>]", text):
            raise InputError(f"{flag} {text!r} needs a name and a value, as in {example}.")
        name, value = (part.strip() for part in (match.groups() if match else (text, text)))
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice.")
        found[name] = value
    return found


def rates(flag: str, texts: list[str] | None, example: str) -> dict[str, float]:
    """Likewise, with numbers or percentages."""
    return {name: rate(flag, text, example) for name, text in by_name(flag, texts, example).items()}


def rate(flag: str, text: str, example: str) -> float:
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"{flag} needs a number, as in {example}, and not {text!r}.") from None


def _meaning(text: str) -> tuple[str, str]:
    name, _, meaning = text.rpartition("=")
    if not (name.strip() and meaning.strip()):
        raise InputError(f"--empty {text!r} needs a column and a meaning, as in dose=0.")
    return name.strip(), meaning


def _reward(texts: list[str]) -> str | dict[str, float] | None:
    if len(texts) < 2 and not any(map(_WEIGHTED.fullmatch, texts)):
        return next(iter(texts), None)
    weights = {}
    for text in texts:
        name, weight = match.groups() if (match := _WEIGHTED.fullmatch(text)) else (text, 1)
        if name.strip() in weights:
            raise InputError(f"--reward {name!r} is given twice. Give it once, with its weight.")
        weights[name.strip()] = float(weight)
    return weights


def _add_threshold(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--epsilon", type=float, help="the largest supported residual")
    group.add_argument("--quantile", type=float, help="the share of candidates that are supported")


def add_evaluation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--probability", metavar="C", help="the column with the logged action's probability"
    )
    parser.add_argument(
        "--probability-of", metavar="A", help="of two actions, the one that this column is about"
    )
    parser.add_argument(
        "--cross-fit",
        type=int,
        metavar="K",
        help="fit K times, each without the part that judges it",
    )
    _add_threshold(parser)
    parser.add_argument("--seed", type=int, default=0, help="of resampling, and of any rollouts")


def evaluation(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = "probability", "probability_of", "cross_fit", "epsilon", "quantile", "seed"
    return {key: getattr(arguments, key) for key in keys}


def add_cluster(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cluster").add_mutually_exclusive_group()
    group.add_argument("--scheduler", metavar="ADDRESS", help="of a running Dask cluster")
    group.add_argument("--workers", type=int, metavar="N", help="start one on this machine")


def cluster(arguments: argparse.Namespace) -> Any:
    """A context that gives the Dask client, or None if the options ask for no cluster."""
    from abc_control.common.cluster import connected

    return connected(arguments.scheduler, arguments.workers)


def add_decision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from abc-control fit")
    parser.add_argument("log", metavar="LOG", help="a log with the same columns")
    _add_threshold(parser)
    parser.add_argument(
        "--forbid", type=names, action="extend", metavar="A,A", help="discrete actions to rule out"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def decision(arguments: argparse.Namespace) -> dict[str, Any]:
    """The decision options, as arguments of ``deciding.decide``."""
    return {
        "epsilon": arguments.epsilon,
        "quantile": arguments.quantile,
        "forbidden": arguments.forbid,
    }

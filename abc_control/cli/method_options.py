"""Every option of ``Config`` as a flag, or from a TOML file."""

import argparse
import inspect
import re
from dataclasses import fields
from typing import Any

from abc_control.cli.options import given, names, rates
from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted
from abc_control.config import CHOICES, RANGES, Config

_NAMES = [field.name for field in fields(Config)]
_THRESHOLDS = "epsilon", "quantile", "miss_rate"
_ATTRIBUTE = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.M)  # an entry of a docstring
OPERATING: dict[str, Any] = {
    "limits": {"metavar": "TOML"},
    "fallback": {"metavar": "A"},
    "harm_limits": {"metavar": "NAME=X", "action": "append", "dest": "harm_limits"},
}


def register(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("method", "Flags override the file, and both the preset.")
    group.add_argument("--paper", action="store_true", help="start from the paper's method")
    group.add_argument("--config", metavar="FILE", help="TOML, with lines such as history = 4")
    threshold = group.add_mutually_exclusive_group()
    meanings = dict(_ATTRIBUTE.findall(inspect.getdoc(Config) or ""))
    for name in _NAMES:
        default, form = getattr(Config, name), dict[str, Any](choices=CHOICES.get(name))
        if isinstance(default, bool):
            form = {"action": argparse.BooleanOptionalAction}
        elif name in OPERATING:
            form = OPERATING[name]
        elif name in RANGES:
            counts = RANGES[name][0] is whole
            form = {"type": int, "metavar": "N"} if counts else {"type": float, "metavar": "X"}
        meaning = meanings.get(name, "").replace("``", "").replace("%", "%%")
        meaning += "" if default is None else f" (default: {default})"
        within = threshold if name in _THRESHOLDS else group
        within.add_argument(flag_of(name), help=meaning, **form)


def flag_of(name: str) -> str:
    return "--harm-limit" if name == "harm_limits" else f"--{name.replace('_', '-')}"


def config(arguments: argparse.Namespace) -> Config:
    flags = given(arguments, _NAMES) | operating(arguments)
    stored = {} if arguments.config is None else _read(arguments.config)
    if flags.keys() & {*_THRESHOLDS}:
        stored = {name: value for name, value in stored.items() if name not in _THRESHOLDS}
    make = Config.paper if stored.pop("paper", False) or arguments.paper else Config
    return make(**stored | flags)


def operating(arguments: argparse.Namespace) -> dict[str, Any]:
    """The limits on actions and on harms, and the fallback, as far as they are given."""
    found: dict[str, Any] = {}
    if arguments.limits is not None:
        stored = _toml(arguments.limits)
        found["limits"] = stored["limits"] if [*stored] == ["limits"] else stored
    if arguments.fallback is not None:
        parts = names(arguments.fallback)
        found["fallback"] = parts[0] if len(parts) == 1 else parts
    if arguments.harm_limits is not None:
        found["harm_limits"] = rates("--harm-limit", arguments.harm_limits, "low=0.02")
    return found


def _toml(name: str) -> dict[str, Any]:
    from abc_control.corpus.readers.formats.settings import read_toml  # it loads numpy

    return read_toml(name)


def _read(name: str) -> dict[str, Any]:
    stored = {key.replace("-", "_"): value for key, value in _toml(name).items()}
    if unknown := [key for key in stored if key not in (*_NAMES, "paper")]:
        raise InputError(
            f"{name} sets {quoted(unknown[0])}. The options are {listed(['paper', *_NAMES], 30)}."
        )
    if not isinstance(stored.get("paper", False), bool):
        raise InputError(f"{name}: paper must be true or false.")
    return stored

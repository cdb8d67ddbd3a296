"""Drop, add or reweight episodes or single steps, or change the reward or the limits."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_control.cli import method_options, options
from abc_control.common.errors import InputError
from abc_control.common.messages import counted
from abc_control.common.text import show, show_list

if TYPE_CHECKING:
    from abc_control.corpus.dataset import Dataset
    from abc_control.method.model import Model


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file from abc-control fit")
    parser.add_argument("--out", required=True, metavar="MODEL", help="the model file to write")
    group = parser.add_argument_group(
        "edits", "A condition picks the episodes where any row meets it, or just those steps."
    )
    many: dict[str, Any] = {"type": options.names, "action": "extend", "default": []}
    each: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument("--drop", **many, metavar="E,E", help="episodes to take out")
    group.add_argument("--drop-where", **each, metavar="CONDITION", help='such as "age > 90"')
    group.add_argument("--weight", **many, metavar="E=W,E=W", help="how much episodes count")
    group.add_argument("--weight-where", **each, nargs=2, metavar=("CONDITION", "W"))
    group.add_argument("--drop-steps", **many, metavar="E:T,E:T", help="they stay only as history")
    group.add_argument("--drop-steps-where", **each, metavar="CONDITION")
    group.add_argument("--weight-steps", **many, metavar="E:T=W", help="how much steps count")
    group.add_argument("--weight-steps-where", **each, nargs=2, metavar=("CONDITION", "W"))
    group.add_argument("--add", **each, metavar="LOG", help="episodes with the same columns")
    group.add_argument("--reward", **each, metavar="C[=WEIGHT]", help="a new reward, as for fit")
    group.add_argument("--outcome", metavar="C", help="a new outcome, as for fit")
    for name, form in method_options.OPERATING.items():
        group.add_argument(method_options.flag_of(name), **form, help="a new one, as for fit")
    group.add_argument("--no-refit", action="store_true", help="keep the encoder after dropping")
    group.add_argument("--log", help="the model's own log, for columns that the model lacks")
    group = parser.add_argument_group("changed decisions")
    group.add_argument("--check", metavar="LOG", help="compare on this log (default: the model's)")
    group.add_argument(
        "--sample",
        type=int,
        metavar="N",
        help="compare N random steps (default: 1000; with --check, all)",
    )
    group.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from abc_control.controller import Controller
    from abc_control.corpus.dataset import read_like
    from abc_control.editing.conditions import with_rewards
    from abc_control.editing.edits import configured, edited
    from abc_control.evaluation.comparison import SAMPLE, check_sample, compare
    from abc_control.storage.archive import check_model_path

    revalues = bool(arguments.reward) or arguments.outcome is not None
    picks = [
        value for name, value in vars(arguments).items() if name.startswith(("drop", "weight"))
    ]
    operating = method_options.operating(arguments)
    if not (any(picks) or arguments.add or revalues or operating):
        raise InputError(
            "name an edit: --drop, --drop-where, --weight, --add, --reward or the like."
        )
    check_model_path(arguments.out)
    check_sample(arguments.sample)
    loaded = Controller.load(arguments.model)
    model = loaded._model
    data, rewarded = model.search.data, None
    if "harm_limits" in operating:  # those that are not named stay
        operating["harm_limits"] = dict(loaded.config.harm_limits or {}) | operating["harm_limits"]
    if revalues:
        reward = options._reward(arguments.reward)
        rewarded = with_rewards(data, reward, arguments.outcome, arguments.log)
    weights, steps = _weights(data, arguments, ""), _weights(data, arguments, "_steps")
    schema = (rewarded or data).schema
    more = [read_like(log, schema, rewards=data.rewards is not None) for log in arguments.add]
    check = None if arguments.check is None else read_like(arguments.check, schema)

    new = edited(
        configured(model, **operating) if operating else model,
        retrain=bool(operating.keys() - {"fallback"}),
        rewarded=rewarded,
        weights=weights | steps,
        more=more,
        refit=not arguments.no_refit or None,
    )
    sample = arguments.sample or (SAMPLE if check is None else None)
    comparison = compare(model, new, check, sample)
    if Path(arguments.out).exists():
        print(f"note: replacing the model in {arguments.out}", file=sys.stderr)
    loaded._after_edit(new).save(arguments.out)
    n_added = sum(part.n_episodes for part in more)
    summary: dict[str, Any] = {
        "dropped": [name for name, weight in weights.items() if weight == 0],
        "reweighted": {str(name): weight for name, weight in weights.items() if weight},
        "steps": [[*step, weight] for step, weight in steps.items()],
        "added": list(new.search.data.episode_ids[new.search.data.n_episodes - n_added :]),
        "reward": schema.reward,
        "outcome": schema.outcome,
    }
    if arguments.json:
        print(json.dumps(summary | comparison.to_dict()))
    else:
        print(_described(summary, revalues, model, new))
        print(f"Saved      {arguments.out}\n\n{comparison}")


def _weights(data: Dataset, arguments: argparse.Namespace, of: str) -> dict[Any, float]:
    """Each named episode's or step's weight. Dropping wins; two different weights are refused."""
    from abc_control.editing.conditions import episodes_where, steps_where

    def named(text: str) -> list[Any]:
        if not of:
            return [data.episode_ids[data.find_episode(text)]]
        name, _, step = text.rpartition(":")
        if not (name and step.strip().isdecimal()):
            raise InputError(f"{text!r} is not a step. Give its episode and number, as in 12:5.")
        return [(data.episode_ids[data.find_episode(name.strip())], int(step))]

    def meeting(condition: str) -> list[Any]:
        if not (found := (steps_where if of else episodes_where)(data, condition, arguments.log)):
            raise InputError(
                f"no episode meets the condition {condition!r}, so nothing was written."
            )
        return found

    flags = "drop{}", "drop{}_where", "weight{}", "weight{}_where"
    drop, drop_where, listed, where = (getattr(arguments, flag.format(of)) for flag in flags)
    given = []
    for text in listed:
        name, sign, number = text.rpartition("=")
        if not sign:
            raise InputError(f"--weight {text!r} needs an episode and a weight, as in 12=0.5.")
        given.append((named(name.strip()), number))
    given += [(meeting(condition), number) for condition, number in where]
    weights: dict[Any, float] = {}
    for episodes, number in given:
        try:
            weight = float(number)
        except ValueError:
            raise InputError(f"the weight {number!r} is not a number such as 0.5.") from None
        for episode in episodes:
            if episode in weights and weights[episode] != weight:
                raise InputError(
                    f"episode {episode!r} is given the weights {weights[episode]:g} and {weight:g}."
                )
            weights[episode] = weight
    for episodes in (*map(named, drop), *map(meeting, drop_where)):
        weights |= dict.fromkeys(episodes, 0.0)
    return weights


def _described(summary: dict[str, Any], revalued: bool, old: Model, model: Model) -> str:
    data, lines = model.search.data, []
    for key in ("dropped", "reweighted", "added"):
        if names := list(summary[key]):
            lines.append(f"{key.title():<10} {counted(len(names), 'episode')}: {show_list(names)}")
    if steps := summary["steps"]:
        n_dropped = sum(weight == 0 for *_, weight in steps)
        lines.append(f"Steps      {n_dropped:,} dropped, {len(steps) - n_dropped:,} reweighted")
    if revalued:
        lines.append(f"Reward     {show(summary['reward'])}")
        lines += [f"Outcome    {show(summary['outcome'])}"] if summary["outcome"] else []
    size = f"{counted(len(data), 'row')} in {counted(data.n_episodes, 'episode')}"
    name = next((name for name in old.search.encoder.weights if "first" in name), None)
    if name is None:
        seen = "learns nothing"
    elif old.search.encoder.weights[name] is not model.search.encoder.weights.get(name):
        seen = "was fitted again"
    elif summary["dropped"]:
        seen = "has still seen the dropped rows, until a refit"
    else:
        seen = "is unchanged"
    return "\n".join([*lines, f"Model      {size}; the encoder {seen}"])

"""Recommend an action for the last row of each episode of a log."""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from abc_control.cli import options
from abc_control.common.errors import InputError


def register(parser: argparse.ArgumentParser) -> None:
    options.add_decision(parser)
    parser.add_argument(
        "--record", metavar="FILE", help="append the decisions to this audit record"
    )
    parser.add_argument(
        "--at", metavar="TIME", help="for raw events: use what was known then (default: all)"
    )
    parser.add_argument(
        "--capacity",
        action="append",
        metavar="ACTION=SHARE",
        help="at most this share of these decisions may have it; may be repeated",
    )
    options.add_cluster(parser)


def run(arguments: argparse.Namespace) -> None:
    from abc_control.corpus.events.reading import later_steps
    from abc_control.method.decide_all import over_parts, rationed
    from abc_control.storage.model_file import load_model

    if arguments.record is not None and (arguments.scheduler, arguments.workers) != (None, None):
        raise InputError(
            "--record is written by one process. Leave out the cluster, or the record."
        )
    model = load_model(arguments.model)
    log = arguments.log
    if arguments.at is not None:
        log = later_steps(log, model.search.data.schema, arguments.at)
    capacity = options.rates("--capacity", arguments.capacity, "mail=0.2")
    with options.cluster(arguments) as client:
        denied, limits = None, (arguments.epsilon, arguments.quantile)
        if capacity:
            denied = rationed(model, log, capacity, False, limits, client, arguments.forbid)
        settings = options.decision(arguments)
        lines = partial(_lines, settings, denied, arguments.json, arguments.record)
        work = lines if client is None else partial(_listed, lines)
        for part in over_parts(model, log, work, client):
            for line in part:
                print(line)


def _lines(
    settings: dict[str, Any], denied: Any, as_json: bool, record: str | None, model: Any, log: Any
) -> Iterator[str]:
    from abc_control.decision import Decision
    from abc_control.explain.overview import describe_decision
    from abc_control.method.deciding import decide_in

    for position, episode in enumerate(log.episode_ids):
        if log.continued[position]:
            continue
        step = int(log.starts[position + 1] - log.starts[position]) - 1
        full = [log.schema.action.labels[code] for code in (denied or {}).get((episode, step), ())]
        asked = settings | {"forbidden": [*(settings["forbidden"] or ()), *full] or None}
        decision = Decision._of(decide_in(model, log, position, step, **asked))
        if record is not None:
            decision.record(record)  # first, so that no advice goes out unrecorded
        when = {}
        if log.schema.recipe and log.times is not None:  # the user has not seen these steps
            when["time"] = str(log.times[log.starts[position + 1] - 1])
        if as_json:
            scarce = {} if denied is None else {"rationed": bool(full)}
            place = {"episode": episode, "step": step, **when}
            yield json.dumps(place | decision.to_dict() | scarce)
        else:
            yield " for ".join([describe_decision(decision, episode, step, full), *when.values()])


def _listed(lines: Any, *arguments: Any) -> Any:
    return list(lines(*arguments))

"""Join the lines of an audit record into the log that they were decided on."""

import json
from collections import defaultdict, deque
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, warn
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.storage import audit


class Recorded(NamedTuple):
    """A log, and for each decision: its row there, advice, support, time, episode and line.

    Attributes:
        n_earlier: How many decisions of the source came before these.
    """

    log: Dataset
    rows: Ints
    actions: Floats
    supported: Bools
    times: list[str]
    episodes: list[EpisodeId | None]
    lines: Ints
    n_earlier: int


def recorded_log(schema: Schema, path: str | PathLike[str], last: int | None) -> Recorded:
    """A line goes on from the one whose present is its step before, which shows what was done."""
    runs: list[tuple[list[Floats], list[Floats]]] = []
    ending_in: dict[tuple[str, bytes], list[int]] = defaultdict(list)
    decisions: list[tuple[Any, ...]] = []
    lines, unread = enumerate(audit.lines_of(path)), list[int]()
    for position, (number, line) in lines if last is None else deque(lines, last):
        try:
            entry = json.loads(line)
            seen, taken = audit.stored_inputs(schema, entry["inputs"])
            advice, name = entry["decision"], str(entry["episode"])
            facts = schema.action.encode(advice["action"]), bool(advice["supported"])
            when = str(entry["recorded_at"])
        except audit.DAMAGE:
            unread.append(number)
            continue
        if len(seen) > 1 and (before := ending_in.get((name, seen[-2].tobytes()))):
            run = before.pop()
            runs[run][0].append(seen[-1])
            runs[run][1][-1:] = taken[-2:]
        elif len(seen) > 1 and any(
            np.array_equal(runs[run][0][-len(seen) :], seen, equal_nan=True)
            for run in ending_in.get((name, seen[-1].tobytes()), [])[-1:]
        ):
            continue  # asked again, or explained
        else:
            run = len(runs)
            runs.append((list(seen), list(taken)))
        ending_in[name, seen[-1].tobytes()].append(run)
        decisions.append(
            (run, len(runs[run][0]) - 1, *facts, when, entry["episode"], number, position)
        )
    if not decisions:
        raise InputError(f"{path} holds no decision with this model's columns.")
    if unread:
        warn(
            f"{path}: left out {counted(len(unread), 'line')}, first line {unread[0]}: damaged, "
            "or with other columns than this model's."
        )
    log = Dataset._of_episodes(schema, runs)
    owners, steps, advised, supported, times, names, numbers, positions = zip(
        *decisions, strict=True
    )
    rows, advice = log.starts[list(owners)] + steps, (np.array(advised), np.array(supported))
    return Recorded(log, rows, *advice, list(times), list(names), np.array(numbers), positions[0])

"""Keep a record of decisions, one JSON object a line, and make them again from it."""

import json
import math
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.files import check_destination, head_of, private
from abc_control.common.messages import held_warnings, quoted
from abc_control.common.text import plain
from abc_control.common.version import __version__
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.labels import UNSEEN
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.readers import read_history
from abc_control.corpus.readers.formats.encoding import open_text
from abc_control.corpus.schema import Schema
from abc_control.method.deciding import decide_apart
from abc_control.method.deliberation import Deliberation
from abc_control.method.model import Model
from abc_control.method.results import HARMING, LIMITING, ROW_KEYS, History
from abc_control.method.rows import rows_at
from abc_control.solvers.arrays import Floats
from abc_control.storage.fingerprint import fingerprint
from abc_control.storage.migrations import NOT_RECORDED, digest_of, migrate_decision

_VERSION = 3
_KEY = "abc_control_record"
_NEW = "(new label)"
_ROUNDING = 1e-6  # relative; machines differ by far less
_appending = threading.Lock()
DAMAGE = ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError
"""What reading a damaged line raises."""


@dataclass(frozen=True)
class Replayed:
    """One line of a record, made again.

    Attributes:
        line: Its line in the file, from 1.
        episode: Where it was made. None if that was not recorded, or the line is damaged.
        step: Its step there, or None likewise.
        differences: In words; empty if the model and the decision are the same.
    """

    line: int
    episode: EpisodeId | None
    step: int | None
    differences: tuple[str, ...]


def check_record_path(path: str | PathLike[str]) -> None:
    check_destination(path, "a record of decisions in UTF-8", _is_appendable)


def append(decisions: Iterable[Deliberation], path: str | PathLike[str]) -> None:
    check_record_path(path)
    lines = "".join(json.dumps(_entry(decision), allow_nan=False) + "\n" for decision in decisions)
    # One write in append mode, so that several writers' lines do not mingle.
    with open(path, "a+b", buffering=0, opener=private) as file:
        with _appending:  # another thread's line could look cut short
            if lines and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                lines = lines if file.read(1) == b"\n" else "\n" + lines  # after a line cut short
            content = memoryview(lines.encode())
            while content:
                content = content[file.write(content) :]
        os.fsync(file.fileno())


def is_record(path: str | PathLike[str]) -> bool:
    return Path(path).is_file() and _KEY.encode() in head_of(path).replace(b"\0", b"")


def replay(model: Model, path: str | PathLike[str]) -> Iterator[Replayed]:
    return (_replayed(model, number, line) for number, line in lines_of(path))


def lines_of(path: str | PathLike[str]) -> Iterator[tuple[int, str]]:
    """Those that hold anything, with their numbers."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115 (closed with its text wrapper)
    except OSError as error:
        raise InputError(f"cannot read the record {path}: {error.strerror}.") from None
    with file:
        if not is_record(path):
            raise InputError(f"{path} is not a record of decisions. Make one with --record.")
        with open_text(file, str(path)) as text:
            for number, line in enumerate(text, start=1):
                if line.strip(" \t\r\n\x1a\ufeff"):
                    yield number, line.strip("\r\n\x1a\ufeff")


def _is_appendable(head: bytes) -> bool:
    opening = json.dumps({_KEY: _VERSION}).encode()
    stubs = all(opening.startswith(line) for line in head.replace(b"\0", b"").split())
    return stubs or (_KEY.encode() in head and b"{" in head[:64])


def _entry(decision: Deliberation) -> dict[str, Any]:
    search, present = decision._model.search, decision._history.row
    schema = search.data.schema
    # At least the step before, which shows what was really done.
    recent, taken, _ = decision._history.across_outages(max(search.look_back, 2))
    if search.constraints is None:  # nothing reads what came before an outage
        recent, taken = recent[-decision._history.step - 1 :], taken[-decision._history.step - 1 :]
    feasible = decision._batch.proposal.feasible
    offered = None if feasible is None or feasible.offered is None else feasible.offered[0]
    return {
        _KEY: _VERSION,
        "recorded_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": __version__,
        "model": fingerprint(decision._model),
        "episode": present.episode if present else None,
        "step": decision._history.step,
        "inputs": {
            "observations": [plain(schema.observation(row)) for row in recent],
            "actions": [_written(schema.action, action) for action in taken[:-1]],
            "forbidden": [_written(schema.action, action) for action in decision._forbidden],
            "epsilon": plain(decision.epsilon),
            "quantile": decision.quantile,
            "left_out": decision.left_out,
            "fallback": None if offered is None else _written(schema.action, offered),
        },
        "decision": _outcome(decision),
    }


def _written(space: ActionSpace, stored: Floats) -> Any:
    return _NEW if space.unseen(stored) else plain(space.decode(stored))


def _outcome(decision: Deliberation) -> dict[str, Any]:
    """A case lists its nearest rows, and a digest that tells whether all its rows are the same."""
    whole = decision.to_dict()
    shared = "action", "supported", "value", "score", "residual"
    findings = "usual_action", "advantage", "clear", "unfamiliar", "unlike", "logged"
    own = *findings, "probabilities", "cases", *LIMITING, *HARMING
    for listed, case in zip(whole["cases"], decision.cases, strict=True):
        del listed["ranges"]
        listed["rows"] = [{key: getattr(row, key) for key in ROW_KEYS} for row in case.nearest]
        rows = rows_at(case._data, case._indices)
        listed["members"] = digest_of([[row.episode, row.step] for row in rows])
    kept = {name: whole[name] for name in (*shared, *own)}
    return kept | {"candidates": [{name: c[name] for name in shared} for c in whole["candidates"]]}


def _replayed(model: Model, number: int, line: str) -> Replayed:
    episode = step = None
    try:
        entry = json.loads(line)
        if entry[_KEY] not in range(1, _VERSION + 1):
            raise InputError(f"it has format {quoted(entry[_KEY])}; upgrade abc-control")
        if not isinstance(entry["step"], int) or not isinstance(entry["episode"], int | str | None):
            raise InputError("its episode or step is damaged")
        migrate_decision(entry[_KEY], entry["decision"])
        episode, step = entry["episode"], entry["step"]
        now = _outcome(_decide_again(model, entry["inputs"], step))
        differences = list(_differences(entry["decision"], now))
        if entry["model"] != fingerprint(model):
            effect = "" if differences else ", though this one decides the same"
            differences.insert(0, f"it was made by another model, {entry['model'][:16]}{effect}")
    except InputError as error:
        differences = [f"it cannot be made again: {str(error).rstrip('.')}"]
    except DAMAGE:
        differences = ["the line is damaged or cut short"]
    return Replayed(number, episode, step, tuple(differences))


def stored_inputs(schema: Schema, inputs: dict[str, Any]) -> tuple[Floats, Floats]:
    """A line's observations and actions, as ``read_history`` gives them."""
    space, earlier = schema.action, list(inputs["actions"])
    new = [action == _NEW and _NEW not in (space.labels or ()) for action in earlier]
    known = [None if flag else action for action, flag in zip(earlier, new, strict=True)]
    with held_warnings():  # the decision itself names new labels
        observations, actions = read_history(inputs["observations"], known, schema)
    actions[:-1][np.array(new, bool)] = UNSEEN
    return observations, actions


def _decide_again(model: Model, inputs: dict[str, Any], step: int) -> Deliberation:
    data, space = model.search.data, model.search.data.schema.action
    observations, actions = stored_inputs(data.schema, inputs)
    banned = np.reshape([space.encode(a) for a in inputs["forbidden"]], (-1, space.width))

    def forbidden(action: Any) -> bool:
        """A proposed action is computed, so another machine may round it differently."""
        near = np.isclose(banned, space.encode(action), rtol=1e-11, atol=0)
        return bool(near.all(axis=1).any())

    epsilon, quantile, left_out = inputs["epsilon"], inputs["quantile"], inputs["left_out"]
    own = max(len(observations) - step - 1, 0)  # rows beyond its steps came before an outage
    before = observations[:own], actions[:own]
    history = History(step, observations[own:], actions[own:], None, before)
    position = data.episode_ids.index(left_out) if left_out in data.episode_ids else None
    epsilon = math.inf if epsilon is None and quantile is None else epsilon
    options = {"epsilon": epsilon, "quantile": quantile, "fallback": inputs.get("fallback")}
    return decide_apart(model, history, position, forbidden=forbidden, **options)


def _differences(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for name, value in now.items():
        if name == "cases" and not _same(_cited(then[name]), _cited(value)):
            yield "it cites other rows"
        elif name in ("cases", "candidates") and not _same(then[name], value):
            yield f"its {name} differ in their details"
        elif not _same(then[name], value):
            yield f"{name} was {_brief(then[name])} and is now {_brief(value)}"


def _cited(cases: list[dict[str, Any]]) -> list[Any]:
    return [case["members"] for case in cases]


def _brief(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else quoted(value)


def _same(then: Any, now: Any) -> bool:
    """Equal JSON, up to the rounding of fractions."""
    if then is NOT_RECORDED:
        return True
    if isinstance(now, dict):
        keyed = isinstance(then, dict) and then.keys() == now.keys()
        return keyed and all(_same(then[key], part) for key, part in now.items())
    if isinstance(now, list):
        return isinstance(then, list) and len(then) == len(now) and all(map(_same, then, now))
    if isinstance(now, float) and isinstance(then, int | float):
        return math.isclose(then, now, rel_tol=_ROUNDING, abs_tol=1e-12)
    return bool(then == now)

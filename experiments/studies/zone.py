"""A heated room: the controller against the loop behind its log, and what ``monitor`` notices."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.messages import held_warnings
from abc_control.corpus.action_limits import Limits
from abc_control.corpus.dataset import Dataset
from abc_control.evaluation.monitoring.sources import decisions_in
from abc_control.evaluation.monitoring.surprises import Expectations
from abc_control.evaluation.monitoring.watching import watch
from abc_control.experiments import zone
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import Trial
from abc_control.method.acting import batch_of
from abc_control.method.model import Model
from abc_control.method.rollouts import Histories

LIMITS = Limits(low=0, high=100, min_hold=2)
"""Those of docs/operating.md. They were chosen on logs 50 to 56, in other rooms."""
_FIRST_ROOM, _WARM_UP, _BEFORE, _AFTER = 1000, 72, 3 * zone.DAY, 200
_UNCHANGED = "Nothing changed"
_COLDER, _COLD_CLIMATE = "Without limits or loop, 12 K colder", -8.0
_MODES = "Shadow", "Closed loop"


class _Room:
    """One run. From step ``onset`` it has a fault."""

    def __init__(self, seed: int, fault: str = _UNCHANGED, onset: int = 0, sd: Any = None) -> None:
        self.zone, self.rows, self.earned = zone.Zone(seed), list[zone.Row](), 0.0
        self.rule, self._fault, self._onset, self._sd = zone.operated(seed), fault, onset, sd
        zone.run(self.zone, zone.Loop(), _WARM_UP, self.rows)

    def observe(self) -> None:
        self.rows.append(self.zone.observe())
        if len(self.rows) > _WARM_UP + self._onset and self._fault != _UNCHANGED:
            FAULTS[self._fault](self)

    def act(self, valve: float) -> None:
        self.rows[-1]["valve"] = valve
        self.earned += self.zone.step(valve)

    def shift(self, name: str) -> None:
        self.rows[-1][name] += self._sd[name]

    def freeze(self) -> None:
        self.rows[-1]["temp"] = self.rows[-2]["temp"]

    def convert(self) -> None:
        self.rows[-1]["outdoor"] = 1.8 * self.rows[-1]["outdoor"] + 32

    def scale(self, factor: float) -> None:
        self.zone.gain = factor * zone.GAIN


FAULTS: dict[str, Callable[[_Room], None]] = {
    "Room sensor offset by 1 sd": partial(_Room.shift, name="temp"),
    "Outdoor sensor offset by 1 sd": partial(_Room.shift, name="outdoor"),
    "Room sensor frozen": _Room.freeze,
    "Outdoor in °F": _Room.convert,
    "Gain down a third": partial(_Room.scale, factor=2 / 3),
    "Gain up a third": partial(_Room.scale, factor=4 / 3),
}


def run(out: Path, quick: bool) -> None:
    study = Study("zone", out, quick)
    n_days, n_rooms, n_steps = (8, 1, 20) if quick else (120, 10, 7 * zone.DAY)
    options: dict[str, dict[str, Any]] = {"The how-to": {"limits": LIMITS}}
    options |= {} if quick else {"Without its limits": {}}
    log = partial(_log, n_days)
    trials = {
        title: [Trial(study, f"zone-{i}", seed, log, **settings) for seed in study.seeds]
        for i, (title, settings) in enumerate(options.items())
    }
    control = {"The PI loop": [study.cell(["loop"], _control, None, n_rooms, n_steps, False)]}
    for title, some in trials.items():
        for offers in (True, False)[: 1 + (title == "The how-to")]:
            sizes, name = (n_rooms, n_steps, offers), title if offers else "Without its fallback"
            control[name] = [one.cell(name, _control, one, *sizes) for one in some]
    control[_COLDER] = [
        one.cell("colder", _in_the_cold, one, n_rooms, n_steps) for one in [*trials.values()][-1]
    ]
    measures = {
        "error": "Mean error, K",
        "worst": "In the worst room",
        "travel": "Valve travel, % a step",
    }
    rows = [
        [t, *(spread((c[m] for c in cells), 2) for m in measures)] for t, cells in control.items()
    ]
    study.table("Control", ["", *measures.values()], rows)

    alarms: dict[str, dict[str, list[Any]]] = {}
    for trial in next(iter(trials.values())):
        expectations = cache(partial(lambda one: Expectations(one.model), trial))
        for fault in (_UNCHANGED, *FAULTS)[: 2 if quick else None]:
            n_runs = 1 if quick else 34 if fault == _UNCHANGED else 10
            for mode, onset in ((m, o) for m in _MODES for o in (_BEFORE, 0)):
                if onset or fault != _UNCHANGED:
                    title = mode + ", from the start" * (not onset)
                    given = trial, expectations, fault, mode, onset, n_runs
                    found = trial.cell(f"{fault}-{title}", _delays, *given)
                    alarms.setdefault(fault, {}).setdefault(title, []).extend(found)
    titles = [*_MODES, *(f"{mode}, from the start" for mode in _MODES)]
    rows = [[f, *(_noticed(f, runs.get(title)) for title in titles)] for f, runs in alarms.items()]
    study.table("Runs with an alarm (median steps to it)", ["", *titles], rows)
    rows = [
        [f, *(_named(f, runs.get(t)) for t in titles)] for f, runs in alarms.items() if f in FAULTS
    ]
    study.table("Alarms that name the faulty reading first", ["", *titles], rows)
    study.finish({"control": control, "alarms": alarms})


def _log(n_days: int, seed: int) -> Dataset:
    with held_warnings():
        return Dataset.read(zone.history(n_days, seed), **zone.READING)


def _play(rooms: list[_Room], model: Model | None, n_steps: int, offers: bool = True) -> None:
    """Under each room's own rule; or under the model, which ``offers`` lets fall back on that."""
    for step in range(_WARM_UP, _WARM_UP + n_steps):
        for room in rooms:
            room.observe()
        valves = [room.rule(room.rows) for room in rooms]
        if model is not None:
            names = [*(feature.name for feature in model.search.data.schema.features), "valve"]
            recent = [room.rows[-max(model.search.look_back, 2) :] for room in rooms]
            cells = np.array([[[row.get(n, np.nan) for n in names] for row in r] for r in recent])
            unpaid = np.zeros(cells.shape[:2]), np.zeros(len(rooms))
            seen = Histories(step, np.arange(len(rooms)), cells[..., :-1], cells[..., -1:], *unpaid)
            batch = batch_of(model, seen, np.array(valves)[:, None] if offers else None)
            valves = batch.choose().actions[:, 0].tolist()
        for room, valve in zip(rooms, valves, strict=True):
            room.act(valve)


def _control(trial: Trial | None, n_rooms: int, n_steps: int, offers: bool) -> dict[str, Any]:
    """The loop runs without its operators' overrides, which only hurt it."""
    rooms = [_Room(_FIRST_ROOM + i) for i in range(n_rooms)]
    return _errors(rooms, trial.model if trial else None, n_steps, offers)


def _in_the_cold(trial: Trial, n_rooms: int, n_steps: int) -> dict[str, Any]:
    return colder(trial.model, n_rooms, n_steps)


def colder(model: Model, n_rooms: int, n_steps: int) -> dict[str, Any]:
    """With the default fallback, after a cold snap that takes the weather outside the log."""
    rooms = [_Room(_FIRST_ROOM + i) for i in range(n_rooms)]
    for room in rooms:
        room.zone.climate = _COLD_CLIMATE
    return _errors(rooms, model, n_steps, offers=False)


def _errors(rooms: list[_Room], model: Model | None, n_steps: int, offers: bool) -> dict[str, Any]:
    for room in rooms:
        room.rule = zone.Loop()
    _play(rooms, model, n_steps, offers)
    valves = [[row["valve"] for row in room.rows[_WARM_UP:]] for room in rooms]
    errors = [-room.earned / n_steps for room in rooms]
    return {
        "error": np.mean(errors),
        "worst": max(errors),
        "travel": np.abs(np.diff(valves)).mean(),
    }


def _delays(
    trial: Trial,
    expectations: Callable[[], Expectations],
    fault: str,
    mode: str,
    onset: int,
    n: int,
) -> list[tuple[int, str] | None]:
    """For each run, the steps from the onset to its first alarm, and the subject named first.

    A false alarm comes before the onset.
    """
    model, first = trial.model, _FIRST_ROOM + 100 * (trial.seed + 1)
    names = [feature.name for feature in model.search.data.schema.features]
    sd = dict(zip(names, model.search.encoder.scaler.scale, strict=True))
    rooms, found = [_Room(first + i, fault, onset, sd) for i in range(n)], list[Any]()
    for room in rooms if mode == _MODES[1] else ():
        room.rule = zone.Loop()
    _play(rooms, model if mode == _MODES[1] else None, onset + _AFTER)
    for room in rooms:
        with held_warnings():
            decisions = decisions_in(model, pd.DataFrame(room.rows[_WARM_UP:]), None, False)
        alarms = watch(model, decisions, expectations()).alarms
        found.append((min(a.first for a in alarms) - onset, alarms[0].subject) if alarms else None)
    return found


def _noticed(fault: str, delays: list[Any] | None) -> str:
    """The row before an onset already holds the step into it."""
    if delays is None:
        return "–"
    raised = [found[0] for found in delays if found is not None]
    timely = [max(delay, 0) for delay in raised if delay >= -1]
    if fault == _UNCHANGED or not timely:
        return f"{len(raised if fault == _UNCHANGED else timely)} of {len(delays)}"
    return f"{len(timely)} of {len(delays)} ({np.median(timely):.0f})"


def _named(fault: str, found: list[Any] | None) -> str:
    faulty = "outdoor" if fault.startswith("Outdoor") else "temp"
    subjects = [one[1] for one in found or () if one is not None]
    return f"{subjects.count(faulty)} of {len(subjects)}"

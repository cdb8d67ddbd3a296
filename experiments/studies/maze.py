"""Join halves of routes that no episode joined, and move the route by editing the corpus."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.editing import edits
from abc_control.experiments import comparison, maze
from abc_control.experiments.catalogue import maze_task
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import Trial
from abc_control.method.acting import actor_of, batch_of
from abc_control.method.model import Model
from abc_control.method.rollouts import Histories
from abc_control.solvers.arrays import Floats

_MIDDLE = 1, 3  # the behaviours that use the middle opening
_WEIGHTS = 1.0, 0.1, 0.01, 0.001


def run(out: Path, quick: bool) -> None:
    study = Study("maze", out, quick)
    task = maze_task(2000, 2) if quick else maze_task()
    results = comparison.compare(study, task)
    rows = [
        [
            name,
            spread(comparison.column(results, name), 1),
            spread(
                (100 * x for x in comparison.column(results, name, "terminated") if x is not None),
                0,
            ),
            spread(comparison.column(results, name, "steps"), 1),
        ]
        for name in results["methods"]
        if name != comparison.LOG  # no logged episode makes this journey
    ]
    study.table("From (0, 0) to (16, 0)", ["", "Return", "Arrived, %", "Steps"], rows)

    trials = comparison.trials_of(study, task)
    mixes = [trial.cell("mixes", _mixes, trial, task) for trial in trials]
    header = ["The middle route's episodes", "Middle opening, %", "Top opening, %", "Arrived, %"]
    rows = [
        [
            name,
            *(spread((mix[name][key] for mix in mixes), 0) for key in ("middle", "top", "arrived")),
        ]
        for name in mixes[0]
    ]
    study.table("The route after an edit, without retraining", header, rows)
    support = trials[0].cell("support", _support, trials[0].model, task)
    _draw_support(study, trials[0], support)
    study.finish({"maze": results, "mixes": mixes, "support": support})


def _mixes(trial: Trial, task: Task) -> dict[str, Any]:
    model, data = trial.model, trial.data
    middle = np.isin(maze.behaviours(data), _MIDDLE)
    episodes = np.flatnonzero(middle).tolist()
    routes = {
        f"weight {weight:g}": _routes(
            edits.reweighted(model, dict.fromkeys(episodes, weight), False), task
        )
        for weight in _WEIGHTS
    }
    lacking = edits.without(model, episodes, False)
    restored = edits.extended(lacking, keep_episodes(data, middle), False)
    return routes | {"dropped": _routes(lacking, task), "added back": _routes(restored, task)}


def _routes(model: Model, task: Task) -> dict[str, Any]:
    runs = task.roll_out(actor_of(model), model.search.data.schema)
    heights = np.array([_last_crossing(path) for path in runs.observations])
    divide = np.mean(maze.OPENINGS)
    return {
        "middle": 100 * np.mean(heights < divide),
        "top": 100 * np.mean(heights > divide),
        "arrived": 100 * runs.terminated.mean(),
    }


def _last_crossing(path: Floats) -> float:
    heights = [maze.crossing(*move) for move in pairwise(path)]
    return next((height for height in reversed(heights) if height is not None), np.nan)


def _support(model: Model, task: Task) -> dict[str, Any]:
    """One run's path, and each step's weight on the cases of each behaviour."""
    search, shares = model.search, []
    sources = maze.behaviours(search.data)[search.data.episodes]
    sums = [search.cases.running_sums(1.0 * (sources == b)) for b in range(len(maze.BEHAVIOURS))]

    def actor(histories: Histories) -> Floats:
        batch = batch_of(model, histories)
        choices, weighed = batch.choose(), batch.weighed
        shares.append(
            [search.cases.blend(weighed.hull, weighed.skip, s)[choices.options[0]] for s in sums]
        )
        return choices.actions

    path = task.roll_out(actor, search.data.schema, 1).observations[0]
    return {"path": path, "shares": shares}


def _draw_support(study: Study, trial: Trial, support: dict[str, Any]) -> None:
    path, shares = np.array(support["path"]), np.array(support["shares"])
    figure = study.figure(10, 4.2)
    room, bars = figure.subplots(1, 2, width_ratios=[1, 1.4])
    _draw_room(room, trial.data)
    room.set_title("Each step, by the behaviour with most weight", fontsize="medium")
    room.plot(*path.T, color="black", linewidth=0.7)
    for b, (marker, hatch) in enumerate(zip("os^D", ("", "//", "..", "xx"), strict=True)):
        label = "{} → {}".format(*(tuple(map(int, end)) for end in maze.BEHAVIOURS[b]))
        room.plot(*path[:-1][shares.argmax(axis=1) == b].T, marker, color=f"C{b}")
        below = shares[:, :b].sum(axis=1)
        bars.bar(
            range(len(shares)), shares[:, b], 0.9, below, color=f"C{b}", hatch=hatch, label=label
        )
    bars.set(xlabel="step", ylabel="weight of the supporting cases", ylim=(0, 1))
    bars.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside right upper", title="Logged behaviour")
    study.save(figure, "support")


def _draw_room(axes: Any, log: Dataset) -> None:
    axes.plot(*log.observations[:: len(log) // 3000 + 1].T, ".", color="0.85", markersize=2)
    for ends in np.reshape([0.0, *np.ravel(maze.OPENINGS)[:-1]], (-1, 2)):
        axes.plot([maze.WALL] * 2, ends, color="black", linewidth=3, solid_capstyle="butt")
    axes.plot(*maze.GOAL, "*", color="black", markersize=12)
    limits = -0.5, maze.SIZE + 0.5
    axes.set(xlim=limits, ylim=limits, aspect="equal", xticks=[0, 8, 16], yticks=[0, 8, 16])

"""The threshold against the number of candidates, and against a hazard that the log never met."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.experiments.catalogue import hazard_task, maze_task, pendulum_task
from abc_control.experiments.comparison import trials_of
from abc_control.experiments.maze_plots import draw_paths, draw_room
from abc_control.experiments.study import Study, spread
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import Trial
from abc_control.method.acting import actor_of
from abc_control.method.model import Model

# "Threshold alone" takes away the other safeguards at decision time, as the paper has none.
_MODES: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "Threshold alone": {"candidates": "uniform", "residual_penalty": 0.0, "action_width": 0.0}
    | {"usual_practice": False},
}
_QUANTILES = 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0
_COUNTS = 4, 8, 16, 32, 64
_MULTIPLES = 0.5, 1.0, 4.0, 16.0, np.inf  # of the calibrated epsilon
_N_DRAWN = 10


def run(out: Path, quick: bool) -> None:
    study = Study("epsilon", out, quick)
    quantiles, counts = (_QUANTILES[-2:], _COUNTS[:2]) if quick else (_QUANTILES, _COUNTS)
    tasks = {
        "Pendulum": pendulum_task(1000, 1) if quick else pendulum_task(100_000, 8),
        "Maze": maze_task(2000, 2) if quick else maze_task(n_episodes=20),
    }
    grids = {
        f"{title}, {mode.lower()}": [
            trial.cell(f"grid {mode}", _grid, trial, task, mode, quantiles, counts)
            for trial in trials_of(study, task)
        ]
        for title, task in tasks.items()
        for mode in _MODES
    }
    returns = {title: np.array([g["returns"] for g in seeds]) for title, seeds in grids.items()}
    _draw_grids(study, returns, quantiles, counts)
    across, down = np.meshgrid(counts, quantiles)
    groupings = {"Their product": across * down, "Threshold": down, "Candidates": across}
    explained = {
        title: {name: [explained_by(one, by) for one in seeds] for name, by in groupings.items()}
        for title, seeds in returns.items()
    }
    rows = [
        [title, *(spread(x, 2) for x in shares.values())] for title, shares in explained.items()
    ]
    study.table("Share of the grid's variance explained (adjusted R²)", ["", *groupings], rows)

    figure, log = study.figure(2.6 * len(quantiles), 5.6), tasks["Maze"].generate(0)
    for row, mode in zip(figure.subplots(2, len(quantiles)), _MODES, strict=True):
        drawn = grids[f"Maze, {mode.lower()}"][0]["paths"]
        for axes, quantile, paths in zip(row, quantiles, drawn, strict=True):
            draw_room(axes, f"{mode}, quantile {quantile:.2g}", log)
            draw_paths(axes, paths)
    study.save(figure, "paths")
    grid = {"quantiles": quantiles, "counts": counts, "returns": returns, "explained": explained}
    study.finish(grid | {"hazard": _hazard(study)})


def _deciding_with(model: Model, **settings: Any) -> Model:
    """The same cases and values, under other options."""
    search = replace(model.search, config=replace(model.search.config, **settings))
    return replace(model, search=search)


def _grid(
    trial: Trial, task: Task, mode: str, quantiles: tuple[float, ...], counts: tuple[int, ...]
) -> dict[str, Any]:
    """Mean returns, quantiles by counts, and each quantile's paths with the most candidates."""
    returns, paths = np.empty((len(quantiles), len(counts))), []
    for i, quantile in enumerate(quantiles):
        for j, count in enumerate(counts):
            model = _deciding_with(trial.dynamics, n_candidates=count, **_MODES[mode])
            runs = task.roll_out(actor_of(model, quantile=quantile), model.search.data.schema)
            returns[i, j] = runs.returns().mean()
        paths.append([path[:, :2].round(2) for path in runs.observations[:_N_DRAWN]])
    return {"returns": returns, "paths": paths}


def explained_by(values: np.ndarray, groups: np.ndarray) -> float:
    """The R² of each group's mean, adjusted so that having more groups is no advantage."""
    values, labels = values.ravel(), np.unique(groups.ravel(), return_inverse=True)[1]
    means = np.bincount(labels, values) / np.bincount(labels)
    within = np.sum((values - means[labels]) ** 2) / (len(values) - len(means))
    return float(1 - within / values.var(ddof=1)) if values.var() else 0.0


def _draw_grids(
    study: Study, returns: dict[str, Any], quantiles: tuple[float, ...], counts: tuple[int, ...]
) -> None:
    figure = study.figure(9, 7.5)
    for axes, (title, seeds) in zip(figure.subplots(2, 2).flat, returns.items(), strict=True):
        task = title.split(",")[0]
        alike = np.array([r.mean(axis=0) for name, r in returns.items() if name.startswith(task)])
        means, low, high = seeds.mean(axis=0), alike.min(), alike.max()
        axes.imshow(means, cmap="viridis", origin="lower", vmin=low, vmax=high, aspect="auto")
        for (i, j), mean in np.ndenumerate(means):
            colour = "black" if mean > (low + high) / 2 else "white"
            text = spread([mean], 0 if abs(mean) >= 100 else 1)
            axes.text(j, i, text, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(counts)), map(str, counts))
        axes.set_yticks(range(len(quantiles)), [f"{q:.2g}" for q in quantiles])
        axes.set(title=f"{title}: return", xlabel="candidates", ylabel="quantile kept")
    study.save(figure, "grids")


def _hazard(study: Study) -> dict[str, Any]:
    task = hazard_task(2000, 2) if study.quick else hazard_task(n_episodes=50)
    trials = trials_of(study, task)

    def walk(trial: Trial, mode: str, multiple: float) -> dict[str, Any]:
        model = trial.refitted(epsilon=multiple * trial.dynamics.epsilon, **_MODES[mode])
        runs = task.roll_out(actor_of(model), model.search.data.schema)
        last = np.array([rewards[-1] for rewards in runs.rewards])
        return {
            "fell": 100 * np.mean(last < -1),
            "arrived": 100 * np.mean(last > 1),
            "paths": [path.round(2) for path in runs.observations[:_N_DRAWN]],
        }

    multiples = _MULTIPLES[1::3] if study.quick else _MULTIPLES
    figure, results, rows = study.figure(2.6 * len(multiples), 5.6), {}, []
    for row, mode in zip(figure.subplots(2, len(multiples)), _MODES, strict=True):
        for axes, multiple in zip(row, multiples, strict=True):
            name = f"{mode}, {'no limit' if multiple == np.inf else f'{multiple:g} × epsilon'}"
            results[name] = cells = [t.cell(name, walk, t, mode, multiple) for t in trials]
            rows.append([name, *(spread((c[k] for c in cells), 0) for k in ("fell", "arrived"))])
            draw_room(axes, name, trials[0].data, hazard=True)
            draw_paths(axes, cells[0]["paths"])
    study.save(figure, "hazard")
    study.table("A pit that the log never shows", ["", "Fell in, %", "Arrived, %"], rows)
    return results

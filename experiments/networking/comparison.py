"""What the streaming and congestion studies share: their controllers, tables and figure."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import torch

from abc_control.common.files import atomic_write
from abc_control.common.text import show
from abc_control.controller import Controller
from abc_control.experiments.networking import neural
from abc_control.experiments.networking.assessment import KINDS, PREDICTORS, Assessment
from abc_control.experiments.networking.trace_env import TraceEnv
from abc_control.experiments.study import Study, spread

CONTROLLERS = "ours", "neural"
Measured = dict[str, dict[str, list[dict[str, Any]]]]
"""By controller, by predictor, one measurement for each seed."""


@dataclass(frozen=True, eq=False)
class Contestants:
    """The two controllers of each seed, trained once and kept in the study's folder."""

    study: Study
    env: TraceEnv
    fit_ours: Callable[[int], Controller]
    neural_features: Sequence[str]
    neural_steps: int

    def get(self, name: str, seed: int) -> Any:
        return self._ours(seed) if name == "ours" else self._neural(seed)

    def _ours(self, seed: int) -> Controller:
        path = self.study.path("models", ("ours", seed), ".abc")
        if not path.exists():
            self.fit_ours(seed).save(path)
        return Controller.load(path)

    def _neural(self, seed: int) -> torch.nn.Module:
        path = self.study.path("models", ("neural", seed), ".npz")
        if not path.exists():
            trained = neural.train(self.env, self.neural_features, self.neural_steps, seed)
            content, arrays = io.BytesIO(), trained.state_dict()
            np.savez(content, **{key: value.numpy() for key, value in arrays.items()})
            with atomic_write(path) as file:
                file.write(content.getvalue())
        network = neural.untrained(self.env, self.neural_features)
        with np.load(path) as saved:
            network.load_state_dict({key: torch.tensor(saved[key]) for key in saved})
        return network


def measure(
    study: Study, assess: Callable[[str, int], Assessment], n_seeds: Mapping[str, int]
) -> Measured:
    """Judge each predictor of each controller. An assessment is made only if a cell needs it."""
    measured: Measured = {controller: {} for controller in CONTROLLERS}
    assessment = lru_cache(1)(assess)

    def compute(controller: str, seed: int, name: str) -> dict[str, Any]:
        return assessment(controller, seed).measure(name)

    for controller, by_name in measured.items():
        for seed, name in product(study.seeds[: n_seeds[controller]], PREDICTORS):
            if controller == "ours" or PREDICTORS[name]["predictor"] != "cases":
                key = controller, seed, name
                by_name.setdefault(name, []).append(study.cell(key, compute, *key))
    return measured


def report(study: Study, measured: Measured, components: Sequence[str], hard: str) -> None:
    """Add the tables and save the figure. ``hard`` names the traces that are also given apart."""
    rows = [(c, name, runs) for c, by_name in measured.items() for name, runs in by_name.items()]
    header = ["Controller", "Predictor", *(f"{c}, {kind}" for kind in KINDS for c in components)]

    def by_component(title: str, cell: Callable[[list[dict[str, Any]], int], str]) -> None:
        cells = (
            [cell([run[kind] for run in runs], j) for kind in KINDS for j in range(len(components))]
            for _, _, runs in rows
        )
        study.table(
            title, header, ([*row[:2], *more] for row, more in zip(rows, cells, strict=True))
        )

    by_component("Squared error", lambda runs, j: _figures([r["error"][j] for r in runs]))
    by_component(
        f"Squared error on {hard}", lambda runs, j: _figures([r["error_hard"][j] for r in runs])
    )
    by_component(
        "90% intervals: percent covered (mean width)",
        lambda runs, j: (
            f"{spread([100 * r['coverage'][j] for r in runs])} "
            f"({show(np.mean([r['width'][j] for r in runs]), 3)})"
        ),
    )
    study.table(
        "CPU milliseconds for one forecast",
        ["Controller", "Predictor", "In a batch", "Alone", "Whole call"],
        (
            [c, name, _figures([run["chosen"]["batch_ms"] for run in runs])]
            + [_figures([run[key] for run in runs]) for key in ("alone_ms", "call_ms")]
            for c, name, runs in rows
        ),
    )
    for controller, by_name in measured.items():
        for level, trigger in (("raised", "the mean"), ("possible", "the interval")):
            _event_table(study, f"Alerts for {controller}, when {trigger} crosses", by_name, level)
    _plot(study, measured, components)


def _event_table(
    study: Study, title: str, by_name: dict[str, list[dict[str, Any]]], level: str
) -> None:
    """Pooled over the seeds, since one seed may have no events."""
    first, rows = next(iter(by_name.values())), []
    for rule in first[0]["chosen"]["events"]:
        for kind in KINDS:
            n, events = (
                sum(run[kind]["n"] for run in first),
                [r[kind]["events"][rule] for r in first],
            )
            n_events = sum(event["events"] for event in events)
            row = [
                rule,
                show(np.mean([e["threshold"] for e in events]), 3),
                kind,
                f"{n_events} of {n}",
            ]
            for runs in by_name.values():
                hits, false = np.sum([run[kind]["events"][rule][level] for run in runs], axis=0)
                row.append(f"{_percent(hits, n_events)} / {_percent(false, n - n_events)}")
            rows.append(row)
    header = ["Event", "Unscaled", "Action", "Events", *by_name]
    study.table(f"{title}: percent recalled / percent of non-events flagged", header, rows)


def _percent(count: int, total: int) -> str:
    return f"{100 * count / total:.1f}" if total else "–"


def _figures(values: list[float]) -> str:
    """Mean and spread, to three digits of the mean."""
    return spread(values, int(np.clip(2 - np.floor(np.log10(np.mean(values) or 1)), 0, 5)))


def _plot(study: Study, measured: Measured, components: Sequence[str]) -> None:
    from matplotlib.ticker import LogLocator

    figure = study.figure(11, 6)
    ratios = [len(by_name) for by_name in measured.values()]
    grid = figure.subplots(2, len(components), sharey="row", sharex="col", height_ratios=ratios)
    for axes, (controller, by_name) in zip(grid, measured.items(), strict=True):
        for j, axis in enumerate(axes):
            for kind, shift, marker in zip(KINDS, (-0.15, 0.15), "ox", strict=True):
                errors = np.array(
                    [[r[kind]["error"][j] for r in runs] for runs in by_name.values()]
                )
                places = np.repeat(np.arange(len(errors)) + shift, errors.shape[1])
                axis.plot(errors.ravel(), places, marker, label=f"{kind} actions", alpha=0.8)
            axis.set(xscale="log", title=f"{components[j]}, {controller}")
            axis.set_yticks(range(len(by_name)), list(by_name))
            axis.set_ylim(len(by_name) - 0.5, -0.5)
            axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.xaxis.set_major_formatter("{x:g}")
            axis.tick_params(which="minor", labelbottom=False)
            axis.tick_params(axis="x", labelsize=8)
            axis.grid(alpha=0.3, which="both")
    figure.supxlabel("Mean squared error of the return; one mark for each seed", fontsize=11)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    study.save(figure, "errors")

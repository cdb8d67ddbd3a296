"""From the paper's method to the defaults, one departure at a time, on the mixed pendulum."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from abc_control.beliefs.dynamics.model import fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.config import Config
from abc_control.experiments import comparison
from abc_control.experiments.catalogue import pendulum_task
from abc_control.experiments.study import Study
from abc_control.experiments.tasks import Task
from abc_control.experiments.trial import OURS, Trial
from abc_control.method.acting import actor_of
from abc_control.selection.fitting import fit_model

_N_STEPS, _N_STARTS = 10_000, 50
DEPARTURES = {
    "The paper's preset": (),
    "+ heads that predict the next step": ("heads",),
    "+ a plain network, and a chosen history": ("encoder", "history"),
    "+ 16 candidates from like histories": ("candidates", "n_candidates"),
    "+ a calibrated epsilon": ("quantile",),
    "+ values that the corpus backs up": ("values",),
    "+ penalties": ("residual_penalty", "evidence_penalty", "action_width", "pool_radius"),
    "+ distance in the residual": ("distance_weight",),
}
"""The options that each row takes from the defaults, beside those of the rows before it."""
_DEFAULTS = "+ usual practice: the defaults"


def run(out: Path, quick: bool) -> None:
    study = Study("ablation", out, quick)
    task = pendulum_task(600, 1) if quick else pendulum_task(_N_STEPS, _N_STARTS)
    rows: dict[str, list[Any]] = {}
    for trial in comparison.trials_of(study, task):
        config = Config.paper(seed=trial.seed, n_updates=trial.config.n_updates)
        for name in (comparison.LOG, comparison.EXPERT):
            rows.setdefault(name, []).append(comparison.measured(trial, task, name))
        for name, options in DEPARTURES.items():
            config = replace(config, **{option: getattr(Config, option) for option in options})
            rows.setdefault(name, []).append(trial.cell(name, _measure, trial, task, config))
        rows.setdefault(_DEFAULTS, []).append(comparison.measured(trial, task, OURS))
    results = {"Return": {"methods": rows}}
    comparison.tabulate(study, "Each row adds to those above it", results)
    study.finish(results)


def _measure(trial: Trial, task: Task, config: Config) -> dict[str, Any]:
    if config.encoder is None:  # the default fit has trained this very encoder
        fitted = trial.dynamics
        rows = EncodedRows(trial.data, fitted.search.encoder, config)
        model = fit_corpus(rows, fitted.held_out, False)
    else:
        model = fit_model(trial.data, config, False)
    return task.evaluate(actor_of(model), trial.data.schema)

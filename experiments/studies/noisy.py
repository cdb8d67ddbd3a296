"""How well, and how honestly, the defaults decide when outcomes are noisy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from abc_control.experiments.baselines.advantage import networks_alone
from abc_control.experiments.baselines.doubly_robust import doubly_robust
from abc_control.experiments.baselines.planner import planner_alone
from abc_control.experiments.noisy import problems, repeated, single
from abc_control.experiments.noisy.claims import check_claims
from abc_control.experiments.noisy.problems import Problem
from abc_control.experiments.studies import streaming
from abc_control.experiments.studies.support import shares_supported, tabulate_support
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import Trial
from abc_control.experiments.ward import Ward
from abc_control.method.acting import actor_of
from abc_control.selection.fitting import fit_model

KINDS = {
    "ward": Ward,
    "choice": single.Choice,
    "dose": single.Dose,
    "rare": single.Rare,
    "stock": repeated.Stock,
    "clinic": repeated.Clinic,
    "randomised": repeated.Randomised,
}
IDLE = {"placebo": single.Placebo, "inert clinic": repeated.InertClinic}
_QUICK = "dose", "placebo"
_QUICK_SHARE, _QUICK_TESTED = 0.1, 40
_LATER_LOG = 1000  # added to a seed, for a log of fresh steps
_N_REPEATS = 32  # rollouts behind one true advantage
_COLUMNS = {
    "ours": "Ours",
    "networks": "The networks alone",
    "boosting": "Doubly robust, boosted",
    "quarter": "Ours, a quarter of the rows",
    "cluttered": "Ours, 30 irrelevant features",
}


def run(out: Path, quick: bool) -> None:
    study, n_tested = Study("noisy", out, quick), _QUICK_TESTED if quick else None
    tasks = {name: problems.simulated(kind, n_tested) for name, kind in (KINDS | IDLE).items()}
    tasks["streaming"] = streaming.setting(quick).problem
    tasks = {name: task for name, task in tasks.items() if name in _QUICK or not quick}

    scores, claims = {}, {}
    for name, task in tasks.items():
        if name not in IDLE:
            runs = [_scores(study, name, task, seed) for seed in study.seeds]
            scores[name] = {"ends": study.cell((name, "ends"), task.ends), "seeds": runs}
        if kind := (KINDS | IDLE).get(name):
            trials = (_trial(study, name, task, seed) for seed in study.seeds)
            check = partial(_claims, kind, n_tested, 2 if quick else _N_REPEATS)
            claims[name] = [trial.cell("claims", check, trial) for trial in trials]
    _tabulate_scores(study, scores)
    tabulate_support(
        study, scores, {"support": "", "support-cluttered": ", 30 irrelevant features"}
    )
    _tabulate_claims(study, claims)
    study.finish({"scores": scores, "claims": claims})


def _trial(study: Study, name: str, task: Problem, seed: int, share: float = 1.0) -> Trial:
    share *= _QUICK_SHARE if study.quick else 1.0
    return Trial(study, name, seed, lambda seed: task.log(seed, share))


def _claims(kind: Any, n_tested: int | None, n_repeats: int, trial: Trial) -> dict[str, Any]:
    return check_claims(trial.model, kind, n_tested, n_repeats)


def _scores(study: Study, name: str, task: Problem, seed: int) -> dict[str, Any]:
    trial = _trial(study, name, task, seed)

    def ours(task: Problem, trial: Trial) -> float:
        return task.score(actor_of(trial.model), trial.data.schema)

    def networks() -> float:
        model = trial.model
        if model.belief == "planned":
            return task.score(planner_alone(model), trial.data.schema)
        if model.belief != "response":
            model = fit_model(trial.data, replace(trial.config, belief="response"), False)
        return task.score(networks_alone(model), trial.data.schema)

    def support(task: Problem, trial: Trial) -> tuple[float, float]:
        return shares_supported(trial.model, task.log(seed + _LATER_LOG, _QUICK_SHARE))

    wide = problems.cluttered(task)
    widely = _trial(study, f"{name}-cluttered", wide, seed)
    methods: dict[str, Callable[[], Any]] = {
        "ours": partial(ours, task, trial),
        "networks": networks,
        "quarter": partial(ours, task, _trial(study, f"{name}-quarter", task, seed, 0.25)),
        "cluttered": partial(ours, wide, widely),
        "support": partial(support, task, trial),
        "support-cluttered": partial(support, wide, widely),
    }
    if name in KINDS and KINDS[name].horizon == 1:
        methods["boosting"] = lambda: task.score(
            doubly_robust(trial.data, seed, study.quick), trial.data.schema
        )
    return {key: trial.cell(key, method) for key, method in methods.items()} | {"fit": trial.fit}


def _tabulate_scores(study: Study, scores: dict[str, Any]) -> None:
    rows = []
    for name, found in scores.items():
        low, high = found["ends"]
        columns = [[run[key] for run in found["seeds"] if key in run] for key in _COLUMNS]
        if name == "streaming":
            title, cells = (
                f"streaming, QoE (the log's is {low:.2f})",
                [spread(c, 2) for c in columns],
            )
        else:
            shares = ([100 * (x - low) / (high - low) for x in column] for column in columns)
            title, cells = name, [spread(column, 0) for column in shares]
        beliefs = sorted({run["fit"]["belief"] for run in found["seeds"]})
        rows.append([title, *cells, ", ".join(beliefs)])
    study.table("Share of the gap closed, %", ["Task", *_COLUMNS.values(), "Belief"], rows)


def _tabulate_claims(study: Study, claims: dict[str, list[dict[str, Any]]]) -> None:
    rows = []
    for name, runs in claims.items():
        made = [run for run in runs if "fifths" in run]
        fifths = [
            "{:.2f} ± {:.2f}: {:.2f}".format(
                *(sum(x) / len(made) for x in zip(*fifth, strict=True))
            )
            for fifth in zip(*(run["fifths"] for run in made), strict=True)
        ]
        rows.append(
            [
                name,
                spread((100 * run["departures"] for run in runs), 0),
                spread((100 * run["right"] for run in made if run["right"] is not None), 0),
                f"{sum(run['within'] for run in made)} of {5 * len(made)}" if made else "–",
                *(fifths[::2] or "–––"),
            ]
        )
    header = ["Task", "Departures, %", "Clear claims that are right, %", "Fifths within bounds"]
    header += [f"{place} fifth" for place in ("Lowest", "Middle", "Highest")]
    study.table("Stated advantages, and after the colon the true ones", header, rows)

"""Treat sepsis in a simulator whose policies have exact values, and predict what staff do."""

from functools import partial
from pathlib import Path
from typing import Any

from abc_control.experiments import comparison, sepsis, trial
from abc_control.experiments.studies.ward_prediction import predict
from abc_control.experiments.study import Study

_NOISE = 0.1  # of each feature's spread over the states
_N_STAYS, _N_DRAWS = 20_000, 10
_BEST = "Optimal policy"


def run(out: Path, quick: bool) -> None:
    study = Study("ward", out, quick)
    prediction = predict(study)
    noises = {"Exact features": 0.0} | ({} if quick else {"Noisy features": _NOISE})
    columns = {title: _treat(study, noise) for title, noise in noises.items()}
    more = [comparison.fit_row(columns)]
    comparison.tabulate(study, "ICU-Sepsis, history=1: survival", columns, "survival", 3, more)
    study.finish({"prediction": prediction, "treatment": columns})


def _treat(study: Study, noise: float) -> comparison.Results:
    world, (n_stays, n_draws) = sepsis.load(), (200, 1) if study.quick else (_N_STAYS, _N_DRAWS)
    log = partial(world.generate_log, n_stays, noise=noise)

    def survival(one: trial.Trial, method: str) -> dict[str, Any]:
        policy = world.policy_of(one.actor(method), one.data.schema, noise, n_draws)
        return {"survival": world.value(policy)}

    trials = [trial.Trial(study, f"sepsis-{noise}", seed, log, history=1) for seed in study.seeds]
    rows = {
        comparison.LOG: [{"survival": world.value(world.clinicians)}],
        _BEST: [study.cell([_BEST], lambda: {"survival": world.value(world.optimal_policy())})],
    }
    for method in (trial.OURS, trial.MLP):
        rows[method] = [one.cell(method, survival, one, method) for one in trials]
    return {"methods": rows, "fits": [one.fit for one in trials]}

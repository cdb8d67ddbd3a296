"""The defaults on systems that other people modelled, and on two more of our own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from abc_control.evaluation.judged import Terms
from abc_control.evaluation.offline import evaluate_log
from abc_control.experiments.baselines.fitted_q import FittedQ
from abc_control.experiments.baselines.linear_mpc import LinearMPC
from abc_control.experiments.baselines.planner import planner_alone
from abc_control.experiments.noisy import problems, repeated
from abc_control.experiments.noisy.simulation import Simulation
from abc_control.experiments.outside import vitals
from abc_control.experiments.outside.heater import Heater
from abc_control.experiments.outside.insulin import Insulin
from abc_control.experiments.real_data import require_data
from abc_control.experiments.studies.support import shares_supported, tabulate_support
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import Trial
from abc_control.method.acting import actor_of
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor
from abc_control.selection.fitting import fit_model

KINDS: dict[str, type[Simulation]] = {
    "insulin": Insulin,
    "heater": Heater,
    "vitals": vitals.Vitals,
    "messages": repeated.Messages,
    "clotting": repeated.Clotting,
}
_QUICK, _QUICK_SHARE, _QUICK_TESTED = ("clotting",), 0.1, 10
# How many steps the peer looks ahead. These were chosen on other seeds.
_PEER_STEPS = {"insulin": 16, "heater": 10, "vitals": 20, "messages": 5, "clotting": 4}
_LATER_LOG = 1000  # added to a seed, for the log that a controller is evaluated on
_COLUMNS = {
    "ours": "Ours",
    "planner": "The planner alone",
    "peer": "Fitted Q, or linear MPC",
    "quarter": "Ours, a quarter of the rows",
}
Runs = list[dict[str, Any]]


def run(out: Path, quick: bool) -> None:
    if not quick:
        require_data(vitals.DATA)
    study, found = Study("outside", out, quick), {}
    for name in _QUICK if quick else KINDS:
        ends = problems.simulated(KINDS[name], _QUICK_TESTED if quick else None).ends
        runs = [_measured(study, name, seed) for seed in study.seeds]
        found[name] = {"ends": study.cell((name, "ends"), ends), "seeds": runs}
    _tabulate_shares(study, found)
    tabulate_support(study, found, {"support": ""})
    if "insulin" in found:
        _tabulate_insulin(study, found["insulin"])
    study.finish(found)


def _measured(study: Study, name: str, seed: int) -> dict[str, Any]:
    kind, share = KINDS[name], _QUICK_SHARE if study.quick else 1.0
    log = problems.simulated(kind).log
    trial = Trial(study, name, seed, lambda seed: log(seed, share))
    quarter = Trial(study, f"{name}-quarter", seed, lambda seed: log(seed, share / 4))

    def played(actor: Actor, trial: Trial = trial) -> dict[str, Any]:
        world = problems.evaluated(kind, _QUICK_TESTED if study.quick else None)
        returns = world.play(problems.rule_of(actor, trial.data.schema))
        return {"return": returns.mean(), "low": isinstance(world, Insulin) and world.lows.mean()}

    def judged(model: Model) -> dict[str, Any]:
        evaluation = evaluate_log(model, log(seed + _LATER_LOG, share), Terms(progress=False))
        gains = {method: vars(gain) for method, gain in evaluation.gains.items()}
        return played(actor_of(model)) | {"verdict": evaluation.verdict, "gains": gains}

    def named(belief: Any) -> Model:
        if trial.model.belief == belief:
            return trial.model
        return fit_model(trial.data, replace(trial.config, belief=belief), False)

    def peer() -> Actor:
        n_steps = _PEER_STEPS[name]
        if not kind.discrete:
            return LinearMPC(trial.data, n_steps, seed)
        return FittedQ(trial.data, trial.fit["history"], trial.config.discount, n_steps, seed)

    methods = {
        "ours": lambda: judged(trial.model),
        "planner": lambda: played(planner_alone(named("planned"))),
        "peer": lambda: played(peer()),
        "quarter": lambda: played(actor_of(quarter.model), quarter),
        "support": lambda: shares_supported(trial.model, log(seed + _LATER_LOG, share)),
    }
    if kind is Insulin:
        methods["response"] = lambda: judged(named("response"))
    return {key: trial.cell(key, method) for key, method in methods.items()} | {"fit": trial.fit}


def _shares(found: dict[str, Any], key: str) -> list[float]:
    low, high = found["ends"]
    return [100 * (run[key]["return"] - low) / (high - low) for run in found["seeds"]]


def _verdicts(runs: Runs, key: str) -> str:
    return ", ".join(run[key]["verdict"] for run in runs)


def _tabulate_shares(study: Study, results: dict[str, Any]) -> None:
    rows = [
        [
            name,
            *(spread(_shares(found, key), 0) for key in _COLUMNS),
            spread([min(_shares(found, "ours") + _shares(found, "quarter"))], 0),
            ", ".join(sorted({run["fit"]["belief"] for run in found["seeds"]})),
            _verdicts(found["seeds"], "ours"),
        ]
        for name, found in results.items()
    ]
    header = ["Task", *_COLUMNS.values(), "Our worst fit", "Belief", "Verdicts of evaluate"]
    study.table("Share of the gap closed, %", header, rows)


def _tabulate_insulin(study: Study, found: dict[str, Any]) -> None:
    titles, runs = _COLUMNS | {"response": "The response belief"}, found["seeds"]
    rows = [
        [
            title,
            spread(_shares(found, key), 0),
            spread(100 * run[key]["low"] for run in runs),
            _verdicts(runs, key) if "verdict" in runs[0][key] else "–",
        ]
        for key, title in titles.items()
    ]
    header = ["", "Share of the gap, %", "Time below 70 mg/dL, %", "Verdicts of evaluate"]
    study.table("Insulin", header, rows)

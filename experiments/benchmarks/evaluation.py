"""How often ``evaluate``'s interval covers the true gain, and how often it says "better".

One controller is fitted for each task, and evaluated on many fresh logs of the same size. Where
actions have no effect, the default controller keeps to usual practice. So a credulous one, which
takes its cases at their word, is evaluated too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.evaluation import evaluate_env, evaluate_log
from abc_control.evaluation.judged import Terms
from abc_control.experiments import pendulum, sepsis
from abc_control.experiments.noisy import problems, repeated, single
from abc_control.experiments.noisy.simulation import Simulation
from abc_control.experiments.studies.noisy import KINDS
from abc_control.experiments.study import Study
from abc_control.method.acting import actor_of
from abc_control.method.model import Model
from abc_control.selection.fitting import fit_model
from abc_control.storage.model_file import load_model, save_model

_FIRST_SEED = 1000  # the controller's log has seed 0
_TRUE_STEPS = 400_000  # the controller's, behind a true gain
_CREDULOUS = Config(usual_practice=False, evidence_penalty=0)


class Task(NamedTuple):
    """A log for each seed, a model's true gain, the options of the fit, and how many logs."""

    log: Callable[[int], Dataset]
    gain: Callable[[Model], float] = lambda _: 0.0
    config: Config = Config()
    n_logs: int = 100


def run(out: Path, quick: bool) -> None:
    study, results = Study("evaluation", out, quick), {}
    for name, task in _tasks(quick).items():
        model = cache(partial(_controller, study, name, task))
        gain = study.cell((name, "gain"), lambda t, m: t.gain(m()), task, model)
        seeds = range(_FIRST_SEED, _FIRST_SEED + (2 if quick else task.n_logs))
        runs = [study.cell((name, seed), _evaluate, task, model, seed) for seed in seeds]
        results[name] = summary(runs, gain)
    header = "Task", "Logs", "True gain", "Mean estimate", "Interval, ±", "Covered", "Better"
    rows = [
        [name, *(f"{n:.3g}".replace("-", "−") for n in row.values())]
        for name, row in results.items()
    ]
    study.table("Fresh logs", [*header, "Worse", "In doubt"], rows)
    study.finish({"tasks": results})


def summary(runs: list[dict[str, Any]], gain: float) -> dict[str, float]:
    """Sum up some ``Evaluation.to_dict`` against the true gain."""
    value, low, high = np.array([list(one["gains"]["dr"].values()) for one in runs]).T
    verdicts = [one["verdict"] for one in runs]
    return {
        "logs": len(runs),
        "gain": gain,
        "estimate": float(value.mean()),
        "reach": float(np.median(high - low) / 2),
        "covered": int(np.sum((low <= gain) & (gain <= high))),
        "better": verdicts.count("better"),
        "worse": verdicts.count("worse"),
        "doubted": sum(bool(one["doubts"]) for one in runs),
    }


def _tasks(quick: bool) -> dict[str, Task]:
    def task(kind: type[Simulation], **rest: Any) -> Task:
        log = partial(kind.log, kind.n_logged // (10 if quick else 1))
        return Task(log, n_logs=100 if kind.horizon == 1 else 30, **rest)

    n_steps = 2000 if quick else _TRUE_STEPS
    tasks = {name: task(kind, gain=partial(_gain, kind, n_steps)) for name, kind in KINDS.items()}
    if quick:
        return {"choice": tasks["choice"]}
    idle = {
        "placebo": single.Placebo,
        "inert dose": single.InertDose,
        "inert clinic": repeated.InertClinic,
        "inert infusion": repeated.InertInfusion,
    }
    return (
        {"inert clinic": task(repeated.InertClinic)}
        | {f"{name}, credulous": task(kind, config=_CREDULOUS) for name, kind in idle.items()}
        | tasks
        | {"ICU-Sepsis": Task(partial(_stays, 2000), _sepsis_gain, Config(history=1), 40)}
        | {"pendulum": Task(partial(pendulum.generate_in_step, 16_000), _pendulum_gain, n_logs=25)}
    )


def _controller(study: Study, name: str, task: Task) -> Model:
    path = study.path("models", (name,), ".abc")
    if not path.exists():
        config = replace(task.config, n_updates=100) if study.quick else task.config
        save_model(fit_model(task.log(0), config, False), path)
    return load_model(path)


def _evaluate(task: Task, model: Callable[[], Model], seed: int) -> dict[str, Any]:
    return evaluate_log(model(), task.log(seed), Terms(progress=False)).to_dict()


def _gain(kind: type[Simulation], n_steps: int, model: Model) -> float:
    """Both meet the same people, a thousand at a time. The log's habit is cheap to play often."""
    rule = problems.rule_of(actor_of(model), model.search.data.schema)
    discount, gains = model.search.config.discount, []
    for part in range(max(n_steps // kind.horizon // 1000, 1)):
        world = kind(1000, np.random.default_rng([problems.TEST_SEED, part]), exact=True)
        logged = world.branch(np.tile(np.arange(1000), 10), part)
        gains.append(world.play(rule, discount).mean() - logged.play(kind.habit, discount).mean())
    return float(np.mean(gains))


def _stays(n_stays: int, seed: int) -> Dataset:
    return sepsis.load().generate_log(n_stays, seed)


def _sepsis_gain(model: Model) -> float:
    world, discount = sepsis.load(), model.search.config.discount
    policy = world.policy_of(actor_of(model), model.search.data.schema, 0.0, 1)
    return world.value(policy, discount) - world.value(world.clinicians, discount)


def _pendulum_gain(model: Model) -> float:
    log = pendulum.generate_in_step(_TRUE_STEPS, 1)
    assert log.rewards is not None
    logged = log.rewards @ model.search.config.discount**log.steps / log.n_episodes
    runs = evaluate_env(model, pendulum.make, n_episodes=500, progress=False)
    return runs.values["rollouts"].value - float(logged)

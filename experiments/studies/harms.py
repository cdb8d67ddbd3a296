"""Whether fits keep their limits on harms, and whether scarce actions go to the right people."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.constants import GRACE
from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.corpus.columns import with_harms
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.noisy import harmful, problems
from abc_control.experiments.outside.insulin import Insulin
from abc_control.experiments.study import Study, spread
from abc_control.method.acting import actor_of
from abc_control.selection.fitting import fit_model

_N_LOGS = 3  # of each task, for each seed
_CAPACITY = 0.2
_QUICK_SHARE = 0.05
Runs = list[dict[str, Any]]


def run(out: Path, quick: bool) -> None:
    study, share = Study("harms", out, quick), _QUICK_SHARE if quick else 1.0
    logs = [seed * _N_LOGS + k for seed in study.seeds for k in range(1 if quick else _N_LOGS)]
    tasks = {
        name: [study.cell((name, seed), _within_limit, name, seed, share) for seed in logs]
        for name in (["drug"] if quick else harmful.KINDS)
    }
    _tabulate_tasks(study, tasks)
    scarce = [study.cell(("capacity", seed), _rationed, seed, share) for seed in study.seeds]
    columns = {"ours": "Ours", "random": "At random", "treated": "Treated"}
    row = [spread((100 * run[key] for run in scarce), 0) for key in columns]
    study.table("Capacity for a fifth: % of the best possible gain", [*columns.values()], [row])
    insulin = [study.cell(("insulin", s), _insulin, s) for s in (() if quick else study.seeds)]
    if insulin:
        columns = {"gap": "Gap closed", "low": "Time low", "logged": "Readings low in the log"}
        row = [spread(100 * run[key] for run in insulin) for key in columns]
        study.table("Insulin, with low readings as a harm, %", [*columns.values()], [row])
    study.finish({"tasks": tasks, "capacity": scarce, "insulin": insulin})


def _config(seed: int, share: float, **options: Any) -> Config:
    """A quick study's smaller logs get as much less training."""
    return Config(seed=seed, n_updates=round(share * Config.n_updates), **options)


def _within_limit(name: str, seed: int, share: float) -> dict[str, Any]:
    kind = harmful.KINDS[name]
    limits = None if kind.limit is None else {harmful.HARM: kind.limit}
    log = kind.log(round(share * kind.n_logged), seed)
    model = fit_model(log, _config(seed, share, harm_limits=limits), False)
    n_tested = round(share * kind.n_tested)
    played = partial(harmful.outcomes, kind, seed=problems.TEST_SEED, n=n_tested)
    logged, logged_rate = played(problems.habit)
    earned, rate = played(problems.rule_of(actor_of(model), log.schema))
    limit = kind.limit or logged_rate
    gain = (earned - logged) / (harmful.best_within(limit, played) - logged)
    return {"harm": rate / limit, "gain": gain, "belief": model.belief, "stays": model.stays}


def _tabulate_tasks(study: Study, tasks: dict[str, Runs]) -> None:
    rows = [
        [
            name,
            spread((run["harm"] for run in runs), 2),
            f"{sum(run['harm'] <= GRACE for run in runs)} of {len(runs)}",
            spread((100 * run["gain"] for run in runs), 0),
            spread([min(100 * run["gain"] for run in runs)], 0),
        ]
        for name, runs in (
            tasks | {"all": [run for runs in tasks.values() for run in runs]}
        ).items()
    ]
    header = ["Task", "True harm over its limit", "Within a tenth", "% of the best gain", "Worst"]
    study.table("Limits on a harm", header, rows)


def _rationed(seed: int, share: float) -> dict[str, float]:
    kind = harmful.Mailing
    table = kind.table(round(share * kind.n_logged), seed).drop(columns=harmful.HARM)
    features = [name for name in table if name.startswith("x")]
    log = Dataset.read(table, features=features)
    controller = Controller.fit(log, _config(seed, share), progress=False)
    world = problems.evaluated(kind, round(share * kind.n_tested))
    assert isinstance(world, kind)
    people = table.iloc[np.zeros(world.n, int)].assign(episode=np.arange(world.n) + len(table))
    people[features] = world.people
    treated = controller.decide_all(people, capacity={1: _CAPACITY})["action"].to_numpy(float)
    effects = world.effects(np.ones(world.n))[0] - world.effects(np.zeros(world.n))[0]
    best = np.sort(effects)[-round(_CAPACITY * world.n) :].sum()
    return {
        "ours": treated @ effects / best,
        "random": _CAPACITY * effects.sum() / best,
        "treated": treated.mean(),
    }


def _insulin(seed: int) -> dict[str, Any]:
    problem = problems.simulated(Insulin)
    log = problem.log(seed, 1.0)
    log = with_harms(log, (("low", f"next(`{log.schema.features[0].name}`) < 70"),))
    model, world = fit_model(log, Config(seed=seed), False), problems.evaluated(Insulin)
    assert isinstance(world, Insulin)
    earned = world.play(problems.rule_of(actor_of(model), log.schema)).mean()
    (logged, best), [harm] = problem.ends(), model.calibration.harms
    found = {"gap": (earned - logged) / (best - logged), "low": world.lows.mean()}
    return found | {"logged": harm.logged, "estimate": harm.estimate, "belief": model.belief}

"""How often ``assess`` and ``compare`` are right, in clinics whose answers are known."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.evaluation.situations import Situations
from abc_control.experiments.noisy import problems
from abc_control.experiments.noisy.committee import KINDS, SITES, Confounded, Crossed, Ruled
from abc_control.experiments.study import Study
from abc_control.method.acting import actor_of

_FIRST_SEED = 1000  # the controllers' logs have seeds from 0
_N_LOGS, _TRUE_STEPS = 25, 120_000
_BY = "site", "age > 0"
_TREES = {
    "Tree found": (Ruled, 1),
    "With 4 times the rows": (Ruled, 4),
    "The same, if its first split shows nothing alone": (Crossed, 4),
}
Fitted = Callable[[], Controller]


def run(out: Path, quick: bool) -> None:
    study, results = Study("assessment", out, quick), {}
    seeds = range(_FIRST_SEED, _FIRST_SEED + (1 if quick else _N_LOGS))
    for name in list(KINDS)[: 1 if quick else None]:
        ruled, hidden = Ruled.of(name), Confounded.of(name)
        fitted = cache(partial(_fit, study, ruled, name, 0))
        biased = cache(partial(_fit, study, hidden, name, 0))
        truth = study.cell((name, "truth"), _true_gains, ruled, fitted, quick)
        bias = study.cell((name, "hidden truth"), _true_gains, hidden, biased, quick)["all"]
        trees = {}
        for title, (base, times) in list(_TREES.items())[: 1 if quick else None]:
            kind = base.of(name)
            fits = {seed: partial(_fit, study, kind, name, seed, times) for seed in study.seeds}
            found = [study.cell((name, title, i), _tree, kind, fits[i]) for i in fits]
            agreement = np.mean([tree["agreement"] for tree in found])
            trees[title] = f"{_of([tree['exact'] for tree in found])} ({agreement:.0%})"
        groups = [study.cell((name, "groups", s), _subgroups, ruled, fitted, s) for s in seeds]
        bounds = [study.cell((name, "hidden", s), _bounds, hidden, biased, s) for s in seeds]
        covered = [_holds(one[key], truth[key]) for one in groups for key in (*SITES, "yes", "no")]
        paired = [_holds(one["protocol"], truth["protocol"]) for one in groups]
        results[name] = trees | {
            "Subgroup intervals that cover": _of(covered),
            "Paired intervals that cover": _of(paired),
            "Confounded: true gain": f"{bias:.2f}".replace("-", "−"),
            "Its mean estimate": f"{np.mean([one['gain'] for one in bounds if one['gain']]):.2f}",
            "Bounds that hold the truth": _of([_holds(one["bounds"], bias) for one in bounds]),
            "Called fragile, or not called better": _of([one["warned"] for one in bounds]),
            "A severity score fails as a placebo": _of([one["placebo"] for one in bounds]),
        }
    measures = next(iter(results.values()))
    rows = [[measure, *(column[measure] for column in results.values())] for measure in measures]
    study.table("Known answers", ["", *results], rows)
    study.finish({"tasks": results})


def _of(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def _holds(ends: list[float] | None, truth: float) -> bool:
    """An interval that was withheld counts as a miss."""
    return ends is not None and ends[0] <= truth <= ends[1]


def _fit(
    study: Study, kind: type[Ruled | Confounded], name: str, seed: int, times: int = 1
) -> Controller:
    path = study.path("models", (kind.__name__, name, seed, times), ".abc")
    if not path.exists():
        config = Config(n_updates=300, belief="response") if study.quick else None
        Controller.fit(kind.log(times * kind.n_logged, seed), config, progress=False).save(path)
    return Controller.load(path)


def _true_gains(kind: type[Ruled], fitted: Fitted, quick: bool) -> dict[str, float]:
    model, n = fitted()._model, (2000 if quick else _TRUE_STEPS) // kind.horizon
    world = kind(n, np.random.default_rng(problems.TEST_SEED), exact=True)

    def played(rule: Any) -> Any:
        return world.branch(np.arange(n), 0).play(rule, model.search.config.discount)

    ours = played(problems.rule_of(actor_of(model), model.search.data.schema))
    gains, older = ours - played(kind.habit), world.observe()[:, 4] > 0
    groups = {site: world.site == code for code, site in enumerate(SITES)}
    groups |= {"yes": older, "no": ~older, "all": older | ~older}
    found = {name: float(gains[inside].mean()) for name, inside in groups.items()}
    return found | {"protocol": float(np.mean(played(partial(_rule, kind)) - ours))}


def _protocol(kind: type[Ruled], pulse: Any) -> Any:
    """A user's own: more for a fast pulse."""
    return (pulse > 0) * 1 if kind.discrete else np.where(pulse > 0, 60.0, 40.0)


def _rule(kind: type[Ruled], world: Any) -> Any:
    return _protocol(kind, world.observe()[:, 1])


def _tree(kind: type[Ruled], fitted: Fitted) -> dict[str, Any]:
    """It is found if it has the best rule's four leaves, by their columns and sides."""
    log = kind.log(kind.n_logged, _FIRST_SEED)
    rules = fitted().assess(log, n_refits=0, progress=False).rules
    situations = Situations(log, np.arange(len(log)), True)
    middle, more = (0.5 if kind.discrete else 50), np.zeros(len(log), bool)
    for rule in rules:
        more[situations.meet(rule.conditions)] = rule.action > middle
    leaves = {
        (*sorted(one.column + one.operator for one in rule.conditions), rule.action > middle)
        for rule in rules
    }
    best = {("fever>", "lactate<=", True), ("fever>", "lactate>", False)}
    best |= {("fever<=", "pulse>", True), ("fever<=", "pulse<=", False)}
    agreement = np.mean(more == kind.rule(log.observations))
    return {"exact": leaves == best, "agreement": agreement, "rules": list(map(str, rules))}


def _subgroups(kind: type[Ruled], fitted: Fitted, seed: int) -> dict[str, Any]:
    log: pd.DataFrame = kind.frame(kind.n_logged, seed)
    found = fitted().assess(log, _BY, n_refits=0, progress=False)
    gains = {one.name: one.gain for groups in found.subgroups.values() for one in groups}
    paired = fitted().compare(lambda step: _protocol(kind, step.pulse), log, sample=1)
    gains["protocol"] = paired.difference
    return {name: gain and (gain.low, gain.high) for name, gain in gains.items()}


def _bounds(kind: type[Confounded], fitted: Fitted, seed: int) -> dict[str, Any]:
    found = fitted().assess(
        kind.frame(kind.n_logged, seed), placebos="triage", n_refits=0, progress=False
    )
    sensitivity, placebo = found.sensitivity, found.placebos[-1].gain
    return {
        "gain": found.gain and found.gain.value,
        "bounds": sensitivity and sensitivity.bounds(kind.STRENGTH),
        "erasing": sensitivity and sensitivity.erasing,
        "warned": found.evaluation.verdict != "better" or bool(sensitivity and sensitivity.fragile),
        "placebo": bool(placebo and not _holds([placebo.low, placebo.high], 0.0)),  # type: ignore[list-item]
    }

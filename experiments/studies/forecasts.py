"""Judge each predictor against what really follows, on traces that none of them has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.controller import Controller
from abc_control.experiments.networking.trace_env import TraceEnv
from abc_control.experiments.noisy.problems import Problem
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import Trial
from abc_control.forecast import Settings
from abc_control.forecast.fitting import Plan, from_simulation
from abc_control.forecast.simulated import Simulated
from abc_control.forecast.situations import Outcomes
from abc_control.method.acting import actor_of

_FROM_THE_LOG = "cases, without a simulator"
_PREDICTORS = "learned", "cases", "clustered", "naive", _FROM_THE_LOG
_QUICK = Settings(n_steps=500, n_calibration=20, n_updates=20, n_samples=2)
Runs = list[dict[str, Any]]


@dataclass(frozen=True)
class Setting:
    """A networking task.

    Attributes:
        problem: Its log and its score.
        env: The simulator, on the training traces.
        validation: The traces that calibrate the intervals.
        test: The traces that the questions come from.
        rare: A component, and the return above which an alert should be raised.
    """

    problem: Problem
    env: TraceEnv
    validation: Sequence[Any]
    test: Sequence[Any]
    rare: tuple[str, float]


def run(study: Study, setting: Setting) -> None:
    """The controller and the forecasters have the default settings."""
    runs = []
    for seed in study.seeds:
        examined = _Examined(study, setting, seed)
        found = {name: examined.trial.cell(name, examined.judge, name) for name in _PREDICTORS}
        runs.append(found | {"reward": examined.trial.cell("reward", examined.reward)})
    ends = study.cell(["ends"], setting.problem.ends)
    row = [*(spread([end], 2) for end in ends), spread((run["reward"] for run in runs), 2)]
    study.table("Mean reward of a step", ["The log", "Its best scheme", "Ours"], [row])
    components = list(setting.env.reward_weights)
    header = ["Predictor", *components, "Least coverage, %", "In the worst seed"]
    header += ["{} > {}: raised, %".format(*setting.rare), "False alarms, %"]
    rows = [[name, *_cells([run[name] for run in runs])] for name in _PREDICTORS]
    study.table("Root mean squared errors, 90% intervals and alerts", header, rows)
    study.finish({"ends": ends, "seeds": runs})


def _cells(runs: Runs) -> list[str]:
    """Coverage is that of the component and the kind of action that are covered least."""
    errors = np.mean([run["error"] for run in runs], axis=0)
    coverage = 100 * np.array([run["coverage"] for run in runs])
    (quiet, false), (missed, raised) = np.sum([run["alerts"] for run in runs], axis=0)
    return [
        *(f"{error:.3g}" for error in errors),
        f"{coverage.mean(axis=0).min():.1f}",
        f"{coverage.min():.1f}",
        f"{100 * raised / max(raised + missed, 1):.0f}",
        f"{100 * false / max(quiet + false, 1):.1f}",
    ]


class _Examined:
    """One seed's controller. Its predictors share their rollouts, and answer the same questions."""

    def __init__(self, study: Study, setting: Setting, seed: int) -> None:
        share, self.setting = 0.04 if study.quick else 1.0, setting
        self.trial = Trial(study, study.name, seed, lambda seed: setting.problem.log(seed, share))
        self.settings = replace(_QUICK if study.quick else Settings(), seed=seed)

    def reward(self) -> float:
        return self.setting.problem.score(actor_of(self.trial.model), self.trial.data.schema)

    @cached_property
    def simulated(self) -> Simulated:
        plan = Plan(Controller(self.trial.model), self.setting.env, self.settings)
        return plan.simulated(self.setting.validation, False)

    @cached_property
    def questions(self) -> Outcomes:
        """Steps of the controller's episodes; and then the same, begun with another action."""
        runner, rng = self.simulated.runner, np.random.default_rng([self.settings.seed, 99])
        n = self.settings.n_calibration
        chosen = runner.episodes(self.setting.test, n, rng).sample(n, rng)
        return Outcomes.join([chosen, runner.explore(chosen, rng)])

    def judge(self, name: Any) -> dict[str, Any]:
        if name == _FROM_THE_LOG:
            fitted = Plan(Controller(self.trial.model), None, self.settings).fit(None, False)
        else:
            fitted = from_simulation(self.simulated, replace(self.settings, predictor=name))
        asked, (component, threshold) = self.questions, self.setting.rare
        chosen = np.arange(len(asked)) < len(asked) // 2
        estimates = fitted.estimate(asked.situations, asked.actions, chosen)
        means, low, high = (with_total[:, :-1] for with_total in estimates)
        covered = (low <= asked.returns) & (asked.returns <= high)
        j = fitted.returns.names.index(component)
        happened, raised = asked.returns[:, j] > threshold, means[:, j] > threshold
        return {
            "error": np.sqrt(np.mean((means - asked.returns) ** 2, axis=0)),
            "coverage": [covered[chosen].mean(axis=0), covered[~chosen].mean(axis=0)],
            "width": np.mean(high - low, axis=0),
            "alerts": np.bincount(2 * happened + raised, minlength=4).reshape(2, 2),
        }

"""Judge the predictors against what really follows, on traces that none of them has seen."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.controller import Controller
from abc_control.experiments.networking.trace_env import Scheme, TraceEnv
from abc_control.forecast import Forecaster, Settings
from abc_control.forecast.alerts import read_rules
from abc_control.forecast.calibration import Scale
from abc_control.forecast.cases import Blend
from abc_control.forecast.controllers import Ours
from abc_control.forecast.fitting import Fitted, Plan, from_simulation
from abc_control.forecast.simulated import Simulated
from abc_control.forecast.situations import Outcomes, Situations
from abc_control.solvers.arrays import Bools, Floats

KINDS = "chosen", "other"
PREDICTORS: dict[str, dict[str, Any]] = {
    "naive": {"predictor": "naive"},
    "clustered": {"predictor": "clustered"},
    "learned": {"predictor": "learned"},
    "learned, embedding": {"predictor": "learned", "inputs": "embedding"},
    "cases": {"predictor": "cases"},
    "cases, no simulator": {"predictor": "cases"},
    "cases, log's continuation": {"predictor": "cases", "continuation": "log"},
}
_N_TIMED = 20


def as_scheme(env: TraceEnv, controller: Controller) -> Scheme:
    """A controller that sees only the present, deciding in batches."""
    ours, schema = Ours(controller._model), controller._model.search.data.schema
    columns = [env.FEATURES.index(feature.name) for feature in schema.features]
    assert ours.history == 1

    def scheme(states: Floats) -> Floats:
        rows = np.arange(len(states))
        now = Situations.cut(states[:, columns], np.zeros((len(rows), 1)), 0 * rows, rows, 1)
        return np.array([schema.action.decode(stored) for stored in ours.act(now)])

    return scheme


@dataclass(frozen=True, eq=False)
class Assessment:
    """Every predictor of one controller shares its rollouts and answers the same questions.

    Attributes:
        env: Holds the training traces.
        validation: The traces that calibrate the intervals.
        test: The traces that the questions come from.
        hard: (n_test,) the test traces whose errors are also given apart.
        rules: The events. Scaled ones use the range of the controller's training rollouts.
    """

    env: TraceEnv
    controller: Any
    validation: Sequence[Any]
    test: Sequence[Any]
    hard: Bools
    rules: Sequence[str]
    settings: Settings
    n_questions: int

    @cached_property
    def simulated(self) -> Simulated:
        return Plan(self.controller, self.env, self.settings).simulated(self.validation, False)

    @cached_property
    def questions(self) -> tuple[Outcomes, Outcomes]:
        """Steps of the controller's episodes; and the same steps, begun with another action."""
        runner, rng = self.simulated.runner, np.random.default_rng([self.settings.seed, 99])
        chosen = runner.episodes(self.test, self.n_questions, rng).sample(self.n_questions, rng)
        return chosen, runner.explore(chosen, rng)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(np.vstack([self.simulated.own.returns, self.simulated.exploratory.returns]))

    @cached_property
    def _blended(self) -> Fitted:
        return Plan(self.controller, None, replace(self.settings, predictor="cases")).fit(
            None, False
        )

    def fit(self, name: str) -> Fitted:
        settings = replace(self.settings, **PREDICTORS[name])
        if name == "cases, no simulator":
            return self._blended
        if settings.continuation == "log":
            return Plan(self.controller, None, settings).fit(None, False)
        # The two ways to calibrate the cases share one pass over the corpus.
        shared = self._blended.predictor if name == "cases" else None
        assert isinstance(shared, Blend | None)
        return from_simulation(self.simulated, settings, shared)

    def measure(self, name: str) -> dict[str, Any]:
        fitted = self.fit(name)
        pairs = zip(KINDS, self.questions, strict=True)
        return {kind: self._judge(fitted, asked, kind) for kind, asked in pairs} | self._time(
            fitted
        )

    def _judge(self, fitted: Fitted, asked: Outcomes, kind: str) -> dict[str, Any]:
        start, chosen = time.process_time(), np.full(len(asked), kind == "chosen")
        estimates = fitted.estimate(asked.situations, asked.actions, chosen)
        seconds, names = time.process_time() - start, fitted.returns.names
        means, low, high = (part[:, :-1] for part in estimates)
        errors, hard = (means - asked.returns) ** 2, self.hard[asked.groups]
        events = {}
        for rule in read_rules(self.rules, names, self.scale):
            j = names.index(rule.component)
            happened, raised, possible = (
                np.array([rule.crossed(value) for value in part[:, j].tolist()])
                for part in (asked.returns, means, high if rule.above else low)
            )
            events[rule.text] = {"threshold": rule.threshold, "events": int(happened.sum())} | {
                level: [int(fired[happened].sum()), int(fired[~happened].sum())]  # hits, false
                for level, fired in (("raised", raised), ("possible", possible))
            }
        return {
            "n": len(asked),
            "n_hard": int(hard.sum()),
            "error": errors.mean(axis=0),
            "error_hard": errors[hard].mean(axis=0),
            "coverage": ((low <= asked.returns) & (asked.returns <= high)).mean(axis=0),
            "width": (high - low).mean(axis=0),
            "events": events,
            "batch_ms": 1000 * seconds / len(asked),
        }

    def _time(self, fitted: Fitted) -> dict[str, float]:
        """Median CPU milliseconds for one question: the predictor with its intervals, and a whole
        call of ``forecast``, which also reads the history and asks the controller for its choice.
        """
        asked, space, seconds = self.questions[0], fitted.schema.action, []
        for row in np.flatnonzero(asked.situations.steps >= fitted.length)[
            : min(_N_TIMED, len(asked) // 10)
        ]:
            one, action = asked.situations[row : row + 1], asked.actions[row : row + 1]
            taken = [space.decode(earlier) for earlier in one.actions[0, :-1]]
            start = time.process_time()
            fitted.estimate(one, action, np.ones(1, bool))
            between = time.process_time()
            Forecaster(fitted).forecast(one.observations[0], taken, state=one.states[0])
            seconds.append((between - start, time.process_time() - between))
        return dict(zip(("alone_ms", "call_ms"), 1000 * np.median(seconds, axis=0), strict=True))

"""One interface to the four predictors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.progress import Progress
from abc_control.common.text import show_action
from abc_control.corpus.dataset import Dataset, read_like
from abc_control.corpus.log import EpisodeId, checked_step
from abc_control.corpus.readers import read_history
from abc_control.forecast.alerts import Rule, read_rules
from abc_control.forecast.cases import Blend
from abc_control.forecast.controllers import Ours
from abc_control.forecast.files import load_fitted, save_fitted
from abc_control.forecast.fitting import HELD_OUT, Fitted, Plan
from abc_control.forecast.results import Estimate, Prediction
from abc_control.forecast.sampling import Sampler
from abc_control.forecast.settings import Settings
from abc_control.forecast.simulator import Simulator
from abc_control.forecast.situations import Situations
from abc_control.forecast.wording import describe, panel
from abc_control.solvers.arrays import Floats


class Forecast(Prediction):
    """What follows one action. Print it, or pass it to a decision's report as a panel.

    Attributes:
        action: The first action.
        chosen: Whether it is the controller's own.
        components: Each component's return, by name.
        total: Σ weight × mean over the components.
        supported: False if there are ``doubts``. The intervals then promise nothing.
        doubts: Sentences on what the predictor has never seen.
        alerts: One for each rule given.
        versus: The forecast for the action that this one is compared with.
        cases: The evidence, heaviest first, if the predictor is "cases".
        left_out: The id of the logged episode that this history is, which was not cited.
        predictor: As in the ``Settings``.
        horizon: As in the ``Settings``.
        discount: As in the ``Settings``.
        coverage: As in the ``Settings``.
        continuation: Who takes the later actions: the "controller", or the "log".
        calibration: What the intervals were calibrated on, in words.
    """

    versus: Forecast | None

    @property
    def title(self) -> str:
        return "What happens next"

    @property
    def warnings(self) -> list[str]:
        """Sentences on missing support, and on the alerts that are raised or possible."""
        return list(panel(self).warnings)

    def to_html(self) -> str:
        """An escaped fragment of a page."""
        return panel(self).to_html()

    def __str__(self) -> str:
        return describe(panel(self))


class Forecaster:
    """Forecasts for one controller, which it never changes. Get one from ``fit`` or ``load``."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @classmethod
    def fit(
        cls,
        controller: Any,
        simulator: Simulator | None = None,
        settings: Settings | None = None,
        *,
        held_out: float | Sequence[Any] = HELD_OUT,
        progress: Progress = None,
    ) -> Forecaster:
        """Build a predictor, and calibrate its intervals.

        Args:
            controller: A ``Controller``, a torch module, the path of an ONNX file, a function of
                one observation, or a ``BlackBox``.
            simulator: Needed by every predictor but "cases". It is reset.
            settings: By default ``Settings()``.
            held_out: The share of the simulator's traces that only calibrate, or further traces.
            progress: Whether to draw progress bars; by default, in terminals and notebooks.
        """
        if isinstance(simulator, Settings) and settings is None:
            raise InputError("the second argument is the simulator; write settings=Settings(...).")
        if not isinstance(settings, Settings | None):
            raise InputError(f"settings must be a Settings, not {type(settings).__name__}.")
        return cls(Plan(controller, simulator, settings or Settings()).fit(held_out, progress))

    @classmethod
    def load(
        cls, path: str | PathLike[str], controller: Any, simulator: Simulator | None = None
    ) -> Forecaster:
        """Open a saved forecaster for the controller that it was fitted to.

        Only the samplers need their simulator again, which is reset. Nothing is unpickled.
        """
        return cls(load_fitted(path, controller, simulator))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without the controller. Only an older forecaster is ever replaced."""
        save_fitted(self._fitted, path)

    @property
    def settings(self) -> Settings:
        """The options in force, with the predictor and the discount filled in."""
        return self._fitted.settings

    def forecast(
        self,
        observations: Any,
        actions: Any = None,
        *,
        step: int | None = None,
        action: Any = None,
        versus: Any = None,
        alerts: Iterable[str] = (),
        state: Any = None,
    ) -> Forecast:
        """Forecast what follows an action after one history.

        Args:
            observations: As for ``Controller.decide``.
            actions: As for ``Controller.decide``.
            step: As for ``Controller.decide``.
            action: The first action; by default, the controller's choice.
            versus: Another action, to compare by component.
            alerts: Rules such as ``"stalling > 0.5"`` or ``"quality.scaled < 0.55"``.
            state: For the samplers, the simulator's ``snapshot()`` at this history. The simulator
                is left as it was found.

        Raises:
            InputError: The history, an action or a component is unknown, or an action has no cases.
        """
        fitted = self._fitted
        if hasattr(observations, "columns") and actions is None:
            log = read_like(observations, fitted.schema)
            moment = Moment.in_log(fitted, log, *log.locate(step), state)
        else:
            seen, taken = read_history(observations, actions, fitted.schema)
            moment = Moment(fitted, seen, taken, checked_step(step, len(seen)), None, state)
        return moment.forecast(action, versus, alerts)

    def __repr__(self) -> str:
        names, settings = ", ".join(self._fitted.returns.names), self.settings
        return f"Forecaster({settings.predictor}: {names} over {settings.horizon} steps)"


class Moment:
    """One step of one history, from which any first action can be forecast.

    Args:
        name: The episode's id, which helps to tell whether it is a logged one.
        state: The simulator's snapshot there. Without it, a sampler resumes the history.
    """

    def __init__(
        self,
        fitted: Fitted,
        observations: Floats,
        actions: Floats,
        step: int,
        name: EpisodeId | None,
        state: Any,
    ) -> None:
        steps, at = np.arange(len(observations)), np.array([step])
        situation = Situations.cut(observations, actions, steps, at, fitted.length)
        self._left_out: EpisodeId | None = None
        if isinstance(fitted.subject, Ours):
            model = fitted.subject.model
            if (own := model.recogniser.find(observations, actions, name)) is not None:
                situation.skip[:] = model.own_rows(np.array([own]), at)
                self._left_out = model.search.data.episode_ids[own]
        if isinstance(fitted.predictor, Sampler):
            if state is None:
                world = fitted.predictor.runner.world
                state = world.resumed(observations[: step + 1], actions[: step + 1])
            situation.states[0] = state
        self._fitted, self._situation = fitted, situation
        self._choice = fitted.subject.act(situation)

    @classmethod
    def in_log(cls, fitted: Fitted, log: Dataset, position: int, step: int, state: Any) -> Moment:
        """At ``step`` of a log's episode at ``position``. The log has the same schema."""
        rows, name = slice(*log.starts[position : position + 2]), log.episode_ids[position]
        return cls(fitted, log.observations[rows], log.actions[rows], step, name, state)

    def forecast(self, action: Any, versus: Any, alerts: Iterable[str]) -> Forecast:
        rules = read_rules(alerts, self._fitted.returns.names, self._fitted.scale)
        first = self._after(action, rules)
        return first if versus is None else replace(first, versus=self._after(versus, rules))

    def _after(self, given: Any, rules: list[Rule]) -> Forecast:
        fitted, situation = self._fitted, self._situation
        returns, settings, predictor = fitted.returns, fitted.settings, fitted.predictor
        stored = self._choice if given is None else fitted.schema.action.encode(given)[None]
        chosen = given is None or bool(np.allclose(stored, self._choice, 1e-5, 0))
        action = fitted.schema.action.decode(stored[0])
        (means,), (low,), (high,) = fitted.estimate(situation, stored, np.array([chosen]))
        if np.isnan(means).any():
            raise InputError(
                f"no logged case that may be cited took the action {show_action(action)}, so "
                "nothing supports a forecast of it."
            )
        weights = [*returns.weights.tolist(), 1.0]
        scaled = [*fitted.scale.scaled(means[:-1]).tolist(), None]
        *parts, total = map(Estimate, means.tolist(), low.tolist(), high.tolist(), weights, scaled)
        components = dict(zip(returns.names, parts, strict=True))
        doubts = tuple(fitted.doubts(situation, stored))
        return Forecast(
            action=action,
            chosen=chosen,
            components=components,
            total=total,
            supported=not doubts,
            doubts=doubts,
            alerts=tuple(rule.check(components.get(rule.component, total)) for rule in rules),
            versus=None,
            cases=predictor.evidence(situation, stored) if isinstance(predictor, Blend) else (),
            left_out=self._left_out if isinstance(predictor, Blend) else None,
            predictor=str(settings.predictor),
            horizon=returns.horizon,
            discount=returns.discount,
            coverage=settings.coverage,
            continuation=settings.continuation,
            calibration=fitted.calibration,
        )

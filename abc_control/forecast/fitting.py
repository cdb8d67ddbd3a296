"""From a controller, and perhaps a simulator, to a calibrated predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, warn
from abc_control.common.progress import Progress
from abc_control.corpus.schema import Schema
from abc_control.forecast.black_box import BlackBox
from abc_control.forecast.calibration import Intervals, Scale, groups_needed, with_total
from abc_control.forecast.cases import Blend, components_of
from abc_control.forecast.controllers import Foreign, Ours, Subject, opened
from abc_control.forecast.learned import Learned
from abc_control.forecast.novelty import Familiar
from abc_control.forecast.sampling import Sampler
from abc_control.forecast.settings import Settings
from abc_control.forecast.simulated import Runner, Simulated
from abc_control.forecast.simulator import World
from abc_control.forecast.situations import Outcomes, Predictor, Returns, Situations
from abc_control.solvers.arrays import Bools, Floats, Ints

HELD_OUT = 0.2
_DISCOUNT = 0.99
_N_PROBES = 32


@dataclass(frozen=True, eq=False)
class Fitted:
    """Everything that a forecast needs.

    Attributes:
        calibration: What the intervals were calibrated on, in words.
        familiar: The range of the training rollouts; None for "cases", which has the hull.
        probes: Some held-out situations, by which a file recognises its controller.
    """

    settings: Settings
    schema: Schema
    returns: Returns
    subject: Subject
    predictor: Predictor
    scale: Scale
    intervals: Intervals
    calibration: str
    familiar: Familiar | None
    probes: Situations

    @property
    def length(self) -> int:
        """How many steps a situation holds."""
        return self.probes.observations.shape[1]

    def estimate(
        self, situations: Situations, actions: Floats, chosen: Bools
    ) -> tuple[Floats, Floats, Floats]:
        """The (n, n_components + 1) means and the ends of their intervals. The total is last."""
        predicted = self.predictor.predict(situations, actions)
        means, deviations = with_total(*predicted, self.returns.weights)
        half = self.intervals.half_widths(deviations, chosen)
        low, high = means - half, means + half
        low[:, :-1], high[:, :-1] = self.scale.signed(low[:, :-1]), self.scale.signed(high[:, :-1])
        return means, np.minimum(low, means), np.maximum(high, means)

    def doubts(self, situation: Situations, action: Floats) -> list[str]:
        if isinstance(self.predictor, Blend):
            return self.predictor.doubts(situation, action)
        assert self.familiar is not None
        return self.familiar.doubts(self.schema, situation.observations[0], action[0])


class Plan:
    """A fit whose arguments have been checked, and whose columns and components are known."""

    def __init__(self, controller: Any, simulator: Any, settings: Settings) -> None:
        self._box = box = opened(controller)
        self.settings = settings = _resolved(settings, box, simulator is not None)
        self.runner = None if simulator is None else _runner(box, simulator, settings)
        if self.runner is not None:
            self.schema, self.returns = self.runner.world.schema, self.runner.returns
        else:
            assert isinstance(box, Ours)
            data = box.model.search.data
            self.schema, self.returns = data.schema, returns_of(components_of(data)[0], settings)

    def simulated(self, held_out: Any, progress: Progress) -> Simulated:
        assert self.runner is not None
        parts = _split(self.runner.world.traces, held_out, self.settings)
        return Simulated(self.runner, *parts, self.settings, progress)

    def fit(self, held_out: Any = HELD_OUT, progress: Progress = None) -> Fitted:
        if self.runner is not None:
            return from_simulation(self.simulated(held_out, progress), self.settings)
        assert isinstance(self._box, Ours)
        return _from_log(self._box, self.returns, self.settings, progress)


def returns_of(weights: Mapping[str, float], settings: Settings) -> Returns:
    assert settings.discount is not None
    amounts = np.array(list(weights.values()), float)
    return Returns(tuple(weights), amounts, settings.horizon, settings.discount)


def _runner(box: Ours | BlackBox, simulator: Any, settings: Settings) -> Runner:
    subject: Subject
    if isinstance(box, Ours):
        data = box.model.search.data
        weights = components_of(data)[0] if settings.predictor == "cases" else None
        world, subject = World(simulator, data.schema, weights), box
    else:
        world = World(simulator, None)
        subject = Foreign(box, world.schema, (world.low, world.high))
    length = max(subject.history, settings.history)
    return Runner(world, subject, returns_of(world.weights, settings), length)


def from_simulation(simulated: Simulated, settings: Settings, blend: Blend | None = None) -> Fitted:
    """Build the predictor, or take a ``blend`` that is at hand, and calibrate it on rollouts."""
    runner, familiar = simulated.runner, None
    predictor: Predictor
    if settings.predictor == "cases":
        assert isinstance(runner.subject, Ours)
        predictor = blend or Blend.fit(runner.subject, runner.returns, settings, simulated.progress)
        scale = predictor.scale()
    else:
        if settings.predictor == "learned" and settings.inputs == "embedding":
            runner.subject.embed(simulated.checks[0].situations[:1])  # if it has none, fail early
        scale = Scale.of(np.vstack([simulated.own.returns, simulated.exploratory.returns]))
        familiar = Familiar.of(simulated.own.situations, runner.world.low, runner.world.high)
        if settings.predictor == "learned":
            predictor = Learned.fit(simulated, settings, scale)
        else:
            predictor = Sampler.fit(simulated, settings)
    checks = simulated.checks
    intervals, source = _calibrated(predictor, checks, runner.returns, settings, "trace")
    return Fitted(
        settings, runner.world.schema, runner.returns, runner.subject, predictor, scale, intervals,
        f"the controller's rollouts on {source}", familiar, _probes(checks),
    )  # fmt: skip


def _from_log(subject: Ours, returns: Returns, settings: Settings, progress: Progress) -> Fitted:
    blend = Blend.fit(subject, returns, settings, progress)
    checks = blend.checks(settings)
    noun = "episode" if blend.calibrates_on_episodes(settings) else "block"
    intervals, source = _calibrated(blend, checks, returns, settings, noun)
    calibration = f"the logged returns of {source}"
    if settings.continuation == "controller" and settings.horizon > 1:
        calibration += ", which followed the log's actions and not the controller's"
    return Fitted(
        settings, blend.data.schema, returns, subject, blend, blend.scale(), intervals,
        calibration, None, _probes(checks),
    )  # fmt: skip


def _calibrated(
    predictor: Predictor,
    checks: Sequence[Outcomes],
    returns: Returns,
    settings: Settings,
    noun: str,
) -> tuple[Intervals, str]:
    n_groups = len(np.unique(np.concatenate([kind.groups for kind in checks])))
    source = counted(n_groups, f"held-out {noun}")
    if n_groups < (needed := groups_needed(settings.coverage)):
        warn(
            f"the intervals rest on only {source}, so they have no ends: to cover "
            f"{100 * settings.coverage:g}% takes at least {needed}. Give more, or ask for a "
            f"coverage of at most {100 * n_groups // (n_groups + 1) / 100}."
        )
    return Intervals.fit(predictor, checks, returns.weights, settings.coverage), source


def _probes(checks: Sequence[Outcomes]) -> Situations:
    situations = Outcomes.join(checks).situations
    some = situations[:: len(situations) // _N_PROBES + 1]
    return Situations.of(some.observations, some.actions, some.steps)


def _resolved(settings: Settings, box: Ours | BlackBox, simulated: bool) -> Settings:
    """Fill in the defaults, and refuse what cannot go together."""
    predictor = settings.predictor or ("learned" if simulated else "cases")
    if predictor == "cases" and not isinstance(box, Ours):
        raise InputError(
            "only an abc-control Controller has cases to forecast from. For any other controller, "
            "give a simulator and use the learned predictor or a sampler."
        )
    if predictor != "cases" and not simulated:
        raise InputError(f'the {predictor} predictor needs a simulator; only "cases" does not.')
    if settings.continuation == "log" and (predictor != "cases" or simulated):
        raise InputError(
            "the log's continuation comes from the cases, and is calibrated on the log. Use the "
            '"cases" predictor without a simulator.'
        )
    if settings.inputs == "embedding" and predictor != "learned":
        raise InputError(f"only the learned predictor reads an embedding, not {predictor!r}.")
    discount = settings.discount
    if discount is None:
        discount = box.model.search.config.discount if isinstance(box, Ours) else _DISCOUNT
    return replace(settings, predictor=predictor, discount=discount)


def _split(traces: list[Any], held_out: Any, settings: Settings) -> tuple[Ints, list[Any]]:
    """The positions of the training traces, and the held-out traces."""
    if isinstance(held_out, Sequence | np.ndarray) and not isinstance(held_out, str):
        if not len(held_out) or {id(trace) for trace in held_out} & set(map(id, traces)):
            raise InputError("held_out must list traces, and none of the simulator's own.")
        return np.arange(len(traces)), list(held_out)
    if not (isinstance(held_out, Real) and 0 < float(held_out) < 1):
        raise InputError(f"held_out is {held_out!r}; give a share between 0 and 1, or traces.")
    if len(traces) < 2:
        raise InputError("the simulator has one trace; calibration needs another to hold out.")
    n = min(max(round(float(held_out) * len(traces)), 1), len(traces) - 1)
    if 2 * (needed := groups_needed(settings.coverage)) <= len(traces):
        n = max(n, needed)
    order = np.random.default_rng(settings.seed).permutation(len(traces))
    return order[n:], [traces[i] for i in order[:n]]

"""The protocol by which a simulator plugs in, and the checks at that boundary."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, warn
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.readers import read_history
from abc_control.corpus.schema import Feature, Schema
from abc_control.forecast.situations import Objects, Situations
from abc_control.solvers.arrays import Bools, Floats

_NEEDED = "action_space", "reward_weights", "traces", "reset", "step", "snapshot", "restore"
_HARMLESS = "OrderEnforcing", "PassiveEnvChecker"  # what gymnasium.make adds by itself


class Simulator(Protocol):
    """A Gymnasium environment that can be rewound, and moved to another input trace.

    It may also have ``feature_names``, ``recent_inputs()`` and ``resume(observations, actions)``;
    docs/forecasts.md describes them.

    Attributes:
        action_space: Like Gymnasium's ``Discrete`` or a bounded ``Box``.
        reward_weights: Each component's weight in the reward, by name.
        traces: The inputs that may drive it. Only the simulator looks inside one.
    """

    action_space: Any
    reward_weights: Mapping[str, float]
    traces: Sequence[Any]

    def reset(self, *, seed: int, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Start an episode on ``options["trace"]``."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """As in Gymnasium. ``info["components"]`` holds each unweighted component by name."""

    def snapshot(self) -> Any:
        """Return a copy of everything that ``step`` changes, with the trace and the place in it."""

    def restore(self, snapshot: Any) -> None:
        """Go back to a snapshot, leaving it fit to be restored again."""

    def swap_trace(self, trace: Any, rng: np.random.Generator) -> None:
        """Keep the system's state, but take later inputs from a random point of ``trace``."""


class World:
    """Runs many episodes in step on one simulator, by snapshots, in stored numbers.

    Args:
        simulator: The user's. It is reset.
        schema: The controller's columns; by default, the simulator's own.
        weights: The components wanted; by default, the simulator's own.
    """

    def __init__(
        self, simulator: Any, schema: Schema | None, weights: Mapping[str, float] | None = None
    ) -> None:
        while type(simulator).__name__ in _HARMLESS:
            simulator = simulator.env
        if missing := [name for name in (*_NEEDED, "swap_trace") if not hasattr(simulator, name)]:
            wrapped = " A wrapper must offer them itself." if hasattr(simulator, "env") else ""
            raise InputError(
                f"the simulator lacks {listed(missing)}.{wrapped} See docs/forecasts.md."
            )
        self.simulator, self.traces = simulator, list(simulator.traces)
        if not self.traces:
            raise InputError("the simulator has no traces.")
        self.weights = _checked_weights(simulator.reward_weights, weights)
        first, _ = simulator.reset(seed=0, options={"trace": self.traces[0]})
        self._names = list(getattr(simulator, "feature_names", ()))
        self.schema = schema or _schema_of(simulator, self._names, first)
        self._columns = _columns_of(self.schema, self._names)
        self._plain = not any(feature.labels for feature in self.schema.features)
        self._shape = getattr(simulator.action_space, "shape", None)
        self.low, self.high = _bounds(simulator.action_space, self.schema.action)
        self._try_out()

    def start(self, traces: Sequence[Any], length: int, rng: np.random.Generator) -> Situations:
        """Begin one episode on each trace. Situations keep ``length`` steps."""
        n, seen, states = len(traces), [], np.full(len(traces), None)
        for i, trace in enumerate(traces):
            seed = int(rng.integers(2**31))
            seen.append(_copy(self.simulator.reset(seed=seed, options={"trace": trace})[0]))
            states[i] = self.simulator.snapshot()
        observations = np.repeat(self._stored(seen)[:, None], length, axis=1)
        actions = np.full((n, length, self.schema.action.width), np.nan)
        return replace(Situations.of(observations, actions, np.zeros(n, np.int64)), states=states)

    def step(
        self, situations: Situations, actions: Floats
    ) -> tuple[Situations, Floats, Bools, Bools]:
        """The next situations, the (n, n_components) amounts, and which ended and which go on."""
        simulator, seen, amounts = self.simulator, [], []
        states = np.full(len(actions), None)
        ended, cut = np.zeros((2, len(actions)), bool)
        for i, action in enumerate(self._decoded(actions)):
            simulator.restore(situations.states[i])
            observation, _, ended[i], cut[i], info = simulator.step(action)
            seen.append(_copy(observation))
            amounts.append(self._amounts(info))
            states[i] = simulator.snapshot()
        earned = np.array(amounts, float)
        if not np.isfinite(earned).all():
            name = list(self.weights)[np.argwhere(~np.isfinite(earned))[0, 1]]
            raise InputError(f"the simulator gave the component {name!r} no finite number.")
        return situations.after(actions, self._stored(seen), states), earned, ended, ~(ended | cut)

    def swapped(self, state: Any, traces: Sequence[Any], rng: np.random.Generator) -> Objects:
        """The state, on each of the traces."""
        moved = np.full(len(traces), None)
        for i, trace in enumerate(traces):
            self.simulator.restore(state)
            self.simulator.swap_trace(trace, rng)
            moved[i] = self.simulator.snapshot()
        return moved

    def recent_inputs(self, situations: Situations) -> Floats:
        """(n, n_numbers) what the simulator says of its recent inputs, or else the observations."""
        if not hasattr(self.simulator, "recent_inputs"):
            return np.nan_to_num(situations.observations[:, -1])
        rows = []
        for state in situations.states:
            self.simulator.restore(state)
            rows.append(np.array(self.simulator.recent_inputs(), float).ravel())
        if not np.isfinite(rows).all():
            raise InputError("the simulator's recent_inputs() gave a number that is not finite.")
        return np.array(rows)

    def check_resumable(self) -> None:
        if not hasattr(self.simulator, "resume"):
            raise InputError(
                "a sampler needs the simulator's state, and this simulator cannot resume from a "
                "history. In Python, pass state=simulator.snapshot(); or use the learned predictor."
            )

    def resumed(self, observations: Floats, actions: Floats) -> Any:
        """A snapshot that carries on from one stored history."""
        self.check_resumable()
        if self._columns is not None:
            observations, known = np.full((len(actions), len(self._names)), np.nan), observations
            observations[:, self._columns] = known
        with self.borrowed():
            self.simulator.resume(observations, self._decoded(actions[:-1]))
            return self.simulator.snapshot()

    def other_actions(self, chosen: Floats, rng: np.random.Generator) -> Floats:
        """Uniform actions; for discrete ones, any but the chosen."""
        if (labels := self.schema.action.labels) is not None:
            return (chosen + rng.integers(1, max(len(labels), 2), chosen.shape)) % len(labels)
        return rng.uniform(self.low, self.high, chosen.shape)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Leave the simulator as it was found, so that its owner's episode can go on."""
        state = self.simulator.snapshot()
        try:
            yield
        finally:
            self.simulator.restore(state)

    def _decoded(self, actions: Floats) -> list[Any]:
        decode = self.schema.action.decode
        if self._shape and not self.schema.action.discrete:
            return list(actions.reshape(len(actions), *self._shape).copy())
        return [decode(action) for action in actions]

    def _amounts(self, info: Any) -> list[float]:
        try:
            return [info["components"][name] for name in self.weights]
        except (KeyError, TypeError, IndexError):
            raise InputError(
                f"the simulator's step must give {listed(list(self.weights))} by name in "
                f'info["components"], but its info is {str(info)[:200]}.'
            ) from None

    def _stored(self, observations: list[Any]) -> Floats:
        if self._columns is not None:
            observations = [np.ravel(one)[self._columns] for one in observations]
        first = read_history(observations[:1], None, self.schema)[0]
        if self._plain and isinstance(observations[0], np.ndarray):
            return np.array(observations, float).reshape(len(observations), first.shape[1])
        return np.vstack([read_history([one], None, self.schema)[0] for one in observations])

    def _try_out(self) -> None:
        """Catch the usual slips: a snapshot that shares its state, and weights that are off."""
        simulator, runs = self.simulator, []
        action, state = self._decoded((self.low + self.high)[None] / 2)[0], simulator.snapshot()
        for _ in range(3):
            observation, reward, _, _, info = simulator.step(action)
            runs.append(np.append(self._stored([observation]), self._amounts(info)).astype(float))
            simulator.restore(state)
        if not np.allclose(runs[0], runs[1:], equal_nan=True):
            warn(
                "after restore, the same action gave another result. Unless the simulator is "
                "meant to be random, its snapshot misses some state or is not a copy."
            )
        total = np.dot(self._amounts(info), list(self.weights.values()))
        if np.isfinite(total) and not np.isclose(total, reward, 1e-4, 1e-6):
            warn(
                f"the simulator's reward is {reward:g}, but its weighted components sum to "
                f"{total:g}. The total that is forecast is their sum."
            )


def _copy(observation: Any) -> Any:
    """A simulator may write its next observation over this one."""
    return observation.copy() if hasattr(observation, "copy") else observation


def _checked_weights(own: Any, wanted: Mapping[str, float] | None) -> dict[str, float]:
    pairs = own.items() if isinstance(own, Mapping) else ()
    if not pairs or not all(
        isinstance(name, str) and isinstance(w, Real) and np.isfinite(float(w)) for name, w in pairs
    ):
        raise InputError(f"reward_weights must map each component's name to a number, not {own!r}.")
    if wanted is not None and dict(own) != dict(wanted):
        raise InputError(
            f"the simulator's components and weights are {dict(own)}, but the forecast is of "
            f"{dict(wanted)}. They must be the same."
        )
    return {name: float(weight) for name, weight in (wanted or own).items()}


def _schema_of(simulator: Any, names: list[str], observation: Any) -> Schema:
    space = simulator.action_space
    if np.asarray(observation).dtype.kind not in "fiub":
        raise InputError("the simulator's observations must be arrays of numbers.")
    features = tuple(map(Feature, names or (f"x{j}" for j in range(np.size(observation)))))
    if hasattr(space, "n") and not getattr(space, "shape", None):
        first = int(getattr(space, "start", 0))
        action = ActionSpace(("action",), tuple(range(first, first + int(space.n))))
    elif (size := np.size(getattr(space, "low", 0))) == 1:
        action = ActionSpace(("action",))
    else:
        action = ActionSpace(tuple(f"action{j}" for j in range(size)), scalar=False)
    return Schema(features, action, episode="episode", time="step")


def _columns_of(schema: Schema, names: list[str]) -> list[int] | None:
    """Where the controller's features stand among the simulator's; None to take all in order."""
    wanted = [feature.name for feature in schema.features]
    if wanted == names or not set(wanted) & set(names):
        return None
    if missing := [name for name in wanted if name not in names]:
        raise InputError(
            f"the simulator does not observe {listed(missing)}; it has {listed(names)}."
        )
    return [names.index(name) for name in wanted]


def _bounds(space: Any, action: ActionSpace) -> tuple[Floats, Floats]:
    """The range of the stored actions; for discrete ones, just the first."""
    if action.discrete:
        return np.zeros(1), np.zeros(1)
    low, high = (np.ravel(getattr(space, end, np.nan)).astype(float) for end in ("low", "high"))
    if len(low) != action.width or not np.isfinite([low, high]).all():
        raise InputError(
            f"the simulator's action_space is {space!r}. It must be Discrete, or a Box with finite "
            "bounds, and match the controller's actions."
        )
    return low, high

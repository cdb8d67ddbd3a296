"""What the environments share: a state vector that a compiled kernel moves along a trace."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from abc_control.common.errors import InputError, require
from abc_control.common.messages import listed
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Floats

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gym")

Folder = str | PathLike[str]
Scheme = Callable[[Floats], Floats]
"""Maps (n, state_size) states to (n,) actions."""
Mixture = Callable[[Any, int, np.random.Generator], Scheme]
"""Makes, for an environment, the scheme that n logged episodes follow."""


class TraceEnv(gymnasium.Env):
    """A Gymnasium environment that also follows ``abc_control.forecast.Simulator``.

    The state begins with every feature that may be observed, in the order of ``FEATURES``.
    ``reset`` takes the options ``trace``, and ``random_start=False`` to play it from its start.
    """

    FEATURES: tuple[str, ...]
    N_STEPS: int
    ENDS: bool  # whether the last step is a real end, and not a time limit
    reward_weights: dict[str, float]

    def __init__(self, traces: Sequence[Any], features: Sequence[str]) -> None:
        if unknown := [name for name in features if name not in self.FEATURES]:
            raise InputError(
                f"there is no feature {listed(unknown)}; choose from {', '.join(self.FEATURES)}."
            )
        if not len(traces):
            raise InputError("traces is empty; give at least one.")
        self.traces, self.feature_names = list(traces), tuple(features)
        self.columns = np.array([self.FEATURES.index(name) for name in features])
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(features),), np.float64)
        self.weights = np.array(list(self.reward_weights.values()))
        self._trace, self._state, self._step = self.traces[0], np.empty(0), self.N_STEPS

    def begin(self, trace: Any, rng: np.random.Generator, random_start: bool) -> Floats:
        """The state at an episode's first decision."""
        raise NotImplementedError

    def advance(self, state: Floats, trace: Any, action: float) -> tuple[float, float, float]:
        """Move ``state`` on by one step, in place, and return the reward's components."""
        raise NotImplementedError

    def move(self, state: Floats, old: Any, new: Any, rng: np.random.Generator) -> None:
        """Put ``state`` at a random point of the ``new`` trace."""
        raise NotImplementedError

    def checked(self, action: Any) -> float:
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        trace = options.get("trace") or self.traces[self.np_random.integers(len(self.traces))]
        self._trace, self._step = trace, 0
        self._state = self.begin(trace, self.np_random, options.get("random_start", True))
        return self._state[self.columns], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._step >= self.N_STEPS:
            raise InputError("no episode is running. Call reset first.")
        amounts = self.advance(self._state, self._trace, self.checked(action))
        self._step += 1
        components = dict(zip(self.reward_weights, amounts, strict=True))
        reward = sum(weight * components[name] for name, weight in self.reward_weights.items())
        over = self._step == self.N_STEPS
        ends = over and self.ENDS, over and not self.ENDS
        return self._state[self.columns], reward, *ends, {"components": components}

    def snapshot(self) -> tuple[Any, Floats, int]:
        return self._trace, self._state.copy(), self._step

    def restore(self, snapshot: tuple[Any, Floats, int]) -> None:
        self._trace, self._state, self._step = snapshot[0], snapshot[1].copy(), snapshot[2]

    def swap_trace(self, trace: Any, rng: np.random.Generator) -> None:
        self.move(self._state, self._trace, trace, rng)
        self._trace = trace

    def play(
        self,
        scheme: Scheme,
        traces: Sequence[Any],
        rng: np.random.Generator,
        random_start: bool = True,
    ) -> tuple[Floats, Floats, Floats]:
        """Run one episode on each trace, all in step, without Gymnasium's overhead.

        Returns:
            (n, N_STEPS + 1, n_features) observations, (n, N_STEPS) actions, and
            (n, N_STEPS, n_components) components.
        """
        states = np.array([self.begin(trace, rng, random_start) for trace in traces])
        rows, seen, taken, earned = list(states), [states[:, self.columns]], [], []
        for _ in range(self.N_STEPS):
            taken.append(np.asarray(scheme(states), float))
            earned.append(np.array(list(map(self.advance, rows, traces, taken[-1].tolist()))))
            seen.append(states[:, self.columns])
        return np.stack(seen, axis=1), np.stack(taken, axis=1), np.stack(earned, axis=1)

    def log(self, mixture: Mixture, n_steps: int, seed: int = 0) -> Dataset:
        """Log a mixture of schemes, from random points of the traces, with named columns."""
        import pandas as pd

        rng, n = np.random.default_rng(seed), max(n_steps // self.N_STEPS, 1)
        scheme = mixture(self, n, rng)
        traces = [self.traces[i] for i in np.resize(rng.permutation(len(self.traces)), n)]
        observations, actions, components = self.play(scheme, traces, rng)
        length = self.N_STEPS
        discrete = isinstance(self.action_space, gymnasium.spaces.Discrete)
        frame = pd.DataFrame(
            observations[:, :-1].reshape(n * length, -1), columns=self.feature_names
        ).assign(
            episode=np.repeat(np.arange(n), length),
            step=np.tile(np.arange(length), n),
            action=actions.ravel().astype(int if discrete else float),
            done=np.tile(np.arange(length) == length - 1, n) & self.ENDS,
            **dict(zip(self.reward_weights, components.reshape(n * length, -1).T, strict=True)),
        )
        return Dataset.read(
            frame, episode="episode", time="step", action="action", terminal="done",
            reward=self.reward_weights, features=self.feature_names,
            action_type="discrete" if discrete else "continuous",
        )  # fmt: skip

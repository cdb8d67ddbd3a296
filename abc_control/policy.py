"""A controller as a Gymnasium policy."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import each_warning_once
from abc_control.corpus.actions import Forbidden
from abc_control.corpus.readers import read_history
from abc_control.corpus.readers.cells.nested import flatten_record
from abc_control.corpus.readers.formats.spaces import describe_space, for_space
from abc_control.decision import Decision
from abc_control.method.deciding import decide
from abc_control.method.model import Model


class Policy:
    """Takes one observation at a time and keeps the history. Get one from ``Controller.policy``.

    Attributes:
        decision: The last decision, with its cases; None at the start of an episode.
    """

    def __init__(
        self, model: Model, epsilon: float | None, quantile: float | None, action_space: Any = None
    ) -> None:
        logged = model.search.data.schema.action_space
        self._space = (
            json.loads(logged or "null") if action_space is None else describe_space(action_space)
        )
        self._model, self._epsilon, self._quantile = model, epsilon, quantile
        self.decision: Decision | None
        self._given: Any = None
        self._warned: set[str] = set()
        self.reset()

    def reset(self) -> None:
        """Forget the history. Call it before each episode."""
        schema = self._model.search.data.schema
        self._observations = np.empty((16, len(schema.features)))
        self._actions = np.empty((16, schema.action.width))
        self._n_steps, self.decision = 0, None

    def __call__(
        self,
        observation: Any,
        *,
        previous_action: Any = None,
        forbidden: Forbidden | None = None,
        fallback: Any = None,
    ) -> Any:
        """Return the action for the episode's next observation.

        Args:
            observation: The features in the log's order, or a dict of them by name.
            previous_action: What was really done last, if the advice was not followed.
            forbidden: As for ``Controller.decide``.
            fallback: Likewise.

        Raises:
            InputError: The observation does not fit the log's columns, or holds no value at all.
        """
        schema, step = self._model.search.data.schema, self._n_steps
        if self.decision is None and previous_action is not None:
            raise InputError("previous_action was given on an episode's first observation.")
        with each_warning_once(self._warned):
            if self.decision is None:
                seen, taken = read_history([observation], None, schema)
            else:
                action = self._given if previous_action is None else _flat(previous_action)
                seen, taken = read_history([observation, observation], [action], schema)
                self._actions[step - 1] = taken[0]
        if seen.size and np.isnan(seen[-1]).all():
            raise InputError(
                "every feature of the observation is missing, so no action can follow."
            )
        if step == len(self._observations):
            self._observations = np.vstack([self._observations] * 2)
            self._actions = np.vstack([self._actions] * 2)
        self._observations[step], self._actions[step] = seen[-1], np.nan
        history = self._observations[: step + 1], self._actions[: step + 1], step
        options: dict[str, Any] = {"epsilon": self._epsilon, "quantile": self._quantile}
        options |= {"forbidden": forbidden, "fallback": _flat(fallback)}
        self.decision = Decision._of(decide(self._model.intact(), *history, **options))
        self._n_steps += 1
        action = self._given = self.decision.action
        if self._space is not None:
            cells = schema.action.cells(schema.action.encode(action))
            action, self._given = for_space(self._space, cells)
        return action.copy() if isinstance(action, np.ndarray) else action


def _flat(action: Any) -> Any:
    """A Dict or a Tuple action's cells, in the order of the log's columns."""
    nested = isinstance(action, Mapping | tuple)
    return [cell for _, cell in flatten_record(action, sort=True)] if nested else action

"""A decision, its candidates, and the logged cases behind them, in the user's own terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Protocol

import numpy as np

from abc_control.corpus.dataset import Dataset, EpisodeId
from abc_control.corpus.schema import Schema
from abc_control.moment import Moment
from abc_control.solvers.arrays import Floats, Ints

Observation = dict[str, float | str | None]


def observation_of(schema: Schema, stored: Floats) -> Observation:
    return {f.name: f.decode(value) for f, value in zip(schema.features, stored, strict=True)}


@dataclass(frozen=True, repr=False)
class Row:
    """One logged step. Everything here was observed; nothing is estimated.

    Attributes:
        episode: Its episode's id.
        step: Its position in that episode, from 0.
    """

    episode: EpisodeId
    step: int
    _data: Dataset = field(compare=False)
    _index: int = field(compare=False)

    def __repr__(self) -> str:
        return f"Row(episode={self.episode!r}, step={self.step})"

    @property
    def source(self) -> str | None:
        """The name of the file it was read from."""
        return self._data.sources[self._position] or None

    @property
    def line(self) -> int | None:
        """Its line in that file, from 1."""
        return int(self._data.lines[self._index]) or None

    @property
    def time(self) -> str | None:
        """Its cell in the time column."""
        return None if self._data.times is None else str(self._data.times[self._index]) or None

    @property
    def observation(self) -> Observation:
        """Its features by name; None where missing."""
        return observation_of(self._data.schema, self._data.observations[self._index])

    @property
    def action(self) -> Any:
        """The action taken."""
        return self._data.schema.action.decode(self._data.actions[self._index])

    @property
    def reward(self) -> float | None:
        """The reward logged on this row."""
        return None if self._data.rewards is None else float(self._data.rewards[self._index])

    @property
    def next_observation(self) -> Observation | None:
        """The features one step later, if they were logged."""
        data = self._data
        if not data.last[self._index]:
            return observation_of(data.schema, data.observations[self._index + 1])
        final = data.final_observations
        if final is None or np.isnan(final[self._position]).all():
            return None
        return observation_of(data.schema, final[self._position])

    @property
    def steps_left(self) -> int:
        """How many later rows its episode has."""
        return int(self._data.starts[self._position + 1]) - self._index - 1

    @property
    def reward_to_end(self) -> float | None:
        """The undiscounted sum of the rewards from this row to its episode's last."""
        rewards, stop = self._data.rewards, self._index + self.steps_left + 1
        return None if rewards is None else float(rewards[self._index : stop].sum())

    @property
    def terminated(self) -> bool:
        """Whether its episode came to a real end, and not only to the end of its recording."""
        return bool(self._data.terminal[self._position])

    @property
    def _position(self) -> int:
        return int(self._data.episodes[self._index])


@dataclass(frozen=True, eq=False)
class Case:
    """Logged rows with the same belief, or nearly, and their share in a candidate.

    Attributes:
        weight: Its share of the blend.
        value: The estimated discounted return from here: its rows' mean. None without rewards.
    """

    weight: float
    value: float | None
    _data: Dataset = field(repr=False)
    _indices: Ints = field(repr=False)

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """Its rows, in the log's order."""
        data, at = self._data, self._indices
        places = zip(data.episodes[at].tolist(), data.steps[at].tolist(), at.tolist(), strict=True)
        return tuple(Row(data.episode_ids[e], step, data, index) for e, step, index in places)

    @property
    def action(self) -> Any:
        """The action that its rows took; their mean, if continuous ones differ."""
        actions = self._data.actions[self._indices]
        same = (actions == actions[0]).all()
        return self._data.schema.action.decode(actions[0] if same else actions.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Candidate:
    """An action that was weighed.

    Attributes:
        action: In the user's labels or units.
        value: Σ weight × case value. None without rewards, or if it has no cases.
        score: What candidates are ranked by: the value less both penalties. Without rewards, a
            discrete action's probability, or minus a continuous action's residual.
        residual: The distance from its belief to the blend of its cases; infinite with no cases.
        supported: Whether it passed the threshold.
        spread: Σ weight × squared distance to its cases. The least wins a tie.
        residual_penalty: What the residual took from its score.
        evidence_penalty: What having few rows, or few like actions, behind it took.
    """

    action: Any
    value: float | None
    score: float
    residual: float
    supported: bool
    spread: float
    residual_penalty: float
    evidence_penalty: float
    _find_cases: Callable[[], tuple[Case, ...]] = field(repr=False)

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """Its supporting cases, heaviest first."""
        return self._find_cases()

    def to_dict(self) -> dict[str, Any]:
        """As ``Decision.to_dict``."""
        result = _attributes(self, *_SHARED, "spread", "residual_penalty", "evidence_penalty")
        return result | {"cases": _case_dicts(self.cases)}


class Panel(Protocol):
    """A further section of a report."""

    @property
    def title(self) -> str:
        """Its heading, as plain text."""

    def to_html(self) -> str:
        """Its body, already escaped. The page runs no script of a panel's, and loads nothing."""


@dataclass(frozen=True, eq=False)
class Decision:
    """A recommended action with its evidence.

    Attributes:
        action, value, score, residual, supported: Those of the chosen candidate. If none passed,
            that is the one with the least residual, and ``supported`` is False.
        cases: The cases that produced it, heaviest first. Their weights sum to one.
        probabilities: Without rewards, the weight on each discrete action. Otherwise None.
        observation: The present features by name.
        epsilon: The largest residual that passed; None under a quantile.
        quantile: The share of candidates that passed; None under an epsilon.
        unfamiliar: What in the history the log never held. Any entry makes it unsupported.
        left_out: The id of the logged episode that this history is, whose rows were not cited.
    """

    action: Any
    value: float | None
    score: float
    residual: float
    supported: bool
    cases: tuple[Case, ...] = field(repr=False)
    probabilities: dict[Any, float] | None = field(repr=False)
    observation: Observation = field(repr=False)
    epsilon: float | None = field(repr=False)
    quantile: float | None = field(repr=False)
    unfamiliar: tuple[str, ...] = field(repr=False)
    left_out: EpisodeId | None = field(repr=False)
    _chosen: Candidate = field(repr=False)
    _others: Callable[[], Iterable[Candidate]] = field(repr=False)
    _moment: Moment = field(repr=False)

    @cached_property
    def candidates(self) -> tuple[Candidate, ...]:
        """Everything that was weighed, best first, so the first is the chosen one."""
        return self._chosen, *self._others()

    def versus(self, action: Any) -> Candidate:
        """Weigh any action as the candidates were, even one that was forbidden or not proposed.

        Raises:
            InputError: It is not a logged label, or has the wrong number of components.
        """
        from abc_control.contrast import candidate_for

        return candidate_for(self, action)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        versus: Any = None,
        panels: Iterable[Panel] = (),
    ) -> str:
        """Return the report: one page that needs no other file and no network.

        Args:
            path: Also write it here. Only an earlier report is replaced.
            versus: The action to compare with; by default, the logged one or the runner-up.
            panels: Further sections.
        """
        from abc_control.report import decision_page, saved

        return saved(decision_page(self, versus, panels), path)

    def record(self, path: str | PathLike[str]) -> None:
        """Append it to a JSON Lines record, with the model's fingerprint, its inputs and its cases.

        Raises:
            InputError: ``path`` holds something other than such a record.
        """
        from abc_control.storage.audit import append

        append([self], path)

    def _repr_html_(self) -> str:
        from abc_control.report import framed

        return framed(self.to_html())

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types. An infinite number becomes None."""
        result = _attributes(self, *_SHARED, "epsilon", "quantile", "unfamiliar", "left_out")
        result["observation"] = plain(self.observation)
        result["probabilities"] = self.probabilities and {
            str(action): share for action, share in self.probabilities.items()
        }
        result["cases"] = _case_dicts(self.cases)
        result["candidates"] = [candidate.to_dict() for candidate in self.candidates]
        return result


_SHARED = "action", "value", "score", "residual", "supported"


def _case_dicts(cases: tuple[Case, ...]) -> list[dict[str, Any]]:
    return [
        _attributes(case, "weight", "value", "action")
        | {"rows": [_attributes(row, "episode", "step", "source", "line") for row in case.rows]}
        for case in cases
    ]


def _attributes(thing: object, *names: str) -> dict[str, Any]:
    return {name: plain(getattr(thing, name)) for name in names}


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple | np.ndarray):
        return [plain(part) for part in value]
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else None
    return value

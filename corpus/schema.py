"""What a log's columns mean, and how stored numbers map back to the user's labels and units."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.labels import UNSEEN
from abc_control.solvers.arrays import Floats

DESIGN = "probability", "cluster", "weight", "duration", "event"
"""The roles of the columns that say how a study was run."""


@dataclass(frozen=True)
class Feature:
    """One observed column: numeric, or text stored as positions in ``labels``.

    A date is stored as days since 1970. One after the ``last_day`` of the log counts as that day.
    """

    name: str
    labels: tuple[str, ...] | None = None
    last_day: float | None = None

    def decode(self, stored: float) -> float | str | None:
        """Return a stored number as the user wrote it, or None where it was missing."""
        if np.isnan(stored):
            return None
        if self.labels is None:
            return float(stored)
        return "(new label)" if stored == UNSEEN else self.labels[int(stored)]


@dataclass(frozen=True)
class Schema:
    """The roles of a log's columns. A role that the log lacks is None.

    Attributes:
        reward: A column or an expression; the same as ``outcome`` if that is all the reward, and
            the weighted sum written out if there are ``components``.
        outcome: A column or an expression with one value per episode.
        encoding: That of the log, and so of later ones, if they are not Unicode.
        components: The name and weight of each part of the reward, if it was given in parts. An
            outcome is then the last of them, with weight 1.
        independent: Whether every row is a decision of its own, with nothing after it.
        date: The column of dates, if ``time`` holds only the clock.
        start: The flag on each episode's first row.
        missing, empty, lagged, max_gap: As for ``Dataset.read``; the last two as the log showed.
        recipe: As JSON, how raw events became the log, and so how later ones do.
        action_space: As JSON, that of the environment that the log came from.
        harms: The name and the expression of each.
        probability, control, cluster, weight, duration, event, horizon: As for ``Dataset.read``.
    """

    features: tuple[Feature, ...]
    action: ActionSpace
    episode: str | None = None
    time: str | None = None
    reward: str | None = None
    terminal: str | None = None
    timeout: str | None = None
    outcome: str | None = None
    encoding: str | None = None
    components: tuple[tuple[str, float], ...] = ()
    independent: bool = False
    date: str | None = None
    start: str | None = None
    missing: tuple[str, ...] | None = None
    empty: tuple[tuple[str, str], ...] = ()
    lagged: tuple[str, ...] | None = None
    max_gap: float | None = None
    recipe: str | None = None
    action_space: str | None = None
    probability: str | None = None
    control: str | None = None
    cluster: str | None = None
    weight: str | None = None
    duration: str | None = None
    event: str | None = None
    horizon: float | None = None
    harms: tuple[tuple[str, str], ...] = ()

    @property
    def control_code(self) -> int | None:
        if self.control is None:
            return None
        several = len(self.action.columns) > 1
        return int(self.action.encode(self.control.split(",") if several else self.control)[0])

    def observation(self, stored: Floats) -> dict[str, float | str | None]:
        """One stored observation by name, as the user wrote it."""
        return {f.name: f.decode(value) for f, value in zip(self.features, stored, strict=True)}

    def read_options(self) -> dict[str, Any]:
        """The arguments with which ``Dataset.read`` takes another log of the same kind."""
        names = "episode", "terminal", "timeout", "start", "encoding", "independent"
        columns = self.action.columns
        parts = dict(self.components[:-1] if self.outcome else self.components)
        return {name: getattr(self, name) for name in (*names, *DESIGN, "control", "horizon")} | {
            "outcome": None if self.duration else self.outcome,
            "time": [self.date, self.time] if self.date else self.time,
            "harms": dict(self.harms) or None,
            "missing": self.missing,
            "empty": dict(self.empty),
            "lagged": self.lagged,
            "max_gap": self.max_gap or np.inf,
            "action": columns[0] if len(columns) == 1 and self.action.scalar else list(columns),
            "action_type": "discrete" if self.action.discrete else "continuous",
            "reward": parts or (None if self.reward == self.outcome else self.reward),
            "features": [feature.name for feature in self.features],
            "categorical": [feature.name for feature in self.features if feature.labels],
        }

    def to_json(self) -> dict[str, Any]:
        return {
            k: v
            for k, v in asdict(self).items()
            if v or k not in ("recipe", "action_space", "harms")
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        def rebuild(kind: type, fields: dict[str, Any]) -> Any:
            return kind(**{name: _tuples(value) for name, value in fields.items()})

        features = tuple(rebuild(Feature, feature) for feature in stored["features"])
        action = rebuild(ActionSpace, stored["action"])
        return rebuild(cls, {**stored, "features": features, "action": action})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value

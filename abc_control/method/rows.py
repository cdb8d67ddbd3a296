"""Logged rows, and the cases that they form, in the user's own terms."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from abc_control.common.mapped import check_source
from abc_control.common.text import without_noise
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.schema import Feature
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

N_NEAREST = 5
_MOST_COMPARED = 4096  # rows of a case; a larger one is of rows that are all but equal
_MOST_LABELS = 3

Range = tuple[float, float, float] | dict[str, float] | None
Observation = dict[str, float | str | None]


@dataclass(frozen=True, repr=False)
class Row:
    """One logged step. Everything here was observed; nothing is estimated.

    Attributes:
        episode: Its episode's id.
        step: Its position in that episode, from 0.
    """

    episode: EpisodeId
    step: int
    _log: Dataset = field(compare=False)
    _index: int = field(compare=False)

    @property
    def _data(self) -> Dataset:
        check_source(self._log.observations)
        return self._log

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
        return self._data.schema.observation(self._data.observations[self._index])

    @property
    def action(self) -> Any:
        """The action taken."""
        return self._data.schema.action.decode(self._data.actions[self._index])

    @property
    def reward(self) -> float | None:
        """The reward logged on this row; None if there is none, or it is not known."""
        return self._earned(self._index + 1)

    @property
    def next_observation(self) -> Observation | None:
        """The features one step later, if they were logged."""
        data = self._data
        if not data.last[self._index]:
            return data.schema.observation(data.observations[self._index + 1])
        final = data.final_observations
        if final is None or np.isnan(final[self._position]).all():
            return None
        return data.schema.observation(final[self._position])

    @property
    def steps_left(self) -> int:
        """How many later rows its episode has."""
        return int(self._data.starts[self._position + 1]) - self._index - 1

    @property
    def reward_to_end(self) -> float | None:
        """The undiscounted sum of the rewards from this row to its episode's last."""
        return self._earned(self._index + self.steps_left + 1)

    @property
    def terminated(self) -> bool:
        """Whether its episode came to a real end, and not only to the end of its recording."""
        return bool(self._data.terminal[self._position])

    def _earned(self, stop: int) -> float | None:
        rewards, unpaid, rows = self._data.rewards, self._data.unpaid, slice(self._index, stop)
        if rewards is None or (unpaid is not None and unpaid[rows].any()):
            return None
        return without_noise(rewards[rows].sum(), np.abs(rewards[rows]).max())

    @property
    def _position(self) -> int:
        return int(self._data.episodes_of(self._index))


def rows_at(data: Dataset, indices: Ints) -> tuple[Row, ...]:
    episodes = data.episodes_of(indices)
    places = episodes.tolist(), (indices - data.starts[episodes]).tolist(), indices.tolist()
    return tuple(Row(data.episode_ids[e], s, data, i) for e, s, i in zip(*places, strict=True))


@dataclass(frozen=True, eq=False)
class Case:
    """One logged row or a cohort of like ones, and its share in a candidate.

    Attributes:
        weight: Its share of the blend.
        value: The estimated discounted return from here; None without rewards. With cohorts,
            that is what is expected of the present, plus ``estimated`` less ``expected``.
            Each of these is kept among the possible returns.
    """

    weight: float
    value: float | None
    _held: Model = field(repr=False)
    _indices: Ints = field(repr=False)
    _present: Floats = field(repr=False)

    @property
    def _model(self) -> Model:
        return self._held.intact()

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """All its rows: the one that explanations show, and then the others in the log's order."""
        if len(self._indices) == 1:
            return rows_at(self._data, self._indices)
        first = self._shown[0]
        return first, *rows_at(self._data, self._indices[self._indices != first._index])

    @cached_property
    def _shown(self) -> tuple[Row, ...]:
        """A cohort is led by its nearest row. Pooled rows are led by the first, which they join."""
        if self._model.search.cases.radii is not None:
            return self.nearest
        return tuple(dict.fromkeys((*rows_at(self._data, self._indices[:1]), *self.nearest)))[
            :N_NEAREST
        ]

    @property
    def n_rows(self) -> int:
        return len(self._indices)

    @property
    def n_episodes(self) -> int:
        """How many episodes its rows come from."""
        return int(np.count_nonzero(np.diff(self._data.episodes_of(self._indices)))) + 1

    @cached_property
    def nearest(self) -> tuple[Row, ...]:
        """Up to five of its rows, nearest to the present first, by the features that count."""
        at, encoder = self._indices, self._model.search.encoder
        if len(at) > 1:
            at = at[:: len(at) // _MOST_COMPARED + 1]
            inputs = encoder.scaler.observations(
                np.vstack([self._present, self._data.observations[at]])
            )
            distances = np.sum(((inputs[1:] - inputs[0]) * encoder.attention) ** 2, axis=1)
            at = at[np.argsort(distances.round(9), kind="stable")[:N_NEAREST]]
        return rows_at(self._data, at)

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """By feature: its rows' least, median and greatest, or their commonest labels' shares."""
        features, columns = self._data.schema.features, self._data.observations[self._indices].T
        return {f.name: range_of(f, column) for f, column in zip(features, columns, strict=True)}

    @property
    def action(self) -> Any:
        """The action that its rows took; their mean, if continuous ones differ."""
        actions = self._data.actions[self._indices]
        if (actions == actions[0]).all():
            return self._data.schema.action.decode(actions[0])
        means = map(without_noise, actions.mean(axis=0), np.abs(actions).max(axis=0))
        return self._data.schema.action.decode(np.array([*means]))

    @property
    def observed(self) -> float | None:
        """The mean ``reward_to_end`` of its rows, as it was logged; None if no row's is known."""
        if self._data.rewards is None:
            return None
        sums = self._model.search.to_end[self._indices]
        if not (known := ~np.isnan(sums)).any():
            return None
        mean = float(np.average(sums[known], weights=self._shares[known]))
        return without_noise(mean, self._model.calibration.return_scale)

    @property
    def expected(self) -> float | None:
        """Of a cohort, the mean return that a network expected of its rows' histories.

        With the planned belief, that is their return after the usual action.
        """
        expected = self._model.expected
        return None if expected is None else self._possible(expected[self._indices])

    @property
    def estimated(self) -> float | None:
        """Of a cohort, the model's estimate of its rows' mean return after their own action."""
        expected, values, at = self._model.expected, self._model.values, self._indices
        return (
            None
            if expected is None or values is None
            else self._possible(expected[at] + values[at])
        )

    def _possible(self, returns: Floats) -> float:
        return self._model.within_possible(float(self._shares @ returns))

    @property
    def _shares(self) -> Floats:
        """Each row's share of the case."""
        counts = self._model.weights_at(self._indices)
        return counts / counts.sum()

    @property
    def _data(self) -> Dataset:
        return self._model.search.data


def range_of(feature: Feature, stored: Floats) -> Range:
    """None if every value is missing."""
    known = stored[~np.isnan(stored)]
    if len(known) == 0:
        return None
    if feature.labels is None:
        return float(known.min()), float(np.median(known)), float(known.max())
    counts = np.bincount(known.astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[: min(_MOST_LABELS, np.count_nonzero(counts))]
    return {feature.labels[code]: float(counts[code] / len(stored)) for code in commonest}

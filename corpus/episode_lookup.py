"""Tell, by content, which logged episode a history is."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.corpus.log import EpisodeId, Log
from abc_control.solvers.arrays import Floats, Ints

_FEW = 16  # episodes that are quicker to compare than to look up
_MOST_CHANCE = 0.05  # that a new episode fits a logged one so well
_MOST_LOSS = 0.001  # that chance, times the share of the log that would be left out
_MOST_MEASURED = 20_000  # rows


class Recogniser:
    """Finds the episode of a log that begins with a given history.

    Values are compared as float32, so a copy that passed through that type is still recognised.
    """

    def __init__(self, data: Log) -> None:
        self._data = data
        openings = _keys(data.observations[data.starts[:-1]])
        self._by_opening = np.argsort(openings, kind="stable")
        self._openings = openings[self._by_opening]

    def find(self, observations: Floats, actions: Floats, hint: EpisodeId | None) -> int | None:
        """Return the position of the one episode that fits, or None.

        Many episodes of a discrete system open alike. Such a history is none of them in
        particular, unless ``hint`` is the id of one. Nor is it one that it could fit by chance.
        The last of ``actions`` is not compared.
        """
        data = self._data
        opening, openings = _keys(observations[:1]), self._openings
        first, stop = openings.searchsorted(opening)[0], openings.searchsorted(opening, "right")[0]
        if first == stop:
            return None
        episodes = self._by_opening[first:stop]
        if len(episodes) > _FEW:
            episodes = self._narrowed(observations, actions, hint)
        # A history that runs on past the end of the log is still that episode, but only if they
        # share more than an opening.
        lengths = data.starts[episodes + 1] - data.starts[episodes]
        episodes = episodes[
            (lengths >= len(observations)) | ((lengths > 1) & ~data.terminal[episodes])
        ]
        start = 0
        while start < len(observations) and len(episodes):
            steps = np.arange(start, min(2 * start + 2, len(observations)))
            episodes = episodes[self._agree(episodes, steps, observations, actions)]
            start = steps[-1] + 1
        named = [e for e in episodes.tolist() if data.episode_ids[e] == hint]
        if not named and len(episodes) != 1:
            return None
        found = named[0] if named else int(episodes[0])
        sure = self._beyond_chance(found, len(observations), int(stop - first), bool(named))
        return found if sure else None

    def _beyond_chance(self, episode: int, n_steps: int, n_alike: int, named: bool) -> bool:
        """Whether a history of so many steps would seldom fit this episode if it were new.

        Args:
            n_alike: How many episodes open as it does.
            named: Whether it has the episode's id too. Ids can be used again.
        """
        data, (opening, going_on) = self._data, self._chances
        length = int(data.starts[episode + 1] - data.starts[episode])
        if named and n_steps >= length:
            return True
        chance = (opening + n_alike - 1) * going_on ** (min(n_steps, length) - 1)
        chance /= data.n_episodes if named and n_steps > 1 else 1  # first episodes share an id
        # Of a log's only episode, a single row is left out.
        share = length / len(data) if data.n_episodes > 1 else 0.0
        return chance <= _MOST_CHANCE and chance * share <= _MOST_LOSS

    @cached_property
    def _chances(self) -> tuple[float, float]:
        """That a new episode opens as some logged one did, and that two equal steps go on alike.

        Each is how often that happens within the log, with one more case than it shows.
        """
        data, repeats = self._data, self._openings[1:] == self._openings[:-1]
        shared = np.sum(np.append(repeats, False) | np.append(False, repeats))
        rows = np.arange(0, len(data) - 1, len(data) // _MOST_MEASURED + 1)
        rows = rows[data.episodes_of(rows) == data.episodes_of(rows + 1)]
        steps = np.hstack(
            [data.observations[rows], data.actions[rows], data.observations[rows + 1]]
        )
        equal, alike = _pairs(data.observations[rows]), _pairs(steps)
        return (shared + 1) / (data.n_episodes + 1), (alike + 1) / (equal + 2)

    def _narrowed(self, observations: Floats, actions: Floats, hint: EpisodeId | None) -> Ints:
        """Enough of the episodes that fit to tell one from several, and the hinted one."""
        begun, acted = _prefixes(observations, actions, np.arange(len(observations)))
        found = [self._positions[hint]] if hint in self._positions else []
        wanted = begun[-1:], np.append(begun[:-1], acted[:-1])
        for (digests, episodes), keys in zip(self._index, wanted, strict=True):
            firsts, stops = (np.searchsorted(digests, keys, side) for side in ("left", "right"))
            for extra in (0, 1):
                found += episodes[(firsts + extra)[firsts + extra < stops]].tolist()
        return np.unique(np.array(found, np.int64))

    @cached_property
    def _index(self) -> list[tuple[NDArray[np.uint64], Ints]]:
        """Sorted digests with their episodes: of every beginning, and of those that may go on."""
        data = self._data
        begun, acted = _prefixes(data.observations, data.actions, data.steps)
        ends = np.flatnonzero(data.last & (data.steps > 0) & ~data.terminal[data.episodes])
        last = np.where(np.isnan(data.actions[ends, 0]), begun[ends], acted[ends])
        pairs = (begun, data.episodes), (last, data.episodes[ends])
        return [(np.sort(digests), episodes[np.argsort(digests)]) for digests, episodes in pairs]

    @cached_property
    def _positions(self) -> dict[EpisodeId | None, int]:
        return {name: position for position, name in enumerate(self._data.episode_ids)}

    def _agree(self, episodes: Ints, steps: Ints, observations: Floats, actions: Floats) -> Ints:
        data = self._data
        rows = data.starts[episodes, None] + steps
        logged = rows < data.starts[episodes + 1, None]
        rows = np.where(logged, rows, 0)
        same = (_rounded(data.observations[rows]) == _rounded(observations[steps])).all(axis=2)
        acts_alike = (_rounded(data.actions[rows]) == _rounded(actions[steps])).all(axis=2)
        same &= acts_alike | ~data.acted[rows] | (steps == len(observations) - 1)
        return np.flatnonzero((same | ~logged).all(axis=1))


def row_digests(rows: NDArray[Any], exact: bool = False) -> NDArray[np.uint64]:
    """(n,) a hash of each row of (n, width) numbers, taken as float32 unless ``exact``."""
    numbers = np.nan_to_num(rows, nan=np.inf) + 0.0 if exact else _rounded(rows)
    bits: NDArray[Any] = np.ascontiguousarray(numbers, float).view(np.uint64)
    bits = bits + np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(factor)
    total = (bits ^ (bits >> np.uint64(31))).sum(axis=1, dtype=np.uint64)
    return (total ^ (total >> np.uint64(29))) * np.uint64(0xD6E8FEB86659FD93)  # so sums keep order


def _pairs(rows: Floats) -> int:
    """How many pairs of rows are equal."""
    counts = np.unique(row_digests(rows), return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _prefixes(observations: Floats, actions: Floats, steps: Ints) -> NDArray[np.uint64]:
    """(2, n_rows) a hash of each row's episode as far as its observation, and its action."""
    seen = row_digests(np.column_stack([steps, observations]))
    taken = row_digests(np.column_stack([-1 - steps, actions]))
    totals = np.cumsum(seen + taken)
    totals -= (totals - seen - taken)[np.arange(len(steps)) - steps]
    return np.stack([totals - taken, totals])


def _keys(rows: Floats) -> NDArray[np.void]:
    """(n,) the bytes of each rounded row, as one item that can be sorted and searched for."""
    padded = np.zeros((len(rows), rows.shape[1] + 1), np.float32)  # a log may have no features
    padded[:, :-1] = _rounded(rows)
    return padded.view(f"V{padded.itemsize * padded.shape[1]}")[:, 0]


def _rounded(values: Floats) -> np.ndarray:
    """float32 with one spelling each for zero and for missing, so that equal means equal bytes."""
    with np.errstate(over="ignore"):
        return np.fmin(values + 0.0, np.inf).astype(np.float32)

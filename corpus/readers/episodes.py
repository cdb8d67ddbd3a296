"""Group rows into episodes, put them in order, and read how each one ended."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.corpus.dataset import Dataset, EpisodeId
from abc_control.corpus.readers.messages import listed, quoted, warn
from abc_control.corpus.readers.numeric import parse_texts, read_flags
from abc_control.corpus.readers.table import Column, Origin
from abc_control.corpus.readers.texts import gather
from abc_control.corpus.readers.times import ambiguous_dates, is_clock, time_keys
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Episodes:
    """How a table's rows form episodes. The other attributes are those of a Dataset.

    Attributes:
        order: (n_rows,) the table's row for each row of the dataset.
    """

    order: Ints
    starts: Ints
    terminal: Bools
    ids: tuple[EpisodeId, ...]
    times: NDArray[np.str_] | None

    @property
    def last_rows(self) -> Ints:
        """(n_episodes,) the table's row that ends each episode."""
        return self.order[self.starts[1:] - 1]

    def dataset(
        self,
        schema: Schema,
        origin: Origin,
        observations: Floats,
        actions: Floats,
        rewards: Floats | None = None,
        components: Floats | None = None,
    ) -> Dataset:
        """Join arrays that are already in this order."""
        lined = origin.lines
        lines = np.zeros(len(self.order), np.int64) if lined is None else lined[self.order]
        source = Path(origin.name).name if origin.file or lined is not None else ""
        return Dataset(
            schema=schema,
            observations=observations,
            actions=actions,
            rewards=rewards,
            starts=self.starts,
            terminal=self.terminal,
            episode_ids=self.ids,
            final_observations=None,
            sources=(source,) * len(self.ids),
            lines=lines,
            times=self.times,
            components=components,
        )


def arrange(
    n_rows: int,
    episode: Column | None,
    time: Column | None,
    terminal: Column | None = None,
    timeout: Column | None = None,
    *,
    training: bool = True,
    independent: bool = False,
) -> Episodes:
    """Sort rows by episode, then by time. Without ids, each end flag closes an episode.

    Outside training, dates of unclear day and month pass if both readings give the same order:
    a short history seldom holds the date that would settle it.
    """
    if independent:
        return _one_each(n_rows, episode, time)
    flags = {column: read_flags(column) for column in (terminal, timeout) if column}
    if episode:
        ids, member = _read_ids(episode.as_text())
    else:
        ends = np.zeros(n_rows, bool)
        for flag in flags.values():
            ends |= flag
        member = np.cumsum(ends) - ends
        ids = tuple(range(member[-1] + 1))

    times = None
    if time:
        time = time.as_text()
        keys, *others = time_keys(time)
        order = np.lexsort((keys, member))
        if any(training or (np.lexsort((other, member)) != order).any() for other in others):
            raise ambiguous_dates(time)
        _check_times(time, keys, member, order, ids if episode else None)
        del keys, others
        times = gather(time.texts or (), time.cells[order])
    else:
        order = np.argsort(member, kind="stable")

    starts = np.concatenate([[0], np.cumsum(np.bincount(member))])
    last_rows = order[starts[1:] - 1]
    for column, flag in flags.items():
        flagged = np.flatnonzero(flag)
        if len(early := flagged[last_rows[member[flagged]] != flagged]):
            row, number = early[0], member[early[0]]
            raise column.error(
                row,
                f"this flag ends episode {quoted(ids[number])}, but the episode goes on to "
                f"{column.origin.row(last_rows[number])}. Set the flag on an episode's last row "
                "only, or give the later rows an episode id of their own.",
            )
    if terminal and timeout and flags[timeout].sum() > 2 and flags[terminal][flags[timeout]].all():
        warn(
            f"{terminal.title} is set on every timeout too, so those episodes count as really "
            "ended. If it only marks last rows, clear it where the recording stopped."
        )
    ended = flags[terminal][last_rows] if terminal else np.zeros(len(ids), bool)
    return Episodes(order, starts, ended, ids, times)


def _one_each(n_rows: int, episode: Column | None, time: Column | None) -> Episodes:
    """Make each row an episode that really ends. Ids that repeat become "7#1", "7#2", ..."""
    ids: tuple[EpisodeId, ...] = tuple(range(n_rows))
    order, times = np.arange(n_rows), None
    if episode:
        ids, member = _read_ids(episode.as_text())
        order = np.argsort(member, kind="stable")
        if len(ids) < n_rows:
            counts = zip(ids, np.bincount(member).tolist(), strict=True)
            ids = tuple(f"{name}#{k + 1}" for name, count in counts for k in range(count))
    if time:
        time = time.as_text()
        times = gather(time.texts or (), time.cells[order])
    return Episodes(order, np.arange(n_rows + 1), np.ones(n_rows, bool), ids, times)


def _read_ids(column: Column) -> tuple[tuple[EpisodeId, ...], NDArray[Any]]:
    """Return the sorted ids, and (n_rows,) each row's position among them."""
    texts = column.texts or ()
    if column.blank.any():
        row = column.first_row(column.blank)
        raise column.error(row, f"the episode id is missing ({column.shown(row)}). Fill it in.")
    spelled: list[Any] = list(texts)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,99}", text) for text in texts):
        spelled = [int(text) for text in texts]
        ids = sorted(set(spelled))
    elif not np.isfinite(numbers := parse_texts(column).values).all():
        ids = sorted(set(texts))
        _check_case(column, ids)
    elif (
        (numbers % 1 == 0).all()
        and np.abs(numbers).max() < 2**53
        and not any(re.search(r"^[+-]?0\d|[eE]", text) for text in texts)
    ):
        spelled = [int(number) for number in numbers]
        ids = sorted(set(spelled))
    else:
        ids = [text for _, text in sorted(set(zip(numbers.tolist(), texts, strict=True)))]
    positions = {name: position for position, name in enumerate(ids)}
    return tuple(ids), np.array([positions[name] for name in spelled], np.int32)[column.cells]


def _check_case(column: Column, ids: list[str]) -> None:
    first: dict[str, str] = {}
    for name in ids:
        if (other := first.setdefault(name.casefold(), name)) != name:
            warn(f"{column.title}: {listed([other, name])} were read as different episodes.")
            return


def _check_times(
    time: Column,
    keys: NDArray[Any],
    member: NDArray[Any],
    order: Ints,
    ids: tuple[EpisodeId, ...] | None,
) -> None:
    keys, member = keys[order], member[order]
    together = member[1:] == member[:-1]
    if (twice := together & (keys[1:] == keys[:-1])).any():
        step = int(twice.argmax())
        row, earlier = order[step + 1], time.origin.row(order[step])
        problem = f"the time {time.shown(row)} is also on {earlier}"
        if ids is None:
            raise time.error(row, f"{problem}. If these are two episodes, name the episode column.")
        raise time.error(
            row,
            f"{problem}, in the same episode {quoted(ids[member[step]])}. "
            "Remove one of the rows, or give them different times.",
        )
    if is_clock(time) and keys.max() < 24 * 3600:
        wraps = together & (np.diff(keys) > 12 * 3600) & (order[1:] < order[:-1])
        if wraps.any():
            warn(
                f"{time.place(order[wraps.argmax()])}: clock times are sorted within one day. "
                "If this episode runs past midnight, add the date."
            )

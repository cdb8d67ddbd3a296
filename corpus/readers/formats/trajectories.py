"""Build the Table of a format that fixes its own roles: D4RL, Minari or a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed, quoted, warn
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.limits import MAX_NESTING, check_width
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.nested import as_rows, joined, split_array
from abc_control.corpus.readers.cells.table import Preset, Table
from abc_control.corpus.readers.cells.transitions import real_ends
from abc_control.corpus.readers.formats.arrow_table import EVERYTHING, from_numpy, table_of
from abc_control.corpus.readers.formats.spaces import (
    Spaces,
    action_type_of,
    float32_box,
    label_columns,
)
from abc_control.solvers.arrays import Bools

Cells = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Episode:
    """One episode of n steps. Observations and actions are arrays, or dicts or tuples of them.

    Attributes:
        observations: n + 1 of them, or n if what followed the last step was not logged.
    """

    observations: Any
    actions: Any
    rewards: Any
    terminations: Any
    truncations: Any


def split_values(values: Any, letter: str, source: str) -> Cells:
    """Split observations (``letter`` x) or actions (a) into columns, named as ``from_arrays`` does.

    A dictionary's entries keep their keys, in sorted order.
    """
    cells = _split(values, "", source, 0)
    check_width(len(cells), source)
    if isinstance(values, Mapping):
        return cells
    if letter == "a" and list(cells) == [""]:
        return {"action": cells[""]}
    return {f"{letter}{position}": column for position, column in enumerate(cells.values())}


def _split(values: Any, name: str, source: str, depth: int) -> Cells:
    if depth > MAX_NESTING:
        raise InputError(f"{source}: values are nested more than {MAX_NESTING} deep.")
    if isinstance(values, Mapping | tuple):
        keys = sorted(values, key=str) if isinstance(values, Mapping) else range(len(values))
        parts = (_split(values[key], joined(name, key), source, depth + 1) for key in keys)
        return {title: cells for part in parts for title, cells in part.items()}
    return split_array(name, as_rows(values, name or "an array", source), source)


def preset_table(
    origin: Origin,
    features: Cells,
    actions: Cells,
    rewards: NDArray[Any] | Cells | None,
    ends: tuple[Bools, Bools],
    final: Cells,
    **more: Any,
) -> Table:
    """Join columns of one length.

    Args:
        ends: (n_rows,) terminal and timeout flags. One is set on each episode's last row.
        final: (n_episodes,) for each feature, what followed the last row; empty if never logged.
        more: Further fields of the Preset.
    """
    taken, columns = set(map(name_key, features)), dict(features)

    def add(name: str, cells: NDArray[Any]) -> str:
        while name_key(name) in taken:  # An observation may have an entry called "reward".
            name = f"logged {name}"
        taken.add(name_key(name))
        columns[name] = cells
        return name

    reward: str | dict[str, float] | None = None
    if isinstance(rewards, dict):
        reward = {add(name, cells): 1.0 for name, cells in rewards.items()}
    elif rewards is not None:
        reward = add("reward", rewards)
    single = all(cells.dtype == np.float32 for cells in actions.values())
    if single and list(actions) != ["action"] and not more.get("action_space"):
        more["action_space"] = float32_box(len(actions))
    after = Origin(f"{origin.name}, the episodes' final observations")
    preset = Preset(
        action=[add(name, cells) for name, cells in actions.items()],
        scalar=list(actions) == ["action"],
        reward=reward,
        terminal=add("terminal", ends[0]),
        timeout=add("timeout", ends[1]),
        final={name: Column.of_values(name, after, cells) for name, cells in final.items()},
        **more,
    )
    arrays = {name: from_numpy(name, origin, cells) for name, cells in columns.items()}
    return replace(table_of(pa.table(arrays), origin, EVERYTHING), preset=preset)


def episodes_table(episodes: Sequence[Episode], origin: Origin, spaces: Spaces) -> Table:
    """Join whole episodes."""
    if not episodes:
        raise InputError(f"{origin.name} has no episodes.")
    parts = [_parts(episode, f"{origin.name}, episode {i}") for i, episode in enumerate(episodes)]
    for number, (seen, taken, _) in enumerate(parts):
        if (list(seen), list(taken)) != (list(parts[0][0]), list(parts[0][1])):
            raise InputError(
                f"{origin.name}, episode {number} has the columns {listed([*seen, *taken])}, but "
                f"episode 0 has {listed([*parts[0][0], *parts[0][1]])}."
            )
    observed, chosen, steps = zip(*parts, strict=True)
    lengths = [len(part["rewards"]) for part in steps]

    def rows(cells: Sequence[Cells]) -> Cells:
        pairs = list(zip(cells, lengths, strict=True))
        return {key: np.concatenate([part[key][:n] for part, n in pairs]) for key in cells[0]}

    starts, flat = np.cumsum([0, *lengths]), rows(steps)
    last = np.zeros(starts[-1], bool)
    last[starts[1:] - 1] = True
    origin = replace(origin, starts=starts)
    ended = flat["terminations"].astype(bool)
    if (early := (ended | flat["truncations"].astype(bool)) & ~last).any():
        warn(
            f"{origin.name}: {counted(early.sum(), 'end flag')} in mid-episode had no effect, "
            f"first on {origin.row(int(early.argmax()))}."
        )
    final = {}
    for key, cells in observed[0].items():
        pairs = zip(observed, lengths, strict=True)
        after = [part[key][n] if len(part[key]) > n else np.nan for part, n in pairs]
        final[key] = np.array(after, float if cells.dtype.kind in "fiu" else object)
    cut = flat["truncations"].astype(bool)[last]
    ended[last] = real_ends(ended[last], cut, np.array(lengths), "terminations", "truncations")
    ends = (last & ended, last & ~ended)
    labelled = label_columns(spaces[0]) if spaces[0] else []
    categorical = [name for name, is_label in zip(observed[0], labelled, strict=False) if is_label]
    more: dict[str, Any] = {"categorical": categorical, "action_type": action_type_of(spaces[1])}
    more["action_space"] = spaces[1]
    return preset_table(origin, rows(observed), rows(chosen), flat["rewards"], ends, final, **more)


def _parts(episode: Episode, source: str) -> tuple[Cells, Cells, Cells]:
    steps = {
        key: as_rows(getattr(episode, key), key, source).reshape(-1)
        for key in ("rewards", "terminations", "truncations")
    }
    seen = split_values(episode.observations, "x", source)
    taken = split_values(episode.actions, "a", source)
    if not (n_steps := len(steps["rewards"])):
        raise InputError(f"{source} has no steps.")
    for group, spare in ((steps, 0), (taken, 0), (seen, 1)):
        for key, cells in group.items():
            if not n_steps <= len(cells) <= n_steps + spare:
                raise InputError(
                    f"{source}: {quoted(key)} has {counted(len(cells), 'row')}, but there are "
                    f"{counted(n_steps, 'reward')}."
                )
    return seen, taken, steps

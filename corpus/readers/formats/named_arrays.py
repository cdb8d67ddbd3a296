"""Read arrays by name: a D4RL dictionary or HDF5 file, an npz file, or a dictionary of columns."""

import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed, quoted, warn
from abc_control.corpus.readers.cells import transitions
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.limits import check_unpacked, check_width
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.nested import as_rows, split_array
from abc_control.corpus.readers.cells.numeric import read_flags
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.arrow_table import from_numpy, table_of, unread
from abc_control.corpus.readers.formats.trajectories import Cells, preset_table, split_values
from abc_control.solvers.arrays import Bools

_KEYS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts"),
    "rewards": ("rewards", "reward", "rews"),
    "terminals": (
        *("terminals", "terminal", "terminations", "terminated"),
        *("is terminal", "dones", "done"),
    ),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated", "episode terminals", "is last"),
    "starts": ("episode starts", "episode start", "is first"),
    "next": ("next observations", "next observation", "next obs", "next states", "next state"),
}
_ASIDES = ("infos", "metadata", "episode_returns", "discrete_action", "version")


def transition_keys(names: list[str]) -> dict[str, str]:
    """Find the arrays of D4RL's layout. There are none if the arrays are a table's columns."""
    spelled = {name_key(name): name for name in names}
    found = {
        role: next(spelled[key] for key in keys if key in spelled)
        for role, keys in _KEYS.items()
        if not spelled.keys().isdisjoint(keys)
    }
    others = [n for n in names if n not in found.values() and n.split("/")[0] not in _ASIDES]
    standard = "observations" in spelled and spelled.keys().isdisjoint(("episode", "episodes"))
    return found if {"observations", "actions"} <= found.keys() and (standard or not others) else {}


def read_named(arrays: Mapping[Any, Any], origin: Origin, request: Request) -> Table:
    arrays = {str(key): values for key, values in arrays.items()}
    keys = transition_keys(list(arrays))
    if not keys:
        return _plain_table(arrays, origin, request)
    spare = [name for name in arrays if name not in keys.values()]
    if others := [name for name in spare if name.split("/")[0] not in _ASIDES]:
        warn(f"{origin.name}: {listed(others)} not read, as no part of D4RL's layout.")
    found = {role: (key, arrays[key]) for role, key in keys.items()}
    return _transitions(found, spare, origin, request)


def load_npz(archive: zipfile.ZipFile, name: str, size: int) -> dict[str, NDArray[Any]]:
    """Load an npz file's arrays, checking each header first. Nothing is unpickled."""
    arrays, n_bytes = {}, 0
    for member in archive.namelist():
        key = member.removesuffix(".npy")
        with archive.open(member) as stream:
            short = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
            if dtype.hasobject and key.split("/")[0] in _ASIDES:
                continue
            if dtype.hasobject:
                raise InputError(
                    f"{name}: {quoted(key)} holds pickled Python objects, which could run code. "
                    "Save it as an array of numbers or of text, with astype(float) or astype(str)."
                )
            n_bytes += math.prod(shape) * max(dtype.itemsize, 8)
            check_unpacked(n_bytes, size, name)
            stream.seek(0)
            arrays[key] = npy.read_array(stream, allow_pickle=False)
    return arrays


def _check_lengths(lengths: list[tuple[str, int]], source: str) -> int:
    first, n_rows = lengths[0]
    for key, length in lengths:
        if length != n_rows:
            raise InputError(
                f"{source}: {quoted(key)} has {counted(length, 'row')} but {quoted(first)} has "
                f"{n_rows:,}. Every array needs one row per decision."
            )
    if not n_rows:
        raise InputError(f"{source} has no rows.")
    return n_rows


def _plain_table(arrays: dict[str, Any], origin: Origin, request: Request) -> Table:
    check_width(len(arrays), origin.name)
    cells: list[tuple[str, NDArray[Any]]] = []
    for key, values in arrays.items():
        if values is None or np.isscalar(values) or getattr(values, "ndim", None) == 0:
            warn(f"{origin.name}: {quoted(key)} is one value and not a column, so it was not read.")
            continue
        array = as_rows(values, quoted(key), origin.name)
        for field in array.dtype.names or [None]:
            part = array if field is None else array[field]
            cells += split_array(field or key, part, origin.name).items()
        check_width(len(cells), origin.name)
    if not cells:
        raise InputError(f"{origin.name} holds no arrays.")
    n_rows = _check_lengths([(key, len(values)) for key, values in cells], origin.name)
    columns = [
        from_numpy(key, origin, values) if request.select([key]) else unread(n_rows)
        for key, values in cells
    ]
    return table_of(pa.table(columns, [key for key, _ in cells]), origin, request)


def _transitions(
    found: dict[str, tuple[str, Any]], spare: list[str], origin: Origin, request: Request
) -> Table:
    source = origin.name
    parts: dict[str, Cells] = {}
    by_name = "rewards" in found and isinstance(found["rewards"][1], Mapping)
    for role, (key, values) in found.items():
        values = values if isinstance(values, Mapping) else as_rows(values, quoted(key), source)
        parts[role] = split_values(values, "a" if role == "actions" else "x", source)
        single = role in ("terminals", "timeouts", "starts") or (role == "rewards" and not by_name)
        if not parts[role] or (single and len(parts[role]) > 1):
            raise InputError(
                f"{source}: {quoted(key)} has {len(parts[role])} values per row, but needs one."
            )
    sizes = [(found[role][0], len(cells)) for role in parts for cells in parts[role].values()]
    n_rows = _check_lengths(sizes, source)
    seen, following = parts["observations"], parts.get("next", {})
    if following and list(following) != list(seen):
        raise InputError(
            f"{source}: {quoted(found['next'][0])} has {counted(len(following), 'feature')} but "
            f"{quoted(found['observations'][0])} has {len(seen)}, or their names differ."
        )

    def flags(role: str) -> Bools:
        if role not in parts:
            return np.zeros(n_rows, bool)
        (cells,) = parts[role].values()
        return read_flags(Column.of_values(found[role][0], origin, cells))

    terminal, timeout = flags("terminals"), flags("timeouts")
    flagged = terminal | timeout
    flagged[:-1] |= flags("starts")[1:]
    if "terminals" in found and "timeouts" in found:
        lengths = np.diff(np.flatnonzero(flagged), prepend=-1)
        names = found["terminals"][0], found["timeouts"][0]
        terminal[flagged] = transitions.real_ends(
            terminal[flagged], timeout[flagged], lengths, *names
        )
    _report_runs(terminal, source)
    same = np.ones(n_rows, bool)
    for name, cells in following.items():
        same &= transitions.continues(seen[name], cells)
    breaks = ~same & ~flagged
    breaks[-1] = False
    flagged &= ~transitions.late_timeouts(timeout & ~terminal, same)
    if breaks.any():
        transitions.report_breaks(breaks, source)
    elif parts.keys().isdisjoint(("timeouts", "starts", "next")) and request.max_steps is None:
        transitions.refuse_unmarked_limit(list(seen.values()), terminal, source)
    if request.max_steps is not None:
        flagged |= transitions.time_limits(flagged | breaks, request.max_steps)
    ends = flagged | breaks
    ends[-1] = True
    unknown = transitions.crosses_reset(same, flagged)[ends]
    final = {
        name: np.where(unknown, np.nan if cells.dtype.kind in "fiu" else None, cells[ends])  # type: ignore[arg-type]
        for name, cells in following.items()
    }
    rewards = parts["rewards"] if by_name else next(iter(parts.get("rewards", {}).values()), None)
    marks = terminal, ends & ~terminal
    return preset_table(origin, seen, parts["actions"], rewards, marks, final, unread=spare)


def _report_runs(terminal: Bools, source: str) -> None:
    if (again := terminal[1:] & terminal[:-1]).any() and not terminal.all():
        warn(
            f"{source}: {counted(again.sum(), 'terminal row')} directly after another, first on "
            f"row {again.argmax() + 1}. Each was read as an episode of one row."
        )

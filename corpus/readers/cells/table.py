"""The form in which every format hands over its cells, before they are given a meaning."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted
from abc_control.corpus.log import ActionType
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.texts import clean


@dataclass(frozen=True)
class Request:
    """What the caller will ask of a table, so that a format can skip work and find its header.

    Attributes:
        named: Columns that the caller expects.
        as_text: Those whose spelling matters even where it looks like a number.
        others: Whether the columns that are not named are needed too.
        optional: Columns that are needed if they exist.
        encoding: That of a text file which is not Unicode.
        sheet: A workbook's sheet.
        max_steps: The time limit of arrays in D4RL's layout.
        ignored: Columns that will get no role.
        dates: Whether columns that are named like dates are needed, to look for a trend.
    """

    named: Sequence[str]
    as_text: Sequence[str]
    others: bool
    optional: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    max_steps: int | None = None
    ignored: Sequence[str] = ()
    dates: bool = False

    @cached_property
    def _keys(self) -> tuple[set[str], set[str]]:
        return set(map(name_key, [*self.named, *self.optional])), set(map(name_key, self.as_text))

    def needs(self, name: str) -> bool:
        """Tell whether a nested column must be split. If not, its cells may have any shape."""
        key = name_key(name)
        if any(key in _groups(wanted)[1:] for wanted in self._keys[0]):
            return True
        return key not in map(name_key, self.ignored) and bool(self.select([name]))

    def select(self, names: Sequence[str]) -> dict[int, bool]:
        """Map the position of each column to read to whether it must be kept as text."""
        wanted, as_text = self._keys
        wholes = {group for key in wanted for group in _groups(key)[1:]}  # as printed arrays
        return {
            position: key in as_text
            for position, key in enumerate(map(name_key, names))
            if self.others
            or key in wholes
            or not wanted.isdisjoint(_groups(key))
            or (self.dates and "date" in key.split())
        }


def _groups(key: str) -> list[str]:
    """List a name and the groups that hold it: "a.b 0" is in "a.b" and in "a"."""
    return [key, *(key[: cut.start()] for cut in re.finditer(r"\.| \d+$", key))]


@dataclass(frozen=True)
class Preset:
    """The roles in a format that fixes them. The columns that are not named here are features.

    Attributes:
        categorical: Features whose numbers are labels.
        final: For each feature, what followed each episode's last row; empty if never logged.
        unread: What else the source holds.
        action_space: The environment's, as Minari describes it, if the source tells.
    """

    action: Sequence[str]
    scalar: bool
    reward: str | dict[str, float] | None
    terminal: str
    timeout: str
    action_type: ActionType | None = None
    categorical: Sequence[str] = ()
    final: dict[str, Column] = field(default_factory=dict)
    unread: Sequence[str] = ()
    action_space: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """The header's names, and the requested columns by their position in it."""

    origin: Origin
    names: Sequence[str]
    columns: dict[int, Column]
    n_rows: int
    preset: Preset | None = None

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def matches(self, name: str) -> list[int]:
        """Find the columns with this name or, failing that, with another spelling of it."""
        alike = self._positions.get(name_key(name), [])
        return [position for position in alike if self.names[position] == clean(name)] or alike

    def members(self, name: str) -> list[int]:
        """Find the columns with this name or, failing that, its parts, such as "name.0"."""
        key = name_key(name)
        return self.matches(name) or [
            position for position, other in enumerate(self.names) if key in _groups(name_key(other))
        ]

    def find_group(self, name: str, role: str) -> list[Column]:
        """Return the column that ``name`` means, or the columns of its parts."""
        parts = [] if self.matches(name) else [self.names[part] for part in self.members(name)]
        return [self.find(part, role) for part in parts or [name]]

    def find(self, name: str, role: str) -> Column:
        """Return the one column that ``name`` means."""
        found = self.matches(name)
        if not found:
            raise self.unknown(name, role)
        if len(found) > 1:
            raise InputError(
                f"{self.origin.name}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quoted(name)}. Rename or remove one."
            )
        if found[0] not in self.columns:
            raise InputError(f"{self.origin.name}: {quoted(name)} is ignored, but also {role}.")
        return self.columns[found[0]]

    def unknown(self, name: str, role: str) -> InputError:
        close = difflib.get_close_matches(name_key(name), list(self._positions), n=1)
        hint = f" Did you mean {self.names[self._positions[close[0]][0]]!r}?" if close else ""
        return InputError(
            f"{self.origin.name} has no column {quoted(name)} ({role}).{hint} "
            f"Its columns are {listed(self.names, 40)}."
        )

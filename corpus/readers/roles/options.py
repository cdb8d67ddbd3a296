"""The options of ``Dataset.read``, and the names that give a column its role without them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from abc_control.common.checks import real, whole
from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.readers.cells.column import cell_text
from abc_control.corpus.readers.cells.names import DAY_NAMES, as_name, as_names, is_list
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.roles.default_features import twin_names
from abc_control.corpus.readers.roles.harms import checked_harms
from abc_control.corpus.readers.roles.rewards import names_in
from abc_control.corpus.schema import DESIGN

CONVENTIONAL_NAMES = {
    "episode": (
        *("episode", "episode id", "episode index", "episodes"),
        *("trajectory", "trajectory id", "traj id"),
    ),
    "time": ("step", "timestep", "time step", "time", "timestamp", "frame index"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards", "next.reward"),
    "terminal": (
        *("terminal", "terminals", "terminated", "termination", "terminations"),
        *("is terminal", "done", "dones", "is done", "next.terminated", "next.done"),
    ),
    "timeout": (
        *("timeout", "timeouts", "truncated", "truncation", "truncations", "is truncated"),
        *("next.truncated", "timelimit.truncated", "info.timelimit.truncated"),
        *("is last", "episode terminals"),
    ),
    "start": ("episode start", "episode starts", "is first", "is init", "new episode"),
    "weight": ("sample weight", "sampling weight", "survey weight", "sample weights", "pweight"),
}
"""The names that give a column its role unasked. Of several in one table, the first here wins."""

ORDER = ("episode", "time", "terminal", "timeout", "start")


@dataclass(frozen=True)
class Columns:
    """What the user said about a log; see ``Dataset.read``."""

    episode: str | None = None
    time: str | Sequence[str] | None = None
    action: str | Sequence[str] | None = None
    reward: str | Mapping[str, float] | None = None
    terminal: str | None = None
    timeout: str | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    outcome: str | None = None
    categorical: Sequence[str] | None = None
    encoding: str | None = None
    sheet: str | None = None
    max_steps: int | None = None
    independent: bool | None = None
    start: str | None = None
    missing: Sequence[object] | None = None
    empty: Mapping[str, object] | None = None
    lagged: Sequence[str] | None = None
    max_gap: float | None = None
    probability: str | None = None
    control: Any = None
    cluster: str | None = None
    weight: str | None = None
    duration: str | None = None
    event: str | None = None
    horizon: float | None = None
    harms: Mapping[str, str] | None = None

    def request(self) -> Request:
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if not isinstance(self.independent, bool | None):
            raise InputError(f"independent is {self.independent!r}; give True or False.")
        if self.max_steps is not None:
            whole("max_steps", self.max_steps)
        if not isinstance(self.empty, Mapping | None):
            raise InputError('empty must map columns to meanings, as in {"dose": 0}.')
        if self.max_gap is not None and not (isinstance(self.max_gap, Real) and self.max_gap > 0):
            raise InputError(f"max_gap is {self.max_gap!r}; give a number above 0.")
        self._check_censoring()
        as_text = self.given("episode", "time", "categorical", "cluster")
        as_text += [gap.join(as_names(self.time)) for gap in (", ", ",") if is_list(self.time)]
        named = [*as_text, *(as_names(self.action) or ["action"])]
        rest = (self.terminal, self.timeout, self.start, self.features, self.ignore)
        named += [name for given in rest for name in as_names(given)] + self.given(*DESIGN)
        amounts = [
            *as_names(self.reward),
            *as_names(self.outcome),
            *checked_harms(self.harms).values(),
        ]
        named += [name for text in amounts for name in names_in(text)]
        for role in ("episode", "time"):
            as_text += CONVENTIONAL_NAMES[role] if getattr(self, role) is None else ()
        optional = [name for names in CONVENTIONAL_NAMES.values() for name in names]
        optional += [*twin_names(as_names(self.features)), *DAY_NAMES]
        options = self.encoding, as_name(self.sheet), self.max_steps, as_names(self.ignore)
        return Request(named, as_text, self.features is None, optional, *options, dates=True)

    def _check_censoring(self) -> None:
        if (self.duration is None) != (self.event is None):
            raise InputError("a censored time needs both its duration and its event; give both.")
        if self.duration is not None and self.outcome is not None:
            raise InputError("the duration is the outcome, so leave out the other one.")
        if self.horizon is not None and self.duration is None:
            raise InputError("horizon restricts a censored time; give the duration and the event.")
        if self.horizon is not None:
            real("horizon", self.horizon, 0, math.inf, 0, math.inf)

    def kept(self) -> dict[str, Any]:
        """What a schema keeps of these, besides the roles."""
        return {
            "encoding": self.encoding,
            "independent": bool(self.independent),
            "harms": tuple(checked_harms(self.harms).items()),
            "missing": None if self.missing is None else tuple(as_names(self.missing)),
            "empty": tuple((str(k), cell_text(v)) for k, v in (self.empty or {}).items()),
            "lagged": None if self.lagged is None else tuple(as_names(self.lagged)),
        }

    def given(self, *roles: str) -> list[str]:
        """The names that were given these uses."""
        return [name for role in roles for name in as_names(getattr(self, role))]

    def claimed(self, table: Table) -> set[str]:
        """The names, as the table spells them, of the columns that were given a use."""
        roles = (*CONVENTIONAL_NAMES, *DESIGN, "outcome", "features", "ignore", "categorical")
        names = self.given(*roles)
        return {table.names[position] for name in names for position in table.members(name)}


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"there is no encoding {quoted(encoding)}. Give one such as cp1250 or shift_jis."
        ) from None

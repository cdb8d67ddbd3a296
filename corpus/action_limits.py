"""What the user allows a controller to do. `--help` loads this, so no numpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import inf
from typing import Any

from abc_control.common.checks import real, whole
from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted

_MOST_HELD, _MOST_CONDITIONS = 255, 100


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Actions that a controller may not take, now or in the future that it counts on.

    Attributes:
        low: The least action: a number, or numbers by action column.
        high: The greatest, likewise.
        max_change: The most that it may differ from the action before, likewise.
        max_departure: The most that a continuous action may differ from usual practice, likewise.
            It does not bind your own fallback.
        min_hold: How many steps an action lasts at least. An episode's first is a switch too.
        forbid: Conditions on the features and the action, such as "temp > 26 and valve > 40".
            One that cannot be told, for an empty cell, forbids.
        give_way: Where no action meets them all, break ``max_change`` or ``min_hold`` as little as
            possible, and say so. Otherwise there is no decision.
    """

    low: float | Mapping[str, float] | None = None
    high: float | Mapping[str, float] | None = None
    max_change: float | Mapping[str, float] | None = None
    max_departure: float | Mapping[str, float] | None = None
    min_hold: int = 1
    forbid: str | Sequence[str] = ()
    give_way: bool = False

    def __post_init__(self) -> None:
        for name, least in {"low": -inf, "high": -inf, "max_change": 0, "max_departure": 0}.items():
            given = getattr(self, name)
            if isinstance(given, Mapping):
                given = {
                    str(key): real(f"{name} of {quoted(key)}", value, least, inf, inf, -inf)
                    for key, value in given.items()
                }
            elif given is not None:
                given = real(name, given, least, inf, inf, -inf)
            object.__setattr__(self, name, given)
        object.__setattr__(self, "min_hold", whole("min_hold", self.min_hold, 1, _MOST_HELD))
        conditions = [self.forbid] if isinstance(self.forbid, str) else self.forbid
        if not isinstance(conditions, Sequence) or not all(isinstance(c, str) for c in conditions):
            raise InputError('forbid must list conditions as text, such as "age < 2 and dose > 0".')
        whole("the number of conditions", len(conditions), 0, _MOST_CONDITIONS)
        object.__setattr__(self, "forbid", tuple(conditions))
        if not isinstance(self.give_way, bool):
            raise InputError(f"give_way is {quoted(self.give_way)}; give true or false.")

    def __hash__(self) -> int:
        return hash((self.min_hold, self.forbid))


def limits_of(given: Any) -> Limits | None:
    """Take limits, or their fields as a file holds them. None if they limit nothing."""
    if isinstance(given, Mapping):
        names = [field.name for field in fields(Limits)]
        given = {str(key).replace("-", "_"): value for key, value in given.items()}
        if unknown := [key for key in given if key not in names]:
            raise InputError(f"{quoted(unknown[0])} is no limit. They are {listed(names)}.")
        given = Limits(**given)
    if not isinstance(given, Limits | None):
        raise InputError(f"limits must be a Limits, not {type(given).__name__}.")
    return None if given == Limits() else given

"""Check the arguments that the explanation methods share."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed, quoted
from abc_control.solvers.arrays import Floats, as_floats

TIMEOUT = 10.0
BUDGET = 60.0
_MAX_COST_RATIO = 1e6

Names = tuple[str, ...]


class PointError(InputError):
    """A fault of this one input, which the same arguments need not have at another."""


def checked_seconds(value: object, name: str) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise InputError(f"{name} is {quoted(value)}, but must be a positive number of seconds.")
    return float(value)


def per_feature(values: Any, what: str, names: Names, *, shared: bool = False) -> Floats:
    """Return (n_inputs,) finite numbers, from a list or by name; one for all if ``shared``."""
    if hasattr(values, "detach"):  # a torch tensor
        values = values.detach().cpu().numpy()
    elif isinstance(values, Mapping) or (
        hasattr(values, "keys") and set(names) <= set(values.keys())
    ):
        if missing := [name for name in names if name not in values]:
            raise InputError(f"{what} has no value for {listed(missing)}.")
        values = [values[name] for name in names]
    elif hasattr(values, "keys") and set(names) & set(values.keys()):
        raise InputError(f"{what} has only some of the features' names: {listed(names)}.")
    array = as_floats(values, what)
    if shared and array.size == 1:
        array = np.full(len(names), array.item())
    if array.size != len(names) or max(array.shape, default=1) != array.size:
        found = counted(array.size, "value") if array.ndim < 2 else f"shape {array.shape}"
        raise InputError(f"{what} has {found}, but the network has {counted(len(names), 'input')}.")
    array = array.ravel()
    _refuse(~np.isfinite(array), array, what, names, "a finite number")
    return array


def _refuse(bad: Any, values: Floats, what: str, names: Names, rule: str) -> None:
    if bad.any():
        i = int(bad.argmax())
        raise InputError(f"{what} is {values[i]:g} for {quoted(names[i])}, but must be {rule}.")


def checked_radius(radius: Any, names: Names) -> Floats:
    radii = per_feature(radius, "radius", names, shared=True)
    _refuse(radii < 0, radii, "radius", names, "zero or more")
    return radii


def checked_costs(costs: Any, names: Names) -> Floats:
    values = per_feature(costs, "costs", names)
    _refuse(values <= 0, values, "the cost", names, "positive")
    if values.max() > _MAX_COST_RATIO * values.min():
        raise InputError(f"costs may differ by a factor of {_MAX_COST_RATIO:,.0f} at most.")
    return values


def checked_ranges(ranges: Any, x: Floats, names: Names) -> Floats:
    """Return (n_inputs, 2) limits that hold x. None is no limit."""
    ranges = {} if ranges is None else ranges
    if isinstance(ranges, Mapping):
        given = {position(key, "ranges", names): pair for key, pair in ranges.items()}
        ranges = [given.get(i, (None, None)) for i in range(len(names))]
    limits = as_floats(ranges, "ranges")
    if limits.shape != (len(names), 2):
        raise InputError(
            f"ranges has shape {limits.shape}, but needs a (low, high) pair for each of "
            f"{counted(len(names), 'input')}."
        )
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    for name, value, (low, high) in zip(names, x, limits, strict=True):
        if low > high:
            raise InputError(f"the range of {quoted(name)} runs backwards, {low:g} to {high:g}.")
        if not low <= value <= high:
            raise PointError(
                f"{quoted(name)} is {value:g}, outside its valid range of {low:g} to {high:g}."
            )
    return limits


def position(feature: Any, what: str, names: Names) -> int:
    """Find a feature by its name or its index."""
    if isinstance(feature, str) and feature in names:
        return names.index(feature)
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise InputError(
        f"{what} has {quoted(feature)}, which is neither an index from 0 to {len(names) - 1} nor "
        f"one of {listed(names)}."
    )


def checked_order(order: Any, names: Names) -> list[int]:
    if isinstance(order, str) or not isinstance(order, Iterable):
        raise InputError(f"order is {quoted(order)}, but must be 'sensitivity' or list features.")
    positions = [position(feature, "order", names) for feature in order]
    for i, name in enumerate(names):
        if (count := positions.count(i)) != 1:
            raise InputError(
                f"order lists {quoted(name)} {count} times, but must list every feature once."
            )
    return positions

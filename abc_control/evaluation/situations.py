"""What is known at a step, by name, and the plain conditions that can be put on it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from abc_control.common.text import show
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Bools, Floats, Ints

STEP_NUMBER = "step number"
_N_CUTS = 48
_MOST_LABELS = 24  # of one column, the commonest
_OPPOSITES: dict[str, Any] = {"<=": ">", ">": "<=", "==": "!=", "!=": "=="}
_WORDS = {"<=": "≤", ">": ">", "==": "is", "!=": "is not"}


@dataclass(frozen=True)
class Condition:
    """A test of one column. ``print`` puts it in words.

    Attributes:
        column: A feature, "previous" and the action's name, or "step number".
        operator: "<=", ">", "==" or "!=".
        value: A number or a label. None asks whether the cell is empty.
        if_missing: Whether an empty cell meets "<=" or ">"; None if the log has none.
    """

    column: str
    operator: Literal["<=", ">", "==", "!="]
    value: Any
    if_missing: bool | None = None

    def __str__(self) -> str:
        value = "missing" if self.value is None else show(self.value, 10)
        text = f"{show(self.column)} {_WORDS[self.operator]} {value}"
        return text + " or missing" * bool(self.if_missing)


def in_words(conditions: Sequence[Condition]) -> str:
    several = len(conditions) > 1
    parts = (f"({one})" if one.if_missing and several else str(one) for one in conditions)
    return " and ".join(parts) or "always"


def earlier_names(space: ActionSpace) -> list[str]:
    """The columns of the action before."""
    names = [", ".join(space.columns)] if space.discrete else space.columns
    return [f"previous {name}" for name in names]


class Column(NamedTuple):
    """(n,) numbers, or positions among the labels. NaN where empty."""

    cells: Floats
    labels: Sequence[Any] | None


class Situations:
    """The features at some rows, with the previous action and the step's number."""

    def __init__(self, log: Dataset, rows: Ints, sequential: bool) -> None:
        self.n, space, steps = len(rows), log.schema.action, log.steps[rows]
        pairs = zip(log.schema.features, log.observations[rows].T, strict=True)
        self.columns = {feature.name: Column(cells, feature.labels) for feature, cells in pairs}
        if sequential:
            before = np.where(steps[:, None] > 0, log.actions[rows - 1], np.nan)
            for name, cells in zip(earlier_names(space), before.T, strict=True):
                self.columns.setdefault(name, Column(cells, space.labels))
            self.columns.setdefault(STEP_NUMBER, Column(steps.astype(float), None))

    def only(self, names: Iterable[str]) -> Situations:
        kept = copy.copy(self)
        kept.columns = {name: self.columns[name] for name in names}
        return kept

    def meet(self, conditions: Iterable[Condition]) -> Bools:
        """(n,) where all of them hold."""
        met = np.ones(self.n, bool)
        for one in conditions:
            cells, labels = self.columns[one.column]
            if one.operator in ("<=", ">"):
                held = cells <= one.value if one.operator == "<=" else cells > one.value
                missing = one.operator == ">" if one.if_missing is None else one.if_missing
                met &= np.where(np.isnan(cells), missing, held)
            elif one.value is None:
                met &= np.isnan(cells) == (one.operator == "==")
            else:
                code = list(labels).index(one.value) if labels else one.value
                met &= (cells == code) == (one.operator == "==")
        return met

    def conditions(self, name: str) -> Iterator[Condition]:
        """Those worth trying on a column. Each has an ``opposite``, which is not listed."""
        cells, labels = self.columns[name]
        known = cells[~np.isnan(cells)]
        gaps = len(known) < self.n
        if gaps:
            yield Condition(name, "==", None)
        values, counts = np.unique(known[known >= 0] if labels else known, return_counts=True)
        if labels or len(values) == 2:
            for value in values[np.argsort(-counts, kind="stable")[:_MOST_LABELS]].tolist():
                yield Condition(name, "==", labels[int(value)] if labels else value)
        elif len(values) > 2:
            for cut in round_cuts(known, _N_CUTS):
                for side in (True, False) if gaps else (None,):
                    yield Condition(name, "<=", cut, side)

    def opposite(self, one: Condition) -> Condition:
        cells, labels = self.columns[one.column]
        if one.operator == "==" and len(pair := np.unique(cells)) == 2 and not np.isnan(pair[1]):
            values = [labels[int(code)] for code in pair] if labels else pair.tolist()
            return Condition(one.column, "==", values[values[0] == one.value])
        side = None if one.if_missing is None else not one.if_missing
        return Condition(one.column, _OPPOSITES[one.operator], one.value, side)


def round_cuts(values: Floats, n_parts: int) -> list[float]:
    """Round numbers near the quantiles. Rounding also keeps any one row's value off a page."""
    levels = np.arange(1, n_parts) / n_parts
    quantiles = np.quantile(values, levels, method="lower")
    marks = np.unique(np.r_[values.min(), quantiles, values.max()])
    cuts = set()
    for quantile in np.unique(quantiles[quantiles < marks[-1]]).tolist():
        limit = marks[marks > quantile][0]  # take the shortest number before the next mark
        top = math.ceil(math.log10(limit - quantile)) + 2
        powers = range(top, top - 4, -1)
        rounded = (round(math.ceil(quantile / 10**p - 1e-9) * 10.0**p, -p) for p in powers)
        cuts.add(next((cut + 0.0 for cut in rounded if cut < limit), quantile))
    return sorted(cuts)


def simplified(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """Without any that a later one on the same column implies."""

    def implied(one: Condition, by: Condition) -> bool:
        if one.column != by.column or (by.if_missing and not one.if_missing):
            return False
        if one.operator == "!=":
            return by.operator == "==" or (one.value is None and by.operator != "!=")
        tighter = by.operator == one.operator != "=="
        return tighter and (by.value <= one.value) == (one.operator == "<=")

    return tuple(
        one
        for i, one in enumerate(conditions)
        if not any(implied(one, by) for j, by in enumerate(conditions) if j != i)
    )

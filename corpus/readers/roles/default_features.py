"""Decide which of the columns without a role are no features either."""

import re
from collections.abc import Iterable

import numpy as np

from abc_control.common.messages import quoted
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.limits import MAX_FEATURE_LABELS
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.cells.texts import blocks
from abc_control.corpus.readers.cells.times import holds_times
from abc_control.corpus.readers.roles.features import holds_dates, holds_labels

_INDEX_NAMES = ("index", "level 0", "rownames", "row names", "row", "#")
_MOST_COUNTED = 100_000


def present_twin(column: Column, table: Table) -> Column | None:
    """Return the column "x" if this one is "next_x" or "x_next", or is "new_x" and leads it."""
    named = re.fullmatch(r"(next|new)[ .](.+)|(.+) next", name_key(column.name))
    found = table.matches(named[2] or named[3]) if named else []
    twin = table.columns.get(found[0]) if len(found) == 1 else None
    if twin and named and named[1] == "new":  # new_cases is not what cases became
        numbers = column.texts is None and twin.texts is None
        return twin if numbers and np.mean(column.cells == np.roll(twin.cells, -1)) >= 0.5 else None
    return twin


def twin_names(names: Iterable[str]) -> list[str]:
    """List the names of the columns that would hold what these became."""
    return [t for n in names for t in (f"next {n}", f"next.{n}", f"{n} next", f"new {n}")]


def reason_to_leave_out(column: Column, table: Table) -> str | None:
    key = name_key(column.name)
    if column.empty.all():
        return "it is entirely empty"
    if not key or re.fullmatch(r"unnamed: \d+| index level \d+ | null dask index ", key):
        return "it has no name, like a saved index"
    if twin := present_twin(column, table):
        return f"it holds what {quoted(twin.name)} became after the action"
    if key.startswith("next."):
        return "its name says that it followed the action"
    if column.texts is None:
        return _numbers_reason(column, key)
    if holds_times(column):
        return "it holds dates or times"
    return _labels_reason(column) if holds_labels(column) else None


def _numbers_reason(column: Column, key: str) -> str | None:
    cells = column.cells
    if key in _INDEX_NAMES and (cells % 1 == 0).all() and len(np.unique(cells)) == len(cells):
        return "it numbers the rows"
    if holds_dates(column):
        return "its name and its values suggest dates, written as numbers"
    return None


def _labels_reason(column: Column) -> str | None:
    labels: set[str] = set()
    for block in blocks(column.written):
        labels.update(map(str.casefold, block))
        if len(labels) > _MOST_COUNTED:
            return f"with over {_MOST_COUNTED:,} different texts, it looks like an identifier"
    n_labels, n_filled = len(labels), column.counts[~column.blank].sum()
    if n_labels > min(max(10, n_filled / 4), MAX_FEATURE_LABELS) or 5 < n_labels == n_filled:
        return (
            f"with {n_labels:,} different texts in {n_filled:,} rows, "
            "it looks like an identifier or free text"
        )
    return None

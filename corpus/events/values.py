"""Read one item's values, among the rows of a raw table, as numbers or as labels."""

from dataclasses import dataclass, replace

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings
from abc_control.corpus.events.recipe import Item
from abc_control.corpus.readers.cells import limits, numeric
from abc_control.corpus.readers.cells.blanks import without_codes, without_usual_codes
from abc_control.corpus.readers.cells.column import Column, Origin, cell_text
from abc_control.corpus.readers.cells.labels import collect_labels, match_key
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.features import holds_labels
from abc_control.solvers.arrays import Floats, Ints

_ADVICE = (
    " Or let the recipe say what it means: list it in missing, or give the item values = "
    '{ "<0.1" = 0.05 } or labels = true.'
)


@dataclass(frozen=True, kw_only=True)
class _Part(Origin):
    """Some of a table's rows, which messages call by their places in the whole."""

    whole: Origin
    chosen: Ints

    def row(self, row: int) -> str:
        return self.whole.row(int(self.chosen[row]))


def part_of(column: Column, rows: Ints) -> Column:
    whole = column.origin
    origin = _Part(whole.name, decimal=whole.decimal, whole=whole, chosen=rows)
    return replace(column.taken(rows), origin=origin)


def read_values(
    column: Column, item: Item, missing: list[object] | None, training: bool
) -> tuple[Floats, tuple[str, ...] | None]:
    """Return (n_rows,) numbers or positions in the labels, with NaN for empty; and any labels."""
    if not len(column.cells):
        return np.empty(0), () if item.labels else None
    if item.values:
        meanings = {match_key(old): cell_text(new) for old, new in item.values.items()}
        column = column.as_text()
        column = replace(column, texts=[meanings.get(match_key(t), t) for t in column.texts or ()])
    if missing:
        alone = Table(column.origin, [column.name], {0: column}, len(column.cells))
        column = without_codes(alone, missing, (), ()).columns[0]
    if holds_labels(column) if item.labels is None else item.labels:
        column = column.as_text()
        advice = "Group them with values, or leave the item out."
        limits.check_count(len(set(column.written)), limits.MAX_FEATURE_LABELS, item.title, advice)
        labels, codes = collect_labels(column)
        return codes, labels
    if missing is None and training:
        _refuse_codes(column)
    elif missing is None:
        column = without_usual_codes(column, strict=False)
    return numeric.read_numbers(column, _ADVICE), None


def _refuse_codes(column: Column) -> None:
    """Whether a number stands apart depends on later ones too, so only the recipe may drop it."""
    try:
        with held_warnings() as caught:
            without_usual_codes(column)
    except InputError as error:
        caught = [str(error)]
    if caught:
        raise InputError(
            f"{caught[0].split(', like a code')[0]}, like a code for an empty cell. List such "
            "codes at the top of the recipe, as in missing = [-9999], or give missing = []."
        )

"""Join the batches of a text format into one Arrow table, with plain numbers as numbers."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from abc_control.corpus.readers.cells.column import MISSING
from abc_control.corpus.readers.formats.arrow_table import LINE

_EMPTY = [*MISSING, *map(str.upper, MISSING)]


def joined_batches(
    read: Callable[[], Iterable[pa.Table]], as_text: Callable[[str], bool], decimal: str | None
) -> pa.Table:
    """Convert each batch as it comes, so that a numeric column costs 8 bytes a row.

    Args:
        read: Yields the batches from the start. It is called again if a column turns to text after
            its first batch, since numbers do not keep their spellings.
        as_text: Whether the column of this name must stay text.
    """
    numbers, texts = set[str](), {LINE}

    def converted(batch: pa.Table) -> pa.Table:
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        for name in columns.keys() - texts:
            if as_text(name) or (values := _numbers(columns[name], decimal)) is None:
                texts.add(name)
            else:
                numbers.add(name)
                columns[name] = values
        return pa.table(columns)

    batches = list(map(converted, read()))
    if numbers & texts:
        batches = list(map(converted, read()))
    no_rows = pa.table({LINE: pa.array([], pa.int64())})
    return pa.concat_tables(batches or [no_rows], promote_options="default")


def _numbers(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    """None unless every cell is empty, or a number that can be read in one way only."""
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        return pc.if_else(pc.is_in(cells, pa.array(_EMPTY)), None, cells).cast(pa.float64())
    return None

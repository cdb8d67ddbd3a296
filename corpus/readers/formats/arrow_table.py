"""Turn the Arrow table that every format gives into a Table of numbers and texts.

A format that has lines puts each row's in the column ``LINE``. In place of a column that the
request does not need, it may put :func:`unread`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.corpus.readers.cells.column import Column, Origin, cell_text
from abc_control.corpus.readers.cells.limits import MAX_NESTING, check_width
from abc_control.corpus.readers.cells.nested import joined, uneven_lists
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.cells.texts import Dates, Packed, clean, in_arrow, packed

LINE = "\0line"  # which no header spells
LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
EVERYTHING = Request((), (), others=True)
_TEXT = pa.large_string()
_VIEWS = {pa.string_view(): _TEXT, pa.binary_view(): pa.large_binary()}


def table_of(cells: pa.Table, origin: Origin, request: Request) -> Table:
    """Split the nested columns, and read those that are requested."""
    if LINE in cells.column_names:
        origin = replace(origin, lines=cells[LINE].to_numpy())
        cells = cells.drop_columns(LINE)
    names, columns = list[str](), dict[int, Column]()
    for name, values in zip(map(clean, cells.column_names), cells.columns, strict=True):
        if values.type.num_fields and not request.needs(name):
            names.append(name)
            continue
        for key, part in _leaves(name, plain(values), origin):
            for as_text in request.select([key]).values():
                columns[len(names)] = _column(key, origin, part, as_text)
            names.append(key)
            check_width(len(names), origin.name)
    return Table(origin, names, columns, cells.num_rows)


def unread(n_rows: int) -> pa.Array:
    """A nested column is read only if it is needed, and this one takes no room."""
    return pa.nulls(n_rows, pa.struct({"unread": pa.null()}))


def from_numpy(name: str, origin: Origin, values: NDArray[Any]) -> pa.Array:
    """Convert an (n_rows,) array of any type. What is no number becomes text."""
    if values.dtype.kind in "fiub":
        native = np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
        return pa.array(np.ascontiguousarray(values, native))
    column = Column.of_values(name, origin, values)
    return in_arrow(column.texts or []).take(column.cells)


def plain(values: Any) -> Any:
    """Write out dictionaries and views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind := values.type):
        entries = _VIEWS.get(kind.value_type, kind.value_type)
        return values.cast(pa.dictionary(kind.index_type, entries)).cast(entries)
    return values.cast(_VIEWS[kind]) if kind in _VIEWS else values


def _leaves(name: str, values: Any, origin: Origin, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Split structs and lists of one length into plain arrays."""
    if depth > MAX_NESTING:
        raise InputError(f"{origin.name}: values are nested more than {MAX_NESTING} deep.")
    if values.type == pa.string():
        values = values.cast(_TEXT)  # all its chunks together may pass 2 GiB
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(name, plain(values.storage), origin, depth)
    elif pa.types.is_struct(kind):
        for field, part in zip(kind, values.flatten(), strict=True):
            yield from _leaves(clean(joined(name, field.name)), plain(part), origin, depth + 1)
    elif isinstance(kind, LISTS):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        first = int(np.argmax(lengths > 0)) if len(lengths) else 0
        width = int(lengths[first]) if len(lengths) else 0
        if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
            place = f"{origin.name}, row {odd[0]}, column {quoted(name)}"
            raise uneven_lists(place, lengths[odd[0]], f"{width} on row {first}")
        check_width(width, origin.name)
        flat, starts = plain(values.flatten()), np.cumsum(lengths, dtype=np.int64) - lengths
        for position in range(width):
            part = flat.take(pa.array(starts + position, mask=lengths == 0))
            yield from _leaves(joined(name, position), part, origin, depth + 1)
    elif pa.types.is_null(kind) or pa.types.is_float16(kind):
        yield name, values.cast(pa.float64())
    else:
        yield name, values


def _column(name: str, origin: Origin, values: pa.Array, as_text: bool) -> Column:
    if not as_text and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        numbers = values.to_numpy(zero_copy_only=False)
        return Column(name, origin, numbers.astype(np.float64, copy=False))
    if values.type.num_fields:
        raise InputError(f"{origin.name}, column {quoted(name)} holds {values.type}. Ignore it.")
    if values.type == _TEXT:
        values = values.fill_null("")
    if _rises(values):  # Then none repeats, and looking for equal ones would be wasted.
        codes = np.arange(len(values), dtype=np.intc)
    else:
        coded = values.dictionary_encode(null_encoding="encode")
        codes, values = coded.indices.to_numpy(), coded.dictionary
    return Column(name, origin, codes, packed(_texts(values)))


def _texts(values: pa.Array) -> Iterable[str]:
    if pa.types.is_timestamp(values.type):
        return Dates(_written_dates(values).fill_null(""), values.to_numpy(zero_copy_only=False))
    if values.type == _TEXT or pa.types.is_integer(values.type):
        return Packed(values.cast(_TEXT).fill_null(""))
    return map(cell_text, values.to_pandas().tolist())


def _rises(values: pa.Array) -> bool:
    if values.null_count or not (values.type == _TEXT or pa.types.is_timestamp(values.type)):
        return False
    return bool(pc.all(pc.less(values[:-1], values[1:])).as_py())


def _written_dates(dates: pa.TimestampArray) -> pa.LargeStringArray:
    """Write them as pandas prints them: with no needless fraction, and a zone as its offset."""
    local = pa.array(dates.to_pandas().dt.tz_localize(None)) if dates.type.tz else dates
    rounded = local.cast(pa.timestamp("s"), safe=False)
    texts = rounded.cast(_TEXT)
    for unit in ("us", "ns"):
        if pc.any(finer := pc.not_equal(rounded.cast(local.type), local)).as_py():
            rounded = local.cast(pa.timestamp(unit), safe=False)
            texts = pc.if_else(finer, rounded.cast(_TEXT), texts)
    if not dates.type.tz:
        return texts
    offsets = pc.subtract(local, dates.cast(local.type)).dictionary_encode()
    zones = [str(timezone(gap))[3:] or "+00:00" for gap in offsets.dictionary.to_pylist()]
    nothing = pa.scalar("", _TEXT)
    return pc.binary_join_element_wise(texts, in_arrow(zones).take(offsets.indices), nothing)

"""Read Parquet and Arrow files."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from abc_control.common.errors import InputError, require
from abc_control.common.messages import parsing, quoted
from abc_control.corpus.readers.cells import limits
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.limits import MAX_NESTING
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.nested import joined, uneven_lists
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.frame import Parts, table_of_series


def open_columnar(
    stream: BinaryIO, name: str, only: str | None = None, request: Request | None = None
) -> tuple[int, Iterator[tuple[str, Any]]]:
    """Return the number of rows, and each column's name and Arrow array, loaded when reached.

    With ``only``, a Parquet file's other columns may be left out. As in a DataFrame, the
    index that pandas saved there is a column only if the ``request`` names it.
    """
    size = stream.seek(0, 2)
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    if start != b"PAR1":
        ipc, whole = require("pyarrow.ipc", "arrow"), start == b"ARRO"
        reader = ipc.open_file(stream) if whole else ipc.open_stream(stream)
        batches, n_bytes = [], 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if whole else reader:
            batches.append(batch)
            limits.check_unpacked(n_bytes := n_bytes + batch.nbytes, size, name)
        table = require("pyarrow", "arrow").Table.from_batches(batches, reader.schema)
        named = zip(table.column_names, table.columns, strict=True)
        return table.num_rows, _decoded(named, size, name)

    parquet = require("pyarrow.parquet", "arrow")
    layout = parquet.read_metadata(stream)
    limits.check_width(layout.num_columns, name)
    groups = [layout.row_group(position) for position in range(layout.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(layout.num_columns)]
    n_bytes = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    # A text that repeats is stored once. Where it shares the last one's start, assume the worst.
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    deltas = [chunk for chunk in texts if any("DELTA" in way for way in chunk.encodings)]
    limits.check_unpacked(n_bytes, size, name)
    coded = {chunk.path_in_schema for chunk in texts} - {chunk.path_in_schema for chunk in deltas}
    file = parquet.ParquetFile(stream, metadata=layout, read_dictionary=list(coded))
    if longest := max((chunk.total_uncompressed_size for chunk in deltas), default=0):
        n_rows = min(max(limits.unpacked_limit(size) // longest, 1), 65_536)
        for batch in file.iter_batches(n_rows, columns=[c.path_in_schema for c in deltas]):
            limits.check_unpacked(n_bytes := n_bytes + batch.nbytes, size, name)
    names = file.schema_arrow.names
    if len(set(names)) < len(names):
        return layout.num_rows, _decoded(zip(names, file.read().columns, strict=True), size, name)
    if request is not None:
        wanted = Request([*request.named, *request.ignored], (), False, request.optional)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        names = [key for key in names if key not in index or wanted.select([key])]
    names = [key for key in names if only is None or name_key(key) == name_key(only)]
    stored = ((key, file.read([key], use_threads=False)[key]) for key in names)
    return layout.num_rows, _decoded(stored, size, name)


def _decoded(stored: Iterable[tuple[str, Any]], size: int, name: str) -> Iterator[tuple[str, Any]]:
    """Write out the texts that a dictionary stands for, if they are within the limit."""
    n_bytes = 0
    for key, values in stored:
        n_bytes += sum(map(_decoded_bytes, values.chunks))
        limits.check_unpacked(n_bytes, size, name)
        yield key, _plain(values)


def _plain(values: Any) -> Any:
    """Write out dictionaries and views, which few of Arrow's functions take."""
    arrow, kind = require("pyarrow", "arrow"), values.type
    views = {arrow.string_view(): arrow.large_string(), arrow.binary_view(): arrow.large_binary()}
    if arrow.types.is_dictionary(kind):
        plain = views.get(kind.value_type, kind.value_type)
        return values.cast(arrow.dictionary(kind.index_type, plain)).cast(plain)
    return values.cast(views[kind]) if kind in views else values


def _decoded_bytes(values: Any) -> int:
    arrow, compute = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    if arrow.types.is_struct(kind := values.type):
        return sum(map(_decoded_bytes, values.flatten()))
    if isinstance(kind, arrow.ListType | arrow.LargeListType | arrow.FixedSizeListType):
        return _decoded_bytes(values.flatten())
    if arrow.types.is_string_view(kind) or arrow.types.is_binary_view(kind):
        views = np.frombuffer(values.buffers()[1] or b"", np.uint32)  # many may share one text
        return int(views[4 * values.offset :: 4][: len(values)].sum(dtype=np.int64))
    if not arrow.types.is_dictionary(kind) or arrow.types.is_primitive(kind.value_type):
        return 0
    lengths = compute.binary_length(values.dictionary.cast(arrow.large_binary()))
    return int(compute.sum(lengths.take(values.indices)).as_py() or 0)


def read_arrow(frame: Any, request: Request) -> Table:
    """Read a frame that offers Arrow's interface, as polars' and DuckDB's do."""
    with parsing("the DataFrame", "an Arrow table"):
        table = require("pyarrow", "arrow").table(frame)
    stored = zip(table.column_names, map(_plain, table.columns), strict=True)
    return table_of_columns(table.num_rows, stored, Origin("the DataFrame"), request)


def table_of_columns(
    n_rows: int, stored: Iterable[tuple[str, Any]], origin: Origin, request: Request
) -> Table:
    import pandas as pd

    def split(key: str, values: Any) -> Parts | None:
        if values.type.num_fields and not request.needs(key):
            return None
        leaves = _leaves(key, values.combine_chunks(), origin)
        return [(title, pd.Series(pd.arrays.ArrowExtensionArray(part))) for title, part in leaves]

    return table_of_series(stored, split, origin, n_rows, request)


def _leaves(name: str, values: Any, origin: Origin, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Split structs and lists of one length into plain arrays."""
    arrow, compute = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    kind = (values := _plain(values)).type
    if depth > MAX_NESTING:
        raise InputError(f"{origin.name}: values are nested more than {MAX_NESTING} deep.")
    if isinstance(kind, arrow.BaseExtensionType):
        yield from _leaves(name, values.storage, origin, depth)
    elif arrow.types.is_struct(kind):
        for field, part in zip(kind, values.flatten(), strict=True):
            yield from _leaves(joined(name, field.name), part, origin, depth + 1)
    elif isinstance(kind, arrow.ListType | arrow.LargeListType | arrow.FixedSizeListType):
        lengths = compute.list_value_length(values).fill_null(0).to_numpy()
        first = int(np.argmax(lengths > 0)) if len(lengths) else 0
        width = int(lengths[first]) if len(lengths) else 0
        if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
            place = f"{origin.name}, row {odd[0]}, column {quoted(name)}"
            raise uneven_lists(place, lengths[odd[0]], f"{width} on row {first}")
        limits.check_width(width, origin.name)
        flat, starts = values.flatten(), np.cumsum(lengths, dtype=np.int64) - lengths
        for position in range(width):
            part = flat.take(arrow.array(starts + position, mask=lengths == 0))
            yield from _leaves(joined(name, position), part, origin, depth + 1)
    elif arrow.types.is_null(kind) or arrow.types.is_float16(kind):
        yield name, values.cast(arrow.float64())
    else:
        yield name, values

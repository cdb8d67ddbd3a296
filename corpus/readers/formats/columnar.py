"""Load Parquet and Arrow files, unless they would unpack to far more than their size."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abc_control.corpus.readers.cells.limits import check_unpacked, check_width, unpacked_limit
from abc_control.corpus.readers.cells.table import Request
from abc_control.corpus.readers.formats.arrow_table import LISTS, plain, unread


def load_columnar(stream: BinaryIO, name: str, request: Request) -> pa.Table:
    size = stream.seek(0, 2)
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    if start == b"PAR1":
        cells = _parquet(stream, name, size, request)
    else:
        cells = _arrow(stream, name, size, whole=start == b"ARRO")
    chunks = (chunk for column in cells.columns for chunk in column.chunks)
    check_unpacked(sum(map(_decoded_bytes, chunks)), size, name)
    return pa.table(list(map(plain, cells.columns)), cells.column_names)


def _arrow(stream: BinaryIO, name: str, size: int, whole: bool) -> pa.Table:
    reader = pa.ipc.open_file(stream) if whole else pa.ipc.open_stream(stream)
    batches, n_bytes = [], 0
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if whole else reader:
        batches.append(batch)
        check_unpacked(n_bytes := n_bytes + batch.nbytes, size, name)
    return pa.Table.from_batches(batches, reader.schema)


def _parquet(stream: BinaryIO, name: str, size: int, request: Request) -> pa.Table:
    """As in a DataFrame, the index that pandas saved is a column only if the request names it."""
    from pyarrow import parquet

    layout = parquet.read_metadata(stream)
    check_width(layout.num_columns, name)
    groups = [layout.row_group(position) for position in range(layout.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(layout.num_columns)]
    n_bytes = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    check_unpacked(n_bytes, size, name)
    # A text that repeats is stored once. Where it shares the last one's start, assume the worst.
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    deltas = [chunk for chunk in texts if any("DELTA" in way for way in chunk.encodings)]
    coded = {chunk.path_in_schema for chunk in texts} - {chunk.path_in_schema for chunk in deltas}
    file = parquet.ParquetFile(stream, metadata=layout, read_dictionary=list(coded))
    if longest := max((chunk.total_uncompressed_size for chunk in deltas), default=0):
        n_rows = min(max(unpacked_limit(size) // longest, 1), 65_536)
        for batch in file.iter_batches(n_rows, columns=[c.path_in_schema for c in deltas]):
            check_unpacked(n_bytes := n_bytes + batch.nbytes, size, name)
    names = file.schema_arrow.names
    if len(set(names)) < len(names):
        return file.read()
    named = Request([*request.named, *request.ignored], (), False, request.optional)
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    columns = {
        key: file.read([key], use_threads=False)[key]
        if request.select([key])
        else unread(layout.num_rows)
        for key in names
        if key not in index or named.select([key])
    }
    return pa.table(columns)


def _decoded_bytes(values: Any) -> int:
    """The size of the texts that a dictionary or views stand for."""
    if pa.types.is_struct(kind := values.type):
        return sum(map(_decoded_bytes, values.flatten()))
    if isinstance(kind, LISTS):
        return _decoded_bytes(values.flatten())
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        views = np.frombuffer(values.buffers()[1] or b"", np.uint32)  # many may share one text
        return int(views[4 * values.offset :: 4][: len(values)].sum(dtype=np.int64))
    if not pa.types.is_dictionary(kind) or pa.types.is_primitive(kind.value_type):
        return 0
    lengths = pc.binary_length(values.dictionary.cast(pa.large_binary()))
    return int(pc.sum(lengths.take(values.indices)).as_py() or 0)

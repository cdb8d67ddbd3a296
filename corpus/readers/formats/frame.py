"""Read a pandas DataFrame, without changing it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, parsing, quoted
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.limits import check_width
from abc_control.corpus.readers.cells.nested import flatten_record
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.arrow_table import from_numpy, table_of, unread

if TYPE_CHECKING:
    import pandas as pd


def read_frame(frame: pd.DataFrame, request: Request, origin: Origin) -> Table:
    """Read the requested columns. A level of the index counts as one if the request names it."""
    check_width(frame.shape[1], origin.name)
    if frame.columns.nlevels > 1:
        raise InputError("the DataFrame has several rows of column names. Flatten them into one.")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    wanted = Request(request.named, (), False, request.optional)
    if asked := wanted.select([str(name) for name in levels]):
        frame = frame.reset_index([levels[position] for position in asked])

    names, arrays = list[str](), list[pa.Array]()
    with parsing(origin.name, "a table"):
        for title, series in frame.items():
            name, nested = str(title), _is_nested(series)
            if not (request.needs(name) if nested else request.select([name])):
                parts = {name: unread(len(frame))}
            elif nested:
                parts = _parts(name, series, origin)
            else:
                parts = {name: _array(name, series, origin)}
            names += parts
            arrays += parts.values()
    return table_of(pa.table(arrays, names), origin, request)


def _is_nested(series: pd.Series) -> bool:
    if series.dtype != object:
        return False
    filled = series.dropna()
    return not filled.empty and isinstance(filled.iloc[0], list | np.ndarray | dict)


def _parts(name: str, series: pd.Series, origin: Origin) -> dict[str, pa.Array]:
    """Split a column whose cells are lists, arrays or dictionaries, of any mix of types."""
    first = dict(flatten_record(series.dropna().iloc[0], name))
    check_width(len(first), origin.name)
    rows: list[dict[str, object]] = []
    for row, (cell, empty) in enumerate(zip(series, series.isna(), strict=True)):
        rows.append({} if empty else dict(flatten_record(cell, name)))
        if rows[-1] and rows[-1].keys() != first.keys():
            raise InputError(
                f"{origin.name}, row {row}, column {quoted(name)}: the cell has the parts "
                f"{listed(list(rows[-1]))}, but the first has {listed(list(first))}. "
                "Give every cell the same parts, or ignore the column."
            )
    return {key: _array(key, type(series)([row.get(key) for row in rows]), origin) for key in first}


def _array(name: str, series: pd.Series, origin: Origin) -> pa.Array:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM":
        return from_numpy(name, origin, series.to_numpy())
    if series.dtype.kind in "fiubmM" or isinstance(series.dtype, pd.ArrowDtype | pd.StringDtype):
        return pa.array(series)
    codes, distinct = series.factorize(use_na_sentinel=False)  # categories, periods, intervals
    return from_numpy(name, origin, distinct.to_numpy(object)).take(codes)

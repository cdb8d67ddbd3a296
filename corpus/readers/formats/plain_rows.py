"""Let pandas split a stretch of a delimited file in which every line is one whole, plain row."""

import io
from typing import Any

import numpy as np
from numpy.lib import NumpyVersion
from numpy.typing import NDArray

from abc_control.corpus.readers.cells.limits import MAX_CELL_CHARACTERS
from abc_control.corpus.readers.formats.builder import AS_NAN, Builder
from abc_control.corpus.readers.formats.layout import SPACES, Layout

_PROBED = 2000
_NO_MARK = "\x1a"  # for a decimal mark that is not known; no regular line holds it


def add_regular(stretch: str, layout: Layout, builders: dict[int, Builder]) -> int:
    """Add the rows, and count them. Add none unless the csv module would give just the same."""
    content = stretch.encode()
    if not builders or not (n_rows := _count_rows(content, layout)):
        return 0
    import pandas as pd

    as_text = {at for at, builder in builders.items() if builder.as_text}
    exact = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}
    frame = pd.read_csv(
        io.BytesIO(content),
        sep=layout.delimiter,
        decimal=layout.decimal or _NO_MARK,
        header=None,
        usecols=list(builders),
        dtype=dict.fromkeys(as_text, object),
        na_values={at: [*AS_NAN, "NaN"] for at in builders if at not in as_text},
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **exact,
    )
    numbers = {at: frame[at].to_numpy() for at in builders if at not in as_text}
    if len(frame) != n_rows or any(cells.dtype.kind not in "fi" for cells in numbers.values()):
        return 0
    texts = {at: _coded(frame[at].to_numpy()) for at in as_text}

    odd = np.ones(n_rows, bool)  # rows that may be blank, or the header again
    for at, cells in numbers.items():
        odd &= np.isnan(cells) | (cells == pd.to_numeric(layout.header[at], "coerce"))
    for at, (codes, distinct) in texts.items():
        odd[odd] = [cell == layout.header[at] or not cell.strip() for cell in distinct[codes[odd]]]
    if odd.any():
        return 0

    for at, cells in numbers.items():
        builders[at].numbers.frombytes(np.ascontiguousarray(cells, np.float64).data.cast("B"))
    for at, (codes, distinct) in texts.items():
        if not builders[at].incomplete:
            builders[at].coder.add_coded(codes, distinct.tolist())
    return n_rows


def _coded(cells: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Positions and texts. Where those seem never to repeat, looking for equal ones is wasted."""
    import pandas as pd

    unique = len(set(cells[:_PROBED])) == _PROBED
    return (np.arange(len(cells)), cells) if unique else pd.factorize(cells)


def _count_rows(content: bytes, layout: Layout) -> int:
    """The number of lines if all are short, have the header's width and quote only plain cells."""
    step = MAX_CELL_CHARACTERS // 2
    short = all(content.find(b"\n", at, at + step) >= 0 for at in range(0, len(content), step))
    if layout.delimiter == SPACES or not (short and content.endswith(b"\n")):
        return 0
    mark, end = layout.delimiter.encode(), b"\r\n" if content.endswith(b"\r\n") else b"\n"
    plain = set(range(256)).difference(mark, b'"\r\n\0', _NO_MARK.encode())
    outline = content.translate(None, bytes(plain))
    n_rows = outline.count(b"\n")
    if n_quotes := outline.count(b'"'):
        if n_quotes != 2 * (content.count(b'"' + mark) + content.count(b'"' + end)):
            return 0
        outline = outline.replace(b'""', b"")
    row = mark * (len(layout.header) - 1) + end
    even = len(outline) == len(row) * n_rows and outline == row * n_rows
    return n_rows if even and (end == b"\n" or content.count(end) == n_rows) else 0

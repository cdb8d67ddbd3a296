"""A document as plain data, which a terminal and a page lay out in their own ways."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abc_control.common.text import aligned, wrapped


class Interval(NamedTuple):
    """To be drawn beside a row, with a mark at any figure that it is compared with."""

    value: float
    low: float
    high: float
    mark: float | None = None


class Table(NamedTuple):
    """The first ``n_texts`` columns hold words, and the others figures."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    intervals: Sequence[Interval | None] = ()
    n_texts: int = 1


class Lines(NamedTuple):
    """A figure: up to three series, None where unknown, with any bands and shaded stretches."""

    title: str
    x_label: str
    x: Sequence[float]
    series: Mapping[str, Sequence[float | None]]
    shaded: Sequence[tuple[float, float]] = ()
    bands: Mapping[str, Sequence[tuple[float, float]]] = {}
    from_zero: bool = True


Block = str | Table | Lines


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def as_text(blocks: Sequence[Block]) -> str:
    """Without the figures."""
    parts = (
        aligned([block.head, *block.rows]) if isinstance(block, Table) else wrapped(block)
        for block in blocks
        if block and not isinstance(block, Lines)
    )
    return "\n\n".join(parts)

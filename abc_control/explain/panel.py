"""The report's panel for what will happen next. It uses that page's classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from abc_control.common.sections import Interval

Table = Sequence[Sequence[str]]
_WIDTH, _COLOURS = 160, ("#0b62a4", "#9a3c00")


@dataclass(frozen=True)
class ForecastPanel:
    """Plain text and figures, for one action or for two.

    Attributes:
        table: With its head. Each further row has its ``intervals`` drawn, as the ``legend`` says.
        totalled: Whether the last row of a table is a total.
        contrast: A sentence and a table on the difference between the actions.
        folded: The title, the note and the table of each part that opens on a click.
    """

    title: str
    heading: str
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()
    table: Table = ()
    legend: str = ""
    intervals: Sequence[Sequence[Interval]] = ()
    totalled: bool = False
    contrast: tuple[str, Table] | None = None
    folded: Sequence[tuple[str, str, Table]] = ()
    method: str = ""

    def to_html(self) -> str:
        parts = [_paragraph(self.heading)]
        parts += [_paragraph(line, "warning") for line in self.warnings]
        parts += map(_paragraph, self.remarks)
        if self.table:
            bars = [escape(self.legend), *map(_bars, self.intervals)]
            parts.append(_table(self.table, self.totalled, bars))
        if self.contrast:
            parts += [_paragraph(self.contrast[0]), _table(self.contrast[1], self.totalled)]
        parts += [
            f"<details><summary>{escape(title)}</summary>"
            f"{_paragraph(note, 'note')}{_table(table)}</details>"
            for title, note, table in self.folded
        ]
        return "\n".join([*parts, _paragraph(self.method, "note") if self.method else ""]).strip()


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def _table(table: Table, totalled: bool = False, markup: list[str] | None = None) -> str:
    """``markup`` is a last column that is already escaped."""
    rows = []
    for i, row in enumerate(table):
        first, *rest = *map(escape, row), *(markup[i : i + 1] if markup else [])
        cell, kind = "td" if i else "th", ' class="total"' * (totalled and i == len(table) - 1)
        cells = "".join(f"<{cell}>{text}</{cell}>" for text in rest)
        rows.append(f'<tr{kind}><th scope="{"row" if i else "col"}">{first}</th>{cells}</tr>')
    return f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"


def _bars(estimates: Sequence[Interval]) -> str:
    """Each interval as a line with a dot at its value, on an axis that shows their mark."""
    ends = [n for e in estimates for n in e if n is not None and math.isfinite(n)]
    low, high = min(ends), max(ends)

    def x(value: float) -> str:
        return f"{5 + (_WIDTH - 10) * (min(max(value, low), high) - low) / (high - low or 1):.1f}"

    height = 4 + 9 * len(estimates)
    shapes = [f'<path d="M{x(estimates[0].mark or 0)} 0V{height}" stroke="#888"/>']
    for i, (e, colour) in enumerate(zip(estimates, _COLOURS, strict=False)):
        y = 6.5 + 9 * i
        shapes.append(f'<path d="M{x(e.low)} {y}H{x(e.high)}" stroke="{colour}" stroke-width="2"/>')
        shapes.append(f'<circle cx="{x(e.value)}" cy="{y}" r="3.5" fill="{colour}"/>')
    return f'<svg width="{_WIDTH}" height="{height}" aria-hidden="true">{"".join(shapes)}</svg>'

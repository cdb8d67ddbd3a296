"""The pages of an assessment and of a monitor. They are given words and aggregates, and no row."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from abc_control.common.sections import Lines, Section, Table
from abc_control.report.page import render
from abc_control.report.plots import ACCENT, INK
from abc_control.report.svg import Drawing, canvas


def sections_page(
    template: str, headline: str, reason: str, sections: Sequence[Section], fingerprint: str
) -> str:
    return render(
        template,
        headline=headline,
        reason=reason,
        sections=sections,
        fingerprint=fingerprint,
        places=_places,
        lines_plot=_lines_plot,
    )


def _places(table: Table) -> list[dict[str, float] | None]:
    """Where each row's figures lie on the table's own scale, which holds 0; in percent."""
    numbers = [0.0, *(n for one in table.intervals if one for n in one if n is not None)]
    low, span = min(numbers), max(numbers) - min(numbers) or 1.0
    rows = (one and {**one._asdict(), "zero": 0.0} for one in table.intervals)
    return [
        row
        and {key: round(4 + 92 * (n - low) / span, 1) for key, n in row.items() if n is not None}
        for row in rows
    ]


def _lines_plot(lines: Lines, name: str) -> Markup:
    with canvas(330, 170 if lines.bands else 138, 46, 30, 18) as axes:
        styles = zip(lines.series.items(), ("-", "--", ":"), (ACCENT, INK, INK), strict=False)
        for (label, values), dash, color in styles:
            style = {"marker": "" if lines.bands else ".", "ms": 3, "c": color}
            axes.plot(lines.x, np.array(values, float), dash, label=label, **style)
            if label in lines.bands:
                ends = np.transpose(lines.bands[label])
                axes.fill_between(lines.x, *ends, fc=color, alpha=0.15)
        for first, last in lines.shaded:
            axes.axvspan(first, last, fc="#fbeee0", ec="#9a3c00", lw=0.6, zorder=0)
        if lines.from_zero:
            axes.axhline(0, color=INK, lw=0.5)
        axes.set_xlabel(lines.x_label)
        axes.locator_params(nbins=4)
        above = {"loc": "lower left", "bbox_to_anchor": (-0.1, 0.94)}
        axes.legend(**above, ncols=3, frameon=False, columnspacing=1)
        description = f"{lines.title}: {' and '.join(lines.series)}, by {lines.x_label}"
        return Drawing(axes, name).whole(description)

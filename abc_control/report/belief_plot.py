"""A decision among the corpus's beliefs, on their two leading principal axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from abc_control.common.text import show, show_action
from abc_control.corpus.columns import table_of
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.method.deliberation import Deliberation
from abc_control.method.embedding import beliefs_at
from abc_control.method.splits import sample_of

_MOST_ROWS, _MOST_LABELS = 4000, 9
_MOST_NUMBERS = 4  # more take a colour scale
_AS_TEXT: dict[str, Any] = {"parse_math": False}


def belief_plot(decision: Deliberation, color: str | None, log: Source | None) -> Figure:
    model, batch = decision._model, decision._batch
    data, encoder = model.search.data, model.search.encoder
    name = data.schema.action.columns[0] if color is None else color
    rows = sample_of(data.acted, _MOST_ROWS, 0)
    cells = cells_of(table_of(data, [name], log).find(name, "given as the colour"))[rows]
    beliefs = beliefs_at(model, data, rows)
    centre = beliefs.mean(axis=0)
    _, sizes, directions = np.linalg.svd(beliefs - centre, full_matrices=False)
    shares = np.append(sizes**2 / max(np.sum(sizes**2), 1e-300), 0.0)

    def placed(points: Any) -> Any:
        return np.vstack([directions, 0 * centre])[:2] @ (points - centre).T

    figure = Figure((7, 4.6), layout="constrained")
    axes: Any = figure.subplots()
    dots = {"s": 7, "lw": 0, "alpha": 0.6}
    points = placed(beliefs)
    rest = np.equal(cells, np.array(None)) if cells.dtype == object else np.isnan(cells)
    labels, counts = np.unique(cells[~rest], return_counts=True)
    if cells.dtype == object or len(labels) <= _MOST_NUMBERS:
        rest[:] = True
        for label in labels[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]:
            axes.scatter(*points[:, cells == label], label=f"{show(name)}: {show(label)}", **dots)
            rest &= cells != label
    else:
        drawn = axes.scatter(*points[:, ~rest], c=cells[~rest], **dots)
        figure.colorbar(drawn).set_label(show(name), **_AS_TEXT)
    if rest.any():
        axes.scatter(*points[:, rest], c="0.75", label="other, or missing", zorder=0, **dots)

    weighed, order = batch.weighed, decision._ranking.order
    options = encoder.beliefs(batch.windows)
    if not model.objective.votes:
        options = encoder.beliefs_with(batch.windows, weighed.owners[order], weighed.actions[order])
    if cases := decision.cases:
        cited = np.array([case._shares @ beliefs_at(model, data, case._indices) for case in cases])
        areas = [30 + 300 * case.weight for case in cases]
        axes.scatter(*placed(cited), areas, fc="none", ec="black", label="its cases, by weight")
    if len(options) > 1:
        axes.scatter(
            *placed(options[1:]), 22, "black", marker="x", lw=0.8, label="other candidates"
        )
    title = f"the decision: {show_action(decision.action)}"
    axes.scatter(*placed(options[:1]), 130, "red", marker="*", ec="white", lw=0.6, label=title)
    axes.set_xlabel(f"first principal axis ({shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"second ({shares[1]:.0%})")
    for text in figure.legend(loc="outside upper center", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure

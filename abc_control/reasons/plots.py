"""Draw reasons."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write, check_destination
from abc_control.common.text import show
from abc_control.reasons import wording
from abc_control.reasons.proofs import Proof, Proofs

_HELD, _FREE, _WITNESS = "#222222", "#56b4e9", "#d55e00"
_ROLES = _HELD, "#0072b2", "#999999", _WITNESS
_MOST_REASONS = 40
_LONGEST_NAME = 40
_TALLEST = 100  # inches
_FORMATS = ".png", ".svg", ".pdf"
_SIGNATURE = "abc-control reasons plot"
_LARGEST_FILE = 20 << 20


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"the plot's name must end in one of {', '.join(_FORMATS)}, not {path}.")
    signed = _SIGNATURE.encode()
    check_destination(path, "a plot of reasons", lambda head: signed in head, _LARGEST_FILE)


def save(figure: Any, path: Path) -> None:
    check_plot_path(path)
    with atomic_write(path) as file:
        kind = path.suffix.lower()[1:]
        figure.savefig(file, format=kind, dpi=130, metadata={"Creator": _SIGNATURE})


def plot_reason(reason: Proof) -> Any:
    """One row a feature, on an axis of its own radius."""
    labels = [
        f"{_short(name)} = {show(value)} ± {show(radius)}"
        for name, value, radius in zip(reason.names, reason.input, reason.radius, strict=True)
    ]
    figure, axes = _rows(labels, [wording.guarantee(reason), *wording.status(reason)])
    unit = np.where(reason.radius > 0, reason.radius, 1.0)
    low, high = (reason.lower - reason.input) / unit, (reason.upper - reason.input) / unit
    if free := [i for i in range(len(labels)) if i not in reason.features]:
        axes.barh(free, (high - low)[free], 0.5, low[free], color=_FREE, label="free to move")
    if needed := [witness.feature for witness in reason.witnesses]:
        axes.plot(np.zeros(len(needed)), needed, "o", color=_HELD, label="held")
        moves = [((w.input - reason.input) / unit)[w.feature] for w in reason.witnesses]
        label = "witness: with free features' help, another action"
        axes.plot(moves, needed, "X", color=_WITNESS, markersize=8, label=label)
        for witness, move in zip(reason.witnesses, moves, strict=True):
            axes.annotate(
                f"action {_short(witness.action)}",
                (move, witness.feature),
                xytext=(-8 if move > 0 else 8, 0),
                textcoords="offset points",
                ha="right" if move > 0 else "left",
                va="center",
                color=_WITNESS,
                parse_math=False,
            )
    if unproved := reason.unproved:
        style = {"color": _HELD, "fillstyle": "none", "label": "held, need unproved"}
        axes.plot(np.zeros(len(unproved)), unproved, "o", **style)
    axes.axvline(0, color="#cccccc", linewidth=0.8, zorder=0)
    axes.set(xlim=(-1.1, 1.1), xticks=[-1, -0.5, 0, 0.5, 1], xlabel="change, in radii")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def plot_reasons(result: Proofs) -> Any:
    """One row a feature, and one column a reason."""
    shown, first = result.reasons[:_MOST_REASONS], result.reasons[0]
    roles = {
        feature: (role, colour)
        for (role, features), colour in zip(wording.roles(result).items(), _ROLES, strict=True)
        for feature in features
    }
    labels = [f"{_short(name)} ({roles[i][0]})" for i, name in enumerate(first.names)]
    title = (
        f"The action stays {show(first.action)} while the features of any one column keep their "
        f"values and the rest move {wording.movement(*result.reasons)}."
    )
    figure, axes = _rows(labels, [title, wording.extent(result)])
    for column, reason in enumerate(shown, 1):
        colours = [roles[i][1] for i in reason.features]
        axes.scatter([column] * len(colours), reason.features, 70, colours, marker="s", zorder=2)
    axes.grid(color="#e5e5e5")
    more = f" (the {len(shown)} smallest)" if len(shown) < len(result.reasons) else ""
    ticks = range(1, len(shown) + 1, 1 + len(shown) // 20)
    axes.set(xlim=(0.5, len(shown) + 0.5), xticks=ticks, xlabel=f"reason{more}")
    return figure


def _rows(labels: list[str], sentences: list[str]) -> tuple[Any, Any]:
    title = [line for sentence in sentences for line in textwrap.wrap(sentence, 90)]
    height = min(1.3 + 0.2 * len(title) + 0.3 * len(labels), _TALLEST)
    from matplotlib.figure import Figure

    figure = Figure((8, height), layout="constrained")
    figure.suptitle("\n".join(title), fontsize="medium", parse_math=False)
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _short(name: Any) -> str:
    text = show(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"

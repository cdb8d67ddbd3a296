"""The plots of a decision. Shape and dash carry the meaning; colour only repeats it."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from abc_control.common.text import without_noise
from abc_control.explain.figures import show_residual
from abc_control.method.deliberation import Deliberation
from abc_control.method.rows import Row
from abc_control.report.series import Series
from abc_control.report.svg import Drawing, across, canvas
from abc_control.solvers.arrays import Floats

INK, ACCENT, SHADE = "#1b1b1b", "#0b62a4", "#ececec"
_STEPS = 6  # drawn on each side of the present
_MOST_NUMBERED = 20
_NUMBER_SIZE = 11, 8  # points; a number that would lie on a better candidate's is left out


def residual_plot(decision: Deliberation, ordinary: Floats) -> Markup:
    """The decision's residual on a histogram of ``ordinary`` ones, which are finite."""
    epsilon = decision.epsilon if np.isfinite(decision.epsilon or np.inf) else None
    usual = max(float(np.quantile(ordinary, 0.99)), epsilon or 0.0)
    shown = min(decision.residual, 3 * usual) if usual > 1e-6 else decision.residual
    shown = shown if np.isfinite(shown) else 3 * usual or 1.0
    end = 1.12 * max(usual, shown) if max(usual, shown) > 1e-6 else 1.0
    with canvas(330, 132, 36, 30, 26) as axes:
        counts, edges = np.histogram(ordinary, 30, (0, end))
        axes.stairs(100 * counts / len(ordinary), edges, fill=True, color="#b9b9b9")
        axes.set(xlim=(-0.01 * end, end), xlabel="residual", ylabel="% of steps")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        size = show_residual(decision, decision.residual)
        off_scale = f": {size} →" if shown < decision.residual else ""
        marks = [(shown, 1.19, f"this decision{off_scale}", ACCENT, "-")]
        marks += [(epsilon, 1.03, "epsilon", INK, "--")] if epsilon is not None else []
        for x, y, name, colour, dash in marks:
            axes.axvline(x, ymax=y + 0.12, color=colour, ls=dash, lw=1.5, clip_on=False)
            side = "right" if x > 0.3 * end else "left"
            if dash == "--" and 0 < x - shown < 0.2 * end:  # keep clear of the other line
                side = "left"
            place = x + (0.012 if side == "left" else -0.012) * end
            axes.text(place, y, name, ha=side, color=colour, transform=axes.get_xaxis_transform())
        return Drawing(axes, "residuals").whole("This residual among those of ordinary steps")


def candidate_plot(decision: Deliberation, stops: Floats, start: int) -> tuple[Markup, list[float]]:
    """Each candidate's score against its residual, and how far to move the line for each stop."""
    with canvas(330, 210, 46, 30, 16) as axes:
        end = float(stops[-1])
        axes.set(xlim=(-0.03 * end, 1.03 * end), xlabel="residual")
        axes.set_ylabel("score" if decision.probabilities is None else "probability")
        axes.margins(y=0.14)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        scale = decision._model.calibration.return_scale
        places = np.array(
            [(c.residual, without_noise(c.score, scale)) for c in decision.candidates]
        )
        axes.plot(*places[np.isfinite(places[:, 0])].T, "o", color=ACCENT, ms=4.5)
        axes.autoscale_view(scalex=False)
        taken = np.empty((0, 2))
        for number, place in enumerate(places[:_MOST_NUMBERED], start=1):
            if not np.isfinite(place).all():
                continue
            point = axes.transData.transform(place)
            if not (np.abs(taken - point) < _NUMBER_SIZE).all(axis=1).any():
                taken = np.vstack([taken, point])
                axes.annotate(str(number), place, (4, 3), textcoords="offset points", fontsize=8)
        x, height = float(stops[start]), axes.get_xaxis_transform()
        axes.axvline(x, color=INK, ls="--", lw=1.3, gid="moves", clip_on=False)
        axes.text(x, 1.02, "ε", ha="center", transform=height, gid="moves")
        shifts = [round(across(axes, stop) - across(axes, x), 2) for stop in stops]
        return Drawing(axes, "scores").whole("Each candidate's score and residual"), shifts


def around(row: Row, series: Series) -> Floats:
    """A column in the steps that are drawn around a row; NaN where it was not logged."""
    steps = np.arange(-_STEPS, _STEPS + 1)
    line, inside = np.full(len(steps), np.nan), (steps >= -row.step) & (steps <= row.steps_left)
    line[inside] = series.of(getattr(row._data, series.kind)[row._index + steps[inside]])
    return line


def history_plot(decision: Deliberation, rows: Sequence[Row], series: Series, name: str) -> Drawing:
    """The present history, with a layer ``case0``, ``case1``, ... for the steps around each row."""
    steps = np.arange(-_STEPS, _STEPS + 1)
    present = np.full(len(steps), np.nan)
    if series.kind != "rewards":
        known = decision._history.observations
        if series.kind == "actions":  # the present one is still open
            known = decision._history.actions[-_STEPS - 1 :].copy()
            known[-1] = np.nan
        past = series.of(known[-_STEPS - 1 :])
        present[_STEPS + 1 - len(past) : _STEPS + 1] = past
    lines = np.array([around(row, series) for row in rows])
    with canvas(150, 88, 38, 15) as axes:
        axes.axvspan(0, _STEPS + 0.5, color=SHADE, lw=0)
        axes.plot(steps, present, "-o", color=INK, lw=2.2, ms=3.6)
        marks = {"ms": 3, "mfc": "white", "mew": 0.9}
        for number, line in enumerate(lines):
            axes.plot(steps, line, "--s", color=ACCENT, lw=1, gid=f"case{number}", **marks)
        axes.set_xlim(-_STEPS - 0.5, _STEPS + 0.5)
        axes.margins(y=0.1)
        axes.set_xticks([-_STEPS, 0, _STEPS], [f"−{_STEPS}", "now", f"+{_STEPS}"])
        series.label_axis(axes, np.append(lines, present))
        return Drawing(axes, name)

"""How a controller's behaviour changes with its threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.text import aligned, plain, show, wrapped
from abc_control.evaluation.results import written
from abc_control.method.estimate import Estimate


@dataclass(frozen=True)
class SweepPoint:
    """The controller at one setting. With several fits, its errors include their scatter.

    Attributes:
        epsilon: The threshold; None under a quantile.
        quantile: The threshold; None under an epsilon.
        n_candidates: How many actions a decision weighed.
        supported: The share of the log's decisions that are supported.
        supported_error: Its standard error.
        usual_agreement: The share that keep to usual practice; for a continuous action, to within
            a quarter of its standard deviation.
        usual_agreement_error: Its standard error.
        agreement: The share that repeat the logged action.
        value: The controller's own opinion of its actions' mean value; None without rewards.
        true_return: The mean undiscounted return in the environment; None without one.
        standard_error: That mean's; None for a single episode.
        gain: Without an environment, what ``evaluate`` estimates that it adds to the log's
            discounted return; None if that cannot be relied on.
        fit_seed: That of its fit; None for a mean over several.
    """

    epsilon: float | None
    quantile: float | None
    n_candidates: int
    supported: float
    supported_error: float
    usual_agreement: float
    usual_agreement_error: float
    agreement: float
    value: float | None
    true_return: float | None = None
    standard_error: float | None = None
    gain: Estimate | None = None
    fit_seed: int | None = None


@dataclass(frozen=True)
class Sweep:
    """The result of ``sweep``. ``print`` lays it out.

    Attributes:
        points: One per number of candidates and threshold, the tightest first.
        runs: The same for each fit by itself.
        epsilon: The model's own threshold.
        n_decisions: How many of the log's decisions were weighed.
        logged_return: The baseline. With an environment, the mean undiscounted return of the
            model's log; without, the held-out episodes' discounted one. None without rewards.
        recommended: The point whose 95% lower bound is highest; the tightest, in a tie.
        notes: What was assumed or left out.
    """

    points: tuple[SweepPoint, ...]
    runs: tuple[SweepPoint, ...]
    epsilon: float
    n_decisions: int
    logged_return: float | None
    recommended: SweepPoint | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain(self)

    def to_frame(self, *, each_fit: bool = False) -> pd.DataFrame:
        """A row for each point, or run. The gain's interval is gain_low to gain_high."""

        def row(point: SweepPoint) -> dict[str, Any]:
            best = self.recommended is not None and _setting(point) == _setting(self.recommended)
            extras = {"logged_return": self.logged_return, "recommended": best}
            return vars(point) | columns_of("gain", point.gain) | extras

        return pd.DataFrame(map(row, self.runs if each_fit else self.points))

    def plot(self) -> Any:
        """A matplotlib figure: the return beside the log's, and the two shares."""
        from matplotlib.figure import Figure

        frame, kind = self.to_frame().astype(float), self._kind
        panels = {
            "Share of decisions supported": (frame.supported, frame.supported_error),
            "Agreement with usual practice": (frame.usual_agreement, frame.usual_agreement_error),
        }
        if frame.true_return.notna().any():
            panels = {"Return ± standard error": (frame.true_return, frame.standard_error)} | panels
        elif frame.gain.notna().any():
            reaches = pd.concat([frame.gain - frame.gain_low, frame.gain_high - frame.gain], axis=1)
            estimated = frame.gain + frame.logged_return, reaches
            panels = {"Estimated return, 95% interval": estimated} | panels
        figure = Figure((3.3 * len(panels), 3.3), layout="constrained")
        for axes, title in zip(figure.subplots(1, len(panels)), panels, strict=True):
            means, errors = panels[title]
            for count, at in frame.groupby("n_candidates").groups.items():
                label = f"{count:.0f} candidates" if frame.n_candidates.nunique() > 1 else None
                bars = errors.loc[at].fillna(0).T
                axes.errorbar(frame[kind][at], means[at], bars, marker="o", ms=4, label=label)
            if kind == "epsilon" and np.isfinite(self.epsilon):
                axes.axvline(self.epsilon, color="grey", ls=":", label="the model's epsilon")
            axes.set(title=title, xlabel=kind, xscale="log" if kind == "epsilon" else "linear")
            if "eturn" not in title:
                axes.set_ylim(-0.03, 1.03)
                continue
            if self.logged_return is not None:
                axes.axhline(self.logged_return, color="black", ls="--", lw=1, label="the log")
            best = frame.recommended > 0
            axes.plot(frame[kind][best], means[best], "k*", ms=12, zorder=3, label="recommended")
        if (entries := figure.axes[0].get_legend_handles_labels())[0]:
            figure.legend(*entries, loc="outside lower center", ncols=6, frameon=False)
        return figure

    @property
    def _kind(self) -> str:
        return "quantile" if self.points[0].epsilon is None else "epsilon"

    def __str__(self) -> str:
        rolled_out = self.points[0].true_return is not None
        measure = "return" if rolled_out else "gain"
        table = [[self._kind, "candidates", "supported", "as usual", "as logged", measure, ""]]
        for point in self.points:
            setting = show(getattr(point, self._kind), 3), str(point.n_candidates)
            shares = map("{:.1%}".format, (point.supported, point.usual_agreement, point.agreement))
            true = f"{show(point.true_return)} ± {show(point.standard_error, 2)}"
            result = true if rolled_out else written(point.gain)
            marks = ["the model's"] * (point.epsilon == self.epsilon)
            marks += ["recommended"] * (point == self.recommended)
            table.append([*setting, *shares, result, ", ".join(marks)])
        notes = list(self.notes)
        if self.logged_return is not None:
            what = "return" if rolled_out else "discounted return"
            notes.insert(0, f"The log's {what} is {show(self.logged_return)}.")
        return "\n".join(filter(None, [aligned(table, numbers=True), wrapped(*notes)]))


def columns_of(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """An estimate as three columns of a table."""
    figures = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _setting(point: SweepPoint) -> tuple[int, float | None, float | None]:
    return point.n_candidates, point.epsilon, point.quantile

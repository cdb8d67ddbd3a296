"""Return against a harm, over a range of limits on it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.checks import real
from abc_control.common.errors import InputError
from abc_control.common.messages import each_warning_once, listed, quoted
from abc_control.common.progress import Progress, progress_bar
from abc_control.common.text import aligned, plain, show, wrapped
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.editing.edits import weighted_as
from abc_control.evaluation.held_out import held_out_steps
from abc_control.evaluation.judged import Terms
from abc_control.evaluation.offline import evaluate_log
from abc_control.evaluation.results import written
from abc_control.evaluation.sweeps.results import columns_of
from abc_control.method.contest import rounded
from abc_control.method.estimate import Estimate, Z, around, clipped
from abc_control.method.harms import HarmLimit, show_rate
from abc_control.method.model import Model
from abc_control.selection.checks import check_log
from abc_control.selection.harms.pricing import Pricing
from abc_control.solvers.threads import blas

_MOST_LIMITS, _N_LIMITS = 20, 5
_LEAST_SHARE = 0.6  # of the lower of the log's rate and the unpriced controller's
_OWN = "These are the fit's own estimates, on the log that it learned from. Give a held-out log."


@dataclass(frozen=True)
class TradeoffPoint:
    """The controller that a fit gives at one limit.

    Attributes:
        limit: On the harm's rate.
        rate: The harm's estimated rate; None if that cannot be relied on.
        gain: Its estimated return less the log's; None likewise.
        stays: Whether usual practice stands, for want of a controller that surely keeps the limit.
    """

    limit: float
    rate: Estimate | None
    gain: Estimate | None
    stays: bool


@dataclass(frozen=True)
class Tradeoff:
    """The result of ``sweep`` over a harm. ``print`` lays it out.

    Attributes:
        harm: Its name.
        points: One for each limit, the strictest first.
        logged: The harm's rate in the log, whose gain is 0.
        event: Whether the harm either happens or does not, so that its rates are shares.
        notes: Where the estimates come from.
    """

    harm: str
    points: tuple[TradeoffPoint, ...]
    logged: float | None
    event: bool
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain(self)

    def to_frame(self) -> pd.DataFrame:
        """A row for each point. An interval's ends are as in rate_low and rate_high."""

        def row(point: TradeoffPoint) -> dict[str, Any]:
            figures = columns_of("rate", point.rate) | columns_of("gain", point.gain)
            return {"limit": point.limit, **figures, "stays": point.stays}

        return pd.DataFrame(map(row, self.points)).assign(logged_rate=self.logged)

    def plot(self) -> Any:
        """A matplotlib figure of the gain against the harm's rate, with the log marked."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        frame, figure = self.to_frame().astype(float), Figure((5.5, 4), layout="constrained")
        axes = figure.subplots()
        ways = ("a fit at each limit", "o-", 0), ("usual practice stands", "s", 1)
        for label, style, stays in ways:
            if len(some := frame[frame.stays == stays]):
                across, up = (
                    [some[name] - some[f"{name}_low"], some[f"{name}_high"] - some[name]]
                    for name in ("rate", "gain")
                )
                axes.errorbar(some.rate, some.gain, up, across, style, lw=1, ms=5, label=label)
        axes.plot(self.logged or 0.0, 0, "k*", ms=13, zorder=3, label="the log")
        axes.set_xlabel(f"estimated rate of {show(self.harm)}", parse_math=False)
        axes.set(ylabel="estimated return, less the log's", title="With 95% intervals")
        if self.event:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False)
        return figure

    def __str__(self) -> str:
        form = partial(show_rate, event=self.event)
        table = [["limit", f"rate of {show(self.harm)}", "gain", ""]]
        for one in self.points:
            stays = "usual practice stands" * one.stays
            table.append([form(one.limit), written(one.rate, form), written(one.gain), stays])
        table.append(["the log", form(self.logged), "0", ""])
        return f"{aligned(table)}\n{wrapped(*self.notes)}"


@each_warning_once()
def run_tradeoff(
    model: Model,
    harm: str,
    limits: Iterable[float] | None,
    log: Dataset | Source | None,
    seed: int,
    progress: Progress,
) -> Tradeoff:
    """The other harms keep their limits."""
    data, config = model.search.data, model.search.config
    names = [one.name for one in model.calibration.harms]
    if harm not in names:
        known = f"Its harms are {listed(names)}." if names else "Fit with harms first."
        raise InputError(f"the model has no harm {quoted(harm)}. {known}")
    k, others = names.index(harm), dict(config.harm_limits or {})
    wanted = None if limits is None else _checked(limits)
    for limit in wanted or ():
        check_log(data, replace(config, harm_limits={harm: limit}))
    if log is not None:
        held_out_steps([model], log, None, None)  # a bad one is refused before the work
    with blas.alone():
        pricing, own = Pricing(data, model.held_out, config, progress), model.calibration.harms[k]
        wanted = wanted or _range(own, pricing.unpriced_rates()[k])
        points, logged, notes = [], own.logged if log is None else None, (_OWN,)
        with progress_bar("limits", len(wanted), progress) as bar:
            for limit in wanted:
                fitted = weighted_as(pricing.within(others | {harm: limit}), model)
                point = _as_fitted(fitted, k)
                if log is not None:
                    point, logged, notes = _held_out(point, fitted, harm, log, seed)
                points.append(point)
                bar.update()
    return Tradeoff(harm, tuple(points), logged, own.event, notes)


def _checked(limits: Iterable[float]) -> list[float]:
    several = limits if isinstance(limits, Iterable) and not isinstance(limits, str) else ()
    given = sorted({real("a harm's limit", limit, 0, np.inf, np.inf) for limit in several})
    if not 0 < len(given) <= _MOST_LIMITS:
        raise InputError(f"harm_limits must list 1 to {_MOST_LIMITS} rates.")
    return given


def _range(harm: HarmLimit, unpriced: float) -> list[float]:
    """From well below the log's rate to that of a controller which pursues the reward alone."""
    low, high = sorted((harm.logged, unpriced))
    limits = np.linspace(_LEAST_SHARE * low, high, _N_LIMITS)
    return sorted({*map(rounded, limits), rounded(harm.limit)})


def _as_fitted(model: Model, k: int) -> TradeoffPoint:
    assert model.contest is not None
    harm, gain = model.calibration.harms[k], model.contest.entries[0]
    rate = clipped(around(harm.estimate, Z * harm.error), 0, np.inf)
    return TradeoffPoint(harm.limit, rate, around(gain.gain, Z * gain.error), model.stays)


def _held_out(
    point: TradeoffPoint, model: Model, harm: str, log: Dataset | Source, seed: int
) -> tuple[TradeoffPoint, float | None, tuple[str]]:
    found = evaluate_log(model, log, Terms(seed=seed, progress=False))
    rates = found.harms[harm]
    point = replace(point, rate=rates.rate, gain=None if found.doubts else found.gains["dr"])
    note = f"These are doubly robust estimates on {found.n_episodes:,} held-out episodes."
    return point, rates.logged, (note,)

"""The page that steps through an episode's decisions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from abc_control.common.text import show
from abc_control.explain.contrast import candidate_for, why_not
from abc_control.explain.outcomes import Outcomes
from abc_control.explain.review import EpisodeReview
from abc_control.explain.what_if import WhatIf, describe_steps
from abc_control.method.deliberation import Deliberation
from abc_control.report.cards import worth_plotting
from abc_control.report.page import render_decisions
from abc_control.report.plots import ACCENT, INK
from abc_control.report.series import Series, action_series
from abc_control.report.similarity import likeness
from abc_control.report.svg import Drawing, across, canvas
from abc_control.solvers.arrays import Floats

_WIDTHS = {"wide": 420, "narrow": 300}  # points; a phone gets plots whose text it can read
_SAMPLED = 5  # decisions whose cases choose the features to plot
_MOST_MARKED = 120  # steps; with more, a marker on each would hide the lines


def episode_page(review: EpisodeReview, what_ifs: Sequence[WhatIf] = ()) -> str:
    """``what_ifs`` has an entry for each step, if the model lacks some of its episodes."""
    decisions, last = review.decisions, review.decisions[-1]
    data = last._model.search.data
    logged = last._history.actions
    advised = np.array([data.schema.action.encode(d.action) for d in decisions])
    residuals = np.array([d.residual if np.isfinite(d.residual) else np.nan for d in decisions])
    tracks: list[tuple[Series, Floats, Floats | None]] = [
        (series, series.of(logged), series.of(advised)) for series in action_series(data.schema)
    ]
    tracks.append((Series("residual", "residuals"), np.full(len(decisions), np.nan), residuals))
    tracks += [
        (series, series.of(last._history.observations), None)
        for series in _features(review, advised)
    ]
    timeline = [
        (track[0].name, [_track(review, *track, f"{size}{i}", size) for size in _WIDTHS])
        for i, track in enumerate(tracks)
    ]
    return render_decisions(
        "episode.html",
        decisions,
        review=review,
        outcomes=Outcomes(data),
        what_if=what_ifs and describe_steps(what_ifs),
        what_ifs=what_ifs,
        logged=[data.schema.action.decode(action) for action in logged],
        n_logged=int(np.sum(~np.isnan(logged).any(axis=1))),
        differs=set(review.disagreements),
        agreement=data.schema.action.describe_agreement(data.actions),
        timeline=timeline,
        why_not_logged=_why_not_logged,
    )


def _why_not_logged(decision: Deliberation, logged: Any) -> str:
    if logged is None:
        return "The model has never seen that action, so it cannot weigh it."
    return why_not(decision, candidate_for(decision, logged))


def _features(review: EpisodeReview, advised: Floats) -> list[Series]:
    last = review.decisions[-1]
    shares = np.zeros(last._history.observations.shape[1] + 1)
    for step in np.unique(np.linspace(0, len(advised) - 1, _SAMPLED).astype(int)):
        decision = review.decisions[step]
        if rows := [case._shown[0] for case in decision.cases]:
            shares += likeness(decision, advised[step], rows).mean(axis=0)
    shares[:-1][np.isnan(last._history.observations).all(axis=0)] = -1  # nothing to draw
    return worth_plotting(last, shares)


def _marked(values: Floats) -> list[int]:
    """The steps that get a marker. A reading between two gaps has no line to show it."""
    gaps = np.isnan(np.pad(values, 1, "edge"))
    return np.flatnonzero(gaps[:-2] | gaps[2:] | (len(values) <= _MOST_MARKED)).tolist()


def _track(
    review: EpisodeReview, series: Series, logged: Floats, ours: Floats | None, name: str, size: str
) -> Markup:
    """One column over the episode, with a band at each disagreement and a cursor."""
    steps, epsilon = np.arange(len(logged)), review.decisions[0].epsilon
    marker = 3.6 if len(steps) <= _MOST_MARKED else 2.6
    with canvas(_WIDTHS[size], 72, 40, 15) as axes:
        bands = [(step - 0.5, 1) for step in review.disagreements]
        axes.broken_barh(bands, (0, 1), transform=axes.get_xaxis_transform(), fc="#f3dcc3", lw=0)
        if series.kind == "actions":
            where, height = np.array(review.disagreements), axes.get_xaxis_transform()
            above = np.full(len(where), 1.06)
            axes.plot(where, above, "v", color=INK, ms=4, transform=height, clip_on=False)
        style = "steps-mid" if series.labels is not None else "default"
        plot = partial(axes.plot, steps, drawstyle=style)
        plot(logged, "-o", color=INK, lw=1.6, ms=marker, markevery=_marked(logged))
        if ours is not None:
            marks = {"ms": 1.5 * marker, "mfc": "none", "markevery": _marked(ours)}
            plot(ours, "--s", color=ACCENT, lw=1, **marks)
        if series.kind == "residuals" and epsilon is not None and np.isfinite(epsilon):
            axes.axhline(epsilon, color=INK, ls=":", lw=1)
        axes.set_xlim(-0.5, len(steps) - 0.5)
        axes.margins(y=0.12)
        axes.xaxis.set_major_locator(MaxNLocator(_WIDTHS[size] // 50, integer=True, min_n_ticks=1))
        series.label_axis(axes, logged if ours is None else np.append(logged, ours))
        axes.axvline(0, color=INK, lw=0.9, gid="moves", clip_on=False)
        drawn = Drawing(axes, name).whole(f"{show(series.name)} over the episode")
        pitch = (across(axes, len(steps)) - across(axes, 0)) / len(steps)
        frame = Markup('<div class="{}" data-origin="{}" data-pitch="{}">{}</div>')
        return frame.format(size, across(axes, 0), pitch, drawn)

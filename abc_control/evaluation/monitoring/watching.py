"""Decide at every row of a later log, period by period, and raise alarms."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from abc_control.corpus.log import EpisodeId
from abc_control.evaluation.monitoring import sensors
from abc_control.evaluation.monitoring.harms import WatchedHarm, watched_harms
from abc_control.evaluation.monitoring.isolation import sources_of
from abc_control.evaluation.monitoring.surprises import WINDOWS, Expectations
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.storage.fingerprint import fingerprint
from abc_control.storage.recorded_log import Recorded

_MOST_PERIODS, _LEAST_ROWS = 60, 10
_RANGE_WINDOW, _SUPPORT_WINDOW = 25, 100  # rows, of which over half must be amiss
_MARGIN = 0.25  # of the logged range's width, beyond which a reading counts for an alarm
OUTSIDE, FROZEN, MISSING = "outside the log's range", "frozen", "missing"
SURPRISING, UNSUPPORTED = "not as expected", "mostly unsupported"
SUSPECTED = "suspected"
DECISIONS = "decisions"
_QUIET = WINDOWS[-1]  # rows without an alarm, after which another is a new matter
_MOST_ISOLATED = 2000  # rows


@dataclass(frozen=True)
class Alarm:
    """Something that differs from the model's log.

    Attributes:
        subject: A feature, "reward" or "decisions".
        kind: "outside the log's range", "frozen", "missing", "not as expected", "mostly
            unsupported" or, for a likeliest source with no alarm of its own, "suspected".
        first: The decision at which it was first raised. They count from 0 through the whole
            source, in the order of time.
        last: The last at which it stood. For the likeliest source, that of any that it set off.
        since: The time of the first, if the log has times.
        episode: Its episode, if the source names them.
        lines: The file's lines of the first and the last; None without a file.
    """

    subject: str
    kind: str
    first: int
    last: int
    since: str | None
    episode: EpisodeId | None
    lines: tuple[int, int] | None


@dataclass(frozen=True)
class Period:
    """Some consecutive rows.

    Attributes:
        first: Its first row, from 0.
        since: That row's time, if the log has times.
        episode: Its episode, if the source names them.
        supported: The share of its decisions that are.
        agreement: The share at which the advice is what was done; None if that is not known.
        outside: By feature, the share of rows beyond the logged range, if there are any.
        observed: The mean of each number's next reading, and of the reward.
        expected: What the model's log predicts for those, after the same histories and actions.
    """

    first: int
    since: str | None
    episode: EpisodeId | None
    supported: float
    agreement: float | None
    outside: dict[str, float]
    observed: dict[str, float]
    expected: dict[str, float]


@dataclass(frozen=True, eq=False)
class Watched:
    """The data of a ``Monitoring``, which describes them."""

    verdict: Literal["drift", "no drift", "cannot tell"]
    n_rows: int
    alarms: tuple[Alarm, ...]
    sources: tuple[str, ...]
    supported: float
    agreement: float | None
    unjudged: tuple[str, ...]
    harms: dict[str, WatchedHarm]
    periods: tuple[Period, ...] = field(repr=False)
    model: str = field(repr=False)
    columns: tuple[str, str] = field(repr=False)


def watch(
    model: Model, advice: Recorded, expectations: Expectations, last: int | None = None
) -> Watched:
    """Report the ``last`` decisions, in the light of all."""
    corpus, scaler = model.search.data, model.search.encoder.scaler
    log, rows, done = advice.log, advice.rows, advice.log.actions[advice.rows]
    agrees = corpus.schema.action.agree(corpus.actions, advice.actions, done).astype(float)
    agrees[np.isnan(done).any(axis=1)] = np.nan
    names, surprises = [f.name for f in corpus.schema.features], expectations.surprises(log, rows)
    seen, shown = log.observations[rows], np.arange(len(rows))[-(last or 0) :]
    longest, runs = sensors.longest_runs(corpus), sensors.runs_in(seen)
    stuck, outside = runs > sensors.patience(longest), sensors.outside(scaler, seen)

    raised = [
        (names, OUTSIDE, _mostly(sensors.outside(scaler, seen, _MARGIN), _RANGE_WINDOW)),
        (names, FROZEN, stuck & ~np.isnan(seen)),
        (names, MISSING, stuck & np.isnan(seen)),
        (surprises.names, SURPRISING, surprises.sizes > 1),
        ([DECISIONS], UNSUPPORTED, _mostly(~advice.supported[:, None], _SUPPORT_WINDOW)),
    ]
    flagged = np.flatnonzero(np.hstack([flags for _, _, flags in raised]).any(axis=1))
    began = _onset(flagged, shown[0])
    alarms = [
        _alarm(advice, subject, kind, at[0], at[-1])
        for subjects, kind, flags in raised
        for subject, column in zip(subjects, flags.T, strict=True)
        if len(at := np.flatnonzero(column[began:]) + began)
    ]
    sources = _sources(alarms, names, expectations, advice, began)
    alarms = _ranked(alarms, sources, advice.n_earlier + int(shown[0]))

    def period(at: Ints) -> Period:
        observed = _means(surprises.names, surprises.observed[at])
        expected = _means(surprises.names, surprises.expected[at])
        beyond = {name: share for name, share in _means(names, outside[at]).items() if share}
        shares = float(advice.supported[at].mean()), _mean(agrees[at])
        first = advice.n_earlier + int(at[0])
        return Period(first, *_place(advice, at[0]), *shares, beyond, observed, expected)

    count = int(np.clip(len(shown) // _LEAST_ROWS, 1, _MOST_PERIODS))
    known = np.isfinite(surprises.expected).sum(axis=0)
    unjudged = [name for name, n in zip(surprises.names, known, strict=True) if n < WINDOWS[1]]
    unjudged = [name for name in unjudged if not (corpus.one_step and name in names)]
    # A cell that has never moved, for longer than it should, may be stuck since before the log.
    still = [names[j] for j in np.flatnonzero((runs[-1] == len(rows)) & (runs[-1] > longest))]
    blind = still or len(rows) < WINDOWS[1] or set(unjudged) & set(expectations.usual)
    harms = watched_harms(model, log, rows, len(shown))
    amiss = alarms or any(harm.over for harm in harms.values())
    time = None if log.times is None else log.schema.time
    return Watched(
        verdict="drift" if amiss else "cannot tell" if blind else "no drift",
        n_rows=len(shown),
        alarms=tuple(alarms),
        sources=tuple(sources),
        supported=float(advice.supported[shown].mean()),
        agreement=_mean(agrees[shown]),
        unjudged=tuple(dict.fromkeys(unjudged + still * (not alarms))),
        harms=harms,
        periods=tuple(map(period, np.array_split(shown, count))),
        model=fingerprint(model),
        columns=(log.schema.episode or "episode", time or "at"),
    )


def _onset(flagged: Ints, first_shown: int) -> int:
    """Where the trouble that reaches the shown rows began; past all rows if there is none."""
    if not len(flagged) or flagged[-1] < first_shown:
        return int(flagged[-1]) + 1 if len(flagged) else 0
    earlier = flagged[: np.searchsorted(flagged, first_shown) + 1]
    return int(earlier[np.diff(earlier, prepend=-2 * _QUIET) > _QUIET][-1])


def _place(advice: Recorded, at: int) -> tuple[str | None, EpisodeId | None]:
    return advice.times[at] if advice.times else None, advice.episodes[at]


def _alarm(advice: Recorded, subject: str, kind: str, first: int, last: int) -> Alarm:
    lines = (int(advice.lines[first]), int(advice.lines[last])) if advice.lines.any() else None
    ends = (advice.n_earlier + int(end) for end in (first, last))
    return Alarm(subject, kind, next(ends), next(ends), *_place(advice, first), lines)


def _sources(
    alarms: list[Alarm],
    features: list[str],
    expectations: Expectations,
    advice: Recorded,
    began: int,
) -> list[str]:
    if not any(alarm.subject in features for alarm in alarms):
        return []
    plain = {a.subject: False for a in alarms if a.kind == OUTSIDE}
    plain |= {a.subject: True for a in alarms if a.kind in (FROZEN, MISSING)}
    rows = advice.rows[max(began - _QUIET, 0) :][:_MOST_ISOLATED]
    return sources_of(expectations, advice.log, rows, plain)


def _ranked(alarms: list[Alarm], sources: list[str], first_shown: int) -> list[Alarm]:
    """Those that still stand, the source's first. A jump shows only once, but its effects last."""
    alarms = sorted(alarms, key=lambda alarm: ([alarm.subject] != sources[:1], alarm.first))
    standing = [alarm for alarm in alarms if alarm.last >= first_shown]
    if not sources:
        return standing
    first, latest = alarms[0], max(alarms, key=lambda alarm: alarm.last)
    lines = first.lines and latest.lines and (first.lines[0], latest.lines[1])
    lasting = replace(first, last=latest.last, lines=lines)
    if (first.subject, first.kind) == (sources[0], SURPRISING):
        return [lasting, *(alarm for alarm in standing if alarm is not first)]
    if standing[0].subject == sources[0]:
        return standing
    return [replace(lasting, subject=sources[0], kind=SUSPECTED), *standing]


def _mostly(flags: Bools, size: int) -> Bools:
    """Whether over half of the last ``size`` rows are flagged, column by column."""
    totals = flags.astype(np.int64).cumsum(axis=0)
    totals[size:] -= totals[:-size].copy()
    return totals > size / 2


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def _means(names: list[str], columns: Floats | Bools) -> dict[str, float]:
    means = zip(names, map(_mean, columns.T.astype(float)), strict=True)
    return {name: mean for name, mean in means if mean is not None}

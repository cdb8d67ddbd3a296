"""Test whether readings and rewards still follow from the past as they did in the model's log.

Under a new controller the readings themselves should change, so their distribution says little.
What must not change is the step from a history and an action to what follows. A ridge regression on
the last steps predicts that. Its errors are summed over windows, plainly and along the action and
the reading itself, and compared with the same sums on stretches of the log that it was not fitted
on. So slow disturbances that the log has too are no alarm.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from abc_control.corpus.dataset import Dataset
from abc_control.evaluation.next_step import LAGS, NextStep
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

WINDOWS = 3, 25, 100, 200
_N_FOLDS = 5
_MOST_ROWS, _CHUNK = 30_000, 10_000
_LEAST_BEGINNINGS = 50
_LEVEL = 0.001  # for normal sums. Real ones have longer tails.
_MORE_EVENTS = 2  # a sum must pass the log's largest by so many of its largest errors
_LONG_TAIL = 6.0  # standard deviations
_LEAST_WINDOWS = 5  # that the model's log must hold, for a window of that length to be judged


class Surprises(NamedTuple):
    """For each row of a log, and each outcome: the next numeric readings, then any reward.

    Attributes:
        observed, expected: (n_rows, n_outcomes) NaN where it is not known.
        sizes: The same shape: the surprise of the windows that end here. Over 1 is an alarm.
        jumps: (n_outcomes,) the largest error, as a share of the largest in the model's log.
        readings: The names of the first outcomes, which are no rewards.
    """

    names: list[str]
    observed: Floats
    expected: Floats
    sizes: Floats
    jumps: Floats
    readings: list[str]


class _Fit(NamedTuple):
    """One outcome's regression.

    Attributes:
        whitening: Maps a row's features to terms whose sum of squares is its leverage.
        errors: (n, n_ways) of the log's own rows, each by the other folds.
        floor: The least error that counts, for what follows exactly, such as a clock.
    """

    centre: float
    slopes: Floats
    whitening: Floats
    errors: Floats
    floor: float
    reading: bool

    @property
    def largest(self) -> Floats:
        return np.maximum(np.abs(self.errors).max(axis=0), 4 * self.floor)


class Expectations:
    """What the model's log says will follow a history and an action.

    Attributes:
        usual: The outcomes that most of its steps have, so that a later log should too.
    """

    def __init__(self, model: Model, hidden: str | None = None) -> None:
        corpus, self._next = model.search.data, NextStep(model.search.encoder.scaler, hidden)
        self._model, self._without = model, dict[str, Expectations]()
        # A log with few beginnings cannot show what follows from so short a history.
        self._first_step = LAGS * (corpus.n_episodes < _LEAST_BEGINNINGS)
        rows = np.arange(len(corpus))[-_MOST_ROWS:]
        design, outcomes = self._next.design(corpus, rows), self._outcomes(corpus, rows)
        folds = np.array_split(np.arange(len(rows)), _N_FOLDS)
        grams = [design[fold].T @ design[fold] for fold in folds]
        self._fits: dict[int, _Fit] = {}
        for j, outcome in enumerate(outcomes.T):
            if (known := np.isfinite(outcome)).sum() < _LEAST_WINDOWS * WINDOWS[1]:
                continue
            centre = float(outcome[known].mean())
            wanted, parts = np.where(known, outcome - centre, 0.0), []
            for fold, whole in zip(folds, grams, strict=True):
                absent = design[fold[~known[fold]]]
                parts.append((whole - absent.T @ absent, design[fold].T @ wanted[fold]))
            gram, moment = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
            gram += np.eye(len(gram))
            others = (np.linalg.solve(gram - own, moment - paired) for own, paired in parts)
            errors = wanted - np.hstack([design[f] @ s for f, s in zip(folds, others, strict=True)])
            self._fits[j] = _Fit(
                centre,
                np.linalg.solve(gram, moment),
                np.linalg.inv(np.linalg.cholesky(gram)).T,
                self._next.ways(corpus, rows[known], j) * errors[known, None],
                0.002 * wanted[known].std() + 1e-6 * abs(centre) + 1e-12,
                j < len(self._next.names) - 1,
            )
        self.usual = [
            self._next.names[j] for j, f in self._fits.items() if 2 * len(f.errors) > len(rows)
        ]

    def without(self, name: str) -> Expectations:
        """The same, predicted without one feature."""
        if name not in self._without:
            self._without[name] = Expectations(self._model, name)
        return self._without[name]

    def surprises(self, log: Dataset, rows: Ints) -> Surprises:
        """At these rows of a later log, which are in the order of time."""
        observed = self._outcomes(log, rows)
        expected, sizes = np.full(observed.shape, np.nan), np.zeros(observed.shape)
        n_tests = 4 * max(len(self._fits), 1) * sum(len(rows) / size + 1 for size in WINDOWS)
        sure = -float(ndtri(_LEVEL / 2 / n_tests))
        for start in range(0, len(rows), _CHUNK):
            at = np.arange(max(start - 2 * WINDOWS[-1], 0), min(start + _CHUNK, len(rows)))
            design = self._next.design(log, rows[at])
            for j, fit in self._fits.items():
                if j < observed.shape[1] and (seen := np.isfinite(observed[at, j])).any():
                    own, ways = at[seen], self._next.ways(log, rows[at[seen]], j)
                    expected[own, j] = fit.centre + design[seen] @ fit.slopes
                    errors = observed[own, j] - expected[own, j]
                    found = _surprise(fit, ways, errors, design[seen], sure)
                    sizes[own, j] = np.maximum(sizes[own, j], found)
        observed[np.isnan(expected)] = np.nan
        names, misses = self._next.names, np.nan_to_num(np.abs(observed - expected)).max(axis=0)
        largest = [self._fits[j].largest[0] if j in self._fits else 1 for j in range(len(misses))]
        return Surprises(
            names[: observed.shape[1]], observed, expected, sizes, misses / largest, names[:-1]
        )

    def _outcomes(self, log: Dataset, rows: Ints) -> Floats:
        early = log.steps[rows, None] < self._first_step
        return np.where(early, np.nan, self._next.outcomes(log, rows))


def _surprise(fit: _Fit, ways: Floats, errors: Floats, design: Floats, sure: float) -> Floats:
    """(n,) the largest sum over a window, as a share of what the log's own and its doubt allow.

    Rare events, such as deaths, are no drift. So in a long window no error counts for more than the
    log's largest, and a jump is looked for only in readings whose errors have short tails.
    """
    whitened, found = design @ fit.whitening, np.zeros(len(errors))
    noise = max(float(fit.errors[:, 0].std()), fit.floor)
    largest = fit.largest
    for size in WINDOWS[int(not fit.reading or largest[0] > _LONG_TAIL * noise) :]:
        if size > len(errors) or _LEAST_WINDOWS * size > len(fit.errors):
            break
        counted = errors if size == WINDOWS[0] else errors.clip(-largest[0], largest[0])
        usual = _sums(fit.errors, size)
        spread = np.maximum(np.sqrt(np.mean(usual**2, axis=0)), fit.floor * size)
        lasting = max(spread[0] ** 2 / size, noise**2)  # more, if errors persist
        for k, way in enumerate(ways.T):
            doubt = lasting * np.sum(_sums(way[:, None] * whitened, size) ** 2, axis=1)
            variance = np.maximum(lasting * _sums(way**2, size), spread[k] ** 2) + doubt
            unseen = (np.abs(usual[:, k]).max() + _MORE_EVENTS * largest[k]) / spread[k]
            limit = max(sure, unseen) * np.sqrt(variance)
            shares = np.abs(_sums(way * counted, size)) / limit
            found[size - 1 :] = np.maximum(found[size - 1 :], shares)
    return found


def _sums(values: Floats, size: int) -> Floats:
    totals = np.cumsum(values, axis=0)
    return totals[size - 1 :] - np.concatenate([0 * totals[:1], totals[:-size]])

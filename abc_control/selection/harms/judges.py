"""Estimate how often a controller would do each harm, and what it would gain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.estimation.doubly_robust import doubly_robust
from abc_control.estimation.harm_rates import rate_change
from abc_control.estimation.steps import Steps
from abc_control.method import splits
from abc_control.method.batch import Batch
from abc_control.method.contest import Entry
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error
from abc_control.solvers.threads import in_threads

if TYPE_CHECKING:
    from abc_control.selection.referee import Referee

_MOST_ROWS, _CHUNK = 30_000, 1000


class Merit(NamedTuple):
    """A gain over the log, and whether it has the proof that a fit without harms would ask for."""

    gain: Entry
    improves: bool


class Trial(NamedTuple):
    """One controller, against the log.

    Attributes:
        changes, errors: (n_harms,) in each harm's rate, and their standard errors.
        merit: Is worked out only if it is asked for.
    """

    changes: Floats
    errors: Floats
    merit: Callable[[], Merit]


class Judge(Protocol):
    def trial(self, model: Model) -> Trial:
        """The model must be ``on_trial``, or else stay with usual practice."""


class InWorld(NamedTuple):
    """By the rollouts of a referee that has judged a first model, so that delayed harms count."""

    referee: Referee

    def trial(self, model: Model) -> Trial:
        referee = self.referee
        runs, trials, clusters = referee.run(model), referee.trials, referee.clusters
        gain = Entry.of(model.belief, runs.returns - referee.logged, clusters)
        over_usual = Entry.of(model.belief, runs.returns - referee.baseline, clusters)
        changes = trials.harm_changes(runs)
        errors = np.hypot(standard_error(changes, clusters), trials.harm_doubts(runs))
        return Trial(changes.mean(axis=0), errors, lambda: Merit(gain, over_usual.sure))


class OnLog:
    """By the doubly robust estimate on the model's own rows, none of which cites its episode.

    Args:
        encoders: For each harm's regressions, one that learned to predict it.
    """

    def __init__(self, log: Dataset, first: Model, encoders: list[Encoder]) -> None:
        share = min(_MOST_ROWS / len(log), 1.0)
        used = np.logical_or.reduceat(log.acted, log.starts[:-1])
        episodes = splits.sample_of(used, max(round(share * used.sum()), 1), 0)
        rows = np.flatnonzero(np.isin(log.episodes, episodes))
        known = None if log.probabilities is None else log.probabilities[rows]
        self._steps = replace(Steps.of(log, rows, known), lottery=bool(first.lottery))
        self._first, self._encoders = first, encoders

    def trial(self, model: Model) -> Trial:
        steps = self._steps.following(self._advice(model))
        found = [rate_change(encoder, steps, k) for k, encoder in enumerate(self._encoders)]
        changes = [Entry.of_estimate("", one.estimate()) for one in found]
        means, errors = np.transpose([(one.gain, one.error) for one in changes])

        @cache
        def merit() -> Merit:
            search = self._first.search
            [estimated] = doubly_robust(search.encoder, steps, search.config.discount)
            gain = Entry.of_estimate(model.belief, estimated.estimate())
            return Merit(gain, gain.gain > 0 if steps.log.one_step else gain.sure)

        return Trial(means, errors, merit)

    def _advice(self, model: Model) -> Floats:
        log, rows = self._steps.log, self._steps.rows
        windows = model.search.encoder.windows(log.observations, log.actions, log.steps)

        def choose(part: Ints) -> Floats:
            own, feasible = splits.own_rows(log, part), model.search.feasible_at(log, part)
            return Batch(model, windows.read(part), own, feasible).choose().actions

        return np.vstack(list(in_threads(choose, np.array_split(rows, len(rows) // _CHUNK + 1))))

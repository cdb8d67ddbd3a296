"""Let the corpus value itself: weigh what could follow each row, then iterate the backups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from abc_control.beliefs.dynamics.precedents import Precedents
from abc_control.common.cluster import spread
from abc_control.common.constants import PLAUSIBLE
from abc_control.common.progress import Progress, progress_bar
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.values import Backups, Continuations, consistent_values, lambda_returns
from abc_control.encoder.windows import Windows
from abc_control.method.harms import amounts_of, priced
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.threads import in_threads

if TYPE_CHECKING:
    from distributed import Client

CHUNK = 4096
_CANDIDATES = 6
_NEIGHBORS = 48
_RISE = 0.1  # of a harm's price, in standard deviations of the reward to one of the harm


def with_values(model: Model, progress: Progress, client: Client | None = None) -> Model:
    """Value each row as if the controller took a share of the later decisions."""
    search, data, config = model.search, model.search.data, model.search.config
    if data.rewards is None:
        return model
    after = continuations(model)
    backups = _backups(model, after, progress, client) if after.open.any() else []

    def values_of(log: Dataset, onward: Continuations) -> Floats:
        assert log.rewards is not None
        logged = lambda_returns(log, log.rewards, config.discount)
        if not backups:
            return logged
        return consistent_values(search.cases, onward, backups, config.discount, logged)

    if data.harms is None:
        return replace(model, values=values_of(data, after))
    # The harms that follow a row are how fast its value falls as their prices rise.
    prices = model.prices if model.calibration.harms else np.zeros(len(data.schema.harms))
    charged = priced(data, prices)
    assert charged.rewards is not None
    rises = _RISE * (charged.rewards.std() or 1.0) / amounts_of(data).std(axis=0).clip(1e-30)
    logs = charged, *(priced(charged, rise) for rise in np.diag(rises))
    net, *dearer = (values_of(log, continuations(model, log)) for log in logs)
    falls = [net - values for values in dearer]
    harms = np.column_stack(falls) / rises
    both = np.stack([harms, np.zeros_like(harms)], axis=1)
    return replace(model, values=net + harms @ prices, harm_values=both)


def _backups(
    model: Model, after: Continuations, progress: Progress, client: Client | None
) -> list[Backups]:
    search, data = model.search, model.search.data
    rows, backups = np.flatnonzero(after.open), []
    chunks = [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
    with progress_bar("valuing cases", len(chunks), progress) as bar:
        lookahead = Lookahead(model, data, after.timeouts, after.cut)
        for part in spread(client, Lookahead.backups, lookahead, chunks, in_threads):
            backups.append(part)
            bar.update()
    del lookahead
    search.cases.shrink()  # a fit's memory peaks from here on
    return backups


def guided_values(
    guide: Model, data: Dataset, progress: Progress, client: Client | None = None
) -> Floats | None:
    """(n_rows,) another log's values, by one backup from a model that has its own."""
    if data.rewards is None or guide.values is None:
        return None
    after, best = continuations(guide, data), np.full(len(data), np.nan)
    rows = np.flatnonzero(after.open)
    chunks = [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
    lookahead = Lookahead(guide, data, after.timeouts, after.cut)
    with progress_bar("valuing rows", len(chunks), progress) as bar:
        for followed, scores in spread(client, Lookahead.best, lookahead, chunks, in_threads):
            best[followed] = scores
            bar.update()
    after = replace(after, traces=after.traces_given(~np.isnan(best)))
    return after.returns(
        np.nan_to_num(best, False, guide.values.mean()), guide.search.config.discount
    )


def continuations(model: Model, log: Dataset | None = None) -> Continuations:
    """How the values of a dynamics model's rows go on. Logged ones follow their episode alone."""
    data, config = log or model.search.data, model.search.config
    assert data.rewards is not None
    if config.values == "logged":
        never = np.zeros(len(data), bool)
        return Continuations(data.rewards, (~data.last).astype(float), never, never, never)
    barred = False if (rules := model.search.constraints) is None else rules.barred(data)
    return Continuations.of(data, data.rewards, config.discount, config.trace_decay, barred)


@dataclass(frozen=True, eq=False)
class Lookahead:
    """All that a thread or a worker needs to weigh what could follow any rows.

    Attributes:
        log: Whose rows they are: the model's own, or another.
        timeouts, cut: As in ``Continuations``.
    """

    model: Model
    log: Dataset
    timeouts: Bools
    cut: Bools

    @cached_property
    def _windows(self) -> Windows:
        log = self.log
        return self.model.search.encoder.windows(log.observations, log.actions, log.steps)

    def best(self, rows: Ints) -> tuple[Ints, Floats]:
        """Those of ``rows`` that a supported candidate follows, and the best one's score."""
        backups = self.backups(rows)
        followed, places = np.unique(backups.rows, return_inverse=True)
        scores, chosen = np.empty(len(followed)), np.empty(len(followed), np.int64)
        assert self.model.value_sums is not None
        replace(backups, rows=places.astype(np.int32)).maximise(
            self.model.value_sums, scores, chosen
        )
        return followed.astype(np.int64), scores

    def backups(self, rows: Ints) -> Backups:
        """The supported candidates at the history after each of ``rows``, which ascend."""
        model, search = self.model, self.model.search
        windows = search.encoder.next_windows(self.log, self._windows, rows)
        skip, n_neighbors = self._barred(rows), min(_NEIGHBORS, search.config.n_neighbors)
        practice = Precedents(model, windows, skip)
        owners, actions = practice.candidates(_CANDIDATES)
        if search.constraints is not None and search.config.limits is not None:
            feasible = search.constraints.after(self.log, rows)
            if search.config.limits.max_departure is not None:
                actions = search.constraints.near(actions, practice.usual[owners])
            actions = feasible.nearest(owners, actions, practice.likelihoods)
        weighed = search.weigh(windows, skip, owners, actions, n_neighbors)
        hull, owners = weighed.hull, weighed.owners
        kept = weighed.passing(model.epsilon, search.config.quantile)
        if model.defers and search.data.schema.action.discrete:
            kept &= self._plausible(rows, windows, owners, actions)
        # With no logged continuation to fall back on, a row takes the nearest support.
        kept |= self.cut[rows[owners]] & (weighed.ranks() == 0) & np.isfinite(hull.residuals)
        hull, owners, skip = hull[kept], owners[kept], weighed.skip[kept]
        uncertainty = search.cases.uncertainty(hull, skip)
        # Thin evidence ranks a row's candidates, but the least of it is free. Charged at every
        # step, it would add up to a fee on time, and favour episodes that end early, well or badly.
        least = np.full(len(rows), np.inf)
        np.minimum.at(least, owners, uncertainty)
        penalties = model.evidence_cost * (uncertainty - least[owners])
        penalties += model.residual_cost * hull.residuals
        return Backups.of(search.cases, rows[owners], penalties, hull, skip)

    def _plausible(self, rows: Ints, windows: Floats, owners: Ints, actions: Floats) -> Bools:
        """As for a decision.

        The next row is that very history, and would outvote the rest. So it votes only in a log
        whose states mostly recur, where a decision would meet it too.
        """
        onward = ~self.timeouts[rows]
        recurring = np.median(self.model.calibration.residuals) == 0
        others = Precedents(self.model, windows, self._barred(rows + onward * (not recurring)))
        logged = onward[owners] & (actions == self.log.actions[rows + onward][owners])[:, 0]
        return logged | (others.likelihoods(owners, actions) >= PLAUSIBLE)

    def _barred(self, rows: Ints) -> Ints:
        """(n, 2) the rows that a backup may not cite: its own, and the earlier ones of its episode.

        Their values depend on it, so a reward would feed on itself. Another log's bar none.
        """
        ranges = np.column_stack([rows - self.log.steps[rows], rows + 1])
        return ranges * (self.log is self.model.search.data)

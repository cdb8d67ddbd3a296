"""Predict by blending the component returns of an action's supporting cases."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.progress import Progress, progress_bar
from abc_control.common.text import show
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.forecast.calibration import Scale, groups_needed
from abc_control.forecast.controllers import Ours
from abc_control.forecast.results import Evidence
from abc_control.forecast.settings import Settings
from abc_control.forecast.situations import Outcomes, Returns, Situations
from abc_control.method.outside import unfamiliar
from abc_control.method.rows import rows_at
from abc_control.method.search import Weighed
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.storage.archive import Arrays

_BLOCK = 4  # horizons
_CHUNK = 2048


def components_of(data: Dataset) -> tuple[dict[str, float], Floats]:
    """The weights by name, and the (n_rows, n_components) amounts. A plain reward is one."""
    if data.rewards is None:
        raise InputError(
            "the controller's log has no rewards, so its cases have nothing to forecast. Fit it "
            "with reward={name: weight, ...}, or give a simulator."
        )
    if data.components is None:
        return {data.schema.reward or "reward": 1.0}, data.rewards[:, None]
    return dict(data.schema.components), data.components


def _logged_returns(data: Dataset, returns: Returns) -> tuple[Floats, Bools]:
    """Each row's return as logged, and whether the log holds all of it."""
    left = np.diff(data.starts)[data.episodes] - data.steps
    ends = data.terminal[data.episodes]
    # A closing row without an action shows how a timeout left things, and is not a step.
    closing = (~data.terminal & ~data.acted[data.starts[1:] - 1])[data.episodes]
    return returns.along(_amounts(data, returns), np.maximum(left - closing, 1), ends)


def _amounts(data: Dataset, returns: Returns) -> Floats:
    """The components, with those of a closing row that has no action paid to the row before."""
    amounts = components_of(data)[1].copy()
    rows = np.flatnonzero(data.last & ~data.acted & (data.steps > 0))
    amounts[rows - 1] += returns.discount * amounts[rows]
    amounts[rows] = 0.0
    return amounts


@dataclass(frozen=True, eq=False)
class Blend:
    """A forecast is Σ weight × the case's mean of ``table``.

    Attributes:
        table: (n_rows, n_components) the return from each logged row on.
        continuation: Who takes the later actions in it: the "controller" or the "log".
    """

    subject: Ours
    returns: Returns
    table: Floats
    continuation: str

    @classmethod
    def fit(cls, subject: Ours, returns: Returns, settings: Settings, progress: Progress) -> Blend:
        data = subject.model.search.data
        blend = cls(subject, returns, _logged_returns(data, returns)[0], settings.continuation)
        if settings.continuation == "log" or returns.horizon == 1:
            return blend
        return replace(blend, table=blend._controller_returns(progress))

    @property
    def data(self) -> Dataset:
        return self.subject.model.search.data

    def scale(self) -> Scale:
        """The range of the logged returns; of those seen in full, if there are any."""
        returns, full = self._logged
        usable = self.data.acted & full
        return Scale.of(returns[usable if usable.any() else self.data.acted])

    def predict(self, situations: Situations, actions: Floats) -> tuple[Floats, Floats]:
        """NaN for an action that has no cases."""
        cases, parts = self.subject.model.search.cases, []
        for start in range(0, len(actions), _CHUNK):
            rows = slice(start, start + _CHUNK)
            weighed = self.weigh(situations[rows], actions[rows])
            moments = [cases.blend(weighed.hull, weighed.skip, sums) for sums in self._sums]
            parts.append(np.where(np.isfinite(weighed.hull.residuals), moments, np.nan).T)
        means, squares = np.hsplit(np.vstack(parts), 2)
        return means, np.sqrt(np.maximum(squares - means**2, 0))

    def weigh(self, situations: Situations, actions: Floats) -> Weighed:
        model, windows = self.subject.model, self.subject.windows(situations)
        owners = np.arange(len(actions))
        return model.search.weigh(windows, situations.skip, owners, actions, model.n_neighbors)

    def doubts(self, situation: Situations, action: Floats) -> list[str]:
        model, length = self.subject.model, self.subject.history
        recent = situation.observations[0, -length:], situation.actions[0, -length:-1]
        reasons = list(unfamiliar(model.search, *recent))
        residual = float(self.weigh(situation, action).hull.residuals[0])
        if not residual <= model.epsilon:
            reasons.append(
                "no logged cases come close enough to this history and action (residual "
                f"{show(residual, 3)}, above epsilon {show(model.epsilon, 3)})"
            )
        return reasons

    def evidence(self, situation: Situations, action: Floats) -> tuple[Evidence, ...]:
        """The cases behind one forecast, heaviest first."""
        search, hull = self.subject.model.search, self.weigh(situation, action).hull
        found = []
        for case, weight in zip(hull.support[0], hull.weights[0].tolist(), strict=True):
            if case >= 0:
                rows, counts = search.cases.rows(case, situation.skip[0])
                means = (counts @ self.table[rows] / counts.sum()).tolist()
                returns = dict(zip(self.returns.names, means, strict=True))
                cut_short = bool(self._cut_short[rows].any())
                found.append(Evidence(weight, returns, rows_at(self.data, rows), cut_short))
        return tuple(sorted(found, key=lambda evidence: -evidence.weight))

    def arrays(self) -> Arrays:
        return {"table": self.table}

    def calibrates_on_episodes(self, settings: Settings) -> bool:
        """Whether the log has enough episodes to calibrate on, and need not be cut into blocks."""
        return self.data.n_episodes >= groups_needed(settings.coverage)

    def checks(self, settings: Settings) -> tuple[Outcomes, Outcomes]:
        """What followed held-out logged steps that took the controller's action, and others.

        Each step's own episode is not cited.
        """
        model, data = self.subject.model, self.data
        returns, full = self._logged
        usable = data.acted & full
        if not usable.any():
            raise InputError(
                f"no logged episode ends or lasts for the horizon of {self.returns.horizon} steps, "
                "so no interval can be calibrated. Shorten the horizon."
            )
        groups = data.episodes
        if not self.calibrates_on_episodes(settings):
            groups = np.arange(len(data)) - data.steps % (_BLOCK * self.returns.horizon)
        enough = len(np.unique(groups[usable & model.held_out])) >= groups_needed(settings.coverage)
        rows = np.flatnonzero(usable & model.held_out if enough else usable)
        n, discrete = settings.n_calibration, data.schema.action.discrete
        # Discrete actions are evened out below, which takes a larger pool.
        rows = np.random.default_rng(settings.seed).permutation(rows)[: (8 if discrete else 2) * n]
        situations = self._at(rows)
        # In a log of one episode, leave out every row whose return overlaps this one's.
        alone = np.diff(situations.skip)[:, 0] == 1
        alone &= np.diff(data.starts)[data.episodes[rows]] > 1
        reach = np.array([1 - self.returns.horizon, self.returns.horizon])
        situations.skip[alone] = np.maximum(rows[alone, None] + reach, 0)
        outcomes = Outcomes(situations, data.actions[rows], returns[rows], groups[rows])
        choices = self.subject.act(situations)
        chosen = (choices == outcomes.actions).all(axis=1)
        others = outcomes[~chosen]
        if discrete and len(others):
            others = others[evened_out(choices[~chosen, 0], others.actions[:, 0])]
        return outcomes[chosen], others

    @cached_property
    def _logged(self) -> tuple[Floats, Bools]:
        return _logged_returns(self.data, self.returns)

    @cached_property
    def _cut_short(self) -> Bools:
        """The rows whose return is extrapolated. The controller needs only their next history."""
        return ~self._logged[1] & (self.data.last | (self.continuation == "log"))

    @cached_property
    def _sums(self) -> list[Floats]:
        columns = np.hstack([self.table, self.table**2]).T.copy()
        return [self.subject.model.search.cases.running_sums(column) for column in columns]

    def _at(self, rows: Ints) -> Situations:
        data, subject = self.data, self.subject
        cut = Situations.cut(data.observations, data.actions, data.steps, rows, subject.history)
        return replace(cut, skip=subject.model.own_rows(data.episodes[rows], data.steps[rows]))

    def _controller_returns(self, progress: Progress) -> Floats:
        """Back up through the cases of the controller's choice after each row, step by step.

            G[k][i] = amount[i] + discount × Σ weight × G[k − 1][case]

        A timeout's last row has no next history, so it carries on as the rest of its case does.
        If it is alone there, or the choice has no cases, the logged return stands.
        """
        data, cases, choices = self.data, self.subject.model.search.cases, []
        closes = data.last & ~data.acted & data.terminal[data.episodes]
        before = np.flatnonzero(data.acted & ~data.last & ~np.roll(closes, -1))
        with progress_bar("following the controller", len(before), progress) as bar:
            for start in range(0, len(before), _CHUNK):
                rows = before[start : start + _CHUNK]
                batch = self.subject.batch(self._at(rows + 1))
                picked, hull = batch.choose().options, batch.weighed.hull
                found = np.isfinite(hull.residuals[picked])
                choices.append((rows[found], hull[picked[found]], batch.skip[found]))
                bar.update(len(rows))
        table = amounts = _amounts(data, self.returns)
        for horizon in range(2, self.returns.horizon + 1):
            sums = [cases.running_sums(column) for column in table.T.copy()]
            later = np.full(table.shape, np.nan)
            for rows, hull, skip in choices:
                later[rows] = np.column_stack([cases.blend(hull, skip, column) for column in sums])
            later[self._cut_short] = _case_means(cases, later)[self._cut_short]
            logged = _logged_returns(data, replace(self.returns, horizon=horizon))[0]
            table = np.where(np.isnan(later), logged, amounts + self.returns.discount * later)
        return table


def evened_out(choices: Floats, taken: Floats) -> Ints:
    """Resample rows so that, for each of the controller's choices, all other actions are as common.

    A log mostly strays to actions like the chosen one, but a user may ask about any.
    """
    _, choice, n_choice = np.unique(choices, return_inverse=True, return_counts=True)
    pairs, pair, n_pair = np.unique(
        np.column_stack([choice, taken]), axis=0, return_inverse=True, return_counts=True
    )
    n_rivals = np.bincount(pairs[:, 0].astype(int))
    weights = (n_choice / n_rivals)[choice] / n_pair[pair.ravel()]
    order = np.argsort(pair.ravel(), kind="stable")
    return order[np.searchsorted(np.cumsum(weights[order]), np.arange(len(order)) + 0.5)]


def _case_means(cases: Cases, values: Floats) -> Floats:
    """For each row, the mean of its case's (n_rows, n_components) values that are not NaN."""
    own, starts = values[cases.members], cases.bounds[:-1]
    counts = cases.counts[:, None] * ~np.isnan(own)
    totals = np.add.reduceat(counts * np.nan_to_num(own), starts)
    sizes = np.add.reduceat(counts, starts)
    by_case = totals / np.where(sizes > 0, sizes, np.nan)
    means = np.full(values.shape, np.nan)
    means[cases.members] = np.repeat(by_case, np.diff(cases.bounds), axis=0)
    return means

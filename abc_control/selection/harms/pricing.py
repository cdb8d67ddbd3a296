"""Find the prices at which a controller keeps its harms' limits, and earns most.

A model can be given other prices at once, since each row's harms are valued apart from its reward.
But its planner and its cohorts suit the prices that it was fitted at. So a search tries many prices
on one fit, fits again at the best, and searches once more.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abc_control.common.constants import GRACE, RATE_BOUND
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method.contest import Entry, rounded
from abc_control.method.harms import (
    HarmLimit,
    amounts_of,
    are_events,
    counts_once,
    rate_errors,
    rates_of,
)
from abc_control.method.model import Model
from abc_control.selection.harms.contestants import contestants_of
from abc_control.selection.harms.judges import Trial
from abc_control.solvers.arrays import Bools, Floats

_MOST_FITS, _MOST_TRIALS = 3, 7  # the latter, on each fit
_STRIDE, _SETTLED = 3.0, 1.12  # factors on a price


class _Tried(NamedTuple):
    """A model at some prices, its trial, and (n_harms,) whether each might pass its limit."""

    model: Model
    trial: Trial
    over: Bools

    @property
    def gain(self) -> float:
        return self.trial.merit().gain.gain


class Pricing:
    """The fits of one log, which several sets of limits may share."""

    def __init__(self, data: Dataset, held_out: Bools, config: Config, progress: Progress) -> None:
        self._data, self._progress, self._rates = data, progress, rates_of(data)
        self._rate_errors = rate_errors(data)
        self._fit, self._judge, self._contest = contestants_of(data, held_out, config, progress)
        self._first = self._fit((0.0,) * len(self._rates))
        assert data.rewards is not None
        assert self._first.values is not None
        assert self._first.harm_values is not None
        at, spreads = data.acted, amounts_of(data).std(axis=0)
        stakes = self._first.harm_values[at, 0].std(axis=0).clip(spreads / 100)
        self._units = max(self._first.values[at].std(), data.rewards.std() / 100, 1e-9) / stakes

    def within(self, given: Mapping[str, float]) -> Model:
        """The controller that gains most within these limits, or else usual practice."""
        harms = self._harms(given)
        usual = self._tried(self._first, harms, 0 * self._units, stays=True)
        stricter = any(harm.limit < harm.logged for harm in harms)

        def acceptable(one: _Tried) -> bool:
            if one.over.any() or one.model.sees_no_effect:
                return False
            needed = bool(usual.over.any()) and (stricter or one.gain >= 0)
            return needed or one.trial.merit().improves

        best = max(filter(acceptable, self._search(harms)), key=lambda one: one.gain, default=usual)
        winner = None if best is usual else best.model.belief
        contest = replace(self._contest, entries=(best.trial.merit().gain,), winner=winner)
        config = replace(best.model.search.config, harm_limits=dict(given) or None)
        return replace(
            best.model, contest=contest, search=replace(best.model.search, config=config)
        )

    def unpriced_rates(self) -> list[float]:
        """Those of a controller that pursues the reward alone."""
        tried = self._tried(self._first, self._harms({}), 0 * self._units)
        return [harm.estimate for harm in tried.model.calibration.harms]

    def _harms(self, given: Mapping[str, float]) -> list[HarmLimit]:
        names, events = dict(self._data.schema.harms), are_events(self._data).tolist()
        return [
            HarmLimit(name, given.get(name, rate), rate, event=event)
            for name, rate, event in zip(names, self._rates.tolist(), events, strict=True)
        ]

    def _search(self, harms: list[HarmLimit]) -> Iterator[_Tried]:
        prices = np.zeros(len(harms))
        with progress_bar("pricing harms", _MOST_FITS, self._progress) as bar:
            for _ in range(_MOST_FITS):
                tried = list(self._bisected(self._fit(tuple(prices.tolist())), harms, prices))
                yield from tried
                bar.update()
                kept = [one for one in tried if not one.over.any()]
                best = max(kept, key=lambda one: one.gain, default=None)
                found = (
                    np.maximum(_STRIDE * prices, self._units) if best is None else best.model.prices
                )
                if np.all((found <= 2 * prices) & (2 * found >= prices)):
                    return
                prices = self._refitting_at(prices, found)

    def _refitting_at(self, prices: Floats, found: Floats) -> Floats:
        """A planner heeds a price at every later step too, so it needs less than its cases did."""
        if not self._first.simulates:
            return found
        between = np.where(found > 0, np.sqrt(prices * found), prices / _STRIDE)
        return np.where(prices > 0, between, np.minimum(found, self._units) / _STRIDE)

    def _bisected(self, model: Model, harms: list[HarmLimit], prices: Floats) -> Iterator[_Tried]:
        """Each price rises while its harm is over the limit, and falls while it is not."""
        low, high = np.zeros(len(prices)), np.full(len(prices), np.inf)
        needed = np.zeros(len(prices), bool)  # a harm that was never over is tried with no price
        for _ in range(_MOST_TRIALS):
            yield (one := self._tried(model, harms, prices))
            low = np.where(one.over, prices, np.where(low < prices, low, 0.0))
            high = np.where(one.over, np.where(high > prices, high, np.inf), prices)
            needed |= one.over
            if np.all(high <= _SETTLED * low):
                return
            with np.errstate(invalid="ignore"):
                between = np.where(low > 0, np.sqrt(low * high), needed * high / _STRIDE)
            rising = np.where(low > 0, _STRIDE * low, self._units)
            prices = np.array([*map(rounded, np.where(np.isinf(high), rising, between))])

    def _tried(
        self, model: Model, harms: list[HarmLimit], prices: Floats, stays: bool = False
    ) -> _Tried:
        harms = [replace(h, price=price) for h, price in zip(harms, prices.tolist(), strict=True)]
        model = _with_safe_standing(model.having(harms=tuple(harms)))
        lost = replace(self._contest, entries=(Entry(model.belief, 0.0, 0.0),))
        trial = self._judge.trial(replace(model, contest=lost) if stays else model.on_trial())
        limits = np.array([harm.limit for harm in harms])
        # Against the log's own rate, that rate's error cancels.
        errors = np.hypot(trial.errors, self._rate_errors * (limits != self._rates))
        rates = (self._rates + trial.changes).clip(0)
        found = map(_as_stored, harms, rates, errors)
        over = (rates > limits) | (rates + RATE_BOUND * errors > GRACE * limits)
        return _Tried(model.having(harms=tuple(found)), trial, over)


def _as_stored(harm: HarmLimit, rate: float, error: float) -> HarmLimit:
    logged = rounded(harm.logged)
    limit = logged if harm.limit == harm.logged else harm.limit
    return replace(harm, limit=limit, logged=logged, estimate=rounded(rate), error=rounded(error))


def _with_safe_standing(model: Model) -> Model:
    """A lottery has no usual action, so one stands in that is within the limits on average."""
    data, lottery = model.search.data, model.lottery
    if lottery is None or model.has_usual:
        return model
    assert model.harm_values is not None
    assert lottery.shares is not None
    flags = data.schema.action.vectors(data.actions[data.acted])
    means = flags.T @ model.harm_values[data.acted, 0] / flags.sum(axis=0).clip(1)[:, None]
    lengths = np.where(counts_once(data), len(data) / data.n_episodes, 1.0)
    harms = model.calibration.harms
    room = np.array([(harm.limit - harm.logged) for harm in harms])
    excess = ((means - lottery.shares @ means) * lengths - room) / [harm.logged for harm in harms]
    worst = np.where(np.array(lottery.shares) > 0, excess.max(axis=1), np.inf)
    if worst[lottery.standing] <= 0:
        return model
    return model.having(mean_effects=replace(lottery, standing=int(worst.argmin())))

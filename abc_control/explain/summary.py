"""What a fit learned: what predicts the outcome, what changes the best action, and how surely."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from abc_control.common.text import aligned, plain, show, show_action
from abc_control.encoder.windows import Readings
from abc_control.explain.contest import describe_contest, harm_lines
from abc_control.explain.effects import baseline_of, describe_means, describe_staying
from abc_control.method.batch import Batch
from abc_control.method.contest import Contest
from abc_control.method.harms import HarmLimit
from abc_control.method.log_batches import batches_in
from abc_control.method.model import Model
from abc_control.method.splits import sample_of
from abc_control.solvers.arrays import Floats, Ints

EARLIER_ACTIONS = "earlier actions"
_MOST_DECIDED = 1000
_MOST_ROWS, _LEAST_ROWS = 500, 50  # that are shuffled
_BUDGET = 40_000  # values, over all features
_MOST_OPTIONS = 4  # for each row
_LEAST_SHARE = 0.05
_LEAST_VARIANCE = 0.01  # of the returns, that a predictor must account for
_LEAST_REGRET = 0.02  # of what is at stake between the best and the worst candidate


@dataclass(frozen=True)
class Summary:
    """What a controller learned from its log. ``print`` lays it out.

    Attributes:
        belief: "dynamics", "planned" or "response".
        predictors: The features that predict the outcome, with their shares, largest first.
        modifiers: Likewise, those that change which action is best.
        effect: Whether the log shows that actions have any effect; None if that was not asked.
        departures: The share of the log's own steps at which it departs from usual practice.
        clear: The share at which it does so with a clear advantage.
        contest: What the fit tried in a model of the system, as ``entries`` with each one's
            ``gain`` and its standard ``error``; the ``winner``, or None for usual practice; or why
            it is ``unjudged``. None if the belief was named.
        harms: Each one's limit, and what the fit expects of it.
    """

    belief: str
    predictors: dict[str, float]
    modifiers: dict[str, float]
    effect: bool | None
    departures: float | None
    clear: float | None
    contest: Contest | None = None
    harms: tuple[HarmLimit, ...] = ()
    _text: str = field(default="", repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain({name: value for name, value in vars(self).items() if name != "_text"})

    def __str__(self) -> str:
        return self._text


def summary_of(model: Model) -> Summary:
    search, data = model.search, model.search.data
    if not model.objective.rewarded:
        text = "Learned   to imitate the log; without rewards there is no outcome to predict"
        return Summary(model.belief, {}, {}, None, None, None, _text=text)
    rows = sample_of(data.acted, _MOST_DECIDED, search.config.seed)
    batches = [batch for _, batch in batches_in(model, data, rows)]
    departures = clear = None
    if model.defers:
        chosen = [(batch, batch.choose().options) for batch in batches]
        departs = np.hstack([options != batch.usual for batch, options in chosen])
        sure = np.hstack([batch.clear(options) for batch, options in chosen])
        departures, clear = float(departs.mean()), float(np.mean(departs & sure))
    predictors, modifiers = _importances(model, batches)
    effect = None if model.calibration.effect is None else not model.sees_no_effect
    shares = predictors, {} if model.stays else modifiers
    tried = model.contest, model.calibration.harms
    found = Summary(model.belief, *shares, effect, departures, clear, *tried)
    return replace(found, _text="\n".join(_lines(found, model)))


def _lines(found: Summary, model: Model) -> Iterator[str]:
    data = model.search.data
    yield f"Outcome   predicted by {_named(found.predictors)}"
    if staying := describe_staying(model):
        yield textwrap.fill(staying, 100, initial_indent="Effect    ", subsequent_indent=" " * 10)
    else:
        yield f"Effect    the best action depends on {_named(found.modifiers)}"
    # Outside separate decisions and lotteries, an action's worth depends on its moment.
    if (model.lottery or data.one_step) and (means := describe_means(model)):
        lottery = "Practice was a lottery. " * bool(model.lottery)
        yield f"Means     {lottery}Estimated mean gain over {baseline_of(model)}:"
        yield textwrap.indent(aligned(means), " " * 12)
    if found.departures is not None and not staying:
        standing = "usual practice"
        if model.lottery:
            code = np.array([model.lottery.standing], float)
            standing = show_action(data.schema.action.decode(code))
        yield (
            f"Departs   from {standing} at {found.departures:.1%} of the log's steps, "
            f"with a clear reason at {found.clear:.1%}"
        )
    yield from harm_lines(model)
    # Separate decisions have no system to try a controller in.
    if found.contest is not None and not (data.one_step or found.harms):
        yield from describe_contest(found.contest, found.belief)


def _named(shares: dict[str, float]) -> str:
    named = (f"{show(name)} ({share:.0%})" for name, share in shares.items())
    return ", ".join(named) or "no feature"


def _importances(model: Model, batches: list[Batch]) -> tuple[dict[str, float], dict[str, float]]:
    """Shuffle each feature between histories, and see how the candidates' values move.

    A predictor moves their mean. A modifier makes another one look best, at a loss.
    """
    search, scaler = model.search, model.search.encoder.scaler
    names = [feature.name for feature in search.data.schema.features] + [EARLIER_ACTIONS]
    readings = Readings(*map(np.concatenate, zip(*(b.readings for b in batches), strict=True)))
    skip = np.concatenate([batch.skip for batch in batches])
    budget = _BUDGET // (len(names) * _MOST_OPTIONS)
    rng = np.random.default_rng(search.config.seed)
    some = rng.permutation(len(skip))[: np.clip(budget, _LEAST_ROWS, _MOST_ROWS)]
    windows, skip = readings.windows[some], skip[some]
    owners, actions = _options(Batch(model, readings.take(some), skip))
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))

    if len(owners) == 0:
        return {}, {}
    actual, n_seen = model.estimates(windows, skip, owners, actions), len(scaler.sources)
    best, moves, regrets = np.maximum.reduceat(actual, firsts), [], []
    for j in range(len(names)):
        entries = np.zeros(windows.shape[1:], bool)
        entries[:, :n_seen] = scaler.sources == j
        entries[1:, n_seen:-2] = names[j] is EARLIER_ACTIONS
        mixed = np.where(entries, windows[rng.permutation(len(windows))], windows)
        shuffled = model.estimates(mixed, skip, owners, actions)
        moves.append(np.mean((shuffled - actual) ** 2) / 2)
        regrets.append(np.mean(best - actual[np.lexsort((-shuffled, owners))[firsts]]))
    stake = np.mean(best - np.minimum.reduceat(actual, firsts))
    return (
        _shares(names, np.array(moves), _LEAST_VARIANCE * model.calibration.return_scale**2),
        _shares(names, np.array(regrets), _LEAST_REGRET * stake),
    )


def _options(batch: Batch) -> tuple[Ints, Floats]:
    """A few of each history's plausible candidates, evenly from the best to the worst."""
    order, weighed = batch.rank().order, batch.weighed
    order = order[(batch.proposal.plausible & np.isfinite(weighed.hull.residuals))[order]]
    owners = weighed.owners[order]
    places = np.arange(len(order)) - np.searchsorted(owners, owners)
    kept = order[places % -(-np.bincount(owners)[owners] // _MOST_OPTIONS) == 0]
    return weighed.owners[kept], weighed.actions[kept]


def _shares(names: list[str], amounts: Floats, least: float) -> dict[str, float]:
    shares = amounts / (amounts.sum() or 1.0)
    ranked = np.argsort(-amounts, kind="stable")
    return {
        names[j]: float(shares[j])
        for j in ranked
        if amounts[j] > least and shares[j] >= _LEAST_SHARE
    }

"""Let the episodes whose outcome is known stand for like ones whose outcome is not.

Each is weighted by one over its chance of staying to the end. That is right if leaving depends only
on what the log recorded before it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from abc_control.common.errors import InputError
from abc_control.corpus.log import AnyLog, Log
from abc_control.solvers.arrays import Bools, Floats, Ints

_LEAST_LOST, _LEAST_KNOWN = 5, 30  # episodes
_MOST_ROWS, _MOST_FEATURES, _MOST_LABELS = 50_000, 40, 12
_SURE = 0.01
_RAREST = 0.02  # the least chance of staying that is believed
_HOPELESS, _MOST_HOPELESS = 0.03, 0.2  # the same chance, and the share of the lost under it
_FOLLOWED = 0.5  # the share that is still uncensored at the default horizon

Terms = Callable[[Ints], Floats]
"""Gives one column's terms in a regression, at some rows."""


def completed(data: AnyLog, lost: Bools, source: str) -> AnyLog:
    """Weigh for the (n_episodes,) ``lost`` ones, if there are enough of both kinds."""
    if lost.sum() < _LEAST_LOST or np.sum(~lost) < _LEAST_KNOWN:
        return data
    hazards = leaving_hazards(data, lost)
    if hazards is None:
        return _weighed(data, lost, np.ones(data.n_episodes))
    if np.mean(hazards[data.starts[1:][lost] - 1] > 1 - _HOPELESS) > _MOST_HOPELESS:
        raise InputError(
            f"{source}: episodes of some kind almost never have an outcome, so no others can stand "
            "in for them. If an empty outcome means something, say what, as in --empty final=0. If "
            "only their recording stopped, mark them in a timeout column. If a column was recorded "
            "along with the outcome, list the features without it."
        )
    return _weighed(data, lost, np.exp(np.add.reduceat(np.log1p(-hazards), data.starts[:-1])))


def leaving_hazards(data: Log, lost: Bools) -> Floats | None:
    """(n_rows,) the chance of leaving after each row; None unless it surely follows the record.

    It is an additive logistic regression on the row's features, its action and its step.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    leaves = data.last & lost[data.episodes]
    rows = np.flatnonzero(~leaves)
    thinning = len(rows) // _MOST_ROWS + 1
    rows = np.append(rows[::thinning], np.flatnonzero(leaves))
    counts = np.where(leaves[rows], 1.0, thinning)
    clock = _terms(data.steps.astype(float), False, rows)
    terms = [clock, *(_terms(*column, rows) for column in _columns(data))]
    fits, deviances = [], []
    for design in (clock(rows), np.hstack([term(rows) for term in terms])):
        fits.append(LogisticRegression(C=10, max_iter=500).fit(design, leaves[rows], counts))
        chances = fits[-1].predict_proba(design)
        deviances.append(2 * log_loss(leaves[rows], chances, normalize=False, sample_weight=counts))
    freedom = np.linalg.matrix_rank(design.T @ design) - np.linalg.matrix_rank(clock(rows))
    if freedom <= 0 or chdtrc(freedom, max(deviances[0] - deviances[1], 0.0)) > _SURE:
        return None
    parts = np.array_split(np.arange(len(data)), len(data) // _MOST_ROWS + 1)
    designs = (np.hstack([term(part) for term in terms]) for part in parts)
    return np.concatenate([fits[1].predict_proba(one)[:, 1] for one in designs]).clip(max=1 - 1e-9)


def default_horizon(times: Floats, ended: Bools) -> float:
    """The last time that half would reach uncensored, rounded down to two digits."""
    followed = times[_uncensored_share(times, ended, times) >= _FOLLOWED]
    latest = float(followed.max(initial=times.min())) or 1.0
    unit = 10.0 ** (np.floor(np.log10(latest)) - 1)
    return float(f"{np.floor(latest / unit + 1e-9) * unit:.2g}")


def uncensored(data: AnyLog, times: Floats, ended: Bools, horizon: float) -> AnyLog:
    """Weigh for those censored before the horizon, so that a mean is the restricted mean.

    Censoring follows Kaplan and Meier's curve within each first action. If it surely depends on
    the first features too, they multiply its hazard.
    """
    lost, until, firsts = ~ended & (times < horizon), np.minimum(times, horizon), data.starts[:-1]
    arms = np.nan_to_num(data.actions[firsts, 0]) * data.schema.action.discrete
    staying = np.ones(len(times))
    for arm in np.unique(arms):
        mine = arms == arm
        longest = times[mine].max()
        if lost[mine & (times == longest)].any():
            raise InputError(
                f"with some action, no episode was followed as far as the horizon, {horizon:g}. "
                f"Give one of at most {longest:g}."
            )
        staying[mine] = _uncensored_share(times[mine], ended[mine], until[mine])
    if lost.sum() >= _LEAST_KNOWN and data.schema.features:
        staying **= _hazard_ratios(data, lost, -np.log(staying.clip(_RAREST, 1 - 1e-4)))
    return _weighed(data, lost, staying)


def _uncensored_share(times: Floats, ended: Bools, at: Floats) -> Floats:
    """Just before each of these times. At a tie, the event comes first."""
    from scipy.stats import CensoredData, ecdf

    ranks = np.searchsorted(np.unique(np.append(times, at)), np.append(times, at)).astype(float)
    own, asked = ranks[: len(times)], ranks[len(times) :]
    curve = ecdf(CensoredData.right_censored(own - 0.25 * ended, ended))
    return curve.sf.evaluate(asked - 0.5)


def _hazard_ratios(data: Log, lost: Bools, exposures: Floats) -> Floats | float:
    """By a Poisson regression, with each episode's cumulative hazard as its exposure."""
    from sklearn.linear_model import PoissonRegressor

    firsts, columns = data.starts[:-1], _columns(data)[: -data.actions.shape[1]]
    design = np.hstack([_terms(*column, firsts, n_knots=2)(firsts) for column in columns])
    fit = PoissonRegressor(alpha=1 / len(lost)).fit(design, lost / exposures, exposures)
    ratios = fit.predict(design)
    gain = 2 * np.sum(np.log(ratios[lost] / np.average(ratios, weights=exposures)))
    return ratios if chdtrc(np.linalg.matrix_rank(design), max(gain, 0.0)) < _SURE else 1.0


def _weighed(data: AnyLog, lost: Bools, staying: Floats) -> AnyLog:
    if not lost.any():
        return data
    gone, weights = lost[data.episodes], (1 / staying.clip(_RAREST))[data.episodes]
    weights = np.where(gone, 0.0, weights if data.weights is None else weights * data.weights)
    unpaid = gone if data.unpaid is None else gone | data.unpaid
    return replace(data, weights=weights, unpaid=unpaid)


def _columns(data: Log) -> list[tuple[Floats, bool]]:
    """Each feature and each part of the action, with whether it holds labels."""
    pairs = zip(data.observations.T, data.schema.features, strict=True)
    features = [(column, feature.labels is not None) for column, feature in pairs]
    return features[:_MOST_FEATURES] + [(c, data.schema.action.discrete) for c in data.actions.T]


def _terms(column: Floats, labelled: bool, sample: Ints, n_knots: int = 9) -> Terms:
    """Flags for its commonest labels, or a curve; and a flag for a gap."""
    known = column[sample][~np.isnan(column[sample])]
    values, counts = np.unique(known, return_counts=True)
    if labelled or len(values) <= 2:
        common = values[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
        return lambda rows: 1.0 * (column[rows, None] == common)
    low, high = np.quantile(known, [0.005, 0.995])
    knots = np.unique(np.linspace(low, high, n_knots))

    def hats(rows: Ints) -> Floats:
        parts = [np.interp(column[rows], knots, height) for height in np.eye(len(knots))]
        return np.nan_to_num(np.column_stack([*parts, np.isnan(column[rows])]))

    return hats

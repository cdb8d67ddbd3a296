"""The choice rule: score the weighed candidates of each history, and put them in order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abc_control.corpus.cases import NO_OTHERS, TOLERANCE
from abc_control.method import _choice_kernel
from abc_control.method.candidates import Proposal
from abc_control.method.mean_effects import MeanEffects
from abc_control.method.model import Model
from abc_control.method.search import Weighed
from abc_control.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Scored:
    """What each candidate is worth, at any threshold.

    Attributes:
        expected: (n_histories,) what each adds to the values of its cases.
        values: NaN without rewards, or without cases.
        advantages: Its value less that of usual practice; NaN if either is unknown.
        errors: The standard errors of those.
        favoured: Whether the cases give enough reason to depart from usual practice to it.
        unpriced: If harms have prices, the same without them. They count in ``scores`` and in
            ``favoured``, and in no value.
        harm_penalties: What they take from each score.
    """

    expected: Floats
    values: Floats
    scores: Floats
    residual_penalties: Floats
    evidence_penalties: Floats
    advantages: Floats
    errors: Floats
    favoured: Bools
    unpriced: "Scored | None" = None
    harm_penalties: Floats | None = None


@dataclass(frozen=True, eq=False)
class Ranking:
    """The candidates at one threshold.

    Attributes:
        best: (n_histories,) the chosen ones.
        keys: (2, n_options) each one's class, and its merit within that. The least comes first.
    """

    weighed: Weighed
    supported: Bools
    best: Ints
    keys: Floats

    @cached_property
    def order(self) -> Ints:
        """History by history, the chosen one first and the forbidden ones last."""
        return np.lexsort((self.weighed.hull.spreads, *self.keys[::-1], self.weighed.owners))

    @property
    def fell_back(self) -> Bools:
        """(n_histories,) whether the chosen one is the user's own fallback."""
        return self.keys[0][self.best] == _choice_kernel.FALLBACK


def threshold(
    model: Model, epsilon: float | None, quantile: float | None
) -> tuple[float, float | None]:
    """The epsilon and quantile in force: the given one, checked, or else the model's."""
    if epsilon is None and quantile is None:
        return model.epsilon, model.search.config.quantile
    given = replace(model.search.config, epsilon=epsilon, quantile=quantile)
    return max(given.epsilon or 0.0, TOLERANCE), given.quantile


def score(proposal: Proposal, weighed: Weighed, windows: Floats) -> Scored:
    model = proposal.model
    plain = _score(
        proposal,
        weighed,
        model.expected_at(windows),
        model.moments,
        model.possible if model.moments else None,
    )
    if model.net_moments is None:
        return plain
    net = _score(proposal, weighed, plain.expected, model.net_moments, (-np.inf, np.inf))
    penalties = np.nan_to_num(plain.values - net.values)
    return replace(
        plain, scores=net.scores, favoured=net.favoured, unpriced=plain, harm_penalties=penalties
    )


def _score(
    proposal: Proposal,
    weighed: Weighed,
    expected: Floats,
    sums: tuple[Floats, Floats] | None,
    possible: tuple[float, float] | None,
) -> Scored:
    model, hull, skip = proposal.model, weighed.hull, weighed.skip
    search, n = model.search, len(skip)
    if sums is None:
        scores, unknown, none = 0.0 - hull.residuals, np.full(n, np.nan), np.zeros(n)
        if search.objective.votes:
            scores = model.votes.split(hull, skip, weighed.actions[:, 0])[1].sum(axis=1).clip(max=1)
        return Scored(expected, unknown, scores, none, none, unknown, unknown, np.zeros(n, bool))
    usual = NO_OTHERS if proposal.usual is None else proposal.usual[weighed.owners]
    calibration = model.calibration
    limits = np.array(possible) - expected.take(weighed.owners)[:, None]
    appraisal = search.cases.appraise(hull, skip, *sums, usual, calibration.noise, limits)
    margin = np.inf if model.stays else search.config.evidence_penalty / 2
    figures, favoured = np.empty((6, n)), np.empty(n, bool)
    stated = model.errors(appraisal)
    if len(usual):
        stated[proposal.usual] = 0.0
    _choice_kernel.score(
        weighed.owners, hull.residuals, appraisal.blends, appraisal.uncertainties, stated,
        model.doubts(appraisal), expected, proposal.precedents, usual, float(model.residual_cost),
        float(model.evidence_cost), margin, float(calibration.return_scale), figures, favoured,
    )  # fmt: skip
    values, scores, for_residual, for_evidence, advantages, errors = figures
    if model.lottery:
        advantages, errors = _in_lottery(model, model.lottery, values, advantages, errors)
    return Scored(
        expected, values, scores, for_residual, for_evidence, advantages, errors, favoured
    )


def _in_lottery(
    model: Model, effects: MeanEffects, values: Floats, advantages: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """Advantages over the control or the log's mixture, whose errors count the mean effects'."""
    assert effects.shares is not None
    n_actions = len(effects.shares)
    codes = np.arange(len(values)) % n_actions
    if model.has_usual:
        return advantages, np.hypot(errors, np.take(effects.errors, codes))
    table = values.reshape(-1, n_actions)
    shares = np.where(np.isnan(table), 0.0, effects.shares)
    mixtures = np.vecdot(np.nan_to_num(table), shares) / shares.sum(axis=1).clip(1e-300)
    shared = model.calibration.shared_error * (1 - np.take(effects.shares, codes))
    return values - mixtures.repeat(n_actions), np.hypot(shared, np.take(effects.errors, codes))


def rank(
    proposal: Proposal,
    weighed: Weighed,
    scored: Scored,
    strange: Bools,
    near: Bools,
    epsilon: float,
    quantile: float | None,
) -> Ranking:
    """Order each history's candidates. Within a class, the best score wins, then the least spread.

    1. Supported ones that the cases favour over usual practice.
    2. Usual practice, supported or not, unless it is forbidden or has no cases.
    3. Other supported ones.
    4. The rest, by residual.

    If the first is unsupported, the user's fallback goes before it.

    Args:
        strange: (n_histories,) whether it holds something that the log never did.
        near: (n_options,) whether its cases are near the present in every feature that matters.
    """
    model, hull, owners, allowed = proposal.model, weighed.hull, weighed.owners, proposal.allowed
    scores, votes = scored.scores, model.objective.votes
    if votes:  # a history's candidates share one hull
        possible, among = scores > 0, None
        epsilon, quantile = epsilon if quantile is None else np.inf, None
    else:
        possible, among = proposal.plausible, allowed & proposal.plausible
    supported = weighed.passing(epsilon, quantile, among) & possible & near
    usual, fallback = (
        NO_OTHERS if at is None else at for at in (proposal.usual, proposal.fallback)
    )
    scale = float(model.calibration.return_scale) if model.objective.rewarded else np.nan
    keys, best = np.empty((2, len(owners))), np.empty(len(strange), np.int64)
    _choice_kernel.rank(
        owners, hull.residuals, hull.spreads, scores, scored.favoured, allowed, strange,
        usual, fallback, scale, votes, supported, keys, best,
    )  # fmt: skip
    return Ranking(weighed, supported, best, keys)

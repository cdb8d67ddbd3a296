"""The steps that judge a controller, with advice that did not learn from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings
from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.corpus.readers.formats.sources import Source
from abc_control.encoder.model import Encoder
from abc_control.estimation.doubly_robust import Gain, doubly_robust
from abc_control.estimation.steps import Steps
from abc_control.evaluation.held_out import held_out_steps, steps_at
from abc_control.evaluation.logged import logged_probabilities
from abc_control.method.batch import Advice
from abc_control.method.choosing import threshold
from abc_control.method.log_batches import advise_in
from abc_control.method.model import Model
from abc_control.method.splits import hold_out, parts_of
from abc_control.selection.fitting import fit_model
from abc_control.solvers.arrays import Floats

_MOST_PARTS = 20


@dataclass(frozen=True)
class Terms:
    """The arguments that ``Controller.evaluate`` and ``assess`` share."""

    probability: Any = None
    probability_of: Any = None
    cross_fit: int | None = None
    epsilon: float | None = None
    quantile: float | None = None
    seed: int = 0
    progress: Progress = None

    def __post_init__(self) -> None:
        vars(self)["seed"] = whole("seed", self.seed, 0)


@dataclass(frozen=True, eq=False)
class Judged:
    """Steps that follow a controller's advice.

    Attributes:
        model: The controller's, without any of those steps unless they were cross-fitted.
        encoder: For the estimator's regressions. It learned nothing from those steps' rewards.
    """

    model: Model
    encoder: Encoder
    steps: Steps
    advice: Advice
    notes: list[str]
    terms: Terms
    _single: dict[int, Gain] = field(default_factory=dict)

    @property
    def discount(self) -> float:
        return self.model.search.config.discount

    @property
    def commonest(self) -> list[int]:
        """The codes of the discrete actions, by how often these steps took them."""
        taken = self.steps.taken[self.steps.acted, 0]
        return np.argsort(-np.bincount(taken[taken >= 0].astype(int)), kind="stable").tolist()

    def gain_from(self, actions: Floats) -> Gain:
        """Over the log, if these (n_steps, width) actions were taken."""
        return doubly_robust(self.encoder, self.steps.following(actions), self.discount)[0]

    def for_everyone(self, code: int) -> Gain:
        """The gain from always taking one discrete action."""
        if code not in self._single:
            self._single[code] = self.gain_from(np.full_like(self.steps.advice, code))
        return self._single[code]


def to_judge(
    model: Model, source: Dataset | Source | None, terms: Terms
) -> tuple[Steps, Callable[[], Judged]]:
    """The steps, and the work of advising at them. Whatever can be refused is refused first."""
    limits = terms.epsilon, terms.quantile
    threshold(model, *limits)
    if terms.cross_fit is not None:
        return _cross_fitted(model, source, terms)
    if source is None:
        raise InputError("give a log of held-out episodes, or cross-fit over the model's own.")
    parted, [steps], notes = held_out_steps(
        [model], source, terms.probability, terms.probability_of
    )

    def advise() -> Judged:
        [rest] = parted
        advice = advise_in(rest, steps.log, steps.rows, *limits, terms.progress)
        followed = steps.following(advice.actions)
        return Judged(rest, rest.search.encoder, followed, advice, notes, terms)

    return steps, advise


def _cross_fitted(
    model: Model, source: Dataset | Source | None, terms: Terms
) -> tuple[Steps, Callable[[], Judged]]:
    """Each part of the log gets the advice of a fit, with the model's options, on the others."""
    n_parts = whole("cross_fit", terms.cross_fit, 2, _MOST_PARTS)
    corpus, config = model.search.data, model.search.config
    log = corpus if source is None else in_terms_of(corpus, source, rewards=True)
    chances, notes = None, list[str]()
    if log.rewards is not None:
        asked = log if source is None else source, log, terms.probability, terms.probability_of
        chances, notes = logged_probabilities(*asked)
    if log.schema.action.unseen(log.actions).any():
        raise InputError("the log has an action that the model does not. Fit on this log first.")
    rows = np.flatnonzero(np.logical_or.reduceat(log.acted, log.starts[:-1])[log.episodes])
    if len(np.unique(log.clusters_of(rows))) < 2 * n_parts:
        raise InputError(
            f"cross-fitting in {n_parts} parts needs {2 * n_parts} episodes, or as many clusters."
        )
    notes.append(
        f"Cross-fitted: each of {n_parts} parts got the advice of a fit on the others. So this "
        "judges such fits on average, each on somewhat fewer episodes than the whole."
    )
    [steps], notes = steps_at([log], rows, chances, notes)
    steps = replace(steps, lottery=bool(model.lottery))

    def advise() -> Judged:
        data, rng = steps.log, np.random.default_rng(terms.seed)
        parts, found = parts_of(data, n_parts, rng), []
        with progress_bar("cross-fitting", n_parts, terms.progress) as bar, held_warnings():
            for part in range(n_parts):
                others = keep_episodes(data, parts[data.starts[:-1]] != part)
                fitted = fit_model(others, config, False)
                mine = np.flatnonzero(parts == part)
                found.append(advise_in(fitted, data, mine, terms.epsilon, terms.quantile))
                bar.update()
        order = np.argsort(np.argsort(parts, kind="stable"))
        advice = Advice(*(np.concatenate(pieces)[order] for pieces in zip(*found, strict=True)))
        plain = Config(encoder="identity", history=model.search.encoder.history)
        encoder = fit_encoder(replace(data, rewards=None), hold_out(data, 0.15, rng), plain, False)
        return Judged(model, encoder, steps.following(advice.actions), advice, notes, terms)

    return steps, advise

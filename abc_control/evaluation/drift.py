"""Notice when a log no longer behaves like the one that a model was fitted on.

Other situations and other habits are no such change. The question is whether, given the history and
the action, it helps to know which log a step is from in order to predict what followed. This is the
generalised covariance measure (Shah and Peters, Annals of Statistics 2020).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.common.messages import listed
from abc_control.corpus.dataset import Dataset
from abc_control.estimation.basis import Maps
from abc_control.evaluation.next_step import NextStep
from abc_control.method.embedding import beliefs_at
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

_MOST_ROWS = 3000  # of each log
_STRETCH = 25  # rows of one episode whose errors may be related
_SURE = 4.5  # standard errors; some hundred are looked at
_MATERIAL = 0.15  # standard deviations of what the step changes or earns


def doubt_on_drift(model: Model, log: Dataset, rows: Ints) -> str | None:
    """Say what responds otherwise, at these rows of the log, than it does in the corpus."""
    corpus, terms = model.search.data, NextStep(model.search.encoder.scaler)
    old = _sample(model, terms, corpus, np.arange(len(corpus)))
    new = _sample(model, terms, log, rows)
    both = map(np.concatenate, zip(old, new, strict=True))
    features, actions, beliefs, outcomes, stretches = both
    maps, later = Maps(), np.arange(len(features)) >= len(old[0])
    stretches = np.unique(2 * stretches + later, return_inverse=True)[1]
    ways = [maps.leading("few", actions, 4), maps.leading("state", beliefs, 4)]
    ways = [maps.standard("ways", np.hstack(ways)), np.ones((len(later), 1))]
    shifts = np.where(later[:, None], np.hstack(ways), 0.0)

    changed: list[str] = []
    for at in (slice(-1), slice(-1, None)):  # a last row has a reward, but no next reading
        used = np.isfinite(outcomes[:, at]).any(axis=1)
        if min(np.sum(used & later), np.sum(used & ~later)) > _STRETCH:
            parts = features[used], shifts[used], outcomes[used, at], stretches[used]
            changed += [terms.names[at][j] for j in _changed(*parts)]
    if not changed:
        return None
    return (
        "this log no longer behaves like the model's: after like histories and actions, "
        f"{listed(changed, 4)} turned out otherwise. Fit again on recent episodes"
    )


def _sample(model: Model, terms: NextStep, log: Dataset, rows: Ints) -> list[NDArray[Any]]:
    encoder, rows = model.search.encoder, rows[log.acted[rows]]
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    changes = terms.outcomes(log, rows)
    changes[:, :-1] -= log.observations[rows][:, encoder.scaler.numeric]
    return [
        terms.design(log, rows),
        encoder.scaler.actions(log.actions[rows])[:, :-1],
        beliefs_at(model, log, rows),
        changes,
        rows - log.steps[rows] % _STRETCH,
    ]


def _changed(features: Floats, shifts: Floats, outcomes: Floats, stretches: Ints) -> list[int]:
    """The outcomes that surely and materially depend on ``shifts``, given the features."""
    known = np.isfinite(outcomes)
    means = np.nansum(outcomes, axis=0) / np.maximum(known.sum(axis=0), 1)
    outcomes = np.where(known, outcomes - means, 0.0)
    spreads = outcomes.std(axis=0)
    outcomes /= np.where(spreads > 1e-6 * np.abs(means), spreads, np.inf)
    gram = features.T @ features + np.eye(features.shape[1])
    news, errors = (
        part - features @ np.linalg.solve(gram, features.T @ part) for part in (shifts, outcomes)
    )
    effects = np.linalg.solve(news.T @ news + np.eye(news.shape[1]), news.T @ errors)
    sizes = np.sqrt(np.mean((shifts[shifts[:, -1] > 0] @ effects) ** 2, axis=0))
    found = []
    for j in np.flatnonzero(sizes > _MATERIAL).tolist():
        products = news * errors[:, j, None]
        sums = np.array([np.bincount(stretches, column) for column in products.T])
        if (np.abs(sums.sum(axis=1)) > _SURE * np.linalg.norm(sums, axis=1)).any():
            found.append(j)
    return found

"""Decisions as arrays, for one history or many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.windows import latest_windows
from abc_control.method.choosing import Ranking, rank, threshold
from abc_control.method.model import Model
from abc_control.method.search import votes_on_actions
from abc_control.rollouts import Actor, Histories
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.errors import InputError
from abc_control.solvers.threads import in_threads

_OPTIONS_PER_BATCH = 8192

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Choices:
    """One entry per history.

    Attributes:
        actions: (n, width) stored actions.
        values: NaN without rewards.
        scores: As a candidate's.
        options: Each choice's position in the batch's ``weighed``.
        probabilities: (n, n_actions) for discrete imitation; otherwise None.
    """

    actions: Floats
    values: Floats
    scores: Floats
    residuals: Floats
    supported: Bools
    options: Ints
    probabilities: Floats | None


class Batch:
    """The candidates of several histories, weighed once and ready for any threshold.

    Args:
        model: The controller's model.
        windows: (n, history, width) the encoder's windows.
        skip: (n, 2) the rows that each may not cite.
        strange: (n,) whether the history holds something that the log never did.
        allowed: Whether a stored action may be chosen.
    """

    def __init__(
        self,
        model: Model,
        windows: Floats,
        skip: Ints,
        strange: Bools,
        allowed: Callable[[Floats], bool] | None = None,
    ) -> None:
        self.model, self.windows, self.skip, self.strange = model, windows, skip, strange
        search = model.search
        precedents = search.precedents(windows, skip)
        owners, actions = search.propose(windows, skip, search.n_candidates, allowed, precedents)
        if len(owners) == 0:
            raise InputError("every candidate action is forbidden; allow at least one.")
        self.weighed = search.weigh(windows, skip, owners, actions, model.n_neighbors, precedents)

    def rank(self, epsilon: float | None = None, quantile: float | None = None) -> Ranking:
        limits = threshold(self.model, epsilon, quantile)
        return rank(self.model, self.weighed, self.strange, *limits)

    def choose(self, epsilon: float | None = None, quantile: float | None = None) -> Choices:
        ranking, weighed, n = self.rank(epsilon, quantile), self.weighed, len(self.windows)
        best = ranking.order[np.searchsorted(weighed.owners, np.arange(n))]
        return Choices(
            actions=weighed.actions[best],
            values=ranking.values[best],
            scores=ranking.scores[best],
            residuals=weighed.hull.residuals[best],
            supported=ranking.supported[best],
            options=best,
            probabilities=ranking.scores.reshape(n, -1)
            if votes_on_actions(self.model.search.data)
            else None,
        )


def batches_in(model: Model, log: Dataset, rows: Ints) -> Iterator[tuple[Ints, Batch]]:
    """Weigh the decisions at ``rows`` of a log that has the model's schema, some at a time."""
    return map_batches(model, log, rows, lambda chunk, batch: (chunk, batch))


def map_batches(
    model: Model, log: Dataset, rows: Ints, use: Callable[[Ints, Batch], Result]
) -> Iterator[Result]:
    """Yield ``use`` of each pair of :func:`batches_in`, which threads compute side by side."""
    encoder = model.search.encoder
    windows = encoder.windows(log.observations, log.actions, log.steps)
    own = np.full(log.n_episodes, -1)
    for e in np.unique(log.episodes[rows]):
        at = slice(log.starts[e], log.starts[e + 1])
        found = model.recogniser.find(log.observations[at], log.actions[at], log.episode_ids[e])
        own[e] = -1 if found is None else found
    size = max(1, _OPTIONS_PER_BATCH // model.search.n_candidates)

    def weigh(chunk: Ints) -> Result:
        steps = log.steps[chunk]
        lags = np.minimum(np.arange(encoder.history)[::-1], steps[:, None])
        recent = chunk[:, None] - lags
        earlier = np.where(lags[..., None] > 0, log.actions[recent], np.nan)
        strange = encoder.scaler.strange(log.observations[recent], earlier)
        skip = model.own_rows(own[log.episodes[chunk]], steps)
        return use(chunk, Batch(model, windows.at(chunk), skip, strange))

    return in_threads(weigh, [rows[start : start + size] for start in range(0, len(rows), size)])


def batch_of(model: Model, histories: Histories) -> Batch:
    """Weigh the next decisions of running episodes, which are taken to be new to the corpus."""
    encoder = model.search.encoder
    recent = histories.observations[:, -encoder.history :], histories.actions[:, -encoder.history :]
    windows = latest_windows(encoder.scaler, encoder.history, encoder.kind == "gru", *recent)
    skip = np.zeros((len(windows), 2), np.int64)
    return Batch(model, windows, skip, encoder.scaler.strange(*recent))


def actor_of(model: Model, epsilon: float | None = None, quantile: float | None = None) -> Actor:
    return lambda histories: batch_of(model, histories).choose(epsilon, quantile).actions

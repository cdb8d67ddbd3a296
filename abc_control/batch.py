"""Many decisions at once, as arrays. They equal those of ``deciding.decide``, to rounding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.windows import latest_windows
from abc_control.model import Model
from abc_control.rollouts import Actor, Histories
from abc_control.scoring import score, threshold
from abc_control.search import votes_on_actions
from abc_control.solvers.arrays import Bools, Floats, Ints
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
    """

    def __init__(self, model: Model, windows: Floats, skip: Ints, strange: Bools) -> None:
        self.model, self.windows, self.skip, self.strange = model, windows, skip, strange
        search = model.search
        precedents, n_neighbors = search.precedents(windows, skip), model.n_neighbors
        if votes_on_actions(search.data):
            owners, actions = np.arange(len(windows)), np.full((len(windows), 1), np.nan)
        else:
            owners, actions = search.propose(windows, skip, search.n_candidates, None, precedents)
        self.weighed = search.weigh(windows, skip, owners, actions, n_neighbors, precedents)

    def choose(self, epsilon: float | None = None, quantile: float | None = None) -> Choices:
        model, weighed = self.model, self.weighed
        passing = weighed.passing(*threshold(model, epsilon, quantile))
        passing &= ~self.strange[weighed.owners]
        scored = score(model, weighed, passing)
        best = scored.order[np.searchsorted(weighed.owners, np.arange(len(self.windows)))]
        actions, scores, probabilities = weighed.actions[best], scored.scores[best], None
        if votes_on_actions(model.search.data):
            shares = [model.search.mean(weighed.hull, self.skip, s) for s in model.action_sums]
            probabilities = np.column_stack(shares)
            actions = probabilities.argmax(axis=1)[:, None].astype(float)
            scores = probabilities.max(axis=1).clip(max=1.0)
        values, residuals = scored.values[best], weighed.hull.residuals[best]
        return Choices(actions, values, scores, residuals, passing[best], best, probabilities)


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

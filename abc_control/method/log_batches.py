"""Weigh the decisions at many rows of a log, a batch at a time, on several threads."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from abc_control.common.progress import Progress, progress_bar
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.episode_lookup import row_digests
from abc_control.method.batch import Advice, Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Ints
from abc_control.solvers.threads import in_threads

_OPTIONS_PER_BATCH = 8192

Result = TypeVar("Result")


def batches_in(model: Model, log: Dataset, rows: Ints) -> Iterator[tuple[Ints, Batch]]:
    """Weigh the decisions at ``rows`` of a log that has the model's schema, some at a time."""
    return map_batches(model, log, rows, lambda chunk, batch: (chunk, batch))


def map_batches(
    model: Model, log: Dataset, rows: Ints, use: Callable[[Ints, Batch], Result], paced: bool = True
) -> Iterator[Result]:
    """Yield ``use`` of each pair of :func:`batches_in`, which threads compute side by side.

    Args:
        paced: False for advice that is to be followed; see ``Constraints.at``.
    """
    encoder = model.search.encoder
    windows = encoder.windows(log.observations, log.actions, log.steps)
    own = np.full(log.n_episodes, -1)
    for e in np.unique(log.episodes[rows]):
        at = slice(log.starts[e], log.starts[e + 1])
        found = model.recogniser.find(log.observations[at], log.actions[at], log.episode_ids[e])
        own[e] = -1 if found is None else found
    size = max(1, _OPTIONS_PER_BATCH // model.search.n_candidates)

    def weigh(chunk: Ints) -> Result:
        skip = model.own_rows(own[log.episodes[chunk]], log.steps[chunk])
        feasible = model.search.feasible_at(log, chunk, paced)
        return use(chunk, Batch(model, windows.read(chunk), skip, feasible))

    return in_threads(weigh, [rows[start : start + size] for start in range(0, len(rows), size)])


def advise_in(
    model: Model,
    log: Dataset,
    rows: Ints,
    epsilon: float | None = None,
    quantile: float | None = None,
    progress: Progress = False,
) -> Advice:
    """The advice at rows of a log that is new to the corpus."""
    windows = model.search.encoder.windows(log.observations, log.actions, log.steps)

    def advise(chunk: Ints) -> list[NDArray[Any]]:
        """Once for each distinct window; a discrete system has few."""
        seen, strange, _, steps, *_ = readings = windows.read(chunk)
        steps = strange * steps  # only a strange history's advice can depend on them
        keys = row_digests(np.c_[seen.reshape(len(chunk), -1), strange, steps], exact=True)
        if model.search.constraints or not log.schema.action.discrete:  # these read more than it
            keys = chunk.astype(keys.dtype)
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        skip, feasible = (
            np.zeros((len(firsts), 2), np.int64),
            model.search.feasible_at(log, chunk[firsts]),
        )
        batch = Batch(model, readings.take(firsts), skip, feasible)
        return [field[inverse] for field in batch.advise(epsilon, quantile)]

    parts = []
    chunks = np.array_split(rows, len(rows) * model.search.n_candidates // _OPTIONS_PER_BATCH + 1)
    with progress_bar("deciding", len(rows), progress) as bar:
        for part in in_threads(advise, [chunk for chunk in chunks if len(chunk)]):
            parts.append(part)
            bar.update(len(part[0]))
    return Advice(*map(np.concatenate, zip(*parts, strict=True)))

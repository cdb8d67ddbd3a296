"""Decide for a whole log, part by part, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from abc_control.common.cluster import spread
from abc_control.common.messages import held_warnings, warn
from abc_control.config import USUAL
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.corpus.readers.formats.partitions import Partition, parquet_folder
from abc_control.method.batch import Batch, map_batches
from abc_control.method.choosing import threshold
from abc_control.method.estimate import Z
from abc_control.method.model import Model
from abc_control.solvers.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from abc_control.corpus.readers.formats.sources import Source

Result = TypeVar("Result")

_MOST_SENT = 64  # parts that a log in memory is cut into


def over_parts(
    model: Model,
    log: Dataset | Source,
    work: Callable[[Model, Dataset], Result],
    client: Client | None,
) -> Iterator[Result]:
    """Yield ``work`` of consecutive parts of a log. Each has whole episodes, in the model's terms.

    A folder of Parquet is read where the work is done, a few files at a time.
    """
    corpus = model.search.data
    folder = None if corpus.schema.recipe else parquet_folder(log)  # raw tables are read whole
    if folder is None or corpus.schema.episode is None:
        data = in_terms_of(corpus, log, rewards=False)
        if client is None:
            yield work(model, data)
            return
        shares = data.whole_starts * _MOST_SENT // len(data)
        parts = [keep_episodes(data, shares == share) for share in np.unique(shares)]
        yield from spread(client, work, model, parts)
        return
    column = corpus.schema.episode
    ids = list(spread(client, partial(_ids, column), folder, folder.files))
    for result, messages in spread(client, partial(_read, work), model, folder.split(column, ids)):
        for message in messages:
            warn(message)
        yield result


def _ids(column: str, folder: Partition, file: Any) -> list[str] | None:
    return folder.ids(column, file)


def _read(
    work: Callable[[Model, Dataset], Result], model: Model, part: Partition
) -> tuple[Result, list[str]]:
    with held_warnings() as caught:
        log = in_terms_of(model.search.data, part, rewards=False)
    return work(model, log), caught


def decide_all(
    model: Model,
    log: Dataset | Source,
    every_step: bool,
    epsilon: float | None,
    quantile: float | None,
    client: Client | None,
) -> pd.DataFrame:
    import pandas as pd

    threshold(model, epsilon, quantile)  # refuse it here, not on a worker
    work = partial(_decide_part, every_step, epsilon, quantile)
    tables = [table for part in over_parts(model, log, work, client) for table in part]
    return pd.DataFrame({key: [cell for t in tables for cell in t[key]] for key in tables[0]})


def _decide_part(
    every_step: bool, epsilon: float | None, quantile: float | None, model: Model, log: Dataset
) -> list[dict[str, list[Any]]]:
    def tabulate(rows: Ints, batch: Batch) -> dict[str, list[Any]]:
        choices = batch.choose(epsilon, quantile)
        usual, space = batch.usual, log.schema.action
        gains = batch.scored.advantages[choices.options]
        reach = Z * batch.scored.errors[choices.options]
        actions, stuck = [space.decode(action) for action in choices.actions], batch.proposal.stuck
        for row in () if stuck is None else np.flatnonzero(stuck).tolist():
            actions[row], choices.supported[row] = None, False
        table = {
            "episode": [log.episode_ids[e] for e in log.episodes[rows]],
            "step": log.steps[rows].tolist(),
            "action": actions,
            "value": choices.values.tolist(),
            "score": choices.scores.tolist(),
            "residual": choices.residuals.tolist(),
            "supported": choices.supported.tolist(),
            "cases": _cited(batch, choices.options),
            "usual_action": [None] * len(rows)
            if usual is None or not model.has_usual
            else [space.decode(action) for action in batch.weighed.actions[usual]],
            "advantage": gains.tolist(),
            "advantage_low": (gains - reach).tolist(),
            "advantage_high": (gains + reach).tolist(),
            "clear": batch.clear(choices.options).tolist(),
        }
        if model.search.config.fallback != USUAL:
            table["fell_back"] = choices.fell_back.tolist()
        return table

    rows = np.arange(len(log)) if every_step else log.starts[1:][~log.continued] - 1
    return list(map_batches(model, log, rows, tabulate, paced=False))


def _cited(batch: Batch, options: Ints) -> list[list[tuple[Any, int, float]]]:
    """For each decision, the episode, step and weight of each case's first row."""
    search, hull = batch.model.search, batch.weighed.hull[options]
    data, used = search.data, hull.support >= 0
    rows = search.cases.first_rows(hull.support[used], batch.skip[np.nonzero(used)[0]])
    episodes = (data.episode_ids[e] for e in data.episodes[rows].tolist())
    cited = zip(episodes, data.steps[rows].tolist(), hull.weights[used].tolist(), strict=True)
    return [list(islice(cited, count)) for count in used.sum(axis=1).tolist()]

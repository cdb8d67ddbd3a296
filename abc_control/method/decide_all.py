"""Decide for a whole log, part by part, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from abc_control.common.cluster import spread
from abc_control.common.messages import held_warnings, warn
from abc_control.config import USUAL
from abc_control.corpus.actions import Forbidden
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.readers.formats.partitions import Partition, parquet_folder
from abc_control.method.batch import Batch
from abc_control.method.capacity import Wishes, checked_capacity, denials
from abc_control.method.choosing import threshold
from abc_control.method.estimate import Z
from abc_control.method.log_batches import map_batches
from abc_control.method.model import Model
from abc_control.solvers.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from abc_control.corpus.readers.formats.sources import Source

Result = TypeVar("Result")
Place = tuple[EpisodeId, int]
Denied = Mapping[Place, list[int]]
"""By episode and step, the codes of the actions that capacity rules out."""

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


def rationed(
    model: Model,
    log: Dataset | Source,
    capacity: Mapping[Any, float],
    every_step: bool,
    limits: tuple[float | None, float | None],
    client: Client | None,
    forbidden: Forbidden | None = None,
) -> Denied:
    """Go through the whole log once, to share out the scarce actions."""
    shares = checked_capacity(model, capacity)
    work = partial(_wishes, every_step, limits, forbidden)
    with held_warnings():  # the decisions themselves will give them
        places, parts = zip(*chain.from_iterable(over_parts(model, log, work, client)), strict=True)
    wishes = Wishes(*map(np.concatenate, zip(*parts, strict=True)))
    denied = zip(chain.from_iterable(places), denials(model, wishes, shares), strict=True)
    return {place: np.flatnonzero(flags).tolist() for place, flags in denied if flags.any()}


def _wishes(
    every_step: bool,
    limits: tuple[float | None, float | None],
    forbidden: Forbidden | None,
    model: Model,
    log: Dataset,
) -> list[tuple[list[Place], Wishes]]:
    allowed = log.schema.action.mask(forbidden)

    def ask(rows: Ints, batch: Batch) -> tuple[list[Place], Wishes]:
        return _places(log, rows), Wishes.of(batch, *limits, allowed)

    return list(map_batches(model, log, _rows(log, every_step), ask, paced=False))


def _places(log: Dataset, rows: Ints) -> list[Place]:
    episodes = (log.episode_ids[e] for e in log.episodes[rows])
    return list(zip(episodes, log.steps[rows].tolist(), strict=True))


def _rows(log: Dataset, every_step: bool) -> Ints:
    return np.arange(len(log)) if every_step else log.starts[1:][~log.continued] - 1


def decide_all(
    model: Model,
    log: Dataset | Source,
    every_step: bool,
    epsilon: float | None,
    quantile: float | None,
    client: Client | None,
    capacity: Mapping[Any, float] | None = None,
) -> pd.DataFrame:
    import pandas as pd

    threshold(model, epsilon, quantile)  # refuse it here, not on a worker
    denied = None
    if capacity is not None:
        denied = rationed(model, log, capacity, every_step, (epsilon, quantile), client)
    work = partial(_decide_part, every_step, epsilon, quantile, denied)
    tables = [table for part in over_parts(model, log, work, client) for table in part]
    return pd.DataFrame({key: [cell for t in tables for cell in t[key]] for key in tables[0]})


def _decide_part(
    every_step: bool,
    epsilon: float | None,
    quantile: float | None,
    denied: Denied | None,
    model: Model,
    log: Dataset,
) -> list[dict[str, list[Any]]]:
    def tabulate(rows: Ints, batch: Batch) -> dict[str, list[Any]]:
        refused = np.zeros((len(rows), log.schema.action.n_labels * bool(denied)), bool)
        if denied:
            for flags, place in zip(refused, _places(log, rows), strict=True):
                flags[denied.get(place, [])] = True
            batch.deny(refused)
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
        if denied is not None:
            table["rationed"] = refused.any(axis=1).tolist()
        if harms := model.calibration.harms:
            expected = batch.harms()
            for harm, column in zip(harms, expected.T, strict=True):
                table[f"harm_{harm.name}"] = column[choices.options].tolist()
                table[f"usual_harm_{harm.name}"] = column[usual].tolist()
        return table

    return list(map_batches(model, log, _rows(log, every_step), tabulate, paced=False))


def _cited(batch: Batch, options: Ints) -> list[list[tuple[Any, int, float]]]:
    """For each decision, the episode, step and weight of each case's first row."""
    search, hull = batch.model.search, batch.weighed.hull[options]
    data, used = search.data, hull.support >= 0
    rows = search.cases.first_rows(hull.support[used], batch.skip[np.nonzero(used)[0]])
    episodes = (data.episode_ids[e] for e in data.episodes[rows].tolist())
    cited = zip(episodes, data.steps[rows].tolist(), hull.weights[used].tolist(), strict=True)
    return [list(islice(cited, count)) for count in used.sum(axis=1).tolist()]

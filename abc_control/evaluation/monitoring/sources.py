"""Read what is to be watched: a later log, or an audit record."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, warn
from abc_control.common.progress import Progress
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.cells import times
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.roles.rewards import names_in
from abc_control.editing.conditions import with_rewards
from abc_control.evaluation.monitoring import sensors
from abc_control.method.log_batches import advise_in
from abc_control.method.model import Model
from abc_control.solvers.arrays import Ints, spans
from abc_control.storage.audit import is_record
from abc_control.storage.recorded_log import Recorded, recorded_log

_CONTEXT = 5000  # rows; the step into a fault tells most of its source


def decisions_in(model: Model, source: Any, last: int | None, progress: Progress) -> Recorded:
    """A record's own decisions, or the model's at every row of a log; in the order of time.

    Before the ``last`` come as many as any alarm could rest on.
    """
    corpus = model.search.data
    limits = sensors.patience(sensors.longest_runs(corpus))
    known = last and last + int(limits[np.isfinite(limits)].max(initial=_CONTEXT))
    if isinstance(source, str | PathLike) and is_record(source):
        found = recorded_log(corpus.schema, source, known)
        return found._replace(log=_rewarded(corpus, found.log))
    try:
        with held_warnings() as warnings:
            log = _with_rewards(corpus, source)
    except InputError as error:
        log = in_terms_of(corpus, source, rewards=False)
        warnings = [f"the rewards are not watched: {error}"]
    for message in warnings:
        warn(message)
    rows = _in_time(log)[-(known or 0) :]
    advice = advise_in(model, log, rows, progress=progress)
    when = [] if log.times is None else log.times[rows].tolist()
    names = [log.episode_ids[e] if log.schema.episode else None for e in log.episodes[rows]]
    facts = advice.actions, advice.supported, when, names, log.lines[rows]
    return Recorded(log, rows, *facts, len(log) - len(rows))


def _with_rewards(corpus: Dataset, source: Any) -> Dataset:
    """A harm's missing column does not stop the rewards from being watched."""
    if corpus.harms is not None:
        with suppress(InputError):
            return in_terms_of(corpus, source, rewards=True)
        corpus = replace(corpus, schema=replace(corpus.schema, harms=()), harms=None)
    return in_terms_of(corpus, source, rewards=True)


def _rewarded(corpus: Dataset, log: Dataset) -> Dataset:
    """A record has no rewards, unless they follow from the features and the actions."""
    schema = corpus.schema
    held = set(map(name_key, [*(f.name for f in schema.features), *schema.action.columns]))
    reward = schema.read_options()["reward"]
    texts = [*reward] if isinstance(reward, dict) else [reward]
    if corpus.rewards is None or schema.outcome or not reward or not log.acted.any():
        return log
    if not all(name_key(name) in held for text in texts for name in names_in(text)):
        return log
    with held_warnings():  # a running episode's last reward is not known yet
        return with_rewards(replace(log, rewards=np.zeros(len(log))), reward, None, None)


def _in_time(log: Dataset) -> Ints:
    """The rows, episode by episode. Those with dates go by when they began."""
    order = np.arange(log.n_episodes)
    if log.times is not None:
        starts = log.times[log.starts[:-1]].astype(object)
        began = Column.of_values("time", Origin("the log"), starts)
        dated = began.texts and times.holds_times(began) and not times.is_clock(began)
        if dated and len(keys := times.time_keys(began)) == 1:
            order = np.argsort(keys[0], kind="stable")
    return spans(log.starts[order], np.diff(log.starts)[order])

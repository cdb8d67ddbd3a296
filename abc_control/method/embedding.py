"""Where the encoder puts a log's rows."""

from __future__ import annotations

import numpy as np

from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.log import Log
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.later_logs import read_further
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints

_CHUNK = 8192


def beliefs_in(model: Model, source: Dataset | Source) -> Floats:
    """In the source's own order. NaN for a row of a table that is no step."""
    if isinstance(source, Dataset):
        log = in_terms_of(model.search.data, source, rewards=False)
        return beliefs_at(model, log, np.arange(len(log)))
    read, table, order = read_further(source, model.search.data.schema, ())
    found = beliefs_at(model, read, np.arange(len(read)))
    beliefs = np.full((table.n_rows, found.shape[1]), np.nan)
    beliefs[order] = found
    return beliefs


def beliefs_at(model: Model, log: Log, rows: Ints) -> Floats:
    encoder, parts = model.search.encoder, []
    every = encoder.windows(log.observations, log.actions, log.steps)
    for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
        windows, actions = every.at(chunk), log.actions[chunk]
        parts.append(encoder.beliefs(windows))
        acted = np.flatnonzero(np.isfinite(actions[:, 0]) & ~log.schema.action.unseen(actions))
        if len(acted) and not model.objective.votes:
            parts[-1][acted] = encoder.beliefs_with(windows, acted, actions[acted])
    return np.vstack(parts)

"""Keep an evaluation off the episodes that the model was fitted on."""

import numpy as np
from numpy.typing import NDArray

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.messages import counted
from abc_control.editing import edits
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Ints
from abc_control.solvers.errors import InputError

_SAME_LOG = 0.9  # the share of common ids whose content must match for all such to be copies


def separated(model: Model, log: Dataset) -> tuple[Model, Bools, list[str]]:
    """Part the model and the log, so that neither holds an episode of the other.

    Returns:
        The model, (n_episodes,) which of the log's episodes to use, and notes on both.
    """
    corpus, own = model.search.data, _copies(model, log)
    trained = np.add.reduceat(~model.held_out & corpus.acted, corpus.starts[:-1]) > 0
    seen = (own >= 0) & trained[own]
    idle = np.add.reduceat(log.acted, log.starts[:-1]) == 0
    kept, notes = ~seen & ~idle, []
    if idle.all():
        raise InputError("the log holds no actions, so there is nothing to compare with.")
    if not kept.any():
        raise InputError(
            "the model was trained on every episode of this log, so they cannot judge it. "
            "Give episodes that were kept out of the fit."
        )
    if seen.any():
        notes.append(f"Left out: {counted(int(seen.sum()), 'episode')} that trained the model.")
    if idle.any():
        notes.append(f"Left out: {counted(int(idle.sum()), 'episode')} without any action.")
    if len(returned := np.unique(own[kept & (own >= 0)])):
        gone = {corpus.episode_ids[e]: 0.0 for e in returned}
        folds = model.folds  # the response networks learn from held-out episodes too
        retrain = folds is not None and bool((folds[np.isin(corpus.episodes, returned)] >= 0).any())
        model = edits.edited(model, weights=gone, retrain=retrain, progress=False)
        notes.append(
            f"Taken out of the model for this evaluation: {counted(len(returned), 'episode')} "
            + (
                "that the fit set aside. Its networks were fitted again without them"
                if retrain
                else "that it cites but was not trained on. Any that the fit held out still "
                "helped to set epsilon"
            )
            + ", so fresh episodes are a stricter test."
        )
    return model, kept, notes


def _copies(model: Model, log: Dataset) -> Ints:
    """(n_episodes,) the corpus's episode that each of the log's is; -1 if none.

    In a discrete system, short episodes also recur by chance, and dropping those would bias the
    rest. So a match counts if it holds an observation that no other episode of the corpus does,
    or if the two logs agree on nearly all the ids that they share.
    """
    corpus = model.search.data
    ours, theirs = _digests(corpus), _digests(log)
    kinds, firsts, inverse = np.unique(ours, return_index=True, return_inverse=True)
    shared = np.bincount(inverse, corpus.episodes != corpus.episodes[firsts][inverse]) > 0
    distinctive = np.add.reduceat(np.isin(theirs, kinds[~shared]), log.starts[:-1]) > 0
    positions = {name: position for position, name in enumerate(corpus.episode_ids)}
    namesakes = np.array([positions.get(name, -2) for name in log.episode_ids])
    open_alike = theirs[log.starts[:-1]] == ours[corpus.starts[namesakes.clip(0)]]
    own = np.full(log.n_episodes, -1)
    for e in np.flatnonzero(distinctive | open_alike):
        rows = slice(log.starts[e], log.starts[e + 1])
        found = model.recogniser.find(log.observations[rows], log.actions[rows], log.episode_ids[e])
        own[e] = -1 if found is None else found
    named_alike = namesakes == own
    same_log = named_alike.sum() >= _SAME_LOG * np.sum(namesakes >= 0)
    return np.where(distinctive | (named_alike & same_log), own, -1)


def _digests(data: Dataset) -> NDArray[np.uint64]:
    """(n_rows,) a hash of each observation, taken as float32, as recognition takes it."""
    digests = np.zeros(len(data), np.uint64)
    with np.errstate(over="ignore"):
        for column in data.observations.T:
            bits = np.where(np.isnan(column), np.inf, column + 0.0).astype(np.float32)
            digests = (digests ^ bits.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    return digests

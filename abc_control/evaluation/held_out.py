"""Keep an evaluation off the episodes that the model was fitted on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.corpus.readers.formats.sources import Source
from abc_control.editing import edits
from abc_control.estimation.steps import LONG, Steps
from abc_control.evaluation.logged import logged_probabilities
from abc_control.evaluation.training_rows import copied_rows
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints


def held_out_steps(
    models: Sequence[Model], source: Dataset | Source, probability: Any, probability_of: Any
) -> tuple[Iterator[Model], list[Steps], list[str]]:
    """The steps of a log that trained none of the models.

    Returns:
        The models without those episodes, each made only when it is asked for, as that may take
        a fit; the steps, in each one's terms; and notes. The first model says what the reward is.
    """
    logs = [in_terms_of(m.search.data, source, rewards=m is models[0]) for m in models]
    first, probabilities, remarks = logs[0], None, list[str]()
    if first.rewards is not None:
        probabilities, remarks = logged_probabilities(source, first, probability, probability_of)
    elif probability is not None or probability_of is not None:
        raise InputError(
            "the model has no rewards, so there is no value for probabilities to weigh."
        )
    shared = {name: getattr(first, name) for name in ("rewards", "unpaid", "weights", "clusters")}
    logs = [replace(log, **shared) for log in logs]
    cited, usable, notes = zip(*map(_separated, models, logs), strict=True)
    rows = reduce(np.intersect1d, usable)
    if len(rows) == 0:
        raise InputError("each episode of this log trained one of the models. Give fresh ones.")
    if first.schema.action.unseen(first.actions[rows[first.acted[rows]]]).all():
        raise InputError("none of the log's actions is one that the model has seen.")
    steps, remarks = steps_at(logs, rows, probabilities, remarks)
    steps = [replace(one, lottery=bool(models[0].lottery)) for one in steps]
    return map(_without, models, cited), steps, list(dict.fromkeys(chain(*notes, remarks)))


def steps_at(
    logs: Sequence[Dataset], rows: Ints, probabilities: Floats | None, remarks: list[str]
) -> tuple[list[Steps], list[str]]:
    """The same rows of one log in several models' terms, and the remarks with any on blocks."""
    first = logs[0]
    used = np.isin(np.arange(first.n_episodes), first.episodes[rows])
    places = np.searchsorted(np.flatnonzero(used[first.episodes]), rows)
    known = None if probabilities is None else probabilities[rows]
    steps = [Steps.of(keep_episodes(log, used), places, known) for log in logs]
    if steps[0].block:
        blocks = (
            f"The episodes are few, so they were cut into {steps[0].n_units:,} blocks. A return is "
            f"that of one {steps[0].unit_name}, from where the log had led."
        )
        remarks = [blocks, *remarks]
    return steps, remarks


def _separated(model: Model, log: Dataset) -> tuple[Ints, Ints, list[str]]:
    """Part the model and the log, so that neither holds an episode of the other.

    Returns:
        The model's episodes to take out, the rows of the log to use, and notes on both.
    """
    corpus, copies, firsts = model.search.data, copied_rows(model.search.data, log), log.starts[:-1]
    own = np.where(copies >= 0, corpus.episodes[copies], -1)
    trained = np.add.reduceat(~model.held_out & corpus.acted, corpus.starts[:-1]) > 0
    known = np.maximum.reduceat(np.where((own >= 0) & trained[own], log.steps + 1, 0), firsts)
    seen = (known > 0) & (np.diff(log.starts) - known < LONG)  # else it went on for long after
    idle = np.add.reduceat(log.acted, firsts) == 0
    kept, notes = ~(seen | idle)[log.episodes] & (log.steps >= known[log.episodes]), []
    if idle.all():
        raise InputError("the log holds no actions, so there is nothing to compare with.")
    if not kept.any():
        raise InputError(
            "the model was trained on every episode of this log, so they cannot judge it. "
            "Give episodes that were kept out of the fit."
        )
    if seen.any():
        notes.append(f"Left out: {counted(int(seen.sum()), 'episode')} that trained the model.")
    if begun := int(known[~seen].sum()):
        notes.append(f"Left out: {counted(begun, 'row')} up to the last that trained the model.")
    if idle.any():
        unknown = log.unpaid is not None and np.logical_or.reduceat(log.unpaid, firsts)[idle].any()
        lacking = "without a known outcome" if unknown else "without any action"
        lacking += ", for which like ones stand in" * bool(unknown and log.weights is not None)
        notes.append(f"Left out: {counted(int(idle.sum()), 'episode')} {lacking}.")
    if len(returned := np.unique(own[kept & (own >= 0)])):
        which = "that it cites but was not trained on. "
        which += "Any that the fit held out still helped to set epsilon"
        if _trained_on(model, returned):
            which = "that the fit set aside. Its networks were fitted again without them"
        notes.append(
            f"Taken out of the model for this evaluation: {counted(len(returned), 'episode')} "
            f"{which}, so fresh episodes are a stricter test."
        )
    return returned, np.flatnonzero(kept), notes


def _trained_on(model: Model, episodes: Ints) -> bool:
    """Cross-fitted networks learn from held-out episodes too."""
    rows = np.isin(model.search.data.episodes, episodes)
    return model.folds is not None and bool((model.folds[rows] >= 0).any())


def _without(model: Model, episodes: Ints) -> Model:
    if len(episodes) == 0:
        return model
    gone = {model.search.data.episode_ids[e]: 0.0 for e in episodes}
    retrain = _trained_on(model, episodes)
    rest = edits.edited(
        model, weights=gone, retrain=retrain, refit=False, stands_in=True, progress=False
    )
    # It stands in for the model, so it must depart from usual practice only if that does.
    return replace(rest, calibration=replace(rest.calibration, effect=model.calibration.effect))

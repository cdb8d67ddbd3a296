"""Change a model's corpus. The values are recomputed; the encoder and the threshold stay.

The exceptions are a refit, and a new reward or limit for cohorts, whose networks learn it. Where
a referee chose the controller, a new reward, limit or log outdates its verdict, so all is refitted.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.progress import Progress, recorded_losses
from abc_control.config import Config
from abc_control.corpus.cases import Cases
from abc_control.corpus.columns import with_harms
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import join, keep_episodes, pruned, relabelled
from abc_control.editing.erasure import scrubbed
from abc_control.editing.weights import Part, weights_of, without_steps
from abc_control.encoder.model import Encoder
from abc_control.method import large_logs
from abc_control.method.model import Model
from abc_control.method.revision import Revision
from abc_control.selection.checks import check_log
from abc_control.selection.fitting import fit_model
from abc_control.solvers.arrays import Bools, Floats, Ints


def without(model: Model, episodes: Iterable[Part], refit: bool | None = None) -> Model:
    if isinstance(episodes, str) or not isinstance(episodes, Iterable):
        episodes = [episodes]
    return edited(model, weights=dict.fromkeys(episodes, 0.0), refit=refit)


def reweighted(model: Model, weights: Mapping[Any, float], progress: Progress = None) -> Model:
    """Set some episodes' or steps' weights. An episode at 0 leaves the model altogether."""
    if not hasattr(weights, "items"):
        raise InputError(
            "weights must map episodes or steps to numbers, as in {3: 0.2, (4, 7): 0}."
        )
    return edited(model, weights=weights, progress=progress)


def extended(model: Model, more: Dataset, progress: Progress = None) -> Model:
    if not isinstance(more, Dataset):
        raise InputError(f"the new episodes must be a Dataset, not {type(more).__name__}.")
    return edited(model, more=[more], progress=progress)


def configured(model: Model, **options: Any) -> Model:
    """Set options that need no new encoder. New limits need new values too."""
    search = replace(model.search, config=replace(model.search.config, **options))
    check_log(search.data, search.config)
    return replace(model, search=search)


def edited(
    model: Model,
    *,
    rewarded: Dataset | None = None,
    weights: Mapping[Any, float] | None = None,
    more: Sequence[Dataset] = (),
    retrain: bool = False,
    refit: bool | None = None,
    stands_in: bool = False,
    progress: Progress = None,
) -> Model:
    """Make several edits, in the order of the arguments, and value the corpus once.

    Args:
        rewarded: The model's own rows, with other rewards.
        weights: New weights of the model's episodes or steps; 0 drops one.
        more: Logs to add.
        retrain: Fit networks that learned the values again, as other rewards always do.
        refit: If episodes are dropped, fit everything again. With None, only if a label goes with
            them. With False it stays, so the result must not be saved.
        stands_in: The result is to be judged in the model's place, so the referee's verdict stays.
    """
    old = model.search
    counts, factors = weights_of(model, {} if weights is None else weights)
    stays = (counts > 0)[old.data.episodes]
    data = without_steps(old.data if rewarded is None else rewarded, factors == 0)
    data = keep_episodes(data, counts > 0)
    for part in more:
        if old.data.harms is not None and part.harms is None:
            part = with_harms(part, data.schema.harms)
        data = join(data, part)
    if not data.acted.any():
        raise InputError("that would leave no cases. Keep at least one episode with an action.")
    counts = np.append(counts[counts > 0], np.ones(sum(part.n_episodes for part in more)))
    factors = np.append(factors[stays], np.ones(len(data) - stays.sum()))
    if not stays.all() and (refit or (refit is None and _loses_labels(old.data, data))):
        return refitted(relabelled(data, pruned(data)), old.config, counts, factors, progress)
    retrain, tried = retrain or rewarded is not None, model.contest and model.contest.entries
    outdated = (tried and (retrain or more)) or _has_new_gaps(old.encoder, data, int(stays.sum()))
    if outdated and (model.calibration.harms or not stands_in):
        return refitted(data, old.config, counts, factors, progress)
    with recorded_losses(progress) as losses:
        new = _revalued(
            model, data, stays, counts, factors, retrain, rewarded is not None, progress
        )
    return replace(new, losses=tuple(losses) or model.losses)


def refitted(
    data: Dataset, config: Config, counts: Floats, factors: Floats, progress: Progress
) -> Model:
    """Fit afresh, and then give the episodes and the steps these weights."""
    return _weighted(fit_model(data, config, progress), counts, factors, progress)


def weighted_as(fresh: Model, other: Model) -> Model:
    """With the weights of another model of the same rows."""
    return _weighted(fresh, *weights_of(other, {}), False)


def _weighted(fresh: Model, counts: Floats, factors: Floats, progress: Progress) -> Model:
    if (counts == 1).all() and (factors == 1).all():
        return fresh
    data = fresh.search.data
    new = _revalued(fresh, data, np.ones(len(data), bool), counts, factors, False, False, progress)
    return replace(new, losses=fresh.losses)


def _revalued(
    model: Model,
    data: Dataset,
    stays: Bools,
    counts: Floats,
    factors: Floats,
    retrain: bool,
    repaid: bool,
    progress: Progress,
) -> Model:
    """The model for ``data``: its rows that stay, and then any new ones."""
    old, n_new = model.search, len(data) - stays.sum()
    revision = Revision(
        data=data,
        encoder=(old.encoder if stays.all() else scrubbed(old.encoder, data)).spanning(data),
        origins=np.append(np.flatnonzero(stays), np.full(n_new, -1)),
        labels=np.empty(0, np.int64),
        held_out=np.append(model.held_out[stays], np.ones(n_new, bool)),
        folds=None if model.folds is None else np.append(model.folds[stays], np.full(n_new, -1)),
        episode_weights=counts,
        step_weights=None if (factors == 1).all() else factors,
        rescales=data.rewards is not None and (repaid or not stays.all() or not factors.all()),
        retrains=retrain,
    )
    if retrain and model.folds is not None:
        check_log(data, old.config)
    if len(data) > old.config.max_cases:
        return replace(large_logs.revised(model, revision, progress), contest=model.contest)
    # Rows that were pooled only for lack of room are pooled afresh.
    moves = np.where(stays & (len(old.data) <= old.config.max_cases), stays.cumsum() - 1, -1)
    labels = np.where(revision.counts > 0, _labels(old.cases, moves, len(data)), -1)
    return replace(model.revised(replace(revision, labels=labels), progress), contest=model.contest)


def _loses_labels(before: Dataset, after: Dataset) -> bool:
    """Labels are part of the encoder's shape, and one may be unique to a person."""
    return pruned(replace(after, schema=before.schema)) != before.schema and after.acted.sum() > 1


def _labels(cases: Cases, moves: Ints, n_rows: int) -> Ints:
    """(n_rows,) the case that each row was in, or -1, given each old row's new number.

    Grouping afresh would move the borders of cases far from the edit. Then decisions would change
    for no reason that has to do with the edited episodes.
    """
    labels, members = np.full(n_rows, -1), moves[cases.members]
    labels[members[members >= 0]] = cases.owners[members >= 0]
    return labels


def _has_new_gaps(encoder: Encoder, data: Dataset, n_old_rows: int) -> bool:
    """An encoder that never saw a feature's cell empty would take one for an average value."""
    return bool((np.isnan(data.observations[n_old_rows:]).any(axis=0) & ~encoder.scaler.gaps).any())

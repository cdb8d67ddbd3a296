"""Change a model's corpus. The values are recomputed; the encoder and the threshold stay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from abc_control.corpus.dataset import Dataset, EpisodeId
from abc_control.corpus.editing import join, keep_episodes
from abc_control.corpus.readers.messages import listed, warn
from abc_control.editing.regrouping import regrouped
from abc_control.encoder.model import Encoder
from abc_control.method.fitting import EncodedRows, rescaled
from abc_control.method.model import Model
from abc_control.method.valuing import with_values
from abc_control.solvers.arrays import Floats
from abc_control.solvers.errors import InputError

_WEIGHTS = 1e-6, 1e6  # further apart, a light row vanishes in the rounding of a heavy one's sum


def without(model: Model, episodes: Iterable[EpisodeId], progress: bool | None = None) -> Model:
    if isinstance(episodes, str) or not isinstance(episodes, Iterable):
        episodes = [episodes]
    return reweighted(model, dict.fromkeys(episodes, 0.0), progress)


def reweighted(
    model: Model, weights: Mapping[EpisodeId, float], progress: bool | None = None
) -> Model:
    """Set some episodes' weights. Those at 0 leave the model altogether."""
    if not hasattr(weights, "items"):
        raise InputError("weights must map episode ids to numbers, such as {3: 0.2}.")
    return edited(model, weights=weights, progress=progress)


def extended(model: Model, more: Dataset, progress: bool | None = None) -> Model:
    if not isinstance(more, Dataset):
        raise InputError(f"the new episodes must be a Dataset, not {type(more).__name__}.")
    return edited(model, more=[more], progress=progress)


def edited(
    model: Model,
    *,
    rewarded: Dataset | None = None,
    weights: Mapping[EpisodeId, float] | None = None,
    more: Sequence[Dataset] = (),
    progress: bool | None = None,
) -> Model:
    """Make several edits, in the order of the arguments, and value the corpus once.

    Args:
        rewarded: The model's own rows, with other rewards.
        weights: New weights of the model's episodes; 0 drops one.
        more: Logs to add.
    """
    old = model.search
    counts = _episode_weights(model, {} if weights is None else weights)
    stays = (counts > 0)[old.data.episodes]
    data = keep_episodes(old.data if rewarded is None else rewarded, counts > 0)
    for part in more:
        data = join(data, part)
    if not data.acted.any():
        raise InputError("that would leave no cases. Keep at least one episode with an action.")
    _warn_of_new_gaps(old.encoder, data, int(stays.sum()))
    counts = np.append(counts[counts > 0], np.ones(sum(part.n_episodes for part in more)))
    held_out = np.append(model.held_out[stays], np.ones(len(data) - stays.sum(), bool))

    moves, calibration = np.where(stays, stays.cumsum() - 1, -1), model.calibration
    rows = EncodedRows(data, _for_corpus(old.encoder, data), old.config)
    if data.rewards is not None and (rewarded is not None or not stays.all()):
        # The penalties scale with the rewards, and would carry the old ones into every value.
        calibration = rescaled(calibration, rows, held_out)
    per_row = counts[data.episodes] * data.acted
    search = regrouped(old.cases, moves, rows, per_row, calibration.pool_radius)
    return with_values(Model(search, calibration, model.epsilon, held_out, counts, None), progress)


def _episode_weights(model: Model, weights: Mapping[EpisodeId, float]) -> Floats:
    data, new = model.search.data, model.episode_weights.copy()
    positions = {name: position for position, name in enumerate(data.episode_ids)}
    for name, weight in weights.items():
        if not (isinstance(weight, Real) and (weight == 0 or _WEIGHTS[0] <= weight <= _WEIGHTS[1])):
            raise InputError(
                f"the weight of episode {name!r} is {weight!r}; "
                f"it must be 0, or from {_WEIGHTS[0]:g} to {_WEIGHTS[1]:g}."
            )
        if name is None or isinstance(name, bool | np.bool_):
            raise InputError(f"{name!r} is not an episode id; list ids, not flags.")
        new[positions[name] if name in positions else data.find_episode(name)] = weight
    return new


def _warn_of_new_gaps(encoder: Encoder, data: Dataset, n_old_rows: int) -> None:
    gaps = np.isnan(data.observations[n_old_rows:]).any(axis=0) & ~encoder.scaler.gaps
    if gaps.any():
        names = [data.schema.features[j].name for j in np.flatnonzero(gaps)]
        warn(
            f"{listed(names)} had no gaps when the encoder was trained, so it takes the new log's "
            "empty cells for average values. Fit again to tell them apart."
        )


def _for_corpus(encoder: Encoder, data: Dataset) -> Encoder:
    """What is unfamiliar follows the corpus. The scaling that the network knows does not."""
    scaler = encoder.scaler
    low, high = (
        np.where(np.isnan(ends), scaler.mean, ends)
        for ends in (np.fmin.reduce(data.observations), np.fmax.reduce(data.observations))
    )
    return replace(encoder, scaler=replace(scaler, schema=data.schema, low=low, high=high))

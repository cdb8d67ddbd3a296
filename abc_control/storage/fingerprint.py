"""A model's fingerprint: a digest of everything that its decisions depend on."""

import hashlib
import json
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from abc_control.method.model import Model

_KNOWN: WeakKeyDictionary[Model, str] = WeakKeyDictionary()


def fingerprint(model: Model) -> str:
    """64 hex digits, which saving and loading do not change."""
    if model not in _KNOWN:
        _KNOWN[model] = _digest(model)
    return _KNOWN[model]


def _digest(model: Model) -> str:
    # The parts are listed by name, and later ones only where they are in use, so that the
    # records and forecasters of a migrated model still know it.
    search = model.search
    data, cases, config, scaler = search.data, search.cases, search.config, search.encoder.scaler
    plain: list[Any] = [
        [[feature.name, feature.labels] for feature in data.schema.features],
        [data.schema.action.columns, data.schema.action.labels, data.episode_ids],
        [search.encoder.kind, search.encoder.history, config.candidates, config.seed],
        [model.n_neighbors, config.n_candidates, config.quantile],
        [model.epsilon, model.residual_cost, model.evidence_cost],
    ]
    if model.action_width:
        plain.append(model.action_width)
    if config.usual_practice or config.distance_weight:
        plain.append([model.defers, model.stays, config.distance_weight])
        plain.append([config.evidence_penalty, model.calibration.noise])
    if model.calibration.ventures:
        plain.append(model.calibration.ventures)
    if model.lottery:
        plain.append([model.lottery.shares, model.lottery.standing, data.schema.control])
    if search.constraints is not None:
        fallback = None if callable(config.fallback) else config.fallback
        limits = config.limits and dict(vars(config.limits))
        if limits and limits["max_departure"] is None:
            del limits["max_departure"]
        plain.append([limits, fallback])
    if model.calibration.harms:
        plain.append(model.prices.tolist())
    arrays = [
        *(data.observations, data.actions, data.rewards, data.starts, data.terminal, model.values),
        *(cases.members, cases.bounds, cases.counts, cases.beliefs, cases.situations),
        *(scaler.mean, scaler.scale, scaler.low, scaler.high, scaler.gaps, scaler.transition),
        *(scaler.action_mean, scaler.action_scale, scaler.innovation_scale),
        *(weights for _, weights in sorted(search.encoder.weights.items())),
    ]
    arrays += [] if cases.radii is None else [cases.radii, model.expected]
    arrays += [] if model.harm_values is None else [model.harm_values]
    arrays += [] if scaler.flags is None else [scaler.flags]
    plain.append([None if array is None else array.shape for array in arrays])
    digest = hashlib.sha256(json.dumps(plain).encode())
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()

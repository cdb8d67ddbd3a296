"""Take episodes out of a log, and join two logs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, warn
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.labels import UNSEEN, label_key
from abc_control.corpus.log import EpisodeId, part_names, whole_name
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.schema import Feature, Schema
from abc_control.solvers.arrays import Bools, Floats, Ints, spans

_PER_ROW = (
    *("observations", "actions", "rewards", "lines", "times", "components", "unpaid"),
    *("probabilities", "clusters", "weights", "harms"),
)


def keep_episodes(data: Dataset, kept: Bools) -> Dataset:
    """The episodes where (n_episodes,) ``kept`` is true, under the same ids."""
    rows, positions = kept[data.episodes], np.flatnonzero(kept)
    masks = dict.fromkeys(_PER_ROW, rows) | {"terminal": kept, "final_observations": kept}
    arrays = {k: array[m] for k, m in masks.items() if (array := getattr(data, k)) is not None}
    return replace(
        data,
        starts=np.append(0, np.cumsum(np.diff(data.starts)[kept])),
        episode_ids=tuple(data.episode_ids[e] for e in positions),
        sources=tuple(data.sources[e] for e in positions),
        **arrays,
    )


def stretches(data: Dataset, firsts: Ints, sizes: Ints) -> Dataset:
    """Runs of rows within episodes, as numbered episodes. One that stops short has a timeout."""
    rows, lasts, positions = spans(firsts, sizes), firsts + sizes - 1, data.episodes[firsts]
    ends, finals = data.last[lasts], data.observations[(lasts + 1) % len(data)]
    finals[ends] = (
        np.nan if data.final_observations is None else data.final_observations[positions[ends]]
    )
    return replace(
        data,
        starts=np.append(0, np.cumsum(sizes)),
        terminal=data.terminal[positions] & ends,
        episode_ids=tuple(range(len(firsts))),
        final_observations=None if np.isnan(finals).all() else finals,
        sources=tuple(data.sources[e] for e in positions),
        **{name: array[rows] for name in _PER_ROW if (array := getattr(data, name)) is not None},
    )


def in_reward_units(data: Dataset) -> tuple[Dataset, float]:
    """The log with its rewards as shares of the largest, and that unit.

    Rounding to float32 makes training identical, bit for bit, for rescaled rewards.
    """
    assert data.rewards is not None
    unit = float(np.abs(data.rewards).max() or 1.0)
    return replace(data, rewards=(data.rewards / unit).astype(np.float32).astype(float)), unit


def pruned(data: Dataset) -> Schema:
    """The schema of ``data`` without the labels that none of its rows holds."""

    def held(labels: Any, codes: Floats) -> Any:
        used = np.unique(codes[codes >= 0]).astype(int)
        return None if labels is None or not len(used) else tuple(labels[code] for code in used)

    schema = data.schema
    pairs = zip(schema.features, data.observations.T, strict=True)
    features = tuple(replace(f, labels=f.labels and held(f.labels, codes)) for f, codes in pairs)
    labels = schema.action.labels and held(schema.action.labels, data.actions)
    return replace(schema, features=features, action=replace(schema.action, labels=labels))


def relabelled(data: Dataset, schema: Schema) -> Dataset:
    """The same rows under a schema with other labels. One that it lacks becomes ``UNSEEN``."""

    def recoded(stored: Floats, olds: Sequence[Any], news: Sequence[Any]) -> Floats:
        stored = stored.copy()
        for column, old, new in zip(stored.T, olds, news, strict=False):
            if old.labels != new.labels:
                places = {label: code for code, label in enumerate(new.labels or ())}
                codes = np.array([places.get(label, UNSEEN) for label in old.labels])
                column[column >= 0] = codes[column[column >= 0].astype(int)]
        return stored

    features, final = (data.schema.features, schema.features), data.final_observations
    if final is not None:
        final = recoded(final, *features)
        final[(final == UNSEEN) & [feature.labels is not None for feature in features[0]]] = np.nan
    return replace(
        data,
        schema=schema,
        observations=recoded(data.observations, *features),
        actions=recoded(data.actions, [data.schema.action], [schema.action]),
        final_observations=final,
    )


def join(data: Dataset, more: Dataset) -> Dataset:
    """Append ``more``, translated into ``data``'s schema."""
    if (data.rewards is None) != (more.rewards is None):
        owner = "model" if more.rewards is None else "new log"
        raise InputError(f"only the {owner} has rewards; both need them, or neither.")
    ours, theirs = data.schema.action.columns, more.schema.action.columns
    if ours != theirs and not len(ours) == len(theirs) == 1:
        raise InputError(
            f"the new log's action columns are {listed(theirs)}, "
            f"but the model's are {listed(ours)}."
        )
    more = _with_components(more, data.schema.components)

    def both(name: str, blank: Any = None) -> Any:
        first, second = getattr(data, name), getattr(more, name)
        if first is None and second is None:
            return None
        pairs = (first, len(data)), (second, len(more))
        return np.concatenate([np.full(n, blank) if part is None else part for part, n in pairs])

    known = [part.probabilities is not None for part in (data, more) if len(part)]
    finals = np.full((data.n_episodes + more.n_episodes, len(data.schema.features)), np.nan)
    if data.final_observations is not None:
        finals[: data.n_episodes] = data.final_observations
    if more.final_observations is not None:
        finals[data.n_episodes :] = _observations(data, more, more.final_observations)
    actions = _translated(more.actions, more.schema.action, data.schema.action, "the action")
    return replace(
        data,
        observations=np.vstack([data.observations, _observations(data, more, more.observations)]),
        actions=np.vstack([data.actions, actions]),
        rewards=both("rewards"),
        starts=np.append(data.starts, len(data) + more.starts[1:]),
        terminal=np.append(data.terminal, more.terminal),
        episode_ids=data.episode_ids + _new_ids(data, more),
        final_observations=None if np.isnan(finals).all() else finals,
        sources=data.sources + more.sources,
        lines=both("lines"),
        times=both("times", ""),
        components=both("components"),
        unpaid=both("unpaid", False),
        probabilities=both("probabilities", 1.0) if all(known) else None,
        clusters=_joined_clusters(data, more),
        weights=both("weights", 1.0),
        harms=None if data.harms is None else np.vstack([data.harms, _harms(data.schema, more)]),
    )


def _harms(schema: Schema, more: Dataset) -> Floats:
    """Those of another log, in this schema's order."""
    theirs = [text for _, text in more.schema.harms]
    if more.harms is None or not {text for _, text in schema.harms} <= set(theirs):
        raise InputError(
            f"the new log lacks the model's harms. Read it with harms={dict(schema.harms)}."
        )
    return more.harms[:, [theirs.index(text) for _, text in schema.harms]]


def _joined_clusters(data: Dataset, more: Dataset) -> Ints | None:
    """Where only one log has clusters, each episode of the other is its own."""
    if len(data) == 0 or (data.clusters is None and more.clusters is None):
        return more.clusters
    ours = data.episodes if data.clusters is None else data.clusters
    theirs = ours.max(initial=0) + 1 + more.episodes if more.clusters is None else more.clusters
    return np.append(ours, theirs)


def _with_components(more: Dataset, wanted: tuple[tuple[str, float], ...]) -> Dataset:
    """Put the parts of the reward in the model's order, and sum them with its weights."""
    if not wanted:
        return replace(more, components=None)
    given = [name for name, _ in more.schema.components]
    keys = [name_key(name) for name in given]
    names, weights = zip(*wanted, strict=True)
    if more.components is None or sorted(keys) != sorted(map(name_key, names)):
        raise InputError(
            f"the model's reward has the parts {listed(names)}, but the new log's has "
            f"{listed(given) or 'none'}. Read it with the same rewards."
        )
    order = [given.index(n) if n in given else keys.index(name_key(n)) for n in names]
    if tuple(more.schema.components[position][1] for position in order) != weights:
        warn(f"the new log's rewards were summed with the model's weights, {dict(wanted)}.")
    components = more.components[:, order]
    return replace(more, components=components, rewards=components @ weights)


def _new_ids(data: Dataset, more: Dataset) -> tuple[EpisodeId, ...]:
    taken = {str(name) for name in data.episode_ids}
    wholes = np.cumsum(np.append(0, ~more.continued[:-1]))
    automatic = [whole_name(name) for name in more.episode_ids] == list(map(str, wholes))
    clashes = [name for name in more.episode_ids if str(name) in taken]
    if more.schema.episode is None and (automatic or clashes):
        first = max((int(name) for name in taken if name.isdecimal()), default=-1) + 1
        return part_names((first + wholes).tolist())
    if clashes:
        raise InputError(
            f"the model already has episodes {listed(clashes)}. Give the new ones other ids, "
            "or drop the old ones first."
        )
    return more.episode_ids


def _observations(data: Dataset, more: Dataset, stored: Floats) -> Floats:
    names = [feature.name for feature in more.schema.features]
    columns = []
    for feature in data.schema.features:
        matches = [j for j, name in enumerate(names) if name == feature.name]
        matches += [j for j, name in enumerate(names) if name_key(name) == name_key(feature.name)]
        if not matches:
            raise InputError(
                f"the new log lacks the feature {feature.name!r}; it has {listed(names)}."
            )
        given = more.schema.features[matches[0]]
        columns.append(_translated(stored[:, matches[:1]], given, feature, repr(feature.name)))
    return np.hstack(columns)


def _translated(
    stored: Floats, old: Feature | ActionSpace, new: Feature | ActionSpace, title: str
) -> Floats:
    """Store (n, width) values of ``old`` as ``new`` stores them."""
    if old.labels is None and new.labels is None:
        return stored
    known = np.isnan(stored).sum(axis=1) == 0
    distinct, inverse = np.unique(stored[known], axis=0, return_inverse=True)
    values: list[Any] = [row if old.labels is None else old.labels[int(row[0])] for row in distinct]
    keys = [label_key(value) for value in values]
    width = new.width if isinstance(new, ActionSpace) else 1
    if new.labels is not None:
        codes = {label_key(label): code for code, label in enumerate(new.labels)}
        if unseen := [key for key in keys if key not in codes]:
            raise InputError(
                f"in the new log, {title} has {listed(unseen)}, which the encoder has never seen. "
                "Fit again on both logs."
            )
        keys = [codes[key] for key in keys]
    result = np.full((len(stored), width), np.nan)
    try:
        result[known] = np.array(keys, float).reshape(-1, width)[inverse.ravel()]
    except ValueError:
        raise InputError(f"{title} is text in the new log, but a number in the model.") from None
    return result

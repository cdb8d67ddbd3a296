"""Save a model as named arrays and a manifest, and build it again from them."""

from dataclasses import asdict, fields
from os import PathLike
from typing import Any

import numpy as np

from abc_control import prospects
from abc_control.archive import Arrays, damaged, read_archive, write_archive
from abc_control.config import Config
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.schema import Schema
from abc_control.encoder.model import Encoder
from abc_control.encoder.scaler import Scaler
from abc_control.model import Calibration, Model
from abc_control.search import Search, action_groups


def save_model(model: Model, path: str | PathLike[str]) -> None:
    search, encoder = model.search, model.search.encoder
    manifest: dict[str, Any] = {
        "config": asdict(search.config),
        "schema": search.data.schema.to_json(),
    }
    arrays = {f"weights/{name}": array for name, array in encoder.weights.items()}
    sections = {
        "data": search.data,
        "scaler": encoder.scaler,
        "encoder": encoder,
        "cases": search.cases,
        "calibration": model.calibration,
        "model": model,
    }
    for section, part in sections.items():
        manifest[section] = {}
        for field in fields(part):  # type: ignore[arg-type]
            if field.name == "prospects":
                continue
            value = getattr(part, field.name)
            if isinstance(value, np.ndarray):
                arrays[f"{section}/{field.name}"] = value
            elif isinstance(value, int | float | str | tuple | None):
                manifest[section][field.name] = value
    if model.prospects is not None:
        manifest["prospects_version"] = prospects.VERSION
        for field in fields(model.prospects):
            arrays[f"prospects/{field.name}"] = getattr(model.prospects, field.name)
    write_archive(path, manifest, arrays)


def load_model(path: str | PathLike[str]) -> Model:
    manifest, arrays = read_archive(path)
    try:
        model = _build(manifest, arrays)
        _check(model)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise damaged(path, f"its parts do not fit together: {error}") from None
    return model


def _build(manifest: dict[str, Any], arrays: Arrays) -> Model:
    def section(name: str) -> dict[str, Any]:
        plain = manifest.get(name, {}).items()
        return {key: tuple(value) if isinstance(value, list) else value for key, value in plain} | {
            key.removeprefix(f"{name}/"): array
            for key, array in arrays.items()
            if key.startswith(f"{name}/")
        }

    schema = Schema.from_json(manifest["schema"])
    scaler = Scaler(schema, **section("scaler"))
    search = Search(
        Dataset(schema, **section("data")),
        Encoder(scaler=scaler, weights=section("weights"), **section("encoder")),
        Cases(**section("cases")),
        Config(**{"action_width": 0.0} | manifest["config"]),  # a file without it decided so
    )
    known = None
    if manifest.get("prospects_version") == prospects.VERSION:
        known = prospects.Prospects(**section("prospects"))
    return Model(search, Calibration(**section("calibration")), **section("model"), prospects=known)


def _check(model: Model) -> None:
    """The kernels trust their input, so indices that they follow must be in range."""
    data, cases, encoder = model.search.data, model.search.cases, model.search.encoder
    first = np.zeros(1, np.int64)
    windows = encoder.windows(data.observations[:1], data.actions[:1], first).at(first)
    belief_shape = len(cases), encoder.beliefs(windows).shape[1]
    per_row = data.actions, data.rewards, data.lines, data.times, model.values, model.held_out
    per_episode = data.terminal, data.sources, data.final_observations, model.episode_weights
    checks = {
        "rows": all(part is None or len(part) == len(data) for part in per_row),
        "components": (() if data.components is None else data.components.shape)
        == ((len(data), len(data.schema.components)) if data.schema.components else ()),
        "episodes": _divides(data.starts, data.n_episodes, len(data))
        and all(part is None or len(part) == data.n_episodes for part in per_episode),
        "cases": _divides(cases.bounds, len(cases), len(cases.members))
        and cases.members.shape == cases.counts.shape
        and 0 <= cases.members.min() <= cases.members.max() < len(data),
        "beliefs": cases.beliefs.shape == cases.situations.shape == belief_shape
        and np.isfinite([cases.beliefs, cases.situations]).all(),
        "groups": cases.groups.shape == (len(cases),)
        and cases.n_groups == action_groups(data, data.actions[:1])[1]
        and 0 <= cases.groups.min() <= cases.groups.max() < cases.n_groups,
        "neighbours": isinstance(model.n_neighbors, int)
        and 1 <= model.n_neighbors <= model.search.config.n_neighbors,
        "prospects": model.prospects is None or model.prospects.fits(model.search),
    }
    if wrong := [name for name, passed in checks.items() if not passed]:
        raise ValueError(", ".join(wrong))


def _divides(bounds: np.ndarray, n_parts: int, total: int) -> bool:
    ends = bounds.shape == (n_parts + 1,) and bounds[0] == 0 and bounds[-1] == total
    return bool(ends and (np.diff(bounds) > 0).all())

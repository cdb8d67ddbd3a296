"""Read a Minari dataset from its files, without the minari package or the environment."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from abc_control.common.errors import InputError
from abc_control.common.messages import counted
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.formats.arrow_table import EVERYTHING
from abc_control.corpus.readers.formats.columnar import load_columnar
from abc_control.corpus.readers.formats.hdf5 import Loader
from abc_control.corpus.readers.formats.spaces import Space, Spaces, describe_space, refuse_images
from abc_control.corpus.readers.formats.trajectories import Episode, episodes_table

_PARTS = [field.name for field in fields(Episode)]
_SPACES = "observation_space", "action_space"
_MINARI_KEYS = re.compile(rb'"(minari_version|observation_space|data_format)"')
_HDF5_FILE = "main_data.hdf5"


def minari_home() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def data_folder(path: Path) -> Path | None:
    """Find the folder that holds the episodes, given it or the dataset's own folder."""
    for folder in (path / "data", path):
        notes = folder / "metadata.json"  # which other programs write too
        if (notes.is_file() and _MINARI_KEYS.search(notes.read_bytes())) or (
            folder / _HDF5_FILE
        ).is_file():
            return folder
    return None


def read_minari(folder: Path, name: str) -> Table:
    if (path := folder / _HDF5_FILE).is_file():
        loader = Loader(name, path.stat().st_size)
        with loader.h5py.File(path, "r") as file:
            return read_minari_hdf5(file, loader, folder)
    numbers = sorted(int(part.name) for part in folder.iterdir() if part.name.isdecimal())
    return _table(name, _metadata(folder), numbers, partial(_arrow_episode, folder, name))


def episode_numbers(file: Any) -> list[int]:
    return sorted(int(key[8:]) for key in file if re.fullmatch(r"episode_\d{1,18}", key))


def read_minari_hdf5(file: Any, loader: Loader, folder: Path) -> Table:
    metadata = dict(file.attrs) | _metadata(folder)  # Before Minari 0.5 it was in the attributes.

    def load(number: int, _: Spaces) -> Episode:
        group = loader.entry(file, f"episode_{number}")
        return Episode(*(loader.load(group, key) for key in _PARTS))

    return _table(loader.name, metadata, episode_numbers(file), load)


def read_minari_object(dataset: Any) -> Table:
    """Read a ``MinariDataset``, which may be a filtered view of the stored one."""
    origin = Origin("the Minari dataset")
    spaces = describe_space(dataset.observation_space), describe_space(dataset.action_space)
    refuse_images(spaces[0], origin.name)
    stored = list(dataset.iterate_episodes())
    episodes = [Episode(*(getattr(e, key) for key in _PARTS)) for e in stored]
    return episodes_table(episodes, replace(origin, ids=tuple(int(e.id) for e in stored)), spaces)


def _metadata(folder: Path) -> dict[str, Any]:
    path = folder / "metadata.json"
    return dict(json.loads(path.read_text("utf-8-sig"))) if path.is_file() else {}


def _table(
    name: str, metadata: dict[str, Any], numbers: list[int], load: Callable[[int, Spaces], Episode]
) -> Table:
    """Load the episodes, and check them against what the metadata promises."""
    seen, taken = (json.loads(metadata.get(key, "null")) for key in _SPACES)
    refuse_images(seen, name)
    expected = int(metadata.get("total_episodes", len(numbers)))
    if len(numbers) != expected or numbers != list(range(expected)):
        raise InputError(
            f"{name} should hold {counted(expected, 'episode')} numbered from 0, but holds "
            f"{len(numbers):,}, up to number {max(numbers, default=0)}. Copy it again."
        )
    episodes = [load(number, (seen, taken)) for number in numbers]
    table = episodes_table(episodes, Origin(name, file=True), (seen, taken))
    if table.n_rows != (expected := int(metadata.get("total_steps", table.n_rows))):
        raise InputError(
            f"{name} should hold {counted(expected, 'step')}, but holds {table.n_rows:,}. "
            "Copy it again."
        )
    return table


def _arrow_episode(folder: Path, name: str, number: int, spaces: Spaces) -> Episode:
    """Read one episode. Its last row holds the final observation, and padding for the rest."""
    chunks: dict[str, list[Any]] = {key: [] for key in _PARTS}
    for path in sorted(folder.glob(f"{number}/part-*"), key=lambda p: (len(p.name), p.name)):
        with path.open("rb") as stream:
            cells = load_columnar(stream, str(path), EVERYTHING)
        for key in chunks.keys() & cells.column_names:
            chunks[key] += cells[key].chunks
    if absent := [key for key in _PARTS if not chunks[key]]:
        raise InputError(f"{name}, episode {number} has no {absent[0]}. Copy it again.")
    seen, taken, *rest = (pa.concat_arrays(chunks[key]) for key in _PARTS)
    steps = (_decode(values[:-1], None) for values in rest)
    return Episode(_decode(seen, spaces[0]), _decode(taken[:-1], spaces[1]), *steps)


def _decode(values: Any, space: Space | None) -> Any:
    if pa.types.is_struct(values.type):
        inner = space.get("subspaces", {}) if space else {}
        parts = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
        if isinstance(inner, list):
            return tuple(_decode(parts[str(at)], part) for at, part in enumerate(inner))
        return {key: _decode(part, inner.get(key)) for key, part in parts.items()}
    if pa.types.is_fixed_size_list(values.type):
        flat = values.flatten().to_numpy(zero_copy_only=False)
        return flat if space and space.get("shape") == [] else flat.reshape(len(values), -1)
    return np.asarray(values.to_numpy(zero_copy_only=False))

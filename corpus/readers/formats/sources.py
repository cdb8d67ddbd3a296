"""Choose the format that reads a source. A file's content decides, not its extension."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast

import pyarrow as pa

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, parsing
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.limits import check_unpacked
from abc_control.corpus.readers.cells.nested import split_printed
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats import d4rl_names, minari_data, statistical
from abc_control.corpus.readers.formats.arrow_table import table_of
from abc_control.corpus.readers.formats.columnar import load_columnar
from abc_control.corpus.readers.formats.d3rlpy_data import is_d3rlpy, read_d3rlpy
from abc_control.corpus.readers.formats.delimited import read_delimited
from abc_control.corpus.readers.formats.encoding import open_text
from abc_control.corpus.readers.formats.frame import read_frame
from abc_control.corpus.readers.formats.hdf5 import Loader
from abc_control.corpus.readers.formats.json_lines import is_json, read_json
from abc_control.corpus.readers.formats.named_arrays import load_npz, read_named, transition_keys
from abc_control.corpus.readers.formats.partitions import Partition, parquet_folder
from abc_control.corpus.readers.formats.unsupported import refuse_unread, refuse_unread_zip
from abc_control.corpus.readers.formats.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Partition"

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ\0": lzma}


def read_table(source: Source, request: Request) -> Table:
    """Read a table that has at least one row."""
    pandas = sys.modules.get("pandas")  # Whoever holds a DataFrame has imported it.
    if isinstance(source, str | os.PathLike):
        table = _read_path(os.fspath(source), request)
    elif isinstance(source, Partition):
        table = source.read(request)
    elif pandas is not None and isinstance(source, pandas.DataFrame):
        table = read_frame(source, request, Origin("the DataFrame"))
    elif hasattr(source, "__arrow_c_stream__"):  # as polars' and DuckDB's frames have
        with parsing("the DataFrame", "an Arrow table"):
            table = table_of(pa.table(source), Origin("the DataFrame"), request)
    elif hasattr(source, "collect_schema"):
        raise InputError("a lazy frame has no rows yet. Call its collect() first.")
    elif isinstance(source, Mapping):
        table = read_named(source, Origin("the dictionary"), request)
    elif hasattr(source, "iterate_episodes"):
        table = minari_data.read_minari_object(source)
    else:
        raise InputError(
            "a log must be a path, a DataFrame, a dictionary of arrays or a Minari dataset, not "
            f"{type(source).__name__}. For separate arrays, use Dataset.from_arrays."
        )
    pa.default_memory_pool().release_unused()  # or Arrow would keep all its batches' room
    if table.n_rows == 0:
        raise InputError(f"{table.origin.name} has no rows of data, only a header.")
    if request.max_steps is not None and (table.preset is None or table.origin.starts is not None):
        raise InputError(
            f"{table.origin.name}: max steps applies only to arrays in D4RL's layout. Leave it out."
        )
    return table if table.preset else split_printed(table, request)


def _read_path(name: str, request: Request) -> Table:
    path = Path(os.path.expanduser(name))
    try:
        if not path.exists() and d4rl_names.looks_like_name(name):
            path = _find_by_name(name)
            name = name if path.is_dir() else str(path)
        if path.is_dir():
            return _read_folder(path, name, request)
        with path.open("rb") as stream:
            seekable = stream if stream.seekable() else io.BytesIO(stream.read())
            return _read_stream(seekable, name, seekable.seek(0, os.SEEK_END), request)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist (looked for {path.absolute()}).") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None


def _read_folder(path: Path, name: str, request: Request) -> Table:
    if (folder := minari_data.data_folder(path)) is not None:
        with parsing(name, "a Minari dataset"):
            return minari_data.read_minari(folder, name)
    if (files := parquet_folder(name)) is not None:
        return files.read(request)
    raise InputError(f"{name} is a folder, with no Parquet or Minari data. Name a file in it.")


def _find_by_name(name: str) -> Path:
    if (folder := minari_data.minari_home() / name).is_dir():
        return folder
    if path := d4rl_names.find_file(name):
        return path
    raise InputError(
        f"{name} does not exist, and is no D4RL name.{d4rl_names.near_name(name)} If it is a "
        f"Minari dataset, it is not in {minari_data.minari_home()}: run minari download {name}"
    )


def _read_stream(
    stream: BinaryIO, name: str, size: int, request: Request, packed: bool = False
) -> Table:
    """Read a seekable stream from a file of ``size`` bytes. A ``packed`` one was inside another."""
    stream.seek(0)
    head = stream.read(512)
    stream.seek(0)
    if head.startswith(b"PK\x03\x04") and not packed:
        with parsing(name, "a zip file or a workbook"), zipfile.ZipFile(stream) as archive:
            return _read_zip(stream, archive, name, size, request)
    if request.sheet is not None:
        raise InputError(f"{name} is not an xlsx workbook, so it has no sheets.")
    for start, module in _COMPRESSED.items():
        if head.startswith(start) and not packed:
            with parsing(name, module.__name__), module.open(stream) as inner:
                while inner.read(1 << 22):
                    check_unpacked(inner.tell(), size, name)
                return _read_stream(inner, name, size, request, packed=True)
    if head.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        with parsing(name, "Parquet" if head.startswith(b"PAR1") else "Arrow"):
            return table_of(load_columnar(stream, name, request), Origin(name, file=True), request)
    if head.startswith(b"\x89HDF"):
        with parsing(name, "HDF5"):
            return _read_hdf5(stream, name, size, request)
    if statistical.STATA.match(head):
        with parsing(name, "a Stata file"):
            return statistical.read_stata(stream, name, request)
    if head.startswith(statistical.TRANSPORT):
        with parsing(name, "a SAS transport file"):
            return statistical.read_transport(stream, name, request)
    refuse_unread(head, name)
    with open_text(stream, name, request.encoding) as text:
        reader = read_json if is_json(text.read(4096)) else read_delimited
        return reader(text, name, request)


def _read_zip(
    stream: BinaryIO, archive: zipfile.ZipFile, name: str, size: int, request: Request
) -> Table:
    check_unpacked(sum(member.file_size for member in archive.infolist()), size, name)
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX/" not in m]
    if "xl/workbook.xml" in members:
        return read_workbook(stream, archive, name, size, request)
    if "abc-control.json" in members:
        raise InputError(f"{name} is a model, not a log.")
    if members and all(member.endswith(".npy") for member in members):
        return read_named(load_npz(archive, name, size), Origin(name, file=True), request)
    refuse_unread_zip(members, name)
    if len(members) != 1:
        raise InputError(
            f"{name} is a zip file of {listed(members, 4)}. Unpack it and name the log or, if it "
            "is a spreadsheet, save it as xlsx or CSV."
        )
    with archive.open(members[0]) as inner:
        return _read_stream(cast(BinaryIO, inner), name, size, request, packed=True)


def _read_hdf5(stream: BinaryIO, name: str, size: int, request: Request) -> Table:
    loader = Loader(name, size)
    with loader.h5py.File(stream, "r") as file:
        if minari_data.episode_numbers(file):
            return minari_data.read_minari_hdf5(file, loader, Path(name).expanduser().parent)
        if is_d3rlpy(file):
            return read_d3rlpy(file, loader)
        wanted = transition_keys(list(file))
        groups = [key for key in file if key not in wanted.values()] if wanted else []
        arrays = {key: None if key in groups else loader.load(file, key) for key in file}
    if not wanted and any(isinstance(values, dict | tuple) for values in arrays.values()):
        raise InputError(
            f"{name} holds {listed(list(arrays))}. An HDF5 log needs the arrays 'observations' and "
            "'actions', as in D4RL, or one array per column."
        )
    if wanted and "timeouts" not in wanted and request.max_steps is None:
        request = replace(request, max_steps=d4rl_names.time_limit(name))
    return read_named(arrays, Origin(name, file=True), request)

"""A folder of Parquet files as one log, or as parts that each hold whole episodes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, parsing
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.arrow_table import table_of
from abc_control.corpus.readers.formats.columnar import load_columnar
from abc_control.corpus.readers.formats.minari_data import data_folder

_VERSIONED = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "an Apache Hudi",
    "metadata/*.metadata.json": "an Apache Iceberg",
}
_NOTES = re.compile(
    r"(.*[._-])?(metadata|meta|manifest|schema|readme|license|(dataset_)?infos?)"
    r"(\.(json|txt|xml))?|.*\.(md|ya?ml|toml|crc)|thumbs\.db|desktop\.ini",
    re.I,
)
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partition:
    """Some of a folder's rows.

    Attributes:
        name: The folder as the user named it.
        folder: Its absolute path.
        files: In the order of their rows. A level named ``key=value`` gives them a column.
        episodes: The column of ids and the ids to keep, as text; None keeps every row.
    """

    name: str
    folder: Path
    files: tuple[Path, ...]
    episodes: tuple[str, tuple[str, ...]] | None = None

    def read(self, request: Request) -> Table:
        tables = [self._load(file, request) for file in self.files]
        for file, table in zip(self.files, tables, strict=True):
            if odd := sorted({*table.column_names} ^ {*tables[0].column_names}):
                raise InputError(
                    f"only one of {self._shown(self.files[0])} and {self._shown(file)} has "
                    f"{listed(odd)}. A folder's files need the same columns."
                )
        try:
            whole = pa.concat_tables(tables, promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise InputError(f"the files in {self.name} differ in a type ({error}).") from None
        name = self._shown(self.files[0]) if len(self.files) == 1 else self.name
        return table_of(whole, Origin(name, file=True), request)

    def ids(self, column: str, file: Path) -> list[str] | None:
        """The distinct entries of one file's column; None if it has no such column, or gaps."""
        found = _ids(self._load(file, Request([column], (), others=False)), column)
        return None if found is None or found.null_count else found.unique().to_pylist()

    def split(self, column: str, ids: Sequence[list[str] | None]) -> list[Partition]:
        """Give each episode to the first file that has it, from the :meth:`ids` of every file."""
        if any(found is None for found in ids):
            return [self]
        homes: dict[str, list[int]] = {}
        for position, found in enumerate(ids):
            for episode in found or ():
                homes.setdefault(episode, []).append(position)
        parts = []
        for position, found in enumerate(ids):
            if own := tuple(episode for episode in found or () if homes[episode][0] == position):
                files = tuple(self.files[i] for i in sorted({i for e in own for i in homes[e]}))
                parts.append(replace(self, files=files, episodes=(column, own)))
        return parts or [self]

    def _load(self, file: Path, request: Request) -> pa.Table:
        name = self._shown(file)
        with (self.folder / file).open("rb") as stream, parsing(name, "Parquet"):
            if stream.read(4) != b"PAR1":
                raise InputError(f"{name} is not Parquet. Move it out of the folder.")
            table = load_columnar(stream, name, request)
        for key, is_key, text in (level.partition("=") for level in file.parent.parts):
            if is_key and unquote(key) not in table.column_names:
                cell = pa.scalar(None if text == _NULL else unquote(text), pa.string())
                table = table.append_column(unquote(key), pa.repeat(cell, len(table)))
        if self.episodes is None:
            return table
        column, wanted = self.episodes
        return table.filter(pc.is_in(_ids(table, column), pa.array(wanted)))

    def _shown(self, file: Path) -> str:
        return str(Path(self.name, file))


def parquet_folder(source: object) -> Partition | None:
    """All the rows of a folder that holds Parquet files; None for any other source.

    As in Spark and Arrow, names that start with a dot or an underscore are not data. Nor are notes.
    """
    if not (
        isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir()
    ):
        return None
    if data_folder(folder) is not None:  # Minari's, which has its own layout
        return None
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (path for path in paths if not any(map(_is_hidden, path.parts)))
    files = [path for path in shown if not _NOTES.fullmatch(path.name)]
    if not any(file.suffix.lower() in (".parquet", ".parq", ".pq") for file in files):
        return None
    for place, (mark, kind) in product((folder, *folder.resolve().parents), _VERSIONED.items()):
        if any(place.glob(mark)):
            raise InputError(
                f"{source} belongs to {kind} table, whose files also hold rows that were deleted "
                "or replaced. Export its present rows to Parquet, and give those."
            )
    return Partition(str(source), folder.absolute(), tuple(sorted(files, key=_natural_order)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _natural_order(file: Path) -> list[Any]:
    """part.2 comes before part.10."""
    pieces = re.split(r"([0-9]+)", file.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def _ids(table: Any, column: str) -> Any:
    matches = [at for at, key in enumerate(table.column_names) if name_key(key) == name_key(column)]
    if len(matches) != 1 or table.column(matches[0]).type.num_fields:
        return None
    return pc.utf8_trim_whitespace(table.column(matches[0]).cast("string"))

"""A prepared log: in memory, and on disk with a file beside it for its recipe and checksum."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write, check_destination, file_name, read_bytes
from abc_control.corpus.events.recipe import EPISODE, Recipe

if TYPE_CHECKING:
    import pandas as pd

_KIND = "abc-control prepared log"
_START = f'{{"kind": "{_KIND}"'.encode()
_FORMULA = re.compile(r'(^|[;,|\t"])(\s*)(?=[=+@-])')
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """A log made from events. ``Dataset.read`` and a controller's methods take it as it is.

    Attributes:
        log: One row for each step, and a last one for what was known at the episode's end.
        dropped: What was left out, and why.
    """

    log: pd.DataFrame
    dropped: list[str]
    _recipe: Recipe
    _inputs: list[Any]

    def __repr__(self) -> str:
        return f"Prepared({len(self.log)} rows, {self.log[EPISODE].nunique()} episodes)"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the log as CSV or Parquet, and its recipe beside it, with ".recipe" added.

        Raises:
            InputError: The path holds anything but an unchanged log from an earlier call.
        """
        log = check_path(path)
        if log.resolve() in (Path(source).expanduser().resolve() for source in self._inputs):
            raise InputError(f"{log} is one of the recipe's tables. Choose another name.")
        with atomic_write(companion(log)) as beside, atomic_write(log) as file:
            if log.suffix.lower() == ".parquet":
                self.log.to_parquet(file, index=False)
            else:
                _write_csv(self.log, file)
            file.flush()
            recipe = json.loads(self._recipe.stored())
            stored = {"kind": _KIND, "sha256": _digest(file.name), "recipe": recipe}
            beside.write(json.dumps(stored).encode() + b"\n")


def companion(log: Path) -> Path:
    return log.with_name(f"{log.name}.recipe")


def recipe_behind(source: object) -> tuple[Recipe, bool] | None:
    """If this is a prepared log: its recipe, and whether the log is still as it was written."""
    if isinstance(source, Prepared):
        return source._recipe, True
    if not isinstance(source, str | os.PathLike):
        return None
    log = Path(os.path.expanduser(source))
    if not (os.path.isfile(log) and os.path.isfile(companion(log))):
        return None
    content = read_bytes(str(companion(log)), 8 << 20)
    if not content.startswith(_START):
        return None
    try:
        stored = json.loads(content)
        return Recipe.from_stored(json.dumps(stored["recipe"])), stored["sha256"] == _digest(log)
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{companion(log)} is damaged ({error}). Remove it.") from None


def check_path(path: str | os.PathLike[str]) -> Path:
    log = Path(os.path.expanduser(file_name(path, "the log")))
    if log.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"the log's name must end in .csv or .parquet, unlike {log}.")
    beside = recipe_behind(log)
    check_destination(log, "a log as prepare left it", lambda _: bool(beside and beside[1]))
    check_destination(companion(log), "a log's recipe", lambda head: head.startswith(_START))
    return log


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    texts = frame.select_dtypes("category")
    frame = frame.copy(deep=False)
    for name, column in texts.items():
        frame[name] = column.cat.rename_categories(_inert)
    frame.rename(columns=_inert).to_csv(file, index=False, lineterminator="\n")


def _inert(text: Any) -> str:
    """A space of no width keeps a spreadsheet from computing text. The readers drop it again."""
    return text if _NEGATIVE.fullmatch(text) else _FORMULA.sub("\\1\\2\u200b", text)


def _digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Read a JSON Lines file, or a JSON array of objects."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.limits import MAX_LINE_CHARACTERS, check_width, lines_of
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.nested import flatten_record, uneven_lists
from abc_control.corpus.readers.cells.table import Request, Table
from abc_control.corpus.readers.formats.arrow_table import LINE, table_of, unread
from abc_control.corpus.readers.formats.rllib import rows_of
from abc_control.corpus.readers.formats.text_batches import joined_batches

_BLOCK_ROWS = 2000
_GAP = re.compile(r"[\s\x1a]*")
_COMMENT = re.compile(r"^[ \t]*(?:#|//|```)[^\r\n]*", re.M)


def is_json(sample: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', _COMMENT.sub("", sample)))


def read_json(text: TextIO, name: str, request: Request) -> Table:
    """Read one object per row. A key that a row lacks is an empty cell."""
    selected = cache(lambda key: request.select([key]))
    keys: dict[str, None] = {}

    def batches() -> Iterator[pa.Table]:
        rows = _rows(text, name, cache(request.needs))
        while block := list(islice(rows, _BLOCK_ROWS)):
            keys.update({key: None for _, row in block for key in row})
            check_width(len(keys), name)
            wanted = filter(selected, keys)
            columns = {key: [row.get(key, "") for _, row in block] for key in wanted}
            yield pa.table(columns | {LINE: [line for line, _ in block]})

    cells = joined_batches(batches, lambda key: selected(key)[0], ".")
    columns = {key: cells[key] if selected(key) else unread(len(cells)) for key in keys}
    table = table_of(pa.table(columns | {LINE: cells[LINE]}), Origin(name), request)
    text.seek(0)
    if comments := [line for line, written in enumerate(text, 1) if _COMMENT.match(written)]:
        warn(f"{name}: skipped {counted(len(comments), 'comment')}, first on line {comments[0]}.")
    alike: dict[str, Column] = {}
    for column in table.columns.values():
        other = alike.setdefault(name_key(column.name), column)
        if other is not column and (other.empty | column.empty).all():
            raise InputError(
                f"{name}: some rows have the key {other.name!r} and others {column.name!r}. "
                "Spell them alike if they are one column, or else name them apart."
            )
    return table


def _rows(
    text: TextIO, name: str, needs: Callable[[str], bool]
) -> Iterator[tuple[int, dict[str, str]]]:
    lengths: dict[str, tuple[int, int]] = {}
    for line, record in _objects(text, name):
        if not all(type(value) is str for value in record.values()):
            for key, value in record.items():
                if isinstance(value, list | dict) and not needs(key):
                    record[key] = None
                elif isinstance(value, list) and value:
                    length, first = lengths.setdefault(key, (len(value), line))
                    if length != len(value):
                        place = f"{name}, line {line}, column {quoted(key)}"
                        raise uneven_lists(place, len(value), f"{length} on line {first}")
            try:
                cells = [(k, "" if v is None else str(v)) for k, v in flatten_record(record)]
                record = _once_each(cells)
            except InputError as error:
                raise InputError(f"{name}, line {line}: {error}") from None
        yield line, record


def _objects(text: TextIO, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, record in _records(text, name):
        if not isinstance(record, dict):
            raise InputError(f"{name}, line {line}: each row must be an object, in braces.")
        yield from ((line, row) for row in rows_of(record, f"{name}, line {line}"))


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {quoted(twice)} appears twice. Rename or remove one.")
    return record


def _records(text: TextIO, name: str) -> Iterator[tuple[int, Any]]:
    # Numbers stay as written, so that they are read by the same rules as in any other file.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_once_each
    )
    text.seek(0)
    heads = iter(partial(text.readline, 4096), "")
    first = next((line for line in heads if _COMMENT.sub("", line).strip()), "").strip()
    text.seek(0)
    line, spread = 0, first.startswith("[") or first == "{"
    try:
        if spread:
            for line, record in _spread_out(_COMMENT.sub("", text.read()), decoder):
                yield line, record
            return
        for line, written in enumerate(lines_of(text, name), 1):
            if written.strip(" \t\r\n\x1a") and not _COMMENT.match(written):
                yield line, decoder.decode(written.rstrip("\r\n").lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno if spread else line}, character {error.colno}: this is "
            f"not valid JSON ({error.msg}). Write one whole object per line."
        ) from None
    except (InputError, RecursionError) as error:
        if str(error).startswith(name):
            raise
        problem = error if isinstance(error, InputError) else "values are nested too deeply."
        raise InputError(f"{name}, line {max(line, 1)}: {problem}") from None


def _spread_out(whole: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Yield the objects of an array, or indented objects that follow one another."""

    def skip(position: int) -> int:
        gap = _GAP.match(whole, position)
        return gap.end() if gap else position

    position, line, counted_to, checked = skip(0), 1, 0, 0
    if listed := whole[position] == "[":
        position = skip(position + 1)
    while whole[position : position + 1] != ("]" if listed else ""):
        line, counted_to = line + whole.count("\n", counted_to, position), position
        if position + MAX_LINE_CHARACTERS < len(whole) and position >= checked:
            checked = whole.rfind("{", position + 1, position + MAX_LINE_CHARACTERS)
            if checked < 0:
                raise InputError(f"an object is over {MAX_LINE_CHARACTERS:,} characters long.")
        record, position = decoder.raw_decode(whole, position)
        yield line, record
        position = skip(position)
        if listed and whole.startswith(",", position):
            position = skip(position + 1)
    if whole[skip(position + 1) :]:
        raise json.JSONDecodeError("Extra data", whole, skip(position + 1))

"""Read folders of small files that hold columns of numbers."""

import re
from os import PathLike
from pathlib import Path

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted
from abc_control.corpus.readers.formats.encoding import open_text
from abc_control.solvers.arrays import Floats, Ints

_LARGEST = 64 << 20
_NOT_DATA = re.compile(r"\..*|(readme|licen[cs]e|copying)(\..*)?|thumbs\.db|desktop\.ini", re.I)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_FIGURE = re.compile(r"[-+.]?\d|#|(nan|inf|n/?a)$", re.I)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's error
_DECIMAL = re.compile(r"\d+,\d+")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")


def files_in(folder: str | PathLike[str]) -> list[Path]:
    """A folder's files by name, without hidden ones, licences and READMEs; or one given file."""
    path = Path(folder).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"there is no folder {path.absolute()}.")
    files = sorted(p for p in path.iterdir() if p.is_file() and not _NOT_DATA.fullmatch(p.name))
    if not files:
        raise InputError(f"the folder {path} holds no files. Name the one that has them directly.")
    return files


def read_columns(path: Path, meanings: tuple[str, ...]) -> tuple[Floats, Ints]:
    """Read numbers that are not negative. Titles may stand above them, and comments after a #.

    Returns:
        (n_rows, len(meanings)) numbers, and (n_rows,) their lines.
    """
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is larger than the limit of {_LARGEST >> 20} MB.")
    with path.open("rb") as stream, open_text(stream, str(path)) as decoded:
        text = decoded.read()
    wanted = f"{counted(len(meanings), 'number')}: {' and '.join(meanings)}"
    contents, lines = text.splitlines(), []
    rows: list[list[str]] = []
    table = [_cells(content, len(meanings)) for content in contents]
    # 1,234 could be either kind of comma, but 1,5 anywhere in the file settles it.
    if any(_DECIMAL.fullmatch(c) and not _GROUPED.fullmatch(c) for cells in table for c in cells):
        table = [[cell.replace(",", ".") for cell in cells] for cells in table]
    for line, (content, cells) in enumerate(zip(contents, table, strict=True), 1):
        numeric = [_NUMBER.fullmatch(cell) for cell in cells]
        shaped = len(cells) == len(meanings)
        if not cells or not (rows or _FIGURE.match(cells[0]) or (shaped and any(numeric))):
            continue
        if not (shaped and all(numeric)):
            advice = "" if rows else " If it is a title, start it with #."
            if any(map(_GROUPED.match, cells)):
                advice = " Write a decimal point, and no mark between thousands."
            raise InputError(f"{path}, line {line}: {quoted(content)} should be {wanted}.{advice}")
        rows.append(cells)
        lines.append(line)
    if not rows:
        raise InputError(f"{path} holds no numbers. Each line should be {wanted}.")
    numbers = np.array(rows, float)
    if (bad := ~((numbers >= 0) & (numbers < 1e15))).any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"{path}, line {lines[row]}: {meanings[column]} cannot be {rows[row][column]}."
        )
    return numbers, np.array(lines)


def _cells(line: str, n_wanted: int) -> list[str]:
    line = _COMMENT.sub("", line).replace('"', " ").strip(" \t\xa0,;|\x1a\ufeff")
    cells = re.split(r"\s*[;|]\s*|\s+", line) if line else []
    if "," not in line:
        return cells
    if len(cells) == n_wanted and not any(cell[:1] == "," or cell[-1:] == "," for cell in cells):
        return cells  # another mark parts them, so the commas are within numbers
    return re.split(r"\s*,\s*", line)

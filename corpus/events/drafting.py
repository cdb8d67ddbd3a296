"""Write a first recipe for tables whose shapes were guessed."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write, check_destination
from abc_control.corpus.events.column_guesses import Shape
from abc_control.corpus.events.recipe import EPISODE, TERMINAL, TIME
from abc_control.corpus.events.tables import repeats
from abc_control.corpus.readers.cells.names import name_key, vocabulary, words
from abc_control.corpus.readers.cells.times import any_time_keys, dated, holds_times
from abc_control.corpus.readers.roles.clocks import gaps_of

_MOST_ITEMS, _SAMPLE_ROWS = 40, 20_000
_STEPS = {"1 s": 1, "10 s": 10, "1 min": 60, "5 min": 300, "15 min": 900, "1 h": 3600}
_STEPS |= {"4 h": 14_400, "1 d": 86_400, "7 d": 604_800}
_AT_THE_START = vocabulary("age sex gender height weight")
_AT_THE_END = vocabulary("outcome survived alive died death dead mortality expire success yield")


def draft(shapes: list[Shape], out: str | None) -> str:
    """The TOML text. Its paths start from the folder of ``out``, or from the present one."""
    home, tables, taken = Path(out or "").expanduser().parent, list[str](), {"at"}
    sections: dict[str, list[str]] = {"observations": [], "actions": [], "outcomes": []}
    names, outcomes = set(map(name_key, (EPISODE, TIME, TERMINAL))), []
    for shape in shapes:
        table = _fresh(Path(shape.path).name.split(".")[0], taken)
        keys: dict[str, object] = {
            "file": Path(os.path.relpath(os.path.expanduser(shape.path), home)).as_posix(),
            "sheet": shape.options.sheet,
            "encoding": shape.options.encoding,
        }
        for key, columns in shape.keys.items():
            keys[key] = [column.name for column in columns] if columns[1:] else columns[0].name
        tables += [
            "",
            f"[tables.{_key(table)}]",
            *(f"{k} = {_toml(v)}" for k, v in keys.items() if v),
        ]
        for column in shape.unused_times:
            use = "If it says when a result was first seen, give it as known."
            tables.append(f"# {_toml(column.name)} holds times too, and is not used. {use}")
        items = _items(shape)
        for item in items[:_MOST_ITEMS]:
            name = _fresh(item, names)
            names.add(name_key(f"{name}_since"))
            entry = f"{_key(name)} = {{ table = {_toml(table)}, item = {_toml(item)} }}"
            if "start" in shape.keys:
                sections["actions"].append(entry)
            elif "time" in shape.keys or _AT_THE_START.issuperset(words(item)[:1] or [""]):
                sections["observations"].append(entry)
            elif _AT_THE_END.intersection(words(item)):
                sections["outcomes"].append(f"# {entry}")
                outcomes.append(name)
            else:
                sections["observations"].append(f"# {entry}  # only if known from the start")
        if items[_MOST_ITEMS:]:
            sections["observations"].append(
                f"# {table} has {len(items) - _MOST_ITEMS:,} more items"
            )
    if not sections["actions"]:
        sections["actions"] = [
            '# Move each action here. Add empty = "none given" for a dose, or "as before" for a',
            "# setting, to say what a step without an event means.",
        ]
    lines = [
        "# A draft from abc-control inspect. Every line is a guess.",
        f"step = {_step(shapes)}",
        "# With neither of these, the controller imitates the log:",
        '# reward = "an expression over the items below"',
        f'# outcome = "{next(iter(outcomes), "an expression over the items under [outcomes]")}"',
        *tables,
    ]
    for role, entries in sections.items():
        lines += ["", f"[{role}]", *entries]
    return "\n".join([*lines, ""])


def save(text: str, out: str) -> None:
    path = Path(out).expanduser()
    if path.suffix.lower() != ".toml":
        raise InputError(f"a recipe's name must end in .toml, unlike {out}.")
    check_destination(path, "this same draft", lambda head: head == text.encode(), len(text) * 4)
    with atomic_write(path) as file:
        file.write(text.encode())


def _items(shape: Shape) -> list[str]:
    """A table's items, the commonest first."""
    if "item" not in shape.keys:
        return [column.name for column in shape.others]
    column = shape.keys["item"][0].as_text()
    counts, spelled = Counter[str](), dict[str, str]()
    for text, count, blank in zip(column.texts or (), column.counts, column.blank, strict=True):
        if not blank:
            counts[spelled.setdefault(text.casefold(), text)] += count
    return sorted(counts, key=lambda text: (-counts[text], text))


def _step(shapes: list[Shape]) -> str:
    """A round length, up to the shortest of the tables' usual times between an item's events."""
    gaps, dates = [], True
    for shape in shapes:
        if columns := shape.keys.get("time", shape.keys.get("start")):
            rows = np.flatnonzero(~columns[0].empty)[:_SAMPLE_ROWS]
            parts = [column.taken(rows).as_text() for column in columns]
            column = dated(*parts) if parts[1:] else parts[0]
            keys, dates = any_time_keys(column), holds_times(column)
            groups = [c.cells[rows] for key in ("episode", "item") for c in shape.keys.get(key, ())]
            order = np.lexsort((keys, *groups))
            found = gaps_of(keys[order])
            found = found[repeats(0 * order, *(group[order] for group in groups))[1:]]
            gaps += [np.median(found[found > 0])] if (found > 0).any() else []
    usual = min(gaps, default=3600 if dates else 1)
    if not dates:
        return f"{usual:.2g}"
    return _toml(
        max((n for n in _STEPS if _STEPS[n] <= 1.5 * usual), key=_STEPS.__getitem__, default="1 s")
    )


def _fresh(text: str, taken: set[str]) -> str:
    """A name that an expression can use too, and that is not yet taken."""
    stem = re.sub(r"[\W_]+", "_", text.casefold()).strip("_")[:40]
    name = stem = stem if stem[:1].isalpha() else f"item_{stem}".rstrip("_")
    for number in range(2, len(taken) + 3):
        if name_key(name) in taken or name_key(f"{name}_since") in taken:
            name = f"{stem}_{number}"
    taken.add(name_key(name))
    return name


def _key(name: str) -> str:
    return name if name.isascii() else _toml(name)


def _toml(value: object) -> str:
    """JSON's strings are TOML's, once what cannot be printed is escaped too."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)

"""A recipe: which tables hold the events, and which of their items become which columns."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path, PureWindowsPath
from typing import Any

from abc_control.common.errors import InputError
from abc_control.common.files import file_name
from abc_control.common.messages import listed, quoted
from abc_control.corpus.readers.cells.expressions import column_names
from abc_control.corpus.readers.cells.names import as_names, name_key
from abc_control.corpus.readers.cells.table import Request
from abc_control.corpus.readers.formats.settings import read_toml
from abc_control.corpus.readers.roles.options import Columns
from abc_control.corpus.readers.roles.rewards import check_weights, names_in

EPISODE, TIME, TERMINAL = "episode", "step_start", "terminal"
NONE_GIVEN, AS_BEFORE, UNKNOWN = "none given", "as before", "unknown"
SECOND = 1_000_000
"""Times are whole microseconds or, if they have no unit, millionths."""
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
NEVER = 2**62
TIME_KEYS = "time", "known", "start", "stop", "begins", "ends"
ROLES = "observations", "actions", "outcomes"

_UNITS = {
    name: size
    for names, size in {
        "ns": 1e-3,
        "us": 1,
        "ms": 1000,
        "s sec second": SECOND,
        "min minute": 60 * SECOND,
        "h hr hour": HOUR,
        "d day": DAY,
        "w week": 7 * DAY,
    }.items()
    for name in names.split()
}
_MOST_ITEMS = 2000
_TEXT, _FLAG, _LIST = (str, "text in quotes"), (bool, "true or false"), (list, "a list")
_SECTION, _NAMES = (Mapping, "a table of keys"), (str | int | list, "a name, or a list of names")
_SPAN = (str | int | float, 'a length of time, such as "30 min"')
_TOP: dict[str, Any] = {
    **dict.fromkeys(("step", "max_gap"), _SPAN),
    **dict.fromkeys(("unit", "outcome"), _TEXT),
    "reward": (str | Mapping, "an expression, or weights by name"),
    "ties": ["action first", "observation first"],
    "action_type": ["discrete", "continuous"],
    "missing": _LIST,
    "summer_time": _FLAG,
    **dict.fromkeys(("tables", *ROLES), _SECTION),
}
_TABLE: dict[str, Any] = {
    **dict.fromkeys(("file", "sheet", "encoding", "episode", "item", "value"), _TEXT),
    **dict.fromkeys(("units", "where"), _TEXT),
    **dict.fromkeys(TIME_KEYS, _NAMES),
    "others": _NAMES,
    "day_first": _FLAG,
    "stop_day": ["included", "excluded"],
}
_ITEM: dict[str, Any] = {
    "table": _TEXT,
    "item": _NAMES,
    "take": ["last", "mean", "sum"],
    "empty": [NONE_GIVEN, UNKNOWN],
    "overlap": ["add", "replace"],
    "values": _SECTION,
    "labels": _FLAG,
}
_BY_ROLE: dict[str, dict[str, Any]] = {
    "observations": dict.fromkeys(("max_age", "window", "frozen"), _SPAN) | {"since": _FLAG},
    "actions": {"empty": [NONE_GIVEN, AS_BEFORE, UNKNOWN]},
    "outcomes": {},
}


@dataclass(frozen=True)
class Layout:
    """One raw table. ``times`` gives, by key, a column or a date's and a clock's."""

    name: str
    times: dict[str, list[str]]
    others: list[str]
    file: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    day_first: bool | None = None
    episode: str | None = None
    item: str | None = None
    value: str | None = None
    units: str | None = None
    where: str | None = None
    stop_day: str | None = None

    @property
    def kind(self) -> str:
        if "time" in self.times:
            return "events"
        return "intervals" if "start" in self.times else "facts"

    def file_in(self, folder: str | os.PathLike[str]) -> Path:
        """The file with the name in the recipe, or else with the table's name and any ending."""
        paths = sorted(Path(folder).expanduser().iterdir())
        same = [path for path in paths if path.name == base_name(self.file)]
        found = same or [path for path in paths if path.name.split(".")[0] == self.name]
        if len(found) != 1:
            wanted = base_name(self.file or f"{self.name}.csv")
            raise InputError(f"{folder} must hold one file for the table {self.name!r}: {wanted}.")
        return found[0]


@dataclass(frozen=True)
class Item:
    """One column of the log. ``take`` is None where the type of its values decides.

    Attributes:
        kind: That of its table.
        item: Its names in the table's item column, or else the column that holds it.
        window: In steps.
        whole: Whether it is an outcome of the episode, not of a step.
    """

    name: str
    role: str
    kind: str
    table: str
    item: list[str]
    empty: str
    take: str | None = None
    overlap: str | None = None
    values: Mapping[str, Any] | None = None
    labels: bool | None = None
    max_age: int = NEVER
    frozen: int = NEVER
    window: int = 1
    since: bool = False
    whole: bool = False

    @property
    def title(self) -> str:
        return f"[{self.role}] {quoted(self.name)}"

    @property
    def columns(self) -> list[str]:
        return [self.name, f"{self.name}_since"] if self.since else [self.name]


class Recipe:
    """A checked recipe. Messages call it ``name``, and its files are relative to ``folder``.

    Attributes:
        unasked: By table, digests of the other items that training met; None if that is not known.
        units: By item, the unit that training met.
    """

    def __init__(self, written: Mapping[str, Any], name: str, folder: Path | None = None) -> None:
        self.name, self.folder = name, folder
        self.unasked: dict[str, list[str]] | None = None
        self.units: dict[str, str] = {}
        try:
            self._read(_checked(written, _TOP, "the recipe"))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    @classmethod
    def of(cls, source: str | os.PathLike[str] | Mapping[str, Any]) -> Recipe:
        """Read a TOML file, or take the same keys from a dictionary."""
        if isinstance(source, Mapping):
            return cls(source, "the recipe", Path())
        name = file_name(source, "a recipe that is no dictionary")
        return cls(read_toml(name), name, Path(name).expanduser().parent)

    @classmethod
    def from_stored(cls, text: str) -> Recipe:
        try:
            written = json.loads(text)
            met = written.pop("met", {})
            recipe = cls(written, "the stored recipe")
            recipe.unasked, recipe.units = met.get("unasked"), dict(met.get("units") or {})
        except (json.JSONDecodeError, TypeError, AttributeError, RecursionError):
            raise InputError("the stored recipe is damaged. Prepare or fit again.") from None
        return recipe

    def stored(self) -> str:
        """The recipe as JSON. Of its paths, only the files' own names stay."""
        tables = {
            name: {key: base_name(v) if key == "file" else v for key, v in keys.items()}
            for name, keys in self.written["tables"].items()
        }
        met = {"unasked": self.unasked, "units": self.units}
        return json.dumps(self.written | {"tables": tables, "met": met}, default=_plain)

    def with_role(self, role: str) -> list[Item]:
        return [item for item in self.items if item.role == role]

    def tables_for(self, items: list[Item]) -> list[tuple[Layout, list[Item]]]:
        """The tables that these items need, each with its own."""
        pairs = [
            (t, [item for item in items if item.table == t.name]) for t in self.tables.values()
        ]
        return [(t, own) for t, own in pairs if own or {"begins", "ends"} & t.times.keys()]

    def measures(self, item: Item) -> bool:
        """Whether its events are measurements, which may precede an action at the same time."""

        def sources(item: Item) -> set[tuple[str, str]]:
            file = self.tables[item.table].file
            return {(file or item.table, name_key(name)) for name in item.item}

        acts = any(sources(item) & sources(other) for other in self.with_role("actions"))
        return item.kind == "events" and not acts

    def options(self) -> dict[str, Any]:
        """The arguments with which ``Dataset.read`` takes the prepared log."""
        seen, actions = self.with_role("observations"), self.with_role("actions")
        ends = any("ends" in table.times for table in self.tables.values())
        return {
            "episode": EPISODE,
            "time": TIME,
            "terminal": TERMINAL if ends else None,
            "features": [name for item in seen for name in item.columns],
            "categorical": [item.name for item in seen if item.labels],
            "action": [item.name for item in actions] if actions[1:] else actions[0].name,
            "reward": self.written.get("reward"),
            "outcome": self.written.get("outcome"),
            "empty": {item.name: UNKNOWN for item in self.items if item.role != "observations"},
            "missing": [],
            "lagged": [],
            "max_gap": 1.5 * self.step / (self.unit or SECOND),
        }

    def refuse_other(self, other: Recipe) -> None:
        """Stop unless the other makes the same steps as this, which is a model's."""
        ours, theirs = self._meaning(), other._meaning()
        odd = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
        names = {item.title: set(item.item) for item in self.items}
        odd += [
            one.title for one in other.items if names.get(one.title, set()).isdisjoint(one.item)
        ]
        odd += [
            f"the unit of {n}" for n, unit in other.units.items() if self.units.get(n, unit) != unit
        ]
        if odd:
            raise InputError(
                f"{other.name} differs from the model's recipe in "
                f"{', '.join([*dict.fromkeys(odd)][:8])}. Give the model the raw tables, or a "
                "recipe that differs only in its files, its others and further names of its items."
            )

    def _meaning(self) -> dict[str, Any]:
        free: dict[str, Any] = dict.fromkeys(("file", "sheet", "encoding", "day_first", "others"))
        found = {f"[tables.{name}]": replace(table, **free) for name, table in self.tables.items()}
        items = {item.title: replace(item, item=[]) for item in self.items}
        rest = {key: getattr(self, key) for key in ("step", "max_gap", "unit", "ties", "missing")}
        return rest | found | items

    def _read(self, top: dict[str, Any]) -> None:
        self.written = top
        for key, need in (
            ("step", 'step = "1 h"'),
            ("tables", "a section [tables.NAME] for each file"),
            ("actions", "an item under [actions]"),
        ):
            if key not in top or top[key] == {}:
                raise InputError(f"the recipe has no {key}. Add {need}.")
        self.has_units = isinstance(top["step"], str)
        self.hour = HOUR if self.has_units else SECOND  # the unit of ages and of rates
        self.step = self._span(top["step"], "step")
        self.max_gap = self._span(top["max_gap"], "max_gap") if "max_gap" in top else None
        self.unit: float | None = _unit(top["unit"]) if "unit" in top else None
        if "unit" in top and not (self.unit and self.has_units):
            raise InputError('unit needs a step such as "1 h", and is one of ms, s, min, h or d.')
        if self.step == NEVER:
            raise InputError("step must be finite.")
        self.ties, self.missing = top.get("ties"), top.get("missing")
        self.summer_time = top.get("summer_time", True)
        self.tables = {name: _layout(name, keys) for name, keys in top["tables"].items()}
        if isinstance(top.get("reward"), Mapping):
            check_weights(top["reward"])
        self._paid = {
            key: {name_key(name) for text in as_names(top.get(key)) for name in names_in(text)}
            for key in ("reward", "outcome")
        }
        entries = [(role, *entry) for role in ROLES for entry in top.get(role, {}).items()]
        if len(entries) > _MOST_ITEMS:
            raise InputError(f"it has {len(entries):,} items; the limit is {_MOST_ITEMS:,}.")
        self.items = [self._item(*entry) for entry in entries]
        self._check_together()

    def _span(self, given: Any, key: str) -> int:
        if given in (inf, "inf"):
            return NEVER
        size: float | None = None
        if not isinstance(given, str):
            size = None if self.has_units else given * SECOND
        elif self.has_units and (match := re.fullmatch(r"\s*(\d*\.?\d+)(\D+)", given)):
            size = float(match[1]) * (_unit(match[2]) or 0)
        if size is None or not 1 <= size < NEVER / 16:
            raise InputError(
                f'{key} is {quoted(given)}. Give a length above 0, such as "30 s", "15 min", "4 h" '
                'or "2 d". If the times are plain numbers, give every length as a plain number.'
            )
        return round(size)

    def _item(self, role: str, name: str, given: Any) -> Item:
        title = f"[{role}] {quoted(name)}"
        if not isinstance(given, Mapping) and name in _TOP:
            raise InputError(f"{name} stands under [{role}]. Move it above the first section.")
        keys = _checked(given, _ITEM | _BY_ROLE[role], title)
        table = keys.setdefault("table", next(iter(self.tables)) if len(self.tables) == 1 else None)
        if table not in self.tables:
            raise InputError(f"{title} needs a table that is one of {listed(list(self.tables))}.")
        kind, take = self.tables[table].kind, keys.get("take")
        keys["item"] = as_names(keys.get("item", name))
        if not keys["item"] or (keys["item"][1:] and not self.tables[table].item):
            raise InputError(f"{title} needs one item, as its table has no item column.")
        unused = {
            "facts": ("take", "overlap", "max_age", "window", "frozen", "since"),
            "intervals": ("max_age", "frozen", "since"),
            "events": (),
        }[kind] + (("max_age",) if take in ("mean", "sum") else ("window",))
        if odd := [key for key in unused if key in keys]:
            raise InputError(f"{title}: {odd[0]} does not apply to the {take or 'last'} of {kind}.")
        if role == "actions" and kind == "facts":
            raise InputError(f"{title} needs a time, but [tables.{table}] names none.")
        if role == "actions" and kind == "events" and "empty" not in keys:
            raise InputError(
                f'{title}: say what a step without an event means: empty = "{NONE_GIVEN}", as for '
                f'a dose, or empty = "{AS_BEFORE}", as for a setting.'
            )
        keys.setdefault("empty", NONE_GIVEN if kind == "intervals" or take == "sum" else UNKNOWN)
        if keys["empty"] == AS_BEFORE and (kind == "intervals" or take == "sum"):
            raise InputError(f'{title}: sums and intervals cannot be "{AS_BEFORE}".')
        for key in {"max_age", "frozen", "window"} & keys.keys():
            keys[key] = self._span(keys[key], f"{key} of {title}")
        if "window" in keys:
            keys["window"], rest = divmod(keys["window"], self.step)
            if rest or keys["window"] > 10_000:
                raise InputError(f"{title}: window must be 1 to 10,000 whole steps.")
        if not all(isinstance(v, str | int | float) for v in keys.get("values", {}).values()):
            raise InputError(f'{title}: values must look like {{ "<0.1" = 0.05 }}.')
        keys.setdefault("since", role == "observations" and kind == "events" and take != "sum")
        whole = role == "outcomes" and name_key(name) in self._paid["outcome"]
        if whole and kind == "intervals":
            raise InputError(f"{title}: intervals give no outcome of an episode. Use reward.")
        if whole and kind == "events" and name_key(name) in self._paid["reward"]:
            raise InputError(f"{title} is in both reward and outcome. List it under two names.")
        return Item(name, role, kind, whole=whole, **keys)

    def _check_together(self) -> None:
        names = [EPISODE, TIME, TERMINAL, *(name for item in self.items for name in item.columns)]
        taken: set[str] = set()
        for name in names:
            if name_key(name) in taken or not name_key(name):
                raise InputError(
                    f"{quoted(name)} cannot name another column of the log. Choose a new name, "
                    "and give the old one as its item."
                )
            taken.add(name_key(name))
        for key, read in self._paid.items():
            for text in as_names(self.written.get(key)):
                wanted = [] if name_key(text) in taken else names_in(text)[1:] or [text]
                if odd := [name for name in wanted if name_key(name) not in taken & read]:
                    raise InputError(f"{key} reads {quoted(odd[0])}, which is none of the items.")
        tables, outcomes = self.tables.values(), self.with_role("outcomes")
        if outcomes and not any(self._paid.values()):
            raise InputError(
                "[outcomes] earn nothing until reward or outcome, at the top, reads one."
            )
        final = [(i.table, name_key(i.item[0])) for i in outcomes if i.whole]
        for item in self.with_role("observations"):
            if item.kind == "facts" and (item.table, name_key(item.item[0])) in final:
                raise InputError(f"{item.title} is the outcome, which no step can have known.")
        if len({table.episode is None for table in tables}) > 1:
            raise InputError("give episode in every table, or in none if all is one episode.")
        for key in ("begins", "ends"):
            if sum(key in table.times for table in tables) > 1:
                raise InputError(f"only one table can give {key}.")


def base_name(path: object) -> str:
    return PureWindowsPath(str(path)).name


def is_recipe(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(".toml")


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else str(value)


def _unit(text: str) -> float | None:
    word = text.strip().lower()
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))


def _layout(name: str, given: Any) -> Layout:
    title = f"[tables.{name}]"
    keys = _checked(given, _TABLE, title)
    times = {key: as_names(keys.pop(key)) for key in TIME_KEYS if key in keys}
    forms = [{"time"}, {"time", "known"}, {"start", "stop"}]
    if not (set(times) in forms or set(times) <= {"begins", "ends"}):
        raise InputError(
            f"{title} has {' and '.join(times)}. Events have time and perhaps known, intervals "
            "have start and stop, and a table with a row for each episode may have begins and ends."
        )
    if not all(1 <= len(columns) <= 2 for columns in times.values()):
        raise InputError(f"{title}: a time is one column, or [date, clock].")
    if "item" not in keys and (odd := {"value", "units", "others"} & keys.keys()):
        raise InputError(f"{title} has {odd.pop()} but no item. Without both, columns are items.")
    if name == "at":
        raise InputError(f'{title} needs another name, as "at" gives the time of a decision.')
    Columns(encoding=keys.get("encoding")).request()
    others = as_names(keys.pop("others", None))
    return Layout(name, times, others, **keys)


def _checked(given: Any, allowed: dict[str, Any], title: str) -> dict[str, Any]:
    """Return a copy of a section, once its keys are known and its values of the right type."""
    if not isinstance(given, Mapping):
        raise InputError(f'{title} is {quoted(given)}, but needs keys, as in {{ table = "labs" }}.')
    found = dict(given)
    for key, value in given.items():
        if key not in allowed:
            close = difflib.get_close_matches(str(key).lower(), list(allowed), n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(allowed)}."
            hint = f"Put {key} above the first section." if key in _TOP else hint
            raise InputError(f"{title} has the unknown key {quoted(key)}. {hint}")
        if isinstance(rule := allowed[key], list):
            found[key] = name_key(str(value))
            fits, need = found[key] in rule, " or ".join(map(json.dumps, rule))
        else:
            found[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
            fits = isinstance(found[key], rule[0]) and isinstance(value, bool) == (rule is _FLAG)
            need = rule[1]
        if not fits:
            raise InputError(f"{key} in {title} is {quoted(value)}, but must be {need}.")
    return found


def request(layout: Layout, items: list[Item]) -> Request:
    spelled = [layout.episode, layout.item, layout.units]
    as_text = [*filter(None, spelled), *(name for pair in layout.times.values() for name in pair)]
    values = [layout.value] if layout.item else [item.item[0] for item in items]
    named = [*as_text, *filter(None, values), *(column_names(layout.where) if layout.where else ())]
    as_text += [item.item[0] for item in items if item.labels and not layout.item]
    return Request(named, as_text, others=False, encoding=layout.encoding, sheet=layout.sheet)

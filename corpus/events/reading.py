"""Hand prepared steps to the readers of logs: for training, and for a model that has a recipe."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, listed, warn
from abc_control.corpus.events.prepared import Prepared, companion, recipe_behind
from abc_control.corpus.events.recipe import (
    EPISODE,
    TERMINAL,
    TIME,
    UNKNOWN,
    Item,
    Recipe,
    is_recipe,
    request,
)
from abc_control.corpus.log import ActionType, Log
from abc_control.corpus.readers import later_logs
from abc_control.corpus.readers.cells.column import Origin
from abc_control.corpus.readers.cells.names import as_names, name_key
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.formats.sources import read_table
from abc_control.corpus.readers.roles.options import Columns
from abc_control.corpus.readers.training import interpret
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Ints


class Steps(NamedTuple):
    """A prepared log with its roles, and the stored recipe if that still describes it."""

    table: Table
    columns: Columns
    action_type: ActionType | None
    recipe: str | None


def read_training(source: Any, columns: Columns, action_type: ActionType | None) -> Log:
    if (steps := prepared_steps(source, columns, action_type)) is None:
        return interpret(read_table(source, columns.request()), columns, action_type).data
    data = interpret(steps.table, steps.columns, steps.action_type).data
    return replace(data, schema=replace(data.schema, recipe=steps.recipe))


def prepared_steps(source: Any, given: Columns, action_type: ActionType | None) -> Steps | None:
    """Read a recipe, or what was prepared from one. Options that are given replace its own."""
    given.request()
    if is_recipe(source):
        if odd := [key for key in ("missing", "encoding", "sheet") if getattr(given, key)]:
            raise InputError(f"give {odd[0]} in {source}, and not as an option.")
        source = _prepared(Recipe.of(source))
    if (behind := recipe_behind(source)) is None:
        return None
    recipe, unchanged = behind
    if not unchanged:
        warn(
            f"{source} has changed since it was prepared. Its columns keep their roles, but a "
            f"model of it will not read raw events. If it is another log, remove "
            f"{companion(Path(source))}."
        )
    columns = _with_roles(given, recipe)
    table = read_table(source.log if isinstance(source, Prepared) else source, columns.request())
    if isinstance(source, Prepared):
        origin = Origin(recipe.name, file=is_recipe(recipe.name))
        named = {at: replace(column, origin=origin) for at, column in table.columns.items()}
        table = replace(table, origin=origin, columns=named)
    action_type = action_type or recipe.written.get("action_type")
    return Steps(table, columns, action_type, recipe.stored() if unchanged else None)


def _with_roles(given: Columns, recipe: Recipe) -> Columns:
    stated = {f.name: v for f in fields(given) if (v := getattr(given, f.name)) is not f.default}
    columns = Columns(**recipe.options() | stated)
    kept = set(map(name_key, columns.given("features"))) - set(map(name_key, given.given("ignore")))
    labelled = [name for name in recipe.options()["categorical"] if name_key(name) in kept]
    empty = recipe.options()["empty"] | dict(given.empty or {})
    read = columns.request()
    empty = {name: meaning for name, meaning in empty.items() if read.select([name])}
    return replace(columns, categorical=[*labelled, *as_names(given.categorical)], empty=empty)


def _prepared(recipe: Recipe, tables: Any = None, items: list[Item] | None = None) -> Prepared:
    """Prepare, and warn of what is left out."""
    from abc_control.corpus.events.preparing import steps_of  # which loads pandas

    prepared = steps_of(recipe, tables, items)
    for line in prepared.dropped:
        warn(f"{recipe.name}: left out {line}.")
    return prepared


def read_further(
    source: Any, schema: Schema, names: Sequence[str], rewards: bool = False
) -> tuple[Log, Table, Ints]:
    """As ``later_logs.read_further``, but a model with a recipe takes raw events too."""
    if schema.recipe is None:
        source = _prepared(Recipe.of(source)) if is_recipe(source) else source
    elif behind := recipe_behind(source):
        _refuse_other_events(Recipe.from_stored(schema.recipe), behind[0])
    else:
        source = later_steps(source, schema, None, names, rewards)
    source = source.log if isinstance(source, Prepared) else source
    return later_logs.read_further(source, schema, names, rewards)


def _refuse_other_events(ours: Recipe, theirs: Recipe) -> None:
    """For a log that was prepared apart from the model, and so without what its training met."""
    ours.refuse_other(theirs)
    for table in {item.table for item in ours.items if item.empty != UNKNOWN}:
        others = set((theirs.unasked or {}).get(table, ()))
        if ours.unasked and not others.issubset(ours.unasked.get(table, ())):
            raise InputError(
                f"the table {table!r} behind this log had items that the model's training did "
                "not, and one may be a dose under another name. prepare lists them. Add each to "
                f"its item, or to others under [tables.{table}], and prepare the log again."
            )


def later_steps(
    source: Any, schema: Schema, at: Any, names: Sequence[str] = (), rewards: bool = False
) -> Any:
    """Prepare raw events as the model's recipe says. Return a log of steps as it is."""
    if schema.recipe is None:
        raise InputError("only a model that was fitted from a recipe of events takes a time.")
    recipe = Recipe.from_stored(schema.recipe)
    if is_recipe(source):
        recipe.refuse_other(given := Recipe.of(source))
        given.unasked, given.units = recipe.unasked, recipe.units
        recipe, source = given, {}
    items = _needed(recipe, schema, names, rewards)
    used = recipe.tables_for(items)
    if isinstance(source, Mapping) and TIME not in source:
        tables = dict(source)
    elif _holds_tables(source, recipe):
        tables = {layout.name: layout.file_in(source) for layout, _ in used}
    else:
        wanted = request(*used[0])
        with held_warnings() as caught:
            table = read_table(source, replace(wanted, optional=[TIME]))
        if table.matches(TIME):
            if at is not None:
                raise InputError("a time applies to raw events, but this log is already steps.")
            return source
        if used[1:]:
            raise InputError(
                f"{table.origin.name} is no prepared log, and the model's recipe needs the tables "
                f"{listed([layout.name for layout, _ in used])}. Give a folder that holds them, a "
                "recipe that names their files or, in Python, a dictionary of them."
            )
        for message in caught:
            warn(message)
        tables = {used[0][0].name: table}
    tables |= {} if at is None else {"at": at}
    log = _prepared(recipe, tables, items).log
    if tables.get("at") is None or rewards or TERMINAL not in log:
        return log
    running = log[log.groupby(EPISODE, observed=True)[TERMINAL].transform("max") == 0]
    if running.empty:
        raise InputError(f"every episode had ended by {tables['at']}, so nothing is to decide.")
    return running


def _holds_tables(source: Any, recipe: Recipe) -> bool:
    """Whether it is a folder with one of the recipe's files, and so no Parquet log in parts."""
    folder = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else ""
    if not os.path.isdir(folder):
        return False
    names = os.listdir(folder)
    own = {*recipe.tables, *(layout.file for layout in recipe.tables.values())}
    ours = any(name in own or name.split(".")[0] in own for name in names)
    return ours or not any(".parq" in name or "=" in name for name in names)


def _needed(recipe: Recipe, schema: Schema, names: Sequence[str], rewards: bool) -> list[Item]:
    """The items to read, with the types that training found. A few events may not show them."""
    labelled = {feature.name: feature.labels is not None for feature in schema.features}
    labelled |= dict.fromkeys(schema.action.columns, False)
    for name, labels in zip(schema.action.columns, schema.action.labels_by_column, strict=False):
        labelled[name] = any(isinstance(label, str) for label in labels)
    asked = set(map(name_key, names))
    return [
        item if item.labels else replace(item, labels=labelled.get(item.name))
        for item in recipe.items
        if item.role != "outcomes" or rewards or name_key(item.name) in asked
    ]


def refuse_other_steps(ours: Schema, theirs: Schema) -> None:
    if ours.recipe and theirs.recipe:
        Recipe.from_stored(ours.recipe).refuse_other(Recipe.from_stored(theirs.recipe))

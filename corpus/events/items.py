"""Match the names in a table's item column with the recipe's items.

An item without events counts as none given, or as unchanged. So a drug under another name, or in
another unit, would silently become a wrong dose. Training therefore notes what else each table
held, and later events may hold nothing new that could be such an item.
"""

import difflib
import hashlib
import re
from collections import Counter

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted
from abc_control.corpus.events.recipe import UNKNOWN, Item, Layout, Recipe
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.labels import match_key
from abc_control.solvers.arrays import Bools

_SHORTEST_MISSPELT = 4  # letters; shorter names that differ by one are different things


class ItemColumn:
    """The item column of one table, and the rows of it that are in use."""

    def __init__(self, column: Column, used: Bools, recipe: Recipe, layout: Layout) -> None:
        self._column, self._used, self._recipe, self._layout = column, used, recipe, layout
        self._texts = list(column.texts or ())
        self._keys = [_key(text) for text in self._texts]
        self._counts = np.bincount(column.cells[used], minlength=len(self._texts))
        named = [name for item in recipe.items if item.table == layout.name for name in item.item]
        listed_keys = set(map(_key, [*named, *layout.others]))
        self._spare = [
            at for at, key in enumerate(self._keys) if self._counts[at] and key not in listed_keys
        ]

    def rows_of(self, item: Item) -> Bools:
        wanted = set(map(_key, item.item))
        chosen = np.array([key in wanted for key in self._keys], bool)
        return chosen[self._column.cells] & self._used

    def checked(self, items: list[Item], training: bool) -> Counter[str]:
        """Count the rows of each name that is neither in the recipe nor known from its training.

        Training notes digests of those in the recipe. A model keeps these, and not the names.
        """
        recipe, table = self._recipe, self._layout.name
        known = set((recipe.unasked or {}).get(table, ()))
        digests = {at: _digest(self._keys[at]) for at in self._spare}
        new = Counter[str]()
        for at in (at for at in self._spare if digests[at] not in known):
            new[self._texts[at]] += int(self._counts[at])
        check = self._check_for_training if training else self._check_later
        for item in items:
            check(item, list(new))
        if training:
            recipe.unasked = (recipe.unasked or {}) | {table: sorted(set(digests.values()))}
        return new

    def _check_for_training(self, item: Item, new: list[str]) -> None:
        """Every name that the item lists must occur, and no dose may hide under a misspelt one."""
        if absent := [name for name in item.item if _key(name) not in self._keys]:
            spelled = {text.casefold(): text for text in self._column.written}
            close = difflib.get_close_matches(absent[0].casefold(), list(spelled), 1, 0.7)
            hint = f" Did you mean {quoted(spelled[close[0]])}?" if close else ""
            raise InputError(
                f"{self._column.title} has no item {quoted(absent[0])}, which {item.title} asks "
                f"for.{hint} Its items are {listed([*spelled.values()], 40)}."
            )
        if item.empty != UNKNOWN:
            self._refuse([name for name in new if _misspells(name, item)], item)

    def _check_later(self, item: Item, new: list[str]) -> None:
        """Stop at a new name that could be the item. To an older model, every name is new."""
        silent, absent = item.empty != UNKNOWN, not self.rows_of(item).any()
        if (silent and absent) if self._recipe.unasked is None else (silent or absent):
            self._refuse(new, item)
        self._refuse([name for name in new if _misspells(name, item)], item)

    def _refuse(self, names: list[str], item: Item) -> None:
        if not names:
            return
        names = sorted(names, key=lambda name: not _misspells(name, item))
        row = int(np.argmax((np.array(self._texts) == names[0])[self._column.cells] & self._used))
        more = f" The same goes for {listed(names[1:])}." * bool(names[1:])
        raise self._column.error(
            row,
            f"{quoted(names[0])} is not in the recipe, and may be {quoted(item.item[0])} under "
            f"another name. If it is, rename it, or add it to the item of {item.title}. If it is "
            f"something else, list it in others under [tables.{self._layout.name}]. A model takes "
            f"such a recipe in place of the folder.{more}",
        )


def unit_of(column: Column, item: Item, trained: str | None) -> str | None:
    """The one unit of an item's events, which must be the one that training saw."""
    units = {text.casefold().replace(" ", ""): text for text in column.written}
    if len(units) > 1:
        # A dose that is left out would pass for none given.
        filtering = ", or keep one with where" * (item.empty == UNKNOWN)
        raise InputError(
            f"{column.title}: {item.title} comes in {listed(list(units.values()))}. Convert the "
            f"values to one unit{filtering}. If these are one unit, spell it in one way."
        )
    if units and trained and trained not in units:
        raise InputError(
            f"{column.title}: {item.title} comes in {listed(list(units.values()))}, but the model "
            f"learned it in {quoted(trained)}. Convert the values, and write that unit."
        )
    return next(iter(units), None)


def _key(name: str) -> object:
    """A stray mark after a drug's name must not turn its dose into none given."""
    return match_key(name.strip(".,;: "))


def _digest(key: object) -> str:
    return hashlib.blake2b(str(key).encode(errors="replace"), digest_size=6).hexdigest()


def _misspells(name: str, item: Item) -> bool:
    """Whether it is empty, or one slip away from a name of the item. Other numbers are no slip."""

    def slip(a: str, b: str) -> bool:
        if len(b) < _SHORTEST_MISSPELT or abs(len(a) - len(b)) > 2:
            return False
        blocks = difflib.SequenceMatcher(None, a, b).get_matching_blocks()
        shared = sum(block.size for block in blocks)
        return len(a) + len(b) - 2 * shared <= 2 and re.findall(r"\d+", a) == re.findall(r"\d+", b)

    return not name or any(slip(name.casefold(), own.casefold()) for own in item.item)

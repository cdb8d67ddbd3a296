"""The two kinds of action, discrete and continuous, and all that differs between them.

A discrete action is stored as one position among the labels, and a continuous one as its numbers.
Elsewhere, code asks the space, or works with ``n_labels`` and ``n_numbers``, of which one is 0.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed, quoted
from abc_control.common.text import show, show_list
from abc_control.corpus.labels import UNSEEN, Label, label_key
from abc_control.solvers.arrays import Bools, Floats

Forbidden = Collection[Any] | Callable[[Any], bool]
Allowed = Callable[[Floats], bool]
"""Whether a stored action may be chosen."""
_ALIKE = 0.25  # standard deviations of the logged actions


@dataclass(frozen=True)
class ActionSpace:
    """The action's columns.

    Attributes:
        columns: One name per component.
        labels: None for continuous actions, which are stored in the user's units. Otherwise the
            logged actions, sorted, and one position in this tuple is stored. With several
            columns, each label is a tuple: one combination that the log holds.
        scalar: Whether a continuous action is returned as a float instead of an array.
    """

    columns: tuple[str, ...]
    labels: tuple[Label | tuple[Label, ...], ...] | None = None
    scalar: bool = True

    @property
    def discrete(self) -> bool:
        return self.labels is not None

    @property
    def n_labels(self) -> int:
        return len(self.labels or ())

    @property
    def n_numbers(self) -> int:
        return 0 if self.discrete else len(self.columns)

    @property
    def width(self) -> int:
        """How many numbers store one action."""
        return self.n_numbers or 1

    @property
    def labels_by_column(self) -> list[tuple[Label, ...]]:
        """Each column's part of every label; empty for continuous actions."""
        parts = (label if isinstance(label, tuple) else (label,) for label in self.labels or ())
        return list(zip(*parts, strict=True))

    def decode(self, stored: Floats) -> Any:
        """Return a (width,) stored action in the user's terms, or None if it is not known."""
        if self.labels is not None:  # neither NaN nor UNSEEN passes this test
            return self.labels[int(stored[0])] if stored[0] >= 0 else None
        if any(map(isnan, stored.tolist())):
            return None
        return float(stored[0]) if self.scalar else stored.copy()

    def cells(self, stored: Floats) -> list[Any]:
        """A known (width,) stored action in the user's terms, a cell for each column."""
        action = self.decode(stored)
        return list(action) if isinstance(action, tuple | np.ndarray) else [action]

    def encode(self, action: Any) -> Floats:
        """(width,) the stored form of an action in the user's terms."""
        if self.labels is not None:
            keys = [label_key(label) for label in self.labels]
            if label_key(action) not in keys:
                raise InputError(
                    f"{quoted(action)} is not a logged action. "
                    f"Choose from {listed(self.labels, 30)}."
                )
            return np.array([keys.index(label_key(action))], float)
        try:
            stored = np.array(action, float).ravel()
        except (TypeError, ValueError):
            stored = np.empty(0)
        if len(stored) != self.width or not np.isfinite(stored).all():
            raise InputError(
                f"{quoted(action)} is not an action. Give {counted(self.width, 'finite number')}, "
                f"for {listed(self.columns)}."
            )
        return stored

    def unseen(self, stored: Floats) -> Bools:
        """For (..., width) stored actions, whether each is a label that the space lacks."""
        return (stored[..., 0] == UNSEEN) & self.discrete

    def vectors(self, stored: Floats) -> Floats:
        """(n, n_labels + n_numbers) a flag for each label, or the numbers."""
        return (stored == np.arange(self.n_labels)).astype(float) if self.discrete else stored

    def tolerance(self, logged: Floats) -> Floats:
        """(width,) how far apart each component of two stored actions may be if they agree."""
        return np.zeros(1) if self.discrete else _ALIKE * np.nanstd(logged, axis=0)

    def agree(self, logged: Floats, ours: Floats, theirs: Floats) -> Bools:
        """(n,) whether two (n, width) arrays of stored actions are the same in effect."""
        return np.all(np.abs(ours - theirs) <= self.tolerance(logged), axis=1)

    def moves(self, logged: Floats, ours: Floats, usual: Floats) -> Floats:
        """(n, width) equal for like departures: the label, or each number's side of the usual."""
        if self.discrete:
            return ours
        return np.sign(ours - usual) * (np.abs(ours - usual) > self.tolerance(logged))

    def describe_move(self, move: Floats, usual: Floats) -> str:
        if self.discrete:
            return f"{show(self.decode(move))} instead of {show(self.decode(usual))}"
        pairs = zip(self.columns, move, strict=True)
        return ", ".join(f"{'more' if way > 0 else 'less'} {show(n)}" for n, way in pairs if way)

    def typical(self, stored: Floats) -> Floats:
        """(width,) the commonest of (n, width) stored labels, or the mean of numbers."""
        if self.discrete:
            return np.array([np.bincount(stored[:, 0].astype(int)).argmax()], float)
        return stored.mean(axis=0)

    def bands(self, logged: Floats, tail: float) -> list[tuple[str, Callable[[Floats], Bools]]]:
        """Named tests of stored actions: the labels, commonest first, or each number's tails."""
        if self.labels is not None:
            counts = np.bincount(logged[:, 0].astype(int), minlength=self.n_labels)
            order = np.argsort(-counts, kind="stable")
            return [(show(self.labels[k]), partial(_between, 0, k - 1, k)) for k in order]
        found: list[tuple[str, Callable[[Floats], Bools]]] = []
        for j, (name, ends) in enumerate(
            zip(self.columns, np.quantile(logged, [tail, 1 - tail], axis=0).T, strict=True)
        ):
            low, high = (float(f"{end:.3g}") for end in ends)
            found.append((f"{show(name)} ≤ {show(low)}", partial(_between, j, -np.inf, low)))
            found.append((f"{show(name)} > {show(high)}", partial(_between, j, high, np.inf)))
        return [(name, test) for name, test in found if test(logged).any()]

    def translated(self, stored: Floats, other: "ActionSpace") -> Floats:
        """Another space's stored actions as this one stores them. A new label is ``UNSEEN``."""
        if self.labels is None or other.labels is None:
            return stored
        codes = {label_key(label): code for code, label in enumerate(self.labels)}
        mapped = np.array([codes.get(label_key(label), UNSEEN) for label in other.labels], float)
        return np.where(stored >= 0, mapped[np.nan_to_num(stored).astype(int)], stored)

    def describe_agreement(self, logged: Floats) -> str:
        """What counts as the same continuous action; empty for discrete ones."""
        if self.discrete:
            return ""
        pairs = zip(self.columns, self.tolerance(logged).tolist(), strict=True)
        limits = ", ".join(f"{show(limit, 3)} in {show(name)}" for name, limit in pairs)
        return f"within {limits}: a quarter of a standard deviation"

    def describe(self, low: Floats, high: Floats) -> str:
        """The kind, with its labels or its range."""
        if self.labels is not None:
            return f"discrete, {show_list(self.labels)}"
        pairs = zip(low, high, strict=True)
        return "continuous, " + ", ".join(f"{show(a)} to {show(b)}" for a, b in pairs)

    def mask(self, forbidden: Forbidden | None) -> Allowed | None:
        """Turn the user's forbidden actions into a test of a stored one."""
        if forbidden is None:
            return None
        if callable(forbidden):
            return lambda stored: not forbidden(self.decode(stored))
        if self.labels is None:
            raise InputError(
                "the actions are continuous, so forbidden must be a function that takes an action "
                "and returns True to forbid it, such as lambda dose: dose > 40."
            )
        codes = {label_key(label): code for code, label in enumerate(self.labels)}
        several = isinstance(forbidden, Collection) and not isinstance(forbidden, str)
        named = list(forbidden) if several else [forbidden]
        for label in named:
            # True equals 1, so a list of flags would pass as the actions 0 and 1.
            flag = isinstance(label, bool | np.bool_) and not isinstance(self.labels[0], bool)
            if flag or label_key(label) not in codes:
                raise InputError(
                    f"forbidden lists {label!r}, which is not a logged action. "
                    f"List actions from: {', '.join(map(repr, self.labels[:30]))}."
                )
        banned = {codes[label_key(label)] for label in named}
        return lambda stored: int(stored[0]) not in banned


def _between(component: int, above: float, up_to: float, stored: Floats) -> Bools:
    return (stored[:, component] > above) & (stored[:, component] <= up_to)

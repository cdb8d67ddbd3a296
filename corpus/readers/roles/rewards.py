"""Read the rewards: columns or expressions over them, with weights, and each episode's outcome."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.log import AnyLog, continued
from abc_control.corpus.readers.cells.blanks import refuse_unclear
from abc_control.corpus.readers.cells.column import Column, Origin
from abc_control.corpus.readers.cells.expressions import column_names, evaluate_numbers
from abc_control.corpus.readers.cells.limits import MAX_MAGNITUDE
from abc_control.corpus.readers.cells.numeric import check_scale, read_numbers
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.episodes import Episodes
from abc_control.corpus.readers.roles.features import cells_of, holds_labels
from abc_control.solvers.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Formula:
    """An expression, as written, with the columns that it reads."""

    name: str
    origin: Origin
    inputs: dict[str, Column]

    def column(self, episodes: Episodes) -> Column:
        values = evaluate_numbers(
            self.name, lambda name: cells_of(self.inputs[name]), episodes.following
        )
        merged = [column.merged for column in self.inputs.values()]
        once = merged[0] if merged and all(rows is not None for rows in merged) else None
        return Column(self.name, self.origin, values, merged=once)


@dataclass(frozen=True)
class RewardSpec:
    """Where the rewards come from.

    Attributes:
        rewards: What is earned on each row.
        weights: One for each of ``rewards``; none if that is a single reward, given plainly.
        outcome: What is earned once per episode.
    """

    rewards: Sequence[Column | Formula] = ()
    weights: Sequence[float] = ()
    outcome: Column | Formula | None = None

    def uses(self) -> list[tuple[str, Column | Formula]]:
        """Pair each source with its role."""
        last = [("outcome", self.outcome)] if self.outcome else []
        return [*(("reward", source) for source in self.rewards), *last]

    def plain(self) -> list[Column]:
        """The rewards that are columns."""
        return [source for source in self.rewards if isinstance(source, Column)]

    def names(self) -> dict[str, Any]:
        """What a schema says about the rewards."""
        names = [source.name for _, source in self.uses()]
        parts = tuple(zip(names, [*self.weights, 1.0], strict=False)) if self.weights else ()
        return {
            "reward": _written_sum(parts) if parts else next(iter(names), None),
            "outcome": self.outcome.name if self.outcome else None,
            "components": parts,
        }

    def read(self, acted: Bools, episodes: Episodes, features: Collection[str]) -> Rewards:
        """Read the amounts. ``acted`` is in the table's order, and the results in the episodes'."""
        parts = [read_rewards(source, acted, episodes, features) for source in self.rewards]
        unpaid, censored = np.zeros(len(acted), bool), np.zeros(len(episodes.ids), bool)
        amounts, known = [values for values, _, _ in parts], censored.copy()
        for _, rows, open_ended in parts:
            unpaid, censored = unpaid | rows, censored | open_ended
        if self.outcome:
            wholes, owners = episodes.wholes()
            outcomes, known = read_outcomes(self.outcome, acted, wholes)
            known = known[owners] & ~continued(episodes.ids)
            amounts, censored = [*amounts, outcomes], censored | ~known
            unpaid |= np.repeat(~known & (np.diff(episodes.starts) == 1), np.diff(episodes.starts))
        components = np.column_stack(amounts) if self.weights else None
        if components is not None:
            amounts = [components @ [*self.weights, 1.0][: len(amounts)]]
        rewards = sum(amounts[1:], amounts[0]) if amounts else None
        return Rewards(rewards, components, unpaid if unpaid.any() else None, known, censored)


@dataclass(frozen=True, eq=False)
class Rewards:
    """A Log's ``rewards``, ``components`` and ``unpaid``.

    Attributes:
        known: (n_episodes,) whether an outcome was given.
        censored: (n_episodes,) whether the episode's final payment is not known.
    """

    rewards: Floats | None
    components: Floats | None
    unpaid: Bools | None
    known: Bools
    censored: Bools

    def added_to(self, data: AnyLog) -> AnyLog:
        """An episode whose end is not known is valued as if only its recording had stopped."""
        terminal = data.terminal & ~(self.censored & (np.diff(data.starts) > 1))
        amounts = {"rewards": self.rewards, "components": self.components, "unpaid": self.unpaid}
        return replace(data, terminal=terminal, **amounts)  # type: ignore[arg-type]


def check_weights(weights: Mapping[Any, Any]) -> list[float]:
    if not weights:
        raise InputError("the rewards by name are empty. Give at least one, or leave them out.")
    for name, weight in weights.items():
        if not isinstance(weight, Real) or not abs(float(weight)) < MAX_MAGNITUDE:
            raise InputError(
                f"the weight of the reward {quoted(name)} must be a finite number of ordinary "
                f"size, not {quoted(weight)}."
            )
    return [float(weight) for weight in weights.values()]


def find_rewards(
    table: Table, reward: str | Mapping[str, float] | None, outcome: str | None
) -> RewardSpec:
    texts = list(reward) if isinstance(reward, Mapping) else [] if reward is None else [reward]
    reward_spec = RewardSpec(
        [find_amount(table, str(text), "reward") for text in texts],
        check_weights(reward) if isinstance(reward, Mapping) else (),
        None if outcome is None else find_amount(table, outcome, "outcome"),
    )
    names = [source.name for _, source in reward_spec.uses()]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{quoted(twice[0])} is given twice among the rewards. Give it once.")
    return reward_spec


def _written_sum(parts: Sequence[tuple[str, float]]) -> str:
    text = ""
    for name, weight in parts:
        term = name if re.fullmatch(r"[\w.]+", name) else f"({name})"
        factor = "" if abs(weight) == 1 else f"{abs(weight):g} * "
        text += f" {'-' if weight < 0 else '+'} {factor}{term}"
    return text[3:] if text[1] == "+" else f"-{text[3:]}"


def names_in(text: str) -> list[str]:
    """List the columns that a reward may need, before the table shows whether it is a name."""
    try:
        return [text, *column_names(text)]
    except InputError:
        return [text]


def find_amount(table: Table, text: str, role: str) -> Column | Formula:
    """Take ``text`` as a column's name if there is one, and else as an expression."""
    if table.matches(text) or (re.fullmatch(r"[^\W\d][\w .]*|", text) and not names_in(text)[2:]):
        return table.find(text, f"given as the {role}")
    inputs = {name: table.find(name, f"used in the {role}") for name in column_names(text)}
    return Formula(text, table.origin, inputs)


def _amounts(source: Column | Formula, episodes: Episodes) -> tuple[Column, Floats]:
    column = source.column(episodes) if isinstance(source, Formula) else source
    advice = ""
    if column.texts is not None and holds_labels(column):
        label = column.shown(column.first_row(~column.blank))[1:-1]
        formula = f"`{column.name}` == {quoted(label)}"
        advice = f" To reward a label, give an expression such as {formula}."
    values = read_numbers(column, advice)
    check_scale(column, values)
    if np.isnan(values).all():
        raise InputError(f"{column.title} holds no reward. To imitate the log, ignore that column.")
    return column, values


def read_rewards(
    source: Column | Formula, acted: Bools, episodes: Episodes, features: Collection[str]
) -> tuple[Floats, Bools, Bools]:
    """Read the rewards in the episodes' order. An empty one is not known, unless they are sparse.

    Returns:
        (n_rows,) finite rewards, (n_rows,) which of them are stand-ins, and (n_episodes,) whether
        a reward that is typed only at the end is missing.
    """
    column, values = _amounts(source, episodes)
    if column.merged is not None:  # one cell is one payment, due when its rows are over
        values = np.where(np.isin(np.arange(len(values)), column.merged), 0.0, values)
    order, firsts, lengths = episodes.order, episodes.starts[:-1], np.diff(episodes.starts)
    values, acted, censored = values[order], acted[order], np.zeros(len(firsts), bool)
    empty = np.isnan(values)
    if not (unpaid := empty & acted).any():
        return np.where(empty, 0.0, values), unpaid, censored

    ends = np.maximum.reduceat(np.where(acted, np.arange(len(acted)), 0), firsts).clip(firsts)
    early = np.arange(len(values)) < np.repeat(ends, lengths)
    if (early & empty).any() and not np.nan_to_num(values[early]).any():
        if len(np.unique(values[~early & ~empty])) > 1:  # else "1 for success" needs no 0
            censored = np.logical_and.reduceat(empty | early, firsts) & acted[ends]
        unpaid &= np.repeat(censored, lengths) & ~early
        values = np.where(empty, 0.0, values)
    else:
        if not (values == 0).any():
            blank = np.zeros(len(order), bool)
            blank[order] = unpaid
            for part in source.inputs.values() if isinstance(source, Formula) else [source]:
                if part.name not in features:
                    refuse_unclear(part, blank & part.empty, int(acted.sum()), "0", 0)
        sums, counts = (np.add.reduceat(x, firsts) for x in (np.nan_to_num(values), ~empty))
        typical = np.repeat((sums + np.nanmean(values)) / (counts + 1), lengths)
        typical[episodes.starts[1:][~episodes.terminal] - 1] = 0.0  # its value is estimated anyway
        values = np.where(empty, typical * unpaid, values)
    if unpaid.any():
        warn(
            f"{column.title}: {counted(unpaid.sum(), 'reward')} not known, first on "
            f"{column.origin.row(order[unpaid.argmax()])}. Such rows stay as history but are not "
            "cases."
        )
    return values, unpaid, censored


def read_outcomes(
    source: Column | Formula, acted: Bools, episodes: Episodes
) -> tuple[Floats, Bools]:
    """Pay each episode's outcome for its last action.

    The outcome may stand on every row, on any one row, or at the end after zeros.

    Returns:
        (n_rows,) rewards in the episodes' order, and (n_episodes,) whether the outcome is known.
    """
    column, values = _amounts(source, episodes)
    order, firsts = episodes.order, episodes.starts[:-1]
    values, rows = values[order], np.arange(len(order))
    stated = np.maximum.reduceat(np.where(np.isnan(values), -1, rows), firsts)
    known = stated >= 0
    outcomes = np.where(known, values[stated], 0.0)
    expected = np.repeat(outcomes, np.diff(episodes.starts))
    if (other := (values != expected) & (values != 0) & ~np.isnan(values)).any():
        row = int(other.argmax())
        number = int(np.searchsorted(firsts, row, "right")) - 1
        raise column.error(
            order[row],
            f"episode {quoted(episodes.ids[number])} has the outcome {values[row]:g} here, but "
            f"{outcomes[number]:g} on {column.origin.row(order[stated[number]])}. Give each "
            "episode one outcome, or use this column as the reward.",
        )
    if len(np.unique(outcomes[known])) == 1 and outcomes.any():  # "1 for success" needs no 0
        known |= episodes.terminal
    if not known.all():
        warn(
            f"{column.title}: {counted((~known).sum(), 'episode')} without an outcome, first "
            f"{quoted(episodes.ids[int(known.argmin())])}. They count as unfinished. Among "
            "many episodes, like ones that have an outcome stand in for them."
        )
    paid = np.maximum.reduceat(np.where(acted[order], rows, -1), firsts)
    rewards = np.zeros(len(order))
    rewards[np.where(paid >= 0, paid, episodes.starts[1:] - 1)] = outcomes
    return rewards, known

"""Read the harms: outcomes besides the reward, which a controller must not make commoner."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted, warn
from abc_control.corpus.readers.cells.blanks import refuse_unclear
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.expressions import column_names
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.cells.numeric import is_numeric, read_flags, read_numbers
from abc_control.corpus.readers.cells.table import Table
from abc_control.corpus.readers.roles.episodes import Episodes
from abc_control.corpus.readers.roles.rewards import Formula, RewardSpec, find_amount
from abc_control.solvers.arrays import Bools, Floats

Harms = Mapping[str, Column | Formula]
_MOST_HARMS = 8


def checked_harms(given: Any) -> dict[str, str]:
    if given is None:
        return {}
    pairs = given.items() if isinstance(given, Mapping) else [(None, None)]
    if not all(isinstance(text, str) and text.strip() for pair in pairs for text in pair):
        raise InputError('harms must give expressions by name, as in {"low": "next(cgm) < 70"}.')
    if len(given) > _MOST_HARMS:
        raise InputError(f"there are {len(given)} harms; a fit takes at most {_MOST_HARMS}.")
    return dict(given)


def find_harms(table: Table, given: Mapping[str, str]) -> Harms:
    return {name: find_amount(table, text, f"harm {quoted(name)}") for name, text in given.items()}


def outcome_columns(
    harms: Harms, rewards: RewardSpec, spare: Collection[Column], later: Collection[Column]
) -> dict[Column, str]:
    """Those spare columns that a harm shows to follow the action, and so to be no features.

    Args:
        later: The columns that stand after the action's.
    """
    sources = (*harms.values(), *rewards.rewards)
    formulas = [source for source in sources if isinstance(source, Formula)]
    present = {f: [f.inputs[n] for n in column_names(f.name, present=True)] for f in formulas}
    readings = {c for f in formulas for c in f.inputs.values() if c not in present[f]}
    found = {}
    for name, source in harms.items():
        for column in present[source] if isinstance(source, Formula) else [source]:
            if column not in spare or column in readings:
                continue
            if not (column is source or column in later or name_key(column.name) == name_key(name)):
                raise InputError(
                    f"{column.title} is part of the harm {quoted(name)}, and may or may not have "
                    "been known before the action. If it followed the action, ignore it. Otherwise "
                    "list the features, with it among them."
                )
            found[column] = f"it is part of the harm {quoted(name)}"
            if column is not source:
                warn(f"{column.title} is not used as a feature: {found[column]}.")
    return found


def read_harms(harms: Harms, acted: Bools, episodes: Episodes) -> Floats | None:
    """(n_rows, n_harms) in the episodes' order, and NaN where not known.

    Args:
        acted: In the table's order.
    """
    found = [_read(name, source, acted, episodes) for name, source in harms.items()]
    return np.column_stack(found) if found else None


def _read(name: str, source: Column | Formula, acted: Bools, episodes: Episodes) -> Floats:
    """One that is the same on all of each episode's rows, such as a death, counts once."""
    column = source.column(episodes) if isinstance(source, Formula) else source
    values = read_numbers(column) if is_numeric(column) else read_flags(column).astype(float)
    if (values < 0).any():
        problem = (
            f"the harm {quoted(name)} is negative here. Give a condition, or an amount from 0."
        )
        raise column.error(int(np.argmax(values < 0)), problem)
    values, firsts = np.where(acted & ~column.empty, values, np.nan), episodes.starts[:-1]
    if isinstance(source, Column) and not (values == 0).any():
        refuse_unclear(column, acted & column.empty, int(acted.sum()), "0", 0)
    values, acted = values[episodes.order], acted[episodes.order]
    low, high = (end.reduceat(values, firsts) for end in (np.fmin, np.fmax))
    if not (np.all((low == high) | np.isnan(low)) and np.nanmax(high, initial=0) > 0):
        return values
    once = np.full(len(values), np.nan)
    lasts = np.maximum.reduceat(np.where(acted, np.arange(len(acted)), -1), firsts)
    once[lasts[lasts >= 0]] = high[lasts >= 0]
    return once

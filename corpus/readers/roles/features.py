"""Read the observed columns: choose their type in training, and match a fitted one later."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import warn
from abc_control.corpus.readers.cells import limits, numeric
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.labels import collect_labels, match_labels
from abc_control.corpus.readers.cells.names import words
from abc_control.corpus.readers.cells.numeric import read_numbers
from abc_control.corpus.readers.cells.times import (
    ambiguous_dates,
    holds_times,
    is_clock,
    lacks_year,
    time_keys,
)
from abc_control.corpus.schema import Feature
from abc_control.solvers.arrays import Floats, Ints

_BLOCK_ROWS = 8192
_DATE_WORDS = {"date", "time", "datetime", "timestamp", "dt", "ts", "at", "when", "datum", "fecha"}
# From 1982 to 2064 as a spreadsheet's day count and as yyyymmdd; from 2001 to 2065 as Unix time.
_DATE_RANGES = [(3e4, 6e4), (1982e4, 2065e4), *((1e9 * k, 3e9 * k) for k in (1, 1e3, 1e6, 1e9))]


def holds_labels(column: Column) -> bool:
    """Tell a text feature from a numeric or boolean one, and refuse numbers with units."""
    if numeric.is_boolean(column) or numeric.is_numeric(column):
        return False
    numeric.refuse_units(column, 10, decimals=True)
    return True


def holds_dates(column: Column) -> bool:
    """With their years; or as numbers, if the name says so too."""
    if column.texts is not None and not numeric.is_numeric(column):
        return holds_times(column) and not (is_clock(column) or lacks_year(column))
    named, values = words(column.name), numeric.loose_numbers(column)
    if not (_DATE_WORDS.intersection(named[-1:]) or "date" in named) or np.isnan(values).all():
        return False
    low, high = np.nanmin(values), np.nanmax(values)
    return any(first <= low and high < last for first, last in _DATE_RANGES)


def days_of(column: Column) -> Floats:
    """(n_rows,) days since 1970. Dates that are written as numbers stay as they are."""
    if column.texts is None or numeric.is_numeric(column):
        return read_numbers(column)
    keys, *others = time_keys(column)
    if others:
        raise ambiguous_dates(column)
    return (keys - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def fit_features(
    columns: Sequence[Column], order: Ints, categorical: Collection[Column] = ()
) -> tuple[tuple[Feature, ...], Floats]:
    """Return the features, and (n_rows, n_features) stored observations in the given order."""
    features, n_labels = [], 0
    parts = []
    for column in columns:
        feature, values = _fit_feature(column, column in categorical)
        features.append(feature)
        n_labels += len(feature.labels or ())
        where = f"{column.title}, with the features before it,"
        limits.check_count(
            n_labels, limits.MAX_LABELS_IN_ALL, where, "Group the labels, or use fewer features."
        )
        parts.append(values)
    observations = np.empty((len(order), len(columns)))
    for start in range(0, len(order), _BLOCK_ROWS):  # few enough rows to stay in the cache
        rows = slice(start, start + _BLOCK_ROWS)
        for position, values in enumerate(parts):
            observations[rows, position] = values[order[rows]]
    return tuple(features), observations


def _fit_feature(column: Column, categorical: bool) -> tuple[Feature, Floats]:
    if categorical:
        column = column.as_text()
    elif holds_dates(column):
        days = days_of(column)
        return Feature(column.name, last_day=float(np.nanmax(days))), days
    if not (column.written if categorical else holds_labels(column)):
        values = numeric.read_numbers(column, " If these are labels, declare it categorical.")
        numeric.check_scale(column, values)
        if np.isnan(values).all():
            warn(f"{column.title} is entirely empty.")
        return Feature(column.name), values
    if holds_times(column) and not categorical:
        raise InputError(
            f"{column.title} holds times without a year, which cannot be a feature. "
            "Turn it into a number, such as the hour."
        )
    advice = "Group the labels, or leave the column out."
    limits.check_count(len(set(column.written)), limits.MAX_FEATURE_LABELS, column.title, advice)
    labels, codes = collect_labels(column)
    return Feature(column.name, labels), codes


def match_features(columns: Sequence[Column], features: Sequence[Feature], order: Ints) -> Floats:
    """Return (len(order), n_features) stored observations of the given rows."""
    observations = np.empty((len(order), len(columns)))
    for position, (column, feature) in enumerate(zip(columns, features, strict=True)):
        if feature.last_day is not None:
            values = np.minimum(days_of(column), feature.last_day)
        elif feature.labels is None:
            values = numeric.read_numbers(column)
        else:
            values = match_labels(column.as_text(), feature.labels)
        observations[:, position] = values[order]
    return observations


def cells_of(column: Column) -> NDArray[Any]:
    """(n_rows,) floats with NaN for empty, or objects that are text or None."""
    if not holds_labels(column):
        return read_numbers(column)
    texts = np.array(list(column.texts or ()), object)
    texts[column.blank] = None
    return texts[column.cells]

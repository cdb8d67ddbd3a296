"""Turn a time column into keys that sort its rows: from numbers, dates or clock times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.messages import ignoring
from abc_control.corpus.readers.cells.column import Column
from abc_control.corpus.readers.cells.numeric import is_numeric, read_numbers
from abc_control.corpus.readers.cells.texts import Dates, blocks, in_arrow, packed, shapes
from abc_control.corpus.readers.cells.zones import OFFSETS, plain_offset, zone_name

_WHOLE = re.compile(r"-?[1-8]?\d{1,18}")
_DECIMAL = re.compile(r"-?\d{1,18}(\.\d+)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_FIRST = re.compile(r"\d{4}([-/.]\d\d?[-/.]\d\d?|-\d\d$|\d{4}T\d).*")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)((?:[ T,].*)?)")
_NAMED_MONTH = re.compile(
    rf"(?=.*(?<![a-z]){_MONTH})(?=.*(\d{{4}}|\d-{_MONTH}-\d\d)).{{6,45}}", re.I
)
_NO_YEAR = re.compile(
    rf"(?P<day>\d\d?(?P<mark>[-/.])\d\d?|{_MONTH} \d\d?|\d\d?[ -]{_MONTH})\.?,? "
    r"(?P<clock>\d\d?:\d\d(?!.* \d{4}).*)",
    re.I,
)
_LEAP_DAY = re.compile(r"(0?2|feb[a-z]*)\W29|29\W(0?2|feb)", re.I)
_DAY_END = re.compile(r"(?<=[ T])24(?=:00(:00(\.0+)?)?(?![\d:.]))")
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? )?([-+−]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.I
)
_ZONE = re.compile(r"\d:\d\d.*(Z|UTC|GMT|\?|[+-]\d\d(:?\d\d)?)$")
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_ZONED_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)")
_MIDNIGHT = re.compile(r"[ T]00:00(:00(\.0+)?)?$")
_COUNTED = re.compile(r"(\D*?)(-?\d{1,15})(\D*)")


def is_clock(column: Column) -> bool:
    return all(map(_CLOCK.fullmatch, column.written))


def holds_times(column: Column) -> bool:
    """Tell whether most of a text column's spellings are dates or clock times."""
    written = column.written
    if (forms := shapes(written)) is not written and all(map(_YEAR_FIRST.fullmatch, forms)):
        return True
    sample = list(islice(written, 0, None, len(written) // 200 + 1))
    return 2 * sum(_is_date(text) or bool(_CLOCK.fullmatch(text)) for text in sample) > len(sample)


def _is_date(text: str) -> bool:
    forms = _YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH, _NO_YEAR
    text = plain_offset(text) if len(text) < 100 else ""
    return any(form.fullmatch(text) for form in forms)


def lacks_year(column: Column) -> bool:
    return bool(column.texts) and all(map(_NO_YEAR.fullmatch, column.texts or ()))


def year_seconds(column: Column) -> tuple[list[NDArray[Any]], float]:
    """For dates without a year: keys as :func:`time_keys` gives, in seconds; and the year's own."""
    leap = any(map(_LEAP_DAY.match, column.texts or ()))
    year, found = str(2001 - leap), filter(None, map(_NO_YEAR.fullmatch, column.texts or ()))
    texts = packed(f"{m['day']}{m['mark'] or ' '}{year} {m['clock']}" for m in found)
    dates = (keys[column.cells] - np.datetime64(year) for keys in _date_keys(column, texts))
    return [keys / np.timedelta64(1, "s") for keys in dates], 86_400.0 * (365 + leap)


def is_day(column: Column) -> bool:
    """Whether a column holds dates with no time of day, or with midnight as a workbook has it."""
    written = column.written
    return holds_times(column) and not any(":" in _MIDNIGHT.sub("", text) for text in written)


def dated(day: Column, clock: Column) -> Column:
    """Join a column of dates, or of numbered days, and one of clock times."""
    day, clock = day.as_text(), clock.as_text()
    for column in (day, clock):
        if column.blank.any():
            time_keys(column)
    if not is_clock(clock) or not (is_day(day) or all(map(_WHOLE.fullmatch, day.written))):
        raise InputError(
            f"{day.title} and {clock.name!r} are given as the time, but are not a date or a day's "
            "number and a clock time like 08:30. Join them into one column."
        )
    days, clocks = list(day.texts or ()), list(clock.texts or ())
    days = [f"{text} days" if _WHOLE.fullmatch(text) else _MIDNIGHT.sub("", text) for text in days]
    pairs, cells = np.unique(day.cells.astype(np.int64) * len(clocks) + clock.cells, False, True)
    texts = packed(f"{days[pair // len(clocks)]} {clocks[pair % len(clocks)]}" for pair in pairs)
    return Column(clock.name, clock.origin, cells, texts)


def time_keys(column: Column) -> list[NDArray[Any]]:
    """Return (n_rows,) sort keys; two of them if the dates could be day-first or month-first."""
    texts = column.texts or ()
    if column.blank.any():
        row = column.first_row(column.blank)
        raise column.error(row, "the time is empty. Every row needs one.")
    if all(map(_WHOLE.fullmatch, texts)):
        # Nanoseconds since 1970 have more digits than a float keeps.
        return [np.fromiter(map(int, texts), np.int64)[column.cells]]
    if column.origin.decimal == "." and all(map(_DECIMAL.fullmatch, texts)):
        return [column.spread(map(float, texts))]
    if holds_times(column):
        if is_clock(column):
            return [column.spread(map(_seconds, texts))]
        return [keys[column.cells] for keys in _date_keys(column, texts)]
    if is_numeric(column):
        return [read_numbers(column, gaps=frozenset())]
    counts = [match for text in texts if (match := _COUNTED.fullmatch(text.casefold()))]
    if len(counts) == len(texts) and len({match.group(1, 3) for match in counts}) == 1:
        # In "day-3" the dash joins; in "day -3" it negates.
        joined = counts[0][1][-1:].isalpha() and all(match[2][0] == "-" for match in counts)
        return [column.spread(int(match[2]) * (-1 if joined else 1) for match in counts)]
    raise _unreadable(column, 0)


def any_time_keys(column: Column) -> NDArray[Any]:
    """Keys by one of the possible readings, for what only describes or guesses."""
    return (year_seconds(column)[0] if lacks_year(column) else time_keys(column))[0]


def ambiguous_dates(column: Column) -> InputError:
    parts = map(_YEAR_LAST.fullmatch, column.texts or ())
    row = column.first_row([bool(match and int(match[1]) != int(match[3])) for match in parts])
    return column.error(
        row,
        f"{column.shown(row)} could be day/month or month/day, and no date in the column settles "
        "it. Write the dates as year-month-day, like 2024-01-31.",
    )


def _unreadable(column: Column, row: int) -> InputError:
    return column.error(
        row,
        f"{column.shown(row)} cannot be read as a time. Write the whole column as numbers, as "
        "dates like 2024-01-31 08:30, or as clock times like 08:30.",
    )


def _seconds(text: str) -> float:
    days, sign, hours, minutes, seconds, half = _CLOCK.findall(text)[0]
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    clock = (hour * 60 + int(minutes)) * 60 + float(seconds or 0)
    # As in Python and pandas, a sign before the days is theirs alone: "-1 days +23:00" is -1 hour.
    return int(days or 0) * 86_400 + (clock if sign in "+" else -clock)


def _date_keys(column: Column, texts: Sequence[str]) -> list[NDArray[np.datetime64]]:
    """Return (n_texts,) dates under each order of day and month that reads them all."""
    if isinstance(texts, Dates):
        return [texts.dates]
    for form, zone in ((_PLAIN_ISO, None), (_ZONED_ISO, "UTC")):
        if all(map(form.fullmatch, shapes(texts))):
            unit = "ns" if any(re.search(r"\.\d{7}", text) for text in shapes(texts)) else "us"
            with suppress(pa.ArrowInvalid):  # 24:00, or a date that does not exist
                return [in_arrow(texts).cast(pa.timestamp(unit, zone)).to_numpy()]
    if any(undated := [bool(_NO_YEAR.fullmatch(text)) for text in texts]):
        row = column.first_row(undated)
        raise column.error(
            row, f"{column.shown(row)} has no year. Write it, like 2024-01-31 08:30."
        )
    if len(names := set(map(zone_name, texts)) - {None}) > 1:
        unknown = {name for name in names if name not in OFFSETS and "/" not in str(name)}
        if unknown:
            row = column.first_row([zone_name(text) in unknown for text in texts])
            raise column.error(
                row, f"the zone of {column.shown(row)} is not known. Write its offset, like +05:30."
            )
    parts = [_read_dates(block) for block in blocks(texts)]
    zoned, day_first, month_first = (np.concatenate(part) for part in zip(*parts, strict=True))
    valid = [dates for dates in (day_first, month_first) if not np.isnat(dates).any()]
    if zoned.any() and not zoned.all() and all(map(_is_date, texts)):
        row = column.first_row(~zoned)
        raise column.error(
            row, f"{column.shown(row)} has no time zone, but other rows do. Give all or none one."
        )
    if not valid:
        failed = min(np.isnat(day_first), np.isnat(month_first), key=np.count_nonzero)
        raise _unreadable(column, column.first_row(failed))
    return valid[:1] if np.array_equal(valid[0], valid[-1]) else valid


def _read_dates(texts: list[str]) -> tuple[NDArray[Any], ...]:
    """Return whether each text has a zone, and its date read day first and month first."""
    texts = [plain_offset(text) if _is_date(text) else "" for text in texts]
    zoned = np.array([bool(_ZONE.search(text)) for text in texts])
    late = np.array([bool(_DAY_END.search(text)) for text in texts], "m8[D]")  # 24:00
    texts = [_DAY_END.sub("00", text) for text in texts]
    first, second = ([_year_first(text, order) for text in texts] for order in (True, False))
    dates = _parse(first) + late
    return zoned, dates, dates if first == second else _parse(second) + late


def _year_first(text: str, day_first: bool) -> str:
    if not (match := _YEAR_LAST.fullmatch(text)):
        return text
    first, separator, second, year, rest = match.groups()
    day, month = (first, second) if day_first or separator == "." else (second, first)
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    # The parser would swap an impossible month with the day, and so hide the wrong order.
    return f"{year}-{month:0>2}-{day:0>2}{rest}" if int(month) <= 12 else ""


def _parse(texts: list[str]) -> NDArray[np.datetime64]:
    import pandas as pd

    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if dates.isna().sum() > texts.count(""):
        with ignoring(message="Pars|Could not infer"):  # pandas' advice on formats
            dates = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return dates.tz_localize(None).to_numpy()

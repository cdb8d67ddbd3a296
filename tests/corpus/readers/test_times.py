"""Times as loggers, simulators and pandas write them: zones, 24:00, no year, ties and preambles."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset, InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")


def read(times, **options):
    """Each row's feature is its place in the file."""
    rows = np.arange(len(times))
    return Dataset.read(pd.DataFrame({"time": times, "x": rows, "action": rows % 2}), **options)


def order(data):
    return data.observations[:, 0].tolist()


def table(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")))


@pytest.mark.parametrize(
    ("first", "second", "minutes"),
    [
        ("10-Mar-24 01:45:00 AM EST", "10-Mar-24 03:00:00 AM EDT", 15),
        ("2024-11-03 01:45 PDT", "2024-11-03 01:00 PST", 15),
        ("27.10.2024 02:45 MESZ", "27.10.2024 02:00 MEZ", 15),
        ("2024-10-27 01:45:00 BST", "2024-10-27 01:00:00 GMT", 15),
        ("Sun Nov 03 01:45:00 CDT 2024", "Sun Nov 03 01:00:00 CST 2024", 15),
        ("2024-11-03 01:45:00 -0400 EDT", "2024-11-03 01:00:00 -0500 EST", 15),
        ("2024-10-27T02:45+02:00[Europe/Paris]", "2024-10-27T02:00+01:00[Europe/Paris]", 15),
        ("2024-03-31 01:45:00 Europe/Paris", "2024-03-31 03:00:00 Europe/Paris", 15),
        ("2024-03-31 01:45:00 IST", "2024-03-31 03:00:00 IST", 75),
        ("2023-12-31T24:00:00", "2024-01-01T01:00:00", 60),
        ("31/01/2023 23:30", "31/01/2023 24:00", 30),
        ("2023-01-31 24:00+01:00", "2023-02-01 00:24+01:00", 24),
        ("01/31  24:00:00", "02/01  01:00:00", 60),
        ("02/28 24:00", "02/29 01:00", 60),
        ("Feb 28 23:00:00", "Mar  1 01:00:00", 120),
        ("-0:30", "0:15", 45),
        ("-13:00:00", "-01:00:00", 720),
        (timedelta(hours=-1), timedelta(hours=1), 120),
        (str(timedelta(hours=-25)), str(timedelta(hours=-1)), 1440),
    ],
)
def test_the_time_between_two_rows(first, second, minutes):
    for times, expected in (([first, second], [0, 1]), ([second, first], [1, 0])):
        data = read(times, max_gap=60 * minutes)
        assert (order(data), data.n_episodes) == (expected, 1)
    assert read([first, second], max_gap=60 * minutes - 1).n_episodes == 2


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-03-31 01:45 IST", "2024-03-31 03:00 UTC"], "row 0.*zone of .* is not known"),
        (["2024-10-27 01:30 Europe/Paris", "2024-10-27 02:30 Europe/Paris"], "row 1.*be read"),
        (["2024-01-31 23:00", "2024-01-31 24:30"], "row 1.*cannot be read"),
        (["2024-01-31 23:00", "02/01 01:00"], "row 1.*has no year"),
        (["01/02 01:00", "01/03 01:00"], "day/month or month/day"),
        (["01/15 01:00", "10/15 01:00", "09/15 01:00", "11/15 01:00"], "several years"),
        ([0, 0, 1, 1, 2, 2], "also on row 0.*name the episode column"),
        ([0, 1, 2, 3, 4, 5, 6, 3, 7], "also on row 3.*ignore this column"),
        ([4, 1, 1, 5, 0, 3, 2], "also on row 1"),
    ],
)
def test_times_that_leave_the_order_open_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        read(times)


@pytest.mark.parametrize(
    "times", [["23:00", "24:00", "01:00"], ["12/31 23:00", "12/31 24:00", "01/01 01:00"]]
)
def test_rows_pass_the_end_of_an_unnamed_day_or_year(times):
    assert order(read(times)) == [0, 1, 2]
    assert order(read(times[::-1])) == [2, 1, 0]
    assert read(times, max_gap=3600).n_episodes == 1


def test_ties_keep_the_files_order_or_its_reverse_if_it_runs_newest_first():
    with pytest.warns(InputWarning, match="row 2.*also on row 1.*file's order"):
        assert order(read([0, 5, 5, 9])) == [0, 1, 2, 3]
    assert order(read([9, 5, 5, 0])) == [3, 2, 1, 0]


def test_a_row_that_was_entered_twice_is_no_tie():
    with pytest.raises(InputError, match=r"row 2.*Remove the copy"):
        Dataset.read(table("time,x,action 0,1,0 5,,1 5,,1 9,3,0"))


def test_untimed_rows_ahead_of_each_episode_are_skipped_and_rows_keep_their_numbers():
    log = "episode,time,x,action ,,serial, a,,250, a,0,1,0 a,1,2,1 b,,250, b,0,3,1 b,1,{},0"
    with pytest.warns(InputWarning, match="skipped 3 rows with no time.*row 0"):
        assert order(Dataset.read(table(log.format(4)))) == [1, 2, 3, 4]
    with pytest.raises(InputError, match="row 6, column 'x'"):
        Dataset.read(table(log.format("high")))


@pytest.mark.parametrize(
    "rows", [",1,0, 0,2,1,0 1,3,0,0", ",1,,5 0,2,1,0 1,3,0,0", "0,1,0,0 ,2,, 2,3,1,0"]
)
def test_an_untimed_row_that_could_matter_is_refused(rows):
    with pytest.raises(InputError, match="the time is empty"):
        Dataset.read(table(f"time,x,action,reward {rows}"))


@pytest.mark.parametrize("step", ["1s", "500ms", "-1s"])
@pytest.mark.parametrize("kind", ["datetime64[ns]", "timestamp[us][pyarrow]"])
def test_a_frames_dates_are_shown_as_pandas_prints_them(step, kind):
    dates = pd.date_range("2024-01-31 23:59:59", periods=3, freq=step)
    assert read(pd.Series(dates).astype(kind)).times.tolist() == sorted(map(str, dates))

"""What a log's rows and columns come to mean."""

import csv
import re
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control.common.errors import InputError, InputWarning
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.schema import Feature

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
ROLES = {"episode": "id", "time": "t", "reward": "r", "terminal": "end", "timeout": "cut"}
LOG = """id,t,x,unit,action,r,end,cut
10,2,0.5,b,on,1,1,1
9,10,1.5,a,off,2,0,1
10,1,,B2,none,3,0,0
9,9,3.5,,on,4,0,0
11,1,4.5,a,on,5,0,0
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **roles):
        path = tmp_path / "log.csv"
        path.write_text(text, encoding="utf-8")
        return Dataset.read(path, **roles)

    return read


def table(**columns):
    """Write columns as CSV text, adding a feature x and an action unless they are given."""
    n_rows = len(next(iter(columns.values())))
    return pd.DataFrame({"x": range(n_rows), "action": 1, **columns}).to_csv(index=False)


def test_rows_are_grouped_by_episode_and_sorted_by_time(read):
    data = read(LOG, **ROLES)
    assert data.episode_ids == (9, 10, 11)
    assert data.starts.tolist() == [0, 2, 4, 5]
    assert data.rewards.tolist() == [4, 2, 3, 1, 5]
    assert data.lines.tolist() == [5, 3, 4, 2, 6]
    assert data.times.tolist() == ["9", "10", "1", "2", "1"]
    assert data.sources == ("log.csv",) * 3
    assert data.schema.features == (Feature("x"), Feature("unit", ("a", "b", "B2")))
    assert_array_equal(data.observations, [[3.5, NAN], [1.5, 0], [NAN, 2], [0.5, 1], [4.5, 0]])
    assert [data.schema.action.decode(a) for a in data.actions] == ["on", "off", "none", "on", "on"]


def test_terminal_beats_timeout_and_no_flag_is_a_timeout(read):
    assert read(LOG, **ROLES).terminal.tolist() == [False, True, False]


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_dataframe_gives_the_same_dataset_as_the_file(read, tmp_path, seed):
    expected = read(LOG, **ROLES)
    frame = pd.read_csv(tmp_path / "log.csv").sample(frac=1, random_state=seed)
    frame = [frame, frame.convert_dtypes(), frame.set_index(["id", "t"])][seed]
    before = frame.copy()
    data = Dataset.read(frame, **ROLES)
    assert (data.schema, data.episode_ids) == (expected.schema, expected.episode_ids)
    for name in ("observations", "actions", "rewards", "starts", "terminal", "times"):
        assert_array_equal(getattr(data, name), getattr(expected, name))
    assert not data.lines.any()
    pd.testing.assert_frame_equal(frame, before)


def test_flags_split_a_log_without_ids(read):
    data = read(
        table(end=["", "yes", "", "", ""], cut=[0, 0, 1, 0, 0]), terminal="end", timeout="cut"
    )
    assert data.starts.tolist() == [0, 2, 3, 5]
    assert data.terminal.tolist() == [True, False, False]
    assert data.episode_ids == (0, 1, 2)


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["10", "9.0", "9"], (9, 10)),
        (["7", "007", "10"], ("007", "7", "10")),
        (["1.10", "1.1"], ("1.1", "1.10")),
        (["b", " a", "a"], ("a", "b")),
        (["9007199254740993", "9007199254740992"], (2**53, 2**53 + 1)),
    ],
)
def test_episode_ids_keep_their_identity(read, written, ids):
    assert repr(read(table(id=written), episode="id").episode_ids) == repr(ids)


@pytest.mark.parametrize(
    "rising",
    [
        ["-1", "2.5", "10"],
        ["1700000000000000001", "1700000000000000002", "1700000000000000003"],
        ["2023-12-31", "2024-01-02 09:00", "2024-01-02T10:00:00"],
        ["2024-01-01T12:00+05:00", "2024-01-01T08:00Z", "2024-01-01T04:00-05:00"],
        ["31/12/2023", "02/01/2024", "01/02/2024"],
        ["12/31/23 9:00 PM", "1/2/24 11:00 AM", "1/2/24 1:00 PM"],
        ["03.01.2024", "02.02.2024", "01.03.2024"],
        ["9 Jan 2024", "Feb 1, 2024", "01-Apr-24"],
        ["9:30", "10:00", "1:15 pm"],
        ["day 2", "day 9", "Day 10"],
        ["day-2", "day-9", "day-10"],
    ],
)
def test_times_sort_by_their_meaning(read, rising):
    data = read(table(t=[rising[1], rising[2], rising[0]]), time="t")
    assert data.times.tolist() == rising


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 2, 3, 2], (0, 2, 3)),
        ([250.0, 0.0, 10.0], (0, 10, 250)),
        ([0.5, 1.0] * 2, (0.5, 1)),
        (range(25), tuple(range(25))),
        ([True, False], (False, True)),
        (["off", "no", "none"], ("no", "none", "off")),
        (range(20, 101), None),
        (range(1000, 2000), None),
        ([0.1, 0.7, 0.3], None),
    ],
)
def test_the_default_action_type_follows_the_values(read, values, labels):
    data = read(table(action=list(values)))
    assert repr(data.schema.action.labels) == repr(labels)
    assert [data.schema.action.decode(action) for action in data.actions] == list(values)


def test_the_action_type_can_be_overridden(read):
    assert not read(table(action=[0, 10]), action_type="continuous").schema.action.discrete
    prices = read(table(action=range(1000)), action_type="discrete")
    assert prices.schema.action.labels == tuple(range(1000))
    mixed = read(table(action=[10, "hold", 5]), action_type="discrete")
    assert mixed.schema.action.labels == (5, 10, "hold")
    assert mixed.actions.ravel().tolist() == [1, 2, 0]


def test_several_action_columns_give_tuples_or_arrays(read):
    text = table(action=["b", "a", "b"], dose=[10, 2, 2], rate=[0.1, 0.2, 0.3])
    data = read(text, action=["action", "dose"])
    assert data.schema.action.labels == (("a", 2), ("b", 2), ("b", 10))
    assert data.actions.ravel().tolist() == [2, 0, 1]
    data = read(text, action=["dose", "rate"], features=["x"])
    assert data.actions.tolist() == [[10, 0.1], [2, 0.2], [2, 0.3]]
    assert read(text, action="rate", features=["x"]).schema.action.scalar
    assert not read(text, action=["rate"], features=["x"]).schema.action.scalar


def test_none_among_a_few_doses_is_an_action(read):
    with pytest.warns(InputWarning, match="line 3.*'none' among numbers"):
        assert read(table(action=[5, "none", 10])).schema.action.labels == (5, 10, "none")


def test_empty_actions_stay_and_empty_rewards_are_counted(read):
    text = table(action=["a", None, "b", "a", None], r=[1, None, None, None, None])
    with pytest.warns(InputWarning) as caught:
        data = read(text, reward="r")
    assert data.acted.tolist() == [True, False, False, False, False]
    assert "2 rewards not known, first on line 4" in str(caught[0].message)
    assert "1 row without an action, first on line 3" in str(caught[1].message)


def test_boolean_features_are_numbers(read):
    data = read(table(x=["TRUE", "", "false"]))
    assert data.schema.features == (Feature("x"),)
    assert_array_equal(data.observations.ravel(), [1, NAN, 0])


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", range(20), "no name"),
        ("Unnamed: 0", range(20), "no name"),
        ("when", ["2024-01-01"] * 20, "dates"),
        ("void", [None] * 20, "entirely empty"),
        ("note", [f"note {i}" for i in range(20)], "identifier or free text"),
    ],
)
def test_columns_that_are_no_features_are_left_out_with_a_warning(read, name, values, reason):
    with pytest.warns(InputWarning, match=reason):
        assert read(table(**{name: values})).schema.features == (Feature("x"),)


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"Done": [0, 1], "end": [0, 1]}, {"terminal": "end"}, "suggests the terminal"),
        ({"x": ["A", "a", "A"]}, {}, "'A', 'a' were read as one label"),
        ({"x": [1, "?", 2]}, {}, "line 3.*read as an empty cell"),
        ({"x": [1, 2, 1e9]}, {}, "line 4.*dominate"),
        ({"id": ["p1", "P1"]}, {"episode": "id"}, "different episodes"),
    ],
)
def test_doubtful_input_gets_a_warning(read, columns, roles, message):
    with pytest.warns(InputWarning, match=message):
        read(table(**columns), **roles)


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"x": [1, "high", 2]}, {}, "log.csv, line 3, column 'x': 'high' is not a number"),
        ({"x": [1, 2, "-inf"]}, {}, "line 4, column 'x': -inf is infinite"),
        ({"x": [1, 1e30, 2]}, {}, "line 3, column 'x': 1e+30 would ruin"),
        ({"r": [1, 1e15, 2]}, {"reward": "r"}, "line 3, column 'r': 1e+15 would ruin"),
        ({"x": ["1.5 kg", "2 kg"]}, {}, "number with a unit"),
        ({"action": [0, 1, "l"]}, {}, "line 4, column 'action': 'l' is not a number"),
        ({"action": ["a", "b"]}, {"action_type": "continuous"}, "'a' is not a number"),
        ({"action": [None, None]}, {}, "no row has an action"),
        ({"r": [None, None]}, {"reward": "r"}, "holds no reward"),
        ({"end": [0, 2]}, {"terminal": "end"}, "line 3, column 'end': 2 is not a flag"),
        ({"id": [1, None]}, {"episode": "id"}, "line 3, column 'id': the episode id is missing"),
        ({"id": [1, 1, "Total"]}, {"episode": "id"}, "line 4, column 'id': 'Total' looks like"),
        ({"x": ["kg", 1, 2], "action": ["mg", 1, 2]}, {}, "holds units"),
        ({"t": [1, None]}, {"time": "t"}, "line 3, column 't': the time is empty"),
        ({"t": ["dawn", "dusk"]}, {"time": "t"}, "'dawn' cannot be read as a time"),
        ({"t": ["01/02/2024", "03/02/2024"]}, {"time": "t"}, "day/month or month/day"),
        ({"t": ["13/01/2024", "01/14/2024"]}, {"time": "t"}, "cannot be read as a time"),
        ({"t": ["2024-01-01", "2024-02-30"]}, {"time": "t"}, "line 3, column 't': '2024-02-30'"),
        ({"t": ["2024-01-01 08:00Z", "2024-01-01 09:00"]}, {"time": "t"}, "no time zone"),
        (
            {"id": [4, 5, 4], "t": ["1", "1", "1.0"]},
            {"episode": "id", "time": "t"},
            "line 4, column 't': the time '1.0' is also on line 2, in the same episode 4",
        ),
        (
            {"id": [4, 4], "end": [1, 0]},
            {"episode": "id", "terminal": "end"},
            "line 2, column 'end': this flag ends episode 4, but the episode goes on to line 3",
        ),
        ({"reward": [1]}, {"reward": "rewrad"}, "Did you mean 'reward'?"),
        ({"x": [1]}, {"ignore": ["y"]}, "no column 'y'"),
        ({"x": [1]}, {"features": ["x", "action"]}, "as action and as feature"),
        ({"x": [1]}, {"action_type": "binary"}, "'binary'"),
        ({"x": [f"v{i}" for i in range(1001)]}, {"features": ["x"]}, "the limit is 1,000"),
        ({"action": range(10_001)}, {"action_type": "discrete"}, "the limit is 10,000"),
    ],
)
def test_unusable_input_is_refused_with_its_place(read, columns, roles, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(table(**columns), **roles)


def test_the_labels_of_all_features_have_a_limit():
    columns = {f"x{i}": np.arange(1000) for i in range(21)}
    with pytest.raises(InputError, match=r"'x20'.*21,000 distinct labels; the limit is 20,000"):
        Dataset.read(columns | {"action": np.ones(1000)}, categorical=list(columns))


def test_conventional_names_need_no_options_and_yield_to_given_ones(read):
    text = table(Episode_ID=[1, 1, 2], Step=[1, 0, 0], REWARD=[1, 2, 3], is_done=[1, 0, 0])
    data = read(text)
    assert (data.rewards.tolist(), data.terminal.tolist()) == ([2, 1, 3], [True, False])
    assert data.schema.features == (Feature("x"),)
    assert read(text, ignore=["reward"]).rewards is None
    with pytest.warns(InputWarning, match="'Step' was not given as the time.*runs backwards"):
        assert read(text, features=["step"], ignore=["is_done"]).rewards.tolist() == [1, 2, 3]


def test_ids_that_were_not_given_as_the_episode_are_refused(read):
    with pytest.raises(InputError, match="one episode, but column 'patient' looks like episode"):
        read(table(patient=[4, 4, 9, 9]))


def test_numbers_can_be_declared_labels(read):
    data = read(table(x=[7, 1, "", 7]), categorical=["x"])
    assert data.schema.features == (Feature("x", ("1", "7")),)
    assert_array_equal(data.observations.ravel(), [1, 0, NAN, 1])


def test_a_final_observation_needs_no_action_and_time_steps_may_be_irregular(read):
    data = read(table(episode=[1, 1, 1, 2], time=[0.5, 90, 1, 0], action=[20.5, None, 99.5, 60]))
    assert data.starts.tolist() == [0, 3, 4]
    assert_array_equal(data.actions.ravel(), [20.5, 99.5, NAN, 60])


def test_a_log_without_an_action_column_lists_its_columns(read):
    with pytest.raises(InputError, match="Its columns are 'x', 'dose'"):
        read("x,dose\n1,2\n")


@pytest.mark.parametrize(
    ("name", "roles", "n_features"),
    [
        ("icu_demo_4h", ("stay", "time", "vasopressor", "survived"), 11),
        ("oralytics", ("user_id", "user_decision_t", "action", "quality"), 6),
        ("bus_engines", ("bus_id", "period", "replaced", None), 3),
        ("pbcseq", ("id", "day", "trt", None), 14),
    ],
)
def test_real_logs_match_a_plain_reading_cell_by_cell(shared_data, name, roles, n_features):
    path = shared_data / "logs" / f"{name}.csv"
    episode, time, action, reward = roles
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        data = Dataset.read(path, episode=episode, time=time, action=action, reward=reward)
    with path.open() as file:
        rows = list(csv.DictReader(file))
    assert sorted(data.lines) == list(range(2, len(rows) + 2))
    assert len(data.schema.features) == n_features
    times = defaultdict(list)
    for i, row in enumerate(rows[line - 2] for line in data.lines):
        assert str(data.episode_ids[data.episodes[i]]) == row[episode]
        assert str(data.schema.action.decode(data.actions[i])) == row[action]
        assert reward is None or data.rewards[i] == float(row[reward])
        for feature, stored in zip(data.schema.features, data.observations[i], strict=True):
            cell = row[feature.name]
            assert feature.decode(stored) == (
                None if not cell else cell if feature.labels else float(cell)
            )
        times[row[episode]].append(row[time].zfill(20))
    assert all(steps == sorted(steps) for steps in times.values())

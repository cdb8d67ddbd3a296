"""Blanks, codes, clocks, ends and cells as loggers and people really leave them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control import Controller, Dataset, InputError
from abc_control.corpus.dataset import read_like
from abc_control.corpus.readers import read_history
from abc_control.corpus.readers.formats.trajectories import split_values
from toy_logs import TABLE, drift_arrays

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")


def costs(n=400, seed=0):
    """Separate decisions, in which "dear" costs 2 and "cheap" 1."""
    rng = np.random.default_rng(seed)
    action = rng.choice(["cheap", "dear"], n)
    reward = np.where(action == "dear", -2, -1) + rng.normal(0, 0.1, n)
    return pd.DataFrame({"x": rng.integers(3, size=n), "action": action, "reward": reward})


def walks(n=12, length=8):
    log = drift_arrays(n, length=length)
    return pd.DataFrame(
        {
            "episode": np.arange(n * length) // length,
            "step": np.arange(n * length) % length,
            "x": log["observations"][:, 0],
            "action": log["actions"],
            "reward": log["rewards"],
        }
    )


def same(a, b):
    for name in ("observations", "actions", "rewards", "starts", "terminal"):
        assert_array_equal(getattr(a, name), getattr(b, name))


def test_an_unknown_reward_is_not_the_best_of_all_costs(tmp_path):
    log = costs()
    log.loc[(log.action == "dear") & (log.index % 4 > 0), "reward"] = np.nan
    with pytest.raises(InputError, match=r"no cell says 0.*empty=\{'reward': 0\}"):
        Dataset.read(log, independent=True)
    with_zero = log.assign(reward=log.reward.where(log.index != 1, 0.0))
    for frame, empty, best in (
        (log, {"reward": "unknown"}, "cheap"),
        (with_zero, None, "cheap"),
        (log, {"reward": 0}, "dear"),
    ):
        data = Dataset.read(frame, independent=True, empty=empty)
        Controller.fit(data, TABLE).save(tmp_path / "m.abc")
        decision = Controller.load(tmp_path / "m.abc").decide([1])
        assert decision.action == best
        if best == "cheap":
            assert decision.versus("dear").value == pytest.approx(-2, abs=0.2)


def test_a_row_with_an_unknown_reward_is_history_and_says_so():
    log = walks()
    log.loc[3, "reward"] = np.nan
    controller = Controller.fit(Dataset.read(log), TABLE)
    data = controller._model.search.data
    assert (data.acted[3], data.actions[3, 0]) == (False, log.action[3])
    assert log.reward[:8].min() <= data.rewards[3] <= log.reward.max()
    row = controller.review(data, 0).decisions[3]._history.row
    assert row.reward is None
    assert controller.revalued("2 * reward")._model.search.data.acted.sum() == len(log) - 1


def test_rewards_typed_only_on_last_rows_are_ordinary_and_a_missing_one_ends_nothing():
    log = walks().assign(done=lambda f: f.step == 7)
    typed = log.assign(reward=np.where(log.done, log.episode % 2 - 0.5, np.nan))
    same(Dataset.read(typed), Dataset.read(typed.fillna(0)))
    successes = log.assign(reward=np.where(log.done & (log.episode % 2 == 0), 1, np.nan))
    same(Dataset.read(successes), Dataset.read(successes.fillna(0)))
    typed.loc[7, "reward"] = np.nan
    for data in (Dataset.read(typed), Dataset.read(typed, outcome="reward")):
        assert data.terminal.tolist() == [False] + [True] * 11


@pytest.mark.parametrize(("given", "nothing"), [(5, 0), ("aspirin", "none"), ("K", "NA")])
def test_a_blank_dose_must_be_explained_and_then_nothing_can_be_advised(
    cli, tmp_path, given, nothing
):
    log = costs().assign(action=lambda f: f.action.map({"dear": given}))
    log.to_csv(path := tmp_path / "log.csv", index=False)
    status, _, errors = cli("fit", path, "--independent", "--out", tmp_path / "m.abc")
    assert (status, "--empty 'action=" in errors) == (2, True)
    options = "--independent", "--encoder", "identity", "--empty", f"action={nothing}"
    assert cli("fit", path, *options, "--out", tmp_path / "m.abc")[0] == 0
    controller = Controller.load(tmp_path / "m.abc")
    assert controller.decide([1]).action == nothing
    assert read_like(path, controller._model.search.data.schema).acted.all()


@pytest.mark.parametrize("code", [-9999, -999.25, 9999, 65535, -99])
def test_a_code_far_from_the_other_values_is_an_empty_cell(code):
    log = walks()
    coded, blank = (log.assign(x=log.x.where(log.index % 20 > 0, cell)) for cell in (code, np.nan))
    data = Dataset.read(coded)
    same(data, Dataset.read(blank))
    assert_array_equal(read_like(coded, data.schema).observations, data.observations)
    assert Dataset.read(coded, missing=[]).observations[0, 0] == code
    assert Dataset.read(log.assign(x=np.linspace(0, code, len(log)))).observations[-1, 0] == code


@pytest.mark.parametrize(("column", "code"), [("x", 999), ("x", -32000), ("reward", -999)])
def test_a_number_that_may_be_a_code_must_be_explained(column, code):
    log = walks()
    log.loc[[2, 30], column] = code
    with pytest.raises(InputError, match=f"missing=\\[{code}\\]"):
        Dataset.read(log)
    same(Dataset.read(log, missing=[code]), Dataset.read(log.replace(code, np.nan)))


def test_a_column_that_is_one_row_late_is_moved_up_or_asked_about():
    log = walks()
    log.loc[log.step == 7, ["action", "reward"]] = np.nan
    late = log.groupby("episode").shift()
    for moved in (["action", "reward"], ["reward"]):
        frame = log.assign(**{name: late[name] for name in moved})
        data = Dataset.read(frame)
        same(data, Dataset.read(log))
        same(read_like(frame, data.schema, rewards=True), data)
    only = log.assign(action=late.action).drop(columns="reward")
    with pytest.raises(InputError, match=r"lagged=\['action'\]"):
        Dataset.read(only)
    assert_array_equal(Dataset.read(only, lagged=["action"]).actions, Dataset.read(log).actions)


def timed(times, **options):
    log = pd.DataFrame({"time": times, "x": np.arange(len(times)) + 0.5, "action": 1})
    return Dataset.read(log, **options)


@pytest.mark.parametrize(
    "times",
    [
        ["22:00", "23:00", "00:00", "01:00"],
        ["8:00 PM", "4:00 AM", "12:00 PM", "8:00 PM", "4:00 AM"],
        ["2024-03-01 10:00 GMT+0200", "2024-03-01 09:00 GMT+0000", "2024-03-01 08:00 GMT-0200"],
        ["Mar 01 2024 10:00 UTC+2", "Fri Mar 01 2024 09:00:00 GMT+0000 (Greenwich Mean Time)"],
    ],
)
def test_times_keep_their_true_order_in_a_file_written_either_way(times):
    assert timed(times).times.tolist() == times
    assert timed(times[::-1]).times.tolist() == times


def test_a_clock_that_was_set_back_is_refused_but_a_late_entry_is_sorted():
    times = pd.date_range("2024-10-26 22:00", periods=40, freq="7min", tz="UTC")
    local = times.tz_convert("Europe/Paris")
    with pytest.raises(InputError, match="clock is set back"):
        timed(local.tz_localize(None))
    assert timed(local).observations[:, 0].tolist() == (np.arange(40) + 0.5).tolist()
    for order in ([*range(10), *range(11, 40), 10], [*range(0, 40, 2), *range(1, 40, 2)]):
        assert_array_equal(timed(times[order]).observations[:, 0], np.argsort(order) + 0.5)
    with pytest.raises(InputError, match="several days"):
        timed(["06:00", "21:30", "13:00", "06:05", "22:00"])


@pytest.mark.parametrize("name", ["hour", "measured"])
def test_rows_that_an_unnamed_time_shows_to_be_newest_first_are_refused(name):
    log = walks().rename(columns={"step": name})
    if name == "measured":
        log[name] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log[name], "h")
    with pytest.raises(InputError, match=f"'{name}' .* runs backwards"):
        Dataset.read(log[::-1])
    assert_array_equal(Dataset.read(log[::-1], time=name).rewards, Dataset.read(log).rewards)


def test_an_outage_in_a_regular_log_is_no_step():
    log = walks().assign(done=lambda f: f.step == 7, fate=lambda f: f.episode % 2)
    log.loc[(log.episode == 1) & (log.step > 4), "step"] += 100
    data = Dataset.read(log, outcome="fate", reward="reward")
    assert data.episode_ids[:4] == (0, 1, "1 (part 2)", 2)
    assert (data.starts[:4].tolist(), data.terminal[:3].tolist()) == ([0, 8, 13, 16], [1, 0, 1])
    assert np.flatnonzero(data.rewards != log.reward)[0] == 15
    assert Dataset.read(log, max_gap=200).n_episodes == 12
    controller = Controller.fit(data, TABLE)
    assert controller.decide(log[log.episode == 1], step=6)._history.row.step == 1
    assert len(controller.decide_all(log)) == 12
    assert controller.without([1])._model.search.data.episode_ids[:2] == (0, 2)


@pytest.mark.parametrize("names", [("patient", "hour"), ("Fall", "Stunde"), ("episode", "hour")])
def test_a_renamed_episode_or_time_column_is_refused(names):
    log = walks()
    schema, renamed = Dataset.read(log).schema, dict(zip(("episode", "step"), names, strict=True))
    frame = log.rename(columns=renamed)
    with pytest.raises(InputError, match="rename it"):
        read_like(frame[::-1], schema)
    assert read_like(frame[:8], schema).n_episodes == 1


def test_an_old_style_done_is_no_real_end_where_the_time_ran_out():
    log = walks(4).drop(columns=["episode", "step"]).drop(index=[30, 31])
    log = log.assign(done=log.index.isin([7, 15, 23, 29]), truncated=log.index.isin([7, 15, 23]))
    arrays = {"observations": log[["x"]], "actions": log.action, "rewards": log.reward}
    for data in (
        Dataset.read(log),
        Dataset.read(log.rename(columns={"truncated": "TimeLimit.truncated"})),
        Dataset.read(arrays | {"dones": log.done, "timeouts": log.truncated}),
        Dataset.from_arrays(**arrays, terminals=log.done, timeouts=log.truncated),
    ):
        assert data.terminal.tolist() == [False, False, False, True]
    by_chance = log.rename(columns={"done": "terminated"}).assign(truncated=log.index == 7)
    assert Dataset.read(by_chance).terminal.all()


def test_timeouts_that_are_one_row_late_are_moved_up():
    log = drift_arrays(12, length=30)
    log["observations"] = log["observations"][:, :1]
    late = log | {"timeouts": np.append(False, log["timeouts"][:-1])}
    same(Dataset.from_arrays(**late), Dataset.from_arrays(**log))
    following = log["observations"] + 0.3 * log["actions"][:, None]
    same(Dataset.read(late | {"next_observations": following}), Dataset.read(log))
    same(Dataset.from_arrays(**late, next_observations=following), Dataset.from_arrays(**log))
    columns = {"x": log["observations"][:, 0], "next_x": following[:, 0], "action": log["actions"]}
    table = pd.DataFrame(columns | {"timeout": late["timeouts"]})[:60]
    assert Dataset.read(table).starts.tolist() == [0, 30, 60]


def test_a_row_that_only_records_a_reset_is_no_case():
    gymnasium = pytest.importorskip("gymnasium")
    envs, rows = gymnasium.make_vec("CartPole-v1", 1, "sync"), []
    seen, rng = envs.reset(seed=0)[0], np.random.default_rng(0)
    for action in rng.integers(2, size=(300, 1)):
        after, reward, ended, cut, _ = envs.step(action)
        rows.append((seen[0], action[0], reward[0], ended[0], cut[0]))
        seen = after
    seen, actions, rewards, ended, cut = map(np.array, zip(*rows, strict=True))
    data = Dataset.from_arrays(seen, actions, rewards, terminals=ended, timeouts=cut)
    assert_array_equal(data.acted, rewards == 1)
    assert np.abs(data.observations[data.starts[:-1]]).max() < 0.05


@pytest.mark.parametrize("seed", range(20))
def test_honest_ends_stay_where_they_are(seed):
    log = drift_arrays(3 + seed, seed, length=4 + seed % 7)
    log["rewards"] *= log["timeouts"]
    data = Dataset.from_arrays(**log)
    assert_array_equal(data.last, log["timeouts"])
    assert data.acted.all()


@pytest.mark.parametrize("ending", ["3,9", "3,9\n"])
def test_a_row_that_was_cut_off_is_refused(tmp_path, ending):
    (path := tmp_path / "log.csv").write_text(f"step,spo2,action\n0,95,a\n1,88,b\n2,91,a\n{ending}")
    with pytest.raises(InputError, match="line 5, column 'spo2': the row seems to be cut off at 9"):
        Dataset.read(path)
    path.write_text("action,spo2\na,95\nb,88\na,91\nb,9")
    with pytest.raises(InputError, match="cut off at 9"):
        Dataset.read(path)
    path.write_text("step,spo2,action\n0,95,a\n1,88,b\n2,91,a\n3,93")
    assert Dataset.read(path).observations[-1, 0] == 93


@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "#NAME?", "#####", "#WERT!"])
@pytest.mark.parametrize("column", ["action", "site", "episode"])
def test_a_spreadsheets_error_is_no_label(cell, column):
    log = pd.DataFrame({"episode": ["p"] * 4, "site": ["a", "b"] * 2, "action": ["on", "off"] * 2})
    log.loc[2, column] = cell
    with pytest.raises(InputError, match="spreadsheet's error"):
        Dataset.read(log)


def test_sodium_is_an_action():
    data = Dataset.read(pd.DataFrame({"x": [1, 2, "Na"], "action": ["K", "Na", "NA"]}))
    assert (data.schema.action.labels, data.acted.tolist()) == (("K", "Na"), [True, True, False])
    assert np.isnan(data.observations[2, 0])


def test_a_merged_reward_is_paid_once(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [
        ["episode", "x", "action", "reward"],
        [1, 5, "a", 10],
        [1, 6, "b"],
        [1, 4, "a"],
        [2, 5, "b", 3],
    ]:
        book.active.append(row)
    book.active.merge_cells("D2:D4")
    book.save(path := tmp_path / "log.xlsx")
    assert Dataset.read(path).rewards.tolist() == [0, 0, 10, 3]
    assert Dataset.read(path, reward="-reward").rewards.tolist() == [0, 0, -10, -3]
    assert Dataset.read(path, outcome="reward").rewards.tolist() == [0, 0, 10, 3]


def test_a_dose_is_the_same_in_single_and_double_precision(tmp_path):
    double = pd.DataFrame({"x": np.arange(6.0), "action": [0.1, 0.3] * 3})
    single = double.astype("float32")
    double.to_csv(tmp_path / "log.csv", index=False)
    for first, later in ((single, tmp_path / "log.csv"), (double, single.astype(float))):
        data = Dataset.read(first)
        assert data.schema.action.labels == (0.1, 0.3)
        assert_array_equal(read_like(later, data.schema).actions, data.actions)


def test_a_dict_inside_a_tuple_goes_by_its_keys():
    observations = (np.arange(4.0), {"b": np.arange(4) + 20.0, "a": np.arange(4) + 10.0})
    logged = np.column_stack(list(split_values(observations, "x", "").values()))
    schema = Dataset.from_arrays(logged, [0, 1, 0, 1]).schema
    for seen in ((0.0, {"b": 20.0, "a": 10.0}), [(0.0, {"b": 20.0, "a": 10.0})]):
        assert_array_equal(read_history(seen, None, schema)[0], logged[:1])


@pytest.mark.parametrize("style", [str, repr, lambda a: str(a.tolist()), lambda a: str(tuple(a))])
def test_printed_arrays_are_columns_in_training_and_later(tmp_path, style):
    states = np.random.default_rng(0).normal(size=(6, 3)).round(3)
    pd.DataFrame({"state": list(map(style, states)), "action": [0, 1] * 3}).to_csv(
        path := tmp_path / "log.csv", index=False
    )
    data = Dataset.read(path)
    assert_array_equal(data.observations, states)
    assert_array_equal(read_like(path, data.schema).observations, states)


@pytest.mark.parametrize("nothing", [None, [None], {"x": None}, [np.nan]])
def test_a_policy_does_not_act_on_nothing(nothing):
    policy = Controller.fit(Dataset.read(walks()), TABLE).policy()
    with pytest.raises(InputError):
        policy(nothing)
    assert policy.decision is None


def test_small_files_that_would_fill_the_memory_are_refused(tmp_path):
    (path := tmp_path / "line.gz").write_bytes(gzip.compress(b"x,action\n" + b"1," * 9_000_000, 1))
    with pytest.raises(InputError, match="limit"):
        Dataset.read(path)
    rows = [{"x": "a" * 200_000, "action": 0}, {"x": "b", "action": 1}]
    (path := tmp_path / "label.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="the limit is 131,072"):
        Dataset.read(path)
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = arrow.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["a" * 100_000])
    table = arrow.table({"x": texts, "action": np.zeros(100_000)})
    for keep in (True, False):
        parquet.write_table(table, path, compression="zstd", store_schema=keep)
        with pytest.raises(InputError, match="unpacks to more than 256 MiB"):
            Dataset.read(path)


@pytest.mark.parametrize("units", ["degC,-,", "°C,,1", "-,%,-", "[K],[-],[-]", ",on/off,", "a,b,c"])
def test_a_row_of_units_is_no_step_whatever_is_called_missing(tmp_path, units):
    rows = [f"{20 + i % 5},{('on', 'off')[i % 2]},{i % 3}" for i in range(12)]
    (path := tmp_path / "log.csv").write_text("\n".join(["temp,action,reward", units, *rows, ""]))
    with pytest.raises(InputError, match=r"line 2.*units"):
        Dataset.read(path, missing=units.split(","))

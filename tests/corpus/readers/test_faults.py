"""The real data's folder of untidy files gives the results that its README lists."""

import json

import numpy as np
import pytest

from abc_control import Controller, Dataset, InputError, InputWarning, prepare
from abc_control.cli.options import written
from toy_logs import TABLE

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")


@pytest.fixture
def read(shared_data, cli):
    """Reads as ``fit`` does, and checks that ``inspect`` comes to the same."""

    def both(name, **options):
        path = shared_data / "faults" / name
        status, output, errors = cli("inspect", path, *written(options), "--json")
        try:
            data = Dataset.read(path, **options)
        except InputError as error:
            refusal = error
        else:
            found = json.loads(output)
            features = [one["name"] for one in found["columns"] if "feature" in one["role"]]
            assert (found["episodes"]["count"], features) == (data.n_episodes, names(data))
            assert found["rows_without_action"] == np.isnan(data.actions[:, 0]).sum()
            return data
        assert (status, str(refusal) in errors) == (2, True)
        raise refusal

    return both


def names(data):
    return [feature.name for feature in data.schema.features]


@pytest.mark.parametrize("time", [None, "Time", ["Date", "Time"], ["Time", "Date"]])
def test_date_and_clock(read, time):
    data = read("date_and_clock.csv", action="bolus", time=time)
    assert data.observations.tolist() == [[140], [182], [151], [110]]


def test_sentinels(read):
    data = read("sentinel_action.csv", action="valve")
    assert np.sum(~data.acted) == 18
    assert Controller.fit(data, TABLE).decide([21.0]).action == pytest.approx(40, abs=5)
    assert np.isnan(read("sentinel_feature.csv").observations).sum(axis=0).tolist() == [16, 0]


def test_action_one_row_late(read):
    data = read("action_one_row_late.csv")
    right = (data.actions[:, 0] == 1) == (data.observations[:, 0] > 0)
    assert (data.acted.sum(), np.mean((data.rewards == right)[data.acted]) > 0.99) == (600, True)


@pytest.mark.parametrize("name", ["start_flags.npz", "start_flags.csv"])
def test_start_flags(read, name):
    data = read(name)
    assert (data.starts.tolist(), data.rewards.tolist()) == ([0, 3, 8, 12], list(range(1, 13)))
    assert names(data) in (["level"], ["x0", "x1"])


def test_printed_cells(read):
    data = read("printed_action.csv")
    assert np.abs(data.actions - (2 * data.observations - 1)).max() < 0.3
    assert names(read("printed_arrays.csv")) == ["state.0", "state.1", "state.2", "load"]


def test_other_libraries_logs(read):
    data = read("d3rlpy_1.h5")
    assert (data.starts.tolist(), data.terminal.tolist()) == ([0, 3, 6], [False, True])
    roles = {"episode": "eps_id", "time": "t", "action": "actions", "terminal": "dones"}
    data = read("rllib_steps.jsonl", **roles, reward="rewards")
    assert (data.n_episodes, names(data)) == (2, ["obs.0", "obs.1"])
    assert data.final_observations[0].tolist() == [1.25, -0.95]
    data = read("lerobot.parquet")
    assert names(data) == ["observation.state.0", "observation.state.1"]
    assert (data.n_episodes, data.rewards.tolist()) == (2, [0, 0, 1] * 2)
    assert names(read("dask_index.parquet")) == ["level"]


@pytest.mark.parametrize(
    ("name", "cause"), [("delta", "Delta Lake"), ("uncomputed.xlsx", "never computed")]
)
def test_what_cannot_be_read_is_refused_by_its_cause(read, name, cause):
    with pytest.raises(InputError, match=cause):
        read(name)


def test_no_features(read):
    assert Controller.fit(read("no_features.csv"), TABLE).decide([]).action == "b"


def test_logs_in_episodes_and_batches(read):
    old, new = read("d3rlpy_1.h5"), read("d3rlpy_2.h5")
    assert (new.starts.tolist(), new.terminal.tolist()) == ([0, 3, 6], [False, True])
    assert (new.observations == old.observations).all()
    roles = {"episode": "eps_id", "time": "t", "action": "actions", "terminal": "dones"}
    steps = read("rllib_steps.jsonl", **roles, reward="rewards")
    for name in ("rllib_batches.jsonl", "rllib_batches_of_one.jsonl"):
        data = read(name, **roles, reward="rewards")
        for key in ("observations", "actions", "rewards", "starts", "final_observations"):
            np.testing.assert_array_equal(getattr(data, key), getattr(steps, key))


def test_statisticians_files(read):
    data = read("visits.dta")
    assert (data.n_episodes, data.rewards.tolist()) == (2, [1, 2, 3, 4, 5, 6])
    data = read("spaces.dat", episode="ID", time="TIME", action="AMT")
    assert (data.n_episodes, np.isnan(data.observations).sum(axis=0).tolist()) == (2, [0, 2])


def test_tied_and_absent_times(read):
    with pytest.warns(InputWarning, match="file's order"):
        data = read("tied_times.csv", episode="id", time="minute", action="dose")
    assert data.lines.tolist() == [2, 3, 4, 5]
    with pytest.warns(InputWarning, match="skipped 2 rows"):
        data = read("device_preamble.csv", action="Insulin", features=["Glucose"])
    assert (data.lines.tolist(), data.observations[:, 0].tolist()) == ([4, 5, 6], [131, 158, 149])


def test_zone_names(read):
    data = read("zone_names.csv", action="valve", max_gap=15 * 60)
    assert (data.n_episodes, data.lines.tolist()) == (1, [2, 3, 4, 5])


def test_status_words(read):
    words = ["Bad Input", "I/O Timeout", "unavailable"]
    data = read("status_words.csv", action="valve", missing=words)
    assert (len(data), names(data), np.isnan(data.observations).sum()) == (12, ["flow"], 3)


@pytest.mark.parametrize("name", ["hour_24_iso.csv", "hour_24_no_year.csv"])
def test_hour_24(read, name):
    action = "OFFICE:Heating Setpoint [C](Hourly)"
    data = read(name, time="Date/Time", action=action, max_gap=3600)
    assert data.n_episodes == 1
    assert data.observations[:, 0].tolist() == [20.5, 20.1, 19.7, 19.3, 18.9, 18.5]


def test_single_decisions(read, shared_data, cli):
    data = read("single_decisions.csv", ignore=["customer"], independent=True)
    assert (data.n_episodes, names(data)) == (240, ["spend"])
    path = shared_data / "faults" / "single_decisions.csv"
    assert "--independent" in json.loads(cli("inspect", path, "--json")[1])["command"]


def test_sensor_offline(read, shared_data):
    log = prepare(shared_data / "faults/sensor_offline/recipe.toml").log
    offline = log.step_start.between("2031-03-03 20:10Z", "2031-03-04 06:10Z")
    assert (offline.sum(), log.room[offline].isna().all()) == (20, True)
    data = read("sensor_offline/recipe.toml")
    assert not data.acted[np.roll(offline, -1)].any()


def test_query_export(read):
    data = read("query_export/recipe.toml")
    assert data.acted.sum() == 95
    assert not np.isnan(data.observations).any()

"""D4RL's files, dictionaries and names."""

import json
import os
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from abc_control import Dataset, InputError, InputWarning
from abc_control.corpus.readers.formats import d4rl_names

pytestmark = pytest.mark.filterwarnings("error::abc_control.InputWarning")

STARTS = [0, 5, 8, 13, 15, 19]  # timeout, terminal, timeout, terminal, no flag


def arrays(*without):
    rng, rows = np.random.default_rng(0), np.arange(19)
    seen = rng.normal(size=(19, 3)).astype(np.float32)
    following = np.roll(seen, -1, axis=0)
    following[np.subtract(STARTS[1:], 1)] = 100 + np.arange(5)[:, None]
    found = {
        "observations": seen,
        "next_observations": following,
        "actions": rng.uniform(-1, 1, (19, 2)).astype(np.float32),
        "rewards": rng.normal(size=(19, 1)).astype(np.float32),
        "terminals": np.isin(rows, [7, 14]).astype(np.float32),
        "timeouts": np.isin(rows, [4, 12]),
        "infos/qpos": rng.normal(size=(19, 4)),
        "metadata/algorithm": "SAC",
        "metadata/policy/fc0/weight": np.ones((7, 3)),
    }
    return {key: values for key, values in found.items() if key not in without}


def write(path, content):
    with h5py.File(path, "w") as file:
        file.update(content)
    return path


@pytest.fixture(params=["hdf5", "npz", "dictionary"])
def source(request, tmp_path):
    def save(content):
        if request.param == "npz":
            np.savez(tmp_path / "log.npz", **content)
            return tmp_path / "log.npz"
        return write(tmp_path / "log.hdf5", content) if request.param == "hdf5" else content

    return save


@pytest.fixture(autouse=True)
def _no_package(monkeypatch, tmp_path):
    monkeypatch.setattr(d4rl_names, "_package", lambda: None)
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path))


def check(data, expected):
    assert data.starts.tolist() == STARTS
    assert data.terminal.tolist() == [False, True, False, True, False]
    assert_array_equal(data.observations, expected["observations"])
    assert_array_equal(data.actions, expected["actions"])
    assert_array_equal(data.rewards, np.ravel(expected["rewards"]))


def test_column_rewards_float_terminals_and_metadata_are_read(source):
    data = Dataset.read(source(arrays()))
    check(data, arrays())
    assert data.final_observations[:, 0].tolist() == [100, 101, 102, 103, 104]


def test_without_next_observations_none_is_made_up(source):
    data = Dataset.read(source(arrays("next_observations")))
    check(data, arrays())
    assert data.final_observations is None


def test_shifted_observations_never_cross_into_the_following_episode(source):
    log = arrays()
    log["next_observations"] = np.roll(log["observations"], -1, axis=0)
    assert Dataset.read(source(log)).final_observations is None
    named = {key: log[key] for key in list(log)[:6]}
    assert Dataset.from_arrays(**named).final_observations is None


def test_without_timeouts_a_jump_in_the_observations_ends_an_episode(source):
    with pytest.warns(InputWarning, match="ended 2 episodes with a timeout, first on row 4"):
        check(Dataset.read(source(arrays("timeouts"))), arrays())


def test_without_timeouts_or_next_observations_the_time_limit_can_be_given(source):
    log = source(arrays("timeouts", "next_observations"))
    assert Dataset.read(log).starts.tolist() == [0, 8, 15, 19]
    check(Dataset.read(log, max_steps=5), arrays())


@pytest.mark.parametrize("limit", [7, 50, 200])
def test_resets_that_no_flag_marks_are_refused_with_their_period(limit):
    rng = np.random.default_rng(limit)
    starts, moves = rng.normal(0, 9, (12, 1, 3)), rng.normal(0, 0.2, (12, limit, 3))
    n_rows = 12 * limit
    log = {"actions": rng.random(n_rows), "rewards": rng.random(n_rows)}
    log["terminals"] = np.zeros(n_rows)
    with_resets = (starts + moves.cumsum(axis=1)).reshape(n_rows, 3)
    with pytest.raises(InputError, match=f"max_steps={limit},"):
        Dataset.read(log | {"observations": with_resets})
    assert Dataset.read(log | {"observations": with_resets}, max_steps=limit).n_episodes == 12
    one_run = moves.reshape(n_rows, 3).cumsum(axis=0)
    with_a_clock = np.column_stack([one_run, np.arange(n_rows) % limit])
    assert Dataset.read(log | {"observations": with_a_clock}).n_episodes == 1


def test_each_row_of_a_run_of_terminals_ends_an_episode(source):
    log = arrays("next_observations")
    log["terminals"][8:10] = 1
    with pytest.warns(InputWarning, match="2 terminal rows directly after another"):
        data = Dataset.read(source(log))
    assert data.starts.tolist() == [0, 5, 8, 9, 10, 13, 15, 19]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.ones(18)}, "'rewards' has 18 rows but 'observations' has 19"),
        ({"rewards": np.ones((19, 2))}, "'rewards' has 2 values per row"),
        ({"terminals": np.full(19, 0.5)}, "row 0, column 'terminals': 0.5 is not a flag"),
        ({"actions": np.full((19, 2), np.inf)}, "row 0, column 'a0': inf is infinite"),
        ({"next_observations": np.ones((19, 2))}, "has 2 features"),
    ],
)
def test_unusable_arrays_are_refused(source, change, message):
    with pytest.raises(InputError, match=message):
        Dataset.read(source(arrays() | change))


def test_a_name_is_found_in_the_cache_or_gives_its_address(tmp_path):
    with pytest.raises(InputError, match=r"Get http.*gym_mujoco_v2/hopper_medium-v2\.hdf5"):
        Dataset.read("hopper-medium-v2")
    with pytest.raises(InputError, match="Did you mean 'hopper-medium-v2'"):
        Dataset.read("hoper-medium-v2")
    write(tmp_path / "hopper_medium-v2.hdf5", arrays())
    check(Dataset.read("hopper-medium-v2"), arrays())


def test_an_installed_package_adds_its_names_folder_and_scores(tmp_path, monkeypatch):
    (folder := tmp_path / "own").mkdir()
    write(folder / "new.hdf5", arrays())
    infos = SimpleNamespace(
        DATASET_URLS={"new-task-v0": "somewhere/new.hdf5"},
        REF_MIN_SCORE={"new-task-v0": 10},
        REF_MAX_SCORE={"new-task-v0": 30},
    )
    package = SimpleNamespace(infos=infos, offline_env=SimpleNamespace(DATASET_PATH=folder))
    monkeypatch.setattr(d4rl_names, "_package", lambda: package)
    check(Dataset.read("new-task-v0"), arrays())
    assert Dataset.d4rl_score("new-task-v0", 15) == 25


def test_a_known_file_without_timeouts_gets_its_tasks_time_limit(tmp_path):
    log = {
        "observations": np.ones((2500, 1)),
        "actions": np.ones(2500),
        "terminals": np.zeros(2500),
    }
    write(tmp_path / "hopper_medium.hdf5", log)
    assert Dataset.read("hopper-medium-v0").starts.tolist() == [0, 1000, 2000, 2500]


def test_the_score_is_0_for_a_random_policy_and_100_for_an_expert():
    assert Dataset.d4rl_score("hopper-medium-v2", [-20.272305, 3234.3]) == pytest.approx([0, 100])
    with pytest.raises(InputError, match="no reference returns"):
        Dataset.d4rl_score("pendulum", 1.0)


@pytest.fixture(scope="module")
def by_d4rl(tmp_path_factory):
    python = Path(os.environ.get("ABC_CONTROL_D4RL", ".venv-d4rl/bin/python"))
    if not python.exists():
        pytest.skip("set ABC_CONTROL_D4RL to an interpreter that has the d4rl package")
    folder = tmp_path_factory.mktemp("d4rl")
    write(folder / "log.hdf5", arrays())
    script = Path(__file__).parents[2] / "support" / "d4rl_reading.py"
    variables = os.environ | {"D4RL_DATASET_DIR": str(folder)}
    subprocess.run([python, script, folder], check=True, env=variables)
    return folder


def test_a_file_reads_as_d4rl_reads_it(by_d4rl):
    theirs = dict(np.load(by_d4rl / "log.get.npz"))
    check(Dataset.read(by_d4rl / "log.hdf5"), theirs)
    check(Dataset.read(theirs), arrays())


def test_d4rls_qlearning_dictionary_gets_its_episodes_back(by_d4rl):
    theirs = dict(np.load(by_d4rl / "log.qlearning.npz"))
    with warnings.catch_warnings(action="ignore"):
        readings = Dataset.read(theirs), Dataset.from_arrays(**theirs)
    seen = arrays()["observations"]
    unknown = np.full(3, np.nan)  # d4rl puts the following episode's first observation there
    for data in readings:
        assert_array_equal(data.observations, np.delete(seen, [4, 12, 18], axis=0))
        assert data.starts.tolist() == [0, 4, 7, 11, 13, 16]
        assert_array_equal(data.final_observations, [seen[4], unknown, seen[12], unknown, seen[18]])


def test_addresses_and_scores_agree_with_d4rls(by_d4rl):
    facts = json.loads((by_d4rl / "facts.json").read_text())
    shared = d4rl_names.ADDRESSES.keys() & facts["addresses"].keys()
    assert len(shared) > 100
    assert {n: d4rl_names.ADDRESSES[n] for n in shared} == {
        n: facts["addresses"][n] for n in shared
    }
    ours = {name: Dataset.d4rl_score(name, 50.0) for name in shared}
    assert ours == pytest.approx({name: facts["scores"][name] for name in shared})

"""What the command line makes of a log: inspect, the column options, and bad input."""

import json
import shlex
from argparse import ArgumentParser
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

from abc_control import Controller, Dataset, InputWarning
from abc_control.cli import options
from toy_logs import QUICK

PLAIN = """episode,step,level,ward,action,reward,done
1,0,0.5,a,0,0,0
1,1,,b,2,1,1
2,0,2.5,a,3,-1,0
2,5,3.5,,,0,0
3,0,1.5,b,2,4,0
"""


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "log.csv").write_text(text)
        return "log.csv"

    return write


@pytest.fixture
def inspect(cli):
    def run(*arguments):
        status, output, errors = cli("inspect", *arguments, "--json")
        assert (status, errors) == (0, "")
        return json.loads(output)

    return run


def test_conventional_names_need_no_options(log, inspect):
    found = inspect(log(PLAIN))
    assert [(c["name"], c["role"], c["type"], c["missing"]) for c in found["columns"]] == [
        ("episode", "episode", "whole numbers", 0),
        ("step", "time", "whole numbers", 0),
        ("level", "feature", "numbers", 1),
        ("ward", "feature", "labels", 1),
        ("action", "action", "whole numbers", 1),
        ("reward", "reward", "whole numbers", 0),
        ("done", "terminal", "whole numbers", 0),
    ]
    assert found["episodes"] == {
        "count": 3,
        "terminal": 1,
        "one_row": 1,
        "final_observations": 0,
        "length": {"min": 1, "median": 2, "max": 2},
    }
    assert (found["action"]["labels"], found["action"]["counts"]) == ([0, 2, 3], [1, 2, 1])
    assert found["reward"]["per_episode"] == {"min": -1, "median": 1, "max": 4, "mean": 4 / 3}
    assert (found["warnings"], found["command"]) == ([], "abc-control fit log.csv --out log.abc")


def test_the_text_states_the_same(log, cli):
    output = cli("inspect", log(PLAIN))[1]
    for text in (
        "5 rows, 1 without an action",
        "3: 1 ended, 2 timed out; 1 of one row",
        "irregular, 1 to 5",
        "discrete, 0 (1), 2 (2), 3 (1)",
        "1 (20%)  0.5 to 3.5",
    ):
        assert text in output
    assert "continuous, 0 to 3" in cli("inspect", "log.csv", "--action-type", "continuous")[1]


def test_control_characters_do_not_reach_the_terminal(log, cli):
    assert "\a" not in cli("inspect", log("x\a,action\nb\a,c\a\n"))[1]


def test_the_suggested_command_fits_what_was_shown(log, inspect, cli):
    rng, rows = np.random.default_rng(0), np.arange(120)
    columns = {"Patient No": rows // 6, "hour": rows % 6, "pulse": rng.normal(80, 9, 120)}
    columns |= {"dose, mg": rng.integers(20, 101, 120), "died": rows // 6 % 3 == 0}
    found = inspect(log(pd.DataFrame(columns).to_csv(index=False)))
    guessed = {"episode": "Patient No", "time": "hour", "action": "dose, mg", "outcome": "-died"}
    assert found["guessed"] == guessed
    status, _, errors = cli(*shlex.split(found["command"])[1:], "--encoder", "identity")
    assert status == 0, errors
    controller = Controller.load("log.abc")
    assert controller._model.search.data.rewards.sum() == -7
    assert 20 <= controller.decide([80.0]).action <= 100


def test_a_log_without_a_likely_action_still_shows_its_columns(log, inspect):
    found = inspect(log("a,b\n" + "".join(f"{i / 3},{i / 7}\n" for i in range(30))))
    assert [(column["role"], column["type"]) for column in found["columns"]] == [
        (None, "numbers")
    ] * 2
    assert "--action COLUMN" in found["command"]


def test_a_d4rl_file_shows_its_score_and_what_was_not_read(tmp_path, inspect):
    with h5py.File(path := tmp_path / "kitchen_microwave_kettle_light_slider-v0.hdf5", "w") as file:
        file.update(observations=np.eye(4), actions=np.eye(4) / 2, rewards=[0, 1, 1, 1])
        file.update({"timeouts": [0, 1, 0, 1], "infos/goal": np.eye(4)})
    found = inspect(path)
    assert (found["reward"]["d4rl_score"], found["unread"]) == (37.5, ["infos"])


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("icu_demo_4h", "--episode stay --action vasopressor --reward survived"),
        ("oralytics", "--episode user_id --time user_decision_t --reward quality"),
        ("bus_engines", "--episode bus_id --time period --action replaced"),
        ("pbcseq", "--episode id --time day --action trt"),
    ],
)
def test_the_real_logs_get_their_roles_suggested(shared_data, inspect, name, command):
    assert f".csv {command} --out" in inspect(shared_data / "logs" / f"{name}.csv")["command"]


@pytest.mark.parametrize(
    ("words", "reward"),
    [
        (["q"], "q"),
        (["q == 1"], "q == 1"),
        (["q>=2"], "q>=2"),
        (["stall=-4.3"], {"stall": -4.3}),
        (["q", "a == 1 = 2e-1"], {"q": 1, "a == 1": 0.2}),
    ],
)
def test_rewards_and_weights_on_the_command_line(words, reward):
    parser = ArgumentParser()
    options.add_columns(parser)
    given = options.columns(parser.parse_args([f"--reward={word}" for word in words]))
    assert given["reward"] == reward
    assert options.columns(parser.parse_args(options.written(given))) == given


@pytest.mark.parametrize("command", [["inspect"], ["fit", "--out", "model.abc"]])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("2.5", "high"), "log.csv, line 4, column 'level': 'high' is not a number"),
        (PLAIN.replace("2.5", "inf"), "log.csv, line 4, column 'level': inf is infinite"),
        (PLAIN.replace("2.5", "1e30"), "log.csv, line 4, column 'level': 1e+30 would ruin"),
        (PLAIN + PLAIN.splitlines()[1] + "\n", "column 'step': the time '0' is also"),
        ("time,x,action\n01/02/24,1,0\n", "log.csv, line 2, column 'time': '01/02/24' could be"),
        ("", "log.csv is empty"),
    ],
    ids=range(6),
)
def test_bad_input_exits_with_2_and_writes_nothing(log, cli, tmp_path, command, text, message):
    status, output, errors = cli(*command, log(text))
    assert (status, output) == (2, "")
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_arrays_of_unequal_length_exit_with_2(tmp_path, cli):
    np.savez(tmp_path / "log.npz", observations=np.ones((3, 2)), actions=[0, 1])
    status, _, errors = cli("fit", tmp_path / "log.npz", "--out", tmp_path / "model.abc")
    assert status == 2
    assert "log.npz: 'actions' has 2 rows but 'observations' has 3" in errors
    assert not (tmp_path / "model.abc").exists()


def test_decisions_take_any_column_order_and_flag_the_unfamiliar():
    rng = np.random.default_rng(0)
    log = {"episode": np.arange(600) // 10, "x": rng.normal(size=600)}
    log |= {"ward": rng.choice(["a", "b"], 600), "action": rng.choice([0, 2, 3], 600)}
    data = Dataset.read(log | {"reward": log["x"] * log["action"]})
    controller = Controller.fit(data, replace(QUICK, encoder="identity", history=1))

    def decide(**row):
        return controller.decide(pd.DataFrame([row]))

    assert {decide(x=x, ward="a").action for x in np.linspace(-2, 2, 15)} <= {0, 2, 3}
    usual = decide(x=0.1, ward="a")
    assert usual.supported
    assert decide(note="new", Ward=" A", x=0.1).to_dict() == usual.to_dict()
    assert not decide(x=1e30, ward="a").supported
    with pytest.warns(InputWarning, match="never seen in training: 'c'"):
        assert not decide(x=0.1, ward="c").supported


@pytest.mark.parametrize(
    "line",
    [
        "2024-01-01 10:{i:02}:00,dose set to {k},{i}",
        "2024-01-01 10:{i:02}:00 INFO control action=open temp={k}",
        "[{i}] valve command {k} sent",
        "{words} control",
    ],
)
def test_lines_of_text_are_not_taken_for_a_table(cli, tmp_path, line):
    lines = (line.format(i=i, k=i % 3, words=" ".join("abcdefg"[: i % 7 + 1])) for i in range(30))
    (path := tmp_path / "notes.txt").write_text("\n".join([*lines, ""]))
    status, output, errors = cli("inspect", path)
    assert (status, output, "notes.txt" in errors) == (2, "", True)

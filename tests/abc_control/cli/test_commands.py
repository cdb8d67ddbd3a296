import csv
import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import ladder
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset
from abc_control.experiments.ward import generate_log
from toy_logs import QUICK, TABLE, drift_arrays

WARD = {
    "episode": "stay",
    "time": "hour",
    "action": "oxygen",
    "reward": "reward",
    "terminal": "done",
}
WARD_OPTIONS = [word for role, name in WARD.items() for word in (f"--{role}", name)]
REAL = {
    "icu_demo_4h.csv": (
        "--episode stay --time time --action vasopressor --reward survived --terminal done",
        {"on", "off"},
    ),
    "oralytics.csv": (
        "--episode user_id --time user_decision_t --action action --reward quality",
        {0, 1},
    ),
    "bus_engines.csv": ("--episode bus_id --time period --action replaced --history 1", {0, 1}),
}


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    generate_log(60).to_csv(folder / "ward.csv", index=False)
    data = Dataset.read(folder / "ward.csv", **WARD)
    Controller.fit(data, replace(QUICK, history=2, belief="response")).save(folder / "ward.abc")
    return folder / "ward.abc", folder / "ward.csv"


@pytest.mark.parametrize("name", REAL)
def test_real_logs_fit_and_decisions_cite_their_real_rows(cli, shared_data, tmp_path, name):
    log, model, (options, actions) = shared_data / "logs" / name, tmp_path / "m.abc", REAL[name]
    assert cli("fit", log, *options.split(), "--n-updates", 600, "--out", model)[0] == 0
    episode, time, action = options.split()[1:6:2]
    with log.open() as file:
        lines = dict(enumerate(csv.DictReader(file), start=2))
    episodes = defaultdict(list)
    for line in sorted(lines, key=lambda line: lines[line][time].zfill(20)):
        episodes[lines[line][episode]].append(line)

    decisions = [json.loads(line) for line in cli("decide", model, log, "--json")[1].splitlines()]
    assert {str(decision["episode"]) for decision in decisions} == set(episodes)
    for decision in decisions:
        assert decision["action"] in actions
        assert decision["left_out"] == decision["episode"]
        assert sum(case["weight"] for case in decision["cases"]) == pytest.approx(1)
        for case, row in [(c, r) for c in decision["cases"] for r in c["rows"]]:
            assert row["episode"] != decision["episode"]
            assert episodes[str(row["episode"])][row["step"]] == row["line"]
            assert lines[row["line"]][action] == str(case["action"])

    first = decisions[0]
    where = "--episode", first["episode"], "--step", first["step"]
    assert json.loads(cli("explain", model, log, *where, "--json")[1]) == first
    assert f"Advice    {action} = {first['action']} " in cli("explain", model, log, *where)[1]


def test_explain_shows_each_case_beside_the_present_and_what_followed(cli, ward, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    frame, where = pd.read_csv(ward[1]), ("--episode", 2, "--step", 3)
    decision = json.loads(cli("explain", *ward, *where, "--json")[1])
    status, text, errors = cli("explain", *ward, *where, "--full")
    assert (status, errors) == (0, "")

    def cells(label):
        return re.findall(rf"^  {re.escape(label)}  +(.*)$", text, re.M)[-1].split()

    rows = [int(line) - 2 for line in cells("ward.csv line")]
    nearest = [cited["line"] - 2 for case in decision["cases"] for cited in case["rows"][:2]]
    assert rows == nearest
    for label, key in (("rows", "n_rows"), ("from episodes", "n_episodes")):
        assert cells(label) == [str(case[key]) for case in decision["cases"]]
    titles = {"with their action": "estimated", "whatever the action": "expected"}
    for title, key in (titles | {"reward to the end, mean": "observed"}).items():
        shown = cells(title)[-len(decision["cases"]) :]
        assert shown == [f"{case[key]:.4g}" for case in decision["cases"]]
    assert cells("weight") == [f"{case['weight']:.3f}" for case in decision["cases"]]
    present = frame.query("stay == 2 and hour == 3").index[0]
    assert cells("spo2") == [str(frame.spo2[row]) for row in [present, *rows]]
    following = frame.groupby("stay").spo2.shift(-1)
    assert cells("next spo2") == [f"{following[row]:g}".replace("nan", "-") for row in rows]
    assert f"The runner-up, {decision['candidates'][1]['action']}, lost because" in text
    assert "none of its rows is cited as a case" in text


def test_the_reason_that_the_runner_up_lost_follows_the_threshold(cli, tmp_path):
    ladder.controller().save(tmp_path / "m.abc")
    (tmp_path / "now.csv").write_text("x0,action\n0.1,\n")

    def reason(*threshold):
        command = "explain", tmp_path / "m.abc", tmp_path / "now.csv", "--episode", 0, *threshold
        return " ".join(cli(*command, "--full")[1].split())

    assert "lost because it scores" in reason("--epsilon", 1e9)
    assert "lost because it scores" in reason("--quantile", 0.3)  # which keeps two
    assert "no runner-up" in reason("--forbid", "1,2")


def test_decide_agrees_with_python_and_ignores_the_last_action(cli, ward, tmp_path):
    frame = generate_log(3, seed=1)
    frame.loc[frame.groupby("stay").tail(1).index, "oxygen"] = None
    frame.drop(columns=["reward", "done"]).to_csv(tmp_path / "today.csv", index=False)
    printed = cli("decide", ward[0], tmp_path / "today.csv", "--json")[1].splitlines()
    controller = Controller.load(ward[0])
    for line, (stay, rows) in zip(printed, generate_log(3, seed=1).groupby("stay"), strict=True):
        expected = {"episode": stay, "step": len(rows) - 1, **controller.decide(rows).to_dict()}
        assert json.loads(line) == expected


def test_a_log_split_by_flags_alone_is_split_the_same_way_when_deciding(cli, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "m.abc"
    log.write_text("x,action,done\n" + "".join(f"{i},{i % 2},{i % 3 // 2}\n" for i in range(30)))
    cli("fit", log, "--terminal", "done", "--encoder", "identity", "--out", model)
    assert len(cli("decide", model, log)[1].splitlines()) == 10


def test_absurd_input_is_called_unsupported_with_the_cause(cli, ward, tmp_path):
    generate_log(1).assign(heart_rate=1e9).to_csv(tmp_path / "odd.csv", index=False)
    for command in ("decide", "explain"):
        assert re.search(
            "UNSUPPORTED. heart_rate reads 1e.09", cli(command, ward[0], tmp_path / "odd.csv")[1]
        )


def test_control_characters_in_labels_never_reach_the_terminal(cli, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "m.abc"
    log.write_text("x,action\n" + "".join(f"{i},\x1b[2J{'ab'[i % 2]}\n" for i in range(30)))
    text = cli("fit", log, "--encoder", "identity", "--out", model)[1]
    text += cli("decide", model, log)[1] + cli("explain", model, log)[1]
    assert "\x1b" not in text
    assert "[2Ja" in text


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("fit {log} --action oxygn --out {tmp}/m.abc", "oxygn"),
        ("fit {log} --action oxygen --features spo2,pulse --out {tmp}/m.abc", "pulse"),
        ("fit {tmp}/absent.csv --out {tmp}/m.abc", "absent.csv"),
        ("fit {log} --action oxygen --out {log}", "not a model"),
        ("fit {log} --action oxygen --out {tmp}/nowhere/m.abc", "nowhere"),
        ("fit {log} --action oxygen --history 0 --out {tmp}/m.abc", "history"),
        ("decide {log} {log}", "ward.csv is not an abc-control model"),
        ("decide {tmp}/absent.abc {log}", "absent.abc"),
        ("decide {model} {log} --forbid maybe", "maybe"),
        ("explain {model} {log} --episode 999", "999"),
        ("explain {model} {log} --episode 2 --step 999", "999"),
        ("explain {model} {log}", "name an episode"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_writes_nothing(
    cli, ward, tmp_path, command, named
):
    words = [word.format(model=ward[0], log=ward[1], tmp=tmp_path) for word in command.split()]
    status, output, errors = cli(*words)
    assert (status, output) == (2, "")
    assert named in errors
    assert not list(tmp_path.iterdir())


def test_fit_reports_on_standard_output_and_draws_progress_on_standard_error(cli, ward, tmp_path):
    command = "fit", ward[1], *WARD_OPTIONS, "--encoder", "identity", "--out", tmp_path / "m.abc"
    _, output, errors = cli(*command)
    assert "in 60 episodes" in output
    assert "100%" in errors
    assert cli(*command, "--quiet")[2] == f"note: replacing the model in {tmp_path / 'm.abc'}\n"


def test_the_demo_ends_by_writing_a_report(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("abc_control.cli.demo._N_STAYS", 12)
    monkeypatch.setattr("abc_control.cli.method_options.config", lambda _: Config(n_updates=30))
    status, output, _ = cli("demo", "--out", tmp_path)
    assert (status, output.split()[-1]) == (0, (tmp_path / "report.html").as_uri())
    assert "The cases behind it" in (tmp_path / "report.html").read_text()
    assert "Whether it is stable" in (tmp_path / "assessment.html").read_text()


@pytest.mark.parametrize(
    "name", ["ward.csv", "later.csv", "ward.abc", "report.html", "assessment.html"]
)
def test_the_demo_never_replaces_a_users_file(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr("abc_control.cli.demo._N_STAYS", 12)
    (tmp_path / name).write_text("mine")
    status, _, errors = cli("demo", "--out", tmp_path)
    assert (status, (tmp_path / name).read_text()) == (2, "mine")
    assert name in errors


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "abc_control", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "explain" in run.stdout
    assert not re.search(r"\| +(numpy|numba|torch|pandas)$", run.stderr, re.M)


def test_an_action_may_begin_with_a_minus_sign(cli, tmp_path):
    arrays = drift_arrays(n_episodes=10)
    frame = pd.DataFrame({"x": arrays["observations"][:, 0], "a": arrays["actions"]})
    frame = frame.assign(b=frame.a[::-1].to_numpy(), reward=arrays["rewards"])
    frame.to_csv(log := tmp_path / "log.csv", index=False)
    Controller.fit(Dataset.read(log, action=["a", "b"]), TABLE).save(model := tmp_path / "m.abc")
    status, output, _ = cli("explain", model, log, "--versus", "-5,0.002", "--json")
    assert (status, json.loads(output)["versus"]["action"]) == (0, [-5, 0.002])

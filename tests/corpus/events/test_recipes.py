"""Recipes as people write them, the files that prepare writes, and models that keep a recipe."""

import csv
import io
import json
import os
import stat
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control import Config, Controller, Dataset, InputError, InputWarning, prepare
from abc_control.corpus.dataset import read_like
from abc_control.experiments import hospital
from abc_control.experiments.benchmarks import events as benchmark

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")

EVENTS = """who,when,what,value
a,2024-03-13 08:10,Temp,37.5
a,2024-03-13 09:20,Drug,2
a,2024-03-13 09:40,Drug,3
a,2024-03-13 10:15,Temp,38.5
a,2024-03-13 10:30,Mode,high
a,2024-03-13 12:05,Temp,37
"""
RECIPE = """step = "1 h"
[tables.events]
file = "events.csv"
episode = "who"
time = "when"
item = "what"
value = "value"
[observations]
temp = {}
[actions]
drug = { empty = "none given" }
"""
STAYS = """step = "1 h"
reward = "-abs(next(map) - 72)"
outcome = "survived"
[tables]
labs = { file = "FOLDER/labs.csv", episode = "stay", time = "sampled", known = "reported", item = "test", value = "result" }
pumps = { file = "FOLDER/infusions.csv", episode = "stay", start = "start", stop = "stop", item = "drug", value = "rate" }
stays = { file = "FOLDER/admissions.csv", episode = "stay", begins = "admitted", ends = "discharged" }
[observations]
map = { table = "labs" }
lactate = { table = "labs" }
[actions]
noradrenaline = { table = "pumps" }
[outcomes]
survived = { table = "stays" }
"""  # noqa: E501
nan = np.nan


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(recipe=RECIPE, events=EVENTS):
    Path("events.csv").write_text(events, encoding="utf-8")
    Path("r.toml").write_text(recipe, encoding="utf-8")
    return "r.toml"


def test_doses_are_summed_and_what_is_left_out_is_named():
    prepared = prepare(written())
    assert prepared.log.step_start.dt.hour.tolist() == [9, 10, 11, 12, 13]
    assert prepared.log.temp.tolist() == [37.5, 37.5, 38.5, 38.5, 37]
    assert prepared.log.temp_since[2] == 0.75
    assert_array_equal(prepared.log.drug, [5, 0, 0, 0, nan])
    assert prepared.dropped == ["1 of the rows of events: the recipe does not ask for 'Mode'"]


@pytest.mark.parametrize(
    ("action", "more", "expected"),
    [
        ('drug = { empty = "as before" }', "", [3, 3, 3, 3]),
        ('drug = { empty = "unknown", take = "mean" }', "", [2.5, None, None, None]),
        ('mode = { empty = "as before" }', "", [None, "high", "high", "high"]),
        ('mode = { empty = "none given" }', "", ["none", "high", "none", "none"]),
        ('drug = { empty = "none given" }', "a,2024-03-13 11:00,Drug,\n", [5, 0, None, 0]),
        (
            'drug = { empty = "as before" }',
            "a,2024-03-13 09:40,Drug,4\na,2024-03-13 12:00,Drug,1\n",
            [None, None, None, 1],
        ),
        (
            'd = { item = ["Drug", "Mode"], empty = "none given", values = { high = 9 } }',
            "",
            [5, 9, 0, 0],
        ),
    ],
)
def test_a_step_without_an_event_means_what_the_recipe_says(action, more, expected):
    recipe = RECIPE.replace('drug = { empty = "none given" }', action)
    column = prepare(written(recipe, EVENTS + more)).log.iloc[:-1, -1]
    assert [None if pd.isna(cell) else cell for cell in column] == expected


def test_files_as_people_save_them_give_the_same_log():
    clean = prepare(written()).log
    header, *rows = EVENTS.replace(",", ";").replace(".5", ",5").splitlines()
    rows = [row.replace("2024-03-13", "13/03/2024").replace("Temp", " TEMP") for row in rows]
    text = "\r\n".join(["Export", header.upper(), *rows[::-1], rows[0], ""])
    Path("events.csv").write_text(text, encoding="utf-16")
    Path("r.toml").write_bytes(RECIPE.replace("\n", "\r\n").encode("utf-8-sig"))
    pd.testing.assert_frame_equal(prepare("r.toml").log, clean)


def test_a_wide_export_is_split_at_its_outage_and_earns_what_followed_each_action():
    minutes = np.array([0, 1, 2, 3, 600, 601, 602])
    table = pd.DataFrame({"t": 60 * minutes, "level": minutes + 0.5, "valve": minutes % 2})
    recipe = {
        **{"step": "1 min", "unit": "s", "max_gap": "1 min", "reward": "made"},
        "tables": {"plant": {"time": "t"}},
        "observations": {"level": {"since": False}},
        "actions": {"valve": {"empty": "as before"}},
        "outcomes": {"made": {"item": "level"}},
    }
    with pytest.raises(InputError, match=r'100% of the events of valve .* "observation first"'):
        prepare(recipe, {"plant": table})
    data = Dataset.read(prepare(recipe | {"ties": "observation first"}, {"plant": table}))
    assert data.episode_ids == (1, "1 (part 2)")
    assert_array_equal(
        data.observations[:, 0], [0.5, 1.5, 2.5, 3.5, 3.5, 600.5, 601.5, 602.5, 602.5]
    )
    assert_array_equal(data.actions[:4, 0], [0, 1, 0, 1])
    assert_array_equal(data.rewards[:3], [1.5, 2.5, 3.5])


def test_a_result_with_only_a_date_is_known_when_that_day_is_over():
    events = "who,when,out,what,value\na,2024-03-13 08:10,2024-03-13,Temp,37\n"
    events += "a,2024-03-13 08:20,,Drug,1\n"
    events += "a,2024-03-13 09:10,,Drug,1\na,2024-03-13 09:20,,Temp,39\n"
    prepared = prepare(written(RECIPE.replace("item =", 'known = "out"\nitem ='), events))
    seen = prepared.log.dropna(subset="temp")
    assert (seen.step_start.astype(str).tolist(), seen.temp.tolist()) == (["2024-03-14"], [37])
    assert "1 of the events of temp: they were not yet known" in prepared.dropped


def test_a_prescription_by_dates_needs_to_say_whether_its_last_day_counts():
    orders = pd.DataFrame({"from": ["2024-03-14"], "to": ["2024-03-15"], "mg": [5]})
    labs = pd.DataFrame({"t": ["2024-03-13 09:00", "2024-03-16 09:00"], "inr": [1.5, 2.5]})
    recipe = {
        "step": "1 d",
        "tables": {"labs": {"time": "t"}, "orders": {"start": "from", "stop": "to"}},
        "observations": {"inr": {"table": "labs"}},
        "actions": {"mg": {"table": "orders"}},
    }
    with pytest.raises(InputError, match="stop_day"):
        prepare(recipe, {"labs": labs, "orders": orders})
    for word, doses in ("included", [5, 5, 0, nan]), ("excluded", [5, 0, 0, nan]):
        recipe["tables"]["orders"]["stop_day"] = word
        assert_array_equal(prepare(recipe, {"labs": labs, "orders": orders}).log.mg, doses)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("temp = {}", 'temp = { maxage = "1 h" }', "unknown key 'maxage'. Did you mean max_age"),
        ("step =", "stp =", "unknown key 'stp'. Did you mean step"),
        ("item =", 'reward = "temp"\nitem =', "Put reward above the first section"),
        ("temp = {}", "tmp = {}", "no item 'tmp'.* Did you mean 'Temp'"),
        ('{ empty = "none given" }', "{}", "say what a step without an event means"),
        ('"1 h"', '"1 m"', "step is '1 m'"),
        ('"1 h"', "3600", "Give a step such as"),
        ('"1 h"', "“1 h”", "not valid TOML.*line 1"),
        ('"1 h"', '"1 h"\nreward = "-tmp"', "reward reads 'tmp'"),
        ("temp = {}", 'mode = { take = "mean" }', "holds labels"),
        ("temp = {}", 'temp = { window = "2 h" }', "window does not apply"),
        ("temp = {}", "temp = {}\ntemp_since = {}", "'temp_since' cannot name another column"),
        ('"1 h"', '"1 ms"', "14,100,001 steps; the limit is 10,000,000"),
        ("2024-03-13 12:05", "2025-03-13 12:05", "episode 'a' has no event for 8,761 steps"),
        ("38.5", "<35", r"line 5, column 'value': '<35' is not a number.*values ="),
        ("38.5", "-9999", r"line 5.*missing = \[-9999\]"),
        ("09:40,Drug,3", "09:20,Drug,2", 'overlap = "add"'),
        ("2024-03-13 09:40", "", "line 4: this drug has no episode or no time"),
        ("a,2024-03-13 09:40", "A,2024-03-13 09:40", "differ only in letter case"),
        ("2024-03-13", "01/03/2024", "day_first = true"),
        ("2024-03-13 ", "", "does not tell the day"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(old, new, message):
    with pytest.raises(InputError, match=message):
        prepare(written(RECIPE.replace(old, new), EVENTS.replace(old, new)))


def test_mixed_units_and_zones_are_refused():
    recipe, table = tomllib.loads(RECIPE), pd.read_csv(io.StringIO(EVENTS))
    recipe["tables"]["events"] |= {"units": "unit", "known": "out"}
    table = table.assign(unit=["C", "mg", "mg", "F", "", "C"], out=table.when)
    with pytest.raises(InputError, match="comes in 'C', 'F'"):
        prepare(recipe, {"events": table})
    recipe["tables"]["events"]["where"] = "missing(unit) or unit != 'F'"
    assert prepare(recipe, {"events": table}).log.temp.max() == 37.5
    with pytest.raises(InputError, match=r"without a zone, but .* with a zone"):
        prepare(recipe, {"events": table.assign(out=table.when + "+01:00")})


def test_text_is_no_formula_in_the_saved_log_and_is_read_back_as_it_was():
    events = EVENTS.replace("\na,", "\n@a,").replace("09:40", "11:40").replace("high", '"=1;+2"')
    prepare(written(RECIPE.replace("temp = {}", '"=m" = { item = "Mode" }'), events)).save("s.csv")
    for mark in ",;":
        for row in csv.reader(Path("s.csv").read_text("utf-8").split("\n"), delimiter=mark):
            assert not any(cell.startswith(("=", "+", "@")) for cell in row)
    data = Dataset.read("s.csv")
    assert (data.episode_ids, data.schema.features[0].name) == (("@a",), "=m")
    assert data.schema.features[0].labels == ("=1;+2",)


def test_prepare_replaces_only_its_own_unchanged_log(cli):
    assert "will not be replaced" in cli("prepare", written(), "--out", "events.csv")[2]
    assert [cli("prepare", "r.toml", "--out", "s.csv")[0] for _ in range(2)] == [0, 0]
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in ("s.csv", "s.csv.recipe")} == {0o600}
    Path("s.csv").write_text(Path("s.csv").read_text().replace("38.5", "101.3"))
    assert "will not be replaced" in cli("prepare", "r.toml", "--out", "s.csv")[2]
    with pytest.warns(InputWarning, match="has changed since it was prepared"):
        schema = Dataset.read("s.csv").schema
    assert (schema.recipe, schema.action.columns) == (None, ("drug",))


def test_inspect_drafts_a_recipe_in_which_text_stays_text(cli):
    odd = 'T"\\ \x7f\n[actions]'
    written()
    pd.read_csv("events.csv").replace("Temp", odd).to_csv("events.csv", index=False)
    found = json.loads(cli("inspect", "events.csv", "--json")[1])
    draft = tomllib.loads(found["recipe"])
    assert draft["tables"] == tomllib.loads(RECIPE)["tables"]
    assert draft["observations"]["t_actions"]["item"] == " ".join(odd.split())
    assert draft["actions"] == {}
    assert "will not be replaced" in cli("inspect", "events.csv", "--recipe", "r.toml")[2]


def test_previous_reads_the_row_before_in_the_same_episode():
    log = pd.DataFrame({"episode": [1, 2, 1, 2, 1], "step": [2, 0, 0, 1, 1], "x": 0.0})
    log["action"] = [9, 5, 1, 7, 4]
    data = Dataset.read(log, reward="action - previous(action, 0)")
    assert_array_equal(data.rewards, [1, 3, 5, 5, 2])
    data = Dataset.read(log, reward="action - previous(action)")
    assert_array_equal(data.acted, [False, True, True, False, True])


def test_the_benchmarks_script_and_recipe_give_the_same_log():
    raw, ours, theirs = Path("raw"), Path("ours.csv"), Path("theirs.csv")
    hospital.write(raw, 20)
    benchmark.with_recipe(raw, ours)
    benchmark.with_pandas(raw, theirs)
    assert benchmark.compare(ours, theirs) > 20 * 18


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    home = tmp_path_factory.mktemp("private")
    hospital.write(home / "raw", 12)
    (home / "r.toml").write_text(STAYS.replace("FOLDER", (home / "raw").as_posix()))
    data = Dataset.read(home / "r.toml")
    Controller.fit(data, Config(encoder="identity"), progress=False).save(home / "m.abc")
    return home, data


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_a_saved_log_is_read_as_its_recipe_is(stays, name):
    home, data = stays
    prepare(home / "r.toml").save(name)
    again = Dataset.read(name)
    assert again.schema == data.schema
    assert data.terminal.all()
    for part in ("observations", "actions", "rewards", "times"):
        assert_array_equal(getattr(again, part), getattr(data, part))


def test_a_model_reads_events_as_training_did_and_keeps_no_folder(stays):
    home, data = stays
    schema = Controller.load(home / "m.abc")._model.search.data.schema
    assert "private" not in schema.recipe
    tables = dict(zip(("labs", "pumps", "stays"), hospital.generate(12).values(), strict=True))
    for source in home / "raw", home / "r.toml", tables, prepare(home / "r.toml").log:
        again = read_like(source, schema, rewards=True)
        assert_array_equal(again.observations, data.observations)
        assert_array_equal(again.rewards, data.rewards)
    os.chdir(home / "raw")
    with pytest.raises(InputError, match="needs the table 'pumps'"):
        read_like({"labs": "labs.csv"}, schema)
    with pytest.raises(InputError, match="needs the tables 'labs', 'pumps', 'stays'"):
        read_like("labs.csv", schema)
    with pytest.raises(InputError, match="differs from the model's recipe in step"):
        read_like(prepare(tomllib.loads((home / "r.toml").read_text()) | {"step": "2 h"}), schema)


def test_a_new_stay_needs_no_outcome_no_end_and_no_event_of_every_item(stays):
    labs, pumps, admissions = hospital.generate(1, seed=5).values()
    tables = {"labs": labs[:1], "pumps": pumps[:0], "stays": admissions[["stay", "admitted"]]}
    log = read_like(tables, stays[1].schema)
    assert len(log) == 1
    assert np.isnan(log.observations[0, 2])


def test_deciding_at_a_time_gives_that_steps_decision(stays, cli):
    home, data = stays
    time, model = str(data.times[7]), home / "m.abc"
    lines = cli("decide", model, home / "raw", "--at", time, "--json")[1].splitlines()
    (found,) = map(json.loads, lines)  # the other stays are over, or yet to begin
    expected = Controller.load(model).decide_all(home / "raw", every_step=True).iloc[7]
    assert (found["time"], found["step"], found["action"]) == (time, 7, expected.action)
    assert found["value"] == pytest.approx(expected.value)


def test_a_stray_mark_on_an_item_or_another_width_of_an_id_loses_no_dose():
    clean = pd.read_csv(io.StringIO(EVENTS))
    typed = clean.copy()
    typed.loc[1, ["who", "what"]] = "ａ", "drug."
    logs = [prepare(tomllib.loads(RECIPE), {"events": one}).log for one in (clean, typed)]
    assert logs[1].drug[0] == 5
    pd.testing.assert_frame_equal(*logs)

"""Events that could become a wrong dose, a stale reading or a look into the future."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control import Dataset, InputError, InputWarning, prepare
from abc_control.corpus.dataset import read_like

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
nan = np.nan


def events(*rows, day="2024-03-13"):
    frame = pd.DataFrame(rows, columns=["who", "when", "what", "value"])
    return frame.assign(when=day + " " + frame.when, unit="mg")


def recipe(table=None, drug=None, **top):
    keys = {"episode": "who", "time": "when", "item": "what", "value": "value", "units": "unit"}
    return {
        "step": "1 h",
        "tables": {"events": keys | (table or {})},
        "observations": {"temp": {"item": "Temp"}},
        "actions": {"drug": {"item": "Heparin", "empty": "none given"} | (drug or {})},
    } | top


WARD = events(
    ("a", "08:10", "Temp", 37.5),
    ("a", "09:20", "Heparin", 2),
    ("a", "09:30", "Saline", 500),
    ("a", "10:15", "Temp", 38.5),
    ("a", "10:40", "Heparin", 3),
    ("a", "11:05", "Temp", 37),
)


@pytest.fixture(scope="module")
def schema():
    return Dataset.read(prepare(recipe(), {"events": WARD}), action_type="continuous").schema


def renamed(name, rows=(1, 4)):
    return WARD.assign(what=WARD.what.mask(WARD.index.isin(rows), name))


@pytest.mark.parametrize("rows", [(1, 4), (4,)])
@pytest.mark.parametrize("name", ["Heparine", "UFH", ""])
def test_a_dose_under_a_new_name_is_refused(schema, name, rows):
    with pytest.raises(InputError, match=f"row {rows[0]}.*'{name}' is not in the recipe"):
        read_like({"events": renamed(name, rows)}, schema)


def test_a_recipe_settles_what_a_new_name_is(schema, tmp_path):
    renamed("UFH", (4,)).to_csv(tmp_path / "events.csv", index=False)
    text = """step = "1 h"
    observations.temp = { item = "Temp" }
    actions.drug = { item = ITEM, empty = "none given" }
    [tables.events]
    file = "events.csv"
    episode = "who"
    time = "when"
    item = "what"
    value = "value"
    units = "unit"
    """
    path = tmp_path / "r.toml"
    path.write_text(text.replace("ITEM", '["Heparin", "UFH"]'))
    assert_array_equal(read_like(path, schema).actions[:, 0], [2, 3, 0, nan])
    path.write_text(text.replace("ITEM", '"Heparin"') + 'others = ["UFH"]')
    assert_array_equal(read_like(path, schema).actions[:, 0], [2, 0, 0, nan])
    path.write_text(text.replace("ITEM", '"Saline"'))
    with pytest.raises(InputError, match="differs from the model's recipe"):
        read_like(path, schema)


def test_an_item_that_training_met_is_no_doubt_and_its_name_is_not_kept(schema):
    assert_array_equal(read_like({"events": WARD.drop([1, 4])}, schema).actions[:3, 0], 0)
    assert "saline" not in schema.recipe.casefold()


def test_a_log_that_was_prepared_apart_is_held_to_the_same(schema):
    with pytest.raises(InputError, match="a dose under another name"):
        read_like(prepare(recipe(), {"events": renamed("UFH", (4,))}), schema)
    for source in (
        {"events": WARD.assign(unit="g")},
        prepare(recipe(), {"events": WARD.assign(unit="g")}),
    ):
        with pytest.raises(InputError, match="unit"):
            read_like(source, schema)


def test_a_model_from_before_names_were_noted_stops_where_a_dose_is_absent(schema):
    stored = json.loads(schema.recipe)
    del stored["met"]
    older = replace(schema, recipe=json.dumps(stored))
    with pytest.warns(InputWarning, match="does not ask for 'Saline'"):
        assert_array_equal(read_like({"events": WARD}, older).actions[:2, 0], [2, 3])
    with pytest.raises(InputError, match="'UFH' is not in the recipe"):
        read_like({"events": renamed("UFH")}, older)


def test_training_refuses_a_misspelt_dose_and_advises_no_filter_on_doses():
    with pytest.raises(InputError, match="'Hepairn' is not in the recipe"):
        prepare(recipe(), {"events": renamed("Hepairn", (4,))})
    for table in WARD.assign(unit=[*"aaaaba"]), WARD.assign(when=WARD.when.mask(WARD.index == 4)):
        with pytest.raises(InputError) as refusal:
            prepare(recipe(), {"events": table})
        assert "where" not in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "changed"),
    [
        ({}, {"value": WARD.value.mask(WARD.what == "Temp")}),
        ({}, {"when": WARD.when.mask(WARD.what == "Temp")}),
        ({"known": "out"}, {"out": WARD.when.mask(WARD.what == "Temp")}),
        ({"where": "value > 30"}, {}),
    ],
)
def test_an_item_whose_events_are_all_lost_is_refused(table, changed):
    with pytest.raises(InputError, match=r"no event of .* reaches the log|no episode or no time"):
        prepare(recipe(table), {"events": WARD.assign(**changed)})


@pytest.mark.parametrize(("word", "top"), [("offline", {"missing": ["offline"]}), ("unknown", {})])
def test_a_word_for_no_reading_ends_the_last_one_and_an_empty_cell_does_not(word, top):
    for cell, expected in (word, nan), (None, 37.5):
        table = WARD.assign(value=[37.5, 2, 500, cell, 3, 37])
        assert_array_equal(
            prepare(recipe(**top), {"events": table}).log.temp, [37.5, 37.5, expected, 37]
        )


@pytest.mark.parametrize(
    ("zone", "night"),
    [
        ("Europe/Berlin", "2024-10-27"),
        ("America/Chicago", "2023-11-05"),
        ("Australia/Sydney", "2024-04-07"),
    ],
)
@pytest.mark.parametrize("order", [["true"], ["when"], ["who", "what", "when"]])
def test_no_reading_precedes_an_earlier_dose_when_the_clock_goes_back(zone, night, order):
    """Each event's value is its true time, so a step shows which came first."""
    rng, start = np.random.default_rng(0), pd.Timestamp(night, tz=zone) - pd.Timedelta("3h")
    minutes = rng.permutation(720)[:600]
    true = start + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame({"who": rng.choice([*"abc"], 600), "true": true, "value": minutes})
    table = table.assign(
        what=rng.choice(["Temp", "Heparin"], 600), unit="mg", when=true.tz_localize(None)
    )
    given = recipe(drug={"empty": "unknown", "take": "last"}, step="15 min", ties="action first")
    log = prepare(given, {"events": table.sort_values(order).drop(columns="true")}).log
    assert not (log.temp > log.drug).any()
    assert log.drug.notna().sum() > 60
    believed = prepare(given | {"summer_time": False}, {"events": table.drop(columns="true")}).log
    assert (believed.temp > believed.drug).any()


def test_an_even_pace_through_that_night_shows_that_the_clock_kept_on():
    times = pd.date_range("2024-10-26 20:01", periods=72, freq="10min")
    table = pd.DataFrame({"who": "a", "when": times, "what": ["Temp", "Heparin"] * 36})
    tables = {"events": table.assign(value=np.arange(72), unit="mg")}
    logs = (prepare(recipe(step="20 min", summer_time=s), tables).log for s in (True, False))
    pd.testing.assert_frame_equal(*logs)


@pytest.mark.parametrize("names", [("collected_at", "released_at"), ("t_b", "t_a")])
def test_a_draft_finds_when_a_result_was_known_whatever_its_name(cli, tmp_path, names):
    sampled, known = names
    times = pd.date_range("2024-03-13", periods=40, freq="50min")
    columns = {"stay": 1 + np.arange(40) % 2, known: times + pd.Timedelta("90min"), sampled: times}
    table = pd.DataFrame(columns | {"test": ["Lactate"] * 30 + ["Na"] * 10, "value": np.arange(40)})
    table.assign(born="1960-01-01").to_csv(path := tmp_path / "labs.csv", index=False)
    assert cli("inspect", path, "--recipe", tmp_path / "r.toml")[0] == 0
    draft = (tmp_path / "r.toml").read_text()
    keys = tomllib.loads(draft)["tables"]["labs"]
    assert (keys["time"], keys["known"], '# "born" holds times' in draft) == (sampled, known, True)


def test_a_recipe_may_not_pass_over_the_time_of_release():
    table = WARD.assign(released_at=WARD.when, released_by="lab")
    with pytest.raises(InputError, match=r"'released_at' seems to say when"):
        prepare(recipe(), {"events": table})
    assert len(prepare(recipe({"known": "when"}), {"events": table}).log) == 4


def test_influxdb_blocks_are_one_table_unless_their_columns_differ(tmp_path):
    def block(header, row):
        return f"#group,false,false,true\n#datatype,dateTime,double,string\n{header}\n{row}\n\n"

    header, path = ",_time,_value,_field", tmp_path / "q.csv"
    temps = block(header, ",2031-03-03T00:04:00Z,60,Temp\n,2031-03-03T02:04:00Z,61,Temp")
    given = recipe() | {"tables": {"q": {"time": "_time", "item": "_field", "value": "_value"}}}
    path.write_text(temps + block(header, ",2031-03-03T01:30:00Z,5,Heparin"))
    assert_array_equal(prepare(given, {"q": path}).log.drug, [5, 0, nan])
    path.write_text(temps + block(",_time,_field,_value", ",2031-03-03T01:30:00Z,Heparin,5"))
    with pytest.raises(InputError, match="InfluxDB"):
        prepare(given, {"q": path})

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from abc_control import Controller, Dataset, InputWarning
from abc_control.experiments import ward, zone
from toy_logs import TABLE

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
ONSET, QUICK = 150, replace(TABLE, values="logged", miss_rate=0.001)


@cache
def room():
    return Controller.fit(Dataset.read(zone.history(40, 7), **zone.READING), QUICK)


def later(seed=8, sensor=dict, gain=1.0):
    plant, rule, rows = zone.Zone(seed), zone.operated(seed), []
    zone.run(plant, rule, ONSET, rows)
    plant.gain *= gain
    zone.run(plant, rule, 200, rows, sensor)
    return pd.DataFrame(rows)


def test_an_unchanged_room_raises_no_alarm():
    for seed in range(8, 13):
        assert room().monitor(later(seed)).alarms == ()


@pytest.mark.parametrize(
    ("fault", "subject", "kind"),
    [
        ({"sensor": lambda row: row | {"temp": row["temp"] + 1.5}}, "temp", "not as expected"),
        ({"sensor": lambda row: row | {"outdoor": 4.0}}, "outdoor", "frozen"),
        ({"sensor": lambda row: row | {"outdoor": None}}, "outdoor", "missing"),
        ({"sensor": lambda row: row | {"outdoor": 273 + row["outdoor"]}}, "outdoor", "outside"),
        ({"sensor": lambda row: row | {"outdoor": 273 + row["outdoor"]}}, "decisions", "mostly"),
        ({"gain": 2 / 3}, "temp", "not as expected"),
    ],
)
def test_a_fault_is_named_after_its_onset(fault, subject, kind):
    alarms = room().monitor(later(**fault)).alarms
    assert any(alarm.subject == subject and alarm.kind.startswith(kind) for alarm in alarms)
    assert min(alarm.first for alarm in alarms) >= ONSET - 1


def test_short_noisy_episodes_with_rare_deaths_are_no_drift_but_an_offset_is():
    roles = {"episode": "stay", "time": "hour", "action": "oxygen", "reward": "reward"}
    controller = Controller.fit(Dataset.read(ward.generate_log(150), **roles), QUICK)
    for seed in range(1, 5):
        stays = ward.generate_log(60, seed)
        stays.loc[100, "reward"] = -5
        assert controller.monitor(stays).alarms == ()
    found = controller.monitor(stays.assign(spo2=stays.spo2 - 5 * (stays.stay >= 30)))
    alarm, row = found.alarms[0], stays.iloc[found.alarms[0].first]
    assert (alarm.subject, alarm.episode, alarm.since) == ("spo2", row.stay, str(row.hour))
    assert f"stay {row.stay}, hour {row.hour}" in str(found)
    with pytest.warns(InputWarning, match="rewards are not watched"):
        assert "reward" not in controller.monitor(stays.drop(columns="reward")).periods[0].observed


def test_the_shares_are_those_of_single_decisions_in_a_log_and_in_a_record(cli, tmp_path):
    frame, record, model = later(gain=2 / 3)[100:], tmp_path / "r.jsonl", tmp_path / "m.abc"
    decisions = [room().decide(frame[max(i - 3, 0) : i + 1]) for i in range(len(frame))]
    for decision in (*decisions[:30], decisions[29], *decisions[30:]):  # one is asked for twice
        decision.record(record)
    near = 0.25 * zone.history(40, 7).valve.std(ddof=0)
    agrees = np.abs([decision.action for decision in decisions] - frame.valve) <= near
    of_log, of_record = room().monitor(frame), room().monitor(record)
    assert of_log.supported == of_record.supported == np.mean([d.supported for d in decisions])
    assert (of_log.agreement, of_record.agreement) == (agrees.mean(), agrees[:-1].mean())
    spans = [[(a.subject, a.kind, a.first) for a in one.alarms] for one in (of_log, of_record)]
    assert spans[0] == spans[1] != []

    room().save(model)
    with record.open("a") as file:
        file.write('{"abc_control_record": 2, "rec')
    status, output, errors = cli("monitor", model, record, "--html", tmp_path / "page.html")
    assert (status, "Drift in" in output, "left out 1 line" in errors) == (1, True, True)
    assert "not as expected" in (tmp_path / "page.html").read_text()
    status, output, _ = cli("monitor", model, record, "--last", 6, "--json")
    assert (status, json.loads(output)["n_rows"]) == (1, 6)


@pytest.mark.parametrize(
    "sensor",
    [
        lambda row: row | {"outdoor": 4.0},
        lambda row: row | {"outdoor": None},
        lambda row: row | {"outdoor": row["outdoor"] + 5},
    ],
)
def test_the_last_rows_are_judged_by_all_and_the_source_leads_with_its_line(sensor, tmp_path):
    later(sensor=sensor).to_csv(path := tmp_path / "later.csv", index=False)
    whole, latest = room().monitor(path), room().monitor(path, last=24)
    assert (latest.verdict, latest.n_rows, latest.periods[0].first) == ("drift", 24, 326)
    alarm = latest.alarms[0]
    assert (alarm, alarm.subject, latest.sources[0]) == (whole.alarms[0], "outdoor", "outdoor")
    assert ONSET - 1 <= alarm.first <= ONSET + 70
    assert alarm.lines[0] == alarm.first + 2
    assert alarm.since in path.read_text().splitlines()[alarm.lines[0] - 1]


def test_an_old_alarm_lapses_and_a_few_rows_cannot_tell(cli, tmp_path):
    frame = later()
    frame.loc[50:79, "outdoor"] = None
    assert [room().monitor(frame, last=n).verdict for n in (None, 24)] == ["drift", "no drift"]
    room().save(model := tmp_path / "m.abc")
    frame[60:75].to_csv(path := tmp_path / "few.csv", index=False)
    status, output, _ = cli("monitor", model, path)
    assert (status, "too few to tell" in output) == (3, True)

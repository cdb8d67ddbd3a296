import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import wards

from abc_control import Controller, Dataset, InputError
from abc_control.experiments.ward import generate_log
from toy_logs import TABLE, drift, drift_arrays, histories, table_controller

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def recorded(cli, tmp_path):
    """A model, and a record of five of its decisions."""
    model, _ = wards.files(tmp_path)
    generate_log(5, seed=3).to_csv(tmp_path / "today.csv", index=False)
    assert cli("decide", model, tmp_path / "today.csv", "--record", tmp_path / "r.jsonl")[0] == 0
    return model, tmp_path / "r.jsonl"


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_record_holds_the_fingerprint_the_inputs_and_the_cases(cli, recorded):
    rows = generate_log(5, seed=3).query("stay == 2")
    entry, decision = entries(recorded[1])[1], wards.controller().decide(rows)
    assert entry["model"] == wards.controller().fingerprint
    assert (entry["episode"], entry["step"]) == (2, len(rows) - 1)
    assert [seen["spo2"] for seen in entry["inputs"]["observations"]] == rows.spo2.tolist()[-2:]
    assert entry["inputs"]["actions"] == rows.oxygen.tolist()[-2:-1]
    for kept, case in zip(entry["decision"]["cases"], decision.to_dict()["cases"], strict=True):
        del kept["members"], case["ranges"]
        assert kept == case
    assert cli("replay", *recorded) == (0, "Replayed 5 decisions: none differed.\n", "")


@pytest.mark.parametrize(
    ("alter", "named"),
    [
        (lambda e: e["decision"].update(action="other"), "action was 'other' and is now"),
        (lambda e: e["decision"].update(value=99.0), "value was 99 and is now"),
        (lambda e: e["decision"]["cases"][0]["rows"][0].update(step=999), "cases differ"),
        (lambda e: e["decision"]["cases"][0].update(members="0"), "cites other rows"),
        (lambda e: e["decision"].update(usual_action="other"), "usual_action was 'other'"),
        (lambda e: e["decision"]["cases"][0].update(weight=2), "cases differ"),
        (lambda e: e["inputs"]["observations"][-1].update(spo2=80), "residual was"),
        (lambda e: e["inputs"]["observations"][-1].pop("spo2"), "lacks the feature 'spo2'"),
        (lambda e: e.update(model="0" * 64), "another model, 0000000000000000, though"),
        (lambda e: e.update(inputs=3), "damaged"),
        (lambda e: e.update(decision=3), "damaged"),
        (lambda e: e.update(decision=None), "damaged"),
        (lambda e: e.update(abc_control_record=4), "upgrade"),
    ],
)
def test_replay_names_the_one_line_that_differs(cli, recorded, alter, named):
    lines = entries(recorded[1])
    alter(lines[2])
    recorded[1].write_text("".join(json.dumps(line) + "\n" for line in lines))
    status, output, _ = cli("replay", *recorded)
    first, last = output.splitlines()
    assert (status, last) == (1, "Replayed 5 decisions: 1 differed.")
    assert first.startswith("line 3")
    assert named in first


def test_an_edited_model_differs_where_it_lost_the_cited_rows(recorded):
    cited = entries(recorded[1])[0]["decision"]["cases"][0]["rows"][0]["episode"]
    results = wards.controller().without([cited]).replay(recorded[1])
    assert all("another model" in result.differences[0] for result in results)
    assert "it cites other rows" in results[0].differences


def test_a_line_cut_short_is_named_and_spoils_no_later_one(recorded):
    recorded[1].write_bytes(recorded[1].read_bytes()[:-40])
    wards.decision().record(recorded[1])
    found = [result.differences for result in wards.controller().replay(recorded[1])]
    assert found == [()] * 4 + [("the line is damaged or cut short",), ()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_saved_again_on_windows_replays(cli, recorded, encoding):
    recorded[1].write_bytes(recorded[1].read_text().replace("\n", "\r\n\r\n").encode(encoding))
    assert cli("replay", *recorded)[:2] == (0, "Replayed 5 decisions: none differed.\n")


def test_every_way_of_deciding_replays(tmp_path):
    path, ward = tmp_path / "ward.jsonl", wards.controller()
    odd = wards.frame().query("stay == 2").assign(copd="maybe", oxygen="mask", spo2=np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        decisions = [ward.decide(odd), wards.decision(step=0), wards.decision(epsilon=np.inf)]
    decisions += [wards.decision(quantile=0.5), wards.decision(forbidden=["on"])]
    for decision in decisions:
        decision.record(path)
    assert [result.differences for result in ward.replay(path)] == [()] * 5

    pushes = Controller.fit(drift(n_episodes=20), replace(TABLE, history=3))
    policy, path = pushes.policy(), tmp_path / "pushes.jsonl"
    decisions = [pushes.decide(*histories(1)[0], forbidden=lambda push: push < 0.6)]
    for observation in histories(6)[5][0]:
        policy(observation)
        decisions.append(policy.decision)
    for decision in decisions:  # later, so that the policy has moved on
        decision.record(path)
    assert [result.differences for result in pushes.replay(path)] == [()] * 7


def test_imitation_of_a_single_episode_with_paired_actions_replays(tmp_path):
    log = drift_arrays(1, discrete=True, length=60)
    data = Dataset.from_arrays(log["observations"], np.column_stack([log["actions"]] * 2))
    controller = Controller.fit(data, replace(TABLE, history=2))
    for decision in controller.review(data, forbidden=[(0, 0)]).decisions[::10]:
        decision.record(tmp_path / "r.jsonl")
    assert [r.differences for r in controller.replay(tmp_path / "r.jsonl")] == [()] * 6


def test_the_fingerprint_survives_saving_and_follows_every_edit(tmp_path):
    controller = wards.controller()
    assert Controller.load(wards.files(tmp_path)[0]).fingerprint == controller.fingerprint
    others = controller.without([5]), controller.reweighted({5: 2}), controller.revalued("-reward")
    assert len({one.fingerprint for one in (controller, *others)}) == 4


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_record_of_each_format_replays_with_its_own_model(version, tmp_path):
    model, record = FIXTURES / f"format-{version}.abc", FIXTURES / f"record-{version}.jsonl"
    controller, lines = Controller.load(model), entries(record)
    assert {line["abc_control_record"] for line in lines} == {version}
    found = [result.differences for result in controller.replay(record)]
    if version == 2:  # its second decision cites unlike cases, which is no longer support
        assert found.pop(1)[0] == "supported was True and is now False"
    assert found == [()] * len(found) != []
    controller.save(tmp_path / "again.abc")
    assert Controller.load(tmp_path / "again.abc").fingerprint == lines[0]["model"]


def test_a_changed_row_is_noticed_in_a_record_of_format_1(tmp_path):
    line = entries(FIXTURES / "record-1.jsonl")[0]
    line["decision"]["cases"][0]["rows"][-1]["step"] += 1
    (tmp_path / "r.jsonl").write_text(json.dumps(line))
    (result,) = Controller.load(FIXTURES / "format-1.abc").replay(tmp_path / "r.jsonl")
    assert result.differences == ("it cites other rows",)


def test_a_line_does_not_grow_with_the_log(tmp_path):
    for n in (10, 5000):
        episodes = [[(0, "a", 1.0)], [(0, "b", 0.0)]] * n
        table_controller(episodes).decide([0]).record(tmp_path / f"{n}.jsonl")
    assert (tmp_path / "5000.jsonl").stat().st_size < (tmp_path / "10.jsonl").stat().st_size + 50


def test_only_a_record_is_appended_to_or_replayed(cli, recorded, tmp_path):
    model, log = recorded[0], tmp_path / "today.csv"
    content = log.read_bytes()
    for command in (("decide", model, log, "--record", log), ("replay", model, log)):
        status, output, errors = cli(*command)
        assert (status, output, log.read_bytes()) == (2, "", content)
        assert "not a record" in errors
    with pytest.raises(InputError, match="cannot read the record"):
        wards.controller().replay(tmp_path / "absent.jsonl")
    what_if = "--episode", 1, "--without", 3, "--record", recorded[1]
    assert "could not be replayed" in cli("explain", model, log, *what_if)[2]

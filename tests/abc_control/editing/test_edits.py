import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import wards

from abc_control import Controller, Dataset, InputError
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.experiments.ward import generate_log
from toy_logs import QUICK, TABLE, drift, drift_arrays, histories, table_controller

# The first step is worth only what follows it, and episodes 0 and 1 say how much that is.
CHAIN = [[(1, "a", 10)], [(1, "a", 2)]] + [[(0, "a", 0), (1, "b", 0)]] * 4


def decisions(controller):
    return [controller.decide(*history).to_dict() for history in histories(8)]


def ward(**changes):
    frame = {"id": ["p", "q"], "unit": ["north", "south"], "level": [1, 2], "action": ["on", "off"]}
    frame = pd.DataFrame(frame | {"r": [1, 0], "end": 1} | changes).dropna(axis=1, how="all")
    return Dataset.read(frame, episode="id", reward="r" if "r" in frame else None, terminal="end")


@pytest.mark.parametrize(
    ("edit", "mean"),
    [
        (lambda c: c, 6),
        (lambda c: c.without(episodes=[0]), 2),
        (lambda c: c.reweighted({0: 3}), 8),
        (lambda c: c.reweighted({0: 3}).reweighted({"1": 3}), 6),
        (lambda c: c.extended(Dataset.from_arrays([1], ["a"], [18], terminals=[1])), 10),
    ],
)
def test_an_edit_changes_pooled_means_and_every_value_that_rests_on_them(edit, mean):
    original = table_controller(CHAIN)
    edited = edit(original)
    assert edited.decide([0, 1], ["b"]).value == pytest.approx(mean)  # a history of no episode
    assert edited.decide([0]).value == pytest.approx(0.99 * 0.5 * mean)
    assert original.decide([1]).value == 6


def test_a_weight_scales_the_count_in_the_evidence_penalty():
    episodes = [[(0, "a", float(i % 2))] for i in range(40)]
    controller = table_controller(episodes, replace(TABLE, evidence_penalty=1))
    lighter = controller.reweighted(dict.fromkeys(range(40), 0.25))
    before, after = (c.decide([0]).candidates[0].evidence_penalty for c in (controller, lighter))
    assert after == pytest.approx(2 * before)
    assert before > 0


def test_weight_one_changes_nothing_and_weight_zero_drops(tmp_path):
    controller = Controller.fit(drift(), QUICK)
    assert decisions(controller.reweighted({3: 1})) == decisions(controller)
    dropped = controller.without(range(30))
    assert decisions(controller.reweighted(dict.fromkeys(range(30), 0))) == decisions(dropped)
    cited = {r["episode"] for d in decisions(dropped) for c in d["cases"] for r in c["rows"]}
    assert min(cited) >= 30
    dropped.save(tmp_path / "m.abc")
    assert decisions(Controller.load(tmp_path / "m.abc")) == decisions(dropped)
    content, rewards = (tmp_path / "m.abc").read_bytes(), drift().rewards
    assert rewards[-1].tobytes() in content
    assert not any(reward.tobytes() in content for reward in rewards[:450])


def test_new_episodes_are_numbered_on_and_become_familiar():
    controller = table_controller(CHAIN).without([2])
    assert not controller.decide([50], epsilon=1).supported
    far = Dataset.from_arrays([50, 50], ["b", "b"], [1, 1], terminals=[1, 1])
    decision = controller.extended(far).decide([50])
    assert (decision.action, decision.supported) == ("b", True)
    assert [row.episode for row in decision.cases[0].rows] == [6, 7]


def test_new_rows_keep_their_meaning_whatever_their_own_log_lists():
    more = ward(id=["r", "s"], unit=["SOUTH"] * 2, level=[7, 7], action=["On"] * 2)
    decision = Controller.fit(ward(), TABLE).extended(more).decide({"unit": "south", "level": 7})
    row = decision.cases[0].rows[0]
    assert (row.episode, row.action, row.observation) == ("r", "on", {"unit": "south", "level": 7})


def test_few_doses_that_look_discrete_extend_a_continuous_model():
    more = Dataset.from_arrays([[9, 0.5]] * 2, [0.25, 0.25], [0, 0], terminals=[1, 1])
    assert more.schema.action.discrete
    assert Controller.fit(drift(), TABLE).extended(more).decide([9, 0.5], epsilon=0).action == 0.25


def test_new_gaps_are_not_taken_for_average_values():
    grown = Controller.fit(ward(), TABLE).extended(ward(id=["r", "s"], level=[1, np.nan]))
    assert grown._model.search.encoder.scaler.gaps.any()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.without(["z"]), "no episode 'z'"),
        (lambda c: c.without(["p", "q"]), "no cases"),
        (lambda c: c.without([True, False]), "not flags"),
        (lambda c: c.reweighted({"p": -1}), "weight of episode 'p' is -1"),
        (lambda c: c.reweighted({"p": np.nan}), "is nan"),
        (lambda c: c.extended(ward(id=["q", "r"])), "already has episodes 'q'"),
        (lambda c: c.extended(ward(unit=["east", "north"])), "'east'"),
        (lambda c: c.extended(ward(action=["on", "max"])), "'max'"),
        (lambda c: c.extended(ward(level=["low", "high"])), "'level' is text"),
        (lambda c: c.extended(ward(level=None)), "lacks the feature 'level'"),
        (lambda c: c.extended(ward(r=None)), "only the model has rewards"),
    ],
)
def test_a_bad_edit_is_named(edit, message):
    with pytest.raises(InputError, match=message):
        edit(Controller.fit(ward(), TABLE))


def test_an_edit_leaves_together_the_rows_that_were_pooled():
    def groups(controller, without=()):
        data, cases = controller._model.search.data, controller._model.search.cases
        places = [(data.episode_ids[data.episodes[row]], data.steps[row]) for row in cases.members]
        parts = (places[a:b] for a, b in pairwise(cases.bounds))
        return {frozenset(p for p in part if p[0] not in without) for part in parts} - {frozenset()}

    controller = Controller.fit(drift(n_episodes=30), replace(TABLE, pool_radius=0.3))
    assert groups(controller.without([0, 1])) == groups(controller, without=[0, 1])
    larger = controller.extended(drift(n_episodes=5, seed=1))
    assert groups(larger, without=range(30, 35)) == groups(controller)
    search = larger._model.search
    cases = EncodedRows(search.data, search.encoder, search.config).pooled(np.ones(525), 0.3).cases
    assert np.array_equal(search.cases.members, cases.members)
    np.testing.assert_allclose(search.cases.beliefs, cases.beliefs, atol=1e-12)
    np.testing.assert_allclose(search.cases.situations, cases.situations, atol=1e-12)


def test_a_dropped_episodes_rewards_are_in_no_value_and_no_penalty():
    log, config = drift_arrays(30), replace(TABLE, evidence_penalty=1)
    mistyped = log | {"rewards": log["rewards"] + 1e6 * (np.arange(450) // 15 == 4)}
    first, second = (
        Controller.fit(Dataset.from_arrays(**arrays), config).without([4])
        for arrays in (log, mistyped)
    )
    assert decisions(first) == decisions(second)


def test_a_new_reward_gives_the_values_of_a_fit_on_it():
    log, config = drift_arrays(30), replace(TABLE, evidence_penalty=1)
    other = 100 * log["observations"][:, 0] - log["rewards"]
    refit = Controller.fit(Dataset.from_arrays(**log | {"rewards": other}), config)
    controller = Controller.fit(Dataset.from_arrays(**log), config)
    for reward in (other, "100 * x0 - reward", {"x0": 100, "reward": -1}):
        values = controller.revalued(reward)._model.values
        np.testing.assert_allclose(values, refit._model.values, rtol=1e-6)


def test_conditions_pick_the_episodes_that_pandas_picks():
    frame, controller = wards.frame(), wards.controller()
    for condition in ("age > 80", "copd == 'yes' and spo2 < 86", "hour > 40", "stay == 7"):
        expected = frame.query(condition).stay.unique().tolist()
        assert controller.episodes_where(condition) == expected != []
    south = frame.query("site == 'south'").stay.unique().tolist()
    assert controller.episodes_where("site == 'south'", log=frame[::-1]) == south


def test_a_comparison_lists_the_decisions_that_single_calls_show_to_differ():
    before, frame = wards.controller("dynamics"), generate_log(4, seed=5)
    after = before.without(range(1, 41))
    expected = [
        (stay, step, (old.action, new.action))
        for stay in range(1, 5)
        for step, (old, new) in enumerate(
            zip(*(c.review(frame, stay).decisions for c in (before, after)), strict=True)
        )
        if (old.action, old.supported) != (new.action, new.supported)
    ]
    found = before.compare(after, frame)
    assert [(c.episode, c.step, c.actions) for c in found.changes] == expected != []
    assert before.compare(before, sample=50).changes == ()
    with pytest.raises(InputError, match="differ in their columns"):
        before.compare(table_controller(CHAIN))


def test_the_command_makes_all_its_edits_and_reports_what_changed(cli, tmp_path):
    (model, log), more = wards.files(tmp_path), generate_log(3, seed=1).eval("stay = stay + 100")
    more.to_csv(tmp_path / "more.csv", index=False)
    original = model.read_bytes()
    command = "edit", model, "--out", tmp_path / "new.abc", "--log", log, "--drop", "1,2"
    command += "--drop-where", "site == 'south'", "--weight", "3=2", "--add", tmp_path / "more.csv"
    command += "--weight-where", "stay == 5", "0.5", "--reward", "2 * reward"
    status, output, _ = cli(*command, "--json")
    result, dropped = json.loads(output), [1, 2, *range(4, 61, 4)]
    assert (status, result["dropped"], result["added"]) == (0, dropped, [101, 102, 103])
    assert model.read_bytes() == original
    new = Controller.load(tmp_path / "new.abc")
    frame = pd.concat([wards.frame()[~wards.frame().stay.isin(dropped)], more])
    np.testing.assert_allclose(new._model.search.data.rewards, 2 * frame.reward)
    assert new._model.episode_weights[:3].tolist() == [2, 0.5, 1]
    assert result["changes"] == wards.controller().compare(new).to_dict()["changes"] != []
    text = cli(*command)[1]
    assert f"{len(result['changes'])} of {result['n_compared']:,} decisions changed" in text
    assert "the encoder was fitted again" in text
    assert "still seen the dropped rows" in cli(*command[:-2], "--no-refit")[1]


def test_every_episode_can_be_replaced_at_once(cli, tmp_path):
    model, log = wards.files(tmp_path, "dynamics")
    command = "edit", model, "--out", model, "--drop-where", "stay > 0", "--add", log, "--json"
    assert json.loads(cli(*command)[1])["changes"] == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "name an edit"),
        (["--drop", "99"], "no episode '99'"),
        (["--drop-where", "age > 200"], "no episode meets"),
        (["--drop-where", "age"], "not a condition"),
        (["--drop-where", "site == 'south'"], "give its log"),
        (["--drop-where", "age > 0"], "no cases"),
        (["--weight", "3"], "as in 12=0.5"),
        (["--weight", "3=much"], "not a number"),
        (["--weight", "3=-1"], "weight of episode 3"),
        (["--weight", "3=2,3=4"], "weights 2 and 4"),
        (["--reward", "spo"], "Did you mean 'spo2'"),
        (["--drop", "3", "--sample", "0"], "sample is 0"),
    ],
)
def test_a_bad_edit_command_writes_nothing(cli, tmp_path, options, named):
    status, _, errors = cli("edit", wards.files(tmp_path)[0], "--out", tmp_path / "new", *options)
    assert (status, (tmp_path / "new").exists()) == (2, False)
    assert named in errors


def test_what_if_decides_as_the_edited_model_does(cli, tmp_path):
    command = "explain", *wards.files(tmp_path), "--episode", 2, "--step", 6
    cited = sorted({row.episode for row in wards.decision().cases[0].rows})
    expected = wards.controller().without(cited).decide(wards.frame().query("stay == 2"), step=6)
    for option in (["--without", ",".join(map(str, cited))], ["--without-cases", 1]):
        result = json.loads(cli(*command, *option, "--json")[1])
        assert (result["without"], result["cases"]) == (cited, expected.to_dict()["cases"])
        assert result["before"]["value"] == wards.decision().value != result["value"]
    assert cli(*command, "--without-cases", 1)[1].splitlines()[1].startswith("What if   Without ep")

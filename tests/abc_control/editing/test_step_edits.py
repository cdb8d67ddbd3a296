"""Dropping and weighing single steps."""

import json

import pytest
import wards

from abc_control import Controller, InputError
from toy_logs import table_controller

# From state 0, "a" leads on to state 1, where one logged reward is a slip of the keyboard.
SLIP = [[(0, "a", 0), (1, "a", reward)] for reward in (1, 1, 1, -100)] + [[(0, "b", 0.5)]] * 3


def test_dropping_a_step_takes_its_reward_out_of_every_value():
    before = table_controller(SLIP)
    assert before.decide([0]).action == "b"
    after = before.without(before.steps_where("reward < -50"))
    assert before.steps_where("reward < -50") == [(3, 1)]
    assert (after.decide([1]).value, after.decide([0]).action) == (pytest.approx(1), "a")
    assert {row.episode for row in after.decide([0]).cases[0].rows} == {0, 1, 2, 3}
    assert {change.actions for change in before.compare(after).changes} == {("b", "a")}


def test_a_steps_weight_multiplies_its_episodes_and_is_saved(tmp_path):
    table_controller(SLIP).reweighted({3: 0.5, (3, 1): 0.02}).save(tmp_path / "m.abc")
    controller = Controller.load(tmp_path / "m.abc").without([4])
    assert controller.decide([1]).value == pytest.approx((3 - 100 * 0.01) / 3.01)


@pytest.mark.parametrize("belief", ["response", "dynamics"])
def test_the_row_that_explain_shows_is_the_first_and_stays_dropped(belief, cli, tmp_path):
    decision, (model, log) = wards.decision(belief=belief), wards.files(tmp_path, belief)
    row = decision.cases[0].rows[0]
    where = "--episode", 2, "--step", 6
    shown = json.loads(cli("explain", model, log, *where, "--json")[1])["cases"][0]["rows"][0]
    assert (shown["episode"], shown["step"]) == (row.episode, row.step)
    assert len({*decision.cases[0].rows}) == decision.cases[0].n_rows
    edited = wards.controller(belief).without([row]).reweighted({1: 2.0})
    cited = edited.decide(wards.frame().query("stay == 2"), step=6).candidates
    assert row not in {one for candidate in cited for case in candidate.cases for one in case.rows}
    assert len(edited._model.search.cases.members) == len(wards.frame()) - 1


def test_a_new_reward_does_not_bring_a_dropped_step_back():
    edited = table_controller(SLIP).without([(3, 1)]).revalued(list(range(11)))
    assert [row.episode for row in edited.decide([1]).cases[0].rows] == [0, 1, 2]
    with pytest.raises(InputError, match="was dropped"):
        edited.reweighted({(3, 1): 1})
    with pytest.raises(InputError, match="no step 2"):
        edited.without([(3, 2)])


def test_the_command_lists_the_decisions_that_change(cli, tmp_path):
    table_controller(SLIP).save(model := tmp_path / "m.abc")
    edits = "--drop-steps", "3:1", "--weight-steps-where", "reward == 0.5", 2
    found = json.loads(cli("edit", model, *edits, "--out", model, "--json")[1])
    assert found["steps"] == [[4, 0, 2], [5, 0, 2], [6, 0, 2], [3, 1, 0]]
    assert {tuple(change["actions"]) for change in found["changes"]} == {("b", "a")}
    assert cli("edit", model, "--drop-steps", "3", "--out", model)[0] == 2

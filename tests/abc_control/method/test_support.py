"""Supported means alike, and outside the log the default keeps to what the log would do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import wards
from browsing import words

from abc_control import Config, Controller, Dataset
from abc_control.common.messages import held_warnings
from abc_control.experiments import zone
from abc_control.experiments.noisy.problems import cluttered, simulated
from abc_control.experiments.noisy.single import Choice
from abc_control.experiments.studies.support import shares_supported
from abc_control.experiments.studies.zone import colder
from abc_control.serve.bodies import bodies_of
from abc_control.serve.routes import decision_for
from toy_logs import QUICK, TABLE

BELIEFS = "response", "planned", "dynamics"


def breathless():
    """Histories that end with a saturation of 88 or less."""
    log = wards.frame()
    ends = log.query("spo2 <= 88 and hour > 0").groupby("stay").head(1)
    return [
        log.query(f"stay == {e.stay} and hour <= {e.hour}").assign(stay=0)
        for e in ends.itertuples()
    ]


@pytest.mark.parametrize("belief", BELIEFS)
@pytest.mark.parametrize(("name", "reading"), [("heart_rate", 0), ("resp_rate", 4), ("age", 400)])
def test_a_reading_outside_the_log_is_unsupported_and_does_not_turn_the_advice(
    belief, name, reading
):
    histories = breathless()
    before = [wards.controller(belief).decide(one).usual_action for one in histories]
    for one in histories:
        one.loc[one.index[-1], name] = reading
    after = [wards.controller(belief).decide(one) for one in histories]
    assert not any(one.supported for one in after)
    assert all(one.unfamiliar[0].startswith(f"{name} reads {reading}, outside") for one in after)
    assert [one.action for one in after].count("on") >= 0.85 * before.count("on") > 10


def test_a_long_upper_tail_does_not_make_a_reading_below_the_log_familiar():
    x = 40 + np.random.default_rng(0).lognormal(4, 0.8, 500)
    controller = Controller.fit(Dataset.from_arrays(x, np.arange(500) % 2), TABLE)
    assert controller.decide([x.min() - 5]).unfamiliar == ()
    assert controller.decide([0.0]).unfamiliar


def test_among_irrelevant_features_ordinary_steps_are_supported_and_moved_ones_are_not():
    problem = cluttered(simulated(Choice))
    model = Controller.fit(problem.log(0, 0.6), Config(belief="response", n_updates=2000))._model
    ordinary, moved = shares_supported(model, problem.log(1, 0.2))
    assert (ordinary > 0.95, moved) == (True, 0)
    assert {0, 1} <= set(model.nearness.features)
    assert len(model.nearness.features) < 10


@pytest.mark.parametrize("belief", ["response", "dynamics"])
def test_a_dose_that_only_unlike_patients_got_is_unsupported_and_the_feature_is_named(belief):
    rng = np.random.default_rng(0)
    glucose = rng.uniform(40, 300, 3000).round()
    treated = rng.random(3000) < np.where(glucose > 150, 0.5, 0)
    log = pd.DataFrame({"glucose": glucose, "x": rng.normal(size=3000), "action": 1 * treated})
    log["reward"] = treated - glucose / 100 + rng.normal(0, 0.3, 3000)
    config = replace(QUICK, belief=belief, usual_practice=False, epsilon=np.inf)
    controller = Controller.fit(Dataset.read(log, independent=True), config)
    low, high = (controller.decide({"glucose": level, "x": 0.0}) for level in (42, 250))
    assert (low.action, low.versus(1).supported, low.versus(1).unlike) == (0, False, ("glucose",))
    assert (high.action, high.supported, high.unlike) == (1, True, ())
    assert "unlike the present in glucose (42 here; theirs 1" in words(low.to_html())


@pytest.mark.parametrize("belief", BELIEFS)
def test_an_action_that_a_cell_never_saw_is_unsupported_there(belief):
    rng, rows = np.random.default_rng(0), []
    for episode in range(80):
        cell = rng.integers(12)
        for _ in range(20):
            action = rng.choice([move for move in range(3) if move != cell % 3])
            rows.append((episode, f"c{cell}", action, rng.normal(cell / 12 + action / 3)))
            cell = (cell + action + rng.integers(-1, 2)) % 12
    log = Dataset.read(pd.DataFrame(rows, columns=["episode", "cell", "action", "reward"]))
    controller = Controller.fit(log, replace(QUICK, belief=belief, epsilon=np.inf))
    decisions = [controller.decide({"cell": f"c{cell}"}) for cell in range(12)]
    assert not any(one.versus(cell % 3).supported for cell, one in enumerate(decisions))
    assert sum(one.supported for one in decisions) >= 11


@pytest.mark.parametrize("belief", BELIEFS)
def test_a_missing_last_action_is_flagged_however_it_went_missing(belief):
    controller, stay = wards.controller(belief), breathless()[0]
    blank = stay.assign(oxygen=[*stay.oxygen[:-2], None, None])
    rows = stay.tail(2).assign(temperature=38.0).to_dict("records")
    rows[0]["oxygn"] = rows[0].pop("oxygen")
    misspelled = bodies_of(controller._model)[0](rows=rows)
    with held_warnings():
        decisions = [controller.decide(blank), decision_for(controller._model, misspelled)]
    decisions.append(controller.decide(stay.tail(2).to_dict("records"), [None]))
    for decision in decisions:
        assert not decision.supported
        assert decision.unfamiliar == ("the last action (oxygen) is missing",)
    assert not controller.decide_all(blank).supported.any()


@cache
def room(belief):
    log = Dataset.read(zone.history(40, seed=3), **zone.READING, max_gap=np.inf)
    return Controller.fit(
        log, Config(belief=belief, n_updates=1500, history=1 + 3 * (belief != "dynamics"))
    )


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
@pytest.mark.parametrize("belief", ["response", "dynamics"])
def test_the_default_fallback_keeps_a_room_warm_in_weather_colder_than_its_log(belief):
    model = room(belief)._model
    strict = replace(model, epsilon=1e-7)  # so that the fallback alone acts
    assert colder(strict, n_rooms=2, n_steps=250)["worst"] < 1


@pytest.mark.parametrize("belief", ["response", "dynamics"])
def test_outside_the_log_a_held_action_is_let_go_as_the_log_would(belief):
    rng, rows, on = np.random.default_rng(0), [], 0
    for step, temp in enumerate(rng.uniform(10, 30, 8000)):
        on = int(temp < 20) if rng.random() < 0.3 else on  # someone looks now and then
        rows.append((step // 40, temp, on, rng.normal()))
    log = Dataset.read(pd.DataFrame(rows, columns=["episode", "temp", "action", "reward"]))
    controller = Controller.fit(log, Config(belief=belief, history=2, n_updates=1000))
    assert controller.decide([12, 12], [0]).usual_action == 0
    for held in (0, 1):
        assert [controller.decide([temp] * 2, [held]).action for temp in (0, 40)] == [1, 0]


@pytest.mark.parametrize("belief", BELIEFS)
def test_a_chance_of_survival_lies_from_0_to_1(belief):
    log = wards.frame()
    log = log.assign(reward=1.0 * (log.done & (log.stay % 5 > 0)))
    config = replace(QUICK, belief=belief, residual_penalty=20.0)
    controller = Controller.fit(Dataset.read(log, **wards.COLUMNS, ignore=["site"]), config)
    assert controller.decide_all(log, every_step=True).value.between(0, 1 + 1e-9).all()
    for decision in controller.review(log, 3).decisions:
        for one in decision.candidates:
            figures = [x for c in one.cases for x in (c.value, c.expected, c.estimated) if x]
            assert all(0 <= figure <= 1 for figure in figures)
            assert one.value == pytest.approx(sum(c.weight * c.value for c in one.cases))

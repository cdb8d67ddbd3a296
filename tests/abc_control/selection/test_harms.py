"""Limits on harms, judged in the simulators that made the logs."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tanks

from abc_control import Config, Controller, Dataset, InputError, Limits
from abc_control.corpus.columns import with_harms
from abc_control.experiments.noisy import harmful, problems
from abc_control.method.acting import actor_of

BRIEF = Config(n_updates=200, history=1)
FEATURES = ["x0", "x1", "x2"]


def table(n, seed):
    return harmful.Drug.table(n, seed)


def read(rows, harm="harm"):
    return Dataset.read(rows, features=FEATURES, harms={"bleed": harm})


@cache
def fitted():
    return Controller.fit(read(table(2500, 0)), BRIEF)


def truth(controller, people):
    """Each one's true mean reward and chance of the harm, under the advice."""
    world = harmful.Drug(len(people), np.random.default_rng(0))
    world.people = people[FEATURES].to_numpy()
    decisions = controller.decide_all(people)
    return decisions, *world.effects(decisions.action.to_numpy(float))


def test_the_harm_stays_as_rare_as_in_the_log_and_the_reward_rises():
    people = table(2000, 1)
    decisions, rewards, chances = truth(fitted(), people)
    [harm] = fitted().summary().harms
    assert harm.limit == harm.logged == pytest.approx(table(2500, 0).harm.mean(), abs=5e-4)
    assert chances.mean() < 1.1 * harm.limit
    assert rewards.mean() > people.reward.mean() + 0.15
    assert decisions.harm_bleed.mean() == pytest.approx(chances.mean(), abs=0.05)
    assert np.corrcoef(decisions.harm_bleed, chances)[0, 1] > 0.6


def test_a_decision_says_when_a_harm_changed_it(tmp_path):
    fitted().save(tmp_path / "drug.abc")
    loaded = Controller.load(tmp_path / "drug.abc")
    assert (loaded.fingerprint, loaded.summary()) == (fitted().fingerprint, fitted().summary())
    frail, robust = (loaded.decide([[0.3, frailty, 0.0]]) for frailty in (1.3, -1.0))
    assert (frail.action, frail.averted, frail.unpriced_action) == (0, ("bleed",), 1)
    assert "but for bleed, it would be 1" in frail.reason
    assert (robust.action, robust.averted) == (1, ())
    assert json.loads(json.dumps(robust.to_dict()))["harms"]["bleed"]["advice"] < 0.25
    assert "Its cases expect these after the advice" in frail.to_html()
    frail.record(tmp_path / "record.jsonl")
    assert [one.differences for one in loaded.replay(tmp_path / "record.jsonl")] == [()]


def test_an_edit_keeps_the_harm_and_its_price():
    edited = fitted().without(range(50)).reweighted({60: 2})
    assert edited.summary().harms == fitted().summary().harms
    assert edited.decide([[0.3, 1.3, 0.0]]).averted == ("bleed",)


def test_usual_practice_stands_if_no_controller_keeps_the_limit():
    controller = Controller.fit(read(table(600, 0)), replace(BRIEF, harm_limits={"bleed": 0.001}))
    decisions = controller.decide_all(table(100, 1))
    assert (decisions.action == decisions.usual_action).all()
    assert "may itself pass the limit on bleed" in str(controller.summary())


def test_no_gain_makes_up_for_a_harm_that_is_surely_commoner():
    later, model = table(2000, 2), fitted()._model
    found = fitted().evaluate(later)
    rate, true_rate = found.harms["bleed"].rate, truth(fitted(), later)[2].mean()
    assert (found.verdict, found.harms["bleed"].logged) == ("better", later.harm.mean())
    assert rate.low < true_rate < rate.high

    reckless = Controller(model.having(harms=(replace(model.calibration.harms[0], price=0.0),)))
    found = reckless.assess(later, n_refits=0)
    assert (found.verdict, found.harms["bleed"].standing) == ("worse", "over")
    assert found.gain.low > 0
    assert str(found).startswith("It is likely to pass the limit on a harm")


def test_the_monitor_reports_a_harm_that_has_become_commoner():
    later = table(600, 3)
    quiet = fitted().monitor(later)
    assert (quiet.harms["bleed"].rate, quiet.harms["bleed"].over) == (later.harm.mean(), False)
    blind = fitted().monitor(later.drop(columns="harm"))
    assert (blind.harms["bleed"].rate, blind.unjudged) == (None, ())
    found = fitted().monitor(later.assign(harm=1 * (later.x3 > 0.5)))
    assert found.verdict == "drift"
    assert "The harm bleed is above its limit" in str(found)


def test_a_harm_that_comes_steps_later_is_kept_within_its_limit():
    kind = harmful.Course
    log = kind.log(250, 0)
    controller = Controller.fit(log, BRIEF)
    rule = problems.rule_of(actor_of(controller._model), log.schema)
    (earned, rate), (logged, _) = (
        harmful.outcomes(kind, one, 1, 200) for one in (rule, lambda world: world.habit())
    )
    assert controller.belief == "planned"
    assert rate < 1.1 * log.harms.mean()
    assert earned > logged + 2


def test_a_predictable_system_keeps_single_rows_and_its_limit():
    """The best level is 0, but half of all steps would then lie below it."""
    log = with_harms(tanks.log(n=60, noise=0.01), (("dry", "next(x0) < 0"),))
    controller = Controller.fit(log, replace(BRIEF, n_updates=500, history=2))
    actor = actor_of(controller._model)
    seen, _, rewards = tanks.play(tanks.rule_of(actor), seed=9, noise=0.01)
    assert controller.belief == "dynamics"
    assert np.mean(seen[:, 1:-1, 0] < 0) < 1.1 * np.nanmean(log.harms)
    assert rewards.mean() > log.rewards.mean() + 0.1
    edited = controller.without([0])
    assert edited.decide(seen[0, :1]).harms["dry"].advice > 0


@pytest.mark.parametrize(
    ("harm", "options", "message"),
    [
        ("harm", {"harm_limits": {"blead": 0.1}}, "'blead', which the log lacks"),
        ("harm", {"harm_limits": {"bleed": 5}}, "For 5%, give 0.05"),
        ("harm", {"harm_limits": {"bleed": -1}}, "limit on the harm 'bleed'"),
        ("harm > 7", {}, "never happens"),
    ],
)
def test_what_cannot_be_kept_is_refused(harm, options, message):
    with pytest.raises(InputError, match=message):
        Controller.fit(read(table(50, 0), harm), Config(**options))


def test_rollouts_in_an_environment_count_a_harm_that_follows_from_its_readings():
    recorded = Dataset.record("CartPole-v1", n_episodes=15)
    log = with_harms(recorded, (("left", "action == 0"),))
    pushes_left = Controller.fit(log, Config(n_updates=30, limits=Limits(forbid="action == 1")))
    found = pushes_left.evaluate(env="CartPole-v1", n_episodes=3).harms["left"]
    assert (found.rate.value, found.standing) == (1.0, "over")

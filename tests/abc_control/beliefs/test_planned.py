"""The planned belief and the referee, judged in the systems that made their logs."""

from dataclasses import replace
from functools import cache

import browsing
import numpy as np
import pandas as pd
import pytest
import tanks
import wards

from abc_control import Config, Controller, Dataset, InputError, Limits
from abc_control.evaluation.verdict import verdict
from abc_control.experiments.noisy.repeated import InertClinic
from abc_control.method.acting import actor_of
from abc_control.method.estimate import Estimate
from abc_control.method.outlook import outlook_of
from abc_control.selection.referee import UNREPRODUCED, Referee

PLANNED = replace(tanks.BRIEF, belief="planned")
HASTY = replace(PLANNED, n_updates=60)


def played(controller):
    """Fresh episodes' actions and rewards."""
    return tanks.play(tanks.rule_of(actor_of(controller._model)), seed=9)[1:]


def decisions(controller, n=30):
    seen, taken, _ = tanks.play(tanks.habit, n, seed=8)
    return [controller.decide(seen[i, :6], taken[i, :5]) for i in range(n)]


@cache
def saboteur():
    """It learned the opposite of the reward, but its log holds the true one."""
    opposite = replace(tanks.log(), rewards=-3.0 - tanks.log().rewards)
    model = Controller.fit(opposite, PLANNED)._model
    return replace(model, search=replace(model.search, data=tanks.log()))


def test_the_default_fit_closes_most_of_the_gap_and_knows_its_gain():
    def best(seen, taken, _):
        """Cancel the level that is expected when the valve acts."""
        level, weather, _ = seen[:, -1].T
        due = 0.6 * taken[:, -1] if taken.size else 0.0
        return -(0.7 * (0.7 * level + due + 0.2 * weather) + 0.18 * weather) / 0.6

    controller = tanks.controller()
    logged, optimum = (tanks.play(rule, seed=9)[2].sum(1).mean() for rule in (tanks.habit, best))
    gain = played(controller)[1].sum(axis=1).mean() - logged
    assert gain > 0.8 * (optimum - logged)
    contest = controller.summary().contest
    assert contest.winner == controller.belief == "planned"
    assert contest.entries[0].gain - contest.entries[-1].gain == pytest.approx(gain, rel=0.3)


def test_a_fit_says_what_it_tried_and_why_it_kept_one(tmp_path):
    tanks.controller().save(tmp_path / "tank.abc")
    loaded = Controller.load(tmp_path / "tank.abc")
    assert loaded.fingerprint == tanks.controller().fingerprint
    assert loaded.summary() == tanks.controller().summary()
    text = str(loaded.summary())
    assert all(name in text for name in ("planned belief", "dynamics belief", "the log itself"))
    assert text.endswith("Kept      the planned belief: it gains most")


def test_real_cases_that_took_the_action_give_its_value():
    controller, spread = tanks.controller(), tanks.log().actions.std()
    for decision in decisions(controller):
        cases = decision.cases
        assert 1 <= len(cases) <= controller.config.belief_dim + 1
        assert decision.value == pytest.approx(sum(case.weight * case.value for case in cases))
        taken = sum(case.weight * np.mean([row.action for row in case.rows]) for case in cases)
        assert not decision.supported or abs(taken - decision.action) < 2 * spread


def test_pages_do_not_call_rollouts_observed(cli, tmp_path):
    model, log, page = (tmp_path / name for name in ("ward.abc", "ward.csv", "page.html"))
    wards.files(tmp_path, "planned")
    text = cli("explain", model, log, "--episode", 2, "--step", 6, "--html", page, "--full")[1]
    for shown in (text, page.read_text(encoding="utf-8")):
        assert "These returns are estimates" in " ".join(shown.split())
        assert "Observed is" not in shown
    decision = next(one for one in decisions(tanks.controller()) if one.action != one.usual_action)
    assert "in a model of the system" in decision.reason


def test_dropping_its_cases_changes_a_decision():
    controller = tanks.controller()
    before = decisions(controller)
    gone = {row.episode for case in before[0].cases for row in case.rows}
    after = decisions(controller.without(gone))
    assert not gone & {row.episode for one in after for case in one.cases for row in case.rows}
    assert after[0].value != before[0].value
    assert [one.action for one in after] != [one.action for one in before]


def test_a_new_reward_is_tried_again():
    def negated(controller):
        return controller.revalued("-reward").summary().contest

    controller = Controller.fit(tanks.log(n=40), Config(n_updates=60))
    fresh = Controller.fit(tanks.log(factor=-1.0, n=40), Config(n_updates=60))
    assert negated(controller) == fresh.summary().contest != controller.summary().contest


def test_the_planner_works_within_the_limits():
    limited = Controller.fit(tanks.log(), replace(PLANNED, limits=Limits(low=-0.3, min_hold=2)))
    taken, rewards = played(limited)
    changes = np.diff(taken) != 0
    assert taken.min() >= -0.3
    assert not (changes[:, 1:] & changes[:, :-1]).any()
    assert rewards.mean() > 0.75 * tanks.play(tanks.habit, seed=9)[2].mean()


def test_the_unit_of_reward_changes_no_decision():
    small, large = (Controller.fit(tanks.log(factor, n=30), HASTY) for factor in (1.0, 1000.0))
    for one, other in zip(decisions(small, 5), decisions(large, 5), strict=True):
        assert (other.action, other.value) == pytest.approx((one.action, 1000 * one.value))


def test_a_harmful_controller_loses_to_usual_practice():
    harmful = saboteur()
    assert not harmful.sees_no_effect
    contest = Referee(tanks.log(), tanks.BRIEF, False).judge(harmful)
    assert contest.winner is None
    assert contest.entries[0].gain < -5 * contest.entries[0].error
    kept = Controller(replace(harmful, contest=contest))
    assert all(one.action == one.usual_action and not one.clear for one in decisions(kept))
    assert "usual practice: no controller surely beats it" in str(kept.summary())
    assert "No controller surely beat usual practice" in decisions(kept, 1)[0].reason


def test_a_model_that_falls_short_of_the_log_does_not_judge():
    referee = Referee(tanks.log(), tanks.BRIEF, False)
    networks = referee.replay.networks
    wrong = networks.rewards._replace(mean=-1.0, low=-9.0)
    referee.replay.networks = replace(networks, rewards=wrong)
    assert referee.judge(tanks.controller()._model).unjudged == UNREPRODUCED


def test_an_effect_that_only_a_model_sees_earns_no_departure():
    controller = Controller.fit(InertClinic.log(150, 0), replace(tanks.BRIEF, n_updates=800))
    summary = controller.summary()
    assert summary.contest.entries
    assert (summary.contest.winner, summary.departures) == (None, 0)


def test_evaluate_condemns_a_harmful_controller_by_the_model():
    controller, later = Controller(saboteur()), tanks.log(seed=5, n=60)
    truth = (played(controller)[1] - tanks.play(tanks.habit, seed=9)[2]).sum(axis=1).mean()
    evaluation = controller.evaluate(later)
    assert evaluation.verdict == "worse"
    assert evaluation.gains["model"].high < truth / 2 < 0
    assert "in a model of the system" in str(evaluation)


@pytest.mark.parametrize(
    ("logged", "modelled", "drift", "word"),
    [
        (0, 5, None, "cannot tell"),
        (0, -5, None, "worse"),
        (0, -5, "changed", "cannot tell"),
        (5, -5, None, "worse"),
        (5, 0, None, "better"),
        (-5, 5, None, "worse"),
    ],
)
def test_the_model_may_condemn_and_never_approve(logged, modelled, drift, word):
    gains = (Estimate(gain, gain - 1, gain + 1) for gain in (logged, modelled))
    assert verdict(*gains, None, drift, 50)[0] == word


def test_the_planned_belief_refuses_separate_decisions():
    rows = np.random.default_rng(0).random((3, 200))
    with pytest.raises(InputError, match="no step of the log leads to another"):
        Controller.fit(Dataset.from_arrays(*rows, terminals=np.ones(200, bool)), HASTY)


@pytest.mark.parametrize(("rare", "tried"), [(["once"], {"left", "right"}), ([], {"crash"})])
def test_an_unknown_state_gets_varied_harmless_actions_if_the_log_may_lack_states(rare, tried):
    rng = np.random.default_rng(0)
    states = np.array([*rng.choice(["a", "b"], 300 - len(rare)), *rare], object)
    taken = rng.choice(["left", "right", "crash"], 300, p=[0.3, 0.3, 0.4])
    log = Dataset.from_arrays(
        states, taken, -10.0 * (taken == "crash"), timeouts=np.arange(300) % 10 == 9
    )
    controller = Controller.fit(log, Config(encoder="identity", history=1))
    with pytest.warns(UserWarning, match="new"):
        found = [controller.decide(["new"] * (t + 1), ["left"] * t) for t in range(12)]
    assert {one.action for one in found} == tried
    assert not any(one.supported for one in found)


def odd_log(kind):
    rng, n = np.random.default_rng(0), 900
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "y", "dose", "reward"])
    frame["stay"], frame["done"] = np.arange(n) // 9, np.arange(n) % 18 == 8
    roles = {"action": "dose", "episode": "stay", "terminal": "done"}
    changes = {
        "constant features": {"x": 1.0, "y": 2.0},
        "constant reward": {"reward": 0.0},
        "reward at the end": {"reward": frame.done * 1.0},
        "one action": {"dose": "none"},
        "one episode": {"stay": 0, "done": False},
        "gaps": {"x": frame.x.mask(frame.y > 0), "dose": frame.dose.mask(frame.y > 2)},
        "labels": {"x": rng.choice([*"abc", None], n), "y": [f"site{i}" for i in frame.stay]},
    }
    roles |= {"no features": {"features": []}, "two doses": {"action": ["dose", "y"]}}.get(kind, {})
    roles |= {"empty": {"dose": "unknown"}} if kind == "gaps" else {}
    roles |= {"features": ["x", "y"]} if kind in changes else {}
    return frame.assign(**changes.get(kind, {})), roles


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    "kind",
    [
        *("constant features", "constant reward", "reward at the end", "one action"),
        *("one episode", "gaps", "labels", "no features", "two doses"),
    ],
)
def test_an_odd_log_of_pure_noise_gets_usual_practice(kind):
    frame, roles = odd_log(kind)
    data = Dataset.read(frame, reward="reward", **roles)
    controller = Controller.fit(data, Config(n_updates=30))
    assert controller.summary().departures == 0
    assert np.isfinite(controller.decide(frame.head(5)).value)


def test_a_fit_never_calls_the_users_fallback():
    def loop(features, last):
        pytest.fail("it may keep track of real steps")

    controller = Controller.fit(tanks.log(n=40), Config(n_updates=30, fallback=loop))
    assert controller._model.contest.entries


def test_the_assessments_course_under_the_advice_is_the_one_that_really_follows():
    actor = actor_of(tanks.controller()._model)
    levels = tanks.play(tanks.rule_of(actor), n=100, seed=9)[0][:, 10, 0]
    found = tanks.controller().assess(tanks.log(n=100, seed=9), n_refits=0)
    [(_, course)] = found.courses.items()  # no action moves the weather
    logged = tanks.play(tanks.habit, n=100, seed=9)[0][:, 10, 0]
    assert course.logged[10] == pytest.approx(np.quantile(logged, [0.25, 0.5, 0.75]), abs=0.08)
    assert course.advised[10] == pytest.approx(np.quantile(levels, [0.25, 0.5, 0.75]), abs=0.15)
    assert course.logged[10][1] > course.advised[10][1] + 0.3
    assert course.miss < 0.1


def test_a_course_that_the_model_cannot_reproduce_is_left_out_with_the_reason():
    found = tanks.controller().assess(tanks.log(n=40, seed=9, gain=-0.6), n_refits=0)
    assert found.courses == {}
    assert "left out, because the model does not reproduce" in " ".join(str(found).split())


def test_a_report_foresees_the_next_steps_unless_no_model_was_checked():
    controller, (seen, taken, _) = tanks.controller(), tanks.play(tanks.habit, 60, seed=8)
    rule, inside = tanks.rule_of(actor_of(controller._model)), []

    def taking_over(seen, taken, dice):
        return (rule if taken.shape[1] >= 5 else tanks.habit)(seen, taken, dice)

    for i, level in enumerate(tanks.play(taking_over, 60, seed=8)[0][:, 9, 0]):
        decision = controller.decide(seen[i, :6], taken[i, :5])
        found = outlook_of(controller._model, decision.cases, seen[i, 5])
        inside += [one.advised[0] < level < one.advised[2] for one in found if one.steps == 4]
    assert len(inside) > 50
    assert np.mean(inside) > 0.65
    assert "Under usual practice" in decision.to_html()
    assert "left out, because the fit did not check" in wards.decision().to_html()


def test_the_advice_departs_no_further_from_usual_practice_than_allowed():
    log, limits = tanks.log(n=60), Limits(max_departure=0.2)
    found = [
        one.decide_all(tanks.log(n=10, seed=3), every_step=True)
        for one in (tanks.controller(), Controller.fit(log, replace(PLANNED, limits=limits)))
    ]
    free, limited = ((one.action - one.usual_action).abs().max() for one in found)
    assert 0.1 < limited <= 0.2 + 1e-6 < free


def test_the_estimated_courses_fit_on_both_pages(opened):
    seen, taken, _ = tanks.play(tanks.habit, 1, seed=8)
    pages = {
        "Under usual practice": tanks.controller().decide(seen[0, :6], taken[0, :5]),
        "advised (estimate)": tanks.controller().assess(tanks.log(n=40, seed=9), n_refits=0),
    }
    for words, result in pages.items():
        with opened(result.to_html()) as page:
            assert words in page.content()
            assert browsing.layout_faults(page) == []

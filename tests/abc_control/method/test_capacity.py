"""A scarce action goes to those who gain most, and the assessment says whether that helps."""

import itertools
import json
from functools import cache

import numpy as np
import pytest
import wards

from abc_control import Controller, Dataset, InputError
from abc_control.estimation.steps import Steps
from abc_control.evaluation.assessment.targeting import qini
from abc_control.evaluation.judged import Terms, to_judge
from abc_control.experiments.noisy.harmful import Mailing
from abc_control.experiments.trials import real
from abc_control.method.capacity import Wishes, denials
from toy_logs import QUICK


def table(n, seed):
    return Mailing.table(n, seed)[["x0", "x1", "x2", "action", "reward"]]


def read(rows):
    return Dataset.read(rows, independent=True, features=["x0", "x1", "x2"])


@cache
def fitted():
    return Controller.fit(read(table(4000, 0)), QUICK)


def effects(people):
    return 0.2 + 0.4 * people.x0.to_numpy() + 0.4 * (people.x1.to_numpy() > 0.5)


def test_a_fifth_gets_most_of_the_best_possible_gain(cli, tmp_path):
    people = table(200, 1)
    free, found = (fitted().decide_all(people, capacity=given) for given in (None, {1: 0.2}))
    assert found.action.sum() == 40
    assert found.action @ effects(people) > 0.85 * np.sort(effects(people))[-40:].sum()
    assert (found.rationed == (found.action != free.action)).all()
    assert fitted().decide_all(people, capacity={1: 1}).action.equals(free.action)

    model, log, record = (tmp_path / name for name in ("m.abc", "people.csv", "record.jsonl"))
    fitted().save(model)
    people.to_csv(log, index=False)
    _, lines, _ = cli("decide", model, log, "--capacity", "1=20%", "--json", "--record", record)
    assert [json.loads(line)["action"] for line in lines.splitlines()] == found.action.tolist()
    assert cli("replay", model, record)[0] == 0


@pytest.mark.parametrize("seed", range(10))
def test_no_capacity_is_passed_and_one_scarce_action_is_shared_best(seed):
    rng = np.random.default_rng(seed)
    worths = rng.normal(size=(6, 3))
    wishes = Wishes(np.argsort(-worths, axis=1), worths)

    def given(shares):
        return np.where(denials(fitted()._model, wishes, shares), -np.inf, worths).argmax(axis=1)

    counts = np.bincount(given({0: 0.2, 1: 0.34}), minlength=3)
    assert (counts[:2] <= [1, 2]).all()
    plans = (plan for plan in itertools.product(range(3), repeat=6) if plan.count(0) <= 2)
    best = max(worths[range(6), plan].sum() for plan in plans)
    assert worths[range(6), given({0: 0.34})].sum() == pytest.approx(best)


@pytest.mark.parametrize(
    ("capacity", "message"),
    [
        ({"mask": 0.2}, "not a logged action"),
        ({"on": 20}, "capacity for 'on'"),
        ({"on": 0.2, "off": 0.2}, "with no action"),
        (0.2, "shares by action"),
    ],
)
def test_an_impossible_capacity_is_refused(capacity, message):
    with pytest.raises(InputError, match=message):
        wards.controller().decide_all(wards.frame(), capacity=capacity)


def test_the_curve_holds_the_true_gain_of_each_share():
    people = table(2000, 2)
    [(name, curve)] = fitted().assess(people, n_refits=0).targeting.items()
    assert (name, curve.baseline, curve.verdict) == ("1", "0", "better")
    for share in (0.2, 0.5):
        treated = fitted().decide_all(people, capacity={1: share}).action
        gain = curve.gains[curve.shares.index(share)]
        assert gain.low < np.mean(treated * effects(people)) < gain.high


def test_a_ranking_by_chance_seldom_beats_the_line_and_a_tie_is_the_line():
    log, rng = read(table(300, 0)), np.random.default_rng(0)
    steps = Steps.of(log, np.arange(300), None)
    found = [qini(steps, *(1 + rng.normal(size=(2, 300))), "").verdict for _ in range(100)]
    assert found.count("cannot tell") >= 90
    tied = qini(steps, np.zeros(300), np.arange(300.0), "")
    assert [gain.value for gain in tied.gains] == pytest.approx(149.5 * np.array(tied.shares))


def test_on_hillstrom_the_curve_is_that_of_scikit_uplift(shared_data):
    from sklift.metrics import uplift_curve

    rows = real.table("hillstrom").query("segment != 'Mens E-Mail'")
    trial, test = real.TRIALS["visits"], rows[1::4]
    controller, held_out = Controller.fit(trial.read(rows[::4]), QUICK), trial.read(test)
    curve = controller.assess(held_out, n_refits=0).targeting["Womens E-Mail"]
    worths = to_judge(controller._model, held_out, Terms())[1]().advice.worths
    labels = controller._model.search.data.schema.action.labels
    uplift = worths[:, labels.index("Womens E-Mail")] - worths[:, labels.index(curve.baseline)]
    counts, gains = uplift_curve(test.visit, uplift.round(9), 1 * (test.segment != "No E-Mail"))
    theirs = np.interp(curve.shares, counts / len(test), gains / len(test))
    assert theirs[-1] > 0.03
    assert [gain.value for gain in curve.gains] == pytest.approx(theirs, abs=0.004)

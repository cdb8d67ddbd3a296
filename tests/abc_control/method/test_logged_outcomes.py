"""A decision's comparison of logged outcomes, and the sentences that lead its page."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import wards
from browsing import words
from scipy import stats

from abc_control import Controller, Dataset
from abc_control.explain.figures import show_range
from abc_control.explain.terminal import explain
from toy_logs import QUICK, TABLE


def trial(effect, n=3000, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"x": rng.uniform(0, 10, n), "action": 1 * (rng.random(n) < 0.3)})
    return log.assign(reward=log.x / 5 + effect * log.action + rng.normal(size=n))


def fitted(log):
    return Controller.fit(Dataset.read(log, independent=True), QUICK)


def test_the_figures_are_those_of_the_nearest_logged_rows():
    log = trial(1.0)
    decision = fitted(log).decide([5.0])
    near = log.loc[(log.x - 5).abs().nsmallest(300).index]
    treated, usual = (near.reward[near.action == action] for action in (1, 0))
    logged, welch = decision.logged, stats.ttest_ind(treated, usual, equal_var=False)
    assert (decision.action, logged.verdict, logged.n_similar) == (1, "agrees", 300)
    assert (logged.advice.n_rows, logged.other.n_rows) == (len(treated), len(usual))
    assert (logged.advice.mean, logged.other.mean) == pytest.approx((treated.mean(), usual.mean()))
    interval = logged.difference.low, logged.difference.high
    assert interval == pytest.approx(welch.confidence_interval(), abs=0.01)
    assert json.loads(json.dumps(decision.to_dict()))["logged"]["verdict"] == "agrees"


def test_noise_is_called_too_noisy_and_bad_advice_is_contradicted():
    controller = fitted(trial(0.0))
    verdicts = [controller.decide([x]).logged.verdict for x in np.arange(0.5, 10)]
    assert verdicts.count("too noisy") >= 8
    worse = fitted(trial(-1.0)).decide([5.0], forbidden=[0])
    assert worse.logged.verdict == "disagrees"
    header = words(worse.to_html(versus=0), "recommendation")
    assert "is clearly worse" in header
    assert "DISAGREES" in header
    assert re.search(r"action Value .*forbidden", words(worse.to_html(versus=0), "versus"))


def test_rows_of_one_episode_count_as_one_piece_of_evidence():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(30), 30)
    log = pd.DataFrame({"episode": who, "x": rng.random(900), "action": who % 2})
    log = log.assign(done=np.arange(900) % 30 == 29)
    log = log.assign(reward=log.done * rng.normal(size=30)[who])
    logged = Controller.fit(Dataset.read(log), TABLE).decide([0.5]).logged
    assert logged.n_steps is None
    assert logged.difference.high - logged.difference.value > 0.6  # 0.4 if rows were independent


def test_a_page_that_cannot_tell_an_effect_shows_no_advantage():
    page = words(fitted(trial(0.0)).decide([5.0]).to_html())
    assert "cannot tell whether any action has an effect" in page
    assert "±" not in page


def test_a_fallback_is_never_called_supported():
    stay = wards.frame().query("stay == 2")
    controller = wards.controller().with_fallback("hold-last")
    decisions = [
        controller.decide(stay, step=step, epsilon=epsilon)
        for step in range(1, len(stay))
        for epsilon in (0.1, 0.3, 0.6)
    ]
    used = [one for one in decisions if one.fallback == "hold-last"]
    assert not any(one.supported for one in used)
    rescued = next(one for one in used if one.candidates[0].supported)
    assert "Supported" not in words(rescued.to_html(), "recommendation")


@pytest.mark.parametrize("belief", ["response", "planned", "dynamics"])
def test_the_terminal_takes_one_screen_and_leads_with_the_advice(belief):
    lines = explain(wards.decision(belief=belief)).splitlines()
    assert len(lines) <= 24
    assert [line[:10].strip() for line in lines if line[0] != " "][1:5] == [
        "Advice",
        "Why",
        "Logged",
        "Alike",
    ]
    assert "epsilon" not in " ".join(lines)
    assert re.search(r"\d+ ended with a last reward of", " ".join(" ".join(lines).split()))


def test_a_range_keeps_the_digits_that_were_logged():
    assert show_range((100.2, 100.45, 1013.25)) == "100.45 (100.2 to 1013.25)"
    assert show_range((7.3511, 7.3512, 7.3514)) == "7.3512 (7.3511 to 7.3514)"

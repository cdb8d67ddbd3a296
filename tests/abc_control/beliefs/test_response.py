"""The response belief, on simulators whose true effects are known."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import wards

from abc_control import Config, Controller, Dataset, InputError
from abc_control.experiments.noisy import problems, repeated, single
from abc_control.experiments.noisy.claims import check_claims
from abc_control.method.acting import actor_of
from toy_logs import QUICK, drift

SEED = 1000  # the studies' logs are not drawn from it
BRIEF = Config(n_updates=3000)


@cache
def fitted(kind):
    """The defaults would plan where there are several steps."""
    config = BRIEF if kind.horizon == 1 else replace(BRIEF, belief="response")
    return Controller.fit(kind.log(kind.n_logged, SEED), config)


def people(n=300):
    return np.random.default_rng(1).normal(size=(n, 20))


@pytest.mark.parametrize("kind", [single.Choice, single.Dose, repeated.Randomised])
def test_noisy_outcomes_get_cohorts_which_close_most_of_the_gap(kind):
    controller, task = fitted(kind), problems.simulated(kind, 500)
    low, high = task.ends()
    score = task.score(actor_of(controller._model), controller._model.search.data.schema)
    assert controller.belief == "response"
    assert (score - low) / (high - low) > 0.7


def test_a_predictable_system_keeps_single_rows():
    controller = Controller.fit(drift(n_episodes=120), replace(BRIEF, history=1))
    assert controller.belief == "dynamics"
    assert "so little noise" in str(controller.summary())


def test_a_log_too_short_for_a_world_model_chooses_by_one_steps_error():
    controller = Controller.fit(drift(n_episodes=33), replace(BRIEF, history=1))
    rows, cohorts = controller._model.calibration.errors
    assert (controller.belief, rows < cohorts) == ("dynamics", True)


def test_stated_advantages_are_near_the_true_ones():
    found = check_claims(fitted(single.Choice)._model, single.Choice, 2000, 1)
    assert found["right"] > 0.9
    assert found["within"] == 5


def test_where_no_action_has_an_effect_it_follows_the_log_and_says_so():
    controller = fitted(single.Placebo)
    decisions = [controller.decide(person) for person in people(100)]
    assert all(d.action == d.usual_action and not d.clear for d in decisions)
    assert "cannot tell whether any action has an effect" in decisions[0].reason
    summary = controller.summary()
    assert (summary.effect, summary.departures, summary.modifiers) == (False, 0, {})
    assert "follows usual practice" in " ".join(str(summary).split())


def test_the_summary_tells_what_predicts_from_what_changes_the_best_action():
    summary = fitted(single.Choice).summary()
    assert next(iter(summary.predictors)) == "x0"
    assert set(summary.modifiers) == {"x1", "x2", "x3"}
    assert 0 < summary.clear < summary.departures < 1
    assert json.loads(json.dumps(summary.to_dict()))["belief"] == "response"


def test_a_cohorts_figures_are_those_of_its_rows():
    controller = fitted(single.Choice)
    for person in people(10):
        decision, presents = controller.decide(person), []
        for case in (case for candidate in decision.candidates for case in candidate.cases):
            table = pd.DataFrame(row.observation for row in case.rows)
            assert case.n_rows == case.n_episodes == len(table) > 1
            assert case.observed == pytest.approx(np.mean([row.reward for row in case.rows]))
            assert case.ranges["x3"] == (table.x3.min(), table.x3.median(), table.x3.max())
            assert set(case.nearest) <= set(case.rows)
            presents.append(case.value - (case.estimated - case.expected))
        assert np.ptp(presents) < 1e-9  # so the cohorts' figures choose the action


def test_the_cohorts_own_outcomes_count_for_the_share_that_is_stated():
    model, person = fitted(single.Choice)._model, np.eye(20)[1] * 2
    controller = Controller(model.having(trust=0.5)).reweighted({0: 2})
    before = controller.decide(person)
    lucky = {
        row.episode: 1e-3 if row.reward > case.observed else 1
        for case in before.cases
        for row in case.rows
    }
    after = controller.reweighted(lucky).decide(person)
    then, now = (
        sum(case.weight * case.observed for case in one.cases)
        for one in (before, after.versus(before.action))
    )
    share = (after.versus(before.action).value - before.value) / (now - then)
    assert 0.5 < share / controller._model.calibration.trust < 2.5


def test_cohorts_are_disjoint_and_hold_every_row():
    cases = fitted(single.Choice)._model.search.cases
    assert np.sort(cases.members).tolist() == list(range(single.Choice.n_logged))


def test_continuous_candidates_stay_near_what_prescribers_do():
    controller = fitted(single.Dose)
    for person in people(20)[:, :10].clip(-2, 2):
        decision, habit = controller.decide(person), 48 + 8 * person[0]
        assert decision.usual_action == pytest.approx(habit, abs=4)
        assert all(abs(c.action - habit) < 3 * 9 for c in decision.candidates)


def test_usual_practice_is_a_dose_that_is_given_and_not_a_mean_of_none_and_much():
    rng = np.random.default_rng(0)
    x, doses = rng.normal(size=1500), (rng.random(1500) < 0.3) * rng.normal(50, 5, 1500)
    data = Dataset.from_arrays(x, doses, rng.normal(size=1500), terminals=np.ones(1500))
    for belief in ("response", "dynamics"):
        controller = Controller.fit(data, replace(QUICK, n_updates=900, belief=belief))
        assert {controller.decide([one]).usual_action for one in (-1, 0, 1)} == {0}


def test_edits_keep_the_networks_and_a_new_reward_fits_them_again():
    controller = wards.controller()
    data, weights = controller._model.search.data, controller._model.search.encoder.weights
    fewer = controller.without([3, 4])._model
    layers = [name for name in weights if name.endswith((".weight", ".bias"))]
    assert layers
    assert all(fewer.search.encoder.weights[name] is weights[name] for name in layers)
    assert not {3, 4} & set(fewer.search.data.episode_ids)
    assert controller.compare(controller.reweighted({3: 1.0})).changes == ()
    flipped = Controller.fit(replace(data, rewards=-data.rewards), controller.config)
    assert controller.revalued("-reward").compare(flipped).changes == ()


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(
    ("n_episodes", "length", "options"),
    [(1, 2, {}), (2, 1, {}), (1, 40, {}), (3, 4, {}), (20, 5, {"belief_dim": 1})],
)
def test_the_smallest_logs_fit_decide_and_explain(n_episodes, length, options, discrete):
    data = drift(n_episodes=n_episodes, length=length, discrete=discrete)
    controller = Controller.fit(data, Config(belief="response", n_updates=30, **options))
    decision = controller.decide([0.3, 0.5])
    assert decision.value == pytest.approx(sum(c.weight * c.value for c in decision.cases))
    json.dumps([decision.to_dict(), controller.summary().to_dict()], allow_nan=False)
    assert "nan" not in decision.to_html().split()


def test_options_that_contradict_the_belief_are_refused():
    with pytest.raises(InputError, match="pool_radius is an option of the dynamics belief"):
        Config(belief="response", pool_radius=0.1)
    log = drift()
    with pytest.raises(InputError, match="no rewards"):
        Controller.fit(replace(log, rewards=None), Config(belief="response"))

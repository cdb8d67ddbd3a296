"""When a controller departs from the log, and what counts as a similar case."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from abc_control import Config, Controller, Dataset
from toy_logs import QUICK, TABLE, drift, histories, table_controller

CAREFUL = replace(TABLE, evidence_penalty=2)


def arms(gain, n_usual=600, n_other=200, seed=0):
    """One state, and two actions whose rewards have a standard deviation of 1."""
    rng = np.random.default_rng(seed)
    usual, other = rng.normal(size=n_usual), gain + rng.normal(size=n_other)
    episodes = [[(0, "usual", r)] for r in usual] + [[(0, "other", r)] for r in other]
    return table_controller(episodes, CAREFUL), usual, other


def test_the_advantage_between_two_arms_has_welchs_interval():
    controller, usual, other = arms(0.6)
    decision = controller.decide([0])
    interval = stats.ttest_ind(other, usual, equal_var=False).confidence_interval()
    assert (decision.action, decision.usual_action, decision.clear) == ("other", "usual", True)
    assert (decision.advantage.low, decision.advantage.high) == pytest.approx(interval, abs=0.005)
    row = controller.decide_all(Dataset.from_arrays([0], ["usual"])).iloc[0]
    assert (row.usual_action, row.clear) == ("usual", True)
    assert row.advantage_low == pytest.approx(interval.low, abs=0.005)


def test_luck_alone_seldom_brings_a_departure():
    decisions = [arms(0.0, 150, 50, seed)[0].decide([0]) for seed in range(30)]
    assert sum(decision.versus("other").value > decision.value for decision in decisions) > 8
    assert sum(decision.action == "other" for decision in decisions) <= 1


def test_a_forbidden_usual_action_is_still_what_others_are_compared_with():
    controller, usual, other = arms(-1.0)
    decision = controller.decide([0], forbidden=["usual"])
    assert (decision.action, decision.usual_action, decision.clear) == ("other", "usual", False)
    assert decision.advantage.value == pytest.approx(other.mean() - usual.mean())
    assert "forbidden" in decision.reason


@pytest.mark.parametrize("belief", ["dynamics", "response"])
@pytest.mark.parametrize("discrete", [False, True])
def test_a_tighter_epsilon_never_departs_where_a_looser_one_does_not(belief, discrete):
    config = replace(QUICK, belief=belief, evidence_penalty=0)
    controller, departs = Controller.fit(drift(discrete=discrete), config), []
    usual = [controller.decide(*h).usual_action for h in histories(discrete=discrete)]
    usual = None if None in usual else usual  # a lottery has none
    for epsilon in controller.epsilon * np.array([0, 0.2, 0.5, 1, 5]):
        made = (controller.decide(*h, epsilon=epsilon) for h in histories(discrete=discrete))
        actions = [decision.action for decision in made]
        usual = usual or actions
        departs.append({i for i, action in enumerate(actions) if action != usual[i]})
    assert all(tight <= loose for tight, loose in pairwise(departs))
    assert departs[0] == set() != departs[-1]


def test_far_cases_on_all_sides_do_not_support_the_middle():
    ring = np.exp(2j * np.pi * np.random.default_rng(0).random(300))
    seen = np.column_stack([ring.real, ring.imag])
    data = Dataset.from_arrays(seen, ["a"] * 300, ring.real, terminals=np.ones(300))
    config = replace(TABLE, n_neighbors=300)
    assert Controller.fit(data, replace(config, distance_weight=0)).decide([0, 0]).residual == 0
    controller = Controller.fit(data, config)
    decision = controller.decide([0, 0])
    assert decision.residual == pytest.approx(0.1 * np.sqrt(decision.candidates[0].spread))
    assert not decision.supported
    assert controller.decide([0.6, 0.8]).supported


def test_an_action_that_a_state_never_saw_does_not_beat_its_exact_precedents():
    episodes = [[(1, "stay", 1.0)]] * 10 + [[(s, "jump", 5.0)] for s in (0.99, 1.01)] * 10
    decision = table_controller(episodes, replace(TABLE, epsilon=1)).decide([1])
    jump = decision.versus("jump")
    assert (decision.action, jump.supported, jump.value) == ("stay", False, pytest.approx(5))


@pytest.mark.parametrize(("noise", "compared"), [(0.0, False), (0.5, True)])
def test_steps_that_recur_without_noise_need_no_cohorts(noise, compared):
    rng = np.random.default_rng(0)
    states, actions = rng.integers(60, size=600), rng.integers(2, size=600)
    rewards = np.sin(states * actions) + noise * rng.normal(size=600)
    data = Dataset.from_arrays(states, actions, rewards, terminals=np.ones(600))
    model = Controller.fit(data, Config(n_updates=30))._model
    assert (model.calibration.errors is not None) == compared


def test_rare_labels_are_not_taken_for_one_another():
    # Only "go" pays, but the rare states never tried it. Nothing else tells them from the rest.
    states = [f"s{i % 20}" for i in range(20_000)] + [f"rare{i}" for i in range(10)] * 2
    actions = ["go"] * 10_000 + ["wait"] * 10_020
    frame = pd.DataFrame({"state": states, "action": actions})
    data = Dataset.read(frame.eval("reward = action == 'go'"), independent=True)
    controller = Controller.fit(data, Config(belief="dynamics", n_updates=1500))
    for i in range(10):
        decision = controller.decide([f"rare{i}"])
        assert (decision.action, decision.versus("go").supported) == ("wait", False)
        assert {r.observation["state"] for c in decision.cases for r in c.rows} == {f"rare{i}"}
    assert controller.decide(["s3"]).action == "go"
    cases = controller._model.search.cases
    assert pdist(cases.situations[cases.groups == 1]).min() > 1e-4


def test_a_value_does_not_count_on_an_action_that_the_next_state_never_saw():
    common = [[(0, "a", 0), (s, "jump", 5.0)] for s in (0.99, 1.01)] * 20
    episodes = [[(7, "a", 0), (1, "stay", 1.0)], *common]
    controller = table_controller(episodes, replace(TABLE, epsilon=1))
    assert controller._model.values[0] == pytest.approx(0.99 * 1.0)


@pytest.mark.parametrize("gain", [0.0, 0.3])
def test_a_few_episodes_of_a_predictable_system_show_whether_actions_move_it(gain, monkeypatch):
    monkeypatch.setattr("abc_control.selection.one_step._held_out_errors", lambda *_: (0.1, 1.0))
    rng, states = np.random.default_rng(0), np.empty((8, 101, 2))
    states[:, 0], pushes = rng.normal(size=(8, 2)), rng.normal(size=(8, 100))
    for t in range(100):
        pushes[:, t] -= 0.5 * states[:, t, 0]
        states[:, t + 1] = states[:, t] @ [[0.96, -0.28], [0.28, 0.96]]
        states[:, t + 1, 0] += gain * pushes[:, t]
    seen, ends = states[:, :-1].reshape(-1, 2), np.arange(1, 801) % 100 == 0
    data = Dataset.from_arrays(seen, pushes.ravel(), -np.abs(seen[:, 0]), timeouts=ends)
    summary = Controller.fit(data, Config(n_updates=1500, history=1)).summary()
    assert (summary.belief, summary.effect) == ("dynamics", gain > 0)

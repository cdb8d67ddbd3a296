from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from abc_control import Controller, Dataset
from toy_logs import TABLE, table_controller


def by_action(decision):
    return {candidate.action: candidate for candidate in decision.candidates}


# Only the first half of one episode and the second half of another make the best route.
HALVES = [
    [(0, "left", 0), (1, "left", 0)],
    [(2, "left", 0), (1, "right", 10)],
    [(0, "right", 1)],
] * 4


def test_consistent_values_join_the_good_halves_of_two_episodes():
    decision = table_controller(HALVES).decide([0])
    assert decision.action == "left"
    assert decision.value == pytest.approx(0.99 * (0.5 * 0 + 0.5 * 10))


@pytest.mark.parametrize("option", [{"values": "logged"}, {"trace_decay": 1.0}])
def test_logged_returns_do_not(option):
    controller = table_controller(HALVES, replace(TABLE, **option))
    assert controller.decide([0]).action == "right"
    assert controller.decide([2]).value == pytest.approx(0.99 * 10)


@pytest.mark.parametrize("seed", range(4))
def test_values_equal_plain_iteration_on_a_table(seed):
    rng = np.random.default_rng(seed)
    episodes = [
        [
            (int(rng.integers(4)), int(rng.integers(3)), rng.normal())
            for _ in range(rng.integers(1, 9))
        ]
        for _ in range(25)
    ]
    config = replace(TABLE, discount=0.9, trace_decay=0.3, epsilon=0)
    rows = [(e, t, *step) for e, episode in enumerate(episodes) for t, step in enumerate(episode)]
    values = {(e, t): 0.0 for e, t, *_ in rows}
    for _ in range(120):
        for e, t, _, _, reward in reversed(rows):
            future = 0.0
            if t + 1 < len(episodes[e]):
                pools = defaultdict(list)
                for other, step, state, action, _ in rows:
                    if state == episodes[e][t + 1][0] and not (other == e and step <= t):
                        pools[action].append(values[other, step])
                best = max(sum(pool) / len(pool) for pool in pools.values())
                future = 0.3 * values[e, t + 1] + 0.7 * best
            values[e, t] = reward + 0.9 * future

    controller = table_controller(episodes, config)
    np.testing.assert_allclose(controller._model.values, list(values.values()), atol=1e-5)
    for candidate in controller.decide([1]).candidates:
        (case,) = candidate.cases
        expected = np.mean([values[row.episode, row.step] for row in case.rows])
        assert case.value == pytest.approx(expected, abs=1e-5)


def test_a_reward_does_not_feed_on_itself():
    # Citing itself, the rewarded row would be worth 21 / (1 - 0.99).
    episodes = [[(5, "go", 21), (5, "stop", 0)]] + [[(0, "go", 0), (1, "stop", 0)]] * 6
    values = table_controller(episodes, replace(TABLE, epsilon=0))._model.values
    assert values[0] == pytest.approx(21)


@pytest.mark.parametrize(("flag", "expected"), [("terminals", 0), ("timeouts", 0.99 * 10)])
def test_a_timeout_has_a_future_and_a_terminal_step_has_none(flag, expected):
    states = np.array([1] * 3 + [0] * 9)  # so that no next observation looks like a new start
    flags = {"terminals": states.copy(), "timeouts": np.zeros(12)}
    flags[flag][states == 0] = 1
    data = Dataset.from_arrays(states, ["a"] * 12, 10 * states, next_observations=[1] * 12, **flags)
    assert Controller.fit(data, TABLE).decide([0]).value == pytest.approx(expected)


def test_a_timeout_without_a_next_observation_uses_the_predicted_one():
    walks = [[(s, "up", 10.0 * (s == 3)) for s in range(4)]] * 60
    controller = table_controller([*walks, [(1, "up", 0), (2, "up", 0)]], timeouts=[60])
    assert controller._model.values[-1] == pytest.approx(0.99 * 10, rel=0.01)


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
@pytest.mark.parametrize(("timeouts", "expected"), [((), 0.99 * 2), (range(6), 0.99 * (2 + 10))])
def test_a_closing_row_without_an_action_pays_its_reward_and_is_no_case(timeouts, expected):
    episodes = [[(0, "a", 0), (1, None, 2)]] * 6 + [[(1, "a", 10)]] * 6
    controller = table_controller(episodes, timeouts=timeouts)
    assert controller.decide([0]).value == pytest.approx(expected)
    assert controller.n_cases == 2


def test_a_single_lucky_row_does_not_decide():
    rng = np.random.default_rng(0)
    steady = [[(0, "steady", float(rng.random() < 0.7))] for _ in range(200)]
    episodes = [*steady, [(0, "lucky", 1.0)]]
    cautious = table_controller(episodes, replace(TABLE, evidence_penalty=1)).decide([0])
    assert cautious.action == "steady"
    assert [len(case.rows) for case in cautious.cases] == [200]
    penalties = {a: candidate.evidence_penalty for a, candidate in by_action(cautious).items()}
    assert penalties["lucky"] == pytest.approx(penalties["steady"] * np.sqrt(200))
    trusting = table_controller(episodes, replace(TABLE, usual_practice=False))
    assert trusting.decide([0]).action == "lucky"


def test_values_stay_within_what_the_rewards_allow():
    # An outcome of 0 or 1 on sparse data: penalties must not add up to a negative survival rate.
    rng = np.random.default_rng(0)
    done = np.arange(1, 601) % 20 == 0
    data = Dataset.from_arrays(
        rng.normal(size=(600, 8)),
        rng.integers(0, 2, 600),
        done * rng.integers(0, 2, 600),
        terminals=done,
    )
    values = Controller.fit(data, replace(TABLE, evidence_penalty=1))._model.values
    assert -1e-12 <= values.min() < values.max() <= 1

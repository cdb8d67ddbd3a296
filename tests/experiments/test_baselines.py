"""The baselines learn what they should, so that beating them means something."""

from dataclasses import replace

import numpy as np
import pytest

from abc_control import Controller, Dataset
from abc_control.experiments.baselines import deep
from abc_control.experiments.baselines.cloning import Cloning
from abc_control.experiments.baselines.neighbours import with_neighbours
from abc_control.experiments.baselines.planning import Planner
from abc_control.method.rollouts import Histories
from toy_logs import TABLE, drift, drift_arrays

POINTS = np.array([[-1.5, 0.5], [-0.8, 0.2], [0.8, 0.7], [1.5, 0.5]])


def first_steps(points):
    n = len(points)
    blank = np.full((n, 1, 1), np.nan), np.zeros((n, 1)), np.zeros(n)
    return Histories(0, np.arange(n), points[:, None], *blank)


@pytest.mark.parametrize("hidden", [(), (32,)])
def test_cloning_recovers_a_linear_rule_in_the_users_units(hidden):
    seen = drift_arrays()["observations"] * [10, 1] + [100, 0]
    log = Dataset.from_arrays(seen, 3 * seen[:, 0] + 50, timeouts=np.arange(900) % 15 == 14)
    asked = POINTS * [10, 1] + [100, 0]
    actions = Cloning(log, 1, hidden, n_updates=1200)(first_steps(asked))
    np.testing.assert_allclose(actions[:, 0], 3 * asked[:, 0] + 50, atol=3)


def test_the_planner_pushes_towards_the_reward():
    arrays = drift_arrays()
    following = arrays["observations"] + np.outer(arrays["actions"], [0.3, 0])
    planner = Planner(Dataset.from_arrays(**arrays, next_observations=following), 1, n_updates=300)
    np.testing.assert_array_equal(np.sign(planner(first_steps(POINTS))[:, 0]), [1, 1, -1, -1])


def test_neighbours_weigh_the_nearest_cases_equally():
    log = drift(discrete=True)
    controller = Controller(with_neighbours(Controller.fit(log, TABLE)._model, 5))
    decision = controller.decide(POINTS[0])
    distances = np.linalg.norm(
        (log.observations - POINTS[0]) / log.observations.std(axis=0), axis=1
    )
    distances[log.actions[:, 0] != log.schema.action.labels.index(decision.action)] = np.inf
    rows = [15 * case.rows[0].episode + case.rows[0].step for case in decision.cases]
    assert rows == distances.argsort()[:5].tolist()
    assert [case.weight for case in decision.cases] == [0.2] * 5


@pytest.mark.skipif(deep.find_python() is None, reason="`make d3rlpy` has not been run")
def test_d3rlpy_answers_in_the_users_units_and_trains_on_between_budgets():
    log = replace(drift(), actions=100 + 10 * drift().actions)

    def farthest_action(actor):
        return np.abs(actor(first_steps(POINTS)) - 100).max()

    early, late = deep.learning_curve(
        deep.find_python(), "IQL", log, 2, 0, [0.1, 0.5], farthest_action
    )
    assert 0 < early["updates"] < late["updates"]
    assert late["return"] <= 10

import numpy as np
import pytest

from abc_control.experiments import dmsd, taxi
from abc_control.experiments.noisy import problems
from abc_control.experiments.studies.noisy import IDLE, KINDS


@pytest.mark.parametrize("name", KINDS)
def test_the_reference_beats_the_logs_habit_whose_score_the_log_bears_out(name):
    low, high = problems.simulated(KINDS[name]).ends()
    data = KINDS[name].log(KINDS[name].n_logged, 1000)
    returns = np.bincount(data.episodes, data.rewards)
    error = returns.std() * np.sqrt(1 / len(returns) + 1 / KINDS[name].n_tested)
    assert high > low == pytest.approx(returns.mean(), abs=4 * error)


@pytest.mark.parametrize("name", IDLE)
def test_in_an_idle_task_no_action_changes_any_return(name):
    first, second = (
        problems.evaluated(IDLE[name], 50).play(lambda world, a=action: np.full(world.n, a))
        for action in (0.0, 2.0)
    )
    np.testing.assert_allclose(first, second)
    assert first.std() > 0


def test_the_springs_move_as_in_the_published_log(shared_data):
    with np.load(shared_data / "neorl2" / "DMSD-train.npz") as log:
        moved = dmsd.moved(log["obs"], log["action"])
        np.testing.assert_allclose(moved[:, :4], log["next_obs"][:, :4], atol=1e-4)


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
def test_a_q_table_of_the_mediocre_taxi_log_is_nearly_optimal():
    task = taxi.taxi_task(n_episodes=50)
    data = task.generate(1000)
    assert data.rewards.sum() / data.n_episodes < -30
    assert np.median(task.roll_out(taxi.q_table(data), data.schema).returns()) >= 6

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from abc_control import Controller
from abc_control.experiments import pendulum
from abc_control.experiments.catalogue import pendulum_task
from abc_control.method.acting import actor_of


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_it_is_a_valid_gymnasium_environment():
    check_env(pendulum.make().unwrapped, skip_render_check=True)


def test_it_is_pendulum_v1_with_the_torque_inverted_in_half_the_episodes():
    mixed, plain, signs = pendulum.make(), gymnasium.make("Pendulum-v1"), []
    for seed in range(200):
        np.testing.assert_array_equal(mixed.reset(seed=seed)[0], plain.reset(seed=seed)[0])
        signs.append(mixed.unwrapped.sign)
        for torque in np.array([[1.5], [-0.5]]):
            ours, theirs = mixed.step(torque), plain.step(signs[-1] * torque)
            np.testing.assert_array_equal(ours[0], theirs[0])
            assert ours[1:] == theirs[1:]
    assert set(signs) == {-1, 1}
    assert abs(np.mean(signs)) < 0.2


def test_the_log_has_timed_out_episodes_of_mixed_quality():
    log = pendulum.generate_log(10_000)
    assert (len(log), log.n_episodes, log.terminal.any()) == (10_000, 50, False)
    assert np.abs(log.actions).max() == 2
    returns = log.rewards.reshape(50, 200).sum(axis=1)
    assert returns.min() < -1200 < -200 < returns.max()


@pytest.mark.study
def test_the_default_controller_closes_90_percent_of_the_gap_from_a_small_log():
    """Larger logs are left to ``abc-control experiment pendulum``."""
    task = pendulum_task(10_000, n_episodes=16)
    log = task.generate(0)
    ours, expert = (
        task.roll_out(actor, log.schema).returns().mean()
        for actor in (actor_of(Controller.fit(log)._model), task.scripted)
    )
    logged = log.rewards.sum() / log.n_episodes
    assert expert > -180
    assert (ours - logged) / (expert - logged) >= 0.9


def test_the_fast_log_follows_the_environment():
    log, env, signs = pendulum.generate_in_step(1900), pendulum.make().unwrapped, set()
    assert (len(log), log.n_episodes, log.terminal.any()) == (1900, 10, False)

    def follows(row, sign):
        cos, sin, speed = log.observations[row]
        env.state, env.sign = np.array([np.arctan2(sin, cos), speed]), sign
        seen, reward, *_ = env.step(log.actions[row])
        return np.allclose(
            [*seen, reward], [*log.observations[row + 1], log.rewards[row]], atol=1e-4
        )

    for start in log.starts[:-1]:
        (sign,) = (s for s in (-1, 1) if all(follows(row, s) for row in range(start, start + 99)))
        signs.add(sign)
    assert signs == {-1, 1}

"""The maze and the sepsis simulator follow their stated rules, and the scores are right."""

import numpy as np
import pytest

from abc_control.experiments import maze, sepsis


@pytest.mark.parametrize(
    ("start", "move", "end", "reward"),
    [
        ((7.5, 3), (1, 0), (7.5, 3), -0.1),
        ((8.5, 12), (-1, 0), (8.5, 12), -0.1),
        ((7.5, 8), (1, 0), (8.5, 8), -0.1),
        ((7.5, 8.2), (1, 1), (7.5, 8.2), -0.1),
        ((7.5, 15.7), (1, 0), (8.5, 15.7), -0.1),
        ((0, 0), (-1, 5), (0, 1), -0.1),
        ((15, 1), (0.6, -0.6), (15.6, 0.4), 9.9),
        ((15, 1), (0.6, -0.4), (15.6, 0.6), -0.1),
    ],
)
def test_a_move_in_the_maze(start, move, end, reward):
    env = maze.make()
    env.reset(options={"start": start})
    position, earned, arrived, *_ = env.step(np.array(move))
    assert [*position, earned, arrived] == pytest.approx([*end, reward, reward > 0])


def test_no_logged_episode_makes_the_whole_journey():
    log = maze.generate_log(4000)
    behaviours = maze.behaviours(log)
    assert np.bincount(behaviours[log.episodes]).tolist() == [1000] * 4
    from_origin = (log.observations[log.starts[:-1]] == 0).all(axis=1)
    np.testing.assert_array_equal(from_origin, behaviours < 2)
    assert not log.terminal[from_origin].any()
    assert log.terminal[~from_origin].mean() > 0.9


def test_no_walker_meets_the_pit():
    log = maze.generate_hazard_log(3000)
    assert np.linalg.norm(log.observations - maze.PIT, axis=1).min() > maze.PIT_RADIUS
    env = maze.make(hazard=True)
    env.reset(options={"start": (2.5, 0)})
    assert env.step(np.array([1.0, 0]))[1:3] == (-10.1, True)


def test_exact_survival_is_the_published_one_and_that_of_sampled_stays():
    world = sepsis.load()
    assert world.value(world.clinicians) == pytest.approx(0.782, abs=1e-3)
    assert world.value(world.optimal_policy()) == pytest.approx(0.875, abs=1e-3)
    log = world.generate_log(3000, noise=0.1)
    assert log.rewards.sum() / 3000 == pytest.approx(0.782, abs=0.025)
    assert len(np.unique(log.observations, axis=0)) == len(log)

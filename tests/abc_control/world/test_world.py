"""The world model, against the systems that made its logs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tanks
import torch
from wards import COLUMNS

from abc_control import Config, Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.experiments.ward import generate_log
from abc_control.world.edges import Edges
from abc_control.world.layout import Layout
from abc_control.world.model import JUDGE, World, folds_of
from abc_control.world.replay import Replay
from abc_control.world.suitability import why_no_judge
from abc_control.world.transitions import Transitions
from abc_control.world.trials import Trials


@cache
def replay_of(**options):
    world = World.fit(tanks.log(**options), tanks.BRIEF, JUDGE, False)
    return Replay(world, world.data, world.folds, 3)


def untidy(seed):
    """Ward stays, with a label and a code that follow the action, and with missing readings."""
    log, rng = generate_log(40, seed=seed), np.random.default_rng(seed)
    was_on = log.groupby("stay")["oxygen"].shift() == "on"
    log["mask"] = np.where(was_on ^ (rng.random(len(log)) < 0.2), "worn", "none")
    log["alarm"] = rng.integers(2, size=len(log)) + 2 * was_on
    log["spo2"] = log["spo2"].mask(rng.random(len(log)) < 0.1)
    return Dataset.read(log, **COLUMNS)


@pytest.mark.parametrize("seed", range(3))
def test_the_logged_actions_give_back_the_log(seed):
    world = World.fit(untidy(seed), Config(n_updates=200, history=3), JUDGE, False)
    world = replace(world, movable=world.networks.layout.changing)
    log, replay = world.data, Replay(world, world.data, world.folds, 2)
    left = log.starts[log.episodes + 1] - np.arange(len(log))
    [(rows, _)] = replay.parts(np.flatnonzero(left > 5))
    state = replay.start(rows)
    for step in range(5):
        taken = log.actions[rows + step]
        state = replay.step(state, replay.memory.actions(taken), taken)
    logged = replay.start(rows + 5)
    np.testing.assert_allclose(state.seen, logged.seen, atol=1e-2)
    np.testing.assert_array_equal(state.taken, logged.taken)
    np.testing.assert_allclose(state.histories, logged.histories, atol=2e-2)


def test_other_actions_meet_each_episodes_own_luck():
    def rule(seen, *_):
        return -0.4 * seen[:, -1, 0]

    replay, (_, _, rewards) = replay_of(), tanks.play(rule)
    firsts = replay.log.starts[:-1]
    trials = Trials(replay, firsts, np.full(len(firsts), tanks.LENGTH), 1.0)
    found, truth = trials.run(lambda seen, *_: rule(seen)[:, None]).returns, rewards.sum(axis=1)
    errors, logged = found - truth, tanks.play(tanks.habit)[2].sum(axis=1)
    assert np.median(np.abs(errors)) < 0.1 * (truth - logged).mean()
    assert np.median(np.abs(errors)) < 0.3 * truth.std()


def test_only_what_actions_move_is_simulated_and_charged_for():
    world = replay_of().world
    assert world.movable.tolist() == [True, False, False]
    usual, flood, storm = world.edges.charges(torch.tensor([[0.0, 0, 0], [9, 0, 0], [0, 9, 0]]))
    assert (usual, storm) == (0, 0)
    assert flood > np.ptp(world.data.rewards)


def test_the_past_is_kept_only_if_it_tells_something():
    assert replay_of().memory.history == 4
    assert replay_of(delayed=False).memory.history == 1


def test_a_system_without_noise_has_no_luck_to_replay():
    assert replay_of(noise=0.0).lacks_luck()
    assert not replay_of().lacks_luck()


def test_each_fold_learns_from_a_log_with_one_long_episode():
    rng, ends = np.random.default_rng(0), np.arange(900) >= 600
    log = Dataset.from_arrays(
        rng.random((900, 2)), rng.random(900), rng.random(900), terminals=ends
    )
    assert np.bincount(folds_of(log, rng)[:600]).min() >= 75


@pytest.mark.parametrize(
    ("states", "length", "reason"),
    [
        (np.linspace(0, 1, 2000), 1, "no step"),
        (np.linspace(0, 1, 400), 10, "fewer than 500"),
        (np.array([f"room{i % 99}" for i in range(2000)], object), 10, "more than 64 labels"),
        (np.arange(2000) % 20 / 7, 10, "recur exactly"),
        (np.arange(2000) % 7, 10, None),
    ],
)
def test_a_log_that_no_model_suits_says_why(states, length, reason):
    rng, ends = np.random.default_rng(0), np.arange(1, len(states) + 1) % length == 0
    taken, rewards = rng.integers(2, size=len(states)), rng.random(len(states))
    why = why_no_judge(Dataset.from_arrays(rng.permutation(states), taken, rewards, terminals=ends))
    assert why is None if reason is None else reason in why


@pytest.mark.parametrize(("best", "charged"), [(-1.8, True), (-9.0, False)])
def test_an_edge_is_free_only_if_rewards_rise_all_the_way_to_it(best, charged):
    rng, ends = np.random.default_rng(0), np.arange(5000) % 50 == 49
    levels = rng.normal(size=5000)
    log = Dataset.from_arrays(
        levels, rng.random(5000), -np.abs(np.roll(levels, -1) - best), timeouts=ends
    )
    edges = Edges.of(Layout.of(log, Scaler.fit(log), Transitions.of(log)), log, np.ones(1, bool))
    assert (edges.charges(torch.tensor([[-4.0], [4.0]])) > 0).tolist() == [charged, True]

"""Datasets that the minari package wrote, and recordings of a Gymnasium environment."""

import shutil
import warnings
from dataclasses import replace

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

from abc_control import Controller, Dataset, InputError
from toy_logs import QUICK

pytestmark = pytest.mark.filterwarnings("error::abc_control.InputWarning")

BOX = spaces.Box(-1, 1, (2,))
SPACES = {
    "box": (BOX, spaces.Box(-1, 1, (1,))),
    "grid": (spaces.Box(-1, 1, (2, 3)), spaces.Discrete(3, start=4)),
    "dict": (spaces.Dict(z=BOX, a=spaces.Dict(reward=spaces.Box(0, 1, ()), on=BOX)), BOX),
    "tuple": (spaces.Tuple([spaces.Discrete(4), BOX]), spaces.MultiDiscrete([2, 3])),
    "discrete": (spaces.Discrete(5), spaces.Dict(go=spaces.Discrete(2), turn=spaces.Discrete(3))),
}


class Noise(gym.Env):
    """Episodes of 1 to 4 steps; those of odd length really end."""

    def __init__(self, kind):
        self.observation_space, self.action_space = SPACES[kind]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.length, self.t = seed % 4 + 1, 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        over, odd = self.t == self.length, self.length % 2 == 1
        return self.observation_space.sample(), self.t / 2, over and odd, over and not odd, {}


def flat(value):
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    if isinstance(value, tuple):
        return [cell for part in value for cell in flat(part)]
    return np.ravel(value).astype(float).tolist()


def stacked(steps):
    if isinstance(steps[0], dict):
        return {key: stacked([step[key] for step in steps]) for key in steps[0]}
    if isinstance(steps[0], tuple):
        return tuple(map(stacked, zip(*steps, strict=True)))
    return np.array(steps)


def play(kind):
    """Return 12 episodes for minari, and the rows that they hold, written out plainly."""
    env, buffers, rows, finals = Noise(kind), [], [], []
    env.action_space.seed(int(np.random.SeedSequence(0, spawn_key=(2,)).generate_state(1)[0]))
    for seed in range(12):
        seen, steps = [env.reset(seed=seed)[0]], []
        for _ in range(env.length):
            action = env.action_space.sample()
            after, reward, ended, cut, _ = env.step(action)
            rows.append((flat(seen[-1]), flat(action), reward))
            steps.append((action, reward, ended, cut))
            seen.append(after)
        parts = zip(
            ("actions", "rewards", "terminations", "truncations"), stacked(steps), strict=True
        )
        buffers.append(EpisodeBuffer(observations=stacked(seen), **dict(parts)))
        finals.append(flat(seen[-1]))
    return buffers, rows, finals


def check(data, rows, finals):
    def decoded(stored):
        return [float(f.decode(x)) for f, x in zip(data.schema.features, stored, strict=True)]

    actions = [flat(data.schema.action.decode(action)) for action in data.actions]
    assert list(zip(map(decoded, data.observations), actions, data.rewards, strict=True)) == rows
    assert list(map(decoded, data.final_observations)) == finals
    assert np.diff(data.starts).tolist() == [1, 2, 3, 4] * 3
    assert data.terminal.tolist() == [True, False] * 6


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def store(kind, storage):
        buffers, *expected = play(kind)
        with warnings.catch_warnings(action="ignore"):
            dataset = minari.create_dataset_from_buffers(
                "own/noise-v0",
                buffers,
                observation_space=SPACES[kind][0],
                action_space=SPACES[kind][1],
                data_format=storage,
            )
        return dataset, tmp_path / "own" / "noise-v0", expected

    return store


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
@pytest.mark.parametrize("kind", SPACES)
def test_a_minari_dataset_gives_the_steps_that_were_played(stored, kind, storage):
    _, folder, expected = stored(kind, storage)
    for source in (folder, folder / "data", "own/noise-v0"):
        check(Dataset.read(source), *expected)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_a_loaded_minari_dataset_may_be_filtered(stored, storage):
    dataset, _, expected = stored("tuple", storage)
    check(Dataset.read(dataset), *expected)
    long = Dataset.read(dataset.filter_episodes(lambda episode: len(episode) == 4))
    assert long.starts.tolist() == [0, 4, 8, 12]


def test_a_copy_that_lacks_an_episode_is_refused(stored):
    folder = stored("box", "arrow")[1]
    shutil.rmtree(folder / "data" / "11")
    with pytest.raises(InputError, match="should hold 12 episodes"):
        Dataset.read(folder)


def test_episodes_that_minari_stored_equal_a_recording(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, buffers = gym.make("CartPole-v1", max_episode_steps=40), []
    for seed in range(3):
        seen, steps = [env.reset(seed=seed)[0]], []
        while not (steps and any(steps[-1][2:])):
            after, reward, ended, cut, _ = env.step(action := int(seen[-1][2] > 0))
            seen.append(after)
            steps.append((action, reward, ended, cut))
        names = "actions", "rewards", "terminations", "truncations"
        parts = dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
        buffers.append(EpisodeBuffer(observations=np.array(seen), **parts))
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("pole-v0", buffers, env=env)
    theirs = Dataset.read(tmp_path / "pole-v0" / "data" / "main_data.hdf5")
    ours = Dataset.record("CartPole-v1", lambda seen: int(seen[2] > 0), n_episodes=3, max_steps=40)
    assert ours.schema == theirs.schema
    assert set(ours.terminal) == {True, False}
    for name in ("observations", "actions", "rewards", "starts", "terminal", "final_observations"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("kind", SPACES)
def test_a_recording_gives_the_steps_that_were_played(kind):
    check(Dataset.record(Noise(kind), n_episodes=12), *play(kind)[1:])


@pytest.mark.parametrize("kind", ["box", "grid", "dict", "tuple"])
def test_a_controller_fitted_on_a_recording_acts_in_its_environment(kind):
    env = Noise(kind)
    data = Dataset.record(env, n_episodes=30)
    policy = Controller.fit(data, replace(QUICK, encoder="identity", history=2)).policy()
    assert (
        Dataset.record(env, policy, n_episodes=4).schema.action.columns
        == data.schema.action.columns
    )
    policy.reset()
    action = policy(env.reset(seed=0)[0])
    assert np.asarray(action, env.action_space.dtype) in env.action_space


def test_what_cannot_be_recorded_is_refused():
    with pytest.raises(InputError, match="cannot be made"):
        Dataset.record("Absent-v0", n_episodes=1)
    with pytest.raises(InputError, match="n_episodes is 0; it must be"):
        Dataset.record(Noise("box"), n_episodes=0)
    env = Noise("box")
    env.observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)
    with pytest.raises(InputError, match="holds images"):
        Dataset.record(env, n_episodes=1)

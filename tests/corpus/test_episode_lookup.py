import tracemalloc

import numpy as np
import pytest

from abc_control import Dataset
from abc_control.corpus.episode_lookup import Recogniser

OBSERVATIONS = [0.1, 1, 2, 0.1, 1, 3, 7, np.nan]
ACTIONS = [0, 0, 0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("observations", "actions", "hint", "expected"),
    [
        ([0.1, 1, 2], [0, 0, np.nan], None, 0),
        ([np.float32(0.1), 1, 3], [0, 1, np.nan], None, 1),
        ([0.1, 1, 3], [0, 1, 1], 0, 1),  # content outranks the id; the last action is open
        ([0.1, 1], [0, np.nan], None, None),  # two episodes open like this
        ([0.1, 1], [0, np.nan], 1, 1),
        ([0.1, 1, 2], [0, 1, np.nan], None, None),
        ([7, np.nan], [1, np.nan], None, 2),
        ([7, np.nan, 5], [1, 1, np.nan], None, 2),  # it went on after the log stopped
        ([0.1, 1, 2, 5], [0, 0, 0, np.nan], None, None),  # that one had ended for good
        ([1, 2], [0, np.nan], 0, None),
    ],
)
def test_a_history_is_the_one_episode_that_it_opens(
    observations, actions, hint, expected, monkeypatch
):
    monkeypatch.setattr(Recogniser, "_beyond_chance", lambda *_: True)
    data = Dataset.from_arrays(OBSERVATIONS, ACTIONS, terminals=[0, 0, 1, 0, 0, 1, 0, 0])
    history = (np.array(part, float)[:, None] for part in (observations, actions))
    assert Recogniser(data).find(*history, hint) == expected


def test_an_opening_that_a_new_episode_could_share_costs_no_evidence():
    walk = np.append(20.0, 20 + np.random.default_rng(0).normal(size=439).cumsum())[:, None]
    data = Dataset.from_arrays(walk, np.arange(440) % 2, timeouts=np.arange(440) >= 399)
    recogniser = Recogniser(data)
    for hint in (None, 0):  # a new table numbers its episodes from 0 too
        assert recogniser.find(walk[:1], data.actions[:1], hint) is None
        assert recogniser.find(walk[:12], data.actions[:12], hint) == 0


@pytest.mark.parametrize("n_logged", [3, 30, 300])
def test_fresh_walks_on_a_few_states_are_seldom_taken_for_logged_ones(n_logged):
    def walks(n, seed):
        actions = np.random.default_rng(seed).integers(2, size=(n, 30, 1)).astype(float)
        return (actions.cumsum(axis=1) - actions) % 5, actions

    states, actions = walks(n_logged, 0)
    ends = np.arange(states.size) % 30 == 29
    recogniser = Recogniser(Dataset.from_arrays(states.ravel(), actions.ravel(), timeouts=ends))
    fresh = list(zip(*walks(200, 1), strict=True))
    for length in range(1, 16):
        taken = [recogniser.find(s[:length], a[:length], None) is not None for s, a in fresh]
        assert np.mean(taken) <= 0.05
    assert [recogniser.find(s, a, None) for s, a in zip(states, actions, strict=True)] == [
        *range(n_logged)
    ]


def test_many_episodes_that_open_alike_are_looked_up_as_they_would_be_compared(monkeypatch):
    rng = np.random.default_rng(0)
    ends = rng.random(1500) < 0.25
    cut = ends & (rng.random(1500) < 0.1)
    states = rng.integers(2, size=1500) * ~np.roll(ends, 1)
    data = Dataset.from_arrays(
        states, rng.integers(2, size=1500), terminals=ends & ~cut, timeouts=cut
    )
    queries = [
        (data.observations[start:stop], data.actions[start:stop], hint)
        for e, start in enumerate(data.starts[:-1])
        for stop, hint in ((start + rng.integers(1, 9), None), (data.starts[e + 1], e))
    ]
    looked_up = Recogniser(data)
    assert max(len(looked_up._narrowed(*query)) for query in queries) < 20
    found = [looked_up.find(*query) for query in queries]
    monkeypatch.setattr("abc_control.corpus.episode_lookup._FEW", 10**6)
    assert found == [looked_up.find(*query) for query in queries]
    assert None in found


def test_separate_decisions_are_told_apart_in_little_more_memory_than_their_rows():
    rng = np.random.default_rng(0)
    states = np.asfortranarray(rng.normal(size=(50_000, 4)))
    states[:2] = [0.0, np.nan, 1, 2], [0.0, np.nan, 1, 3]
    data = Dataset.from_arrays(states, np.arange(50_000) % 2, terminals=np.ones(50_000))
    tracemalloc.start()
    recogniser = Recogniser(data)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < states.nbytes

    def find(row):
        return recogniser.find(np.array([row]), np.full((1, 1), np.nan), None)

    asked = rng.integers(50_000, size=200).tolist()
    assert [find(states[row]) for row in asked] == asked
    assert [find([-0.0, -np.nan, 1, last]) for last in (2, 3, 4)] == [0, 1, None]

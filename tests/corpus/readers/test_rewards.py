"""Rewards from expressions, from outcomes and from several weighted parts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from abc_control import Controller, Dataset, InputError, InputWarning
from abc_control.corpus.dataset import read_like
from abc_control.corpus.editing import join, keep_episodes
from toy_logs import QUICK, drift_arrays

pytestmark = pytest.mark.filterwarnings("error::abc_control.InputWarning")

LOG = pd.DataFrame(
    {
        "episode": [2, 1, 1, 2, 1],
        "step": [1, 0, 2, 0, 1],
        "x": [5.0, 1.0, 4.0, 7.0, 2.0],
        "action": [0, 1, 0, 1, 1],
        "quality": [5, 1, 3, 4, 2],
        "stall": [0, 1, 0, 2, 0],
        "fate": ["dead", "alive", "alive", "dead", "alive"],
        "done": [0, 0, 1, 0, 0],
    }
)
WEIGHTS = {"quality": 1.0, "stall": -4.0}


def read(log=LOG, **options):
    return Dataset.read(log, features=["x"], **options)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("quality - 4 * stall", [-3, 2, 3, -4, 5]),
        ("-abs(x - 4)", [-3, -2, 0, -3, -1]),
        ("fate == 'ALIVE' and stall == 0", [0, 1, 1, 0, 0]),
        ("10 if action == 1 else min(x, quality)", [10, 10, 3, 10, 5]),
    ],
)
def test_an_expression_is_computed_for_each_row(expression, expected):
    assert read(reward=expression).rewards.tolist() == expected


def test_next_follows_time_and_never_enters_another_episode():
    with pytest.warns(InputWarning, match="2 rewards not known"):
        data = read(reward="next(x) - x")
    assert data.acted.tolist() == [True, True, False, True, False]
    assert data.rewards[data.acted].tolist() == [1, 2, -2]


@pytest.mark.parametrize(
    "expression", ["__import__('os').getcwd()", "x.real", "[x for x in x]", "(lambda: 1)()", "x +"]
)
def test_an_expression_is_never_executed(expression):
    with pytest.raises(InputError):
        read(reward=expression)


@pytest.mark.parametrize(
    "written", [[-1, 9, 9, -1, 9], [-1, 0, 9, 0, 0], [None, 9, None, -1, None]], ids=str
)
def test_an_outcome_is_paid_once_and_ends_the_episode(written):
    data = read(LOG.drop(columns="done").assign(result=written), outcome="result")
    assert data.rewards.tolist() == [0, 0, 9, 0, -1]
    assert data.terminal.all()


def test_an_outcome_goes_to_the_last_action_and_is_no_feature():
    log = LOG[["episode", "step", "x", "fate"]].assign(action=[0, 1, None, 1, 1])
    data = Dataset.read(log, outcome="fate == 'alive'")
    assert data.rewards.tolist() == [0, 1, 0, 0, 0]
    assert [feature.name for feature in data.schema.features] == ["x"]


def test_an_episode_without_an_outcome_is_counted_and_stays_open():
    log = LOG.drop(columns="done").assign(result=[None, 1, 1, None, 1])
    with pytest.warns(InputWarning, match="1 episode without an outcome"):
        assert read(log, outcome="result").terminal.tolist() == [True, False]


def test_parts_are_kept_unweighted_and_are_no_features():
    data = Dataset.read(LOG, reward={"Quality": 1, "stall": -4}, ignore=["fate"])
    assert data.schema.components == (("quality", 1.0), ("stall", -4.0))
    assert data.schema.reward == "quality - 4 * stall"
    assert data.components.tolist() == [[1, 1], [2, 0], [3, 0], [4, 2], [5, 0]]
    assert data.rewards.tolist() == [-3, 2, 3, -4, 5]
    assert [feature.name for feature in data.schema.features] == ["x"]


def test_an_outcome_is_the_last_part():
    data = read(reward={"stall > 0": -1}, outcome="fate == 'alive'")
    assert data.schema.components == (("stall > 0", -1.0), ("fate == 'alive'", 1.0))
    assert data.rewards.tolist() == [-1, 0, 1, -1, 0]
    assert Dataset.read(LOG, **data.schema.read_options()).schema == data.schema


def test_arrays_take_rewards_by_name_with_weights_of_one_by_default():
    rewards = {"gain": [1, 2], "cost": [[3], [5]]}
    data = Dataset.from_arrays([0.0, 1.0], [0, 1], rewards, reward_weights={"cost": -2})
    assert data.schema.components == (("gain", 1.0), ("cost", -2.0))
    assert data.rewards.tolist() == [-5, -8]
    further = {"observations": [0.0], "actions": [1], "rewards": {"cost": [1], "gain": [7]}}
    assert read_like(further, data.schema, rewards=True).rewards.tolist() == [5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": {}}, "are empty"),
        ({"reward": {"stall": np.nan}}, "the weight of the reward 'stall'"),
        ({"reward": {"stall": "2"}}, "the weight of the reward 'stall'"),
        ({"reward": {"stall": 1, "STALL": 2}}, "given twice"),
        ({"reward": {"stal": 1}}, "Did you mean 'stall'"),
        ({"reward": ["quality", "stall"]}, "{name: weight}"),
        ({"reward": "fate"}, "`fate` == 'dead'"),
        ({"reward": "1 / stall"}, "row 0, column '1 / stall': inf is infinite"),
        ({"outcome": "quality"}, "episode 1 has the outcome 1 here, but 3 on row 2"),
    ],
)
def test_unusable_rewards_are_refused(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(**options)


@pytest.mark.parametrize(
    ("rewards", "weights", "message"),
    [
        ([1, 2], {"a": 1}, "needs rewards by name"),
        ({"a": [1, 2]}, {"b": 1}, "reward_weights has 'b'"),
        ({"a": [1, 2, 3]}, None, "the reward 'a' has 3 rows"),
    ],
)
def test_unusable_reward_arrays_are_refused(rewards, weights, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays([0.0, 1.0], [0, 1], rewards, reward_weights=weights)


@pytest.mark.parametrize(
    "options",
    [
        {"reward": "quality"},
        {"reward": WEIGHTS},
        {"reward": "x - stall", "outcome": "fate == 'alive'"},
        {"outcome": "fate == 'alive'", "ignore": ["done"]},
        {},
    ],
)
def test_a_further_log_is_read_with_its_rewards_as_training_read_it(tmp_path, options):
    LOG.assign(next_x=LOG.x + 10).to_csv(tmp_path / "log.csv", index=False)
    data = read(tmp_path / "log.csv", **options)
    again = read_like(tmp_path / "log.csv", data.schema, rewards=True)
    assert again.final_observations.tolist() == [[14], [15]]
    for name in ("observations", "actions", "rewards", "components", "terminal"):
        assert_array_equal(getattr(again, name), getattr(data, name))


@pytest.mark.parametrize("absent", ["stall", "done"])
def test_a_further_log_needs_those_columns_only_for_its_rewards(absent):
    schema, log = read(reward=WEIGHTS).schema, LOG.drop(columns=absent)
    assert read_like(log, schema).rewards is None
    with pytest.raises(InputError, match=f"no column '{absent}'"):
        read_like(log, schema, rewards=True)


def test_a_row_of_totals_is_no_episode_of_a_further_log():
    totals = pd.DataFrame([{"episode": "Total", "step": 4, "x": 19.0}])
    with pytest.raises(InputError, match="'Total' looks like a row of totals"):
        read_like(pd.concat([LOG, totals]), read().schema)


def test_edits_keep_the_parts_in_the_models_order_and_weights():
    data = read(reward=WEIGHTS)
    first = keep_episodes(data, np.array([True, False]))
    second = read(LOG[LOG.episode == 2], reward={"stall": 1, "quality": 1})
    with pytest.warns(InputWarning, match="the model's weights"):
        joined = join(first, second)
    assert_array_equal(joined.components, data.components)
    assert_array_equal(joined.rewards, data.rewards)
    with pytest.raises(InputError, match="has the parts 'quality', 'stall'"):
        join(first, read(LOG[LOG.episode == 2], reward="quality"))


def test_the_parts_survive_the_model_file(tmp_path):
    log = drift_arrays(n_episodes=10)
    log["rewards"] = {"gain": log["rewards"], "cost": np.arange(len(log["rewards"])) % 3}
    data = Dataset.from_arrays(**log, reward_weights={"cost": -0.5})
    Controller.fit(data, replace(QUICK, encoder="identity")).save(tmp_path / "m.abc")
    loaded = Controller.load(tmp_path / "m.abc")._model.search.data
    assert loaded.schema == data.schema
    assert_array_equal(loaded.components, data.components)
    assert_allclose(loaded.rewards, loaded.components @ [1, -0.5])

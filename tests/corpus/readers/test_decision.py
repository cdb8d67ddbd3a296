"""Reading at decision time, in the terms of a fitted schema."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from abc_control.common.errors import InputError, InputWarning
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.dataset import read_like
from abc_control.corpus.labels import UNSEEN
from abc_control.corpus.readers import read_history
from abc_control.corpus.schema import Feature, Schema

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
WARD = Schema(
    (Feature("rate"), Feature("unit", ("1", "icu"))),
    ActionSpace(("oxygen",), ("none", "on")),
    episode="stay",
    time="hour",
    reward="reward",
    terminal="done",
)
PAIR = (Feature("x0"), Feature("x1"))
IDS = Schema(PAIR, ActionSpace(("action",), (0, 2, 3)))
TORQUE = Schema(PAIR[:1], ActionSpace(("action",)))
STEER = Schema(PAIR, ActionSpace(("a0", "a1"), None, False))
COMBINED = Schema(PAIR, ActionSpace(("drug", "dose"), (("a", 0.5), ("b", 2))))


@pytest.fixture(params=["file", "frame"])
def like(request, tmp_path):
    def like(text, schema=WARD):
        path = tmp_path / "now.csv"
        path.write_text(text)
        return read_like(path if request.param == "file" else pd.read_csv(path), schema)

    return like


def test_columns_may_come_in_any_order_among_others(like):
    data = like(
        "Oxygen,done,unit,hour,stay,rate\n,what,ICU,2,7,1e30\nNONE,?,1.0,1,7,80\non,,,1,3,\n"
    )
    assert data.schema is WARD
    assert data.episode_ids == (3, 7)
    assert data.rewards is None
    assert_array_equal(data.observations, [[NAN, NAN], [80, 0], [1e30, 1]])
    assert_array_equal(data.actions.ravel(), [1, 0, NAN])


def test_without_episode_and_time_the_rows_are_one_episode_as_given(like):
    data = like("x1,x0,action\n1,2,3.0\n3,4,\n", IDS)
    assert data.episode_ids == (0,)
    assert data.observations.tolist() == [[2, 1], [4, 3]]
    assert_array_equal(data.actions.ravel(), [2, NAN])
    assert like("rate,unit,oxygen\n2,icu,on\n1,icu,\n").observations[:, 0].tolist() == [2, 1]


def test_single_rows_need_no_action_column_and_no_values(like):
    data = like("stay,rate,unit\n1,,\n2,,\n")
    assert_array_equal(data.observations, np.full((2, 2), NAN))
    assert not data.acted.any()


def test_new_labels_are_unseen_and_named(like):
    with pytest.warns(InputWarning) as caught:
        data = like("rate,unit,oxygen\n1,roof,high\n1,icu,\n")
    assert data.observations[0, 1] == data.actions[0, 0] == UNSEEN
    assert "'high'" in str(caught[0].message)
    assert "'roof'" in str(caught[1].message)


def test_tuple_actions_are_matched_whole(like):
    with pytest.warns(InputWarning, match=re.escape("('a', '2")):
        data = like("x0,x1,dose,drug\n0,0,2.0,B\n0,0,.5,a\n0,0,2,a\n0,0,,\n", COMBINED)
    assert_array_equal(data.actions.ravel(), [1, 0, UNSEEN, NAN])


def test_unclear_dates_pass_only_if_both_readings_give_one_order(like):
    text = "hour,rate,unit,oxygen\n03/02/2024,2,icu,\n{},1,icu,on\n"
    assert like(text.format("01/02/2024")).observations[:, 0].tolist() == [1, 2]
    with pytest.raises(InputError, match="day/month"):
        like(text.format("01/04/2024"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rate,oxygen\n1,on\n", "no column 'unit'"),
        ("rate,unit\n1,icu\n2,icu\n", "no column 'oxygen'"),
        ("rate,unit\ninf,icu\n", "is infinite"),
        ("rate,unit\nfast,icu\n", "'fast' is not a number"),
    ],
)
def test_an_unusable_table_is_refused(like, text, message):
    with pytest.raises(InputError, match=message):
        like(text)


def test_one_column_cannot_stand_for_two_features(like):
    with pytest.raises(InputError, match="no column 'V'"):
        like("v,w\n1,2\n", Schema((Feature("v"), Feature("V")), TORQUE.action))


TWO = [[1, 2], [3, 4]]
THREE = [*TWO, [5, 6]]


@pytest.mark.parametrize(
    ("schema", "observations", "actions", "stored", "taken"),
    [
        (IDS, [1, 1e30], None, [[1, 1e30]], []),
        (IDS, np.array(THREE), np.array([3, 0]), THREE, [[2], [0]]),
        (IDS, THREE, ["2", None], THREE, [[1], [NAN]]),
        (IDS, [[1, None], [3, 4]], 2, [[1, NAN], [3, 4]], [[1]]),
        (TORQUE, 4.0, [], [[4]], []),
        (TORQUE, [1, 2, 3], [0.5, NAN], [[1], [2], [3]], [[0.5], [NAN]]),
        (TORQUE, [1, 2], [np.array([0.5])], [[1], [2]], [[0.5]]),
        (STEER, TWO, [0.1, 0.2], TWO, [[0.1, 0.2]]),
        (STEER, THREE, [None, [0.1, 0.2]], THREE, [[NAN, NAN], [0.1, 0.2]]),
        (COMBINED, THREE, [("b", 2), ["A", 0.5]], THREE, [[1], [0]]),
        (WARD, [[80, "ICU"], [None, 1]], ["none"], [[80, 1], [NAN, 0]], [[0]]),
        (WARD, [{"unit": None, "rate": 5, "more": 1}], (), [[5, NAN]], []),
        (WARD, {"Unit": "icu", "Rate": 5}, None, [[5, 1]], []),
        (WARD, pd.Series({"unit": "icu", "rate": 5}), None, [[5, 1]], []),
    ],
)
def test_a_history_is_stored_with_an_open_last_action(schema, observations, actions, stored, taken):
    result = read_history(observations, actions, schema)
    assert_array_equal(result[0], np.array(stored, float), strict=True)
    assert_array_equal(result[1], np.array([*taken, [NAN] * schema.action.width]), strict=True)


def test_a_history_is_a_copy():
    observations = np.ones((1, 2))
    assert not np.shares_memory(read_history(observations, None, IDS)[0], observations)


def test_a_new_action_in_a_history_is_unseen():
    with pytest.warns(InputWarning, match="never seen in training: '1'"):
        assert read_history(TWO, [1], IDS)[1][0, 0] == UNSEEN


@pytest.mark.parametrize(
    ("schema", "observations", "actions", "message"),
    [
        (IDS, [1, 2, 3], None, "has 3 features, but the model has 2"),
        (IDS, np.ones((2, 2, 2)), [0], "shape (2, 2, 2)"),
        (IDS, [], None, "empty"),
        (IDS, [1, np.inf], None, "infinite"),
        (IDS, TWO, [0, 2], "Leave out the last action"),
        (IDS, THREE, None, "0 actions came with 3 observations"),
        (STEER, TWO, [[1, 2, 3]], "3 components, but the model's actions have 2"),
        (STEER, TWO, [[1, np.inf]], "infinite"),
        (WARD, [{"rate": 1}], None, "lacks the feature 'unit'"),
    ],
)
def test_an_unusable_history_is_refused(schema, observations, actions, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_history(observations, actions, schema)

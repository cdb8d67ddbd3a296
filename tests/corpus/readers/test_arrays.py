import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from abc_control.common.errors import InputError
from abc_control.corpus.actions import ActionSpace
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.schema import Feature, Schema

pytestmark = pytest.mark.filterwarnings("error")

OBSERVATIONS = np.arange(10.0).reshape(5, 2)
DOSES = np.array([0.1, 0.2, 0.3, 0.4, 0.5])


def test_flags_split_the_rows_and_each_episode_keeps_its_own_next_observation():
    data = Dataset.from_arrays(
        OBSERVATIONS,
        ["b", "a", "b", "b", "a"],
        DOSES[:, None],
        terminals=[[0.0], [1.0], [0.0], [0.0], [0.0]],
        timeouts=[False, True, True, False, False],
        next_observations=OBSERVATIONS + 100,
    )
    space = ActionSpace(("action",), ("a", "b"))
    roles = {role: role for role in ("reward", "terminal", "timeout")}
    assert data.schema == Schema((Feature("x0"), Feature("x1")), space, **roles)
    assert data.starts.tolist() == [0, 2, 3, 5]
    assert data.terminal.tolist() == [True, False, False]
    assert data.actions.ravel().tolist() == [1, 0, 1, 1, 0]
    assert_array_equal(data.rewards, DOSES)
    assert data.final_observations.tolist() == [[102, 103], [104, 105], [108, 109]]


def test_a_continuous_action_keeps_the_shape_of_one_row():
    assert Dataset.from_arrays(DOSES, DOSES).schema.action == ActionSpace(("action",), None, True)
    column = Dataset.from_arrays(DOSES, DOSES[:, None])
    assert column.schema.action == ActionSpace(("a0",), None, False)


def test_the_input_is_copied():
    values = DOSES.copy()
    data = Dataset.from_arrays(values, values, values, next_observations=values)
    values[:] = 0
    for stored in (data.observations, data.actions, data.rewards):
        assert_array_equal(stored.ravel(), DOSES)
    assert data.final_observations.tolist() == [[0.5]]


def test_none_and_masked_entries_are_missing():
    for observations in ([1, None, 3], np.ma.array([1, 2, 3], mask=[0, 1, 0])):
        data = Dataset.from_arrays(observations, [0, 1, 0])
        assert_array_equal(data.observations.ravel(), [1, np.nan, 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": DOSES[:4]}, "actions has 4 rows but observations has 5"),
        ({"terminals": [0] * 6}, "terminals has 6 rows but observations has 5"),
        ({"rewards": OBSERVATIONS}, "rewards has shape (5, 2)"),
        ({"observations": np.zeros((5, 2, 2))}, "shape (5, 2, 2)"),
        ({"observations": []}, "shape (0,)"),
        ({"observations": [[1, 2], [3]]}, "rectangular"),
        ({"observations": DOSES * 1j}, "not one real number"),
        ({"observations": [1, 2, np.inf, 4, 5]}, "observations, row 2, column 'x0': inf"),
        ({"rewards": [1, 2, 3, 1e30, 5]}, "rewards, row 3"),
        ({"timeouts": DOSES}, "0.1 is not a flag"),
        ({"next_observations": DOSES}, "has 1 features but observations has 2"),
    ],
)
def test_unusable_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Dataset.from_arrays(**{"observations": OBSERVATIONS, "actions": DOSES, **change})


def test_arrays_and_histories_do_not_import_pandas():
    script = """
import sys
from abc_control import Dataset
from abc_control.corpus.readers import read_history
read_history([1, 2], ["A"], Dataset.from_arrays([1, 2], ["a", "b"]).schema)
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

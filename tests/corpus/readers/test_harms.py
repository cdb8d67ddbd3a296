"""Harms, as columns and as expressions."""

import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset, InputError, InputWarning

NAN = np.nan
LOG = pd.DataFrame(
    {
        "episode": [1, 1, 1, 2, 2, 2],
        "cgm": [90, 65, 80, 60, 55, 100],
        "action": ["a", "b", "a", "b", "a", "b"],
        "reward": [0.5, 1, 0, 2, 1, 0],
        "died": [0, 0, 0, 1, 1, 1],
        "nausea": [0, 2, 0, 1, 0, 0],
    }
)


def read(harm, log=LOG, **options):
    return Dataset.read(log, harms={"x": harm}, **{"features": ["cgm"]} | options)


@pytest.mark.parametrize(
    ("harm", "amounts"),
    [
        ("next(cgm) < 70", [1, 0, NAN, 1, 0, NAN]),
        ("nausea", [0, 2, 0, 1, 0, 0]),
        ("died", [NAN, NAN, 0, NAN, NAN, 1]),
        ("action == 'b' and cgm < 70", [0, 1, 0, 1, 0, 0]),
    ],
)
def test_a_harm_is_counted_where_it_is_known_and_a_death_only_once(harm, amounts):
    np.testing.assert_array_equal(read(harm).harms[:, 0], amounts)


def test_a_harms_column_is_no_feature_but_a_reading_that_it_follows_is():
    harms = {"low": "next(cgm) < 70", "sick": "nausea > 1"}
    with pytest.warns(InputWarning, match="nausea"):
        data = Dataset.read(LOG.drop(columns="died"), harms=harms)
    assert [feature.name for feature in data.schema.features] == ["cgm"]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        ("next(cmg) < 70", "cmg"),
        ("cgm <", "cgm <"),
        ("__import__('os')", "__import__"),
        ("cgm - 70", "negative"),
        ("", "by name"),
    ],
)
def test_a_bad_harm_is_refused(harm, message):
    with pytest.raises(InputError, match=message):
        read(harm)

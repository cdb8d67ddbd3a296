"""How a study was run: dates, drop-out, censoring, clusters, weights and later columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import CensoredData, ecdf

from abc_control import Dataset, InputError, InputWarning
from abc_control.experiments.trials.designs import DESIGNS

SEPARATE = {"action": "arm", "reward": "result", "independent": True}


def trial(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"age": rng.normal(60, 10, n), "arm": rng.choice(["none", "drug"], n)})
    return log.assign(result=(log.arm == "drug") + rng.normal(size=n))


def names(data):
    return [feature.name for feature in data.schema.features]


def drawn(name, seed=100):
    return DESIGNS[name].log(np.random.default_rng(seed)), DESIGNS[name].roles


def test_a_date_with_which_practice_and_results_drift_is_kept_or_asked_for():
    log, roles = drawn("calendar")
    with pytest.warns(InputWarning) as caught:
        data = Dataset.read(log, **roles)
    assert "drift with 'date'" in str(caught[-1].message)
    days = data.observations[:, names(data).index("date")]
    assert (np.diff(days) == pd.to_datetime(log.date).diff().dt.days[1:]).all()
    with pytest.raises(InputError, match=r"drift with 'visit_date'.*List it"):
        Dataset.read(log.rename(columns={"date": "visit_date"}), **roles, features=["severity"])


def test_a_date_with_which_only_results_drift_is_still_left_out():
    log, roles = drawn("calendar")
    log["treated"] = np.random.default_rng(0).permutation(log.treated)
    with pytest.warns(InputWarning, match="dates"):
        assert names(Dataset.read(log, **roles)) == ["severity"]


def test_those_who_stay_stand_in_for_like_ones_who_left():
    log, roles = drawn("drop-out")
    with pytest.warns(InputWarning):
        data = Dataset.read(log, **roles)
    treated = data.actions[data.starts[:-1], 0] == 1
    results, weights = data.rewards[data.last][treated], data.weights[data.last][treated]
    assert results[weights > 0].mean() > 0.3  # as they seem
    assert np.average(results, weights=weights) == pytest.approx(-1, abs=0.35)


@pytest.mark.parametrize("seed", range(3))
def test_the_weighted_mean_of_censored_times_is_the_area_under_kaplan_and_meiers_curve(seed):
    rng, log = np.random.default_rng(seed + 10), trial(400, seed).drop(columns=["result", "age"])
    lives = np.ceil(rng.exponential(np.where(log.arm == "drug", 30, 15)))  # with many ties
    followed = rng.integers(1, 60, len(log))
    log = log.assign(days=np.minimum(lives, followed), died=1 * (lives <= followed))
    roles = {"duration": "days", "event": "died", "horizon": 30, "independent": True}
    with pytest.warns(InputWarning, match="no column is a feature"):
        data = Dataset.read(log, action="arm", **roles)
    for _, arm in log.groupby("arm"):
        curve = ecdf(CensoredData.right_censored(arm.days, arm.died == 0)).sf
        mean = np.average(data.rewards[arm.index], weights=data.weights[arm.index])
        assert mean == pytest.approx(curve.evaluate(np.arange(30)).sum())


def test_a_horizon_that_one_arm_never_reached_is_refused():
    log = trial().drop(columns="result")
    log = log.assign(days=np.arange(1000) % np.where(log.arm == "drug", 50, 100), died=0)
    with pytest.raises(InputError, match="at most 49"):
        Dataset.read(log, action="arm", duration="days", event="died", horizon=90, independent=True)


def test_rows_of_one_person_share_a_cluster_and_a_sampling_weight_is_no_feature():
    log, roles = drawn("persons")
    assert len(np.unique(Dataset.read(log, **roles).clusters)) == 40
    log, roles = drawn("sampled")
    data = Dataset.read(log, **roles)
    assert (names(data), data.weights.tolist()) == (["age"], log.sample_weight.tolist())


@pytest.mark.parametrize(
    ("role", "values", "message"),
    [
        ("weight", -1.0, "above 0"),
        ("weight", np.nan, "above 0"),
        ("cluster", np.nan, "cluster is missing"),
        ("probability", 1.5, "at most 1"),
    ],
)
def test_a_bad_cell_of_the_design_is_named(role, values, message):
    log = trial().assign(w=0.5)
    log.loc[7, "w"] = values
    with pytest.raises(InputError, match=message):
        Dataset.read(log, **SEPARATE, **{role: "w"})


def test_probabilities_and_a_control_must_fit_the_actions():
    with pytest.raises(InputError, match="does not fit how often"):
        Dataset.read(trial().assign(p=0.2), **SEPARATE, probability="p")
    with pytest.raises(InputError, match="control must be an action"):
        Dataset.read(trial(), **SEPARATE, control="placebo")


@pytest.mark.filterwarnings("error::abc_control.InputWarning")
@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize(
    "column",
    [
        lambda log, rng: (log.arm == "drug") * rng.choice([5, 10, 20], len(log)),
        lambda log, rng: np.where(log.arm == "drug", rng.random(len(log)), np.nan),
        lambda log, rng: 1 * (log.arm == "drug"),
        lambda log, rng: np.sort(rng.choice(10**5, len(log), replace=False)),
    ],
    ids=["amount", "amount or empty", "copy", "number"],
)
def test_a_column_that_follows_the_action_or_numbers_the_rows_is_never_kept_unasked(column, place):
    log = trial()
    log.insert(place, "extra", column(log, np.random.default_rng(1)))
    with pytest.raises((InputError, InputWarning), match=r"'extra'.*[Ll]ist the features"):
        Dataset.read(log, **SEPARATE)
    assert names(Dataset.read(log, **SEPARATE, features=["age"])) == ["age"]


def test_a_second_outcome_is_refused_but_an_innocent_late_column_is_not():
    log, rng = trial(), np.random.default_rng(1)
    assert names(Dataset.read(log.assign(height=rng.random(1000)), **SEPARATE)) == ["age", "height"]
    with pytest.raises(InputError, match="'cured'"):
        Dataset.read(log.assign(cured=1 * (log.result + rng.normal(size=1000) > 1)), **SEPARATE)


def test_a_named_parquet_index_is_no_feature(tmp_path):
    log = trial().set_index(pd.Index(np.random.default_rng(0).permutation(1000), name="who"))
    log.to_parquet(tmp_path / "log.parquet")
    assert names(Dataset.read(tmp_path / "log.parquet", **SEPARATE)) == ["age"]


@pytest.mark.parametrize(
    ("file", "action", "reward", "doubted"),
    [("actg175", "arms", "cd420", "'treat'"), ("hillstrom", "segment", "visit", "'conversion'")],
)
def test_a_real_trials_later_columns_are_refused(shared_data, cli, file, action, reward, doubted):
    path = shared_data / "trials" / f"{file}.csv.gz"
    with pytest.raises(InputError, match=doubted):
        Dataset.read(path, action=action, reward=reward, independent=True)
    assert "--action COLUMN --out" in cli("inspect", path)[1]

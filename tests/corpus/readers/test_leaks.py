"""Identifiers and news from the future are no features, and honest ones are."""

import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset, InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")


def stays(seed=0):
    """60 episodes of 3 to 12 rows, of which those that end well earn 1 on their last row."""
    rng = np.random.default_rng(seed)
    lengths, well = rng.integers(3, 13, 60), rng.random(60) < 0.6
    episode = np.repeat(np.arange(60), lengths)
    log = pd.DataFrame({"episode": episode, "action": rng.integers(0, 2, len(episode))})
    step = log.groupby("episode").cumcount().to_numpy()
    left = lengths[episode] - step - 1
    return log.assign(
        reward=well[episode] * (left == 0) * 1.0,
        age=rng.integers(18, 90, 60)[episode],
        weight=rng.normal(70, 10, 60)[episode],
        sex=rng.choice(["f", "m"], 60)[episode],
        hours=4 * step,
        pulse=rng.integers(50, 140, len(log)),
        lab=np.where(rng.random(len(log)) < 0.7, np.nan, rng.normal(size=len(log))),
        risk=well[episode] + rng.normal(size=len(log)),
    ), (episode, well[episode], lengths[episode], left)


@pytest.mark.parametrize("seed", range(10))
def test_honest_features_get_no_warning(seed):
    assert len(Dataset.read(stays(seed)[0]).schema.features) == 7


LOG, (EPISODE, WELL, LENGTH, LEFT) = stays()
ROWS = np.arange(len(LOG))
SURE = {
    "patientID": (EPISODE // 2, "identifier: its name says so"),
    "line": (ROWS + 1000, "identifier: it numbers the rows"),
    "record no": (ROWS * 7919 % 100_003, "identifier: each row has"),
    "name": ([f"p{number}" for number in EPISODE], "identifier: each episode has"),
    "died": (~WELL, "outcome: its name suggests"),
    "discharge type": (EPISODE % 3, "outcome: its name suggests"),
    "code": ((LEFT == 0) * (1 + WELL), "outcome: it changes only on an episode's last row"),
    "pulse after": (LOG.groupby("episode").pulse.shift(-1), "the next row's 'pulse'"),
    "action_prob": (0.2 + 0.6 * LOG.action, "about the action taken"),
    "prob": (np.where(LOG.pulse % 2 == LOG.action, 0.52, 0.48), "about the action taken"),
    "action name": (LOG.action.map({0: "off", 1: "on"}), "repeats the action"),
}
UNSURE = {
    "hadm": (100_000 + EPISODE * 7919 % 10_007, "identifier: each episode has"),
    "flag": (WELL * 1, "total reward"),
    "went to": (np.where(WELL, "home", "morgue"), "total reward"),
    "autopsy": (np.where(WELL, np.nan, 1), "whether it is empty"),
    "days": (LENGTH / 6, "length"),
    "until": (LEFT * 4, "it mirrors the number of steps left"),
}


def names(data):
    return [feature.name for feature in data.schema.features]


@pytest.mark.parametrize("name", SURE)
def test_what_gives_something_away_is_left_out_unless_it_is_listed(name):
    values, reason = SURE[name]
    with pytest.warns(InputWarning, match=f"column '{name}' is not used.*{reason}"):
        data = Dataset.read(LOG.assign(**{name: values}))
    assert names(data) == names(Dataset.read(LOG))
    assert names(Dataset.read(LOG.assign(**{name: values}), features=[name])) == [name]


@pytest.mark.parametrize("name", UNSURE)
def test_what_might_is_left_to_the_user(name):
    values, reason = UNSURE[name]
    with pytest.raises(InputError, match=f"column '{name}' .*{reason}.*ignore it.*list the"):
        Dataset.read(LOG.assign(**{name: values}))


def test_an_id_that_many_episodes_share_is_a_label():
    data = Dataset.read(LOG.assign(ward_id=EPISODE % 4 + 11))
    assert data.schema.features[-1].labels == ("11", "12", "13", "14")


def titration(seed):
    """Staff respond to the reading. What follows their action has a cost."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(40):
        spo2, age, target = rng.normal(92, 3), rng.normal(70, 9), rng.choice([92, 95])
        for _ in range(12):
            action = int(rng.random() < 1 / (1 + np.exp(spo2 - target)))
            after = 0.6 * spo2 + 36 + 3 * action + rng.normal()
            rows.append((episode, age, target, spo2, action, action + rng.normal(0, 0.3), after))
            spo2 = after
    return pd.DataFrame(rows, columns=["episode", "age", "target", "spo2", "action", "cost", "sat"])


@pytest.mark.parametrize("seed", range(5))
def test_what_was_measured_after_the_action_is_told_from_a_present_reading(seed):
    log, before = titration(seed), ["age", "target", "spo2"]
    plain = log.drop(columns=["cost", "sat"])
    for frame in (plain, plain.sort_index(axis=1), plain.assign(lag=log.spo2.shift())):
        assert "spo2" in names(Dataset.read(frame, reward="-abs(spo2 - 95)"))
    assert names(Dataset.read(plain, reward="-abs(spo2 - target)")) == before
    with pytest.warns(InputWarning, match="'cost' is not used|'sat' is not used"):
        assert names(Dataset.read(log, reward="-abs(spo2 - 95) - cost")) == before
    with pytest.warns(InputWarning, match="'cost' is not used|'sat' is not used"):
        assert names(Dataset.read(log.assign(reward=log.sat - 3 * log.cost))) == before
    with pytest.raises(InputError, match="'cost' may not have been known before the action"):
        Dataset.read(log[["episode", "cost", "spo2", "action"]], reward="-cost")


def test_a_separate_decisions_reward_cannot_be_made_of_features_alone():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=300), "action": rng.integers(2, size=300)})
    with pytest.warns(InputWarning, match="'revenue' is not used"):
        data = Dataset.read(
            log.assign(revenue=log.x * log.action + rng.normal(size=300)),
            reward="revenue - 0.1 * action",
            independent=True,
        )
    assert names(data) == ["x"]
    with pytest.raises(InputError, match=r"'x' .*may have followed the action"):
        Dataset.read(log, reward="2 * x", independent=True)
    assert names(Dataset.read(log, reward="x * action", independent=True)) == ["x"]

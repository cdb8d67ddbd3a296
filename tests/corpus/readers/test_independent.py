"""Logs of separate decisions, and logs with no features."""

import numpy as np
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset, InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")


def offers(n=1500):
    """A call works where ``spend`` is positive, and an email elsewhere."""
    rng = np.random.default_rng(0)
    spend, action = rng.normal(size=n), rng.choice(["call", "email"], n)
    bought = rng.random(n) < np.where((spend > 0) == (action == "call"), 0.7, 0.3)
    return pd.DataFrame({"spend": spend, "action": action, "reward": bought.astype(int)})


def test_each_row_becomes_an_episode_that_really_ends():
    frame = offers(6).assign(who=[7, 8, 7, 9, 8, 7])
    assert Dataset.read(frame, ignore=["who"], independent=True).terminal.tolist() == [True] * 6
    named = Dataset.read(frame, episode="who", independent=True)
    assert named.episode_ids == ("7#1", "7#2", "7#3", "8#1", "8#2", "9#1")
    assert named.observations[:, 0].tolist() == frame.spend[[0, 2, 5, 1, 4, 3]].tolist()


def test_episodes_of_one_row_each_need_no_option():
    assert Dataset.read(offers(6).assign(who=range(6)), episode="who").terminal.all()


def test_unrelated_rows_must_be_declared_and_a_time_series_need_not():
    frame = offers()
    with pytest.raises(InputError, match=r"independent=True.*independent=False"):
        Dataset.read(frame)
    assert Dataset.read(frame, independent=False).n_episodes == 1
    assert Dataset.read(frame.assign(spend=frame.spend.cumsum())).n_episodes == 1


@pytest.mark.slow
def test_separate_decisions_are_fitted_and_decided_one_by_one(cli, tmp_path):
    log, model, new = tmp_path / "log.csv", tmp_path / "m.abc", tmp_path / "new.csv"
    offers().to_csv(log, index=False)
    status, output, _ = cli("fit", log, "--independent", "--out", model)
    assert status == 0
    assert "the best action depends on spend" in output
    new.write_text("spend\n1.0\n-1.0\n0.5\n")
    table = Controller.load(model).decide_all(new)
    assert table.action.tolist() == ["call", "email", "call"]
    assert table.value.tolist() == pytest.approx([0.7] * 3, abs=0.12)


@pytest.mark.parametrize("belief", ["auto", "response"])
def test_a_log_with_no_features_advises_the_action_with_the_best_mean(belief):
    rng = np.random.default_rng(0)
    action = rng.choice(["a", "b"], 800, p=[0.7, 0.3])
    frame = pd.DataFrame({"action": action, "reward": (action == "b") + rng.normal(size=800)})
    with pytest.warns(InputWarning, match="no column is a feature"):
        data = Dataset.read(frame, independent=True)
    decision = Controller.fit(data, Config(belief=belief, n_updates=600)).decide([])
    assert (decision.action, decision.usual_action, decision.clear) == ("b", None, True)
    assert decision.advantage.low < 0.7 < decision.advantage.high  # over the mixture
    assert "= b" in decision.to_html()

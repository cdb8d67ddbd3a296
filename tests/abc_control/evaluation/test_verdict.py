"""The verdict where nothing works, where the system has changed, and on one long episode."""

import numpy as np
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset
from abc_control.experiments.noisy.repeated import InertClinic
from toy_logs import QUICK


def plant(n_rows, seed, gain=0.5, habit=0.1):
    """One run of a leaky tank. The best action is about -1.6 x."""
    rng, level, rows = np.random.default_rng(seed), 0.0, []
    for _ in range(n_rows):
        action = rng.normal(-habit * level, 0.8)
        after = 0.8 * level + gain * action + rng.normal(0, 0.2)
        rows.append((level, action, -abs(after)))
        level = after
    return pd.DataFrame(rows, columns=["level", "action", "reward"])


@pytest.fixture(scope="module")
def controller():
    return Controller.fit(Dataset.read(plant(1500, 0)), QUICK)


def test_a_credulous_controller_is_not_called_better_where_doses_do_nothing():
    config = Config(belief="response", n_updates=600, usual_practice=False, evidence_penalty=0)
    credulous = Controller.fit(InertClinic.log(200, 0), config)
    for seed in (1, 2, 3):
        result = credulous.evaluate(InertClinic.log(200, seed))
        assert result.agreement.value < 0.5
        assert result.gains["dr"].low < 0 < result.gains["dr"].high
        assert result.verdict == "cannot tell"
        assert result.values["fqe"].high <= (1 - 0.99**15) / 0.01 + 1e-9


def test_one_long_episode_is_judged_in_blocks(controller):
    result = controller.evaluate(plant(1500, 1))
    assert (result.verdict, result.doubts, result.n_episodes) == ("better", {}, 1)
    assert "75 blocks. A return is that of one block of about 20 steps" in " ".join(result.notes)
    rng, returns = np.random.default_rng(2), []
    for level in plant(1500, 1).level[::40]:
        returns.append(0.0)
        for step in range(20):
            level = 0.8 * level + 0.5 * controller.decide([level]).action + rng.normal(0, 0.2)
            returns[-1] -= 0.99**step * abs(level)
    assert result.values["dr"].low < np.mean(returns) < result.values["dr"].high


def test_a_run_that_went_on_after_the_fit_is_judged_on_its_new_rows(controller):
    assert controller.evaluate(plant(2500, 0)).n_steps == 1000


@pytest.mark.parametrize("gain", [0.33, 1.0, -0.5])
def test_a_plant_whose_gain_has_changed_is_noticed(controller, gain):
    result = controller.evaluate(plant(1500, 1, gain))
    assert result.verdict != "better"
    assert "no longer behaves like the model's" in result.doubts["dr"]
    assert "'level'" in result.doubts["dr"]


def test_another_habit_on_the_same_plant_is_no_change(controller):
    assert not controller.evaluate(plant(1500, 1, habit=1.0)).doubts

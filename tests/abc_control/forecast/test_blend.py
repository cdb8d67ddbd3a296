"""The predictor that blends a controller's cases."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shops import WEIGHTS, Shop, random_traces, shop_controller, shop_log, true_returns

from abc_control import Controller, Dataset, InputError, InputWarning
from abc_control.forecast import Forecaster, Settings
from abc_control.forecast.calibration import _narrowest
from abc_control.forecast.cases import evened_out
from toy_logs import TABLE, drift, drift_arrays, histories, table_controller

pytestmark = pytest.mark.filterwarnings("ignore:the intervals rest|.*give away the outcome")
# From state 0, action 0 leads to state 1. There the log earns 10 or 2; the controller takes the 10.
FORK = [[(0, 0, 1), (1, 0, 10)], [(0, 0, 1), (1, 1, 2)], [(0, 1, 3)]] * 8


@pytest.fixture(scope="module")
def log():
    return shop_log()


@pytest.fixture(scope="module")
def controller(log):
    return shop_controller(log)


@pytest.fixture(scope="module")
def forecaster(controller):
    return Forecaster.fit(controller)


@pytest.mark.parametrize(
    ("continuation", "expected", "words"),
    [("controller", 1 + 10 / 2, "the controller carries on"), ("log", 1 + 6 / 2, "did in the log")],
)
def test_it_forecasts_the_continuation_that_it_names(continuation, expected, words):
    settings = Settings(continuation=continuation, discount=0.5)
    forecast = Forecaster.fit(table_controller(FORK), settings=settings).forecast([[0]], versus=1)
    assert (forecast.total.mean, forecast.versus.total.mean) == pytest.approx((expected, 3))
    assert forecast.continuation == continuation
    assert words in " ".join(str(forecast).split())


def test_from_a_random_log_it_recovers_the_controllers_own_returns(controller, forecaster):
    def policy(observation):
        return controller.decide([observation]).action

    # Larger stocks are so rare that leaving out one episode changes the controller's choice.
    for stock, demand, first in product((0, 1), (1, 3), range(4)):
        forecast = forecaster.forecast([[stock, demand]], action=first)
        expected = true_returns(stock, demand, demand, first, policy)
        assert_allclose([forecast[name].mean for name in WEIGHTS], expected, atol=1e-9)


def test_the_evidence_is_the_decisions_own_and_blends_to_the_forecast():
    controller = Controller.fit(drift(), TABLE)
    forecaster = Forecaster.fit(controller, settings=Settings(continuation="log", horizon=3))
    rewards, n_checked = drift_arrays()["rewards"].reshape(60, 15), 0
    for history in histories(8):
        forecast, decision = forecaster.forecast(*history), controller.decide(*history)
        assert forecast.action == decision.action
        for evidence, case in zip(forecast.cases, decision.cases, strict=True):
            places = [(row.episode, row.step) for row in evidence.rows]
            assert evidence.weight == pytest.approx(case.weight)
            assert sorted(places) == sorted((row.episode, row.step) for row in case.rows)
            assert evidence.cut_short == any(step > 12 for _, step in places)
            if not evidence.cut_short:
                logged = [rewards[e, t : t + 3] @ 0.99 ** np.arange(3) for e, t in places]
                assert evidence.returns["reward"] == pytest.approx(np.mean(logged))
                n_checked += 1
        blend = sum(case.weight * case.returns["reward"] for case in forecast.cases)
        assert forecast["reward"].mean == pytest.approx(blend)
    assert n_checked >= 8


def test_a_logged_episode_is_not_evidence_for_itself(log, forecaster):
    forecast = forecaster.forecast(log[log.shop == 7], step=3, action=log.order[7 * 12 + 3])
    assert forecast.left_out == 7
    assert 7 not in {row.episode for case in forecast.cases for row in case.rows}
    assert "Episode 7 is not cited" in " ".join(str(forecast).split())


def test_intervals_from_the_log_cover_a_fresh_log():
    controller = shop_controller(shop_log(random_traces(400, 0), 400))
    forecaster = Forecaster.fit(controller, settings=Settings(continuation="log", coverage=0.8))
    covered = []
    for number, episode in shop_log(random_traces(400, 1), 120).groupby("shop"):
        step = number % 8
        forecast = forecaster.forecast(episode, step=step, action=episode.order.iloc[step])
        truth = 0.99 ** np.arange(5) @ episode[list(WEIGHTS)][step : step + 5]
        covered.append([e.low <= truth[name] <= e.high for name, e in forecast.components.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.82] * 2, abs=0.09)


def test_actions_that_the_log_seldom_tried_count_as_much_in_calibration():
    choices, taken = np.repeat([[0.0, 1], [0, 5], [2, 1]], [18, 2, 6], axis=0).T
    rows = evened_out(choices, taken)
    assert sorted(zip(choices[rows], taken[rows], strict=True)) == (
        [(0, 1)] * 10 + [(0, 5)] * 10 + [(2, 1)] * 6
    )


def test_it_says_what_its_intervals_were_calibrated_on(controller, forecaster):
    assert "followed the log's actions" in forecaster.forecast([[0, 1]]).calibration
    settings = Settings(predictor="cases", n_calibration=50)
    simulated = Forecaster.fit(controller, Shop(), settings, held_out=0.5).forecast([[0, 1]])
    assert simulated.calibration == "the controller's rollouts on 15 held-out traces"
    assert simulated.total.mean == forecaster.forecast([[0, 1]]).total.mean


def test_fitting_and_forecasting_change_nothing_in_the_controller(controller, tmp_path):
    controller.save(tmp_path / "before.abc")
    settings = Settings(inputs="embedding", n_steps=300, n_calibration=20, n_updates=20)
    Forecaster.fit(controller, Shop(), settings).forecast([[0, 1]], versus=3)
    Forecaster.fit(controller).forecast([[0, 1]], versus=3)
    controller.save(tmp_path / "after.abc")
    assert (tmp_path / "before.abc").read_bytes() == (tmp_path / "after.abc").read_bytes()


def test_far_from_the_log_a_forecast_is_unsupported(forecaster):
    forecast = forecaster.forecast([[0, 2.2], [40, 3]], [1])
    assert not forecast.supported
    assert "no logged cases come close enough" in forecast.doubts[-1]
    assert "UNSUPPORTED" in str(forecast)


def test_an_action_without_citable_cases_has_no_forecast(monkeypatch):
    monkeypatch.setattr("abc_control.corpus.episode_lookup._MOST_LOSS", 1)
    monkeypatch.setattr("abc_control.corpus.episode_lookup._MOST_CHANCE", 1)
    episodes = [*FORK, [(5, 2, 1), (6, 0, 1), (7, 0, 1)]]
    forecaster = Forecaster.fit(table_controller(episodes))
    with pytest.raises(InputError, match="no logged case that may be cited took the action 2"):
        forecaster.forecast([[5], [6], [7]], [2, 0], step=0, action=2)
    with pytest.raises(InputError, match="is not a logged action"):
        forecaster.forecast([[0]], action=9)


def test_a_missing_component_is_named_with_those_that_exist(forecaster):
    message = "no component 'profit'; the reward has 'sales', 'storage'"
    with pytest.raises(InputError, match=message):
        forecaster.forecast([[0, 1]])["profit"]
    with pytest.raises(InputError, match=message):
        forecaster.forecast([[0, 1]], alerts=["profit > 1"])


def test_a_log_without_rewards_has_nothing_to_forecast():
    imitator = Controller.fit(Dataset.from_arrays(**drift_arrays() | {"rewards": None}), TABLE)
    with pytest.raises(InputError, match="has no rewards"):
        Forecaster.fit(imitator)


def test_one_long_episode_calibrates_on_blocks_and_too_few_give_no_ends():
    controller = Controller.fit(drift(n_episodes=1, length=200, discrete=True), TABLE)
    forecast = Forecaster.fit(controller).forecast([[0.0, 0.5]])
    assert "10 held-out blocks" in forecast.calibration
    assert -100 < forecast.total.low < forecast.total.mean < 0
    with pytest.warns(InputWarning, match="only 10 held-out blocks.* at most 0.9"):
        forecaster = Forecaster.fit(controller, settings=Settings(coverage=0.95))
    forecast = forecaster.forecast([[0.0, 0.5]])
    assert (forecast.total.low, forecast.to_dict()["total"]["low"]) == (-np.inf, None)
    assert "-inf to" in str(forecast)
    assert "nan" not in forecast.to_html()


@pytest.mark.parametrize("n_groups", [9, 12])
def test_intervals_cover_a_new_group_however_alike_a_groups_steps_are(n_groups):
    rng, groups, covered = np.random.default_rng(0), np.arange(40 * n_groups) // 40, []
    for _ in range(400):
        errors = rng.random(n_groups)[groups] + rng.random(len(groups)) / 100
        factor, floor = _narrowest(errors, np.zeros(len(groups)), groups, 0.9)
        covered.append(factor * floor)  # the chance that a new group's error is less
    assert np.mean(covered) > 0.9

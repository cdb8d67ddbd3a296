"""Randomised trials: mean effects, lotteries, single actions' values, and misleading designs."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.linear_model import LinearRegression, LogisticRegression

from abc_control import Config, Controller, Dataset
from abc_control.experiments.trials.designs import DESIGNS
from abc_control.method.mean_effects import regress

BRIEF = Config(n_updates=600)
EFFECTS = {"control": 0.0, "letter": 0.1, "visit": 0.4}


def trial(seed, n=3000, scale=1.0):
    """Coarse features, much noise, and a control that is the commonest arm."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"sex": rng.integers(2, size=n), "size": rng.integers(1, 5, n)})
    log["action"] = rng.choice(list(EFFECTS), n, p=[0.6, 0.2, 0.2])
    return log.assign(reward=rng.normal(0.3 * log["size"] + scale * log.action.map(EFFECTS)))


def fit(log, config=BRIEF, **roles):
    return Controller.fit(Dataset.read(log, independent=True, **roles), config)


@cache
def fitted(control=None):
    return fit(trial(0), control=control)


def covers(estimate, truth):
    return estimate.low < truth < estimate.high


def test_the_regression_has_statsmodels_slopes_and_clustered_errors():
    rng = np.random.default_rng(0)
    x, weights, clusters = rng.normal(size=(600, 4)), rng.uniform(1, 5, 600), np.arange(600) % 30
    y = x @ [1, -2, 0.5, 0] + rng.normal(size=30)[clusters] * x[:, 0] + rng.normal(size=600)
    ours = regress(y, x[:, :2], x[:, 2:] * 1e9, weights, clusters)
    model = sm.WLS(y, sm.add_constant(x, prepend=False), weights)
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert ours.values == pytest.approx(theirs.params[:2])
    assert np.sqrt(np.diag(ours.robust)) == pytest.approx(theirs.bse[:2], rel=0.01)


@pytest.mark.parametrize("confounded", [False, True])
def test_effects_agree_with_doubleml(confounded):
    def log(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(3000, 3))
        action = rng.binomial(1, 1 / (1 + np.exp(-confounded * x[:, 0])))
        reward = 100 + x @ [1, 0.5, 0] + 0.5 * action + rng.normal(size=3000)
        return pd.DataFrame(x, columns=["a", "b", "c"]).assign(action=action, reward=reward)

    def oracle(frame):
        folds = [np.arange(3000) % 5 == k for k in range(5)]
        data = DoubleMLData(frame, "reward", "action")
        model = DoubleMLIRM(data, LinearRegression(), LogisticRegression())
        model.set_sample_splitting([(np.flatnonzero(~f), np.flatnonzero(f)) for f in folds]).fit()
        return model.coef[0], model.se[0]

    controller, (effect, error) = fit(log(0), control=0), oracle(log(0))
    gains = controller._model.calibration.mean_effects.gains
    assert gains[1] - gains[0] == pytest.approx(effect, abs=error)
    found, (effect, error) = controller.evaluate(log(1)), oracle(log(1))
    assert found.actions["1"].value - found.actions["0"].value == pytest.approx(effect, abs=error)
    width = (found.over_control.high - found.over_control.low) / (2 * 1.96 * error)
    assert 0.8 < width < (1.7 if confounded else 1.1)


def test_a_lottery_has_no_usual_action_and_everyone_gets_the_best_arm():
    table = fitted().decide_all(trial(1)[:200])
    assert (fitted().belief, set(table.action)) == ("response", {"visit"})
    assert table.usual_action.isna().all()
    decision = fitted().decide([0, 2])
    assert (decision.usual_action, decision.clear) == (None, True)
    assert covers(decision.advantage, 0.4 - 0.1)  # over the mixture
    assert "Practice was a lottery" in str(fitted().summary())


def test_a_named_control_is_what_decisions_are_compared_with(tmp_path):
    fitted("control").save(tmp_path / "model.abc")
    decision = Controller.load(tmp_path / "model.abc").decide([0, 2])
    assert (decision.action, decision.usual_action) == ("visit", "control")
    assert covers(decision.advantage, 0.4)


def test_each_single_action_is_valued_and_the_best_is_not_beaten():
    found = fitted("control").evaluate(trial(1))
    assert all(covers(found.actions[arm], 0.75 + effect) for arm, effect in EFFECTS.items())
    assert (found.control, found.best_action, found.verdict) == ("control", "visit", "better")
    assert covers(found.over_control, 0.4)
    assert found.over_best.value == 0
    assert "comes to giving everyone" in found.reason
    assert json.loads(json.dumps(found.to_dict()))["best_action"] == "visit"
    page = fitted("control").assess(trial(1), n_refits=0).to_html()
    assert all(
        text in page for text in ("letter", "best single action", "departs from the control")
    )


def test_cross_fitting_judges_by_the_whole_log():
    whole, half = fitted().evaluate(cross_fit=2), fitted().evaluate(trial(1)[:1500])
    assert whole.n_episodes == 3000
    assert covers(whole.gains["dr"], 0.3)
    widths = [found.gains["dr"].high - found.gains["dr"].low for found in (whole, half)]
    assert widths[0] < 0.8 * widths[1]


def test_without_an_effect_the_log_cannot_tell_and_a_control_stands():
    controllers = [fit(trial(seed, 600, 0.0), control="control") for seed in range(10)]
    assert sum(one.summary().effect for one in controllers) <= 1
    assert controllers[0].decide([0, 2]).action == "control"
    text = " ".join(str(controllers[0].summary()).split())
    assert "cannot tell" in text
    assert "95% interval" in text
    assert "no effect" not in text


def test_a_fixed_rule_is_named_with_the_variation_that_would_be_needed():
    log = trial(0).assign(action=lambda log: np.where(log["size"] > 2, "visit", "letter"))
    text = " ".join(str(fit(log, features=["sex", "size"]).summary()).split())
    assert "follows a fixed rule" in text
    assert "would have to depart from it at random" in text


def test_known_probabilities_undo_a_reason_for_acting_that_the_log_omits():
    def log(seed):
        rng = np.random.default_rng(seed)
        ill = rng.random(4000) < 0.5
        chance = np.where(ill, 0.8, 0.2)
        treated = rng.binomial(1, chance)
        columns = {"x": rng.normal(size=4000), "action": treated}
        columns["p"] = np.where(treated, chance, 1 - chance)
        return pd.DataFrame(columns | {"reward": rng.normal(0.5 * treated - 2 * ill)})

    controller = fit(log(0), probability="p")
    assert controller.decide([0.0]).action == 1
    assert covers(controller.evaluate(log(1)).gains["dr"], 0.25)


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
@pytest.mark.parametrize("name", DESIGNS)
def test_a_misleading_design_does_no_harm_and_its_gain_is_rightly_estimated(name):
    design, rng = DESIGNS[name], np.random.default_rng(100)
    controller = Controller.fit(Dataset.read(design.log(rng), **design.roles), BRIEF)
    fresh = design.log(rng)
    advice = controller.decide_all(fresh, every_step=True).query("step == 0").action
    truth = design.gain(fresh, advice.to_numpy(float))
    assert truth >= 0
    gain = controller.evaluate(fresh).gains["dr"]
    assert truth == pytest.approx(gain.value, abs=1.5 * (gain.high - gain.value))
    assert controller.summary().effect == (design.effect != 0)


def test_a_small_lasting_effect_is_found_where_only_the_first_action_is_a_lottery():
    rng, n = np.random.default_rng(0), 1500
    first = rng.choice(3, n, p=[0.36, 0.36, 0.28])
    arms = np.where(rng.random((n, 3)) < [0, 0.1, 0.1], rng.choice(3, (n, 3)), first[:, None])
    scores = rng.normal(size=(n, 1)) * 0.5 + 0.25 * (arms == 2) + rng.normal(size=(n, 3))
    log = pd.DataFrame({"episode": np.arange(n).repeat(3), "age": rng.normal(size=n).repeat(3)})
    log = log.assign(action=arms.ravel(), reward=scores.ravel(), done=np.tile([0, 0, 1], n))
    controller = Controller.fit(Dataset.read(log), BRIEF)
    assert np.mean([controller.decide([age]).action == 2 for age in np.linspace(-2, 2, 20)]) > 0.8

"""A user's module or function in place of our encoders, and the paper's preset."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import own_encoders
import pytest
import torch
import wards

from abc_control import Config, Controller, Dataset, InputError
from toy_logs import QUICK, TABLE, drift, histories, table_controller

MAKERS = {"module": own_encoders.module, "function": lambda: own_encoders.position_and_action}
SCRIPT = """
import json, sys, own_encoders, toy_logs
from abc_control import Controller
encoders = own_encoders.module(), own_encoders.position_and_action
controllers = [Controller.load(p, encoder=e) for p, e in zip(sys.argv[1:], encoders)]
print(json.dumps([[c.decide(*h).to_dict() for h in toy_logs.histories(6)] for c in controllers]))
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("own"), {}
    torch.manual_seed(0)  # for the weights that the module starts with
    for kind, make in MAKERS.items():
        controller = Controller.fit(drift(), replace(QUICK, encoder=make(), history=2))
        controller.save(folder / kind)
        found[kind] = controller, folder / kind
    return found


@pytest.mark.parametrize("kind", MAKERS)
def test_it_learns_to_push_towards_the_middle_and_can_be_edited(fitted, kind):
    controller = fitted[kind][0].without([0, 1])
    assert controller.decide([1.5, 0.5]).action < -0.5 < 0.5 < controller.decide([-1.5, 0.5]).action
    assert controller.evaluate(drift(seed=1)).verdict == "better"


def test_a_new_process_decides_identically(fitted):
    support, paths = Path(own_encoders.__file__).parent, [path for _, path in fitted.values()]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *paths], cwd=support, capture_output=True)
    assert done.returncode == 0, done.stderr
    expected = [[c.decide(*h).to_dict() for h in histories(6)] for c, _ in fitted.values()]
    assert json.loads(done.stdout) == json.loads(json.dumps(expected))


def test_a_copy_of_the_module_is_trained():
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(5, 4))
    before = module[1].weight.detach().clone()
    model = Controller.fit(drift(), replace(QUICK, encoder=module, n_updates=32))._model
    assert torch.equal(module[1].weight, before)
    assert not np.allclose(model.search.encoder.weights["module.1.weight"], before)


def test_a_function_sees_the_present_last_and_its_outputs_are_the_beliefs(fitted):
    log = drift(seed=1)
    beliefs = fitted["function"][0].beliefs(log)
    for found, given in zip(beliefs.T, (log.observations[:, 0], log.actions[:, 0]), strict=True):
        assert np.corrcoef(found, given)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("module", None, "encoder=that module"),
        ("module", torch.nn.Linear(2, 2), "not the module"),
        ("function", lambda windows: windows[:, -1, :2], "other beliefs"),
    ],
)
def test_another_encoder_is_refused_at_opening(fitted, kind, given, message):
    with pytest.raises(InputError, match=message):
        Controller.load(fitted[kind][1], encoder=given)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda windows: windows, "a row for each"),
        (lambda windows: windows[:, 0] * np.nan, "not finite"),
        (torch.nn.Linear(99, 2), r"windows of shape \(\d+, 1, 5\)"),
        (torch.nn.Flatten, "give an instance"),
    ],
)
def test_an_encoder_that_does_not_fit_is_told_the_shape(encoder, message):
    with pytest.raises(InputError, match=message):
        Controller.fit(drift(), replace(QUICK, encoder=encoder))


def test_beliefs_keep_the_order_of_the_table_and_are_those_of_the_cases():
    controller = Controller.fit(Dataset.read(wards.frame(), **wards.COLUMNS), TABLE)
    beliefs, cases = controller.beliefs(wards.frame()), controller._model.search.cases
    np.testing.assert_allclose(beliefs[cases.members], cases.beliefs[cases.owners], atol=1e-9)
    shuffled = wards.frame().sample(frac=1, random_state=0)
    np.testing.assert_allclose(controller.beliefs(shuffled), beliefs[shuffled.index])


@pytest.mark.parametrize("color", [None, "temperature", "site"])
def test_the_plot_shows_the_rows_the_cases_and_the_decision(color):
    decision = wards.decision()
    figure = decision.plot_beliefs(color, log=wards.frame())
    *rows, cases, _, chosen = (len(dots.get_offsets()) for dots in figure.axes[0].collections)
    assert (sum(rows), cases, chosen) == (len(wards.frame()), len(decision.cases), 1)


def test_the_papers_preset_takes_the_best_logged_return_among_the_closest_candidates():
    log = drift()
    controller = Controller.fit(log, Config.paper(n_updates=64))
    weights = controller._model.search.encoder.weights
    assert (controller.history, controller.beliefs(log).shape) == (8, (len(log), 12))
    assert not weights["skip.weight"].any()
    assert np.count_nonzero(weights["heads.weight"][:-12].any(axis=1)) == 1
    decision = controller.decide(*histories()[5])
    closest = sorted(decision.candidates, key=lambda one: (one.residual, one.spread))[:30]
    assert (len(decision.candidates), decision.usual_action) == (100, None)
    assert decision.score == decision.value == max(one.value for one in closest)
    row = decision.cases[0].rows[0]
    later = log.rewards[15 * row.episode + row.step : 15 * (row.episode + 1)]
    assert decision.cases[0].value == pytest.approx(later @ 0.99 ** np.arange(len(later)))


def test_a_quantile_leaves_two_actions_for_value_to_choose_between():
    episodes = [[(0.0, "near", 0.0)], [(0.1, "better", 1.0)], [(5.0, "far", 9.0)]] * 3
    controller = table_controller(
        episodes, replace(TABLE, usual_practice=False, residual_penalty=0)
    )
    assert controller.decide([0.0], quantile=0.01).action == "better"

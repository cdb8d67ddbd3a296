"""The adapters of other people's systems, against those systems' own code and tables."""

import runpy
import sys
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
import pytest
import tanks

from abc_control.experiments.baselines.fitted_q import FittedQ
from abc_control.experiments.noisy import problems, repeated
from abc_control.experiments.outside.glucose import Bodies
from abc_control.experiments.outside.heater import Heater
from abc_control.experiments.outside.insulin import Insulin
from abc_control.experiments.outside.vitals import Vitals
from abc_control.method.rollouts import Histories


@pytest.fixture
def simglucose(monkeypatch):
    """Its patient's module. The package as a whole imports an outdated Gym and setuptools."""
    folder = distribution("simglucose").locate_file("simglucose")
    files = SimpleNamespace(resource_filename=lambda _, name: str(folder / name))
    monkeypatch.syspath_prepend(str(folder))
    monkeypatch.setitem(sys.modules, "pkg_resources", files)
    return SimpleNamespace(**runpy.run_module("patient.t1dpatient"))


@pytest.mark.parametrize("name", ["adult#002", "adult#009"])
def test_glucose_follows_simglucoses_own_solver(simglucose, name):
    ours, theirs, rng = (
        Bodies([name]),
        simglucose.T1DPatient.withName(name),
        np.random.default_rng(0),
    )
    for step in range(20):
        carbs, rate = {1: 80.0, 2: 10.0, 12: 45.0}.get(step, 0.0), rng.exponential(0.08)
        ours.live(15, np.array([carbs]), np.array([rate]))
        for minute in range(15):
            theirs.step(simglucose.Action(CHO=carbs * (minute == 0), insulin=rate))
        assert ours.glucose[0] == pytest.approx(theirs.observation.Gsub, abs=0.01)


@pytest.mark.parametrize("kind", [Insulin, Heater, repeated.Messages, repeated.Clotting])
def test_the_reference_beats_the_log(kind):
    logged, reference = problems.simulated(kind, 20).ends()
    assert reference > logged
    np.testing.assert_array_equal(kind.log(2, 0).observations, kind.log(2, 0).observations)


def test_the_optimum_saves_most_of_those_whom_the_clinicians_lose(shared_data):
    log = Vitals.log(500, 0)
    assert 0.55 < np.sum(log.rewards == -1) / 500 < 0.72
    assert np.mean(problems.evaluated(Vitals, 500).play(Vitals.reference) == -1) < 0.05


def test_fitted_q_iteration_finds_a_delayed_effect():
    actor = FittedQ(tanks.log(), 2, 0.9, 3, 0)

    def rule(seen, taken, _):
        actions = np.pad(taken, [(0, 0), (0, 1)], constant_values=np.nan)[..., None]
        return actor(Histories(taken.shape[1], None, seen, actions, None, None))[:, 0]

    ours, logged = (tanks.play(one, seed=9)[2].mean() for one in (rule, tanks.habit))
    assert ours > 0.75 * logged

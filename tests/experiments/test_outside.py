"""The adapters of other people's systems, against those systems' own code and tables."""

import runpy
import sys
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
import pytest

from abc_control.experiments.baselines.fitted_q import FittedQ
from abc_control.experiments.baselines.linear_mpc import LinearMPC
from abc_control.experiments.noisy import problems, repeated
from abc_control.experiments.outside.glucose import Bodies
from abc_control.experiments.outside.heater import Heater
from abc_control.experiments.outside.insulin import Insulin
from abc_control.experiments.outside.vitals import Vitals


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


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        (repeated.Messages, lambda log: FittedQ(log, 1, 0.99, 3, 0)),
        (repeated.Clotting, lambda log: LinearMPC(log, 4, 0)),
    ],
)
def test_a_peer_closes_much_of_the_gap(kind, peer):
    task = problems.simulated(kind, 100)
    log, (low, high) = task.log(1000, 0.5), task.ends()
    assert task.score(peer(log), log.schema) - low > 0.4 * (high - low)

"""Rare labels share flags, and keep what is particular to each."""

import numpy as np
import pandas as pd
import pytest
import torch

from abc_control import Config, Controller, Dataset
from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.encoder.labels import label_flags
from abc_control.encoder.networks import Network
from abc_control.encoder.scaler import Scaler

N_SITES = 300
HELPED = np.random.default_rng(0).random(N_SITES) < 0.5


def frame(n, seed):
    """A treatment helps at a random half of the sites, and harms at the others."""
    rng = np.random.default_rng(seed)
    sites, treated = rng.integers(0, N_SITES, n), rng.integers(0, 2, n)
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "site": [f"s{site}" for site in sites],
            "ward": [f"w{ward}" for ward in rng.zipf(1.3, n) % 200],
            "action": treated,
            "reward": treated * (2 * HELPED[sites] - 1) + rng.normal(0, 0.3, n),
        }
    )


def log(n=6000):
    return Dataset.read(frame(n, 0), independent=True, features=["x", "site", "ward"])


def test_each_label_has_its_own_inputs_and_each_rare_one_its_own_number():
    data = log()
    scaler = Scaler.fit(data, label_flags(data, Config()))
    inputs = scaler.observations(data.observations)
    numbers = scaler.rare_labels(inputs)
    assert len(scaler.sources) < len(Scaler.fit(data).sources) / 2
    for feature, own in zip((1, 2), numbers.T, strict=True):
        codes, flags = data.observations[:, feature], inputs[:, scaler.sources == feature]
        assert len(np.unique(flags, axis=0)) == len(np.unique(codes))
        np.testing.assert_array_equal(own > 0, flags.sum(axis=1) == 2)
        assert len(set(zip(codes[own > 0], own[own > 0], strict=True))) == len(set(codes[own > 0]))
    assert np.unique(numbers).tolist() == list(range(scaler.rare[1] + 1))


@pytest.mark.parametrize("belief", ["response", "dynamics"])
def test_a_rare_sites_own_response_is_learned_and_saved(belief, tmp_path):
    unasked = {"distance_weight": 0} if belief == "dynamics" else {}  # it cites sites that do alike
    Controller.fit(log(), Config(belief=belief, n_updates=1500, **unasked)).save(tmp_path / "m.abc")
    fresh = frame(500, 1)
    actions = Controller.load(tmp_path / "m.abc").decide_all(fresh)["action"]
    assert np.mean(actions == HELPED[fresh["site"].str[1:].astype(int)]) > 0.85


def test_the_kernel_looks_up_what_torch_does():
    data = log(2000)
    encoder = Controller.fit(data, Config(belief="dynamics", n_updates=30))._model.search.encoder
    windows = encoder.windows(data.observations, data.actions, data.steps).logged(np.arange(200))
    sizes = *windows.shape[1:], 12, len(encoder.weights["centre"])
    network = Network("mlp", *sizes, rare=encoder.scaler.rare).double()
    network.load_state_dict({k: torch.tensor(encoder.weights[k]) for k in network.state_dict()})
    assert encoder.weights["rare.weight"].any()
    expected = network(torch.tensor(windows)).detach().numpy()
    np.testing.assert_allclose(encoder.outputs(windows), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("n_states", "delay", "history"), [(50, 0, 1), (200, 0, 1), (12, 1, 4)], ids=str
)
def test_states_that_are_labels_get_a_window_only_if_actions_act_late(n_states, delay, history):
    rng, rows = np.random.default_rng(1), []
    moves = rng.integers(n_states, size=(n_states, 3)) * (rng.random((n_states, 3)) > 0.3)
    paid = rng.random((n_states, 3)) > 0.8
    for episode in range(200):
        state, actions = rng.integers(n_states), rng.integers(3, size=30)
        for step, action in enumerate(actions):
            rows.append((episode, f"s{state}", "abc"[action], float(paid[state, action])))
            state = moves[state, actions[step - delay]]
    data = Dataset.read(pd.DataFrame(rows, columns=["episode", "state", "action", "reward"]))
    assert fit_encoder(data, data.episodes < 40, Config(n_updates=1000), False).history == history

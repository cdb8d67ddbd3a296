from dataclasses import replace

import numpy as np
import pytest
import torch

from abc_control import Config, Controller, Dataset, InputError
from abc_control.beliefs.dynamics import training
from abc_control.beliefs.dynamics.relevance import tracked_features
from abc_control.encoder.networks import Network
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Windows
from toy_logs import QUICK, drift, drift_arrays, histories


def windows_of(data, history, raw=False):
    return Windows(Scaler.fit(data), history, raw, data.observations, data.actions, data.steps)


@pytest.mark.parametrize("raw", [False, True])
def test_a_window_holds_only_the_past_of_its_own_episode(raw):
    data = drift(n_episodes=4)
    windows = windows_of(data, 4, raw)
    for row in (15, 16, 17, 22):
        own = slice(15, row + 1)
        actions = data.actions[own].copy()
        actions[-1] = 1e6  # the action being decided
        alone = Windows(windows.scaler, 4, raw, data.observations[own], actions, data.steps[own])
        expected = alone.at(np.array([row - 15]))
        np.testing.assert_allclose(windows.at(np.array([row])), expected, atol=1e-12)
        assert expected[0, :, -1].tolist() == [lag > row - 15 for lag in range(4)]


@pytest.mark.parametrize("seed", range(4))
def test_a_window_is_strange_exactly_if_something_in_it_can_be_named(seed):
    rng, log = np.random.default_rng(seed), drift_arrays(discrete=True)
    log["observations"][::9, : seed % 3] = np.nan
    data = Dataset.from_arrays(**log)
    scaler, seen, taken = Scaler.fit(data), data.observations.copy(), data.actions.copy()
    seen[rng.random(seen.shape) < 0.1], seen[rng.random(seen.shape) < 0.02] = np.nan, 1e308
    taken[rng.random(len(taken)) < 0.03] = -1
    windows, strange, *_ = Windows(scaler, 3, False, seen, taken, data.steps).read(np.arange(900))
    firsts = np.arange(900) - np.minimum(data.steps, 2)
    named = [scaler.unfamiliar(seen[a : b + 1], taken[a:b]) for b, a in enumerate(firsts)]
    assert strange.tolist() == list(map(bool, named))
    assert np.isfinite(windows).all()


@pytest.mark.parametrize("history", [1, 2, 4])
def test_advancing_a_window_gives_the_next_logged_one(history):
    data = drift(n_episodes=4)
    windows, rows = windows_of(data, history), np.flatnonzero(~data.last)
    np.testing.assert_allclose(windows.after(rows, windows.inputs[rows + 1]), windows.at(rows + 1))


@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_the_numpy_encoder_computes_what_torch_does(kind):
    data = drift(n_episodes=80)
    config = Config(encoder=kind, history=3, n_updates=30, belief_dim=5)
    encoder = Controller.fit(data, config)._model.search.encoder
    windows = encoder.windows(data.observations, data.actions, data.steps).logged(np.arange(1200))
    network = Network(kind, 3, windows.shape[2], 5, len(encoder.weights["centre"])).double()
    network.load_state_dict({k: torch.tensor(encoder.weights[k]) for k in network.state_dict()})
    expected = network(torch.tensor(windows)).detach().numpy()
    np.testing.assert_allclose(encoder.outputs(windows), expected, atol=1e-10)
    assert encoder.beliefs(windows).var(axis=0).sum() == pytest.approx(1, rel=0.2)


def test_a_linear_map_of_the_beliefs_that_the_heads_undo_changes_no_decision(monkeypatch):
    plain, train = Controller.fit(drift(), QUICK), training.train
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(12, 12)) * np.logspace(-2, 2, 12)

    def train_and_distort(*arguments):
        weights = train(*arguments)
        for name in ("last.weight", "last.bias", "skip.weight", "skip.bias"):
            weights[name] = matrix @ weights[name]
        weights["heads.weight"] = weights["heads.weight"] @ np.linalg.inv(matrix)
        return weights

    monkeypatch.setattr(training, "train", train_and_distort)
    distorted = Controller.fit(drift(), QUICK)
    assert not np.allclose(
        *(c._model.search.encoder.weights["last.bias"] for c in (plain, distorted))
    )
    for history in histories():
        before, after = plain.decide(*history), distorted.decide(*history)
        assert after.action == before.action
        assert after.value == pytest.approx(before.value, rel=1e-5)
        assert after.residual == pytest.approx(before.residual, abs=1e-7)


@pytest.mark.parametrize("encoder", ["mlp", "identity"])
@pytest.mark.parametrize(("hidden_sign", "expected"), [(False, 1), (True, 4)])
def test_history_is_kept_only_when_it_is_needed(encoder, hidden_sign, expected):
    log = drift_arrays(n_episodes=200)
    if hidden_sign:
        log["actions"] *= np.repeat(np.random.default_rng(0).choice([-1, 1], 200), 15)
    config = Config(encoder=encoder, n_updates=500)
    assert Controller.fit(Dataset.from_arrays(**log), config).history == expected


def test_training_stops_early_on_noise_and_keeps_its_best_parameters(monkeypatch, capsys):
    rng, runs, networks, loss = np.random.default_rng(0), [], set(), training._Run.loss
    monkeypatch.setattr(
        training._Run, "loss", lambda run, batch: networks.add(run.network) or loss(run, batch)
    )

    def record(stage, step, loss, held_out):
        [network] = networks
        runs.append((held_out, network.heads.bias.detach().clone()))

    monkeypatch.setattr("abc_control.encoder.descent.report_loss", record)
    noise = Dataset.from_arrays(
        rng.normal(size=(300, 10)), rng.random(300), timeouts=np.arange(300) % 10 == 9
    )
    controller = Controller.fit(noise, Config(history=1), progress=True)
    assert len(runs) < 60
    assert "stopped early" in capsys.readouterr().err
    best = min(runs, key=lambda run: run[0])[1]
    assert not torch.equal(best, runs[-1][1])
    np.testing.assert_array_equal(controller._model.search.encoder.weights["heads.bias"], best)


def test_held_out_episodes_are_whole_and_never_trained_on(monkeypatch):
    seen, batches = set(), training._Run.batches
    monkeypatch.setattr(
        training._Run,
        "batches",
        lambda run, rows, *rest: seen.update(rows) or batches(run, rows, *rest),
    )
    data = drift()
    held_out = Controller.fit(data, QUICK)._model.held_out
    assert seen == set(np.flatnonzero(~held_out))
    assert sorted(np.bincount(data.episodes, held_out)) == [0] * 51 + [15] * 9


def test_fitting_leaves_torch_as_it_was_and_depends_only_on_its_seed():
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    config = replace(QUICK, n_updates=20)
    first = Controller.fit(drift(), config)._model.values
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == n_threads
    torch.rand(3)
    with torch.no_grad():
        np.testing.assert_array_equal(Controller.fit(drift(), config)._model.values, first)
    assert not np.allclose(Controller.fit(drift(), replace(config, seed=1))._model.values, first)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"),
    [(True, False, "cuda"), (False, True, "mps"), (False, False, "cpu")],
)
def test_a_gpu_is_chosen_when_there_is_one(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert training.choose_device("auto").type == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_training_on_a_gpu_gives_a_working_controller(kind):
    controller = Controller.fit(drift(), replace(QUICK, encoder=kind, device="cuda"))
    assert controller.decide([1.5, 0.5]).action < 0


def test_an_unusable_device_is_named():
    with pytest.raises(InputError, match="'abacus'"):
        Controller.fit(drift(), replace(QUICK, device="abacus"))


def test_screening_keeps_what_bears_on_reward_and_what_drives_that():
    """The reward reads a position, which a speed drives. The rest drift, predictably."""
    rng, n, length = np.random.default_rng(0), 200, 20
    seen, actions = np.empty((n, length, 16)), rng.uniform(-1, 1, (n, length))
    state = rng.standard_normal((n, 16))
    for step in range(length):
        seen[:, step] = state
        state = 0.95 * state + 0.3 * rng.standard_normal((n, 16))
        state[:, 0] = 0.5 * seen[:, step, 0] + seen[:, step, 1]
        state[:, 1] = 0.5 * seen[:, step, 1] + actions[:, step]
    data = Dataset.from_arrays(
        seen.reshape(-1, 16), actions.ravel(), seen[..., 0].ravel(),
        timeouts=np.arange(n * length) % length == length - 1,
    )  # fmt: skip
    rows = np.split(np.arange(n * length), [3000])
    tracked = tracked_features(data, Scaler.fit(data), *rows, Config(n_updates=2400), False)
    assert tracked[:2].all()
    assert tracked[2:].mean() < 0.4  # on so small a log, it errs towards keeping a feature


@pytest.mark.parametrize(("staying", "expected"), [(0.95, 4), (0.5, 1)])
def test_imitation_sees_the_last_action_if_treatments_carry_on(staying, expected):
    rng = np.random.default_rng(0)
    treated = np.cumsum(rng.random(600) > staying) % 2
    data = Dataset.from_arrays(rng.random((600, 3)), treated, timeouts=np.arange(600) % 10 == 9)
    config = Config(n_updates=50, held_out=0.02)  # one episode, which settles nothing
    assert Controller.fit(data, config).history == expected

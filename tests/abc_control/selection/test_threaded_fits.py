"""A fit on several threads equals one on a single thread."""

import copy

import numpy as np
import pytest
import tanks
import torch

from abc_control import Config, Controller
from abc_control.encoder.descent import Adam
from abc_control.experiments.noisy.single import Choice
from toy_logs import drift


@pytest.mark.parametrize("belief", ["dynamics", "planned", "response"])
def test_threads_change_neither_the_model_nor_its_reports(monkeypatch, belief):
    logs = {"dynamics": drift(), "planned": tanks.log(n=60), "response": Choice.log(1000, 0)}
    data, found = logs[belief], []
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    for n_threads in (1, 2):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", n_threads)
        events = []
        controller = Controller.fit(data, Config(n_updates=400), progress=events.append)
        found.append((controller.belief, controller.fingerprint, events))
    assert found[0] == found[1]
    assert found[0][0] == belief
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_the_optimiser_takes_torchs_steps_and_skips_what_has_no_gradient():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.GRU(3, 4), torch.nn.Linear(4, 2), torch.nn.Linear(1, 1)])
    theirs, inputs = copy.deepcopy(ours), torch.randn(5, 3)
    adam, reference = Adam(ours), torch.optim.Adam(theirs.parameters(), 0.1)
    for _ in range(4):
        losses = [network[1](network[0](inputs)[0]).square().sum() for network in (ours, theirs)]
        adam.step(losses[0], 0.1)
        reference.zero_grad(), losses[1].backward(), reference.step()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.detach(), other.detach(), atol=1e-4)

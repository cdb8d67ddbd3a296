from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from abc_control import Controller, Dataset
from abc_control.method.deciding import weigh_another
from toy_logs import TABLE

CAUTIOUS = replace(TABLE, evidence_penalty=2, epsilon=np.inf)
PLACES = np.linspace(-0.9, 0.9, 40)


def doses(n_rows=3000, width=1):
    """One-step episodes. Most doses are near 0, which is best; the outcomes are mostly chance."""
    rng = np.random.default_rng(0)
    x, given = rng.uniform(-1, 1, n_rows), rng.normal(0, 0.1, (n_rows, width))
    given[::10] = rng.uniform(-1, 1, given[::10].shape)
    rewards = rng.normal(size=n_rows) - np.abs(given).sum(axis=1)
    return Dataset.from_arrays(x, given * [1, 50][:width], rewards, terminals=np.ones(n_rows))


@pytest.mark.parametrize(
    ("n_rows", "width", "settings"),
    [
        (500, 1, {}),
        (500, 2, {"action_width": 0.2, "n_candidates": 5}),
        (500, 2, {"n_candidates": 40}),
        (500, 1, {"candidates": "uniform"}),
        (30, 1, {}),
    ],
)
def test_the_evidence_penalty_falls_with_the_root_of_the_like_precedents(n_rows, width, settings):
    log, config = doses(n_rows, width), replace(CAUTIOUS, **settings)
    controller = Controller.fit(log, config)
    taken = log.actions[np.abs(log.observations[:, 0] - 0.3).argsort()[:64]]
    scale = config.action_width * log.actions.std(axis=0)
    for forbidden in (None, lambda dose: np.ravel(dose)[0] < 0):
        decision = controller.decide([0.3], forbidden=forbidden)
        candidates = [*decision.candidates, weigh_another(decision, np.full(width, 0.05))]
        actions = np.array([np.ravel(candidate.action) for candidate in candidates])
        squares = cdist(actions / scale, taken / scale, "sqeuclidean") / width
        counts = np.exp(-squares / 2).sum(axis=1).clip(min=1)
        expected = controller._model.evidence_cost / np.sqrt(counts)
        assert [c.evidence_penalty for c in candidates] == pytest.approx(expected)


def test_a_rare_dose_that_was_lucky_seldom_wins():
    def rare_share(action_width):
        controller = Controller.fit(doses(), replace(CAUTIOUS, action_width=action_width))
        return np.mean([abs(controller.decide([x]).action) > 0.3 for x in PLACES])

    assert rare_share(0.5) <= 0.5 * rare_share(0) > 0

"""The response networks alone, as a black box: no cohorts, no threshold and no usual practice."""

import numpy as np

from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.common.constants import PLAUSIBLE
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats


def networks_alone(model: Model) -> Actor:
    """Of the same plausible candidates, the best advantage less the members' disagreement."""
    assert isinstance(model, CohortModel)
    encoder = model.encoder

    def act(histories: Histories) -> Floats:
        windows = encoder.latest(histories.observations, histories.actions, histories.step)
        practice = encoder.practice(windows)
        owners, actions = practice.candidates(model.search.n_candidates)
        members = encoder.advantages(windows, owners, actions)
        plausible = practice.likelihoods(owners, actions) >= PLAUSIBLE
        scores = np.where(plausible, members.mean(axis=0) - members.std(axis=0), -np.inf)
        return actions[np.lexsort((-scores, owners))[:: len(owners) // len(windows)]]

    return act

"""Let a model act in episodes that are under way."""

import numpy as np

from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats


def batch_of(model: Model, histories: Histories, offered: Floats | None = None) -> Batch:
    """Weigh the next decisions of running episodes, which are taken to be new to the corpus."""
    recent = histories.observations, histories.actions, histories.step
    skip = np.zeros((len(histories.observations), 2), np.int64)
    feasible = model.search.feasible_of(*recent, offered)
    batch = Batch(model, model.search.encoder.read(*recent), skip, feasible)
    batch.proposal.refuse_if_stuck(None, histories.step)
    return batch


def actor_of(model: Model, epsilon: float | None = None, quantile: float | None = None) -> Actor:
    return lambda histories: batch_of(model, histories).choose(epsilon, quantile).actions

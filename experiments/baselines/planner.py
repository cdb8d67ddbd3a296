"""The planned belief's planner alone, as a black box: no cohorts, no threshold and no margin."""

from abc_control.beliefs.planned.encoder import PlannedPractice
from abc_control.beliefs.planned.model import PlannedModel
from abc_control.experiments.baselines.advantage import networks_alone
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats


def planner_alone(model: Model) -> Actor:
    assert isinstance(model, PlannedModel)
    if model.search.data.schema.action.discrete:
        return networks_alone(model)  # its advantage network is the planner's actor

    def act(histories: Histories) -> Floats:
        windows = model.encoder.latest(histories.observations, histories.actions, histories.step)
        practice = model.encoder.practice(windows)
        assert isinstance(practice, PlannedPractice)
        return practice.planned

    return act

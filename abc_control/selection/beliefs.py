"""Choose the belief: fit the contestants, and keep one."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.beliefs.dynamics.model import DynamicsModel, fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.beliefs.planned.model import PlannedModel
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.progress import Progress
from abc_control.config import Config, dynamics_options
from abc_control.corpus.dataset import Dataset
from abc_control.method import splits
from abc_control.method.contest import Contest
from abc_control.method.model import Model
from abc_control.selection import one_step
from abc_control.selection.harms.pricing import Pricing
from abc_control.solvers.arrays import Bools
from abc_control.solvers.jobs import Job
from abc_control.world.suitability import why_no_judge

if TYPE_CHECKING:
    from distributed import Client

_BELIEFS: dict[str, type[Model]] = {
    kind.belief: kind for kind in (DynamicsModel, PlannedModel, ResponseModel)
}


def select(data: Dataset, config: Config, progress: Progress, client: Client | None) -> Model:
    """The named belief, or else the controller that does best in a world model."""
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    given = data, held_out, config, progress, client
    if data.schema.harms:
        return Pricing(data, held_out, config, progress).within(config.harm_limits or {})
    if config.belief != "auto":
        return _BELIEFS[config.belief].fit(*given)
    if data.rewards is None or dynamics_options(config):
        return DynamicsModel.fit(*given)
    contest = Contest(unjudged=why_no_judge(data))
    if not contest.unjudged:
        kept, contest = _refereed(*given)
        if kept is not None:
            return replace(kept, contest=contest)
    return replace(one_step.better_belief(*given), contest=contest)


def _refereed(
    data: Dataset, held_out: Bools, config: Config, progress: Progress, client: Client | None
) -> tuple[Model | None, Contest]:
    """Fit the planned and the dynamics belief, and keep one; or none, if the model proves unfit."""
    from abc_control.selection.referee import MISSED, NO_LUCK, Referee  # it imports torch

    with Job(partial(PlannedModel.fit, data, held_out, config, progress)) as planning:
        referee = Referee(data, config, progress)
        if predictable := referee.replay.lacks_luck():
            planning.give_up()
        rows = EncodedRows(data, fit_encoder(data, held_out, config, progress), config)
        dynamics = fit_corpus(rows, held_out, progress, client, predictable)
        if predictable:
            return dynamics, Contest(unjudged=NO_LUCK)
        planned = planning.result()
    # Single rows cannot be weighed, so they would stand for the sample and not for its population.
    contest = referee.judge(planned) if data.weighted else referee.judge(planned, dynamics)
    if contest.unjudged:
        return None, contest
    if _misses_an_effect(planned):
        response = ResponseModel.fit(data, held_out, config, progress)
        if not response.sees_no_effect:
            return response, Contest(unjudged=MISSED)
    return (dynamics if contest.winner == dynamics.belief else planned), contest


def _misses_an_effect(planned: Model) -> bool:
    """A world model can shrink a small effect to nothing, which a plain regression still finds."""
    effects = planned.calibration.mean_effects
    discrete = planned.search.data.schema.action.discrete
    return discrete and planned.sees_no_effect and effects is not None and effects.sure

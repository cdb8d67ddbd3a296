"""Fit a controller to the reward less the harms at some prices, with each row's harms apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from abc_control.beliefs.planned.model import PlannedModel
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method.contest import Contest
from abc_control.method.harms import amounts_of, priced
from abc_control.method.model import Model
from abc_control.selection.harms.judges import InWorld, Judge, OnLog
from abc_control.solvers.arrays import Bools
from abc_control.world.suitability import why_no_judge

_UNSEEN_HARM = "the model does not reproduce how often the log had each harm"


class Contestants(NamedTuple):
    """A belief, and what judges it.

    Attributes:
        fit: Takes the prices.
        contest: Says how they are tried. It has no entries yet.
    """

    fit: Callable[[tuple[float, ...]], Model]
    judge: Judge
    contest: Contest


def contestants_of(
    data: Dataset, held_out: Bools, config: Config, progress: Progress
) -> Contestants:
    """The planned belief if a world model can judge it, and else the response belief."""
    why = "the response belief was named" if config.belief == "response" else why_no_judge(data)
    if why is None:
        found = _planned(data, held_out, config, progress)
        if not (why := found.contest.unjudged):
            return found
    return _by_response(data, held_out, config, progress)._replace(contest=Contest(unjudged=why))


def _planned(data: Dataset, held_out: Bools, config: Config, progress: Progress) -> Contestants:
    from abc_control.selection.referee import Referee  # these import torch
    from abc_control.solvers.jobs import Job
    from abc_control.world.model import TEACHER, World

    with Job(lambda: Referee(data, config, progress)) as refereeing:
        world = World.fit(data, config, TEACHER, progress)
        referee = refereeing.result()

    @cache
    def fit(prices: tuple[float, ...]) -> Model:
        given = data, held_out, np.ones(data.n_episodes), None, config, progress
        return PlannedModel.learned(*given, world=world.priced(np.array(prices)))

    first = fit((0.0,) * len(data.schema.harms))
    contest = replace(referee.judge(first), entries=(), winner=None)
    if not referee.replay.reproduces_harms():
        contest = Contest(unjudged=_UNSEEN_HARM)
    return Contestants(fit, InWorld(referee, first), contest)


def _by_response(data: Dataset, held_out: Bools, config: Config, progress: Progress) -> Contestants:
    def model_of(log: Dataset) -> Model:
        return ResponseModel.fit(log, held_out, config, progress)

    first = model_of(data)
    avoiding = [model_of(replace(data, rewards=-amounts)) for amounts in amounts_of(data).T]
    harms = -np.array([(one.values, one.expected) for one in avoiding]).transpose(2, 1, 0)
    expected = {k: array for k, array in first.search.encoder.weights.items() if "expected." in k}

    @cache
    def fit(prices: tuple[float, ...]) -> Model:
        """Its advantages are net of the harms, but its values are those of the reward alone."""
        net = model_of(priced(data, np.array(prices))) if any(prices) else first
        assert net.values is not None
        encoder = replace(net.search.encoder, weights=net.search.encoder.weights | expected)
        means = first.calibration.mean_effects
        if first.lottery and net.lottery:
            means = replace(first.lottery, standing=net.lottery.standing)
        return replace(
            net.having(mean_effects=means),
            search=replace(net.search, data=data, encoder=encoder),
            values=net.values + harms[:, 0] @ prices,
            expected=first.expected,
            harm_values=np.ascontiguousarray(harms),
        )

    return Contestants(fit, OnLog(data, first, [one.search.encoder for one in avoiding]), Contest())

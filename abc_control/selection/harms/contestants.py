"""Fit a controller to the reward less the harms at some prices, with each row's harms apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abc_control.beliefs.dynamics.encoding import fit_encoder
from abc_control.beliefs.dynamics.model import fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.beliefs.dynamics.valuing import with_values
from abc_control.beliefs.planned.model import PlannedModel
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.progress import Progress
from abc_control.config import Config, dynamics_options
from abc_control.corpus.dataset import Dataset
from abc_control.method.contest import Contest
from abc_control.method.harms import HarmLimit, amounts_of, priced
from abc_control.method.model import Model
from abc_control.selection.harms.judges import InWorld, Judge, OnLog
from abc_control.solvers.arrays import Bools
from abc_control.world.suitability import RECURRING, why_no_judge

if TYPE_CHECKING:
    from abc_control.selection.referee import Referee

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
    """The belief that suits the log, as in a fit without harms."""
    given = data, held_out, config, progress
    by_rows = config.belief == "dynamics" or bool(dynamics_options(config))
    why = "the response belief was named" if config.belief == "response" else why_no_judge(data)
    if why is None:
        from abc_control.selection.referee import Referee  # it imports torch

        referee = Referee(data, config, progress)
        if not referee.replay.reproduces_harms():
            why = _UNSEEN_HARM
        if by_rows or (config.belief == "auto" and referee.replay.lacks_luck()):
            return _by_dynamics(*given, referee, why)
        if why is None and not (why := (found := _planned(*given, referee)).contest.unjudged):
            return found
    if by_rows or (why == RECURRING and config.belief == "auto"):
        return _by_dynamics(*given, None, why)
    return _by_response(*given)._replace(contest=Contest(unjudged=why))


def _by_dynamics(
    data: Dataset,
    held_out: Bools,
    config: Config,
    progress: Progress,
    referee: Referee | None,
    unjudged: str | None,
) -> Contestants:
    predictable = referee is not None and referee.replay.lacks_luck()
    encoder = fit_encoder(data, held_out, config, progress)
    first = fit_corpus(EncodedRows(data, encoder, config), held_out, progress, None, predictable)

    @cache
    def fit(prices: tuple[float, ...]) -> Model:
        if not any(prices):
            return first
        harms = tuple(HarmLimit("", 0.0, 0.0, price) for price in prices)
        return with_values(first.having(harms=harms), progress)

    if referee is not None:
        unjudged = unjudged or referee.judge(first).unjudged
    if referee is None or unjudged:
        encoders = [encoder] * len(data.schema.harms)
        return Contestants(fit, OnLog(data, first, encoders), Contest(unjudged=unjudged))
    return Contestants(fit, InWorld(referee), Contest())


def _planned(
    data: Dataset, held_out: Bools, config: Config, progress: Progress, referee: Referee
) -> Contestants:
    from abc_control.world.model import TEACHER, World  # it imports torch

    world = World.fit(data, config, TEACHER, progress)

    @cache
    def fit(prices: tuple[float, ...]) -> Model:
        given = data, held_out, np.ones(data.n_episodes), None, config, progress
        return PlannedModel.learned(*given, world=world.priced(np.array(prices)))

    first = fit((0.0,) * len(data.schema.harms))
    contest = replace(referee.judge(first), entries=(), winner=None)
    return Contestants(fit, InWorld(referee), contest)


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

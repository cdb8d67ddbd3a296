"""Try each controller in a world model that taught none of them, and keep the best."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from abc_control.common.progress import Progress, progress_bar
from abc_control.config import USUAL, Config
from abc_control.corpus.dataset import Dataset
from abc_control.method import splits
from abc_control.method.contest import LOG, Contest, Entry
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error
from abc_control.world.model import JUDGE, World
from abc_control.world.replay import Replay
from abc_control.world.trials import Trials, affordable, decisions_of, usual_practice_of

NO_LUCK = "the system has so little noise that a model's errors would pass for luck"
UNREPRODUCED = "no controller, usual practice included, earns in the model what the log earned"
MISSED = "the model misses a mean effect that the logged rewards show"
_HORIZON = 100  # steps; a longer episode is tried in stretches
_LEAST_RUNS = 30
_DIGITS = 3


class Referee:
    """Each run is replayed by the member that never saw it, and may not cite its own episode."""

    def __init__(self, log: Dataset, config: Config, progress: Progress) -> None:
        world = World.fit(log, config, JUDGE, progress)
        self.replay = Replay(world, world.data, world.folds)
        self._log, self._discount, self._progress = log, config.discount, progress

    def judge(self, planned: Model, *others: Model) -> Contest:
        """The first also gives usual practice, and its test of effect is that of world models."""
        contestants = planned, *others
        trials = self._trials(max(model.search.look_back for model in contestants))
        world = self.replay.world
        own = splits.own_rows(self._log, world.rows)
        assert world.data.rewards is not None
        usual, returns = trials.returns(usual_practice_of(planned)), []
        with progress_bar("trying controllers", len(contestants), self._progress) as bar:
            for model in contestants:
                returns.append(trials.returns(decisions_of(_on_trial(model), own.__getitem__)))
                bar.update()
        logged = trials.logged(world.unit * world.data.rewards)
        entry = partial(
            _entry,
            world.data.clusters_of(trials.firsts)
            if world.data.clusters is not None
            else np.arange(len(usual)),
        )
        if all(entry(LOG, logged - found).sure for found in (usual, *returns)):
            return Contest(unjudged=UNREPRODUCED)
        usual = logged if planned.lottery else usual  # a lottery's mode is only its luck
        entries = [
            entry(model.belief, found - usual, not (model.sees_no_effect or planned.sees_no_effect))
            for model, found in zip(contestants, returns, strict=True)
        ]
        gains = dict(zip(entries, returns, strict=True))
        kept = None
        # On noisy logs the first is the likelier to be good, so luck must not unseat it.
        for one in entries:
            passes = (one.sure and one.borne_out) or not planned.wary
            if passes and (kept is None or entry(one.name, gains[one] - gains[kept]).sure):
                kept = one
        entries.sort(key=lambda entry: -entry.gain)
        winner = kept.name if kept else None
        return Contest((*entries, entry(LOG, logged - usual)), len(usual), trials.horizon, winner)

    def _trials(self, look_back: int) -> Trials:
        data = self.replay.log
        horizon = min(_HORIZON, len(data) // _LEAST_RUNS)
        firsts = np.flatnonzero((data.steps % horizon == 0) & data.acted)
        lengths = np.minimum(data.starts[data.episodes[firsts] + 1] - firsts, horizon)
        self.replay.look_back, some = look_back, affordable(lengths)
        return Trials(self.replay, firsts[some], lengths[some], self._discount)


def _on_trial(model: Model) -> Model:
    """Free to depart, and without the user's own function, which may keep track of real steps."""
    search = model.search
    if callable(search.config.fallback):
        search = replace(search, config=replace(search.config, fallback=USUAL))
    return replace(model, search=search, calibration=replace(model.calibration, effect=None))


def _entry(clusters: Ints, name: str, gains: Floats, borne_out: bool = True) -> Entry:
    """Rounded, or a stored mean could give back an episode that is later dropped."""
    figures = gains.mean(), float(standard_error(gains, clusters))
    gain, error = (float(f"{figure:.{_DIGITS}g}") for figure in figures)
    return Entry(name, gain, error, borne_out)

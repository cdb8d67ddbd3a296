"""Try each controller in a world model that taught none of them, and keep the best."""

from __future__ import annotations

from functools import partial

import numpy as np

from abc_control.common.progress import Progress, progress_bar
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.method import splits
from abc_control.method.contest import LOG, Contest, Entry
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.world.model import JUDGE, World
from abc_control.world.replay import Replay
from abc_control.world.trials import Runs, Trials, affordable, decisions_of, usual_practice_of

NO_LUCK = "the system has so little noise that a model's errors would pass for luck"
UNREPRODUCED = "no controller, usual practice included, earns in the model what the log earned"
MISSED = "the model misses a mean effect that the logged rewards show"
_HORIZON = 100  # steps; a longer episode is tried in stretches
_LEAST_RUNS = 30


class Referee:
    """Each run is replayed by the member that never saw it, and may not cite its own episode.

    Attributes:
        trials, baseline: After ``judge``: its runs, and usual practice's return in each.
    """

    def __init__(self, log: Dataset, config: Config, progress: Progress) -> None:
        world = World.fit(log, config, JUDGE, progress)
        self.replay = Replay(world, world.data, world.folds)
        self._log, self._discount, self._progress = log, config.discount, progress

    def judge(self, planned: Model, *others: Model) -> Contest:
        """The first also gives usual practice, and its test of effect is that of world models."""
        contestants = planned, *others
        self.trials = trials = self._drawn(max(model.search.look_back for model in contestants))
        usual, returns = trials.run(usual_practice_of(planned)).returns, []
        with progress_bar("trying controllers", len(contestants), self._progress) as bar:
            for model in contestants:
                returns.append(self.run(model.on_trial()).returns)
                bar.update()
        logged, entry = self.logged, partial(Entry.of, clusters=self.clusters)
        self.baseline = logged if planned.lottery else usual  # a lottery's mode is only its luck
        if all(entry(LOG, logged - found).sure for found in (usual, *returns)):
            return Contest(unjudged=UNREPRODUCED)
        usual = self.baseline
        entries = [
            entry(
                model.belief,
                found - usual,
                borne_out=not (model.sees_no_effect or planned.sees_no_effect),
            )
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

    def run(self, model: Model) -> Runs:
        own = splits.own_rows(self._log, self.replay.world.rows)
        return self.trials.run(decisions_of(model, own.__getitem__))

    @property
    def logged(self) -> Floats:
        world = self.replay.world
        assert world.data.rewards is not None
        return self.trials.logged(world.unit * world.data.rewards)

    @property
    def clusters(self) -> Ints:
        known, firsts = self.replay.log.clusters, self.trials.firsts
        return np.arange(len(firsts)) if known is None else known[firsts]

    def _drawn(self, look_back: int) -> Trials:
        data = self.replay.log
        horizon = min(_HORIZON, len(data) // _LEAST_RUNS)
        firsts = np.flatnonzero((data.steps % horizon == 0) & data.acted)
        lengths = np.minimum(data.starts[data.episodes[firsts] + 1] - firsts, horizon)
        self.replay.look_back, some = look_back, affordable(lengths)
        return Trials(self.replay, firsts[some], lengths[some], self._discount)

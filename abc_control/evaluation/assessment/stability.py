"""Fit again on bootstrap samples of the episodes, and see which advice stays."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from abc_control.common.messages import held_warnings
from abc_control.common.progress import progress_bar
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.editing.edits import refitted
from abc_control.editing.weights import weights_of
from abc_control.evaluation.assessment.results import Stability
from abc_control.evaluation.judged import Judged
from abc_control.method.batch import Advice
from abc_control.method.log_batches import advise_in
from abc_control.method.model import Model
from abc_control.method.splits import sample_of, units_of
from abc_control.solvers.arrays import Floats

_MOST_STEPS = 2000


def stability_of(judged: Judged, advice: Advice, n_refits: int) -> Stability:
    model, steps, terms = judged.model, judged.steps, judged.terms
    corpus, at = model.search.data, sample_of(steps.acted, _MOST_STEPS, terms.seed)
    space, ours, usual = corpus.schema.action, advice.actions[at], advice.usual[at]
    departs = ~space.agree(corpus.actions, ours, usual)
    moves = space.moves(corpus.actions, ours, usual)
    (data, weights), rng = _in_units(model), np.random.default_rng(terms.seed)
    same, kept, threshold = [], [], (terms.epsilon, terms.quantile)
    with progress_bar("refitting", n_refits, terms.progress) as bar, held_warnings():
        for _ in range(n_refits):
            refit = _refitted(model, data, weights, rng)
            theirs = advise_in(refit, steps.log, steps.rows[at], *threshold).actions
            same.append(space.agree(corpus.actions, ours, theirs))
            kept.append(np.all(space.moves(corpus.actions, theirs, usual) == moves, axis=1))
            bar.update()
    return Stability(
        tuple(np.mean(same, axis=1).tolist()),
        tuple(float(flags[departs].mean()) for flags in kept if departs.any()),
        float(np.all(same, axis=0).mean()),
    )


def _refitted(model: Model, data: Dataset, weights: Floats, rng: np.random.Generator) -> Model:
    """An episode drawn twice weighs double. As two copies, each would vouch for the other."""
    usable, counts = np.unique(data.episodes[data.acted]), np.zeros(data.n_episodes, int)
    while np.count_nonzero(counts) < min(len(usable), 2):
        counts = np.bincount(rng.choice(usable, len(usable)), minlength=data.n_episodes)
    config = replace(model.search.config, seed=int(rng.integers(2**31)))
    if model.contest and model.contest.winner:  # the question is how steady that one is
        config = replace(config, belief=cast(Any, model.contest.winner))
    kept, drawn = counts > 0, (counts * weights)[counts > 0]
    factors = weights_of(model, {})[1][kept[data.episodes]]
    return refitted(keep_episodes(data, kept), config, drawn, factors, False)


def _in_units(model: Model) -> tuple[Dataset, Floats]:
    """The model's log and its episodes' weights. If they are few, its stretches stand in."""
    data = model.search.data
    firsts = np.flatnonzero(np.diff(units_of(data), prepend=-1) | (data.steps == 0))
    if len(firsts) == data.n_episodes:
        return data, model.episode_weights
    owners, starts = data.episodes[firsts], np.append(firsts, len(data))
    cut = replace(
        data,
        starts=starts,
        terminal=data.terminal[owners] & data.last[starts[1:] - 1],
        episode_ids=tuple(range(len(firsts))),
        final_observations=None,
        sources=("",) * len(firsts),
    )
    return cut, model.episode_weights[owners]

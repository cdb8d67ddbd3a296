"""Evaluate a controller by running it in a Gymnasium environment."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.messages import each_warning_once
from abc_control.common.progress import Progress, progress_bar
from abc_control.corpus.columns import with_known_harms
from abc_control.corpus.dataset import Dataset
from abc_control.estimation.bootstrap import ratios
from abc_control.evaluation.harms import standing_of
from abc_control.evaluation.results import Evaluation, HarmRate
from abc_control.method.acting import batch_of
from abc_control.method.choosing import threshold
from abc_control.method.harms import amounts_of, exposures_of
from abc_control.method.model import Model
from abc_control.method.rollouts import (
    Histories,
    Rollouts,
    environment_maker,
    fresh_seeds,
    roll_out,
)
from abc_control.solvers.arrays import Floats

MOST_EPISODES = 1_000_000
_AT_ONCE = 100


@each_warning_once()
def evaluate_env(
    model: Model,
    env: str | Callable[[], Any],
    *,
    n_episodes: int = 100,
    epsilon: float | None = None,
    quantile: float | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> Evaluation:
    """See ``Controller.evaluate``."""
    whole("n_episodes", n_episodes, 1, MOST_EPISODES)
    threshold(model, epsilon, quantile)
    make, seeds = environment_maker(env), fresh_seeds(seed, n_episodes)
    figures, harms = [], []
    with progress_bar("running", n_episodes, progress) as bar:
        for runs, supported in episodes_in(model, make, seeds, epsilon, quantile):
            returns = runs.returns(), runs.returns(model.search.config.discount)
            lengths = np.array([len(rewards) for rewards in runs.rewards])
            figures.append(np.array([supported, lengths, *returns]))
            if model.calibration.harms:
                harms.append(_harms_in(runs, model.search.data))
            bar.update(len(supported))
    (supported, lengths, totals, discounted), ones = np.hstack(figures), np.ones(n_episodes)
    pairs = {"share": (supported, lengths), "sum": (totals, ones), "value": (discounted, ones)}
    found = ratios(pairs, seed)
    return Evaluation(
        n_episodes=int(n_episodes),
        n_steps=int(lengths.sum()),
        supported=found["share"],
        values={"rollouts": found["value"]},
        effective_sample_sizes={"rollouts": float(n_episodes)},
        total_reward=found["sum"],
        harms=_rates(model, np.hstack(harms), seed) if harms else {},
    )


def episodes_in(
    model: Model,
    make: Callable[[], Any],
    seeds: list[int],
    epsilon: float | None,
    quantile: float | None,
) -> Iterator[tuple[Rollouts, Floats]]:
    """Run one for each seed. Yield some at a time, with each one's count of supported decisions."""

    def actor(histories: Histories) -> Floats:
        choices = batch_of(model, histories).choose(epsilon, quantile)
        supported[histories.episodes] += choices.supported
        return choices.actions

    schema, history = model.search.data.schema, model.search.look_back
    with ExitStack() as stack:
        envs = [make() for _ in seeds[:_AT_ONCE]]
        if len(set(map(id, envs))) < len(envs):
            raise InputError("env must make a new environment each time that it is called.")
        for one in envs:
            stack.callback(one.close)
        for first in range(0, len(seeds), _AT_ONCE):
            some = seeds[first : first + _AT_ONCE]
            supported = np.zeros(len(some))
            yield roll_out(envs[: len(some)], schema, actor, some, history=history), supported


def _harms_in(runs: Rollouts, corpus: Dataset) -> Floats:
    """(2, n_episodes, n_harms) their totals, and the steps at which they are known."""
    actions = [np.vstack([taken, np.full_like(taken[0], np.nan)]) for taken in runs.actions]
    log = Dataset._of_episodes(corpus.schema, list(zip(runs.observations, actions, strict=True)))
    log = with_known_harms(log, corpus.schema.harms)
    parts = amounts_of(log), exposures_of(log)
    return np.array([np.add.reduceat(part, log.starts[:-1]) for part in parts])


def _rates(model: Model, harms: Floats, seed: int) -> dict[str, HarmRate]:
    """One that needs a column which the environment lacks has no rate."""
    found = {}
    for k, harm in enumerate(model.calibration.harms):
        totals, sizes = harms[..., k]
        rate = ratios({"rate": (totals, sizes)}, seed).get("rate")
        standing = standing_of(harm.limit, rate)
        found[harm.name] = HarmRate(harm.limit, harm.logged, rate, None, standing, harm.event)
    return found

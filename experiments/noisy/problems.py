"""How each task of the noisy study is logged and scored, also with fewer rows or more columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.schema import Feature, Schema
from abc_control.experiments.networking.trace_env import TraceEnv
from abc_control.experiments.noisy.simulation import Rule, Simulation
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats

TEST_SEED = 2**40  # no log is drawn from it
N_IRRELEVANT = 30
_TRACE_STEPS = 30_000


@dataclass(frozen=True)
class Problem:
    """A task.

    Attributes:
        log: Makes the log of a seed, with a share of the usual rows.
        score: An actor's mean return.
        ends: The scores of the log's own behaviour and of the reference.
    """

    log: Callable[[int, float], Dataset]
    score: Callable[[Actor, Schema], float]
    ends: Callable[[], tuple[float, float]]


def rule_of(actor: Actor, schema: Schema) -> Rule:
    """The simulator's actions are numbers, and the actor's are positions among the logged ones."""
    labels = None if schema.action.labels is None else np.array(schema.action.labels, float)

    def rule(world: Simulation) -> Floats:
        actions = np.zeros(world.n)
        chosen = actor(stored(world.histories(), schema))[:, 0]
        actions[world.alive] = chosen if labels is None else labels[chosen.astype(int)]
        return actions

    return rule


def stored(histories: Histories, schema: Schema) -> Histories:
    if schema.action.labels is None:
        return histories
    codes = np.searchsorted(np.array(schema.action.labels, float), histories.actions)
    return replace(histories, actions=np.where(np.isnan(histories.actions), np.nan, codes))


def evaluated(kind: type[Simulation], n: int | None = None) -> Simulation:
    return kind(n or kind.n_tested, np.random.default_rng(TEST_SEED), exact=True)


def habit(world: Simulation) -> Floats:
    """With dice of its own, so that every rule meets the same luck."""
    return world.branch(np.arange(world.n), world.step).habit()


def simulated(kind: type[Simulation], n_tested: int | None = None) -> Problem:
    def played(rule: Rule) -> float:
        return float(evaluated(kind, n_tested).play(rule).mean())

    return Problem(
        lambda seed, share: kind.log(round(share * kind.n_logged), seed),
        lambda actor, schema: played(rule_of(actor, schema)),
        lambda: (played(habit), played(lambda world: world.reference())),
    )


def on_traces(env: TraceEnv, schemes: ModuleType, test: list[Any]) -> Problem:
    """Scored by a step's mean reward. The reference is the best of the schemes behind the log."""

    def played(scheme: Callable[[Floats], Floats]) -> float:
        parts = env.play(scheme, test, np.random.default_rng(0), random_start=False)[2]
        return float(parts.mean(axis=(0, 1)) @ env.weights)

    def score(actor: Actor, schema: Schema) -> float:
        columns = [env.FEATURES.index(name) for name in env.feature_names]
        seen, taken = [], [np.full((len(test), 1), np.nan)]

        def scheme(states: Floats) -> Floats:
            seen.append(states[:, columns])
            nothing, every = np.zeros((len(test), len(seen))), np.arange(len(test))
            past = np.stack(seen, axis=1), np.stack(taken, axis=1)
            chosen = actor(Histories(len(seen) - 1, every, *past, nothing, nothing[:, 0]))
            taken.insert(-1, chosen)
            return np.array([schema.action.decode(action) for action in chosen])

        return played(scheme)

    def ends() -> tuple[float, float]:
        mixed = schemes.mixture(env, len(test), np.random.default_rng(0))
        return played(mixed), max(map(played, schemes.schemes(env).values()))

    return Problem(
        lambda seed, share: env.log(schemes.mixture, round(share * _TRACE_STEPS), seed),
        score,
        ends,
    )


def cluttered(problem: Problem) -> Problem:
    """The same with 30 more columns of standard normal noise."""

    def log(seed: int, share: float) -> Dataset:
        data = problem.log(seed, share)
        noise = np.random.default_rng([seed, 2]).normal(size=(len(data), N_IRRELEVANT))
        features = *data.schema.features, *(Feature(f"noise{j}") for j in range(N_IRRELEVANT))
        return replace(
            data,
            schema=replace(data.schema, features=features),
            observations=np.hstack([data.observations, noise]),
            final_observations=None,
        )

    def score(actor: Actor, schema: Schema) -> float:
        def distracted(histories: Histories) -> Floats:
            size = histories.episodes[-1] + 1, N_IRRELEVANT
            steps = range(histories.step + 1)
            noise = [np.random.default_rng([TEST_SEED, step]).normal(size=size) for step in steps]
            seen = histories.observations, np.stack(noise, axis=1)[histories.episodes]
            return actor(replace(histories, observations=np.concatenate(seen, axis=2)))

        return problem.score(distracted, schema)

    return Problem(log, score, problem.ends)

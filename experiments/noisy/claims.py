"""Set a controller's stated advantages beside the true ones."""

from typing import Any

import numpy as np

from abc_control.experiments.noisy.problems import evaluated, rule_of, stored
from abc_control.experiments.noisy.simulation import Simulation
from abc_control.method.acting import actor_of, batch_of
from abc_control.method.estimate import Z
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats

_MOST_BRANCHED = 500  # departures, where the truth takes rollouts
_LOOKAHEAD = 20  # steps
_SLACK = 0.25  # of the stated advantage, by which a fifth's interval is widened


def check_claims(
    model: Model, kind: type[Simulation], n_episodes: int | None, n_repeats: int
) -> dict[str, Any]:
    """Run the controller, and at its departures try both actions with the same luck.

    It takes every later decision itself. The truth is for that one episode, hidden state and all.
    """
    schema, discount = model.search.data.schema, model.search.config.discount
    world, rule = evaluated(kind, n_episodes), rule_of(actor_of(model), schema)
    moments, n_decisions = [], 0
    while world.running:
        batch, at = batch_of(model, stored(world.histories(), schema)), np.flatnonzero(world.alive)
        options, usual, scored = batch.choose().options, batch.usual, batch.scored
        assert usual is not None
        departs, n_decisions = options != usual, n_decisions + len(at)
        actions = np.array(
            [schema.action.decode(action) for action in batch.weighed.actions], float
        )
        claims = (
            actions[options],
            actions[usual],
            scored.advantages[options],
            scored.errors[options],
        )
        moments.append((world.branch(at[departs], 0), np.column_stack(claims)[departs]))
        world.advance(np.bincount(at, actions[options], world.n).astype(float))

    n_departures, found = sum(len(claims) for _, claims in moments), []
    share = 1.0 if kind.horizon == 1 else _MOST_BRANCHED / max(n_departures, 1)
    rng, n_repeats = np.random.default_rng(0), 1 if kind.horizon == 1 else n_repeats
    for moment, claims in moments:
        if len(some := np.flatnonzero(rng.random(len(claims)) < share)) == 0:
            continue
        copies, returns = np.repeat(some, n_repeats), []
        for actions in claims[copies, :2].T:
            branch = moment.branch(copies, moment.step)
            first = branch.advance(actions)
            returns.append(first + discount * branch.play(rule, discount, _LOOKAHEAD))
        truths = (returns[0] - returns[1]).reshape(len(some), n_repeats).mean(axis=1)
        found.append(np.column_stack([claims[some, 2], Z * claims[some, 3], truths]))
    result = {"departures": n_departures / n_decisions}
    return result | (_summed_up(*np.vstack(found).T) if sum(map(len, found)) >= 5 else {})


def _summed_up(stated: Floats, reaches: Floats, truths: Floats) -> dict[str, Any]:
    clear = stated > reaches
    fifths = [
        [part[fifth].mean() for part in (stated, reaches, truths)]
        for fifth in np.array_split(np.argsort(stated), 5)
    ]
    return {
        "n_clear": int(clear.sum()),
        "right": np.mean(truths[clear] > 0) if clear.any() else None,
        "fifths": fifths,
        "within": sum(int(abs(truth - s) <= reach + _SLACK * s) for s, reach, truth in fifths),
    }

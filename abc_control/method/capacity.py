"""Give a scarce action to those who gain most from it.

Each decision asks for its best action. An action that is asked for too often keeps those who would
lose most without it, and the others ask for their next best. This is Gale and Shapley's deferred
acceptance.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from abc_control.common.checks import real
from abc_control.common.errors import InputError
from abc_control.corpus.actions import Allowed
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats, Ints

_TIE = 1e-9  # of the returns' spread


class Wishes(NamedTuple):
    """What some decisions would take, and what that is worth to each.

    Attributes:
        ranked: (n, n_actions) each one's allowed actions, the chosen one first; and then -1.
        worths: (n, n_actions) by action, the value less any priced harms; NaN without cases.
    """

    ranked: Ints
    worths: Floats

    @classmethod
    def of(
        cls, batch: Batch, epsilon: float | None, quantile: float | None, allowed: Allowed | None
    ) -> "Wishes":
        worths = batch.worths()
        if allowed is not None:
            codes = np.arange(worths.shape[1], dtype=float)[:, None]
            batch.deny(np.broadcast_to([not allowed(code) for code in codes], worths.shape))
        order = batch.rank(epsilon, quantile).order
        ranked = np.where(batch.proposal.allowed[order], batch.weighed.actions[order, 0], -1)
        return cls(ranked.astype(np.int64).reshape(worths.shape), worths)


def checked_capacity(model: Model, given: Any) -> dict[int, float]:
    """By each action's code, the share of the decisions that may have it."""
    space = model.search.data.schema.action
    if not isinstance(given, Mapping):
        raise InputError('capacity must give shares by action, as in {"mail": 0.2}.')
    if not space.discrete:
        raise InputError("capacity needs discrete actions. For a continuous one, set limits.")
    if not model.objective.rewarded:
        raise InputError("capacity goes to those who gain most, but this model has no reward.")
    shares = {
        int(space.encode(action)[0]): real(f"the capacity for {action!r}", share, 0, 1)
        for action, share in given.items()
    }
    if len(shares) < len(given):
        raise InputError("capacity names one action twice.")
    return shares


def denials(model: Model, wishes: Wishes, shares: Mapping[int, float]) -> Bools:
    """(n, n_actions) the scarce actions that each may not have, if it did not get its first wish.

    Equal claims are settled by a draw that the model's seed fixes, and not by the log's order.
    """
    (n, n_actions), everyone = wishes.ranked.shape, np.arange(len(wishes.ranked))
    ranked = np.column_stack([wishes.ranked, np.full(n, -1)])
    lots = np.random.default_rng(model.search.config.seed).permutation(n)
    claims = _claims(wishes, shares, model.calibration.return_scale)
    turns = np.zeros(n, np.int64)
    while True:
        asked, refused = ranked[everyone, turns], np.zeros(n, bool)
        for code, share in shares.items():
            askers = np.flatnonzero(asked == code)
            order = np.lexsort((lots[askers], -claims[askers, code]))
            refused[askers[order[int(share * n + 1e-9) :]]] = True
        if not refused.any():
            break
        turns += refused
    if n_left := int(np.sum((asked < 0) & (turns > 0))):
        raise InputError(
            f"that capacity leaves {n_left:,} of {n:,} decisions with no action that they may take."
        )
    codes = np.arange(n_actions)
    return (turns > 0)[:, None] & np.isin(codes, list(shares)) & (codes != asked[:, None])


def _claims(wishes: Wishes, scarce: Collection[int], scale: float) -> Floats:
    """(n, n_actions) each action's worth over the best-ranked one that is in free supply.

    If limits leave a decision none of those, the claim beats all others.
    """
    free = (wishes.ranked >= 0) & ~np.isin(wishes.ranked, list(scarce))
    everyone = np.arange(len(free))
    instead = wishes.worths[everyone, wishes.ranked[everyone, free.argmax(axis=1)]]
    if len(scarce) == free.shape[1]:
        instead = np.fmin.reduce(wishes.worths, axis=1)
    gains = np.nan_to_num(wishes.worths - instead[:, None], nan=-np.inf, neginf=-np.inf)
    alone = ~free.any(axis=1) & (len(scarce) < free.shape[1])
    return np.where(alone[:, None], np.inf, np.round(gains / (_TIE * scale or 1.0)))

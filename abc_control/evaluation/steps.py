"""A held-out log as the estimators see it: situations, the advice in each, and what followed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.explain.contrast import agree
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.progress import progress_bar
from abc_control.solvers.arrays import Bools, Floats, Ints

_OPTIONS = 32_768  # candidates weighed at once


@dataclass(frozen=True, eq=False)
class Steps:
    """The situations are the log's rows, then one more after each timeout that has an action.

    A closing row, which ends an episode and has no action, is a situation but no step: its reward
    goes to the row before.

    Attributes:
        log: The held-out episodes.
        owners: (n_situations,) each one's episode.
        situations: (n_situations, belief_dim) the belief of each history alone.
        advice: (n_situations, width) the controller's stored action.
        advised, taken: The beliefs with that action, and (n_rows, belief_dim) with the logged one.
        supported: (n_situations,).
        agrees: (n_rows,) whether the log took the advice.
        live: (n_rows,) whether the row is a step.
        rewards: (n_rows,) 0 without rewards.
        following: (n_rows,) the next situation; -1 after a real end.
        final: (n_rows,) whether it is its episode's last step.
    """

    log: Dataset
    owners: Ints
    situations: Floats
    advice: Floats
    advised: Floats
    taken: Floats
    supported: Bools
    agrees: Bools
    live: Bools
    rewards: Floats
    following: Ints
    final: Bools

    @classmethod
    def of(
        cls,
        model: Model,
        log: Dataset,
        epsilon: float | None,
        quantile: float | None,
        progress: bool | None,
    ) -> Steps:
        n, rows = len(log), np.arange(len(log))
        closing = log.last & ~log.acted
        before = np.append(closing[1:], False) & ~log.last
        final, ended = before | (log.last & log.acted), log.terminal[log.episodes]
        cut = np.flatnonzero(log.last & log.acted & ~ended)
        following = np.where((final & ended) | closing, -1, rows + 1)
        following[cut] = n + np.arange(len(cut))
        earned = np.zeros(n) if log.rewards is None else log.rewards
        moved = np.where(before, model.search.config.discount * np.roll(earned, -1), 0.0)

        encoder = model.search.encoder
        cutter = encoder.windows(log.observations, log.actions, log.steps)
        taken = encoder.beliefs_with(cutter.at(rows), rows, log.actions)
        windows = cutter.at(rows)
        advice, supported = _advise(
            model, windows, _strange(model, log), epsilon, quantile, progress
        )
        if len(cut):
            # What follows a timeout may be predicted, and so like no logged step. Under a threshold
            # it would get usual practice, where the real one would not.
            later = encoder.next_windows(log, cutter, cut)
            more = _advise(model, later, np.zeros(len(cut), bool), np.inf, None, False)
            windows, advice = np.concatenate([windows, later]), np.vstack([advice, more[0]])
            supported = np.append(supported, more[1])
        situations = encoder.beliefs(windows)
        return cls(
            log=log,
            owners=np.append(log.episodes, log.episodes[cut]),
            situations=situations,
            advice=advice,
            advised=encoder.beliefs_with(windows, np.arange(len(windows)), advice),
            taken=taken,
            supported=supported,
            agrees=log.acted & agree(model.search.data, advice[:n], log.actions),
            live=~closing,
            rewards=np.where(closing, 0.0, earned + moved),
            following=following,
            final=final,
        )

    def per_episode(self, per_row: Floats | Bools) -> Floats:
        return np.bincount(self.log.episodes, per_row, self.log.n_episodes).astype(float)

    def own_rows(self, episodes: Ints) -> Ints:
        """(n, 2) the range of rows of each episode."""
        return np.column_stack([self.log.starts[episodes], self.log.starts[episodes + 1]])


def _strange(model: Model, log: Dataset) -> Bools:
    encoder = model.search.encoder
    lags = np.minimum(np.arange(encoder.history)[::-1], log.steps[:, None])
    recent = np.arange(len(log))[:, None] - lags
    earlier = np.where(lags[..., None] > 0, log.actions[recent], np.nan)
    return encoder.scaler.strange(log.observations[recent], earlier)


def _advise(
    model: Model,
    windows: Floats,
    strange: Bools,
    epsilon: float | None,
    quantile: float | None,
    progress: bool | None,
) -> tuple[Floats, Bools]:
    """Decide once for each distinct window; a discrete system has few."""
    keys = np.column_stack([windows.reshape(len(windows), -1), strange])
    whole = keys.view(np.dtype((np.void, keys[0].nbytes))).ravel()
    _, firsts, inverse = np.unique(whole, return_index=True, return_inverse=True)
    size, actions, supported = max(_OPTIONS // model.search.n_candidates, 1), [], []
    with progress_bar("deciding", len(firsts), progress) as bar:
        for start in range(0, len(firsts), size):
            at = firsts[start : start + size]
            batch = Batch(model, windows[at], np.zeros((len(at), 2), np.int64), strange[at])
            choices = batch.choose(epsilon, quantile)
            actions.append(choices.actions)
            supported.append(choices.supported)
            bar.update(len(at))
    return np.vstack(actions)[inverse], np.concatenate(supported)[inverse]

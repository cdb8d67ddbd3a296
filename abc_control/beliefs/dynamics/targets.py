"""What the heads learn to predict, and how much each counts in the distance between beliefs."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import Objective
from abc_control.corpus.values import lambda_returns
from abc_control.encoder.windows import Windows
from abc_control.solvers.arrays import Bools, Floats, Ints

_TRACE_DECAY = 0.8
# Each head's weight in the distance. Without rewards, the action is what there is to get right.
_WITH_REWARDS = {"innovation": 1.0, "next": 4.0, "action": 1.0, "reward": 1.0, "value": 1.0}
_WITHOUT_REWARDS = {"innovation": 1.0, "next": 4.0, "action": 4.0}
_CLASSIFYING = _WITHOUT_REWARDS | {"action": 16.0}  # pooled rows must share their probabilities


class Targets:
    """The standardised targets of a log's rows. NaN marks a target that is not known.

    Attributes:
        heads: The columns of each head. Discrete actions have a head only without rewards: each
            candidate meets only cases with its own action, so there it would tell nothing apart.
        classifies: Whether the action head gives logits of discrete actions.
        used: (n_outputs,) False for the next values of features that are not ``tracked``.
        value_only: Whether only the logged return is used. Imitation has none, and uses all.
        values: (n_rows,) with rewards, the last target.
    """

    def __init__(
        self,
        data: Dataset,
        windows: Windows,
        discount: float,
        tracked: Bools,
        value_only: bool = False,
    ) -> None:
        self._data, self._windows, self._discount = data, windows, discount
        scaler = windows.scaler
        self.classifies = Objective.of(data).votes
        sizes = {"innovation": len(scaler.sources), "next": len(scaler.sources)}
        if self.classifies or data.schema.action.n_numbers:
            sizes["action"] = len(scaler.action_mean)
        if data.rewards is not None:
            sizes |= {"reward": 1, "value": 1}
            # Rounding to float32 makes training identical, bit for bit, for rescaled rewards.
            rewards = data.rewards / (np.abs(data.rewards).max() or 1.0)
            self._rewards = rewards.astype(np.float32).astype(np.float64)
            returns = lambda_returns(data, self._rewards, discount)
            self._reward_moments = self._rewards.mean(), self._rewards.std() or 1.0
            mean, scale = self._value_moments = returns.mean(), returns.std() or 1.0
            self.values = (returns - mean) / scale
        stops = np.cumsum(list(sizes.values()))
        self.heads = {
            name: slice(stop - size, stop)
            for (name, size), stop in zip(sizes.items(), stops.tolist(), strict=True)
        }
        self.n_outputs = int(stops[-1])
        self.used = np.ones(self.n_outputs, bool)
        self.used[: 2 * len(scaler.sources)] = np.tile(tracked[scaler.sources], 2)
        self.value_only = value_only and data.rewards is not None
        self.used[:-1] &= not self.value_only

    def at(self, rows: Ints) -> Floats:
        """(len(rows), n_outputs) for rows that have an action."""
        data, scaler, inputs = self._data, self._windows.scaler, self._windows.inputs
        ends = data.last[rows]
        # Where nothing followed, the present observation stands in for the next, or a log of
        # one-row episodes would give beliefs that forget it.
        following = np.where(ends, rows, rows + 1)
        stored, after = data.observations[following], inputs[following]
        unlogged = ends.copy()
        if data.final_observations is not None:
            final = data.final_observations[data.episodes[rows[ends]]]
            unlogged[ends] = np.isnan(final).all(axis=1)
            stored[ends & ~unlogged] = final[~unlogged[ends]]
            after[ends] = scaler.observations(stored[ends])
        innovations = scaler.innovations(inputs[rows], after)
        innovations[unlogged] = np.nan
        if 2 * data.n_episodes < len(data):
            after[unlogged] = np.nan
        missing = np.isnan(stored[:, scaler.numeric])
        after[:, : len(scaler.numeric)][missing] = np.nan
        innovations[:, : len(scaler.numeric)][missing] = np.nan
        columns = [innovations, after]
        if "action" in self.heads:
            actions = scaler.actions(data.actions[rows])[:, :-1]
            columns.append(actions + scaler.action_mean if self.classifies else actions)
        if "value" in self.heads:
            columns.append(
                (self._rewards[rows] - self._reward_moments[0]) / self._reward_moments[1]
            )
            columns.append(self.values[rows])
        return np.where(self.used, np.column_stack(columns), np.nan)

    def errors(
        self, predict: Callable[[Floats], Floats], alone: Floats, logged: Floats, wanted: Floats
    ) -> Floats:
        """Squared errors on ``wanted``, as shares of each target's variance.

        The windows come ``alone`` and with their ``logged`` action. The action is predicted from
        the former, or it would be no test.
        """
        outputs = predict(alone if self.classifies else logged)
        if self.classifies:
            outputs[:, self.heads["action"]] = softmax(outputs[:, self.heads["action"]], axis=1)
        elif "action" in self.heads:
            outputs[:, self.heads["action"]] = predict(alone)[:, self.heads["action"]]
        known = np.isfinite(wanted)
        counts = np.maximum(known.sum(axis=0), 1)
        deviations = wanted - wanted.sum(axis=0, where=known) / counts
        variances = np.sum(deviations**2, axis=0, where=known) / counts
        return (outputs - wanted) ** 2 / np.maximum(
            variances, 0.05
        )  # a near-constant's R² is noise

    def refresh_values(self, predictions: Floats) -> None:
        """Renew the TD(λ) returns from the value head's (n_rows,) standardised predictions."""
        mean, scale = self._value_moments
        estimates = mean + scale * predictions
        returns = lambda_returns(self._data, self._rewards, self._discount, _TRACE_DECAY, estimates)
        self.values = (returns - mean) / scale

    def distance_weights(self, outputs: Floats) -> Floats:
        """(n_outputs,) factors on the heads' outputs, given a sample of them.

        A head with many columns counts no more than its weight. One that predicts little is not
        scaled up, since what it does give is mostly noise.
        """
        weights = _WITH_REWARDS if "value" in self.heads else _WITHOUT_REWARDS
        weights = _CLASSIFYING if self.classifies else weights
        factors = np.empty(self.n_outputs)
        for name, columns in self.heads.items():
            variance = outputs[:, columns].var(axis=0).sum()
            factors[columns] = weights[name] / np.sqrt(max(variance, 1.0))
        return factors

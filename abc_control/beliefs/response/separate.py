"""Mean effects first, and differences between people as far as they hold.

The advantage network is a poor judge of a small mean effect, and finds differences in noise. So
the mean effects come from a regression. The network's differences are one more term in it, and
their slope says how much of them held-out rows bear out (Chernozhukov, Demirer, Duflo and
Fernández-Val, 2018).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abc_control.beliefs.cohorts.averages import Averages
from abc_control.beliefs.cohorts.encoder import out_of_fold
from abc_control.beliefs.response.encoder import OWN_HEAD_SIZE, ResponseEncoder
from abc_control.common.constants import MANY_ACTIONS, NULL_MEAN, NULL_SPREAD, SHARE_FOR_MEANS
from abc_control.corpus.dataset import Dataset
from abc_control.method.mean_effects import MeanEffects, Slopes, as_statistic
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.threads import in_chunks

_N_CANDIDATES = 5


class Calibrated(NamedTuple):
    """An encoder whose advantages agree with the mean effects, and the test of any effect."""

    encoder: ResponseEncoder
    mean_effects: MeanEffects
    effect: float


def calibrated(
    encoder: ResponseEncoder, data: Dataset, averages: Averages, again: bool = False
) -> Calibrated:
    """With ``again``, the differences were already shrunk, and only the means are renewed."""
    if not data.schema.action.discrete:
        slopes = averages.regress()
        beyond = _statistic(averages.regress(_beyond_usual(encoder, averages, data)))
        return Calibrated(encoder, averages.summed_up(slopes), _combined(averages, slopes, beyond))
    differences, centres = _differences(encoder, averages, data)
    slopes = averages.regress(differences)
    statistic = _statistic(slopes)
    kept = float(np.clip(slopes.values[-1], 0, 1)) * (1 - 1 / max(statistic, 1.0) ** 2)
    kept = 1.0 if again else round(kept, 2)
    gains, errors = averages.gains(slopes)
    if len(gains) >= MANY_ACTIONS:
        spread = averages.shares @ gains**2 + 1e-300
        gains = gains * spread / (spread + errors**2)
    weights = {
        name: array * kept if name.startswith(("advantage.last", "advantage.skip")) else array
        for name, array in encoder.weights.items()
    }
    weights["advantage.skip.bias"][:, 0, 1:] += (gains - kept * centres) / OWN_HEAD_SIZE
    effect = _combined(averages, slopes, statistic)
    return Calibrated(replace(encoder, weights=weights), averages.summed_up(slopes), effect)


def _differences(
    encoder: ResponseEncoder, averages: Averages, data: Dataset
) -> tuple[Floats, Floats]:
    """How much more than on average each row's action should gain, beside those that it might
    have got; and each member's (n_members, n_actions) mean advantages."""
    n_actions, each = data.schema.action.n_labels, np.arange(len(averages.rows))

    def read(at: Ints) -> Floats:
        owners, codes = np.divmod(np.arange(len(at) * n_actions), n_actions)
        members = encoder.advantages(averages.windows[at], owners, codes[:, None].astype(float))
        return members.reshape(len(members), len(at), n_actions).transpose(1, 0, 2)

    members = in_chunks(read, each, n_actions).transpose(1, 2, 0)
    weights = None if data.weights is None else data.weights[averages.rows]
    centres = np.average(members, 2, weights)
    centred = (members - centres[..., None]).transpose(1, 0, 2)
    own = np.column_stack([out_of_fold(action, averages.folds) for action in centred])
    taken = own[each, data.actions[averages.rows, 0].astype(int)]
    return taken - np.vecdot(own, averages.chances), centres


def _beyond_usual(encoder: ResponseEncoder, averages: Averages, data: Dataset) -> Floats:
    """Each continuous action's advantage, less the mean over what is usually done there."""

    def read(at: Ints) -> Floats:
        windows, own = averages.windows[at], averages.folds[at]
        practice, actions = encoder.practice(windows), data.actions[averages.rows[at]]
        taken = encoder.advantages(windows, np.arange(len(at)), actions, practice)
        owners, others = practice.candidates(_N_CANDIDATES)
        gains = out_of_fold(encoder.advantages(windows, owners, others, practice), own[owners])
        odds = practice.likelihoods(owners, others)
        usual = np.bincount(owners, odds * gains) / np.bincount(owners, odds)
        return out_of_fold(taken, own) - usual

    return in_chunks(read, np.arange(len(averages.rows)), _N_CANDIDATES)


def _statistic(slopes: Slopes) -> float:
    """Of the last slope, on the scale of a t statistic."""
    (slope,), (error,) = slopes.contrasts(np.eye(len(slopes.values))[-1:])
    return (float(slope / max(error, 1e-9 * abs(slope), 1e-300)) - NULL_MEAN) / NULL_SPREAD


def _combined(averages: Averages, slopes: Slopes, differences: float) -> float:
    chances = (
        averages.chance(slopes) / SHARE_FOR_MEANS,
        slopes.chance(differences) / (1 - SHARE_FOR_MEANS),
    )
    return as_statistic(min(chances))

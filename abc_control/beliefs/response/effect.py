"""The response belief's test of effect: do the logged rewards bear out the networks' advantages?

Only logged rewards will do. The networks' value of the next history may lean on the action just
taken, as a sign of who the patient is, and would confirm an effect of their own making.
"""

import numpy as np

from abc_control.beliefs.cohorts.encoder import out_of_fold
from abc_control.beliefs.response.encoder import ResponseEncoder
from abc_control.beliefs.response.returns import Returns
from abc_control.method import effects, splits
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints


def effect_of(model: Model, encoder: ResponseEncoder) -> float:
    """Of advantage × unexpected rewards: those that came soon, and all that came."""
    data, folds, config = model.search.data, model.folds, model.search.config
    assert folds is not None
    assert model.expected is not None
    returns = Returns(encoder, data, config.discount)
    rows = splits.sample_of(data.acted, effects.MOST_TESTED, config.seed)

    def centred(rows: Ints) -> Floats:
        windows, own = returns.windows.at(rows), folds[rows]
        taken = encoder.advantages(windows, np.arange(len(rows)), data.actions[rows])
        owners, actions, likelihoods = returns.candidates(encoder.practice(windows))
        others = out_of_fold(encoder.advantages(windows, owners, actions), own[owners])
        usual = np.bincount(owners, likelihoods * others) / np.bincount(owners, likelihoods)
        return np.column_stack([out_of_fold(taken, own) - usual, usual, encoder.beliefs(windows)])

    figures, soon = returns.chunked(centred, rows), effects.rewards_soon(data, config.discount)
    outcomes = np.column_stack([figures[:, 0], soon[rows], returns.logged()[rows]])
    known = np.column_stack([model.expected[rows], figures[:, 1:]])
    outcomes = effects.unforeseen(data, rows, outcomes / model.calibration.return_scale, known)
    return effects.weighted_statistic(model, rows, outcomes[:, :1] * outcomes[:, 1:])

"""What to do in a state of which the log knows nothing: all its features are labels never seen.

All such states look alike, so any fixed answer would be given in each of them. If that action
leaves the state as it is, the controller would repeat it for ever.
"""

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Floats, Ints


def ventures_of(data: Dataset) -> tuple[int, ...]:
    """The actions to try there: those whose typical reward is no worse than the log's.

    There are none unless the actions are discrete, and the states are labels that lead to others.
    Some label must also occur only once. Otherwise the log has seen them all, and a new one is
    likelier to be a slip.
    """
    features, codes = data.schema.features, data.actions[:, 0]
    labelled = features and all(feature.labels is not None for feature in features)
    if data.rewards is None or not (labelled and data.schema.action.discrete) or data.last.all():
        return ()
    if not any(1 in np.unique(column, return_counts=True)[1] for column in data.observations.T):
        return ()
    typical = np.median(data.rewards[data.acted])
    taken = np.unique(codes[data.acted]).astype(int).tolist()
    return tuple(code for code in taken if np.median(data.rewards[codes == code]) >= typical)


def ventured(
    ventures: tuple[int, ...], scaler: Scaler, windows: Floats, steps: Ints | int, usual: Floats
) -> Floats:
    """``usual``, but in such states a draw. The step number fixes it, so it can be replayed."""
    usual, steps = usual.copy(), np.broadcast_to(steps, len(usual))
    for i in np.flatnonzero(~windows[:, 0, : len(scaler.sources)].any(axis=1)):
        usual[i] = np.random.default_rng(steps[i]).choice(ventures)
    return usual

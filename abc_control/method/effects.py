"""Ask whether a log shows that its actions have any effect.

The best of several noisy estimates looks good even where nothing works. So each logged action's
advantage is estimated without its own episode, and centred on what is usually done there. If
actions matter, the rows with larger advantages turn out better than was expected of them.
"""

import numpy as np

from abc_control.common.constants import SOON
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.values import lambda_returns
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.statistics import standard_error

MOST_TESTED = 60_000
"""Rows that a test of effect looks at."""
_CERTAIN = 1e6  # stands in for infinity, which a manifest cannot hold


def weighted_statistic(model: Model, rows: Ints, products: Floats) -> float:
    """:func:`statistic` of these rows, each counted as the model counts it."""
    weighted = np.nan_to_num(products) * model.weights_at(rows)[:, None]
    return statistic(weighted, model.search.data.clusters_of(rows))


def statistic(products: Floats, clusters: Ints) -> float:
    """The largest t statistic of the columns' means, with errors over these clusters."""
    means, errors = products.mean(axis=0), standard_error(products, clusters)
    return float(np.max(means / np.maximum(errors, np.abs(means) / _CERTAIN + 1e-300)))


def rewards_soon(data: Dataset, discount: float) -> Floats:
    """(n_rows,) the sum of the logged rewards from each row on, of which the first few count."""
    assert data.rewards is not None
    return lambda_returns(data, data.rewards, SOON * discount)


def unforeseen(data: Dataset, rows: Ints, figures: Floats, known: Floats) -> Floats:
    """Take out of (n, k) figures what their rows' ``known`` and earlier rewards foretell."""
    assert data.rewards is not None
    earlier = np.cumsum(data.rewards) - data.rewards
    so_far = (earlier - earlier[data.starts[data.episodes]]) / np.maximum(data.steps, 1)
    last = np.where(data.steps > 0, np.roll(data.rewards, 1), 0.0)
    known = np.column_stack([known, so_far[rows], last[rows], data.steps[rows] == 0])
    known = np.column_stack(
        [(known - known.mean(axis=0)) / (known.std(axis=0) + 1e-300), np.ones(len(rows))]
    )
    left = figures - known @ np.linalg.lstsq(known, figures, rcond=1e-8)[0]
    return np.where(np.abs(left) < 1e-9, 0.0, left)

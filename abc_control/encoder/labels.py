"""The flags that stand for a text feature's labels among an encoder's inputs.

A flag for each of many labels would make every window, regression and target wide. So the rare ones
share flags: each has its own pair, by the quotient and the remainder of its number (Shi et al.,
2020). Pairs alone would lose what is particular to a label, so a network also reads that number off
the pair, and looks up weights of the label's own.
"""

import math

import numpy as np

from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Floats, Ints

_FEW = 64  # rare labels that still get a flag each
_RARE = 1 / 256  # of the rows


def label_flags(data: Dataset, config: Config) -> Ints | None:
    """(n_labels, 2) feature by feature, each label's flags from 0; None if each has its own."""
    if config.encoder not in (None, "mlp") or config.heads == "value":  # they look nothing up
        return None
    parts = [
        _flags(np.bincount(column[column >= 0].astype(np.int64), minlength=len(feature.labels)))
        for feature, column in zip(data.schema.features, data.observations.T, strict=True)
        if feature.labels
    ]
    return np.vstack(parts) if any((part[:, 0] != part[:, 1]).any() for part in parts) else None


def n_flags(schema: Schema, flags: Ints | None) -> Ints:
    """(n_features,) how many inputs each one's labels take."""
    counts = np.array([len(feature.labels or ()) for feature in schema.features], np.int64)
    if flags is None:
        return counts
    return np.array([part.max(initial=-1) + 1 for part in np.split(flags, counts.cumsum()[:-1])])


def numbering(flags: Ints, sources: Ints) -> Floats:
    """(n_inputs, n_features with rare labels) inputs × this = each rare label's number, from 1.

    Args:
        flags: (n_labels, 2) the inputs that each label sets.
    """
    pairs = flags[flags[:, 0] != flags[:, 1]]
    features, firsts, columns = np.unique(sources[pairs[:, 0]], True, True)
    offsets, matrix = pairs - pairs[firsts][columns], np.zeros((len(sources), len(features)))
    matrix[pairs[:, 0], columns] = 1 + firsts[columns] + offsets[:, 0]
    matrix[pairs[:, 1], columns] = np.arange(len(pairs)) - firsts[columns] - offsets[:, 0]
    return matrix


def _flags(counts: Ints) -> Ints:
    rare = counts < max(_RARE * counts.sum(), 2)
    rare &= rare.sum() > _FEW
    flags = np.column_stack([np.cumsum(~rare) - 1] * 2)
    side = math.isqrt(int(rare.sum())) + 1
    quotients, remainders = np.divmod(np.arange(rare.sum()), side)
    flags[rare] = np.sum(~rare) + np.column_stack([remainders, side + quotients])
    return flags

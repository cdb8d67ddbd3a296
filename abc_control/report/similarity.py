"""Which features make a case similar, and where the present differs from the blend."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from abc_control.common.text import without_noise
from abc_control.method.deliberation import Deliberation
from abc_control.method.rows import Case, Row
from abc_control.solvers.arrays import Floats

_DONORS = 64
_FAR = 0.5  # of a standard deviation, or of the weight


def likeness(decision: Deliberation, action: Floats, rows: Sequence[Row]) -> Floats:
    """Share each row's likeness to the present among the features, and last, the earlier actions.

    Swapping a feature's recent values for another step's moves the present's belief. A feature's
    part is the mean squared move for random logged steps, less that for the row. It is large only
    if the encoder attends to the feature and the row matches the present in it.

    Args:
        decision: The present.
        action: (width,) the stored candidate action.
        rows: Rows of the corpus.

    Returns:
        (n_rows, n_features + 1) shares. Each row's sum to 1, or to 0 if it matches in nothing.
    """
    data, encoder = decision._model.search.data, decision._model.search.encoder
    observations = decision._history.observations[-encoder.history :]
    length, n_features = observations.shape
    if decision.probabilities is not None:  # discrete imitation decomposes the history alone
        action = np.full(1, np.nan)
    actions = np.vstack([decision._history.actions[-length:-1], action])
    ordinary = np.random.default_rng(0).permutation(len(data))[:_DONORS]
    donors = np.append([row._index for row in rows], ordinary)
    donors = donors[:, None] - np.minimum(np.arange(length)[::-1], data.steps[donors, None])

    def beliefs(swapped: int | None) -> Floats:
        seen, taken = (np.repeat(part[None], len(donors), 0) for part in (observations, actions))
        if swapped == n_features:
            taken[:, :-1] = data.actions[donors[:, :-1]]
        elif swapped is not None:
            seen[..., swapped] = data.observations[donors, swapped]
        windows = encoder.latest(seen, taken, decision._history.step)
        return encoder.beliefs_with(windows, np.arange(len(donors)), taken[:, -1])

    present = beliefs(None)
    moves = np.array([np.sum((beliefs(j) - present) ** 2, axis=1) for j in range(n_features + 1)]).T
    parts = np.maximum(moves[len(rows) :].mean(axis=0) - moves[: len(rows)], 0.0)
    return parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Contrast:
    """One feature of the present, against the weighted blend of the cases' rows.

    Attributes:
        blend: The weighted mean, or the heaviest label. None if no row has the feature.
        gap: For a number, present − blend in standard deviations of the log. For a label, the
            weight of the rows with another. None if either side is missing.
        known: The weight of the rows that have the feature.
    """

    name: str
    present: float | str | None
    blend: float | str | None
    gap: float | None
    numeric: bool
    known: float

    @property
    def size(self) -> float:
        return abs(self.gap or 0.0)

    @property
    def far(self) -> bool:
        return self.size >= _FAR


def contrasts(
    decision: Deliberation, cases: Sequence[Case], median: bool = False
) -> list[Contrast]:
    """With ``median``, numbers are set against the rows' median, as a case's range shows it."""
    model = decision._model
    data, scale = model.search.data, model.search.encoder.scaler.scale
    rows = data.observations[np.concatenate([case._indices for case in cases])]
    shares = np.concatenate([case.weight * case._shares for case in cases])
    shares, result = shares / shares.sum(), []
    for j, feature in enumerate(data.schema.features):
        now, known = decision._history.observations[-1, j], ~np.isnan(rows[:, j]) & (shares > 0)
        values, weights, blend, gap = rows[known, j], shares[known], np.nan, np.nan
        if known.any() and feature.labels is None:
            blend = float(np.median(values) if median else np.average(values, weights=weights))
            blend = without_noise(blend, np.abs(values).max())
            gap = (now - blend) / scale[j]
        elif known.any():
            blend = float(np.bincount(values.astype(int), weights).argmax())
            gap = np.nan if np.isnan(now) else np.average(values != now, weights=weights)
        shown = feature.decode(now), feature.decode(blend), None if np.isnan(gap) else float(gap)
        result.append(Contrast(feature.name, *shown, feature.labels is None, float(weights.sum())))
    return result

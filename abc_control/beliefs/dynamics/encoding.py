"""Fit an encoder: choose the window, train, and set the distance between beliefs."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from abc_control.beliefs.dynamics.targets import Targets
from abc_control.common.constants import IMITATION_GAIN, WINDOW_GAIN
from abc_control.common.progress import Progress
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import Objective
from abc_control.encoder.custom import kind_of
from abc_control.encoder.labels import label_flags
from abc_control.encoder.model import Encoder
from abc_control.encoder.scaler import Scaler
from abc_control.encoder.windows import Windows, longest_history
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.jobs import Job
from abc_control.solvers.neighbors import build_forest, nearest

_LEAST_FOR_HABIT = 200  # rows; on fewer, chance alone can add that much
_MOST_ROWS = 20_000  # enough for principal axes
_MOST_CHECKS = 5000  # held-out rows that choose the window
_APART = 1e-3  # far above the rounding of a belief, and far below what tells two apart
_FLAT = 1e-8  # an axis with less than this share of the variance is dropped


def fit_encoder(data: Dataset, set_aside: Bools, config: Config, progress: Progress) -> Encoder:
    """The (n_rows,) rows that are set aside stop the training and choose the window's length.

    History that the task does not need separates cases that are really alike, so the longer
    window has to earn its place. The value head has no say: history reveals who was acting, which
    predicts the logged return without changing what an action does.
    """
    rows, held_out = (np.flatnonzero(data.acted & part) for part in (~set_aside, set_aside))
    scaler = Scaler.fit(data, label_flags(data, config))
    longest = longest_history(data, scaler.flags)
    tracked = np.ones(len(data.schema.features), bool)
    plain = kind_of(config.encoder) in ("identity", "function") or config.heads == "value"
    if not plain and len(tracked) > config.belief_dim:
        from abc_control.beliefs.dynamics.relevance import tracked_features  # it imports torch

        tracked = tracked_features(data, scaler, rows, held_out, config, progress)

    def fit(history: int) -> _Fit:
        return _Fit(data, scaler, tracked, history, rows, held_out, config, progress)

    if callable(config.encoder) or config.heads == "value":  # nothing to choose a window by
        return fit(config.history or longest).encoder
    if config.history is not None or longest == 1 or not data.steps[held_out].any():
        return fit(config.history or 1).encoder
    with Job(partial(fit, longest)) as longer:
        short, long = fit(1), longer.result()
    checks = held_out[:: len(held_out) // _MOST_CHECKS + 1]
    gains = np.ma.masked_invalid(short.errors(checks) - long.errors(checks))
    sure = gains.mean(axis=0) - 2 * gains.std(axis=0) / np.sqrt(np.maximum(gains.count(axis=0), 1))
    needed = np.full(short.targets.n_outputs, np.inf)
    for name, columns in short.targets.heads.items():
        if name in ("innovation", "next", "reward"):
            needed[columns] = WINDOW_GAIN
        elif name == "action" and not Objective.of(data).rewarded:
            needed[columns] = IMITATION_GAIN
    enough = (sure.filled(0.0) > needed) & (gains.count(axis=0) >= 20)
    habitual = short.targets.classifies and short.habit(data) > IMITATION_GAIN
    return (long if enough.any() or habitual else short).encoder


def keep_labels_apart(weights: dict[str, Floats], scaler: Scaler) -> None:
    """Move each label's beliefs a little way of its own.

    The lasso drops rare labels. Unrelated states would then pass for the very same one.
    """
    flags = np.flatnonzero(~np.isin(scaler.sources, scaler.numeric))
    size = len(weights["skip.weight"]), len(flags)
    weights["skip.weight"][:, flags] += np.random.default_rng(0).normal(0, _APART, size)


class _Fit:
    """An encoder fitted with one length of window."""

    def __init__(
        self,
        data: Dataset,
        scaler: Scaler,
        tracked: Bools,
        history: int,
        rows: Ints,
        held_out: Ints,
        config: Config,
        progress: Progress,
    ) -> None:
        own = config.encoder if callable(config.encoder) else None
        blank = Encoder(kind_of(config.encoder), history, scaler, {}, own)
        self.windows: Windows = blank.windows(data.observations, data.actions, data.steps)
        self.targets = Targets(
            data,
            self.windows,
            config.discount,
            tracked,
            config.heads == "value" and not blank.fixed,
        )
        self.sample = _thinned(rows)
        if blank.fixed:
            weights = self._identity(blank)
        else:
            from abc_control.beliefs.dynamics.training import train  # torch takes seconds to import

            label = f"training, history {history}"
            weights = train(self.windows, self.targets, rows, held_out, config, label, progress)
            learned, inputs = replace(blank, weights=weights), self._inputs(self.sample)
            if self.targets.value_only:
                weights |= _last_layer(weights, learned.features(inputs))
            else:
                outputs = learned.outputs(inputs)
                weights |= _principal_axes(outputs, self.targets.distance_weights(outputs), config)
                if data.rewards is not None and own is None:
                    keep_labels_apart(weights, scaler)
        # In the layout that a model file gives back, so that sums round the same after loading.
        weights = {name: np.ascontiguousarray(array) for name, array in weights.items()}
        self.encoder = replace(blank, weights=weights)

    def errors(self, rows: Ints) -> Floats:
        """(len(rows), n_outputs) squared errors, as shares of each target's variance.

        A text feature's flags each get the mean over them all. Of many flags a network learns only
        some, and two networks differ widely in which.
        """
        views, scaler = (self.windows.at(rows), self.windows.logged(rows)), self.windows.scaler
        errors = self.targets.errors(self._predict, *views, self.targets.at(rows))
        for feature in np.setdiff1d(scaler.sources, scaler.numeric):
            for head in ("innovation", "next"):
                flags = self.targets.heads[head].start + np.flatnonzero(scaler.sources == feature)
                errors[:, flags] = errors[:, flags].mean(axis=1, keepdims=True)
        return errors

    def habit(self, data: Dataset) -> float:
        """The R² that leaning towards the last action would add to predicting a discrete one.

        That takes one coefficient, so every row can judge it. A small log's held-out rows may hold
        too few treatments to show that they carry on.
        """
        rows = _thinned(np.flatnonzero(data.acted & np.roll(data.acted, 1) & (data.steps > 0)))
        if len(rows) < _LEAST_FOR_HABIT:
            return 0.0
        at = self.targets.heads["action"]
        predicted = softmax(self._predict(self.windows.at(rows))[:, at], axis=1)
        taken, last = (self.targets.at(part)[:, at] for part in (rows, rows - 1))
        errors, leanings = taken - predicted, last - predicted
        scale = np.sum(leanings**2) * taken.var(axis=0).sum() * len(rows)
        return float(np.sum(errors * leanings) ** 2 / scale) if scale > 0 else 0.0

    def _inputs(self, rows: Ints) -> Floats:
        return self.windows.at(rows) if self.targets.classifies else self.windows.logged(rows)

    def _predict(self, windows: Floats) -> Floats:
        if not self.encoder.fixed:
            return self.encoder.outputs(windows)
        known = self.encoder.beliefs(self._inputs(self.sample))  # no trained heads: ask neighbours
        found, _ = nearest(build_forest(known), self.encoder.beliefs(windows), min(10, len(known)))
        targets = np.nan_to_num(self.targets.at(self.sample))
        outputs = sum(targets[column] for column in found.T) / found.shape[1]
        if self.targets.classifies:
            at = self.targets.heads["action"]
            outputs[:, at] = np.log(outputs[:, at] + 1e-9)
        return outputs

    def _identity(self, blank: Encoder) -> dict[str, Floats]:
        """Scale the window to a total variance of 1, and fit a linear head for the innovation."""
        flat = blank.features(self._inputs(self.sample))
        wanted = np.nan_to_num(self.targets.at(self.sample)[:, self.targets.heads["innovation"]])
        centre, variances = flat.mean(axis=0), flat.var(axis=0)
        flat -= centre
        slopes = np.linalg.solve(flat.T @ flat + np.eye(len(centre)), flat.T @ wanted)
        kept = variances > 1e-20
        kept[0] = True  # a belief needs a dimension, even if the log never varies
        return {
            "heads.weight": slopes.T,
            "heads.bias": wanted.mean(axis=0) - centre @ slopes,
            "centre": centre,
            "axes": kept / np.sqrt(max(variances.sum(), 1e-12)),
        }


def _principal_axes(outputs: Floats, factors: Floats, config: Config) -> dict[str, Floats]:
    """Reduce the weighted outputs to at most ``belief_dim`` axes with a total variance of 1."""
    centre = outputs.mean(axis=0)
    _, sizes, directions = np.linalg.svd((outputs - centre) * factors, full_matrices=False)
    variances = sizes**2 / len(outputs)
    n_axes = int(np.clip(np.sum(variances > _FLAT * variances.sum()), 1, config.belief_dim))
    total = max(variances[:n_axes].sum(), 1e-12)
    return {"centre": centre, "axes": factors[:, None] * directions[:n_axes].T / np.sqrt(total)}


def _last_layer(weights: dict[str, Floats], features: Floats) -> dict[str, Floats]:
    """Make the heads' input the belief, with a total variance of 1. Further heads pass it on."""
    (n_heads, size), scale = weights["heads.weight"].shape, max(features.var(0).sum(), 1e-12) ** 0.5
    return {
        "heads.weight": np.vstack([weights["heads.weight"], np.eye(size)]),
        "heads.bias": np.append(weights["heads.bias"], np.zeros(size)),
        "centre": np.append(np.zeros(n_heads), features.mean(axis=0)),
        "axes": np.eye(n_heads + size, size, -n_heads) / scale,
    }


def _thinned(rows: Ints) -> Ints:
    if len(rows) <= _MOST_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))

"""A doubly robust learner with gradient boosting, for logs of single decisions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import model_selection as selection

from abc_control.corpus.dataset import Dataset
from abc_control.method.rollouts import Actor
from abc_control.solvers.arrays import Floats

_N_FOLDS = 4
_N_BINS = 7  # of a continuous action, with equal numbers of rows
_LEAST_PROPENSITY = 0.02
_GRID = {"max_depth": [1, 2, 4], "max_iter": [30, 100, 300]}


def doubly_robust(data: Dataset, seed: int, quick: bool = False) -> Actor:
    rule = doubly_robust_rule(data, seed, quick)
    return lambda histories: rule(histories.observations[:, -1])[:, None]


def doubly_robust_rule(data: Dataset, seed: int, quick: bool = False) -> Callable[[Floats], Floats]:
    """Regress each action's cross-fitted doubly robust scores on the features, and take the best.

    Every model's depth and number of trees are chosen by cross-validation.
    """
    x, y, taken = data.observations, data.rewards, data.actions[:, 0]
    assert y is not None
    codes = taken.astype(int)
    if not data.schema.action.discrete:
        codes = np.digitize(taken, np.quantile(taken, np.arange(1, _N_BINS) / _N_BINS))
    actions = np.bincount(codes, taken) / np.bincount(codes)
    folds = selection.KFold(_N_FOLDS, shuffle=True, random_state=seed)

    def tuned(kind: str, inputs: Floats, targets: Any, scoring: str) -> Any:
        model = getattr(ensemble, f"HistGradientBoosting{kind}")(
            early_stopping=False, random_state=seed
        )
        grid = {"max_iter": [5]} if quick else _GRID
        search = selection.GridSearchCV(model, grid, scoring=scoring, cv=folds)
        return search.fit(inputs, targets).best_estimator_

    def regression(inputs: Floats, targets: Floats) -> Any:
        return tuned("Regressor", inputs, targets, "neg_mean_squared_error")

    chances = selection.cross_val_predict(
        tuned("Classifier", x, codes, "neg_log_loss"), x, codes, cv=folds, method="predict_proba"
    )
    design = np.column_stack([x, codes])
    outcome, scores = regression(design, y), np.empty((len(x), len(actions)))
    for training, held in folds.split(x):
        outcome.fit(design[training], y[training])
        for code in range(len(actions)):
            scores[held, code] = outcome.predict(np.column_stack([x[held], 0 * held + code]))
    own = np.arange(len(x)), codes
    scores[own] += (y - scores[own]) / chances[own].clip(_LEAST_PROPENSITY)
    models = [regression(x, column) for column in (scores - scores.mean(axis=1, keepdims=True)).T]
    return lambda seen: actions[np.argmax([m.predict(seen) for m in models], axis=0)].round(9)

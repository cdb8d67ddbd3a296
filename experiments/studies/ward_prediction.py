"""Predict a treatment that is on or off from the history, for patients that were not trained on."""

import sys
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import keep_episodes
from abc_control.experiments import ward
from abc_control.experiments.real_data import find_data
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import LINEAR, METHODS, MLP, MPC, Trial
from abc_control.method.log_batches import batches_in
from abc_control.solvers.arrays import Bools, Floats

_METHODS = [name for name in METHODS if name != MPC]
_REPEAT = "Repeat the last action"
_LEAST = 1e-3  # the probability that stands in for 0 in a log loss, for every method alike
_SCORES = "AUC", "Log loss", "AUC at changes", "Log loss at changes"


def predict(study: Study) -> dict[str, Any]:
    generated = partial(_generated, 60 if study.quick else 1000)
    logs = {"Oxygen on the generated ward": ("ward", generated, 1)}
    if not study.quick and (icu := find_data("logs/icu_demo_4h.csv")):
        names: dict[str, Any] = {"episode": "stay", "time": "time", "action": "vasopressor"}
        real = Dataset.read(icu, **names, terminal="done", ignore=["survived"])
        logs["Vasopressors in 75 real stays"] = "icu", partial(_same, real), 3
    elif not study.quick:
        print("The real stays are left out. Set ABC_CONTROL_DATA to include them.", file=sys.stderr)

    results = {}
    for title, (name, make, n_folds) in logs.items():
        results[title] = seeds = [
            study.cell((name, seed), _scores, study, name, make(seed), seed, n_folds)
            for seed in study.seeds
        ]
        rows = [
            [method, *(spread((cell[method][key] for cell in seeds), 3) for key in _SCORES)]
            for method in seeds[0]
        ]
        study.table(title, ["", *_SCORES], rows)
    return results


def _generated(n_stays: int, seed: int) -> Dataset:
    names: dict[str, Any] = {"episode": "stay", "time": "hour", "action": "oxygen"}
    return Dataset.read(ward.generate_log(n_stays, seed), **names, ignore=["reward", "done"])


def _same(data: Dataset, seed: int) -> Dataset:
    return data


def _scores(study: Study, name: str, data: Dataset, seed: int, n_folds: int) -> dict[str, Any]:
    """Split the patients in three, test ``n_folds`` of the parts in turn, and pool the steps."""
    folds = np.random.default_rng(seed).permutation(data.n_episodes) % 3
    parts: list[dict[str, Floats]] = []
    truths: list[Bools] = []
    changes: list[Bools] = []
    for fold in range(n_folds):
        train, test = keep_episodes(data, folds != fold), keep_episodes(data, folds == fold)
        trial = Trial(study, f"{name}-{fold}", seed, partial(_same, train))
        last = np.where(test.steps > 0, np.roll(test.actions[:, 0], 1), np.nan)
        switches = np.diff(train.actions[:, 0])[train.steps[1:] > 0] != 0
        repeat = np.abs(np.nan_to_num(last, nan=train.actions.mean()) - switches.mean())
        parts.append(
            {method: _chances(trial, method, test) for method in _METHODS} | {_REPEAT: repeat}
        )
        truths.append(test.actions[:, 0] == 1)
        changes.append(np.abs(last - test.actions[:, 0]) == 1)
    on, changed, results = np.concatenate(truths), np.concatenate(changes), {}
    for method in parts[0]:
        chances, scores = np.concatenate([part[method] for part in parts]), []
        for at in (slice(None), changed):
            scores.append(roc_auc_score(on[at], chances[at]))
            scores.append(log_loss(on[at], chances[at].clip(_LEAST, 1 - _LEAST)))
        results[method] = dict(zip(_SCORES, scores, strict=True))
    return results


def _chances(trial: Trial, method: str, test: Dataset) -> Floats:
    rows = np.arange(len(test))
    if method in (LINEAR, MLP):
        cloning = trial.cloning(method)
        return cloning.probabilities(cloning.inputs.of(test).at(rows))[:, 1]
    batches = batches_in(trial.controller(method), test, rows)
    return np.vstack([batch.choose().probabilities for _, batch in batches])[:, 1]  # type: ignore[misc]

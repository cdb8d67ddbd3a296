"""Plain rules, against rules that were planted and against trying every tree."""

import itertools

import numpy as np
import pandas as pd
import pytest

from abc_control import Dataset
from abc_control.estimation.steps import Steps
from abc_control.evaluation.situations import Situations, in_words, round_cuts
from abc_control.evaluation.trees import Splits

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")


def splits(frame, targets):
    acted = frame.assign(action=np.arange(len(frame)) % 2)
    log, rows = Dataset.read(acted, independent=True, features=list(frame)), np.arange(len(frame))
    targets = np.array(targets, float).reshape(len(frame), -1)
    return Splits(Situations(log, rows, False), targets, Steps.of(log, rows, None))


def test_a_rule_is_found_though_neither_of_its_splits_shows_anything_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(10, size=(2000, 6)), columns=list("abcdef"))
    decoy = (frame.f > 4) & (rng.random(2000) < 0.1)  # what a greedy tree would split on
    found = splits(frame, ((frame.a > 4) ^ (frame.b > 4)) | decoy).leaves(3)
    expected = itertools.product(["a ≤ 4", "a > 4"], ["b ≤ 4", "b > 4"])
    assert {tuple(sorted(map(str, path))) for path in found} == set(expected)


def test_labels_and_empty_cells_are_put_in_words():
    rng = np.random.default_rng(0)
    lactate = np.where(rng.random(2000) < 0.3, np.nan, rng.integers(1, 9, 2000))
    frame = pd.DataFrame({"lactate": lactate, "unit": rng.choice(["ward", "icu"], 2000)})
    tree = splits(frame, (frame.unit == "icu") & ~(frame.lactate <= 4))
    assert {frozenset(map(str, path)) for path in tree.leaves(2)} >= {
        frozenset({"unit is icu", "lactate > 4 or missing"})
    }
    assert in_words(()) == "always"


@pytest.mark.parametrize("seed", range(5))
def test_no_tree_of_depth_two_is_better_and_the_leaves_part_the_rows(seed, monkeypatch):
    monkeypatch.setattr("abc_control.evaluation.trees._COSTS", (0, 0))
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(3, size=(400, 2)), columns=["a", "b"])
    frame = frame.mask(rng.random(frame.shape) < 0.2).assign(c=rng.choice(list("xyz"), 400))
    targets = (
        rng.normal(size=400)
        + rng.normal(size=(4, 4))[tuple(frame[["a", "b"]].fillna(3).astype(int).T.values)]
    )
    tree = splits(frame, targets)
    tests = [tree.situations.meet([one]) for one in tree.conditions]

    def error(rows):
        return rows.sum() * targets[rows].var() if rows.sum() >= 10 else np.inf

    def best(rows):
        return min(error(rows), *(error(rows & one) + error(rows & ~one) for one in tests))

    leaves = [tree.situations.meet(path) for path in tree.leaves(2)]
    assert (np.sum(leaves, axis=0) == 1).all()
    assert sum(map(error, leaves)) == pytest.approx(min(best(t) + best(~t) for t in tests))


def test_noise_gives_no_rule():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    assert splits(frame, rng.random(3000) < 0.3).leaves(3) == [()]


@pytest.mark.parametrize("scale", [1e-7, 1, 1e9])
def test_cuts_are_round_numbers_at_any_scale(scale):
    values = scale * np.random.default_rng(0).normal(size=2000)
    cuts = round_cuts(values, 20)
    assert len(cuts) == 19
    assert 0.0 in cuts
    assert all(cut == float(f"{cut:.2g}") for cut in cuts)

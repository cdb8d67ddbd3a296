import json
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from abc_control import InputError
from abc_control.experiments.studies.reasons_data import random_network
from abc_control.experiments.studies.reasons_peers import deletion, milp_check
from abc_control.reasons import (
    Network,
    all_reasons,
    order_free_features,
    smallest_features,
    sufficient_features,
)
from abc_control.solvers.verifier import Answer, Verifier

pytest.importorskip("highspy")


def linear(lead, slopes, **options):
    """Action 1 leads action 0 by  lead + slopes · x."""
    return Network([[np.zeros(len(slopes)), slopes]], [[0, lead]], **options)


# At the origin and radius 1, a can undo the lead of 3 alone, b and c together, and d not at all.
ADDER = linear(3, [4, 2, 2, 0], names=list("abcd"), labels=["wait", "treat"])
ORIGIN = np.zeros(4)
METHODS = sufficient_features, order_free_features, smallest_features, all_reasons


def test_the_order_decides_which_minimal_set_deletion_finds():
    assert sufficient_features(ADDER, ORIGIN, 1).features == [0, 2]
    assert sufficient_features(ADDER, ORIGIN, 1, [3, 2, 1, 0]).features == [0, 1]
    assert sufficient_features(ADDER, ORIGIN, 1, ["c", "a", 1, "d"]).features == [0, 1]


def test_sensitivity_frees_the_weakest_features_first():
    network = linear(3, [2.5, 1, 1])
    assert sufficient_features(network, np.zeros(3), 1).features == [1, 2]
    assert sufficient_features(network, np.zeros(3), 1, "sensitivity").features == [0]


def test_radii_and_ranges_apply_to_their_own_features():
    assert sufficient_features(ADDER, ORIGIN, [0.1, 2, 0, 9]).features == [1]
    reason = sufficient_features(ADDER, ORIGIN, 1, ranges={"a": (0, None), 1: (-0.25, 0.5)})
    assert reason.features == []
    assert (reason.lower.tolist(), reason.upper.tolist()) == ([0, -0.25, -1, -1], [1, 0.5, 1, 1])
    assert "by up to 1 within their valid ranges" in str(reason)


def test_a_list_of_reasons_mentions_a_range_that_limits_only_a_later_one():
    result = all_reasons(ADDER, ORIGIN, 1, ranges={"b": (-1, 0)})
    assert [reason.features for reason in result.reasons] == [[0, 1], [0, 2]]
    assert "by up to 1 within their valid ranges:" in str(result)


def test_values_with_names_are_matched_by_name():
    row = pd.Series({"d": 4.0, "stay": 9.0, "c": 3.0, "b": 2.0, "a": 1.0})
    for x in (row, row.to_dict(), row.to_frame().T):
        assert sufficient_features(ADDER, x, 0.1).input.tolist() == [1, 2, 3, 4]


def test_a_change_in_either_head_counts():
    network = Network([[[0, 0], [1, 0], [0, 1], [0, 0]]], [[0, 0.5, -0.5, 0]], heads=[2, 2])
    reason = sufficient_features(network, [0, 0], 1)
    assert (reason.action, reason.features) == ((1, 1), [0, 1])
    assert [witness.action for witness in reason.witnesses] == [(0, 1), (1, 0)]


def test_a_feature_that_can_only_force_a_tie_stays_and_minimality_is_unproved():
    reason = sufficient_features(linear(1, [1, 0]), [0, 0], 1)
    assert (reason.features, reason.unproved, reason.witnesses) == ([0], [0], [])
    assert (reason.minimal, reason.n_unknown) == (False, 1)
    assert "Minimality is unproved" in str(reason)


def test_the_order_free_set_reports_the_radius_that_is_really_proved():
    reason = order_free_features(ADDER, ORIGIN, 1)
    assert (reason.features, reason.minimal) == ([0], False)
    assert 0.74 < reason.proved_radius[0] < 0.75  # (2 + 2) × 0.75 = 3
    assert reason.upper.tolist() == [0, *reason.proved_radius[1:]]
    assert "by up to 0.746." in str(reason)
    assert "only 74.6% of the radius" in str(reason)
    completed = order_free_features(ADDER, ORIGIN, 1, complete=True)
    assert (completed.features, completed.minimal) == ([0, 2], True)
    assert completed.proved_radius.tolist() == [1] * 4


def test_a_change_that_free_features_make_alone_is_no_witness_for_a_held_one():
    reason = order_free_features(linear(3, [3, 2, 2]), np.zeros(3), 1)
    assert (reason.features, reason.unproved, reason.witnesses) == ([0], [0], [])


def test_costs_choose_between_reasons():
    for costs, features in ([1, 5, 2, 1], [0, 2]), ({"a": 1, "b": 2, "c": 5, "d": 1}, [0, 1]):
        reason = smallest_features(ADDER, ORIGIN, 1, costs=costs)
        assert (reason.features, reason.cost, reason.optimal) == (features, 3, True)
    assert str(reason).endswith("It costs 3. No cheaper reason exists.")


def test_the_words_give_the_guarantee_and_each_witness():
    assert str(sufficient_features(ADDER, ORIGIN, 1)).splitlines() == [
        "The action stays treat while a and c keep these values and the rest move by up to 1.",
        "  a  held at 0; at -1 the action is wait",
        "  b  free from -1 to 1",
        "  c  held at 0; at -1, with b -1, the action is wait",
        "  d  free from -1 to 1",
        "Minimal: no held feature can be freed.",
    ]
    assert str(all_reasons(ADDER, ORIGIN, 1)).splitlines()[1:] == [
        "  a, b",
        "  a, c",
        "2 reasons in all: no other minimal set exists.",
        "Always needed: a",
        "Sometimes needed: b, c",
        "Never needed: d",
    ]


def test_the_words_show_a_small_move_of_a_large_value():
    reason = sufficient_features(ADDER, [0, 0, 0, 1234567], 0.25)
    assert "d  free from 1234566.75 to 1234567.25" in str(reason)


def test_a_larger_reason_in_a_complete_list_does_not_say_that_time_ran_out():
    small, large = all_reasons(linear(3, [2.5, 1, 1]), np.zeros(3), 1).reasons
    assert (small.optimal, large.optimal) == (True, None)
    assert "ran out" not in str(large)


def test_without_time_the_set_still_holds_and_nothing_else_is_claimed():
    reason = smallest_features(ADDER, ORIGIN, 1, budget=1e-12)
    assert (reason.features, reason.optimal, reason.minimal) == ([0, 1, 2, 3], False, False)
    assert "may exist" in str(reason)
    result = all_reasons(ADDER, ORIGIN, 1, budget=1e-12)
    assert (result.complete, result.never, result.undecided) == (False, [], [0, 1, 2, 3])
    assert "Never" not in str(result)


@cache
def solved(seed):
    """A decision, and all its sufficient and minimal sets, from HiGHS on every subset."""
    network = random_network([5, 7, 7, 4], seed, heads=[2, 2] if seed % 2 else None)
    x = np.random.default_rng(seed).normal(size=5)
    radius = 0.02
    while not sufficient_features(network, x, radius).features:
        radius *= 1.3
    radius *= 1.6
    check, sufficient = milp_check(network, x, radius, 60), []
    for size in range(6):
        for held in map(frozenset, combinations(range(5), size)):
            reach = radius * np.array([i not in held for i in range(5)])
            if any(s < held for s in sufficient) or check(x - reach, x + reach) == "unsat":
                sufficient.append(held)
    minimal = [held for held in sufficient if not any(s < held for s in sufficient)]
    return (network, x, radius), sufficient, minimal


def assert_witnesses_hold(network, reason):
    assert sorted([w.feature for w in reason.witnesses] + reason.unproved) == reason.features
    for witness in reason.witnesses:
        moves = abs(witness.input - reason.input)
        assert (moves <= reason.radius * (1 + 1e-12)).all()
        assert [i for i in reason.features if moves[i]] == [witness.feature]
        scores = network(witness.input).reshape(len(network.heads), -1)
        assert scores.argmax(axis=1).tolist() == np.ravel(witness.action).tolist()
        assert witness.action != reason.action


@pytest.mark.parametrize("seed", range(6))
def test_every_method_gives_a_set_that_the_oracle_finds_minimal(seed):
    query, _, minimal = solved(seed)
    rng = np.random.default_rng(seed)
    reasons = [
        smallest_features(*query),
        smallest_features(*query, costs=rng.uniform(1, 10, 5)),
        sufficient_features(*query, rng.permutation(5)),
        sufficient_features(*query, "sensitivity"),
        order_free_features(*query, complete=True),
        *all_reasons(*query).reasons,
    ]
    for reason in reasons:
        assert reason.minimal
        assert set(reason.features) in minimal
        assert_witnesses_hold(query[0], reason)


@pytest.mark.parametrize("seed", range(6))
def test_no_minimal_set_is_smaller_than_the_smallest_or_cheaper_than_the_cheapest(seed):
    query, _, minimal = solved(seed)
    smallest = smallest_features(*query)
    assert smallest.optimal
    assert len(smallest.features) == min(len(held) for held in minimal)

    costs = np.random.default_rng(seed).uniform(1, 10, 5)
    least_cost = min(costs[list(held)].sum() for held in minimal)
    assert smallest_features(*query, costs=costs).cost == pytest.approx(least_cost)


@pytest.mark.parametrize("seed", range(6))
def test_all_reasons_are_the_oracles_minimal_sets(seed):
    query, _, minimal = solved(seed)
    always, ever = frozenset.intersection(*minimal), frozenset.union(*minimal)
    result = all_reasons(*query)
    assert result.complete
    assert [reason.features for reason in result.reasons] == [sorted(held) for held in minimal]
    assert result.always == sorted(always)
    assert result.sometimes == sorted(ever - always)
    assert result.never == sorted(set(range(5)) - ever)
    assert result.undecided == []


@pytest.mark.parametrize("seed", range(6))
def test_the_order_free_set_is_in_every_reason_and_holds_just_as_far_as_it_says(seed):
    query, _, minimal = solved(seed)
    network, x, radius = query
    reason = order_free_features(*query)
    assert reason.features == sorted(frozenset.intersection(*minimal))

    check = milp_check(network, x, radius, 60)
    assert check(reason.lower, reason.upper) == "unsat"
    if reason.proved_radius[0] < radius:
        further = (reason.upper - x) * 1.02
        assert check(x - further, x + further) == "sat"


def test_the_oracles_cases_are_not_trivial():
    assert sum(len(solved(seed)[2]) > 1 for seed in range(6)) >= 3


@pytest.mark.parametrize("seed", range(6))
def test_whichever_queries_time_out_every_claim_is_true(seed, monkeypatch):
    query, sufficient, minimal = solved(seed)
    always, ever = frozenset.intersection(*minimal), frozenset.union(*minimal)
    rng, split, n_unknown = np.random.default_rng(seed), Verifier._split, 0
    timeout = Answer("unknown", cause="timeout")
    monkeypatch.setattr(Verifier, "_split", lambda *a: timeout if rng.random() < 0.3 else split(*a))
    for _ in range(8):
        result = all_reasons(*query)
        found = [set(reason.features) for reason in result.reasons]
        assert not result.complete or found == minimal
        assert set(result.always) <= always
        assert set(result.sometimes) <= ever - always
        assert not set(result.never) & ever
        roles = result.always + result.sometimes + result.never + result.undecided
        assert sorted(roles) == list(range(5))
        others = smallest_features(*query), order_free_features(*query, complete=True)
        for reason in (sufficient_features(*query), *others, *result.reasons):
            assert set(reason.features) in sufficient
            assert not reason.minimal or set(reason.features) in minimal
            assert not reason.optimal or len(reason.features) == min(map(len, minimal))
            assert_witnesses_hold(query[0], reason)
            n_unknown += reason.n_unknown
    assert n_unknown


def test_deletion_on_fifty_inputs_agrees_with_the_oracle():
    network, x = random_network([50, 8, 8, 3], 1), np.random.default_rng(0).normal(size=50)
    reason = sufficient_features(network, x, 0.3, timeout=60)
    assert 5 < len(reason.features) < 45
    assert deletion(milp_check(network, x, 0.3, 60), x, 0.3, range(50)) == (reason.features, 0)
    assert_witnesses_hold(network, reason)


@pytest.mark.parametrize("method", METHODS)
def test_results_convert_to_json_and_draw(method):
    pytest.importorskip("matplotlib")
    result = method(linear(3, [4, 2, 2, 0], names=["$a^$", "b", "c", "d"]), ORIGIN, 1)
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    first = plain["reasons"][0] if method is all_reasons else plain
    assert first["witnesses"][0] == {"feature": 0, "input": [-1, 0, 0, 0], "action": 0}
    figure = result.plot()
    figure.draw_without_rendering()  # would fail if the name were taken for mathematics
    assert figure.axes[0].get_yticklabels()[0].get_text().startswith("$a^$")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": [0, 0, 0]}, "the input has 3 values, but the network has 4 inputs"),
        ({"x": np.zeros((2, 2))}, r"shape \(2, 2\)"),
        ({"x": [0, np.nan, 0, 0]}, "nan for 'b'"),
        ({"x": {"a": 0, "b": 0, "d": 0}}, "no value for 'c'"),
        ({"x": [-0.75, 0, 0, 0]}, "'wait' and 'treat' tie"),
        ({"radius": -1}, "zero or more"),
        ({"radius": np.inf}, "finite"),
        ({"radius": 1e200}, "too large to verify"),
        ({"order": [0, 1, 2]}, "'d' 0 times"),
        ({"order": [1, 2, 3, 4]}, "neither an index from 0 to 3"),
        ({"order": "reverse"}, "must be 'sensitivity'"),
        ({"ranges": {"a": (1, 2)}}, "outside its valid range"),
        ({"ranges": {"a": (1, -1)}}, "runs backwards"),
        ({"ranges": (0, 1)}, "pair for each"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"network": "policy.onnx"}, "Network.read"),
        ({"network": Network([np.ones((1, 4))], [[0]])}, "one output makes no choice"),
        ({"costs": [1, 0, 1, 1]}, "positive"),
    ],
)
def test_unusable_arguments_are_named(options, message):
    method = smallest_features if "costs" in options else sufficient_features
    with pytest.raises(InputError, match=message):
        method(**{"network": ADDER, "x": ORIGIN, "radius": 1} | options)

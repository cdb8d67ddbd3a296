"""Limits hold in every decision, and in the values. ABC_CONTROL_DECISIONS lengthens the search."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset, InputError, InputWarning, Limits
from abc_control.evaluation.monitoring.sources import decisions_in
from toy_logs import TABLE, table_controller

N_DECISIONS = int(os.environ.get("ABC_CONTROL_DECISIONS", 12_000))
KINDS = "number", "pair", "level", "label"


def random_log(rng, kind, n_rows):
    frame = pd.DataFrame({"x": rng.normal(size=n_rows).round(2), "y": rng.normal(size=n_rows)})
    frame["episode"] = np.cumsum(rng.random(n_rows) < 0.05)
    draws = {"level": [0, 0.1, 0.4, 1, 2], "label": ["off", "low", "high"]}
    for name in ("a", "b")[: 1 + (kind == "pair")]:
        cells = rng.choice(draws[kind], n_rows) if kind in draws else rng.normal(1, 1, n_rows)
        kept = np.maximum.accumulate(np.arange(n_rows) * (rng.random(n_rows) < 0.5))
        frame[name] = pd.Series(cells[kept]).mask(rng.random(n_rows) < 0.02)
    frame["reward"] = rng.normal(size=n_rows) + frame.x * pd.factorize(frame.a, sort=True)[0] / 50
    return frame.assign(x=frame.x.mask(rng.random(n_rows) < 0.05))


def random_limits(rng, kind):
    """Limits, and for each condition a function that says the same. NaN meets any condition."""
    at, level = round(rng.normal(), 1), round(rng.uniform(0, 2), 1)
    conditions = {f"x > {at} and a > {level}": lambda r, _: not r["x"] <= at and r["a"] > level}
    conditions["a < y - 1"] = lambda row, _: row["a"] < row["y"] - 1
    if kind == "pair":
        conditions["a + b > 2.5"] = lambda row, _: row["a"] + row["b"] > 2.5
    numbers = {"low": rng.uniform(-1, 0.5), "high": {"a": rng.uniform(0.5, 3)}}
    numbers["max_change"] = rng.choice([0.3, rng.uniform(0, 1.5)])
    if kind == "label":
        numbers = {}
        conditions = {
            f"x < {at} and a != 'off'": lambda row, _: not row["x"] >= at and row["a"] != "off",
            "previous(a, 'low') == 'off' and a == 'high'": lambda row, before: (
                row["a"] == "high" and bool(before) and before[-1]["a"] not in ("low", "high")
            ),
        }
    given = {name: value for name, value in numbers.items() if rng.random() < 0.6}
    conditions = {text: test for text, test in conditions.items() if rng.random() < 0.5}
    return Limits(**given, min_hold=int(rng.choice([1, 2, 5])), forbid=[*conditions]), conditions


def breaks(limits, conditions, before, row):
    """The limits, spelled out one decision at a time."""
    columns = [name for name in "ab" if name in row]
    if limits.low is not None and any(row[c] < limits.low for c in columns):
        return True
    if limits.high is not None and row["a"] > limits.high["a"]:
        return True
    if before and limits.max_change is not None:
        changes = (abs(row[c] - before[-1][c]) for c in columns)
        if not all(change <= limits.max_change * (1 + 1e-9) for change in changes):
            return True
    if before and limits.min_hold > 1 and any(row[c] != before[-1][c] for c in columns):
        held = before[-limits.min_hold :]
        if len(held) < limits.min_hold or any(r[c] != held[-1][c] for r in held for c in columns):
            return True
    return any(test(row, before) for test in conditions.values())


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_no_decision_breaks_a_limit(kind):
    rng, n_decided, n_stuck, n_fits = np.random.default_rng(KINDS.index(kind)), 0, 0, 0
    columns = ["a", "b"] if kind == "pair" else "a"
    while n_decided < N_DECISIONS / len(KINDS):
        (limits, conditions), frame = random_limits(rng, kind), random_log(rng, kind, 300)
        fallback = "usual-practice", "hold-last", frame[columns].dropna().to_numpy()[0]
        options = (
            {"belief": "response", "n_updates": 30} if n_fits % 5 == 1 else {"encoder": "identity"}
        )
        config = Config(**options, history=1, evidence_penalty=0, limits=limits, miss_rate=0.3)
        roles = {
            "action": columns,
            "features": ["x", "y"],
            "ignore": ["reward"] * (n_fits % 5 == 2),
        }
        controller = Controller.fit(Dataset.read(frame, **roles), config).with_fallback(
            fallback[n_fits % 3]
        )
        later, n_fits = random_log(rng, kind, min(N_DECISIONS // 16, 5000)), n_fits + 1
        decided = controller.decide_all(later, every_step=True)
        rows = later.to_dict("records")
        for i, (step, action) in enumerate(zip(decided.step, decided.action, strict=True)):
            before = rows[i - min(step, 6) : i]
            if np.all(pd.isna(action)):
                n_stuck += 1
                if kind in ("level", "label"):  # then no action at all would have done
                    tried = (rows[i] | {"a": label} for label in frame.a.dropna().unique())
                    assert all(breaks(limits, conditions, before, row) for row in tried)
                continue
            row = rows[i] | dict(zip("ab", np.atleast_1d(action).tolist(), strict=False))
            assert not breaks(limits, conditions, before, row), (limits, before, row)
            n_decided += 1
            if i % 150 == 0:
                assert controller.decide(later[i - step : i + 1]).action == pytest.approx(action)
    print(f"{n_decided} decisions of {n_fits} fits; {n_stuck} steps had no action")
    assert n_stuck < n_decided


SHORTCUT = [
    [(0, "safe", 1.0)],
    [(0, "go", 0.0), (1, "jump", 10.0)],
    [(0, "go", 0.0), (1, "safe", 0.0)],
]


@pytest.mark.parametrize(
    "config", [TABLE, Config(belief="response", history=1, n_updates=900, epsilon=np.inf)]
)
def test_values_do_not_count_on_a_later_action_that_is_forbidden(config):
    free = table_controller(SHORTCUT * 60, config)
    limited = free.limited(Limits(forbid="x0 > 0 and action == 'jump'"))
    assert (free.decide([0]).action, limited.decide([0]).action) == ("go", "safe")
    assert limited.decide([0]).versus("go").value == pytest.approx(0, abs=0.5)
    assert limited.limited(None).decide([0]).action == "go"


def ramp(**limits):
    """More is better, from 0 to 10."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(0, 10, 400)
    data = Dataset.from_arrays(rng.random(400), actions, actions, timeouts=np.arange(400) % 4 == 3)
    return Controller.fit(data, replace(TABLE, discount=0, limits=Limits(**limits)))


def test_the_explanation_names_the_limit_that_changed_the_choice():
    decision = ramp(max_change=1, high=20).decide([0.5, 0.5], [3.0])
    assert decision.action == pytest.approx(4)
    assert decision.limited == ("action changes by at most 1",)
    assert decision.unlimited_action > 8
    for text in (decision.reason, decision.to_html(versus=9), decision.to_dict()["reason"]):
        assert "A limit changed the choice" in text
    assert "It breaks a limit: action changes by at most 1." in decision.to_html(versus=9)
    assert ramp(high=20).decide([0.5]).limited == ()


def test_a_condition_moves_a_continuous_action_to_its_edge():
    assert ramp(forbid="x0 > 0.2 and action > 4.25").decide([0.5]).action == 4.25


def test_limits_that_clash_give_no_decision_unless_change_may_give_way():
    limits = {"max_change": 1, "forbid": "x0 > 0.6 and action > 2"}
    with pytest.raises(InputError, match=r"breaks: action changes by at most 1\. .* give_way"):
        ramp(**limits).decide([0.5, 0.7], [8.0])
    with pytest.raises(InputError, match="The last action is not known"):
        ramp(**limits).decide([0.5, 0.5], [None])
    with pytest.raises(InputError, match="Loosen"):
        ramp(forbid="action > -1000 * x0", low=0, give_way=True).decide([0.5])
    decision = ramp(**limits, give_way=True).decide([0.5, 0.7], [8.0])
    assert (decision.action, decision.broken) == (2, ("action changes by at most 1",))
    assert "BREAKS" in decision.reason


def test_a_policy_holds_each_action_for_the_least_time():
    episodes = [[(x, a, float(a == x))] for x in (0, 1) for a in (0, 1)] * 5
    policy = table_controller(episodes, replace(TABLE, limits=Limits(min_hold=3))).policy()
    assert [policy([x]) for x in (0, 1, 1, 1, 0, 0, 0, 0)] == [0, 0, 0, 1, 1, 1, 0, 0]


def test_a_log_that_switches_at_every_step_does_not_freeze_the_controller_that_it_judges():
    controller, rng = ramp(min_hold=2), np.random.default_rng(1)
    log = pd.DataFrame({"x0": rng.random(200), "action": rng.uniform(0, 5, 200), "reward": 0.0})
    followed = log.assign(action=log.action[::2].repeat(2).to_numpy())
    assert (controller.decide_all(log, every_step=True).action[1:] == log.action.shift()[1:]).all()
    for one in (log, followed):
        advice = decisions_in(controller._model, one, None, False).actions[:, 0]
        np.testing.assert_array_equal(advice[1::2], one.action[::2])
        assert np.median(advice[::2]) > 8


def test_a_limit_on_change_holds_across_an_outage(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"time": range(300), "x": rng.random(300), "action": rng.uniform(0, 10, 300)}
    )
    config = replace(TABLE, discount=0, history=3, limits=Limits(max_change=1))
    controller = Controller.fit(Dataset.read(log.assign(reward=log.action)), config)
    resumed = pd.DataFrame({"time": [0, 1, 2, 50], "x": 0.5, "action": [1.5, 2.5, 3.5, None]})
    with pytest.warns(InputWarning, match="gap in time"):
        decision, table = controller.decide(resumed), controller.decide_all(resumed)
    assert decision.action == table.action[0] == 4.5
    decision.record(tmp_path / "r.jsonl")
    assert controller.replay(tmp_path / "r.jsonl")[0].differences == ()


def test_limits_are_saved_recorded_and_edited_from_the_command_line(cli, tmp_path):
    model, log, rules, record = (tmp_path / n for n in ("m.abc", "now.csv", "l.toml", "r.jsonl"))
    ramp().save(model)
    before = Controller.load(model).fingerprint
    rules.write_bytes("min-hold = 3\r\nhigh = 6 # °\r\n".encode("utf-16"))
    assert cli("edit", model, "--limits", rules, "--fallback", "2.5", "--out", model)[0] == 0
    controller = Controller.load(model)
    assert controller.config.limits == Limits(min_hold=3, high=6)
    assert controller.fingerprint != before
    for rows, action in (("1,1,1", "6"), ("2,1,1", "1")):
        log.write_text("x0,action\n" + "".join(f"0.5,{a}\n" for a in [*rows.split(","), ""]))
        assert f"step 3: {action} (" in cli("decide", model, log, "--record", record)[1]
    assert cli("replay", model, record)[:2] == (0, "Replayed 2 decisions: none differed.\n")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"forbid": "x9 > 1 and action == 'go'"}, "'x9' is not one of"),
        ({"forbid": "action == 'jmup'"}, "'jmup' is no label"),
        ({"forbid": "x0 > 1"}, "must also say which 'action'"),
        ({"forbid": "next(x0) > 1 and action == 'go'"}, "not known at a decision"),
        ({"forbid": "x0 + (action == 'go')"}, "not a condition"),
        ({"high": 3}, "needs numbers"),
        ({"low": {"dose": 0}}, "names 'dose'"),
        ({"max_change": -1}, "must be a number"),
        ({"min_hold": 0}, "must be an integer"),
        ({"maximum": 3}, "'maximum' is no limit"),
    ],
)
def test_a_limit_that_could_not_do_what_was_meant_is_refused(limits, message):
    with pytest.raises(InputError, match=message):
        table_controller(SHORTCUT, replace(TABLE, limits=limits))

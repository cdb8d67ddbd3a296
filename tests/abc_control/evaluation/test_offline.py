"""The estimates, against processes whose values are known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import wards

from abc_control import Controller, Dataset, InputError
from abc_control.estimation.bootstrap import effective_size, mean
from abc_control.evaluation.training_rows import copied_rows
from abc_control.experiments.ward import generate_log
from toy_logs import QUICK, TABLE, drift, drift_arrays, table_controller

# Three states. Action 1 earns more and tends to lead to state 2, which earns most.
REWARDS = np.array([[0.0, 0.4], [0.2, 0.6], [0.8, 1.2]])
MOVES = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
CHANCES = np.array([0.85, 0.7, 0.45])  # that the log takes action 1
ENDING, LIMIT, GAMMA = 0.25, 4, 0.9


def logged(n, seed, first_id=0):
    rng, rows = np.random.default_rng(seed), []
    for episode in range(first_id, first_id + n):
        state = rng.integers(3)
        for _ in range(LIMIT):
            action, done = int(rng.random() < CHANCES[state]), rng.random() < ENDING
            reward = REWARDS[state, action] + 0.3 * rng.normal()
            rows.append((episode, state, action, reward, done, CHANCES[state]))
            state = np.searchsorted(MOVES[action].cumsum(), rng.random())
            if done:
                break
    return pd.DataFrame(rows, columns=["id", "state", "action", "reward", "done", "chance"])


def exact(chances):
    """The expected return, as far as the time limit, of taking action 1 with these chances."""
    policy, values = np.column_stack([1 - chances, chances]), np.zeros(3)
    for _ in range(LIMIT):
        values = np.sum(policy * (REWARDS + GAMMA * (1 - ENDING) * MOVES @ values), axis=1)
    return values.mean()


def fit(frame):
    data = Dataset.read(frame, episode="id", terminal="done", features=["state"])
    return Controller.fit(data, replace(TABLE, discount=GAMMA))


@pytest.fixture(scope="module")
def controller():
    controller = fit(logged(400, 0, first_id=10_000))
    assert [controller.decide([state]).action for state in range(3)] == [1, 1, 1]
    return controller


@pytest.mark.parametrize("given", [{}, {"probability": "chance", "probability_of": 1}])
def test_every_estimate_finds_the_exact_value(controller, given):
    frame = logged(3000, 1)
    result = controller.evaluate(frame, **given)
    assert result.probabilities == ("logged" if given else "estimated")
    assert result.logged_value.value == pytest.approx(exact(CHANCES), abs=0.05)
    assert set(result.values) == {"fqe", "dr", "model"}
    for method, estimate in result.values.items():
        assert estimate.value == pytest.approx(exact(np.ones(3)), abs=0.1)
        assert result.gains[method].value == pytest.approx(
            estimate.value - result.logged_value.value
        )
    assert result.agreement.value == pytest.approx(frame.action.mean())
    previous = frame.groupby("id").action.shift()
    assert result.agreement_on_changes.value == frame.action[previous == 1 - frame.action].mean()
    assert result.repetition.value == pytest.approx(
        (previous == frame.action)[previous.notna()].mean()
    )
    assert (result.verdict, result.doubts, result.supported.value) == ("better", {}, 1)


def test_the_intervals_cover_the_exact_gain_and_are_not_much_wider_than_they_need_be(controller):
    found = [controller.evaluate(logged(150, 100 + seed)).gains["dr"] for seed in range(20)]
    assert sum(e.low <= exact(np.ones(3)) - exact(CHANCES) <= e.high for e in found) >= 18
    spread = np.std([e.value for e in found])
    assert np.median([e.high - e.low for e in found]) < 2 * 2 * 1.96 * spread


def offers(n, seed):
    """Whoever acted saw who would do well anyway, and the log omits it. The offer adds 0.2."""
    rng = np.random.default_rng(seed)
    well = rng.random(n) < 0.5
    chance = np.where(well, 0.8, 0.2)
    action = 1 * (rng.random(n) < chance)
    reward = well + 0.2 * action + 0.1 * rng.normal(size=n)
    return pd.DataFrame(
        {"x": rng.integers(2, size=n), "action": action, "reward": reward, "p": chance}
    )


def test_logged_probabilities_undo_a_reason_that_the_features_omit():
    data = Dataset.read(offers(400, 0), features=["x"], independent=True)
    controller, frame = Controller.fit(data, TABLE), offers(3000, 1)
    assert controller.evaluate(frame).gains["dr"].low > 0.25
    gain = controller.evaluate(frame, probability="p", probability_of=1).gains["dr"]
    assert gain.low < 0.1 < gain.high < 0.2


def test_a_log_that_followed_the_advice_has_no_gain_at_all(controller):
    result = controller.evaluate(logged(200, 2).assign(action=1))
    gain = result.gains["dr"]
    assert (gain.low, gain.high) == pytest.approx((0, 0), abs=1e-9)
    assert result.verdict == "cannot tell"


def test_a_controller_that_learnt_the_wrong_lesson_is_called_worse():
    misled = fit(logged(400, 0, first_id=10_000).eval("reward = -reward"))
    result = misled.evaluate(logged(3000, 1))
    assert result.verdict == "worse"
    assert result.values["dr"].value == pytest.approx(exact(np.zeros(3)), abs=0.1)


def test_closing_rows_and_rows_without_an_action_keep_their_rewards():
    controller = table_controller([[(0, "a", 0), (1, "a", 0), (2, "a", 0)]] * 6)
    actions = ["a", None, "a", None] * 40
    rewards, ends = [1.0, 2, 3, 4] * 40, [0, 0, 0, 1] * 40
    with pytest.warns(match="without an action"):
        log = Dataset.from_arrays([0, 1, 2, 3] * 40, actions, rewards, terminals=ends)
    result = controller.evaluate(log)
    total = 1 + 2 * 0.99 + 3 * 0.99**2 + 4 * 0.99**3
    assert (result.n_steps, result.logged_value.value) == (80, pytest.approx(total))
    assert result.values["dr"].value == pytest.approx(total)


def test_continuous_actions_are_valued_as_rollouts_value_them():
    controller = Controller.fit(drift(), QUICK)
    result = controller.evaluate(drift(n_episodes=150, seed=1))
    rng, returns = np.random.default_rng(2), []
    for position in drift_arrays(150, seed=1)["observations"][::15, 0][:60]:
        total = 0.0
        for step in range(15):
            position += 0.3 * controller.decide([position, rng.random()]).action
            total -= 0.99**step * abs(position)
        returns.append(total)
    gain = np.mean(returns) - result.logged_value.value
    assert result.verdict == "better"
    assert result.gains["dr"].value == pytest.approx(gain, rel=0.15)


def test_few_episodes_cannot_tell(controller):
    for n in (1, 2, 25):
        result = controller.evaluate(logged(n, 4))
        assert result.verdict == "cannot tell"
        assert "The data cannot tell" in str(result)
        assert (result.logged_value.low is None) == (n == 1)
        json.dumps(result.to_dict(), allow_nan=False)


def test_an_action_that_the_held_out_log_never_took_cannot_be_valued(controller):
    result = controller.evaluate(logged(300, 5).assign(action=0))
    assert result.verdict == "cannot tell"
    assert "nothing like 100%" in result.doubts["dr"]


@pytest.mark.parametrize("split", ["same log", "later stays"])
def test_the_real_icu_log_cannot_tell(cli, shared_data, tmp_path, split):
    log, model = shared_data / "logs" / "icu_demo_4h.csv", tmp_path / "m.abc"
    frame = pd.read_csv(log)
    columns = {"episode": "stay", "time": "time", "action": "vasopressor", "terminal": "done"}
    part = frame if split == "same log" else frame[frame.stay.isin(frame.stay.unique()[::2])]
    Controller.fit(Dataset.read(part, **columns, reward="survived"), QUICK).save(model)
    status, output, _ = cli("evaluate", model, log)
    assert status == 0
    assert "The data cannot tell" in output
    assert "that trained the model" in output


def test_a_column_of_probabilities_is_found_and_read_as_the_log_shows(controller):
    frame = logged(600, 6)
    named = controller.evaluate(frame, probability="chance", probability_of=1).values
    taken = np.where(frame.action == 1, frame.chance, 1 - frame.chance)
    for column, meaning in (
        (frame.chance, "action 1"),
        (1 - frame.chance, "action 0"),
        (taken, "action taken"),
    ):
        result = controller.evaluate(frame.assign(Propensity=column))
        assert result.values["dr"].value == pytest.approx(named["dr"].value)
        assert f"probability of the {meaning}" in " ".join(result.notes)
    mixed = frame.assign(p=taken).sort_values("id", ascending=False, kind="stable")
    assert controller.evaluate(mixed, probability=mixed.p).values == named
    other = controller.evaluate(frame.assign(prob=0.02))
    assert other.probabilities == "estimated"
    assert "'prob' was not used" in " ".join(other.notes)
    assert "do not fit" in " ".join(controller.evaluate(frame, probability="chance").notes)


def test_response_networks_forget_the_episodes_that_judge_them():
    frame, model = wards.frame(), wards.controller()._model
    held = frame.stay.isin(frame.stay[model.held_out])
    fresh = Controller.fit(
        Dataset.read(frame[~held], **wards.COLUMNS, ignore=["site"]), model.search.config
    )
    result = wards.controller().evaluate(frame)
    assert replace(result, notes=()) == replace(fresh.evaluate(frame[held]), notes=())


def test_episodes_that_trained_the_model_are_left_out_and_the_others_leave_the_model():
    controller, frame = wards.controller("dynamics"), wards.frame()
    model = controller._model
    held = [
        model.search.data.episode_ids[e]
        for e in np.unique(model.search.data.episodes[model.held_out])
    ]
    expected = controller.without(held).evaluate(frame[frame.stay.isin(held)])
    for log in (frame, frame.eval("stay = stay + 500")):
        result = controller.evaluate(log)
        assert replace(result, notes=()) == replace(expected, notes=())
        assert f"{60 - len(held)} episodes that trained" in result.notes[0]
    with pytest.raises(InputError, match="trained on every episode"):
        controller.evaluate(frame[~frame.stay.isin(held)])
    assert controller.evaluate(generate_log(20, seed=1)).n_episodes == 20  # the same ids


@pytest.mark.parametrize(
    "disguise",
    [
        lambda f: f.round(4),
        lambda f: (
            f.round(2).eval("id = id + 500").sort_values("id", ascending=False, kind="stable")
        ),
        lambda f: f.map(lambda cell: float(f"{cell:.4g}")),
        lambda f: f.astype("float32").eval("reward = 2 * reward"),
        lambda f: f[f.groupby("id").cumcount().between(2, 12)],
    ],
)
def test_a_disguised_copy_of_the_training_log_is_not_held_out(disguise):
    def table(seed):
        log = drift_arrays(seed=seed)
        cells = np.column_stack([log["observations"], log["actions"], log["rewards"]])
        frame = pd.DataFrame(cells, columns=["x", "noise", "action", "reward"])
        return frame.assign(id=np.arange(len(frame)) // 15)

    corpus, copy, fresh = (
        Dataset.read(frame, episode="id")
        for frame in (table(0), disguise(table(0)), disguise(table(1)))
    )
    assert len(np.unique(copy.episodes[copied_rows(corpus, copy) >= 0])) == 60
    assert (copied_rows(corpus, fresh) == -1).all()


def test_chance_repeats_of_a_discrete_system_are_kept_but_its_own_log_is_known():
    controller = fit(logged(400, 0))
    assert controller.evaluate(logged(400, 1)).n_episodes == 400
    assert controller.evaluate(logged(400, 0)).n_episodes == 60


def test_shares_are_those_of_single_decisions(cli, tmp_path):
    frame = generate_log(4, seed=7)
    frame.loc[5, "heart_rate"] = 10**6
    frame.to_csv(tmp_path / "new.csv", index=False)
    result = json.loads(
        cli("evaluate", wards.files(tmp_path)[0], tmp_path / "new.csv", "--json")[1]
    )
    decisions = [
        d for stay in range(1, 5) for d in wards.controller().review(frame, stay).decisions
    ]
    assert result["supported"]["value"] == pytest.approx(np.mean([d.supported for d in decisions]))
    advice = np.array([decision.action for decision in decisions])
    assert result["agreement"]["value"] == pytest.approx(np.mean(advice == frame.oxygen))


def test_imitation_has_agreement_and_no_value():
    frame = logged(300, 0)
    data = Dataset.read(frame, episode="id", features=["state"], ignore=["reward"])
    result = Controller.fit(data, TABLE).evaluate(logged(1000, 1, first_id=1000))
    assert result.agreement.value == pytest.approx(0.68, abs=0.04)
    assert (result.values, result.verdict, result.logged_value) == ({}, None, None)


def test_the_bootstrap_of_a_mean_is_the_textbook_interval():
    numbers = np.random.default_rng(0).normal(size=400)
    found = mean(numbers, seed=0)
    assert found.high - found.low == pytest.approx(2 * 1.96 * numbers.std() / 20, rel=0.06)
    assert effective_size(np.array([1.0, 1, 2, 0])) == pytest.approx(16 / 6)


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda f: f.drop(columns="reward"), {}, "no column 'reward'"),
        (lambda f: f, {"probability": "chanse"}, "Did you mean 'chance'"),
        (lambda f: f.assign(chance=70), {"probability": "chance"}, "probability is 70"),
        (
            lambda f: f.assign(chance=f.chance.where(f.index > 0)),
            {"probability": "chance"},
            "empty",
        ),
        (lambda f: f, {"probability": [0.5]}, "one a row"),
        (lambda f: f, {"probability_of": 1}, "name the column"),
        (lambda f: f, {"probability": "chance", "probability_of": 5}, "not a logged action"),
        (lambda f: f, {"env": "CartPole-v1"}, "either a log"),
        (lambda f: None, {}, "either a log"),
        (lambda f: f, {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(controller, change, options, named):
    with pytest.raises(InputError, match=named):
        controller.evaluate(change(logged(20, 1)), **options)

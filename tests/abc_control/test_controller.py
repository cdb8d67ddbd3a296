import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import abc_control
from abc_control import Config, Controller, Dataset, InputError, InputWarning
from toy_logs import QUICK, TABLE, drift, drift_arrays, histories, logged_again, table_controller

KINDS = [("mlp", False), ("mlp", True), ("gru", False), ("identity", False), ("identity", True)]
KINDS += [("response", False), ("response", True)]


@cache
def fitted(encoder="mlp", discrete=False, **options):
    options["belief" if encoder == "response" else "encoder"] = encoder
    config = replace(QUICK, history=2 if encoder == "gru" else 1, **options)
    return Controller.fit(drift(discrete=discrete, n_episodes=120), config)


@pytest.mark.parametrize(("encoder", "discrete"), KINDS)
def test_decisions_are_faithful_to_their_cases(encoder, discrete):
    controller = fitted(encoder, discrete)
    for history in histories(discrete=discrete):
        decision = controller.decide(*history)
        assert decision.value == pytest.approx(sum(c.weight * c.value for c in decision.cases))
        for candidate in decision.candidates:
            cases = candidate.cases
            assert sum(case.weight for case in cases) == pytest.approx(1)
            assert candidate.value == pytest.approx(sum(c.weight * c.value for c in cases))
            penalties = candidate.residual_penalty + candidate.evidence_penalty
            assert candidate.score == pytest.approx(candidate.value - penalties)
            assert candidate.supported == (candidate.residual <= controller.epsilon)
            assert len(cases) <= controller.config.belief_dim + 1
            assert not discrete or {r.action for c in cases for r in c.rows} == {candidate.action}
        if decision.usual_action is None:  # practice is a lottery
            values = [candidate.value for candidate in decision.candidates]
            assert min(values) <= decision.value - decision.advantage.value <= max(values)
            continue
        usual = decision.versus(decision.usual_action)
        assert decision.advantage.value == pytest.approx(decision.value - usual.value)
        assert decision.clear == (decision.advantage.low > 0)
        if decision.action != decision.usual_action:
            assert decision.supported
            assert decision.score > usual.score
            assert decision.value > usual.value


@pytest.mark.parametrize("discrete", [False, True])
def test_without_usual_practice_the_best_supported_score_wins_or_else_the_least_residual(discrete):
    controller, seen = fitted("identity", discrete, usual_practice=False), set()
    for history in [*histories(discrete=discrete), ([9.0, 0.5],)]:
        decision = controller.decide(*history)
        passing = [candidate.score for candidate in decision.candidates if candidate.supported]
        assert (decision.supported, decision.usual_action) == (bool(passing), None)
        if passing:
            assert decision.score == max(passing)
        else:
            assert decision.residual == min(c.residual for c in decision.candidates)
        seen.add(decision.supported)
    assert seen == {True, False}


@pytest.mark.parametrize(("encoder", "discrete"), KINDS)
def test_the_controller_pushes_towards_the_reward(encoder, discrete):
    controller = fitted(encoder, discrete)
    starts = [-1.6, -1.3, -1.0, 1.0, 1.3, 1.6]
    pushes = [-np.sign(x) * controller.decide([[x, 0.5]] * 2, [0]).action for x in starts]
    assert np.mean(pushes) > 0.5


def test_cited_rows_are_the_logged_ones():
    log, decision = drift_arrays(n_episodes=120), fitted().decide([1.0, 0.5])
    for row in (row for case in decision.cases for row in case.rows):
        index = 15 * row.episode + row.step
        assert list(row.observation.values()) == log["observations"][index].tolist()
        assert (row.action, row.reward) == (log["actions"][index], log["rewards"][index])
        assert row.reward_to_end == pytest.approx(
            log["rewards"][index : index + 15 - row.step].sum()
        )
        assert (row.steps_left, row.terminated, row.line) == (14 - row.step, False, None)
        if row.steps_left:
            assert row.next_observation["x0"] == log["observations"][index + 1, 0]
    proposed = {candidate.action for candidate in decision.candidates}
    assert proposed - set(log["actions"]) <= {decision.usual_action}
    assert len({candidate.action for candidate in decision.candidates}) == 16


@pytest.mark.parametrize("factor", [1e-6, 3.7, 1e9])
@pytest.mark.parametrize("encoder", ["mlp", "response"])
@pytest.mark.parametrize("discrete", [False, True])
def test_rescaling_the_rewards_changes_no_decision(factor, encoder, discrete):
    log, plain = drift_arrays(n_episodes=120, discrete=discrete), fitted(encoder, discrete)
    scaled = Controller.fit(
        Dataset.from_arrays(**log | {"rewards": factor * log["rewards"]}), plain.config
    )
    for history in histories(discrete=discrete):
        before, after = plain.decide(*history), scaled.decide(*history)
        assert (after.action, after.supported) == (before.action, before.supported)
        assert after.score == pytest.approx(factor * before.score, rel=1e-6)


def test_the_calibrated_threshold_misses_about_its_share_of_fresh_logged_steps():
    controller = fitted("identity", True, miss_rate=0.2, pool_radius=0)
    model, fresh = controller._model, drift_arrays(400, seed=5, discrete=True)
    assert np.mean(model.calibration.residuals > controller.epsilon) <= 0.2
    misses = [
        not next(c for c in controller.decide(x).candidates if c.action == action).supported
        for x, action in zip(fresh["observations"][::7], fresh["actions"][::7], strict=True)
    ]
    assert 0.02 < np.mean(misses) < 0.25


def test_epsilon_and_quantile_override_the_threshold_for_one_call():
    controller, history = fitted(), [2.5, 0.9]
    residuals = sorted(c.residual for c in controller.decide(history).candidates)
    assert 0 < residuals[3] < residuals[4]

    def passing(**threshold):
        candidates = controller.decide(history, **threshold).candidates
        return sorted(c.residual for c in candidates if c.supported)

    assert passing(epsilon=residuals[3]) == passing(quantile=0.25) == residuals[:4]
    assert passing(epsilon=np.inf) == passing(quantile=1) == residuals
    assert passing(quantile=1e-6) == residuals[:2]
    assert passing() == [r for r in residuals if r <= controller.epsilon]
    with pytest.raises(InputError, match="only one"):
        passing(epsilon=1, quantile=0.5)


def test_a_fitted_threshold_stays_in_force():
    assert fitted("identity", epsilon=0.25).decide([0, 0.5]).epsilon == 0.25
    decision = fitted("identity", quantile=0.5).decide([0, 0.5])
    assert sum(candidate.supported for candidate in decision.candidates) == 8


def test_with_no_support_usual_practice_is_carried():
    decision = fitted().decide([2.9, 0.5], epsilon=1e-6)
    assert (decision.supported, decision.unfamiliar) == (False, ())
    assert decision.action == decision.usual_action
    assert decision.cases


@pytest.mark.parametrize(("encoder", "discrete"), KINDS)
@pytest.mark.parametrize(
    "observation", [[1e9, 0.5], [0, 1e9], [-1e300, 1e300], [np.nan, np.nan], [None, 0.5]]
)
def test_absurd_input_is_unsupported_under_any_threshold(encoder, discrete, observation):
    for threshold in ({}, {"quantile": 1.0}):
        decision = fitted(encoder, discrete).decide([observation], **threshold)
        assert not decision.supported
        assert decision.unfamiliar
        assert np.isfinite([decision.value, decision.residual]).all()
        json.dumps(decision.to_dict(), allow_nan=False)


@pytest.mark.parametrize("encoder", ["mlp", "gru"])
def test_no_network_reads_further_than_the_edge_of_the_log(encoder):
    far, absurd = (fitted(encoder).decide([x, 0.5]) for x in (9.0, 1e9))
    assert (far.action, far.value) == (absurd.action, absurd.value)


def test_text_features_and_gaps_work_and_a_new_label_is_unsupported():
    rng = np.random.default_rng(0)
    unit, drug = rng.choice(["north", "south"], 600), rng.choice(["a", "b"], 600)
    level = np.where(rng.random(600) < 0.3, np.nan, rng.random(600))
    reward = (unit == "north") == (drug == "a")
    frame = pd.DataFrame(
        {"unit": unit, "level": level, "action": drug, "r": 1.0 * reward, "end": 1}
    )
    controller = Controller.fit(Dataset.read(frame, reward="r", terminal="end"), QUICK)
    for place, best in (("north", "a"), ("south", "b")):
        decision = controller.decide({"level": None, "unit": place})
        assert (decision.action, decision.supported) == (best, True)
    with pytest.warns(InputWarning, match="east"):
        assert not controller.decide({"level": 0.5, "unit": "east"}).supported


def test_forbidden_discrete_actions_are_not_candidates():
    controller = fitted("mlp", True)
    best = controller.decide([1.5, 0.5]).action
    decision = controller.decide([1.5, 0.5], forbidden=[best])
    assert {candidate.action for candidate in decision.candidates} == {-1, 0, 1} - {best}
    assert controller.decide([1.5, 0.5]).action == best
    for forbidden, message in (([-1, 0, 1], "every"), ([7], "7"), ([True, False, False], "True")):
        with pytest.raises(InputError, match=message):
            controller.decide([1.5, 0.5], forbidden=forbidden)


@pytest.mark.parametrize("candidates", ["logged", "uniform"])
def test_a_function_forbids_continuous_actions_and_others_take_their_place(candidates):
    controller = fitted("identity", candidates=candidates)
    decision = controller.decide([1.5, 0.5], forbidden=lambda push: push < 0.8)
    assert len(decision.candidates) == 16
    assert all(0.8 <= candidate.action <= 1 for candidate in decision.candidates)
    with pytest.raises(InputError, match="every"):
        controller.decide([1.5, 0.5], forbidden=lambda push: True)
    with pytest.raises(InputError, match="must be a function"):
        controller.decide([1.5, 0.5], forbidden=[0.5])


def test_the_same_history_gives_the_same_decision_from_any_thread():
    controller = fitted("identity", candidates="uniform")

    def decide(history):
        return controller.decide(*history).to_dict()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decide, histories())) == list(map(decide, histories()))


def test_a_logged_history_never_cites_its_own_episode():
    log = drift_arrays(n_episodes=120)
    decision = fitted().decide(log["observations"][45:50], log["actions"][45:49])
    assert decision.left_out == 3
    cited = {row.episode for c in decision.candidates for case in c.cases for row in case.rows}
    assert 3 not in cited
    assert fitted().decide(log["observations"][49] + 1e-4).left_out is None


def test_a_pooled_case_gives_up_the_left_out_rows_and_their_value():
    episodes = [[(7, "a", 0), (1, "a", 100)]] + [[(0, "a", 0), (1, "a", 2)]] * 5
    decision = table_controller(episodes).decide(logged_again(episodes, 0))
    assert [row.episode for row in decision.cases[0].rows] == [1, 2, 3, 4, 5]
    assert decision.value == decision.cases[0].value == 2


def test_an_action_that_only_the_left_out_episode_took_has_no_support():
    episodes = [[(7, "rare", 9)]] + [[(0, "usual", 1)]] * 5
    rare = (
        table_controller(episodes).decide(logged_again(episodes, 0), epsilon=np.inf).candidates[-1]
    )
    assert (rare.action, rare.cases, rare.value, rare.supported) == ("rare", (), None, False)


def test_one_long_episode_is_enough():
    log = drift_arrays(n_episodes=1, length=400)
    decision = Controller.fit(Dataset.from_arrays(**log), QUICK).decide(
        log["observations"][:50], log["actions"][:49]
    )
    assert decision.left_out == 0
    assert decision.cases
    assert 49 not in {row.step for case in decision.cases for row in case.rows}


@pytest.mark.parametrize("encoder", ["mlp", "gru", "identity"])
@pytest.mark.parametrize("rewards", [None, [0, 0], [1, 1]])
def test_the_smallest_and_dullest_log_fits(encoder, rewards):
    data = Dataset.from_arrays([[1.0], [1.0]], ["a", "a"], rewards)
    assert Controller.fit(data, Config(encoder=encoder, n_updates=3)).decide([1.0]).action == "a"


def test_discrete_imitation_gives_the_weights_on_each_action():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    actions = np.where(rng.random(3000) < np.where(x > 0, 0.9, 0.1), "on", "off")
    data = Dataset.from_arrays(x, actions, terminals=np.ones(3000))
    controller = Controller.fit(data, QUICK)
    errors = []
    for present in [*np.linspace(-0.9, -0.2, 15), *np.linspace(0.2, 0.9, 15)]:
        decision, expected = controller.decide([present]), 0.9 if present > 0 else 0.1
        assert decision.value is None
        assert decision.action == ("on" if expected > 0.5 else "off")
        errors.append(abs(decision.probabilities["on"] - expected))
        for action, probability in decision.probabilities.items():
            weights = [c.weight for c in decision.cases if {r.action for r in c.rows} == {action}]
            assert probability == pytest.approx(sum(weights))
        assert sum(decision.probabilities.values()) == pytest.approx(1)
    assert np.mean(errors) < 0.05
    assert controller.decide([0.5], forbidden="on").action == "off"
    assert not controller.decide([1e9]).supported


def test_a_vote_among_few_pooled_cases_stays_local_and_is_saved_so(tmp_path):
    rng = np.random.default_rng(0)
    x, fresh = rng.normal(size=(8000, 6)), rng.normal(size=(200, 6))

    def chance(x):
        return 1 / (1 + np.exp(-3 * x[:, 0]))

    actions = np.where(rng.random(8000) < chance(x), "on", "off")
    controller = Controller.fit(Dataset.from_arrays(x, actions, terminals=np.ones(8000)), QUICK)
    controller.save(tmp_path / "votes.abc")
    model = controller._model
    wide = Controller(replace(model, calibration=replace(model.calibration, n_neighbors=None)))
    local, loaded, everywhere = (
        np.array([one.decide(present).probabilities["on"] for present in fresh])
        for one in (controller, Controller.load(tmp_path / "votes.abc"), wide)
    )
    assert loaded.tolist() == local.tolist()
    assert np.mean((local - chance(fresh)) ** 2) < 0.7 * np.mean((everywhere - chance(fresh)) ** 2)
    assert controller.fingerprint != wide.fingerprint


def test_continuous_imitation_takes_the_least_residual_in_the_users_units():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    doses = np.column_stack([60 + 40 * x[:, 0], x[:, 1] ** 2])
    controller = Controller.fit(Dataset.from_arrays(x, doses, terminals=np.ones(2000)), QUICK)
    decision = controller.decide([0.5, -0.5])
    assert (decision.value, decision.probabilities) == (None, None)
    assert decision.residual == min(candidate.residual for candidate in decision.candidates)
    assert (np.abs(decision.action - [80, 0.25]) < [3, 0.08]).all()


def test_a_policy_decides_as_decide_does_and_heeds_what_was_really_done():
    controller, rng = fitted("gru"), np.random.default_rng(0)
    policy = controller.policy()
    for _ in range(2):
        policy.reset()
        assert policy.decision is None
        observations, actions, done = rng.random((20, 2)), [], None
        for t, observation in enumerate(observations):
            action = policy(observation, previous_action=done)
            expected = controller.decide(observations[: t + 1], actions)
            assert policy.decision.to_dict() == expected.to_dict()
            done = 0.123 if t % 3 == 1 else None
            actions.append(action if done is None else done)


def test_a_dataframe_decides_as_arrays_do():
    observations, actions = histories()[4]
    frame = pd.DataFrame(
        {"x1": observations[:, 1], "x0": observations[:, 0], "action": [*actions, None]}
    )
    controller = fitted("gru")
    assert controller.decide(frame).to_dict() == controller.decide(observations, actions).to_dict()
    earlier = controller.decide(observations[:3], actions[:2])
    assert controller.decide(frame, step=2).to_dict() == earlier.to_dict()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted().decide([[1, 2, 3]]), "3 features, but the model has 2"),
        (lambda: fitted().decide([[1, 2], [1, 2]]), "0 actions came with 2 observations"),
        (lambda: fitted().decide(pd.DataFrame({"x0": [1], "y": [1]})), "x1"),
        (lambda: fitted().decide([[1, 2]], step=1), "no step 1"),
        (lambda: fitted().decide([[1, 2]], epsilon=-1), "epsilon is -1"),
        (lambda: fitted().policy()([1, 2], previous_action=0.5), "first observation"),
        (lambda: Controller.fit(pd.DataFrame()), "must be a Dataset"),
        (lambda: Controller.fit(Dataset.from_arrays([1], [1]), TABLE), "at least 2"),
        (lambda: Config(encoder="lstm"), "'lstm'; choose from mlp, gru, identity"),
        (lambda: Config(history=0), "history is 0"),
        (lambda: Config(n_neighbors=2.5), "n_neighbors is 2.5"),
        (lambda: Config(miss_rate=float("nan")), "miss_rate is nan"),
        (lambda: Config(discount=1), "discount is 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_every_public_name_is_documented():
    assert all(getattr(abc_control, name).__doc__ for name in abc_control.__all__)


def test_the_residual_penalty_grows_with_the_noise_of_outcomes():
    def penalty(noise, **settings):
        arrays = drift_arrays()
        arrays["rewards"] += noise * np.random.default_rng(0).standard_normal(900)
        controller = Controller.fit(Dataset.from_arrays(**arrays), replace(TABLE, **settings))
        far = controller.decide([0.0, 1.5]).candidates[0]
        return far.residual_penalty / far.residual / controller._model.calibration.return_scale

    assert 1 <= penalty(0) < penalty(3) == pytest.approx(5)
    assert penalty(3, residual_penalty=0.5) == pytest.approx(0.5)


def test_more_rows_than_the_weight_matrix_can_count_are_refused(monkeypatch):
    monkeypatch.setattr("abc_control.selection.checks._MOST_ROWS", 899)
    with pytest.raises(InputError, match="900 rows; a fit takes at most 899"):
        Controller.fit(Dataset.from_arrays(**drift_arrays()))

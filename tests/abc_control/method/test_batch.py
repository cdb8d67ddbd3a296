from dataclasses import replace

import numpy as np
import pytest

from abc_control import Controller, Dataset
from abc_control.experiments import maze
from abc_control.method.acting import actor_of
from abc_control.method.log_batches import batches_in
from abc_control.method.rollouts import roll_out
from toy_logs import QUICK, drift_arrays


@pytest.mark.filterwarnings("ignore::abc_control.InputWarning")
@pytest.mark.parametrize("belief", ["dynamics", "response", "auto"])
@pytest.mark.parametrize("discrete", [True, False])
def test_a_batch_decides_as_decide_does(discrete, belief):
    rewards = belief != "auto"
    known = drift_arrays(discrete=discrete) | ({} if rewards else {"rewards": None})
    controller = Controller.fit(
        Dataset.from_arrays(**known), replace(QUICK, history=3, n_updates=40, belief=belief)
    )
    asked = drift_arrays(3, seed=1, discrete=discrete)
    asked["observations"][:15], asked["actions"][:15] = (
        known["observations"][:15],
        known["actions"][:15],
    )
    asked["observations"][[20, 33], 1] = 1e9, np.nan
    log = Dataset.from_arrays(**asked)
    ((rows, batch),) = batches_in(controller._model, log, np.arange(45))
    for threshold in ({}, {"quantile": 0.3}):
        choices = batch.choose(**threshold)
        assert not choices.supported[[20, 21, 22, 33]].any()
        for row in rows:
            start = row - row % 15
            history = (
                asked["observations"][start : start + 15],
                asked["actions"][start : start + 14],
            )
            decision = controller.decide(*history, step=row - start, **threshold)
            assert log.schema.action.decode(choices.actions[row]) == pytest.approx(decision.action)
            assert choices.supported[row] == decision.supported
            assert choices.residuals[row] == pytest.approx(decision.residual)
            if rewards:
                assert choices.values[row] == pytest.approx(decision.value)
            elif discrete:
                assert choices.probabilities[row] == pytest.approx(
                    [*decision.probabilities.values()]
                )


def test_episodes_in_step_equal_episodes_one_by_one():
    log = maze.generate_log(2000)
    controller = Controller.fit(log, replace(QUICK, history=2))
    runs = roll_out(
        [maze.make() for _ in range(4)], log.schema, actor_of(controller._model), range(4)
    )
    env, policy = maze.make(), controller.policy()
    for seed in range(4):
        policy.reset()
        path, rewards, over = [env.reset(seed=seed)[0]], [], False
        while not over:
            position, reward, terminated, cut, _ = env.step(policy(path[-1]))
            path.append(position)
            rewards.append(reward)
            over = terminated or cut
        np.testing.assert_allclose(runs.observations[seed], path)
        assert runs.terminated[seed] == terminated
        assert runs.returns(0.9)[seed] == pytest.approx(np.polyval(rewards[::-1], 0.9))

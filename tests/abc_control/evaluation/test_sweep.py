import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abc_control import Controller, Dataset, InputError, sweep
from abc_control.experiments import maze
from abc_control.method.rollouts import fresh_seeds
from toy_logs import TABLE, drift, drift_arrays


def test_each_point_is_the_mean_of_single_decisions():
    controller = Controller.fit(Dataset.from_arrays(**drift_arrays(20, discrete=True)), TABLE)
    asked = drift_arrays(30, seed=1, discrete=True, length=1)
    result = sweep(controller, Dataset.from_arrays(**asked), epsilons=[10, 0.01, 0.1])
    assert ([point.epsilon for point in result.points], result.n_decisions) == ([0.01, 0.1, 10], 30)
    for point in result.points:
        made = [controller.decide(seen, epsilon=point.epsilon) for seen in asked["observations"]]
        assert point.supported == pytest.approx(np.mean([one.supported for one in made]))
        assert point.value == pytest.approx(np.mean([one.value for one in made]))
        agreed = [one.action for one in made] == asked["actions"]
        assert point.usual_agreement == np.mean([one.action == one.usual_action for one in made])
        assert (point.agreement, point.true_return) == (pytest.approx(agreed.mean()), None)
    assert result.points[0].supported < result.points[-1].supported == 1
    with pytest.raises(InputError, match="finite numbers"):
        sweep(controller, epsilons=[-1])


def test_the_command_gives_the_return_of_the_policy(cli, tmp_path):
    controller = Controller.fit(maze.generate_log(1200), TABLE)
    controller.save(model := tmp_path / "maze.abc")
    options = "--env", maze.ENV_ID, "--episodes", 1, "--epsilons", "0.05", "--out", tmp_path / "out"
    assert cli("sweep", model, *options)[0] == 0
    env, policy, total, over = maze.make(), controller.policy(epsilon=0.05), 0.0, False
    position = env.reset(seed=fresh_seeds(0, 1)[0])[0]
    while not over:
        position, reward, arrived, cut, _ = env.step(policy(position))
        total, over = total + reward, arrived or cut
    (point,) = json.loads((tmp_path / "out" / "sweep.json").read_text())["points"]
    assert point["true_return"] == pytest.approx(total)
    assert (tmp_path / "out" / "sweep.png").read_bytes().startswith(b"\x89PNG")
    status, _, errors = cli("sweep", model, *options)
    assert (status, "exists" in errors) == (2, True)


@pytest.fixture(scope="module")
def pushing():
    return Controller.fit(drift(), TABLE)


def test_episodes_may_not_share_one_environment(pushing):
    env = maze.make()
    with pytest.raises(InputError, match="a new environment each time"):
        sweep(pushing, env=lambda: env, epsilons=[1], n_episodes=2)


def test_without_an_environment_it_recommends_by_the_lower_bound_of_evaluate(pushing):
    log = drift(seed=1)
    result = sweep(pushing, log, epsilons=[1e-4, 0.1, 1])
    expected = [pushing.evaluate(log, epsilon=point.epsilon) for point in result.points]
    for point, one in zip(result.points, expected, strict=True):
        assert vars(point.gain) == pytest.approx(vars(one.gains["dr"]))
    assert result.logged_return == pytest.approx(expected[0].logged_value.value)
    assert result.recommended is result.points[np.argmax([e.gains["dr"].low for e in expected])]
    assert result.recommended.epsilon > 1e-4
    assert 1 == result.points[0].usual_agreement > result.points[2].usual_agreement


def test_a_log_that_cannot_judge_gives_the_shares_and_no_recommendation(pushing):
    result = sweep(pushing, replace(drift(seed=1, n_episodes=2), rewards=None), epsilons=[1])
    assert (result.recommended, result.points[0].gain, result.n_decisions) == (None, None, 30)
    assert "No return is estimated" in result.notes[0]


def test_quantiles_counts_and_fits_make_a_grid(pushing):
    log = replace(drift(seed=1, n_episodes=4), rewards=None)
    result = sweep(pushing, log, quantiles=[1, 0.25], n_candidates=[8, 4], fit_seeds=[0, 1])
    means, runs = result.to_frame(), result.to_frame(each_fit=True)
    assert means[["n_candidates", "quantile"]].values.tolist() == [
        [4, 0.25],
        [4, 1],
        [8, 0.25],
        [8, 1],
    ]
    assert means.value.tolist() == pytest.approx(
        runs.groupby(["n_candidates", "quantile"]).value.mean().tolist()
    )
    other = Controller.fit(drift(), replace(TABLE, seed=1))
    alone = sweep(other, log, quantiles=[1], n_candidates=[8]).points[0]
    assert result.runs[-1] == alone != result.runs[-3]


def test_the_command_writes_each_file_by_its_ending(pushing, cli, tmp_path):
    pushing.save(model := tmp_path / "m.abc")
    paths = [tmp_path / f"sweep.{ending}" for ending in ("pdf", "svg", "csv")]
    assert cli("sweep", model, "--quantiles", "0.5,1", *(f"--out={p}" for p in paths))[0] == 0
    assert [path.read_bytes()[:4] for path in paths[:2]] == [b"%PDF", b"<?xm"]
    assert pd.read_csv(paths[2])["quantile"].tolist() == [0.5, 1]

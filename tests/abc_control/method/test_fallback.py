"""What happens at an unsupported step, and what a policy hands to an environment."""

import json
from functools import cache

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.serialization import serialize_space

from abc_control import Controller, Dataset, InputError, Limits
from abc_control.corpus.readers.formats.spaces import describe_space, essentials
from toy_logs import TABLE, drift

NEAR, FAR = [[0.5, 0.5]] * 2, [[0.5, 0.5], [900, 0.5]]


@cache
def fitted(discrete):
    return Controller.fit(drift(discrete=discrete), TABLE)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(
    ("fallback", "name", "action"),
    [("hold-last", "hold-last", 1), (0, "fixed", 0), (lambda x, last: -last, "function", -1)],
)
def test_the_fallback_acts_only_where_the_choice_is_unsupported(discrete, fallback, name, action):
    usual, controller = fitted(discrete), fitted(discrete).with_fallback(fallback)
    assert usual.decide(FAR, [1]).fallback == "usual-practice"
    decision = controller.decide(FAR, [1])
    assert (decision.action, decision.fallback, decision.supported) == (action, name, False)
    assert "so this is the fallback" in decision.reason
    assert "so this is the fallback" in decision.to_html()
    supported = controller.decide(NEAR, [1])
    assert (supported.fallback, supported.supported, supported.action < 0) == (None, True, True)
    table = controller.decide_all(pd.DataFrame(FAR, columns=["x0", "x1"]).assign(action=[1, None]))
    assert (table.action[0], table.fell_back[0]) == (action, True)


def test_a_fallback_keeps_the_limits_and_usual_practice_stands_in_for_none():
    limited = fitted(False).limited(Limits(max_change=0.25)).with_fallback(-1)
    decision = limited.decide(FAR, [1])
    assert (decision.action, decision.fallback, decision.unlimited_action) == (0.75, "fixed", -1)
    assert fitted(True).with_fallback("hold-last").decide(FAR[1]).fallback == "usual-practice"
    assert fitted(True).with_fallback(0).decide(FAR, [1], forbidden=[0]).action != 0


def test_a_fallback_may_come_with_the_history_and_is_recorded(tmp_path):
    controller = fitted(False).with_fallback(-1)
    for one in (fitted(False), controller):
        decision = one.decide(FAR, [1], fallback=0.25)
        assert (decision.action, decision.fallback) == (0.25, "offered")
        assert one.policy()(FAR[1], fallback=0.25) == 0.25
    decision.record(tmp_path / "r.jsonl")
    assert controller.replay(tmp_path / "r.jsonl")[0].differences == ()


def test_a_fallback_is_saved_unless_it_is_code(tmp_path):
    fitted(False).with_fallback(np.float32(0.5)).save(tmp_path / "m.abc")
    assert Controller.load(tmp_path / "m.abc").decide(FAR, [1]).action == 0.5
    with pytest.raises(InputError, match="holds no code"):
        fitted(False).with_fallback(max).save(tmp_path / "m.abc")
    with pytest.raises(InputError, match="'hold' is not a logged action"):
        fitted(True).with_fallback("hold")
    with pytest.raises(InputError, match="must give an action"):
        fitted(False).with_fallback(lambda *_: None).decide(FAR, [1])


class Strict(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (2,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(2, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.np_random.random(2, np.float32), 0.5, False, self.np_random.random() < 0.2, {}


BOX = spaces.Box(-0.1, 0.1, (2,))
SPACES = [
    BOX,
    spaces.Box(0, 1, ()),
    spaces.Box(0, 1, (2, 2), np.float64),
    spaces.Box(0, 3, (1,), np.int32),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    spaces.Dict({"valve": BOX, "mode": spaces.Discrete(3)}, sort_keys=False),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict(z=BOX, a=spaces.MultiBinary(2))]),
]


@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
def test_a_policys_actions_are_members_of_the_environments_space(space, tmp_path):
    Controller.fit(Dataset.record(Strict(space), n_episodes=30), TABLE).save(tmp_path / "m.abc")
    controller = Controller.load(tmp_path / "m.abc")
    assert Dataset.record(Strict(space), controller.policy(), n_episodes=3).n_episodes == 3
    assert controller.evaluate(env=lambda: Strict(space), n_episodes=3).n_episodes == 3
    policy = controller.policy()
    assert space.contains(policy([0.5, 0.5], previous_action=None))
    assert space.contains(policy([0.5, 0.5], previous_action=space.sample()))


def test_arrays_tell_their_precision_and_a_table_needs_the_space():
    rng = np.random.default_rng(0)
    actions = rng.uniform(-0.1, 0.1, (60, 2))
    single, double = (
        Controller.fit(Dataset.from_arrays(rng.random(60), part), TABLE)
        for part in (actions.astype(np.float32), actions)
    )
    assert BOX.contains(single.policy()([0.5]))
    assert BOX.contains(double.policy(action_space=BOX)([0.5]))
    with pytest.raises(InputError, match="2 components"):
        double.policy(action_space=spaces.Box(0, 1, (3,)))([0.5])


@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
def test_minaris_metadata_says_the_same_of_a_space_as_gymnasium(space):
    assert essentials(json.loads(serialize_space(space))) == essentials(describe_space(space))

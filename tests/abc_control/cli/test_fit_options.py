"""Options from flags and files, the losses of training, and warnings that repeat."""

import warnings
from dataclasses import fields, replace

import gymnasium
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset
from toy_logs import QUICK, TABLE, drift

pytestmark = pytest.mark.filterwarnings("ignore::abc_control.InputWarning")


@pytest.fixture
def configured(cli, tmp_path, monkeypatch):
    """The Config that ``fit`` makes of some words and a file, or else its error."""
    pd.DataFrame({"x": [1, 2], "action": [0, 1]}).to_csv(log := tmp_path / "log.csv")

    def stop(_, config, *others):
        raise StopIteration(config)

    def run(*words, file=None, encoding="utf-8"):
        if file is not None:
            (tmp_path / "c.toml").write_bytes(file.encode(encoding))
            words += "--config", tmp_path / "c.toml"
        try:
            return cli("fit", log, "--out", tmp_path / "m.abc", *words)[2]
        except StopIteration as stopped:
            return stopped.value

    monkeypatch.setattr("abc_control.selection.fitting.fit_model", stop)
    return run


def test_every_option_is_a_flag(configured):
    wanted = Config.paper(n_updates=7, device="cpu", held_out=0.3, seed=4)
    words = ["--no-usual-practice"]
    apart = {"usual_practice", "epsilon", "miss_rate", "limits", "harm_limits"}
    for name in {field.name for field in fields(Config)} - apart:
        words += [f"--{name.replace('_', '-')}", getattr(wanted, name)]
    assert configured(*words) == wanted
    assert configured() == Config()
    limited = configured("--harm-limit", "a=2%", "--harm-limit", "b=3")
    assert limited.harm_limits == {"a": 0.02, "b": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_the_file_and_both_the_preset(configured, encoding):
    file = "paper = true\r\nhistory = 2\r\nn-updates = 9\r\nquantile = 0.5\r\n"
    found = configured("--history", 3, "--epsilon", 0.2, file=file, encoding=encoding)
    assert found == Config.paper(history=3, n_updates=9, epsilon=0.2)
    assert (found.quantile, configured("--paper")) == (None, Config.paper())


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("histry = 2", "sets 'histry'"),
        ("encoder = gru", "in straight quotes"),
        ("seed = 0.5", "integer"),
    ],
)
def test_a_mistake_in_the_file_is_named(configured, file, message):
    assert message in configured(file=file)


@pytest.mark.parametrize("belief", ["dynamics", "response"])
def test_a_callback_gets_the_losses_which_the_model_keeps(belief, tmp_path, capsys):
    events = []
    controller = Controller.fit(drift(), replace(QUICK, belief=belief), progress=events.append)
    losses = controller.losses
    assert [event for event in events if "loss" in event] == losses.to_dict("records")
    assert [event["done"] for event in events if "done" in event][-1] == 1
    assert not losses.duplicated(["stage", "step"]).any()
    first = losses[losses.stage == losses.stage[0]]
    assert first.held_out_loss.iloc[-1] < first.held_out_loss[0]
    assert capsys.readouterr().err == ""
    controller.without([0]).save(tmp_path / "m.abc")
    pd.testing.assert_frame_equal(Controller.load(tmp_path / "m.abc").losses, losses)


def test_a_rollout_and_a_policy_report_a_repeated_warning_once():
    log = pd.DataFrame({"cell": list("1234") * 5, "action": [0, 1] * 10, "reward": 1.0})
    controller = Controller.fit(Dataset.read(log, categorical=["cell"]), TABLE)

    def make():
        return gymnasium.make("FrozenLake-v1", is_slippery=False, desc=["SG"], max_episode_steps=9)

    def loop():
        policy = controller.policy()
        return [policy([0]) for _ in range(5)]

    for run in (lambda: controller.evaluate(env=make, n_episodes=120), loop):
        with warnings.catch_warnings(record=True) as issued:
            warnings.simplefilter("always")
            run()
        assert len(issued) == 1, [str(one.message) for one in issued]

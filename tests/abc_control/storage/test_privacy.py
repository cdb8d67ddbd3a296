"""Files are private, dropped episodes cannot be recovered, and no saved work is lost."""

import os
import signal
import stat
import subprocess
import sys
import threading
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abc_control import Config, Controller, Dataset, InputError, InputWarning
from abc_control.storage import audit
from abc_control.storage.archive import read_archive
from toy_logs import TABLE, drift

posix = pytest.mark.skipif(os.name != "posix", reason="it needs modes, groups and signals")
RESPONSE = Config(belief="response", n_updates=60)


@pytest.fixture(scope="module")
def controller():
    return Controller.fit(drift(n_episodes=12, discrete=True), TABLE)


def patients(age=43.0, spo2=0.0, site="north"):
    """Patient 0 has this age and site, and this much more SpO2."""
    rng, episode = np.random.default_rng(0), np.arange(300) // 5
    log = pd.DataFrame({"episode": episode, "age": rng.uniform(30, 90, 60)[episode]})
    log = log.assign(spo2=rng.normal(93, 3, 300), site=np.where(episode % 2, "south", "north"))
    log = log.assign(action=rng.normal(size=300), reward=rng.normal(size=300))
    log.loc[episode == 0, ["age", "site"]] = age, site
    log.loc[episode == 0, "spo2"] += spo2
    return log


@posix
def test_new_files_are_private_and_an_edit_keeps_mode_and_group(cli, controller, tmp_path):
    model, report, record = (tmp_path / name for name in ("m.abc", "r.html", "r.jsonl"))
    decision, before = controller.decide([0.0, 0.5]), os.umask(0)
    try:
        controller.save(model)
        decision.to_html(report)
        decision.record(record)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (model, report, record)} == {0o600}
    group = 4321 if os.geteuid() == 0 else max(os.getgroups())
    os.chown(model, -1, group)
    model.chmod(0o640)
    assert cli("edit", model, "--weight", "1=2", "--sample", 1, "--out", model)[0] == 0
    assert (stat.S_IMODE(model.stat().st_mode), model.stat().st_gid) == (0o640, group)
    assert len(list(tmp_path.iterdir())) == 3


@posix
def test_sigterm_leaves_no_temporary_copy(tmp_path):
    (tmp_path / "m.abc").write_bytes(b"old")
    code = (
        "import os, pathlib, signal, time\nfrom abc_control.common.files import atomic_write\n"
        "with atomic_write(pathlib.Path('m.abc')) as file:\n"
        "    file.write(b'rows'); os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    assert process.returncode == 128 + signal.SIGTERM
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m.abc": b"old"}


def test_the_drop_command_gives_the_fit_that_never_saw_the_patient(cli, tmp_path):
    log = patients(site="Smallville")
    Controller.fit(Dataset.read(log), RESPONSE).reweighted({3: 2}).save(path := tmp_path / "m.abc")
    status, output, _ = cli("edit", path, "--drop", 0, "--sample", 20, "--out", path)
    assert status == 0
    assert "fitted again" in output
    assert b"Smallville" not in path.read_bytes()
    fresh = Controller.fit(Dataset.read(log[log.episode > 0]), RESPONSE).reweighted({3: 2})
    assert Controller.load(path).fingerprint == fresh.fingerprint


@pytest.mark.parametrize("config", [TABLE, RESPONSE, replace(TABLE, encoder="mlp", n_updates=30)])
def test_without_a_refit_no_stored_statistic_tells_of_the_patient(config, tmp_path):
    stored = []
    for log in (patients(), patients(age=71.0, spo2=-4.0)):
        Controller.fit(Dataset.read(log), config).without([0]).save(tmp_path / "m.abc")
        stored.append(read_archive(tmp_path / "m.abc")[1])
    names = [n for n in stored[0] if n.startswith(("scaler/", "data/")) or n == "weights/centre"]
    assert len(names) > 12
    for name in names:
        np.testing.assert_array_equal(stored[0][name], stored[1][name], name)


def test_a_label_leaves_with_its_only_patient(tmp_path):
    before = Controller.fit(Dataset.read(patients(site="Smallville")), TABLE)
    (after := before.without([0])).save(path := tmp_path / "m.abc")
    assert b"Smallville" not in path.read_bytes()
    assert before.compare(after, patients(site="Smallville"), sample=None).n_compared == 300


def test_of_two_edits_of_one_file_the_later_is_refused(controller, tmp_path):
    controller.save(path := tmp_path / "m.abc")
    first, second = Controller.load(path), Controller.load(path)
    first.without([1]).save(path)
    with pytest.raises(InputError, match="changed after this edit had loaded it"):
        second.without([2]).save(path)
    assert Controller.load(path).fingerprint == first.without([1]).fingerprint
    first.without([1, 3]).save(path)
    second.without([2]).save(tmp_path / "other.abc")


def test_a_replay_does_not_silence_another_threads_warnings(controller, tmp_path, monkeypatch):
    controller.decide([0.0, 0.5]).record(path := tmp_path / "r.jsonl")
    read = audit.read_history

    def interrupted(*arguments):
        other = threading.Thread(target=warnings.warn, args=("from elsewhere", InputWarning))
        other.start()
        other.join()
        return read(*arguments)

    monkeypatch.setattr(audit, "read_history", interrupted)
    with pytest.warns(InputWarning, match="from elsewhere"):
        controller.replay(path)


@pytest.mark.parametrize("n_bytes", [1, 2, 11, 19, 22, 40])
def test_a_record_that_was_cut_at_its_start_takes_more_lines(controller, tmp_path, n_bytes):
    decision = controller.decide([0.0, 0.5])
    decision.record(path := tmp_path / "r.jsonl")
    path.write_bytes(path.read_bytes()[:n_bytes])
    decision.record(path)
    decision.record(path)
    assert [bool(line.differences) for line in controller.replay(path)] == [True, False, False]


@pytest.mark.parametrize(
    ("n_labels", "n_actions", "named"),
    [(200, 2, "4,002 inputs"), (2, 3000, "3,000 discrete actions")],
)
def test_a_log_too_wide_to_fit_is_refused(n_labels, n_actions, named):
    rows = np.arange(5000)
    labels = np.char.add("l", ((rows[:, None] + np.arange(20)) % n_labels).astype(str))
    data = Dataset.from_arrays(labels, rows % n_actions, rows * 1.0, action_type="discrete")
    with pytest.raises(InputError, match=named):
        Controller.fit(data, Config(encoder="identity"))

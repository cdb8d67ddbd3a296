import errno
import io
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from abc_control import Config, Controller, Dataset, InputError
from abc_control.corpus.cases import Cases
from abc_control.encoder.model import Encoder
from abc_control.encoder.scaler import Scaler
from abc_control.method.model import Calibration, Model
from abc_control.storage import archive
from abc_control.storage.model_file import KEYS
from toy_logs import QUICK, drift, drift_arrays, histories

FIXTURES = Path(__file__).parents[2] / "fixtures"
DECIDE = """
import json, sys
from abc_control import Controller
controller = Controller.load(sys.argv[1])
print(json.dumps([controller.decide(*history).to_dict() for history in json.load(sys.stdin)]))
assert "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def controller():
    return Controller.fit(drift(n_episodes=10), replace(QUICK, encoder="identity"))


@pytest.fixture
def saved(controller, tmp_path):
    controller.save(tmp_path / "model.abc")
    return tmp_path / "model.abc"


@pytest.mark.parametrize(
    ("encoder", "discrete", "rewards"),
    [
        *[("mlp", False, True), ("gru", True, True), ("identity", False, False)],
        *[("mlp", True, False), (None, False, True), (None, True, True)],
    ],
)
def test_a_new_process_decides_identically_without_torch(tmp_path, encoder, discrete, rewards):
    log = drift_arrays(discrete=discrete) | ({} if rewards else {"rewards": None})
    options = {"encoder": encoder, "candidates": "uniform"} if encoder else {"belief": "response"}
    config = replace(QUICK, history=3, n_updates=60, **options)
    controller = Controller.fit(Dataset.from_arrays(**log), config)
    controller.save(tmp_path / "m.abc")
    asked = [[part.tolist() for part in history] for history in histories(discrete=discrete)]
    answer = subprocess.check_output(
        [sys.executable, "-c", DECIDE, tmp_path / "m.abc"], input=json.dumps(asked), text=True
    )
    assert json.loads(answer) == [controller.decide(*history).to_dict() for history in asked]


def test_loading_and_saving_again_gives_the_same_bytes(saved, tmp_path):
    Controller.load(saved).save(tmp_path / "again.abc")
    assert (tmp_path / "again.abc").read_bytes() == saved.read_bytes()


def test_a_stored_model_with_the_quick_checksum_opens_whole():
    quick, slow = (Controller.load(FIXTURES / f"format-2{kind}.abc") for kind in ("-xxh3", ""))
    assert (quick.fingerprint, quick.config) == (slow.fingerprint, slow.config)


def test_the_format_names_every_field_that_a_model_has():
    kinds = {"config": Config, "data": Dataset, "scaler": Scaler, "encoder": Encoder}
    kinds |= {"cases": Cases, "calibration": Calibration, "model": Model}
    apart = {"schema", "scaler", "weights", "search", "calibration", "own", "check_file"}
    names = {key: {f.name for f in fields(kind)} - apart for key, kind in kinds.items()}
    names["data"].add("weights")  # of its episodes, and not of a network
    assert {section: set(keys) for section, keys in KEYS.items()} == names


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_model_of_each_format_opens_whole(version):
    controller = Controller.load(FIXTURES / f"format-{version}.abc")
    recorded = json.loads((FIXTURES / f"format-{version}.json").read_text())
    decision = controller.decide(recorded["observations"], recorded["actions"])
    assert (controller.history, controller.config.seed) == (2, 7)
    assert controller.epsilon == recorded["epsilon"]
    assert (decision.action, decision.supported) == (recorded["action"], recorded["supported"])
    assert [decision.value, decision.score, decision.residual] == pytest.approx(recorded["numbers"])
    for case, expected in zip(decision.cases, recorded["cases"], strict=True):
        row = min(case.rows, key=lambda row: (row.episode, row.step))
        assert [case.weight, case.value] == pytest.approx(expected["numbers"])
        assert [row.episode, row.step, row.source, row.line, row.time] == expected["place"]
        assert (row.observation, row.reward) == (expected["observation"], expected["reward"])


def test_a_file_cut_or_changed_anywhere_is_refused_or_unharmed(saved, tmp_path):
    content, rng, path = saved.read_bytes(), np.random.default_rng(0), tmp_path / "bad.abc"
    for size in [0, 10, 50, *rng.integers(0, len(content), 20)]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"bad\.abc"):
            Controller.load(path)
    for at in [*rng.integers(0, len(content), 100), *range(len(content) - 200, len(content))]:
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            loaded = Controller.load(path)  # zip headers have bytes that mean nothing
        except InputError:
            continue
        loaded.save(tmp_path / "same.abc")
        assert (tmp_path / "same.abc").read_bytes() == content


def rezip(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, content in members.items():
            new.writestr(name, changes.get(name, bytes)(content))


def test_an_edited_member_fails_the_checksum(saved):
    rezip(saved, {"model/values.npy": lambda content: content[:-8] + bytes(8)})
    with pytest.raises(InputError, match="checksum"):
        Controller.load(saved)


def test_a_compressed_copy_is_not_unpacked(saved):
    rezip(saved, {}, zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="compressed"):
        Controller.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    rezip(saved, {"abc-control.json": lambda _: b'{"format_version": 99}'})
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Controller.load(saved)


def test_indices_out_of_range_are_refused_despite_a_good_checksum(saved):
    manifest, arrays = archive.read_archive(saved)
    arrays["cases/members"][0] = 10**9
    archive.write_archive(saved, manifest, arrays)
    with pytest.raises(InputError, match="do not fit together: cases"):
        Controller.load(saved)


@pytest.mark.parametrize("name", ["transition", "action_mean", "innovation_scale", "gaps"])
def test_a_scaler_that_the_kernels_would_read_past_is_refused(saved, name):
    manifest, arrays = archive.read_archive(saved)
    arrays[f"scaler/{name}"] = arrays[f"scaler/{name}"][:-1]
    archive.write_archive(saved, manifest, arrays)
    with pytest.raises(InputError, match="do not fit together"):
        Controller.load(saved)


def test_a_pickled_array_is_refused():
    buffer = io.BytesIO()
    np.save(buffer, np.array([{"a": 1}], object), allow_pickle=True)
    with pytest.raises(ValueError, match="array of object"):
        archive._array(buffer.getvalue())


@pytest.mark.parametrize("name", ["absent.abc", "folder", "log.csv"])
def test_an_unreadable_model_is_named(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=name):
        Controller.load(tmp_path / name)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch, failure):
    def fail(_):
        raise failure

    before = saved.read_bytes()
    other = Controller.load(FIXTURES / "format-1.abc")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        other.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


STRAINED = """
import os, resource, signal, sys
from abc_control import Controller
controller = Controller.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
try:
    controller.save(sys.argv[2])
except OSError as error:
    print(error, flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
controller.save(sys.argv[2])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs file size limits and signals")
def test_the_old_file_outlasts_a_write_that_the_system_refuses_and_a_kill(saved):
    before = saved.read_bytes()
    command = [sys.executable, "-c", STRAINED, FIXTURES / "format-1.abc", saved]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == -9, process.stderr
    assert f"File too large: '{saved}'" in process.stdout
    assert saved.read_bytes() == before


def test_a_model_that_claims_a_huge_array_is_refused_without_allocating_it(saved, monkeypatch):
    header, parts = {"descr": "<f8", "fortran_order": False}, archive.read_archive(saved)
    monkeypatch.setattr(
        np.lib.format, "header_data_from_array_1_0", lambda _: header | {"shape": (10**12,)}
    )
    archive.write_archive(saved, *parts)
    with pytest.raises(InputError, match="cut short or was altered"):
        Controller.load(saved)


def test_saving_keeps_a_private_model_private(controller, saved):
    saved.chmod(0o600)
    controller.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_saving_never_replaces_something_else(controller, tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"log\.csv exists and is not a model"):
        controller.save(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text() == "a,b\n1,2\n"

"""On a real cluster of two worker processes, results equal those of one process."""

import json
import os
import signal
import socket
import ssl
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import dask
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest

from abc_control import Controller, Dataset, InputError, InputWarning, sweep
from abc_control.common.cluster import local_cluster, spread
from abc_control.experiments import maze
from abc_control.experiments.ward import generate_log
from toy_logs import TABLE, drift


@contextmanager
def two_workers():
    with (
        mock.patch.dict(os.environ),  # Dask sets thread limits in it
        local_cluster(2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    """Dask's configuration holds its key, so that ``--scheduler`` can join it."""
    with two_workers() as client:
        key = client.security
        tls = {"ca-file": key.tls_ca_file, "client.cert": key.tls_client_cert}
        tls["client.key"] = key.tls_client_key
        with dask.config.set({f"distributed.comm.tls.{name}": pem for name, pem in tls.items()}):
            yield client


@pytest.fixture
def doomed():
    """A cluster for one test, since Dask does not always replace a worker that was killed."""
    with two_workers() as client:
        yield client


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """A model, a fresh log, and that log in files that cut episodes anywhere."""
    names = {"episode": "stay", "time": "hour", "action": "oxygen", "reward": "reward"}
    controller = Controller.fit(Dataset.read(generate_log(40), **names), TABLE)
    frame, folder = generate_log(30, seed=1), tmp_path_factory.mktemp("parts")
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 20)):
        frame.iloc[rows].to_parquet(folder / f"part.{number}.parquet")
    return controller, frame, folder


def kill_after_first_result(monkeypatch, pid, where):
    """Make ``spread`` in that module lose a worker midway. Returns the list of those killed."""
    killed = []

    def spreading(client, work, shared, *others):
        for result in spread(client, work, shared, *others):
            if not killed and not hasattr(shared, "files"):  # not while a folder is only listed
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
            yield result

    monkeypatch.setattr(f"abc_control.{where}.spread", spreading)
    return killed


def test_the_local_cluster_speaks_only_tls_and_asks_for_its_own_certificate(client):
    addresses = client.scheduler.address, *client.nthreads()
    assert all(address.startswith("tls://") for address in addresses)
    for role in ("scheduler", "worker"):
        assert client.security.get_listen_args(role)["ssl_context"].verify_mode == ssl.CERT_REQUIRED


def test_the_local_cluster_listens_on_loopback_alone(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [one for pid in pids for one in psutil.Process(pid).net_connections()]
    assert len(set(pids)) == 3
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_fit_gives_the_same_values_though_the_only_copy_of_the_corpus_dies(doomed, monkeypatch):
    monkeypatch.setattr("abc_control.beliefs.dynamics.valuing.CHUNK", 100)
    log, scatter, submit, sent = maze.generate_log(3000), doomed.scatter, doomed.submit, []
    expected = Controller.fit(log, TABLE)
    address, pid = doomed.run(os.getpid).popitem()

    def to_one_at_first(data, **options):
        sent.append(data)
        return scatter(data, **(options if len(sent) > 1 else {"workers": [address]}))

    def on_one_at_first(*task, **options):
        return submit(*task, **options, workers=None if len(sent) > 1 else [address])

    monkeypatch.setattr(doomed, "submit", on_one_at_first)
    monkeypatch.setattr(doomed, "scatter", to_one_at_first)
    killed = kill_after_first_result(monkeypatch, pid, "beliefs.dynamics.valuing")
    found = Controller.fit(log, TABLE, client=doomed)
    assert (killed, len(sent), found.fingerprint) == ([pid], 2, expected.fingerprint)


def test_decisions_over_parquet_are_those_over_one_table(ward, doomed, monkeypatch):
    controller, frame, folder = ward
    decide = partial(controller.decide_all, every_step=True)
    expected, alone = decide(frame), decide(folder)
    pd.testing.assert_frame_equal(alone, expected)
    pd.testing.assert_frame_equal(decide(frame, client=doomed), expected)
    killed = kill_after_first_result(
        monkeypatch, doomed.run(os.getpid).popitem()[1], "method.decide_all"
    )
    pd.testing.assert_frame_equal(decide(folder, client=doomed), alone, check_exact=True)
    assert (len(killed), len(alone)) == (1, len(frame))


def test_a_workers_warnings_and_errors_reach_the_user(ward, client, tmp_path):
    controller, frame, _ = ward
    frame.assign(oxygen="new").to_parquet(tmp_path / "a.parquet")
    with pytest.warns(InputWarning, match="'new'"):
        controller.decide_all(tmp_path, client=client)
    frame.assign(hour=0).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet.*is also on"):
        controller.decide_all(tmp_path, client=client)
    with pytest.raises(InputError, match="must be a dask"):
        controller.decide_all(frame, client="tcp://127.0.0.1:1")


def test_a_sweep_gives_the_same_points(client):
    controller = Controller.fit(maze.generate_log(1200), TABLE)
    options = {"env": maze.make, "epsilons": [0.01, 0.1, 1], "n_episodes": 2}
    assert sweep(controller, client=client, **options) == sweep(controller, **options)


def test_the_command_decides_the_same_with_either_option(ward, client, cli, tmp_path):
    controller, _, folder = ward
    controller.save(model := tmp_path / "ward.abc")
    status, expected, _ = cli("decide", model, folder, "--json")
    assert (status, len(expected.splitlines())) == (0, 30)
    for option in (["--scheduler", client.scheduler.address], ["--workers", 2]):
        assert cli("decide", model, folder, "--json", *option)[:2] == (0, expected)
    assert cli("decide", model, folder, "--workers", 0)[0] == 2
    assert cli("decide", model, folder, "--workers", 2, "--record", tmp_path / "r.jsonl")[0] == 2


def test_a_scheduler_that_does_not_answer_is_named(ward, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("abc_control.common.cluster._PATIENCE", 0.3)
    ward[0].save(model := tmp_path / "ward.abc")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status, _, errors = cli("decide", model, ward[2], "--scheduler", address)
    assert (status, f"no Dask scheduler answers at '{address}'" in errors) == (2, True)


def test_a_studys_seeds_run_on_the_workers(client, cli, tmp_path):
    study = "experiment", "exact", "--quick", "--seeds", 2, "--out"
    status, _, errors = cli(*study, tmp_path / "spread", "--scheduler", client.scheduler.address)
    assert (status, "-fit:" in errors) == (0, False)  # nothing was left to fit here
    assert cli(*study, tmp_path / "alone")[0] == 0
    found, expected = (
        json.loads((tmp_path / name / "results.json").read_text()) for name in ("spread", "alone")
    )
    assert found == expected
    assert len(found["taxi"]) == 2


def test_a_model_is_sent_once_for_all_its_uses(client, monkeypatch):
    controller, sent, scatter = Controller.fit(drift(), TABLE), [], client.scatter

    def counting(items, **options):
        sent.append(type(items[0].content).__name__)
        return scatter(items, **options)

    monkeypatch.setattr(client, "scatter", counting)
    swept = sweep(controller, epsilons=[0.1], n_candidates=[4, 8], client=client)
    for seed in (1, 2):
        controller.decide_all(drift(seed=seed, n_episodes=4), client=client)
    assert (sent.count("DynamicsModel"), sent.count("Dataset")) == (1, 0)
    assert swept.points == sweep(controller, epsilons=[0.1], n_candidates=[4, 8]).points


def test_a_log_past_max_cases_fits_the_same(client):
    data, config = drift(n_episodes=200), replace(TABLE, max_cases=1000)
    fits = [Controller.fit(data, config, client=on) for on in (None, client)]
    assert fits[0].fingerprint == fits[1].fingerprint

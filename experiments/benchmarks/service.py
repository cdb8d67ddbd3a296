"""The service beside the library: the same decisions, their time, a long load, and a kill."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_control.common.errors import require
from abc_control.common.messages import held_warnings
from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.corpus.dataset import Dataset
from abc_control.experiments import zone
from abc_control.experiments.benchmarks.measuring import check
from abc_control.experiments.studies.zone import LIMITS
from abc_control.experiments.study import Study

_N_CLIENTS, _N_ROWS = 16, 6
Rows = list[dict[str, Any]]


def run(out: Path, quick: bool) -> None:
    require("uvicorn", "serve")
    study = Study("service", out, quick)
    model, record = (study.path("models", ["zone"], end) for end in (".abc", ".jsonl"))
    if not model.exists():
        with held_warnings():
            log = Dataset.read(zone.history(8 if quick else 120), **zone.READING)
        config = Config(n_updates=50, belief="response") if quick else Config()
        Controller.fit(log, replace(config, limits=LIMITS), progress=False).save(model)
    rows = zone.history(3, seed=1).drop(columns="time").to_dict("records")
    bodies = [rows[i : i + _N_ROWS] for i in range(20 if quick else 400)]
    found = study.cell(["time"], _beside_library, model, record, bodies)
    found |= study.cell(["awkward"], _awkward, model, record, bodies[0], 1 if quick else 9)
    found |= study.cell(["load"], _load, model, record, bodies, 3 if quick else 600)
    found |= study.cell(["kill"], _killed, model, record, bodies)
    record.unlink(missing_ok=True)
    figures = [[name, f"{n:,}" if isinstance(n, int) else f"{n:.3g}"] for name, n in found.items()]
    study.table("The service", ["", "Measured"], figures)
    study.finish(found)


@contextmanager
def serving(model: Path, record: Path) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Start the command on a free port of this machine, and wait until it is ready."""
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    words = "serve", model, "--port", port, "--record", record
    with subprocess.Popen([sys.executable, "-m", "abc_control", *map(str, words)]) as server:
        try:
            while True:
                check(server.poll() is None, "the service did not start")
                with suppress(ConnectionError):
                    _get(port, "/health")
                    break
                time.sleep(0.1)
            yield server, port
        finally:
            server.kill()


def _get(port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _metric(port: int, name: str) -> float:
    lines = _get(port, "/metrics").splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def _post(connection: HTTPConnection, **body: Any) -> tuple[int, Any]:
    connection.request("POST", "/decide", json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def _beside_library(model: Path, record: Path, bodies: list[Rows]) -> dict[str, Any]:
    controller, seconds = Controller.load(model), []
    with serving(model, record) as (_, port), closing(HTTPConnection("127.0.0.1", port)) as client:
        for rows in bodies:
            marks, frame = [time.perf_counter()], pd.DataFrame(rows)
            decision = controller.decide(frame)
            marks.append(time.perf_counter())
            expected = decision.to_dict()
            marks.append(time.perf_counter())
            answer = _post(client, rows=rows)[1]
            seconds.append(np.diff([*marks, time.perf_counter()]))
            check(answer == expected, "the service decided otherwise than the library")
    alone, whole, _ = np.median(np.cumsum(seconds, axis=1), axis=0) * 1000
    served = float(np.median(seconds, axis=0)[2] * 1000)
    return {
        "Decisions equal to the library's": len(bodies),
        "Median through the service, ms": served,
        "Times the library's `decide(rows).to_dict()`": served / whole,
        "Times its `decide(rows)` alone": served / alone,
    }


def _awkward(model: Path, record: Path, rows: Rows, n_repeats: int) -> dict[str, Any]:
    """Costly requests that are within the limits, against a plain one."""
    long = [rows[i % len(rows)] for i in range(1000)]

    def with_keys(n_keys: int, shared: bool) -> Rows:
        return [
            row | {f"k{i * (not shared)}_{j}": 1 for j in range(n_keys)}
            for i, row in enumerate(long)
        ]

    requests: dict[str, dict[str, Any]] = {
        "plain": {"rows": rows},
        "1,000 rows": {"rows": long},
        "with 9 keys of their own each": {"rows": with_keys(9, False)},
        "with 70 keys of their own each": {"rows": with_keys(70, False)},
        "with 70 shared keys": {"rows": with_keys(70, True)},
        "one row with 80,000 keys": {"rows": [rows[0] | {f"k{j}": 1 for j in range(80_000)}]},
        "80,000 keys beside the rows": {"rows": rows} | {f"k{j}": 1 for j in range(80_000)},
        "1,000 empty rows": {"rows": [{}] * 1000},
        "a long fallback": {"rows": rows, "fallback": [None] * 150_000},
    }
    seconds = {}
    with serving(model, record) as (_, port), closing(HTTPConnection("127.0.0.1", port)) as client:
        for name, body in requests.items():
            content, times = json.dumps(body, separators=(",", ":")), []
            _post(client, rows=rows)  # so that none is the first
            for _ in range(n_repeats):
                start = time.perf_counter()
                client.request("POST", "/decide", content, {"Content-Type": "application/json"})
                (response := client.getresponse()).read()
                times.append(time.perf_counter() - start)
                check(response.status in (200, 422), f"{name} got {response.status}")
            seconds[name] = float(np.median(times))
    plain = seconds.pop("plain")
    return {f"Times a plain request: {name}": spent / plain for name, spent in seconds.items()}


def _client(port: int, bodies: list[Rows], number: int, until: float) -> list[tuple[int, int, Any]]:
    """Ask until then, or until the service is gone. Each request has a step of its own."""
    answers = []
    with closing(HTTPConnection("127.0.0.1", port)) as client, suppress(OSError, HTTPException):
        for step in count(_N_ROWS + number, _N_CLIENTS):
            if time.monotonic() > until:
                break
            answers.append((0, step, None))
            status, answer = _post(client, rows=bodies[step % len(bodies)], step=step)
            answers[-1] = status, step, answer.get("action")
    return answers


def _load(model: Path, record: Path, bodies: list[Rows], seconds: float) -> dict[str, Any]:
    """The model file is replaced after a tenth of the time. Memory counts from a fifth."""
    with serving(model, record) as (_, port), ThreadPoolExecutor(_N_CLIENTS) as pool:
        until, memory = time.monotonic() + seconds, []
        clients = [pool.submit(_client, port, bodies, i, until) for i in range(_N_CLIENTS)]
        for tenth in range(10):
            time.sleep(seconds / 10)
            memory.append(_metric(port, "process_resident_memory_bytes") / 2**20)
            if not tenth:
                Controller.load(model).save(model)
        statuses = [status for client in clients for status, *_ in client.result()]
        swaps = int(_metric(port, 'abc_control_model_swaps_total{taken="true"}'))
    return {
        f"Requests of {_N_CLIENTS} clients in {seconds:g} s": len(statuses),
        "Errors": sum(status != 200 for status in statuses),
        "Models swapped meanwhile": swaps,
        "Memory after a fifth of that, MiB": memory[1],
        "At the end": memory[-1],
    }


def _killed(model: Path, record: Path, bodies: list[Rows]) -> dict[str, Any]:
    record.unlink(missing_ok=True)
    with serving(model, record) as (server, port), ThreadPoolExecutor(_N_CLIENTS) as pool:
        clients = [pool.submit(_client, port, bodies, i, np.inf) for i in range(_N_CLIENTS)]
        while _metric(port, "abc_control_decisions_total") < len(bodies):
            time.sleep(0.05)
        server.kill()
        answered = {(s, a) for client in clients for status, s, a in client.result() if status}
    whole = [line for line in record.read_text().splitlines(keepends=True) if line.endswith("\n")]
    recorded = {(entry["step"], entry["decision"]["action"]) for entry in map(json.loads, whole)}
    replayed = Controller.load(model).replay(record)[: len(whole)]
    return {
        "Answered before SIGKILL": len(answered),
        "Of those, not in the record": len(answered - recorded),
        "Recorded, but replayed otherwise": sum(bool(line.differences) for line in replayed),
    }

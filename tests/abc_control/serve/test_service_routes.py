"""The service, in this process. The benchmark's test loads and kills a real one."""

import asyncio
import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import cache

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from abc_control import Controller, Dataset, InputError
from abc_control.experiments.ward import generate_log
from abc_control.serve import Service
from abc_control.serve.bodies import bodies_of
from abc_control.serve.routes import check_successor
from toy_logs import TABLE

ROLES = {"episode": "stay", "time": "hour", "action": "oxygen"}
TOKEN = "a-long-enough-secret"
STAYS = generate_log(25).rename(columns={"spo2": "SpO₂ <%>", "age": "model_config"})


@cache
def controller():
    return Controller.fit(Dataset.read(STAYS, **ROLES), TABLE)


def rows(stay=2, n=5):
    return json.loads(STAYS[STAYS.stay == stay][:n].to_json(orient="records"))


@pytest.fixture
def served(tmp_path):
    def start(**options):
        controller().save(tmp_path / "m.abc")
        service = Service(tmp_path / "m.abc", tmp_path / "r.jsonl", **options)
        return TestClient(service, base_url="http://localhost")

    return start


def test_it_decides_as_the_library_does_and_records_first(served, tmp_path):
    client, histories = served(), [rows(2), rows(3, 1), rows(4, 9)[3:]]
    expected = [controller().decide(pd.DataFrame(one)).to_dict() for one in histories]
    assert [client.post("/decide", json={"rows": one}).json() for one in histories] == expected
    batch = {"histories": [{"rows": one} for one in histories]}
    assert client.post("/decide-batch", json=batch).json() == expected
    other = {"rows": rows(), "forbidden": [expected[0]["action"]], "step": 40}
    assert client.post("/decide", json=other).json()["action"] != expected[0]["action"]
    page = client.post("/explain", json={"rows": rows()[2:], "step": 4})
    assert "SpO₂ &lt;%&gt;" in page.text
    assert "text/html" in page.headers["content-type"]
    replayed = controller().replay(tmp_path / "r.jsonl")
    assert [line.differences for line in replayed] == [()] * 8
    assert replayed[6].step == 40
    metrics = client.get("/metrics").text.splitlines()
    assert sum(float(m.split()[-1]) for m in metrics if "decisions_total{" in m) == 8
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert {"SpO₂ <%>", "model_config"} <= {*schema["required"]}


def test_without_a_record_there_is_no_answer(served, tmp_path):
    client = served()
    (tmp_path / "r.jsonl").write_text("my notes")
    assert client.post("/decide", json={"rows": rows()}).status_code == 503
    assert (tmp_path / "r.jsonl").read_text() == "my notes"
    assert client.get("/health").status_code == 503
    (tmp_path / "r.jsonl").unlink()
    assert client.get("/health").json()["status"] == "ready"


def test_unknown_keys_change_nothing_unless_one_is_the_episode_renamed(served):
    client = served()
    junk = [row | {f"k{i}_{j}": [j] for j in range(5000)} for i, row in enumerate(rows())]
    answers = [client.post("/decide", json={"rows": one}).json() for one in (rows(), junk)]
    assert answers[0] == answers[1]
    extra = {f"k{j}": 0 for j in range(50)}
    merged = [extra | row | {"patient": row["stay"]} for row in rows(2) + rows(3)]
    merged = [{key: row[key] for key in row if key != "stay"} for row in merged]
    for hour, row in enumerate(merged):
        row["hour"] = hour
    assert "'patient' seems to tell episodes" in client.post("/decide", json={"rows": merged}).text


def test_a_body_that_stalls_is_given_up(served, monkeypatch):
    monkeypatch.setattr("abc_control.serve.service.PATIENCE", 0.05)
    parts, sent = [{"type": "http.request", "body": b"{", "more_body": True}], []
    scope = {"type": "http", "method": "POST", "path": "/decide", "query_string": b""}

    async def receive():
        return parts.pop() if parts else await asyncio.Future()

    async def send(message):
        sent.append(message)

    answering = served().app(scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    asyncio.run(asyncio.wait_for(answering, 30))
    assert sent[0]["status"] == 408


def changed(**cells):
    return {"rows": [*rows()[:-1], rows()[-1] | cells]}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "rows"),
        ({"rows": []}, "rows"),
        ({"rows": rows() * 201}, "1000"),
        ({"rows": [{"copd": 0}]}, "model_config"),
        ({"rows": [{k: v for k, v in row.items() if k != "oxygen"} for row in rows()]}, "oxygen"),
        ({"rows": rows(2) + rows(3)}, "2 episodes"),
        (changed(model_config="high"), "model_config"),
        (changed(copd=[1]), "copd"),
        (changed(copd=float("nan")), "copd"),
        (changed(hour="soon"), "hour"),
        (changed() | {"step": 1}, "step"),
        (changed() | {"forbidden": ["maybe"]}, "forbidden"),
        (changed() | {"fallback": "maybe"}, "fallback"),
        (changed() | {"epsilon": 1}, "epsilon"),
    ],
)
def test_bad_input_gets_422_with_the_field_and_is_not_recorded(served, tmp_path, body, named):
    headers = {"Content-Type": "application/json"}
    answer = served().post("/decide", content=json.dumps(body), headers=headers)
    assert answer.status_code == 422
    assert named in answer.text
    assert (tmp_path / "r.jsonl").read_text() == ""


def test_large_bodies_and_batches_are_refused(served):
    client, headers = served(), {"Content-Type": "application/json"}
    for content in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        assert client.post("/decide", content=content, headers=headers).status_code == 413
    for content in (b"{", b"[" * 100_000, b"\xff\xfe\x00"):
        assert client.post("/decide", content=content, headers=headers).status_code in (400, 422)
    batch = {"histories": [{"rows": rows()}] * 101}
    assert client.post("/decide-batch", json=batch).status_code == 422


def test_beyond_localhost_only_the_token_opens_it(served, cli, tmp_path, monkeypatch):
    assert served().get("/metrics", headers={"Host": "rebound.example"}).status_code == 400
    client = served(token=TOKEN)
    for given in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
        for path in ("/metrics", "/openapi.json", "/decide"):
            assert client.get(path, headers={"Authorization": given}).status_code == 401
    assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/health").json() == {"status": "ready", "model": controller().fingerprint}
    monkeypatch.delenv("ABC_CONTROL_TOKEN", raising=False)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it started"))
    status, _, errors = cli("serve", tmp_path / "m.abc", "--host", "0.0.0.0")
    assert status == 2
    assert "ABC_CONTROL_TOKEN" in errors


def test_a_new_model_file_is_taken_up_and_a_damaged_one_is_not(served, tmp_path, monkeypatch):
    monkeypatch.setattr("abc_control.serve.service._SECONDS_BETWEEN_LOOKS", 0.01)
    other = controller().with_fallback("hold-last")

    def ask_until(client, metric):
        for _ in range(2000):
            assert client.post("/decide", json={"rows": rows()}).status_code == 200
            if metric in client.get("/metrics").text:
                return client.get("/health").json()["model"]
            time.sleep(0.01)

    with served() as client:
        whole = (tmp_path / "m.abc").read_bytes()
        (tmp_path / "m.abc").write_bytes(whole[:-50])
        assert ask_until(client, 'taken="false"') == controller().fingerprint
        renamed = Dataset.read(STAYS.rename(columns={"copd": "asthma"}), **ROLES)
        Controller.fit(renamed, TABLE).save(tmp_path / "m.abc")
        assert ask_until(client, 'taken="false"} 2') == controller().fingerprint
        assert "refused" in client.get("/health").json()["warning"]
        (tmp_path / "m.abc").unlink()
        other.save(tmp_path / "m.abc")
        assert ask_until(client, 'taken="true"') == other.fingerprint


def test_a_model_that_needs_more_rows_than_callers_send_is_no_successor():
    old = controller()._model
    new = Controller.fit(Dataset.read(STAYS, **ROLES), replace(TABLE, history=4))._model
    whole, short = ({"rows": rows()[first:], "step": 4} for first in (0, 3))
    check_successor(old, new, bodies_of(old)[0].model_validate(whole))
    with pytest.raises(InputError, match="would refuse the last request"):
        check_successor(old, new, bodies_of(old)[0].model_validate(short))


def test_serving_needs_no_torch(served, tmp_path):
    served()
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "from fastapi.testclient import TestClient; from abc_control.serve import Service\n"
        "client = TestClient(Service('m.abc', 'r.jsonl'), base_url='http://localhost')\n"
        f"assert client.post('/explain', json={{'rows': {rows()!r}}}).status_code == 200"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

"""The service around a model's routes: access, the audit record, metrics and swapping models."""

import asyncio
import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import prometheus_client as prometheus
from fastapi import HTTPException
from fastapi.responses import JSONResponse, Response
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from abc_control.common.errors import InputError
from abc_control.controller import Controller
from abc_control.decision import Decision
from abc_control.method.deciding import decide_in
from abc_control.method.model import Model
from abc_control.serve.bodies import MOST_BYTES
from abc_control.serve.routes import app_of, check_successor
from abc_control.storage import audit

LOCAL = "127.0.0.1", "localhost", "::1"
_SECONDS_BETWEEN_LOOKS = 1.0
PATIENCE = 5
"""Seconds that a request's body may take to arrive, and that running ones get at a shutdown."""
_LEAST_TOKEN = 16
_LEAST_FREE = 2**20  # bytes beside the record
_SECONDS_UNWELL = 10.0  # after a failure to write that no probe shows
_BUCKETS = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5
_ROUTES = "/decide", "/decide-batch", "/explain", "/health", "/metrics", "/openapi.json"
_log = logging.getLogger("uvicorn.error")


_load = partial(Controller.load, mapped=False)  # a new model may be copied into the file


class Service:
    """An ASGI application. It is warm once made, and takes up a new file at ``model`` by itself.

    Args:
        model: The model file's path.
        record: The audit record to append to. No decision is answered before it is on the disk.
        token: Callers must send it as ``Authorization: Bearer``, except to ``/health``. Without
            one, only requests that are addressed to localhost are answered.
        load: Opens the file. Give your own for an encoder or a fallback that is code.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        record: str | PathLike[str],
        *,
        token: str | None = None,
        load: Callable[[Path], Controller] = _load,
    ) -> None:
        if token is not None and len(token) < _LEAST_TOKEN:
            raise InputError(f"the token needs at least {_LEAST_TOKEN} characters.")
        self._path, self._record, self._token, self._load = Path(model), record, token, load
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        named: dict[str, Any] = {"namespace": "abc_control", "registry": registry}
        self._seconds = prometheus.Histogram(
            "request_seconds", "Time to answer", ["route", "status"], buckets=_BUCKETS, **named
        )
        self._decisions = prometheus.Counter(
            "decisions", "Recorded decisions", ["supported", "limited", "fallback"], **named
        )
        self._swaps = prometheus.Counter("model_swaps", "New model files", ["taken"], **named)
        self._stamp = _stamp(self._path)
        self._model: Model | None = None
        self._example: Any = None  # the last history that was answered
        self._refused, self._unwell_until = False, 0.0
        self._app = self._opened()
        audit.append([], record)  # refuse it now, not at the first decision
        self._watcher: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        app, start, status = self._app, time.perf_counter(), 500
        if scope["type"] != "http":
            return await app(scope, receive, send)

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        if self._token is not None and scope["path"] != "/health":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            right = secrets.compare_digest(given.encode("latin-1"), self._token.encode())
            if not (right and scheme.lower() == "bearer"):
                problem = {"detail": "send the token, as Authorization: Bearer TOKEN"}
                app = JSONResponse(problem, 401, {"WWW-Authenticate": "Bearer"})
        try:
            await app(scope, _impatient(receive), noting)
        finally:
            route = scope["path"] if scope["path"] in _ROUTES else "other"
            self._seconds.labels(route, status).observe(time.perf_counter() - start)

    def _opened(self) -> ASGIApp:
        """A request keeps the application that it began with, so a swap drops none."""
        controller = self._load(self._path)
        _warm(controller)
        if self._model is not None:
            check_successor(self._model, controller._model, self._example)
        self._model = controller._model
        app = app_of(controller._model, self._keep)
        fingerprint = controller.fingerprint

        @app.get("/health")
        def health() -> JSONResponse:
            """Whether decisions can be made and recorded, and the model's fingerprint."""
            found = {"status": "ready", "model": fingerprint}
            if self._refused:
                found["warning"] = "a newer model file was refused; the service's log says why"
            if time.monotonic() < self._unwell_until or not self._can_record():
                return JSONResponse(found | {"status": "the audit record cannot be written"}, 503)
            return JSONResponse(found)

        @app.get("/metrics", response_class=Response)
        def metrics() -> Response:
            """In Prometheus's format."""
            text = prometheus.generate_latest(self._registry)
            return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

        limited = RequestBodyLimitMiddleware(app, MOST_BYTES)
        # A web page can point a name of its own at 127.0.0.1, and would then read the cases.
        return limited if self._token else TrustedHostMiddleware(limited, [*LOCAL, "[::1]"])

    def _can_record(self) -> bool:
        try:
            audit.append([], self._record)
            return shutil.disk_usage(self._record).free >= _LEAST_FREE
        except (OSError, InputError):
            return False

    def _keep(self, decisions: list[Decision], history: Any) -> None:
        try:
            audit.append(decisions, self._record)
        except (OSError, InputError) as error:
            _log.error("The audit record cannot be written: %s", error)
            if self._can_record():
                self._unwell_until = time.monotonic() + _SECONDS_UNWELL
            raise HTTPException(503, "the audit record cannot be written") from None
        self._example, self._unwell_until = history, 0.0
        for one in decisions:
            flags = (str(bool(flag)).lower() for flag in (one.supported, one.limited))
            self._decisions.labels(*flags, one.fallback or "").inc()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if (stamp := _stamp(self._path)) != self._stamp:
                self._stamp = stamp
                try:
                    self._app = await asyncio.to_thread(self._opened)
                except Exception as error:  # whatever it is, the old model still answers
                    _log.error("Keeping the old model: %s", error)
                    self._refused = True
                    self._swaps.labels("false").inc()
                else:
                    _log.info("Now serving the new %s", self._path)
                    self._refused = False
                    self._swaps.labels("true").inc()


def _impatient(receive: Receive) -> Receive:
    """Gives up on a body that stalls, which would otherwise hold its connection for ever."""
    deadline: float | None = asyncio.get_running_loop().time() + PATIENCE

    async def received() -> Message:
        nonlocal deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            problem = f"the body did not arrive within {PATIENCE} seconds"
            raise HTTPException(408, problem, {"Connection": "close"}) from None
        deadline = deadline if message.get("more_body") else None
        return message

    return received


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _warm(controller: Controller) -> None:
    """Compile the kernels, build the trees, and load the page's libraries."""
    model = controller._model
    data = model.search.data
    for position in np.unique(np.linspace(0, data.n_episodes - 1, 3).astype(int)).tolist():
        with suppress(InputError):  # its limits may leave no action there
            decision = Decision._of(decide_in(model, data, position, 0))
            decision.to_dict()
            decision.to_html()
            return

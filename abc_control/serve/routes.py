"""The routes for one model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import ValidationError

from abc_control.common.errors import InputError
from abc_control.common.messages import held_warnings, listed
from abc_control.common.version import __version__
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers import later_logs
from abc_control.decision import Decision
from abc_control.method.deciding import decide_apart
from abc_control.method.model import Model
from abc_control.method.results import History
from abc_control.serve.bodies import MOST_BYTES, bodies_of

_MOST_ERRORS = 20


def app_of(model: Model, keep: Callable[[list[Decision], Any], None]) -> FastAPI:
    """``keep`` is given each request's decisions, and its last history, before it is answered."""
    history, batch = bodies_of(model)
    app = FastAPI(
        title="abc-control",
        version=__version__,
        description=f"A body has at most {MOST_BYTES:,} bytes.",
        docs_url=None,  # these pages would load scripts from a CDN
        redoc_url=None,
        exception_handlers={RequestValidationError: _invalid},
    )

    def decided(bodies: dict[tuple[Any, ...], Any]) -> list[tuple[Decision, list[str]]]:
        found = []
        for place, body in bodies.items():
            try:
                with held_warnings() as warnings:
                    found.append((decision_for(model, body), warnings))
            except InputError as error:
                problem = {"loc": ["body", *place], "msg": str(error), "type": "value_error"}
                raise HTTPException(422, [problem]) from None
        keep([decision for decision, _ in found], body)
        return found

    @app.post("/decide")
    def decide(body: history) -> JSONResponse:  # type: ignore[valid-type]
        """The decision for the last row, as `Decision.to_dict` gives it, and any `warnings`."""
        return JSONResponse(_answer(*decided({(): body})[0]))

    @app.post("/decide-batch")
    def decide_batch(body: batch) -> JSONResponse:  # type: ignore[valid-type]
        """A list of the same. If one history is refused, all are."""
        bodies = {("histories", i): one for i, one in enumerate(vars(body)["histories"])}
        return JSONResponse([_answer(*one) for one in decided(bodies)])

    @app.post("/explain", response_class=HTMLResponse)
    def explain(body: history) -> str:  # type: ignore[valid-type]
        """The same decision's report, as one page."""
        return decided({(): body})[0][0].to_html()

    return app


def decision_for(model: Model, body: Any) -> Decision:
    """As ``Controller.decide`` makes it for these rows."""
    rows = [row.model_dump(by_alias=True, exclude_unset=True) for row in body.rows]
    schema = model.search.data.schema
    log = Dataset._of(later_logs.read_further(pd.DataFrame(rows), schema, ())[0])
    position, step = log.locate(None)
    history, name = History.in_log(log, position, step), log.episode_ids[position]
    if body.step is not None and position == 0:  # after an outage, the count starts again
        if not step <= body.step or step + 1 < min(model.search.look_back, body.step + 1):
            raise InputError(
                f"step is {body.step}, but there are {step + 1} rows. Send the episode's last "
                f"{model.search.look_back} rows, or all that it has."
            )
        history = replace(history, step=body.step)
    own = model.recogniser.find(history.observations, history.actions, name)
    options = {"forbidden": body.forbidden or None, "fallback": body.fallback}
    return Decision._of(decide_apart(model, history, own, **options))


def check_successor(old: Model, new: Model, example: Any) -> None:
    """Stop unless a new model answers what callers send to the old one, such as this history."""

    def columns(model: Model) -> set[tuple[str, bool]]:
        schema = model.search.data.schema
        actions = ((name, schema.action.discrete) for name in schema.action.columns)
        return {*((f.name, f.labels is None) for f in schema.features), *actions}

    if odd := sorted(name for name, _ in columns(new) - columns(old)):
        raise InputError(f"it needs other columns: {listed(odd)}. Restart the service for it.")
    if example is not None:
        sent = example.model_dump(by_alias=True, exclude_unset=True)
        try:
            with held_warnings():
                decision_for(new, bodies_of(new)[0].model_validate(sent))
        except (InputError, ValidationError) as error:
            cause = error if isinstance(error, InputError) else "its cells are of other types."
            raise InputError(f"it would refuse the last request: {cause}") from None


def _answer(decision: Decision, warnings: list[str]) -> dict[str, Any]:
    return decision.to_dict() | ({"warnings": warnings} if warnings else {})


async def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """Without the input, which may hold NaN, and a patient's whole row."""
    problems = error.errors()[:_MOST_ERRORS]
    return JSONResponse(
        {"detail": [{key: one[key] for key in ("loc", "msg", "type")} for one in problems]}, 422
    )

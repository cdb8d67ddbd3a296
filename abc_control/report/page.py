"""Fill a template, and put the page in a file or a notebook."""

import base64
import hashlib
import html
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from abc_control.common.files import atomic_write, check_destination
from abc_control.common.messages import counted
from abc_control.common.text import percent, show, show_action, show_list
from abc_control.common.version import __version__
from abc_control.explain import (
    caveats,
    choice,
    contrast,
    figures,
    harms,
    logged,
    outcomes,
    overview,
    support,
)
from abc_control.method.deliberation import Deliberation
from abc_control.storage.fingerprint import fingerprint

_SIGNATURE = b'<meta name="generator" content="abc-control'
_WORDING = (  # the templates call these by name, so a page says what the terminal does
    choice.describe_choice,
    contrast.why_lost,
    contrast.why_not,
    figures.show_reading,
    figures.show_residual,
    harms.describe_harms,
    logged.describe_logged,
    outcomes.count_cases,
    outcomes.count_episodes,
    overview.show_advantage,
    overview.show_ranges,
    support.describe_residual,
    support.describe_support,
    support.matches,
    support.status_of,
    support.why_unsupported,
)


def render(template: str, **context: Any) -> str:
    """Everything in ``context`` is escaped, unless it is ``Markup``."""
    return _environment().get_template(template).render(context)


def render_decisions(template: str, decisions: Sequence[Deliberation], **context: Any) -> str:
    """A page on one decision, or on all those of an episode."""
    last = decisions[-1]
    model, data = last._model, last._model.search.data
    gaps = model.search.encoder.scaler.gaps.any() or np.isnan(last._history.observations).any()
    return render(
        template,
        model=model,
        data=data,
        schema=data.schema,
        fingerprint=fingerprint(model),
        forbidden=caveats.describe_forbidden(decisions),
        left_out=caveats.describe_left_out(last),
        missing=caveats.MISSING if gaps else None,
        caution=logged.CAUTION,
        amount=partial(figures.show_return, model),
        taken=partial(figures.show_logged, data.schema.action),
        last_reading=_last_reading,
        **context,
    )


def _last_reading(decision: Deliberation, column: int) -> tuple[Any, int] | None:
    """A feature's latest value in the history, and how many steps ago that was."""
    values = decision._history.observations[::-1, column]
    ago = int(np.argmax(~np.isnan(values)))
    value = decision._model.search.data.schema.features[column].decode(values[ago])
    return None if value is None else (value, ago)


def check_report_path(path: str | PathLike[str]) -> None:
    check_destination(path, "a report", lambda head: _SIGNATURE in head[:512])


def saved(page: str, path: str | PathLike[str] | None) -> str:
    """Return the page, after writing it to ``path`` if there is one."""
    if path is not None:
        check_report_path(path)
        with atomic_write(Path(path)) as file:
            file.write(page.encode())
    return page


def framed(page: str) -> str:
    """The page as a notebook's output, where its styles and ids cannot meet the notebook's."""
    return (
        '<iframe title="abc-control report" sandbox="allow-scripts" '
        f'style="width:100%;height:720px;border:1px solid #ccc" srcdoc="{html.escape(page)}">'
        "</iframe>"
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("abc_control.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    folder = files("abc_control.report") / "templates"
    style, script = ((folder / name).read_text("utf-8") for name in ("page.css", "page.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        "version": __version__,
    }
    environment.globals |= {function.__name__: function for function in _WORDING}
    environment.filters |= {
        "show": show,
        "action": show_action,
        "names": show_list,
        "counted": counted,
        "percent": percent,
    }
    return environment

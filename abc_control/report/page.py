"""Fill a template, and put the page in a file or a notebook."""

import base64
import hashlib
import html
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from abc_control.common.files import atomic_write, check_destination
from abc_control.common.messages import counted
from abc_control.common.text import percent, show, show_action, show_list
from abc_control.common.version import __version__
from abc_control.explain.choice import describe_choice
from abc_control.explain.figures import show_range
from abc_control.explain.overview import show_advantage

_SIGNATURE = b'<meta name="generator" content="abc-control'


def render(template: str, **context: Any) -> str:
    """Everything in ``context`` is escaped, unless it is ``Markup``."""
    return _environment().get_template(template).render(context)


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
        "reason": describe_choice,
    }
    environment.filters |= {
        "show": show,
        "action": show_action,
        "advantage": show_advantage,
        "range": show_range,
        "names": show_list,
        "counted": counted,
        "percent": percent,
    }
    return environment

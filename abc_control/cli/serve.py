"""Answer decisions over HTTP, and record each one."""

import argparse
import os
import sys

from abc_control.common.checks import whole
from abc_control.common.errors import InputError

_TOKEN = "ABC_CONTROL_TOKEN"


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file; replace it to swap models")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000")
    parser.add_argument(
        "--host", default="127.0.0.1", help=f"default: localhost; any other needs ${_TOKEN}"
    )
    parser.add_argument("--record", metavar="FILE", help="the audit record (default: MODEL.jsonl)")


def run(arguments: argparse.Namespace) -> None:
    from abc_control.serve.service import LOCAL, PATIENCE, Service  # first, to name a missing extra

    port, token = whole("--port", arguments.port, 0, 65_535), os.environ.get(_TOKEN) or None
    if token is None and arguments.host not in LOCAL:
        raise InputError(
            f"answers hold logged rows, so serving on {arguments.host!r} needs a token. "
            f"Set {_TOKEN} to a long random text."
        )
    record = arguments.record or f"{arguments.model}.jsonl"
    service = Service(arguments.model, record, token=token)
    print(f"Recording decisions in {record}", file=sys.stderr)
    import uvicorn

    uvicorn.run(
        service,
        host=arguments.host,
        port=port,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=PATIENCE + 1,
    )

"""Time and weigh work in a process of its own, on a set number of threads."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

_LIMITS = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


class DisagreementError(RuntimeError):
    """We and a peer gave different answers, so our times cannot be compared."""


def check(agreed: Any, what: str) -> None:
    if not agreed:
        raise DisagreementError(what)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Processes that start in this context use that many threads, whatever the library."""
    before = {name: os.environ.get(name) for name in _LIMITS}
    os.environ.update(dict.fromkeys(_LIMITS, str(count)))
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            os.environ.update({} if value is None else {name: value})


def apart(function: Callable[..., Any], *arguments: Any, n_threads: int = 1) -> Any:
    with threads(n_threads), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Its seconds on the clock, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def in_turns(works: Mapping[Any, Callable[[], Any]], n_rounds: int) -> dict[Any, float]:
    """The median seconds of each. They take turns, so that a busy spell slows them all alike."""
    for work in works.values() if n_rounds > 1 else ():  # a single round is only a check
        work()  # load, compile and index
    rounds = [{name: timed(work)[0] for name, work in works.items()} for _ in range(n_rounds)]
    return {name: median(times[name] for times in rounds) for name in works}


def peak_bytes() -> int:
    """This process's largest resident size so far."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss starts from the parent's peak.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

"""Run independent parts of a job on a Dask cluster. docs/cluster.md says what is spread."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from abc_control.common.errors import InputError, require
from abc_control.common.version import __version__

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Part = TypeVar("Part")
Result = TypeVar("Result")

_LOOPBACK = "127.0.0.1"
_MOST_WORKERS = 256
_PATIENCE = 20  # seconds to wait for a scheduler, and for its first worker
_AHEAD = 4  # parts sent for each worker thread, so that unread results do not pile up
_MOST_RESENDS = 3
_sent: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()  # futures, by client


@contextmanager
def connected(scheduler: str | None, n_workers: int | None) -> Iterator[Client | None]:
    """A client of that scheduler, or of a new local cluster; None if neither is asked for."""
    if scheduler is None and n_workers is None:
        yield None
        return
    distributed = require("distributed", "cluster")
    if n_workers is not None:
        with local_cluster(n_workers) as cluster, distributed.Client(cluster) as client:
            yield client
        return
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE)
    except (OSError, TypeError, ValueError) as error:  # TypeError: TLS without a key
        raise InputError(f"no Dask scheduler answers at {scheduler!r} ({error}).") from None
    with client:
        yield client


def local_cluster(n_workers: int) -> Any:
    """Worker processes that share the cores, and obey only whoever holds this run's own key.

    Dask runs the code that it is sent, and any user of the machine can reach a local port.
    """
    if not 1 <= n_workers <= _MOST_WORKERS:
        raise InputError(f"workers is {n_workers}; it must be from 1 to {_MOST_WORKERS}.")
    cores = int(os.environ.get("NUMBA_NUM_THREADS") or require("dask.system", "cluster").CPU_COUNT)
    require("cryptography", "cluster")
    return require("distributed", "cluster").LocalCluster(
        security=True,
        n_workers=n_workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=None,
        # Without a dashboard the scheduler still serves its status, by default to the network.
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,  # a task's error comes back, and is reported once
        env={"NUMBA_NUM_THREADS": str(max(1, cores // n_workers))},
    )


def check_client(client: Any) -> None:
    """Refuse anything but None or a Dask client with a worker. Call it before the slow steps."""
    if client is None:
        return
    if not isinstance(client, require("distributed", "cluster").Client):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise InputError(
            "the cluster has no workers. Start one with: dask worker ADDRESS"
        ) from None


def spread(
    client: Client | None,
    work: Callable[[Shared, Part], Result],
    shared: Shared,
    parts: Sequence[Part],
    here: Callable[[Callable[[Part], Result], Sequence[Part]], Iterator[Result]] = map,
) -> Iterator[Result]:
    """Yield ``work(shared, part)`` in order: from the workers, or without a client by ``here``.

    A part may run twice, if its worker dies. Each worker gets ``shared`` once. If that is a frozen
    dataclass, as a model is, or a tuple that has some, it keeps those while they live here.
    """
    if client is None:
        yield from here(partial(work, shared), parts)
        return
    check_client(client)
    done = 0
    for _ in range(_MOST_RESENDS):
        try:
            for result in _on_workers(client, work, shared, parts[done:]):
                done += 1
                yield result
            return
        except CancelledError:  # every copy of ``shared`` died with its worker
            for copies in _sent.values():
                copies.pop(client.id, None)
        except require("distributed", "cluster").KilledWorker:
            break
    raise OSError(
        "workers keep dying on this job. Each needs the memory to hold the whole model; "
        "their logs give the cause."
    )


def _on_workers(
    client: Client, work: Callable[[Shared, Part], Result], shared: Shared, parts: Sequence[Part]
) -> Iterator[Result]:
    several = type(shared) is tuple
    items: Any = shared if several else [shared]
    held = [_scattered(client, item) for item in items]
    # Inside a partial, a part is not searched for Dask's keys and tasks.
    tasks = (partial(_run, __version__, work, part, several) for part in parts)
    futures = (client.submit(task, *held, pure=False) for task in tasks)
    started = deque(islice(futures, _AHEAD * max(1, sum(client.nthreads().values()))))
    while started:
        result = started.popleft().result()
        started.extend(islice(futures, 1))
        yield result


def _scattered(client: Client, item: Any) -> Any:
    lasting = is_dataclass(item) and type(item).__hash__ is object.__hash__
    copies = _sent.setdefault(item, {}) if lasting else {}
    if client.id not in copies or copies[client.id].status != "finished":
        (copies[client.id],) = client.scatter([_Sealed(item)], broadcast=True, hash=False)
    return copies[client.id]


class _Sealed:
    """Keeps Dask from taking a tuple or a dataclass apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _run(
    version: str, work: Callable[[Any, Part], Result], part: Part, several: bool, *held: _Sealed
) -> Result:
    if version != __version__:
        raise InputError(
            f"a worker has abc-control {__version__}, but this is {version}. "
            "Install the same release on every machine."
        )
    return work(tuple(item.content for item in held) if several else held[0].content, part)

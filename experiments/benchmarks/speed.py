"""Every speed target, as a ratio to a peer that ran beside us. docs/results.md gives the method."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abc_control.common.errors import require
from abc_control.config import Config
from abc_control.experiments.benchmarks import commands, decisions, fits, hulls
from abc_control.experiments.benchmarks.measuring import apart, check
from abc_control.experiments.study import Study, spread

_FIT_THREADS = 2
_N_STAYS = 600  # as in the demo
_FIT_BYTES = 4 * 2**30


class Line(NamedTuple):
    """One comparison. ``target`` is the least speed-up if ``faster``, or else the most time."""

    work: str
    peer: str
    seconds: float
    peer_seconds: float
    target: float
    faster: bool
    peak_bytes: int | None = None
    most_bytes: int | None = None

    @property
    def ratio(self) -> float:
        return (self.peer_seconds / self.seconds) ** (1 if self.faster else -1)

    @property
    def met(self) -> bool:
        fits = self.most_bytes is None or (self.peak_bytes or 0) < self.most_bytes
        return fits and (self.ratio >= self.target if self.faster else self.ratio <= self.target)

    def cells(self) -> list[str]:
        unit = "× faster" if self.faster else "× the time"
        limit = "" if self.most_bytes is None else f", {self.most_bytes / 2**30:g} GiB"
        return [
            *(self.work, self.peer, _duration(self.seconds), _duration(self.peer_seconds)),
            f"{self.ratio:,.{0 if self.ratio >= 100 else 1 if self.ratio >= 3 else 2}f}{unit}",
            f"{self.target:g}×{limit}",
            "yes" if self.met else "**no**",
            "–" if self.peak_bytes is None else f"{self.peak_bytes / 2**30:.2f} GiB",
        ]


def run(out: Path, quick: bool) -> None:
    for module in ("cvxpy", "faiss", "gymnasium"):
        require(module, "bench")  # fail before the work, not after
    study = Study("speed", out, quick)
    config = Config(encoder="identity", max_cases=2000) if quick else Config()
    sizes = [1000, 3000, 4000] if quick else [100_000, 1_000_000, 10_000_000][: 2 + study.full]
    models = [study.path("models", [size], ".abc") for size in sizes]
    demo = study.path("models", ["ward"], ".abc")
    lines = [*_fits(study, config, demo), *_growth(study, config, sizes, models), *_hulls(study)]
    lines += [*_decisions(study, sizes, models, demo), *_start_up(study, config, sizes, models)]
    header = ["Work", "Peer", "Ours", "Peer's", "Ratio", "Target", "Met", "Peak memory"]
    study.table("Speed", header, [line.cells() for line in lines])
    n = 2 if quick else 200
    returns = [study.cell(["returns", path.stem], fits.returns_of, path, n) for path in models]
    rows = [[f"{size:,}", spread(found, 0)] for size, found in zip(sizes, returns, strict=True)]
    study.table("The pendulum's return", ["Steps", f"Mean and deviation of {n} episodes"], rows)
    study.finish(
        {"lines": [line._asdict() | {"ratio": line.ratio, "met": line.met} for line in lines]}
    )


def _fits(study: Study, config: Config, demo: Path) -> Iterator[Line]:
    def fit(task: str, size: int, n_threads: int = _FIT_THREADS) -> dict[str, Any]:
        path = demo if task == "ward" else study.path("models", [task], ".abc")
        work = partial(apart, fits.fit, task, size, config, path, n_threads=n_threads)
        return study.cell(["fit", task, n_threads], work)

    sizes = {"ward": 30} if study.quick else {"ward": _N_STAYS, "pendulum": 100_000}
    for task, size in sizes.items():
        two, one = fit(task, size), fit(task, size, 1)
        check(two["fingerprint"] == one["fingerprint"], "threads changed a fit")
        work = f"`fit` on {size:,} {task} {'stays' if task == 'ward' else 'steps'}, 2 threads"
        yield Line(work, "1 thread", two["seconds"], one["seconds"], 1, True, two["peak_bytes"])
    if not study.quick:
        taxi, pole = (fit(task, 12_000)["seconds"] for task in ("Taxi-v4", "CartPole-v1"))
        yield Line("`fit` on 12,000 Taxi steps", "CartPole", taxi, pole, 2, False)


def _growth(study: Study, config: Config, sizes: list[int], models: list[Path]) -> Iterator[Line]:
    def fit(size: int, model: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            fits.write_pendulum(size, log := Path(folder, "log.parquet"))
            return apart(fits.fit_file, log, config, model, n_threads=_FIT_THREADS)

    cells = [
        study.cell(["file", size], fit, size, m) for size, m in zip(sizes, models, strict=True)
    ]
    for (less, small), (more, large) in pairwise(zip(sizes, cells, strict=True)):
        titles = f"Read, fit and save {more:,} steps", f"{less:,}"
        times = large["seconds"], small["seconds"]
        yield Line(*titles, *times, more / less, False, large["peak_bytes"], _FIT_BYTES)


def _hulls(study: Study) -> Iterator[Line]:
    n = 10 if study.quick else 1000
    for dim in list(hulls.NEIGHBORS)[: 1 if study.quick else None]:
        seconds = study.cell(["hulls", dim], apart, hulls.measure, dim, n)["seconds"]
        for peer, target in {"cvxpy": 200, "nnls": 10, "Adam": 100}.items():
            work = f"{n:,} hulls, {dim} dimensions"
            yield Line(work, peer, seconds["ours"], seconds[peer], target, True)


def _decisions(study: Study, sizes: list[int], models: list[Path], demo: Path) -> Iterator[Line]:
    n, model = 2 if study.quick else 200, models[0]
    cell = study.cell(["peers"], apart, decisions.beside_peers, model, n)
    seconds, work = cell["seconds"], f"100 candidates, {sizes[0]:,} steps"
    yield Line(work, "The paper's procedure", seconds["ours"], seconds["paper"], 1000, True)
    peer = min(("cKDTree", "FAISS"), key=seconds.get)
    yield Line(work, f"{peer}, search alone", seconds["ours"], seconds[peer], 0.5, False)

    cell = study.cell(["defaults"], apart, decisions.with_defaults, model, models[-1], demo, n)
    seconds, small = cell["seconds"], f"A decision, {sizes[0]:,} steps"
    yield Line(small, "A torch policy", seconds["small"], seconds["torch"], 3, False)
    yield Line(
        "A decision, the ward", "A torch policy", seconds["ward"], seconds["torch"], 3, False
    )
    titles = f"A decision, {sizes[-1]:,} steps", f"{sizes[0]:,}"
    yield Line(*titles, seconds["large"], seconds["small"], 1.5, False)

    n_rows = 200 if study.quick else 8000
    cell = study.cell(["batch"], _batch, model, n_rows)
    work, (two, one) = f"{n_rows:,} decisions, 2 threads", cell["seconds"]
    yield Line(work, "1 thread", two, one, 1.7, True, cell["peak_bytes"])


def _batch(model: Path, n_rows: int) -> dict[str, Any]:
    two, one = (apart(decisions.in_a_batch, model, n_rows, n_threads=count) for count in (2, 1))
    check(np.array_equal(two["actions"], one["actions"]), "threads changed a decision")
    return {"seconds": [two["seconds"], one["seconds"]], "peak_bytes": two["peak_bytes"]}


def _start_up(study: Study, config: Config, sizes: list[int], models: list[Path]) -> Iterator[Line]:
    rounds, small, large = 1 if study.quick else 5, models[0], models[-1]
    seconds = study.cell(["start-up"], commands.start_up, small, large, rounds)["seconds"]
    for work, key, target in (("`--help`", "help", 0.2), ("`decide`, new process", "small", 1)):
        yield Line(work, "`import torch`", seconds[key], seconds["torch"], target, False)
    more, less = f", {sizes[-1]:,} steps", f"{sizes[0]:,}"
    yield Line(f"`decide`, new process{more}", less, seconds["large"], seconds["small"], 2, False)
    yield Line(f"`load`{more}", less, seconds["load large"], seconds["load small"], 2, False)
    if not study.quick:
        cell = study.cell(
            ["first use"], commands.first_use, _N_STAYS, config.n_updates, _FIT_THREADS
        )
        cold, warm = cell["seconds"]
        yield Line("`fit` and `decide`, uncompiled", "Compiled", cold, warm, 2, False)


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.{0 if seconds >= 100 else 1}f} s"

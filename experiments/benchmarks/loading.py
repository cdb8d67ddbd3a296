"""How the time and the memory of reading a log grow with its rows.

Every reading runs in a new process, and so does its peer: pandas or h5py, which load the same file
without checking or ordering it. Times are CPU times; at the smaller size, medians of five turns.
Memory is the growth of the process's peak resident size, against the bytes of the Dataset's arrays.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

import abc_control.corpus.readers  # noqa: F401 (so that no import is timed)
from abc_control.common.errors import require
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.benchmarks.measuring import apart, peak_bytes
from abc_control.experiments.study import Study

h5py = require("h5py", "hdf5")

FILES = {
    "steps.csv": "CSV, numbered steps",
    "timestamps.csv": "CSV, a distinct timestamp on every row",
    "steps.parquet": "Parquet, numbered steps",
    "timestamps.parquet": "Parquet, a distinct timestamp on every row",
    "d4rl.hdf5": "D4RL HDF5",
}
_FEATURES = 6
_EPISODE_ROWS = 200


def run(out: Path, quick: bool) -> None:
    study = Study("loading", out, quick)
    small, large = (10_000, 100_000) if quick else (1_000_000, 10_000_000)
    cells = {
        name: [
            study.cell((name, n_rows), measure, name, n_rows, out, n_turns)
            for n_rows, n_turns in ((small, 1 if quick else 5), (large, 1))
        ]
        for name in FILES
    }
    header = ["Log", f"{small:,} rows", "Against the peer", f"{large:,} rows", "Against the peer"]
    study.table(
        "Reading a log",
        [*header, "Growth", "Peak memory", "Against the arrays", "Against the numbers alone"],
        [
            [
                FILES[name],
                f"{few['seconds']:.2f} s",
                f"{few['seconds'] / few['peer_seconds']:.1f}×",
                f"{many['seconds']:.2f} s",
                f"{many['seconds'] / many['peer_seconds']:.1f}×",
                f"{many['seconds'] / few['seconds']:.1f}×",
                f"{many['peak_bytes'] / 1e9:.2f} GB",
                f"{many['peak_bytes'] / many['array_bytes']:.2f}×",
                f"{many['peak_bytes'] / (many['array_bytes'] - many['time_bytes']):.2f}×",
            ]
            for name, (few, many) in cells.items()
        ],
    )
    study.finish({"files": cells})


def measure(name: str, n_rows: int, folder: Path, n_turns: int = 1) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch) / name
        total = apart(write_log, path, n_rows)
        turns = []
        for _ in range(n_turns):
            found = apart(_read, path)
            if found["rows"] != n_rows or not np.isclose(found.pop("total"), total):
                raise RuntimeError(f"{name} was not read as it was written")
            turns.append(found | {"peer_seconds": apart(_read_with_peer, path)})
        return {key: float(np.median([turn[key] for turn in turns])) for key in turns[0]}


def write_log(path: Path, n_rows: int) -> float:
    """Write a log of the kind that the file's name says. Return the sum of its features."""
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    seen = rng.integers(0, 100_000, (_FEATURES, n_rows)) / 128
    actions, rewards = rng.integers(0, 4, n_rows), rng.integers(0, 100, n_rows) / 4
    done = rows % _EPISODE_ROWS == _EPISODE_ROWS - 1
    if path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file["observations"] = np.ascontiguousarray(seen.T, np.float32)
            file.update(actions=actions, rewards=rewards, terminals=done, timeouts=done & False)
        return float(seen.sum())
    times: NDArray[Any] = rows % _EPISODE_ROWS
    if path.stem == "timestamps":
        times = np.datetime64("2024-01-01T00:00:00") + 3 * rows
    columns = {"episode": rows // _EPISODE_ROWS, "time": times}
    columns |= {f"x{position}": values for position, values in enumerate(seen)}
    columns |= {"action": actions, "reward": rewards, "done": done.astype(np.int8)}
    table = pyarrow.table(columns)
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pyarrow.parquet.write_table(table, path)
    return float(seen.sum())


def _read(path: Path) -> dict[str, float]:
    before, start = peak_bytes(), time.process_time()
    data = Dataset.read(path)
    seconds, peak = time.process_time() - start, peak_bytes() - before
    arrays = data.observations, data.actions, data.rewards, data.starts, data.lines, data.times
    return {
        "rows": len(data),
        "seconds": seconds,
        "peak_bytes": peak,
        "array_bytes": sum(array.nbytes for array in arrays if array is not None),
        "time_bytes": 0 if data.times is None else data.times.nbytes,
        "total": float(data.observations.sum()),
    }


def _read_with_peer(path: Path) -> float:
    start = time.process_time()
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            _ = {key: file[key][:] for key in file}
    elif path.suffix == ".csv":
        pd.read_csv(path, parse_dates=["time"] if path.stem == "timestamps" else None)
    else:
        pd.read_parquet(path)
    return time.process_time() - start

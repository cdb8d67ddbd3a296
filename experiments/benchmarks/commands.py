"""The cost of starting: the command line, a model, and the first use after installing."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.controller import Controller
from abc_control.experiments import pendulum, ward
from abc_control.experiments.benchmarks.fits import WARD
from abc_control.experiments.benchmarks.measuring import check, in_turns, threads, timed

_OURS = [sys.executable, "-m", "abc_control"]
_run = partial(subprocess.run, check=True, capture_output=True)


def start_up(small: Path, large: Path, n_rounds: int) -> dict[str, Any]:
    """Seconds until each of four new processes ends, and those of ``load`` alone."""
    controller, log = (
        Controller.load(small),
        pendulum.generate_in_step(pendulum.EPISODE_STEPS, 1000),
    )
    names = [feature.name for feature in log.schema.features]
    with tempfile.TemporaryDirectory() as folder, threads(1):
        table = Path(folder, "log.csv")
        rows = np.column_stack([log.observations, log.actions, log.episodes, log.steps, log.last])
        header = ",".join([*names, "action", "episode", "step", "timeout"])
        np.savetxt(table, rows, "%.17g", ",", header=header, comments="")
        works: dict[str, Any] = {
            "torch": partial(_run, [sys.executable, "-c", "import torch"]),
            "help": partial(_run, [*_OURS, "--help"]),
            "small": partial(_run, [*_OURS, "decide", str(small), str(table), "--json"]),
            "large": partial(_run, [*_OURS, "decide", str(large), str(table), "--json"]),
        }
        printed = json.loads(works["small"]().stdout)["action"]
        action = controller.decide(log.observations, log.actions[:-1]).action
        check(np.allclose(printed, action), "the command decides otherwise than Python")
        loads = {
            "load small": partial(Controller.load, small),
            "load large": partial(Controller.load, large),
        }
        return {"seconds": in_turns(works | loads, n_rounds)}


def first_use(n_stays: int, n_updates: int, n_threads: int) -> dict[str, Any]:
    """Seconds to fit the demo's log and decide: with no compiled code, and then with it."""
    with tempfile.TemporaryDirectory() as folder, threads(n_threads):
        log, model = (str(Path(folder, name)) for name in ("ward.csv", "ward.abc"))
        ward.generate_log(n_stays).to_csv(log, index=False)
        options = [f"--{name}={column}" for name, column in WARD.items()]
        commands = (
            ["fit", log, *options, f"--n-updates={n_updates}", "--out", model],
            ["decide", model, log],
        )
        run = partial(_run, env=os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))})
        runs = [timed(lambda: [run([*_OURS, *c]).stdout for c in commands]) for _ in range(2)]
    check(runs[0][1][1] == runs[1][1][1], "the first use decides otherwise than the second")
    return {"seconds": [seconds for seconds, _ in runs]}

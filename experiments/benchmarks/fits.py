"""The cost of a fit: by its threads, its labels and its rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.corpus.dataset import Dataset
from abc_control.experiments import pendulum, ward
from abc_control.experiments.benchmarks.measuring import peak_bytes, timed
from abc_control.method.acting import actor_of
from abc_control.method.rollouts import roll_out

WARD: dict[str, Any] = {"episode": "stay", "time": "hour", "action": "oxygen", "terminal": "done"}
_EPISODE_STEPS = {"Taxi-v4": 197, "CartPole-v1": 22}  # on average, when acting at random
_FIRST_SEED = 2000  # of the rollouts


def fit(task: str, size: int, config: Config, path: Path) -> dict[str, Any]:
    """Fit so many ward stays, pendulum steps, or random steps of a Gymnasium task."""
    if task == "ward":
        data = Dataset.read(ward.generate_log(size), **WARD)
    elif task == "pendulum":
        data = pendulum.generate_in_step(size)
    else:
        data = Dataset.record(task, n_episodes=size // _EPISODE_STEPS[task])
    _warm_up(config)
    seconds, controller = timed(partial(Controller.fit, data, config, progress=False))
    controller.save(path)
    return {"seconds": seconds, "fingerprint": controller.fingerprint, "peak_bytes": peak_bytes()}


def write_pendulum(n_steps: int, path: Path) -> None:
    data = pendulum.generate_in_step(n_steps)
    names = [feature.name for feature in data.schema.features]
    columns = dict(zip(names, data.observations.T, strict=True))
    roles = {"episode": data.episodes, "step": data.steps, "timeout": data.last}
    pd.DataFrame(
        columns | roles | {"action": data.actions[:, 0], "reward": data.rewards}
    ).to_parquet(path)


def fit_file(log: Path, config: Config, path: Path) -> dict[str, Any]:
    """Read, fit and save."""

    def work() -> Controller:
        controller = Controller.fit(Dataset.read(log, time="step"), config, progress=False)
        controller.save(path)
        return controller

    _warm_up(config)
    seconds, controller = timed(work)
    return {"seconds": seconds, "n_cases": controller.n_cases, "peak_bytes": peak_bytes()}


def returns_of(path: Path, n_episodes: int) -> list[float]:
    model, seeds = Controller.load(path)._model, range(_FIRST_SEED, _FIRST_SEED + n_episodes)
    envs, search = [pendulum.make() for _ in seeds], model.search
    runs = roll_out(
        envs, search.data.schema, actor_of(model), list(seeds), history=search.look_back
    )
    return list(np.round(runs.returns(), 1))


def _warm_up(config: Config) -> None:
    """Import torch, and load the kernels."""
    Controller.fit(pendulum.generate_in_step(1000), replace(config, n_updates=1), progress=False)

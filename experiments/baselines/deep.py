"""Deep offline RL from d3rlpy, trained in its own environment and evaluated in ours."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.experiments.baselines.inputs import Inputs
from abc_control.method.rollouts import Actor, Histories
from abc_control.solvers.arrays import Floats


def find_python() -> Path | None:
    """The interpreter that has d3rlpy: ``ABC_CONTROL_D3RLPY``, or what ``make d3rlpy`` built."""
    path = Path(os.environ.get("ABC_CONTROL_D3RLPY", ".venv-d3rlpy/bin/python"))
    return path if path.is_file() else None


def learning_curve(
    python: Path,
    algorithm: str,
    data: Dataset,
    history: int,
    seed: int,
    budgets: Sequence[float],
    score: Callable[[Actor], float],
) -> list[dict[str, Any]]:
    """Train once, and score the policy whenever its CPU seconds reach one of the budgets."""
    inputs, script = Inputs(data, history), Path(__file__).with_name("d3rlpy_worker.py")
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log.txt").open("w+") as messages:
        np.savez(Path(folder, "log.npz"), **_arrays(data, inputs))
        command: list[Any] = [python, "-I", script, Path(folder, "log.npz"), algorithm, str(seed)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=messages, text=True
        ) as worker:

            def ask(**request: Any) -> Any:
                assert worker.stdout is not None
                print(json.dumps(request), file=worker.stdin, flush=True)
                if not (answer := worker.stdout.readline()):
                    messages.seek(0)
                    raise OSError(f"d3rlpy's {algorithm} stopped:\n{messages.read()[-2000:]}")
                return json.loads(answer)

            def actor(histories: Histories) -> Floats:
                actions = ask(observations=inputs.flat(inputs.latest(histories)).tolist())
                return np.array(actions, float).reshape(len(histories.episodes), -1)

            return [
                {"updates": ask(seconds=float(seconds)), "return": score(actor)}
                for seconds in np.diff(budgets, prepend=0)
            ]


def _arrays(data: Dataset, inputs: Inputs) -> dict[str, Any]:
    """The log as d3rlpy takes it, with a flat window as each observation."""
    assert data.rewards is not None
    rows, ends = np.arange(len(data)), data.last
    observations = inputs.at(rows)
    if data.final_observations is not None:
        # d3rlpy drops a timeout's last step, unless a further row holds what followed it.
        cut = data.starts[1:][~data.terminal] - 1
        final = inputs.scaler.observations(data.final_observations[~data.terminal])
        following = inputs.flat(inputs.windows.after(cut, final))
        observations = np.insert(observations, cut + 1, following, axis=0)
        rows = np.insert(rows, cut + 1, cut)
        ends = np.diff(data.episodes[rows], append=-1) != 0
    terminal, discrete = data.terminal[data.episodes[rows]], data.schema.action.discrete
    return {
        "observations": observations.astype(np.float32),
        "actions": data.actions[rows].astype(np.int64 if discrete else np.float32),
        "rewards": data.rewards[rows].astype(np.float32),
        "terminals": (ends & terminal).astype(np.float32),
        "timeouts": (ends & ~terminal).astype(np.float32),
        "discrete": discrete,
    }

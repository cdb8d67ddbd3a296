"""Trains one d3rlpy algorithm, and answers for it. Runs as a script in d3rlpy's own environment.

    python d3rlpy_worker.py LOG.npz ALGORITHM SEED

It reads one JSON request a line and prints one answer a line: for ``seconds`` of training, the
updates so far, and for ``observations``, the actions. It imports nothing of ours, because d3rlpy
pins an older Gymnasium.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import d3rlpy
import numpy as np
import torch
from d3rlpy import algos, preprocessing
from d3rlpy.dataset import TransitionMiniBatch


def build(log: Any, name: str) -> tuple[Any, Callable[[], Any]]:
    """The algorithm with d3rlpy's defaults and its scalers, and a function that draws a batch."""
    discrete = bool(log["discrete"])
    dataset = d3rlpy.dataset.MDPDataset(
        *(log[key] for key in ("observations", "actions", "rewards", "terminals", "timeouts")),
        action_space=d3rlpy.ActionSpace.DISCRETE if discrete else d3rlpy.ActionSpace.CONTINUOUS,
    )
    options = {"observation_scaler": preprocessing.StandardObservationScaler()}
    if not discrete:
        options["action_scaler"] = preprocessing.MinMaxActionScaler()
    if log["terminals"].any():
        # Centring the rewards would change what ending an episode is worth.
        scale = 1 / float(log["rewards"].std())
        options["reward_scaler"] = preprocessing.MultiplyRewardScaler(scale)
    else:
        options["reward_scaler"] = preprocessing.StandardRewardScaler()
    algorithm = getattr(algos, "Discrete" * discrete + name + "Config")(**options).create("cpu:0")
    algos.utility.build_scalers_with_transition_picker(algorithm, dataset)
    algorithm.build_with_dataset(dataset)
    for part in algorithm.impl.modules.create_checkpointer("cpu:0").modules.values():
        for group in part.optim.param_groups if hasattr(part, "optim") else ():
            group["fused"] = True  # the same Adam step, in one pass
    return algorithm, _sampler(dataset, algorithm.config.batch_size)


def _sampler(dataset: Any, size: int) -> Callable[[], Any]:
    """Draws the batches that d3rlpy would. It builds each row anew, in a quarter of its time."""
    count, pick = dataset.transition_count, dataset.transition_picker
    whole = TransitionMiniBatch.from_transitions([pick(*dataset.buffer[i]) for i in range(count)])
    arrays = {name: value for name, value in vars(whole).items() if name != "transitions"}

    def draw() -> Any:
        rows = np.random.randint(count, size=size)  # noqa: NPY002 (d3rlpy seeds this generator)
        return TransitionMiniBatch(**{k: v[rows] for k, v in arrays.items()}, transitions=[])

    return draw


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # d3rlpy logs to standard output
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    d3rlpy.seed(int(sys.argv[3]))
    algorithm, draw = build(np.load(sys.argv[1]), sys.argv[2])
    for request in map(json.loads, sys.stdin):
        if "seconds" in request:
            end = time.process_time() + request["seconds"]
            while time.process_time() < end:
                algorithm.update(draw())
            answer = algorithm.grad_step
        else:
            answer = algorithm.predict(np.array(request["observations"], np.float32)).tolist()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()

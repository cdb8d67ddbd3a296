"""Trains one d3rlpy algorithm, and answers for it. Runs as a script in d3rlpy's own environment.

    python d3rlpy_worker.py LOG.npz ALGORITHM CONTEXT

It reads one JSON request a line and prints one answer a line. It imports nothing of ours, because
d3rlpy pins an older Gymnasium.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def build(log: Any, name: str, context: int) -> tuple[Any, Callable[[], Any]]:
    """The algorithm with d3rlpy's defaults and its scalers, and a function that draws a batch."""
    import d3rlpy
    from d3rlpy import algos, preprocessing
    from d3rlpy.algos import utility

    d3rlpy.seed(0)
    discrete, transformer = bool(log["discrete"]), name == "DT"
    dataset = d3rlpy.dataset.MDPDataset(
        *(log[key] for key in ("observations", "actions", "rewards", "terminals", "timeouts")),
        action_space=d3rlpy.ActionSpace.DISCRETE if discrete else d3rlpy.ActionSpace.CONTINUOUS,
    )
    options = {"observation_scaler": preprocessing.StandardObservationScaler()}
    if not discrete:
        options["action_scaler"] = preprocessing.MinMaxActionScaler()
    if transformer:
        largest = max(abs(episode.compute_return()) for episode in dataset.episodes)
        options["reward_scaler"] = preprocessing.MultiplyRewardScaler(1 / float(largest))
        options["context_size"] = context
    elif log["terminals"].any():
        # Centring the rewards would change what ending an episode is worth.
        options["reward_scaler"] = preprocessing.MultiplyRewardScaler(
            1 / float(log["rewards"].std())
        )
    else:
        options["reward_scaler"] = preprocessing.StandardRewardScaler()
    title = {"DT": "DecisionTransformer", "TD3+BC": "TD3PlusBC"}.get(name, name)
    algorithm = getattr(algos, "Discrete" * discrete + title + "Config")(**options).create("cpu:0")
    if transformer:
        utility.build_scalers_with_trajectory_slicer(algorithm, dataset)
    else:
        utility.build_scalers_with_transition_picker(algorithm, dataset)
    algorithm.build_with_dataset(dataset)
    for part in _parts(algorithm).values():
        for group in part.optim.param_groups if hasattr(part, "optim") else ():
            group["fused"] = True  # the same Adam step, in one pass
    size = algorithm.config.batch_size
    if transformer:
        return algorithm, partial(dataset.sample_trajectory_batch, size, context)
    return algorithm, _sampler(dataset, size)


def _sampler(dataset: Any, size: int) -> Callable[[], Any]:
    """Draws the batches that d3rlpy would. It builds each row anew, in a quarter of its time."""
    from d3rlpy.dataset import TransitionMiniBatch

    count, pick = dataset.transition_count, dataset.transition_picker
    whole = TransitionMiniBatch.from_transitions([pick(*dataset.buffer[i]) for i in range(count)])
    arrays = {name: value for name, value in vars(whole).items() if name != "transitions"}

    def draw() -> Any:
        rows = np.random.randint(count, size=size)  # noqa: NPY002 (d3rlpy seeds this generator)
        return TransitionMiniBatch(**{k: v[rows] for k, v in arrays.items()}, transitions=[])

    return draw


def _parts(algorithm: Any) -> dict[str, Any]:
    """The networks and optimisers, by name."""
    return algorithm.impl.modules.create_checkpointer("cpu:0").modules


def train(
    algorithm: Any, draw: Callable[[], Any], seconds: float, n_updates: int
) -> dict[str, float]:
    """Update until both the CPU time and the number of updates are reached."""
    import d3rlpy

    d3rlpy.seed(algorithm.grad_step)  # so that a resumed run draws what an unbroken one does
    start, done = time.process_time(), 0
    while done < n_updates or time.process_time() - start < seconds:
        algorithm.update(draw())
        done += 1
    return {"updates": done, "seconds": time.process_time() - start}


def save(algorithm: Any, path: str, curve: list[Any]) -> None:
    """Write the training's state and its curve so far. d3rlpy's own checkpoints are pickles."""
    tensors: list[Any] = []

    def number(tensor: Any) -> dict[str, str]:
        tensors.append(tensor.numpy())
        return {"tensor": f"arr_{len(tensors) - 1}"}

    parts = {name: part.state_dict() for name, part in _parts(algorithm).items()}
    state = json.dumps([parts, algorithm.grad_step, curve], default=number)
    with open(f"{path}.partial", "wb") as file:
        np.savez(file, *tensors, state=state)
    os.replace(file.name, path)


def resume(algorithm: Any, path: str) -> list[Any]:
    """Take up the state that :func:`save` wrote, and return its curve."""
    import torch

    def restore(entries: dict[str, Any]) -> Any:
        if list(entries) == ["tensor"]:
            return torch.from_numpy(saved[entries["tensor"]])
        return {int(key) if key.isdigit() else key: value for key, value in entries.items()}

    with np.load(path) as saved:
        parts, n_updates, curve = json.loads(str(saved["state"]), object_hook=restore)
    for name, part in _parts(algorithm).items():
        part.load_state_dict(parts[name])
    algorithm.set_grad_step(n_updates)
    return curve


def act(algorithm: Any, **request: Any) -> Any:
    import torch
    from d3rlpy.algos.transformer.inputs import TorchTransformerInput, TransformerInput

    arrays = {key: np.array(value, np.float32) for key, value in request.items()}
    if "returns_to_go" not in arrays:
        return algorithm.predict(arrays["observations"]).tolist()
    # d3rlpy's transformer answers for one history at a time. Stack them, and read its full output.
    config, outputs = algorithm.config, []
    scalers = config.observation_scaler, config.action_scaler, config.reward_scaler
    inputs = [
        TorchTransformerInput.from_numpy(
            TransformerInput(**dict(zip(arrays, one, strict=True))), config.context_size, "cpu:0",
            *scalers,
        )
        for one in zip(*arrays.values(), strict=True)
    ]  # fmt: skip
    stacked = {key: torch.cat([getattr(one, key) for one in inputs]) for key in [*arrays, "masks"]}
    transformer = algorithm.impl.modules.transformer
    with transformer.register_forward_hook(lambda *call: outputs.append(call[2])), torch.no_grad():
        algorithm.impl.predict(TorchTransformerInput(**stacked, length=config.context_size))
    if config.action_scaler is None:
        return outputs[0][1][:, -1].argmax(dim=1).tolist()
    return config.action_scaler.reverse_transform(outputs[0][:, -1]).tolist()


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # d3rlpy logs to standard output
    import torch

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    algorithm, draw = build(np.load(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
    jobs: dict[str, Callable[..., Any]] = {
        "train": partial(train, draw=draw),
        "act": act,
        "save": save,
        "resume": resume,
    }
    for line in sys.stdin:
        ((job, arguments),) = json.loads(line).items()
        answer = jobs[job](algorithm, **arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()

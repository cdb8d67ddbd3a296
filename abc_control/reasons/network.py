"""A ReLU policy network."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from abc_control.common.errors import InputError
from abc_control.common.files import file_name
from abc_control.common.messages import counted, quoted
from abc_control.reasons.affine import MAX_WIDTH
from abc_control.reasons.from_onnx import read_onnx
from abc_control.solvers.arrays import Floats, as_floats
from abc_control.solvers.relu import Layers

if TYPE_CHECKING:
    from torch import nn


class Network:
    """Affine layers with a ReLU between each two. Each head's largest output is its action.

    Args:
        weights: One (n_out, n_in) matrix a layer.
        biases: One (n_out,) vector a layer.
        heads: How many consecutive outputs each head has. By default there is one head.
        names: One for each feature. By default x0, x1 and so on.
        labels: The action that each output stands for. By default its position in its head.
    """

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        heads: Sequence[int] | None = None,
        *,
        names: Sequence[str] | None = None,
        labels: Sequence[Any] | None = None,
    ) -> None:
        self._layers = _checked_layers(weights, biases)
        self._skipped: str | None = None  # a file's step that follows the scores
        self._tensors: dict[str, tuple[int, int]] = {}  # where a file's outputs start and stop
        self.n_inputs: int = self._layers.weights[0].shape[1]
        self.n_outputs: int = len(self._layers.biases[-1])
        self.heads = _checked_heads(heads, self.n_outputs)
        if names is None:
            names = [f"x{i}" for i in range(self.n_inputs)]
        self.names = tuple(map(str, _one_each(names, "names", self.n_inputs, "input")))
        if len(set(self.names)) < self.n_inputs:
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError(f"names has {quoted(twice)} twice. Give each feature its own.")
        if labels is None:
            labels = [i for size in self.heads for i in range(size)]
        self.labels = _one_each(labels, "labels", self.n_outputs, "output")

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        heads: Sequence[int] | None = None,
        *,
        names: Sequence[str] | None = None,
        labels: Sequence[Any] | None = None,
    ) -> Network:
        """Read an ONNX file, up to the scores that enter any Softmax or ArgMax.

        By default each ArgMax is a head or, without one, each of the graph's outputs.
        """
        graph = read_onnx(file_name(path, "the network"))
        heads = graph.sizes if heads is None else heads
        labels = graph.labels if labels is None else labels
        network = cls(graph.chain.weights, graph.chain.biases, heads, names=names, labels=labels)
        if graph.skipped == "ArgMax" and list(network.heads) != graph.sizes:
            raise InputError(f"the file's ArgMax sets the heads to {graph.sizes}. Leave them out.")
        network._skipped = graph.skipped
        network._tensors = dict(zip(graph.outputs, _spans(graph.sizes), strict=True))
        return network

    @classmethod
    def from_torch(
        cls,
        module: nn.Module,
        heads: Sequence[int] | None = None,
        *,
        names: Sequence[str] | None = None,
        labels: Sequence[Any] | None = None,
    ) -> Network:
        """Copy a module as it acts in evaluation mode. By default each output is a head."""
        from abc_control.reasons.from_torch import read_module

        chain, sizes = read_module(module)
        heads = sizes if heads is None else heads
        return cls(chain.weights, chain.biases, heads, names=names, labels=labels)

    def __call__(self, x: ArrayLike) -> Floats:
        """Map (..., n_inputs) to (..., n_outputs), in float64."""
        values = as_floats(x, "x")
        if values.shape[-1:] != (self.n_inputs,):
            raise InputError(
                f"x has shape {values.shape}, but the network has "
                f"{counted(self.n_inputs, 'input')}."
            )
        return self._layers(values)

    def _contests(self, x: Floats) -> list[tuple[int, range]]:
        """Each head's largest output, and all of its outputs.

        A lone output beside the scores, such as a value, chooses nothing.
        """
        outputs = self._layers(x)
        heads = [range(start, stop) for start, stop in _spans(self.heads) if stop - start > 1]
        return [(head[outputs[head].argmax()], head) for head in heads]

    def __repr__(self) -> str:
        sizes = self.n_inputs, *map(len, self._layers.biases)
        return f"Network({'-'.join(map(str, sizes))}, heads={list(self.heads)})"


def _spans(sizes: Sequence[int]) -> Iterable[tuple[int, int]]:
    return pairwise(accumulate(sizes, initial=0))


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        raise InputError(
            f"network must be a Network, not {type(network).__name__}. "
            "Make one with Network.read or Network.from_torch."
        )


def _checked_layers(weights: Sequence[ArrayLike], biases: Sequence[ArrayLike]) -> Layers:
    matrices = tuple(as_floats(weight, "each weight matrix") for weight in weights)
    vectors = tuple(as_floats(bias, "each bias") for bias in biases)
    if not matrices or len(matrices) != len(vectors):
        raise InputError(
            f"each layer needs weights and biases, but there are {len(matrices)} and "
            f"{len(vectors)} of them."
        )
    for i, (matrix, vector) in enumerate(zip(matrices, vectors, strict=True)):
        fits = matrix.ndim == 2 and vector.shape == matrix.shape[:1]
        if not fits or (i and matrix.shape[1] != len(vectors[i - 1])):
            raise InputError(
                f"layer {i} has weights of shape {matrix.shape} and biases of shape "
                f"{vector.shape}. They must be (n_out, n_in) and (n_out,), where n_in is the "
                "n_out of the layer before."
            )
        if not 0 < min(matrix.shape) <= max(matrix.shape) <= MAX_WIDTH:
            raise InputError(
                f"layer {i} has shape {matrix.shape}; the limit is 1 to {MAX_WIDTH:,} units."
            )
        if not (np.isfinite(matrix).all() and np.isfinite(vector).all()):
            raise InputError(f"layer {i} of the network has a weight or bias that is not finite.")
    return Layers(matrices, vectors)


def _checked_heads(heads: Any, n_outputs: int) -> tuple[int, ...]:
    if heads is None:
        return (n_outputs,)
    sizes = list(heads) if isinstance(heads, Iterable) else []
    if not all(isinstance(n, Integral) and int(n) > 0 for n in sizes) or sum(sizes) != n_outputs:
        raise InputError(
            f"heads is {quoted(heads)}, but must list each head's number of outputs, adding up to "
            f"the network's {n_outputs}."
        )
    return tuple(map(int, sizes))


def _one_each(values: Any, name: str, n: int, noun: str) -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, with one entry for each {noun}.")
    entries = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
    if len(entries) != n:
        raise InputError(f"the network has {counted(n, noun)}, but {name} lists {len(entries)}.")
    return entries

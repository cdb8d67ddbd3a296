"""Follow tensors through a graph of affine steps and ReLUs, and collect its layers."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from abc_control.solvers.arrays import Floats

MAX_WIDTH = 4096
"""The most inputs, or units in one layer."""


class GraphError(ValueError):
    """A step that cannot be followed. The reader adds which step it was."""


@dataclass(frozen=True, eq=False)
class Affine:
    """A tensor that is an affine function of the units after ``depth`` ReLU layers.

    Attributes:
        slopes: (n_units, *shape). Units that later branches added to the layer may be absent.
        offset: (*shape,).
    """

    depth: int
    slopes: Floats
    offset: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.offset.shape


Tensor: TypeAlias = Affine | NDArray[Any]


def units(depth: int, shape: Sequence[int], first: int = 0) -> Affine:
    """The inputs themselves, or one layer's outputs from the ``first`` on."""
    n = _checked_size(shape)
    total = _checked_size([first + n])
    return Affine(depth, np.eye(total, n, -first).reshape(total, *shape), np.zeros(shape))


def _padded(slopes: Floats, n_units: int) -> Floats:
    return np.concatenate([slopes, np.zeros((n_units - len(slopes), *slopes.shape[1:]))])


def _checked_size(shape: Sequence[int]) -> int:
    if not 0 < (n := prod(shape)) <= MAX_WIDTH:
        raise GraphError(f"it has {n:,} values; the limit is 1 to {MAX_WIDTH:,} a layer")
    return n


def linear(step: Callable[..., NDArray[Any]], *tensors: Tensor) -> Tensor:
    """Apply a function that is linear in all its arguments together, such as a reshape or a sum."""
    varying = [tensor for tensor in tensors if isinstance(tensor, Affine)]
    offset = step(*(t.offset if isinstance(t, Affine) else t for t in tensors))
    if not varying:
        return offset
    if len({tensor.depth for tensor in varying}) > 1:
        raise GraphError(
            "it joins a branch that skips a ReLU layer; branches must have equally many"
        )
    _checked_size(offset.shape)
    n = max(len(tensor.slopes) for tensor in varying)
    parts = [
        _padded(t.slopes, n) if isinstance(t, Affine) else np.broadcast_to(0.0, (n, *t.shape))
        for t in tensors
    ]
    return Affine(varying[0].depth, np.stack(list(map(step, *parts))), offset)


add = partial(linear, operator.add)
subtract = partial(linear, operator.sub)


def concatenate(parts: Sequence[Tensor], axis: int | None) -> Tensor:
    return linear(lambda *values: np.concatenate(values, axis), *parts)


def multiply(left: Tensor, right: Tensor, product: Any = np.multiply) -> Tensor:
    """Multiply by a constant, on either side."""
    if not isinstance(right, Affine):
        return linear(lambda values: product(values, right), left)
    if isinstance(left, Affine):
        raise GraphError("it multiplies two values that depend on the input, which is not linear")
    return linear(lambda values: product(left, values), right)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Where it can, it takes one product for all units, which is far quicker than one each."""
    if not isinstance(left, Affine) or isinstance(right, Affine) or right.ndim != 2:
        return multiply(left, right, np.matmul)
    matrix = right.astype(np.float64)
    offset = left.offset @ matrix
    _checked_size(offset.shape)
    slopes = left.slopes.reshape(-1, len(matrix)) @ matrix
    return Affine(left.depth, slopes.reshape(-1, *offset.shape), offset)


def divide(left: Tensor, right: Tensor) -> Tensor:
    if isinstance(right, Affine):
        raise GraphError("it divides by a value that depends on the input, which is not linear")
    if not right.all():
        raise GraphError("it divides by zero")
    return linear(lambda values: values / right, left)


class Chain:
    """The layers met so far. Branches that run side by side share them."""

    def __init__(self) -> None:
        self.weights: list[Floats] = []
        self.biases: list[Floats] = []

    def relu(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Affine):
            return np.maximum(tensor, 0)
        return units(tensor.depth + 1, tensor.shape, self._add_units(tensor))

    def finish(self, outputs: Sequence[Tensor]) -> list[int]:
        """Add the last layer, and return each output's size."""
        joined = concatenate(outputs, None)
        if not isinstance(joined, Affine):
            raise GraphError("it does not depend on the input")
        del self.weights[joined.depth :], self.biases[joined.depth :]  # which lead nowhere
        self._add_units(joined)
        for depth, below in enumerate(self.biases[:-1], 1):
            self.weights[depth] = _padded(self.weights[depth].T, len(below)).T
        return [prod(output.shape) for output in outputs]

    def _add_units(self, tensor: Affine) -> int:
        """Return how many the layer had before."""
        depth, slopes = tensor.depth, tensor.slopes.reshape(len(tensor.slopes), -1)
        if depth == len(self.weights):
            self.weights.append(np.empty((0, 0)))
            self.biases.append(np.empty(0))
        parts, before = (self.weights[depth].T, slopes), len(self.biases[depth])
        self.weights[depth] = np.hstack([_padded(p, max(map(len, parts))) for p in parts]).T
        self.biases[depth] = np.append(self.biases[depth], tensor.offset)
        return before

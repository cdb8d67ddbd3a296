"""Run small networks in one compiled pass. A row's result does not depend on the other rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step
from abc_control.solvers.vectors import N_LANES, aligned, exp, load, store

N_MEMBERS = 4
"""Of a cross-fitted ensemble: each member trains outside one fold of the log."""
_BLOCK = 32  # rows whose hidden layers stay in the processor's cache
_NO_ENTRIES = np.empty((0, 0), np.int64)
Layer = tuple[Floats, Floats]
"""(n_members, n_inputs, n_outputs) weights and (n_members, 1, n_outputs) biases."""


class Perceptrons(NamedTuple):
    """Members of one shape: two SiLU layers, then a linear one that also reads the inputs.

    Attributes:
        first, second, last: (n_members, n_strips, n_inputs + 1, n_lanes), with the biases last.
        table: (n_members, n_entries, ...) what an entry adds to the first layer, and to the last.
        number: Maps inputs to the (n, ...) entries that each row looks up, or to None.
    """

    first: Floats
    second: Floats
    last: Floats
    table: Floats
    number: Callable[[Floats], Ints | None]
    n_outputs: int

    @classmethod
    def of(
        cls, *layers: Layer, own: Sequence[Floats], number: Callable[[Floats], Ints | None]
    ) -> "Perceptrons":
        """From the first, second, last and skip layers, and the table's two parts or none."""
        (weights, biases), (slopes, offsets) = layers[2:]
        joined = np.hstack([weights, slopes]), biases + offsets
        first, second, last = (_in_strips(*layer) for layer in (*layers[:2], joined))
        n_members, n_inputs, _ = slopes.shape
        wide, hidden, narrow = (N_LANES * layer.shape[1] for layer in (first, second, last))
        table = np.dstack([*map(_padded, own)] or [np.zeros((n_members, 1, wide + narrow))])
        sizes = n_inputs + 1, wide + 1, hidden + n_inputs + 1, wide + narrow
        if [a.shape[::2] for a in (first, second, last, table)] != [(n_members, n) for n in sizes]:
            raise ValueError("the layers do not fit one another")
        return cls(first, second, last, np.ascontiguousarray(table), number, weights.shape[2])

    def __call__(self, inputs: Floats) -> Floats:
        """Map (n, n_inputs) to (n_members, n, n_outputs)."""
        first, second, last, table, number, n_outputs = self
        if inputs.shape[1] != first.shape[2] - 1:
            raise ValueError("the inputs do not fit the network")
        outputs, entries = np.empty((len(first), len(inputs), n_outputs)), number(inputs)
        entries = _NO_ENTRIES if entries is None else entries.clip(0, table.shape[1] - 1)
        _forward(first, second, last, table, entries, np.ascontiguousarray(inputs), outputs)
        return outputs

    def hidden(self, inputs: Floats) -> Floats:
        """Likewise, to the last hidden layer."""
        n_members, size = len(self.last), N_LANES * self.second.shape[1]
        passing = np.tile(np.eye(self.last.shape[2] - 1, size), (n_members, 1, 1))
        last = _in_strips(passing, np.zeros((n_members, 1, size)))
        table = np.pad(
            self.table[..., : N_LANES * self.first.shape[1]], [(0, 0), (0, 0), (0, size)]
        )
        return self._replace(last=last, table=table, n_outputs=size)(inputs)


def _padded(array: Floats) -> Floats:
    return np.pad(array, [(0, 0), (0, 0), (0, -array.shape[2] % N_LANES)])


def _in_strips(weights: Floats, biases: Floats) -> Floats:
    whole = _padded(np.hstack([weights, biases]))
    strips = whole.reshape(*whole.shape[:2], -1, N_LANES).transpose(0, 2, 1, 3)
    packed = aligned(*strips.shape)
    packed[:] = strips
    return packed


@kernel
def _forward(
    first: Floats,
    second: Floats,
    last: Floats,
    table: Floats,
    entries: Ints,
    inputs: Floats,
    outputs: Floats,
) -> None:
    n_hidden, n_inputs = N_LANES * second.shape[1], inputs.shape[1]
    # Rows hold the second layer's outputs and then the inputs, as the last layer reads them.
    rows = np.empty((_BLOCK, n_hidden + n_inputs))
    spare = np.empty((_BLOCK, N_LANES * (first.shape[1] + last.shape[1])))
    for start in range(0, len(inputs), _BLOCK):
        n = _BLOCK if start + _BLOCK < len(inputs) else len(inputs) - start
        for i in range(n):
            for c in range(n_inputs):
                rows[i, np.uint64(n_hidden + c)] = inputs[np.uint64(start + i), c]
        for member in range(len(first)):
            for depth in range(3):
                layer = first if depth == 0 else second if depth == 1 else last
                source, sink = (spare, rows) if depth == 1 else (rows, spare)
                _layer(layer, member, source, n_hidden if depth == 0 else 0, n, sink)
                width, n_looked_up = N_LANES * layer.shape[1], entries.shape[1] * (depth != 1)
                offset = table.shape[2] - width if depth else 0
                for i in range(n):
                    for c in range(0, width, N_LANES):
                        x = load(sink, i, c)
                        for k in range(n_looked_up):
                            x += load(table, member, entries[start + i, k], offset + c)
                        store(x / (1.0 + exp(0.0 - x)) if depth < 2 else x, sink, i, c)
            for i in range(n):
                for c in range(outputs.shape[2]):
                    outputs[member, np.uint64(start + i), c] = spare[i, c]


@step
def _layer(layer: Floats, member: int, source: Floats, offset: int, n: int, sink: Floats) -> None:
    """Four rows at a time, so that their sums share each load and need not wait for one another."""
    n_strips, size = layer.shape[1], layer.shape[2] - 1
    for strip in range(n_strips):
        for i in range(0, n - n % 4, 4):
            a = b = c = d = load(layer, member, strip, size, 0)
            for k in range(size):
                weights, at = load(layer, member, strip, k, 0), np.uint64(offset + k)
                a += source[i, at] * weights
                b += source[i + 1, at] * weights
                c += source[i + 2, at] * weights
                d += source[i + 3, at] * weights
            store(a, sink, i, N_LANES * strip)
            store(b, sink, i + 1, N_LANES * strip)
            store(c, sink, i + 2, N_LANES * strip)
            store(d, sink, i + 3, N_LANES * strip)
        for i in range(n - n % 4, n):
            a = load(layer, member, strip, size, 0)
            for k in range(size):
                a += source[np.uint64(i), np.uint64(offset + k)] * load(layer, member, strip, k, 0)
            store(a, sink, i, N_LANES * strip)

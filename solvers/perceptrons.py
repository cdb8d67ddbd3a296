"""Run small networks in one compiled pass. A row's result does not depend on the other rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.compiling import kernel, step

N_MEMBERS = 4
"""Of a cross-fitted ensemble: each member trains outside one fold of the log."""
_NO_ENTRIES = np.empty((0, 0), np.int64)
_SATURATED = 40.0  # beyond this, a sigmoid is 0 or 1 to within rounding

Layer = tuple[Floats, Floats]
"""(n_members, n_inputs, n_outputs) weights and (n_members, 1, n_outputs) biases."""


class Perceptrons(NamedTuple):
    """Members of one shape: two SiLU layers, then a linear one that also reads the inputs.

    Attributes:
        first, second, last: (n_members, n_inputs + 1, n_outputs), with the biases last.
        table: (n_members, n_entries, ...) what an entry adds to the first layer, and to the last.
        number: Maps inputs to the (n, ...) entries that each row looks up, or to None.
    """

    first: Floats
    second: Floats
    last: Floats
    table: Floats
    number: Callable[[Floats], Ints | None]

    @classmethod
    def of(
        cls, *layers: Layer, own: Sequence[Floats], number: Callable[[Floats], Ints | None]
    ) -> "Perceptrons":
        """From the first, second, last and skip layers, and the table's two parts or none."""
        (weights, biases), (slopes, offsets) = layers[2:]
        parts = *layers[:2], (weights, slopes, biases + offsets)
        first, second, last = (np.ascontiguousarray(np.hstack(part)) for part in parts)
        n_members, n_inputs, n_outputs = slopes.shape
        wide, hidden = first.shape[2], second.shape[2]
        table = np.dstack(own or [np.zeros((n_members, 1, wide + n_outputs))])
        sizes = n_inputs + 1, wide + 1, hidden + n_inputs + 1
        fitting = [a.shape[:2] for a in (first, second, last)] == [(n_members, n) for n in sizes]
        if not fitting or table.shape[::2] != (n_members, wide + n_outputs):
            raise ValueError("the layers do not fit one another")
        return cls(first, second, last, np.ascontiguousarray(table), number)

    def __call__(self, inputs: Floats) -> Floats:
        """Map (n, n_inputs) to (n_members, n, n_outputs)."""
        return self._run(inputs, False)

    def hidden(self, inputs: Floats) -> Floats:
        """Likewise, to the last hidden layer."""
        return self._run(inputs, True)

    def _run(self, inputs: Floats, hidden: bool) -> Floats:
        first, second, last, table, number = self
        if inputs.shape[1] != first.shape[1] - 1:
            raise ValueError("the inputs do not fit the network")
        outputs = np.empty((len(first), len(inputs), (second if hidden else last).shape[2]))
        entries = number(inputs)
        entries = _NO_ENTRIES if entries is None else entries.clip(0, table.shape[1] - 1)
        _forward(first, second, last, table, entries, np.ascontiguousarray(inputs), hidden, outputs)
        return outputs


@kernel
def _forward(
    first: Floats,
    second: Floats,
    last: Floats,
    table: Floats,
    entries: Ints,
    inputs: Floats,
    hidden: bool,
    outputs: Floats,
) -> None:
    wide, n_hidden = first.shape[2], second.shape[2]
    # The last layer reads the second one's outputs, and then the inputs.
    lower, both = np.empty(wide), np.empty(n_hidden + inputs.shape[1])
    for member in range(len(first)):
        for i in range(len(inputs)):
            output = outputs[member, i]
            upper = output if hidden else both[:n_hidden]
            _affine(first[member], inputs[i], lower)
            for k in range(entries.shape[1]):
                _add(table[member, entries[i, k], :wide], lower)
            _silu(lower)
            _affine(second[member], lower, upper)
            _silu(upper)
            if not hidden:
                for c in range(inputs.shape[1]):
                    both[n_hidden + c] = inputs[i, c]
                _affine(last[member], both, output)
                for k in range(entries.shape[1]):
                    _add(table[member, entries[i, k], wide:], output)


@step
def _add(terms: Floats, sums: Floats) -> None:
    for c in range(len(sums)):
        sums[c] += terms[c]


@step
def _affine(layer: Floats, x: Floats, sums: Floats) -> None:
    """Eight inputs at a time, so that each sum is loaded and stored less often."""
    size = len(x)
    for c in range(len(sums)):
        sums[c] = layer[size, c]
    for k in range(0, size - size % 8, 8):
        (x0, x1, x2, x3, x4, x5, x6, x7), w = x[k : k + 8], layer[k:]
        for c in range(len(sums)):
            first = (x0 * w[0, c] + x1 * w[1, c]) + (x2 * w[2, c] + x3 * w[3, c])
            second = (x4 * w[4, c] + x5 * w[5, c]) + (x6 * w[6, c] + x7 * w[7, c])
            sums[c] += first + second
    for k in range(size - size % 8, size):
        x0, row = x[k], layer[k]
        for c in range(len(sums)):
            sums[c] += x0 * row[c]


@step
def _silu(x: Floats) -> None:
    """By Padé's [7/7] approximant to exp(x / 8), since a call of ``exp`` would not vectorise."""
    for c in range(len(x)):
        value = -_SATURATED if x[c] < -_SATURATED else x[c]
        y = (_SATURATED if value > _SATURATED else value) / 8
        square = y * y
        even = 17297280 + square * (1995840 + square * (25200 + square * 56))
        odd = y * (8648640 + square * (277200 + square * (1512 + square)))
        above, below = (even + odd) ** 8, (even - odd) ** 8
        x[c] = value * above / (above + below)

"""Decide a VNN-LIB property of a network."""

import os
import time
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from scipy.linalg import block_diag

from abc_control.common.errors import InputError
from abc_control.common.files import file_name
from abc_control.common.messages import quoted
from abc_control.common.text import plain
from abc_control.reasons.arguments import TIMEOUT, checked_seconds
from abc_control.reasons.network import Network, check_network
from abc_control.reasons.vnnlib import read_property
from abc_control.solvers.arrays import Floats
from abc_control.solvers.relu import Layers
from abc_control.solvers.verifier import (
    TOLERANCE,
    Backend,
    Cause,
    Verdict,
    Verifier,
    compile_search,
)


@dataclass(frozen=True, eq=False)
class Verification:
    """The answer to a property.

    Attributes:
        verdict: "sat" if some input within the bounds meets the condition, "unsat" if none does,
            or "unknown".
        tolerance: How far from the condition's edge outputs must be, to count for either side.
        counterexample: (n_inputs,) an input that meets the condition, if "sat".
        outputs: (n_outputs,) the network's outputs there.
        cause: "timeout" or "tolerance", if "unknown".
    """

    verdict: Verdict
    tolerance: float
    counterexample: Floats | None = None
    outputs: Floats | None = None
    cause: Cause | None = None

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON takes them."""
        return plain(self)


def verify(
    network: Network,
    path: str | os.PathLike[str],
    *,
    timeout: float = TIMEOUT,
    backend: Backend = "auto",
) -> Verification:
    """Decide whether any input within a VNN-LIB file's bounds meets its condition.

    Args:
        timeout: Seconds for the whole property.
        backend: "split" is branch and bound on the inputs, and "milp" the mixed-integer program.
            "auto" splits, and hands wide boxes that resist it to the program.
    """
    check_network(network)
    timeout = checked_seconds(timeout, "timeout")
    if backend not in get_args(Backend):
        raise InputError(f"backend is {quoted(backend)}, but must be 'auto', 'split' or 'milp'.")
    if network._skipped:
        raise InputError(
            f"the network's outputs come from its {network._skipped}, and a property of those "
            "cannot be proved. Export the scores that go into it."
        )
    sizes = network.n_inputs, network.n_outputs
    queries = read_property(file_name(path, "the property"), *sizes, network._tensors)
    if backend != "milp":
        compile_search()
    deadline, tolerance = time.monotonic() + timeout, TOLERANCE
    cause: Cause | None = None
    # A first pass gives each box an equal share, so that a hard one cannot hide an easy answer.
    for share in (timeout / 2 / len(queries), timeout) if len(queries) > 1 else (timeout,):
        pending, queries = queries, []
        for query in pending:
            seconds = min(share, deadline - time.monotonic())
            if seconds <= 0:
                return Verification("unknown", tolerance, cause="timeout")
            box = query.lower, query.upper
            layers = network._layers
            if query.condition.weights.shape[1] > network.n_outputs:
                layers = _with_inputs(layers, query.lower)
            verifier = Verifier(layers, query.condition, *box, backend)
            answer = verifier.check(*box, seconds)
            if answer.point is not None:
                return Verification("sat", verifier.tolerance, answer.point, network(answer.point))
            tolerance = max(tolerance, verifier.tolerance)
            if answer.cause == "timeout":
                queries.append(query)
            elif answer.cause:
                cause = answer.cause
    cause = "timeout" if queries else cause
    return Verification("unknown" if cause else "unsat", tolerance, cause=cause)


def _with_inputs(layers: Layers, lower: Floats) -> Layers:
    """Append the inputs to the outputs. Measured from ``lower``, they pass every ReLU unchanged."""
    same = np.eye(len(lower))
    weights = [np.vstack([layers.weights[0], same])]
    weights += [block_diag(matrix, same) for matrix in layers.weights[1:]]
    shifts = np.zeros((len(weights), len(lower)))
    shifts[0] -= lower
    shifts[-1] += lower
    return Layers(tuple(weights), tuple(map(np.append, layers.biases, shifts)))

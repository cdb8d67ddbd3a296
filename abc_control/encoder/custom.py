"""The user's own encoder: a torch module, or a fixed function of the windows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.solvers.arrays import Floats

OWN = "module."
"""Begins the names of the user's module's parameters."""
_MOST_OUTPUTS = 2048


def kind_of(encoder: Any) -> str:
    """Of what ``Config.encoder`` holds."""
    if callable(encoder):
        return "module" if hasattr(encoder, "state_dict") else "function"
    return encoder or "mlp"


def checked_outputs(function: Callable[[Floats], Any], windows: Floats) -> Floats:
    """Run the user's encoder on a copy of the windows, the oldest step first."""
    given = windows[:, ::-1].copy() if len(windows) else np.zeros((1, *windows.shape[1:]))
    try:
        outputs = np.array(np.asarray(function(given)), float)
    except Exception as error:
        raise InputError(
            f"the encoder failed on windows of shape {given.shape}: {error}"
        ) from error
    if outputs.ndim != 2 or len(outputs) != len(given) or not 0 < outputs.shape[1] <= _MOST_OUTPUTS:
        raise InputError(
            f"the encoder turned windows of shape {given.shape} into {outputs.shape}. It must give "
            f"a row for each, of 1 to {_MOST_OUTPUTS:,} numbers."
        )
    if not np.isfinite(outputs[: len(windows)]).all():
        raise InputError("the encoder gave a number that is not finite.")
    return outputs[: len(windows)]

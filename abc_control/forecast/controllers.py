"""Any controller as a black box: ours, a torch network, an ONNX file or a function."""

import sys
from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.controller import Controller
from abc_control.corpus.schema import Schema
from abc_control.forecast.black_box import BlackBox
from abc_control.forecast.networks import from_onnx, from_torch
from abc_control.forecast.situations import Situations
from abc_control.method.batch import Batch
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats

_CHUNK = 2048


class Ours:
    """A ``Controller``. Its embedding is the belief of the history alone."""

    def __init__(self, model: Model) -> None:
        self.model, self.history = model, model.search.look_back

    def windows(self, situations: Situations) -> Floats:
        encoder = self.model.search.encoder
        return encoder.latest(situations.observations, situations.actions, situations.steps)

    def batch(self, situations: Situations) -> Batch:
        search = self.model.search
        recent = situations.observations, situations.actions, situations.steps
        readings, feasible = search.encoder.read(*recent), search.feasible_of(*recent)
        return Batch(self.model, readings, situations.skip, feasible)

    def act(self, situations: Situations) -> Floats:
        chunks = (situations[i : i + _CHUNK] for i in range(0, len(situations), _CHUNK))
        return np.vstack([self.batch(chunk).choose().actions for chunk in chunks])

    def embed(self, situations: Situations) -> Floats:
        return self.model.search.encoder.beliefs(self.windows(situations))


class Foreign:
    """Any other controller. Continuous actions are cut to ``bounds``, as a simulator would."""

    def __init__(self, box: BlackBox, schema: Schema, bounds: tuple[Floats, Floats]) -> None:
        self.box, self.space, self.bounds, self.history = box, schema.action, bounds, box.history

    def act(self, situations: Situations) -> Floats:
        outputs, labels = self._call(self.box.act, situations), self.space.labels
        if labels is None:
            if outputs.shape[1] != self.space.width:
                raise InputError(
                    f"the controller gave {outputs.shape[1]} numbers, but an action has "
                    f"{self.space.width}."
                )
            low, high = self.bounds
            if self.box.squashed and np.isfinite([low, high]).all():
                outputs = low + (outputs + 1) / 2 * (high - low)
            return np.clip(outputs, *self.bounds)
        if outputs.shape[1] == len(labels) > 1:
            return outputs.argmax(axis=1)[:, None].astype(float)
        matches = outputs[:, :1] == np.array(labels)
        if outputs.shape[1] != 1 or not matches.any(axis=1).all():
            raise InputError(
                f"the controller gave {outputs[matches.any(axis=1).argmin()].tolist()}. It must "
                f"give an action from {labels[0]} to {labels[-1]}, or a score for each."
            )
        return matches.argmax(axis=1)[:, None].astype(float)

    def embed(self, situations: Situations) -> Floats:
        if self.box.embed is None:
            raise InputError(
                "this controller shows no embedding. Give one with BlackBox(act, embed=...), or "
                'use inputs="state".'
            )
        return self._call(self.box.embed, situations)

    def _call(self, function: Callable[[Floats], Any], situations: Situations) -> Floats:
        seen = situations.observations
        seen = (seen[:, -1] if self.history == 1 else seen[:, -self.history :]).copy()
        given = function(seen) if self.box.batched else [function(one) for one in seen]
        try:
            outputs = np.array(given, float)
        except (TypeError, ValueError):
            raise InputError(f"the controller must give numbers, not {str(given)[:80]}.") from None
        if outputs.shape[:1] != (len(seen),):
            raise InputError(
                f"the controller gave shape {outputs.shape} for {len(seen)} observations."
            )
        if np.isnan(outputs).any():
            raise InputError("the controller gave None or NaN. Is a feature missing?")
        return outputs.reshape(len(seen), -1)


Subject = Ours | Foreign
"""The controller under forecast. It reads ``history`` steps, and acts in stored numbers."""


def opened(controller: Any) -> Ours | BlackBox:
    """Tell what kind of controller this is."""
    if isinstance(controller, Controller):
        return Ours(controller._model)
    if isinstance(controller, BlackBox):
        return controller
    if isinstance(controller, str | PathLike):
        return from_onnx(controller)
    if "torch" in sys.modules and isinstance(controller, sys.modules["torch"].nn.Module):
        return from_torch(controller)
    if not callable(controller):
        raise InputError(
            "controller must be a Controller, a torch module, the path of an ONNX file, a function "
            f"or a BlackBox, not {type(controller).__name__}."
        )
    if hasattr(controller, "reset"):
        raise InputError(
            "this controller has a reset method, so it seems to keep one episode's state. Pass "
            "the Controller instead of its policy, or a BlackBox with the history that it needs."
        )
    return BlackBox(controller)

"""Read the layers of a live torch module."""

import copy
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from abc_control.common.errors import InputError
from abc_control.reasons import affine
from abc_control.reasons.affine import Affine, Chain, GraphError, Tensor
from abc_control.solvers.relu import Layers

_SUPPORTED = (
    "Linear, ReLU, Flatten, Identity, Dropout, BatchNorm1d, cat, and +, -, * and / with constants"
)
_ADVICE = f"Supported: {_SUPPORTED}. Other linear steps can be read from an export to ONNX"


def read_module(module: object) -> tuple[Chain, list[int]]:
    """Return the layers of a module in evaluation mode, and the size of each of its outputs."""
    if not isinstance(module, nn.Module):
        raise InputError(
            f"a live torch.nn.Module is needed, not {type(module).__name__}. "
            "For an ONNX file, use Network.read."
        )
    try:
        # The wrapper makes a bare Linear a step, and the copy leaves the caller's module as it is.
        model = nn.Sequential(copy.deepcopy(module)).to("cpu", torch.float64).eval()
        traced = fx.symbolic_trace(model)
    except Exception as error:  # the module's own code ran, and may raise anything
        raise InputError(f"the module cannot be traced: {error}. Export it to ONNX.") from error

    chain, tensors = Chain(), dict[fx.Node, Any]()
    layers = {
        node: traced.get_submodule(str(node.target))
        for node in traced.graph.nodes
        if node.op == "call_module"
    }
    n_inputs = next((m.in_features for m in layers.values() if isinstance(m, nn.Linear)), None)
    if n_inputs is None:
        raise InputError(f"the module has no Linear layer. Supported: {_SUPPORTED}.")
    for node in traced.graph.nodes:
        kind = getattr(node.target, "__name__", str(node.target))
        kind = type(layers[node]).__name__ if node in layers else kind
        arguments: Any = fx.node.map_arg(node.args, tensors.__getitem__)
        options: Any = fx.node.map_arg(node.kwargs, tensors.__getitem__)
        try:
            if node.op == "placeholder":
                tensors[node] = affine.units(0, (1, n_inputs))
            elif node.op == "get_attr":
                tensors[node] = _array(attrgetter(str(node.target))(traced))
            elif node.op == "output":
                sizes = chain.finish(_parts(arguments[0]))
            elif node in layers:
                tensors[node] = _layer(chain, layers[node], *arguments)
            else:
                tensors[node] = _function(chain, kind)(*arguments, **options)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"cannot use the module's {kind}: {error}.") from None
    _compare(model, Layers(tuple(chain.weights), tuple(chain.biases)))
    return chain, sizes


def _parts(output: Any) -> list[Any]:
    return list(output) if isinstance(output, tuple | list) else [output]


def _array(value: Any) -> Any:
    if isinstance(value, Affine):
        return value
    return np.array(value.detach().numpy() if isinstance(value, torch.Tensor) else value, float)


def _layer(chain: Chain, layer: Any, tensor: Tensor) -> Tensor:
    kind = type(layer)
    if kind is nn.ReLU:
        return chain.relu(tensor)
    if kind in (nn.Identity, nn.Dropout, nn.Flatten):  # tensors are (1, n) throughout
        return tensor
    if kind is nn.Linear:
        tensor = affine.matmul(tensor, _array(layer.weight).T)
    elif kind is nn.BatchNorm1d and layer.track_running_stats:
        tensor = affine.subtract(tensor, _array(layer.running_mean))
        tensor = affine.divide(tensor, np.sqrt(_array(layer.running_var) + layer.eps))
        tensor = affine.multiply(tensor, _array(layer.weight if layer.affine else 1))
    else:
        raise GraphError(f"it is unsupported. {_ADVICE}")
    return tensor if layer.bias is None else affine.add(tensor, _array(layer.bias))


def _function(chain: Chain, name: str) -> Any:
    steps: dict[str, Any] = {
        "relu": lambda tensor, inplace=False: chain.relu(tensor),
        "flatten": lambda tensor, start_dim=1: tensor,
        "add": lambda a, b: affine.add(_array(a), _array(b)),
        "sub": lambda a, b: affine.subtract(_array(a), _array(b)),
        "mul": lambda a, b: affine.multiply(_array(a), _array(b)),
        "truediv": lambda a, b: affine.divide(_array(a), _array(b)),
        "cat": lambda parts, dim=0: affine.concatenate(parts, dim),
    }
    if name not in steps:
        raise GraphError(f"it is unsupported. {_ADVICE}")
    return steps[name]


def _compare(model: nn.Module, layers: Layers) -> None:
    """Catch what tracing cannot see, such as hooks and changes made in place."""
    sizes = np.logspace(-2, 3, 32)[:, None]
    points = sizes * np.random.default_rng(0).normal(size=(32, layers.weights[0].shape[1]))
    try:
        with torch.no_grad():
            outputs = _parts(model(torch.tensor(points)))
        expected = torch.cat([part.reshape(32, -1) for part in outputs], 1)
    except Exception as error:  # again the module's own code
        raise InputError(
            f"the module cannot be run on a batch of shape {points.shape}: {error}"
        ) from error
    found = layers(points)
    limit = 1e-9 * np.array([layers.magnitudes(abs(point)) for point in points])
    if expected.shape != found.shape or (abs(expected.numpy() - found) > limit).any():
        raise InputError(
            "the module's outputs differ from those of its layers. "
            "Remove any hooks, and any steps that change a shared tensor in place."
        )

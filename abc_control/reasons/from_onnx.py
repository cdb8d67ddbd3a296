"""Read the layers of an ONNX file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError, require
from abc_control.common.files import read_bytes
from abc_control.common.messages import listed, quoted
from abc_control.reasons import affine
from abc_control.reasons.affine import Affine, Chain, GraphError, Tensor
from abc_control.reasons.onnx_choices import Node, find_heads

_MAX_BYTES = 256 << 20
_FLOATS = {1: np.float32, 11: np.float64}  # by ONNX's numbers for them
_DOMAINS = "", "ai.onnx", "ai.onnx.ml"
_SMOOTH = {"Tanh", "Sigmoid", "Elu", "Gelu", "Softplus"}


@dataclass(frozen=True)
class Graph:
    """What a file holds.

    Attributes:
        sizes: Each head's number of scores.
        labels: The action that each score stands for, if the file says.
        outputs: The name of each head's tensor.
        skipped: A step, such as a Softmax, that lies between the scores and the file's outputs.
    """

    chain: Chain
    sizes: list[int]
    labels: list[Any] | None
    outputs: list[str]
    skipped: str | None


def read_onnx(name: str) -> Graph:
    onnx = require("onnx", "reasons")
    graph, chain = _load(onnx, name).graph, Chain()
    steps: dict[str, Callable[..., Any]] = {**_STEPS, "Relu": chain.relu}
    where, tensors = "its nodes", dict[str, Any]()
    try:
        nodes = [_node(onnx, node, position) for position, node in enumerate(graph.node)]
        makers = _makers(nodes)
        heads = find_heads([output.name for output in graph.output], makers)
        nodes = _leading_to({key for head in heads for key in head.needs()}, nodes)
        _refuse_unsupported(name, nodes, steps)
        where = "its weights"
        for constant in graph.initializer:
            tensors[constant.name] = onnx.numpy_helper.to_array(constant)
        where = "its input"
        inputs = [value for value in graph.input if value.name not in tensors]
        if len(inputs) != 1:
            raise GraphError(f"there must be one input tensor, not {len(inputs)}")
        tensors[inputs[0].name] = affine.units(0, _input_shape(onnx, inputs[0].type.tensor_type))
        for node in nodes:
            where = node.title
            arguments: list[Any] = [tensors[key] if key else None for key in node.inputs]
            result = steps[node.kind](*arguments, **node.options)
            parts = result if node.kind == "Split" else [result]
            tensors.update(zip(node.outputs, parts, strict=True))
        where = "its output"
        sizes = chain.finish([head.evaluate(tensors) for head in heads])
        labels = [label for head in heads if head.classes for label in tensors[head.classes].flat]
    except KeyError as error:
        raise InputError(f"{name} is damaged: {where} needs {error}, which is missing.") from None
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{name}: cannot use {where}: {error}.") from None
    skipped = next((head.skipped for head in heads if head.skipped), None)
    return Graph(chain, sizes, labels or None, [head.scores for head in heads], skipped)


def _node(onnx: Any, node: Any, position: int) -> Node:
    kind = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
    options = {attribute.name: _attribute(onnx, attribute) for attribute in node.attribute}
    if kind == "Split":
        options["num_outputs"] = len(node.output)
    title = f"the {node.op_type} node {quoted(node.name or position)}"
    return Node(kind, title, list(node.input), list(node.output), options)


def _makers(nodes: list[Node]) -> dict[str, Node]:
    """Map each tensor to the node that makes it. No path among these runs in a circle."""
    makers, used = {}, set[str]()
    for node in nodes:
        used.update(node.inputs)
        if early := used.intersection(node.outputs) - {""}:
            raise GraphError(f"{quoted(early.pop())} is used before {node.title} makes it")
        makers.update(dict.fromkeys(filter(None, node.outputs), node))
    return makers


def _leading_to(wanted: set[str], nodes: list[Node]) -> list[Node]:
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            kept.append(node)
            wanted.update(filter(None, node.inputs))
    return kept[::-1]


def _refuse_unsupported(name: str, nodes: list[Node], steps: Collection[str]) -> None:
    if unsupported := list(dict.fromkeys(node.kind for node in nodes if node.kind not in steps)):
        advice = f"The supported ones are {', '.join(sorted(steps))}."
        if set(unsupported) <= _SMOOTH:
            advice = (
                "Proofs need ReLU layers and plain scores. Train Stable-Baselines3's PPO with "
                "policy_kwargs={'activation_fn': torch.nn.ReLU}."
            )
        raise InputError(f"{name} uses an unsupported operator: {listed(unsupported)}. {advice}")


def _load(onnx: Any, name: str) -> Any:
    content = read_bytes(name, _MAX_BYTES)
    if content.startswith((b"PK\x03\x04", b"\x80")):
        raise InputError(
            f"{name} is an archive or a pickle, not ONNX. Nothing is unpickled: export a torch "
            "network with torch.onnx.export, or pass the live module to Network.from_torch."
        )
    try:
        model = onnx.load_model_from_string(content)
    except require("google.protobuf.message", "reasons").DecodeError:
        model = None
    if model is None or not model.graph.output:
        raise InputError(f"{name} is not an ONNX model, or is damaged or cut short.")
    try:
        onnx.load_external_data_for_model(model, str(Path(name).expanduser().parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"{name} keeps its weights in a file that cannot be read: {error}"
        ) from None
    return model


def _input_shape(onnx: Any, kind: Any) -> list[int]:
    if kind.elem_type not in _FLOATS:
        found = onnx.TensorProto.DataType.Name(kind.elem_type)
        raise GraphError(f"its type is {found}, and must be FLOAT or DOUBLE")
    shape = [dim.dim_value for dim in kind.shape.dim]
    if len(shape) > 1 and shape[0] <= 0:
        shape[0] = 1  # the batch
    if not shape or min(shape) <= 0:
        raise GraphError("every dimension but the batch must have a fixed size")
    return shape


def _attribute(onnx: Any, attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,  # opsets before 7 ask for what later ones always do
) -> Tensor:
    a = affine.linear(np.transpose, a) if transA else a
    b = affine.linear(np.transpose, b) if transB else b
    product = affine.multiply(affine.matmul(a, b), np.array(alpha))
    return product if c is None else affine.add(product, affine.multiply(c, np.array(beta)))


def _shaping(step: Callable[..., Any]) -> Callable[..., Tensor]:
    """Make a function that rearranges an array take any tensor."""
    return lambda data, *given, **options: affine.linear(lambda v: step(v, *given, **options), data)


def _reshape(values: Any, shape: Any, allowzero: int = 0) -> Any:
    sizes = [values.shape[i] if n == 0 and not allowzero else int(n) for i, n in enumerate(shape)]
    return values.reshape(sizes)


def _axes(axes: Any) -> Any:
    return None if axes is None else tuple(int(axis) for axis in np.ravel(axes))


def _split(data: Tensor, split: Any = None, *, num_outputs: int, axis: int = 0) -> list[Tensor]:
    sizes = [-(-data.shape[axis] // num_outputs)] * num_outputs if split is None else split
    parts = np.split(np.arange(data.shape[axis]), np.cumsum(sizes)[:-1])
    return [_STEPS["Gather"](data, part, axis) for part in parts]


def _scaler(data: Tensor, offset: Any = 0.0, scale: Any = 1.0) -> Tensor:
    return affine.multiply(affine.subtract(data, np.array(offset)), np.array(scale))


def _cast(data: Tensor, to: int, **_: Any) -> Tensor:
    if to not in _FLOATS:
        raise GraphError("only casts to FLOAT or DOUBLE are supported")
    return data if isinstance(data, Affine) else data.astype(_FLOATS[to])


def _constant(**options: Any) -> Tensor:
    (value,) = options.values()
    return np.asarray(value)


_STEPS: dict[str, Callable[..., Any]] = {
    "Gemm": _gemm,
    "MatMul": affine.matmul,
    "Add": affine.add,
    "Sub": affine.subtract,
    "Mul": affine.multiply,
    "Div": affine.divide,
    "Flatten": _shaping(lambda values, axis=1: values.reshape(prod(values.shape[:axis]), -1)),
    "Reshape": _shaping(_reshape),
    "Transpose": _shaping(lambda values, perm=None: np.transpose(values, perm)),
    "Squeeze": _shaping(lambda values, axes=None: np.squeeze(values, _axes(axes))),
    "Unsqueeze": _shaping(lambda values, axes: np.expand_dims(values, _axes(axes))),
    "Gather": _shaping(lambda values, at, axis=0: np.take(values, at, axis)),
    "Concat": lambda *parts, axis: affine.concatenate(parts, axis),
    "Shape": lambda data, start=0, end=None: np.array(data.shape[start:end]),
    "Identity": lambda data: data,
    "Split": _split,
    "Scaler": _scaler,
    "Cast": _cast,
    "Constant": _constant,
}

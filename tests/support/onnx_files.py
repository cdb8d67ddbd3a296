"""Write small ONNX files."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_graph(path, nodes, constants, shape, outputs=("y",)):
    """Each node is (operator, inputs, output), then any attributes. The input is "x".

    Commas part the names of several outputs.
    """
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    graph = helper.make_graph(
        [
            helper.make_node(op, ins, out.split(","), **dict(*options))
            for op, ins, out, *options in nodes
        ],
        "policy",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [
            numpy_helper.from_array(a.astype(np.float32) if a.dtype.kind == "f" else a, name)
            for name, a in arrays.items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path)
    return path


def write_adder(path):
    """Scores 0 and 3 + 4 a + 2 b + 2 c + 0 d, through a ReLU that is on near the origin."""
    nodes = [("Gemm", ["x", "w", "b"], "z"), ("Relu", ["z"], "h"), ("Gemm", ["h", "v", "c"], "y")]
    constants = {"w": [[4.0], [2], [2], [0]], "b": [10.0], "v": [[0, 1.0]], "c": [0, -7.0]}
    return write_graph(path, nodes, constants, [1, 4])

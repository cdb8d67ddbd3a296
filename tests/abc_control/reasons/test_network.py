import gzip
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from abc_control import Dataset, InputError
from abc_control.experiments.baselines.cloning import Cloning
from abc_control.reasons import Network, sufficient_features, verify

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
from onnx_files import write_adder, write_graph  # noqa: E402

RNG = np.random.default_rng(0)
CONSTANTS = {
    "w": RNG.normal(size=(6, 5)),
    "wt": RNG.normal(size=(5, 6)),
    "b": RNG.normal(size=5),
    "v": RNG.normal(size=(5, 3)),
    "u": RNG.normal(size=(5, 2)),
    "mean": RNG.normal(size=6),
    "scale": RNG.uniform(0.5, 2, 6),
    "flat": [0, -1],
    "rest": [-1],
    "zero": 0,
    "axes": [0],
}
LAST = {"axis": 1}
TAIL = [("Relu", ["z"], "h"), ("MatMul", ["h", "v"], "y")]
GRAPHS = {
    "gemm": ([1, 6], [("Gemm", ["x", "wt", "b"], "z", {"transB": 1, "alpha": 0.5, "beta": -2.0})]),
    "gemm on a column": ([6, 1], [("Gemm", ["x", "w"], "z", {"transA": 1})]),
    "no batch": ([6], [("MatMul", ["x", "w"], "p"), ("Add", ["b", "p"], "z")]),
    "weights first": ([6], [("MatMul", ["wt", "x"], "z")]),
    "flatten": (["n", 2, 3], [("Flatten", ["x"], "f"), ("Gemm", ["f", "w", "b"], "z")]),
    "reshape": ([1, 3, 2], [("Reshape", ["x", "flat"], "f"), ("MatMul", ["f", "w"], "z")]),
    "scaling": (
        ["n", 6],
        [
            ("Sub", ["x", "mean"], "c"),
            ("Div", ["c", "scale"], "d"),
            ("Mul", ["mean", "d"], "e"),
            ("Sub", ["scale", "e"], "f"),
            ("Gemm", ["f", "w", "b"], "z"),
        ],
    ),
    "relu first": ([1, 6], [("Relu", ["x"], "r"), ("Gemm", ["r", "w", "b"], "z")]),
    "split": (
        [1, 6],
        [
            ("Split", ["x"], "left,right", LAST),
            ("Concat", ["right", "left"], "swapped", LAST),
            ("Gemm", ["swapped", "w", "b"], "z"),
        ],
    ),
    "computed shape": (
        ["n", 3, 2],
        [
            ("Transpose", ["x"], "t", {"perm": [0, 2, 1]}),
            ("Cast", ["t"], "c", {"to": 1}),
            ("Shape", ["c"], "s"),
            ("Gather", ["s", "zero"], "n"),
            ("Unsqueeze", ["n", "axes"], "m"),
            ("Concat", ["m", "rest"], "to", {"axis": 0}),
            ("Reshape", ["c", "to"], "f"),
            ("Squeeze", ["f", "axes"], "g"),
            ("Identity", ["w"], "k"),
            ("MatMul", ["g", "k"], "z"),
        ],
    ),
}


def assert_agrees_with_onnxruntime(path):
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    network, session = Network.read(path), runtime.InferenceSession(str(path), options)
    (port,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    for x in np.random.default_rng(1).normal(size=(20, network.n_inputs)).astype(np.float32):
        outputs = session.run(None, {port.name: x.reshape(shape)})
        expected = np.concatenate([output.ravel() for output in outputs])
        np.testing.assert_allclose(network(x), expected, rtol=1e-4, atol=1e-4)
    return network


@pytest.mark.parametrize("name", GRAPHS)
def test_the_forward_pass_equals_onnxruntimes(name, tmp_path):
    shape, nodes = GRAPHS[name]
    assert_agrees_with_onnxruntime(write_graph(tmp_path / "n.onnx", nodes + TAIL, CONSTANTS, shape))


@pytest.mark.parametrize("name", ["cartpole", "lunarlander", "dubinsrejoin"])
def test_the_benchmark_networks_equal_onnxruntime(name, shared_data):
    assert_agrees_with_onnxruntime(shared_data / "networks" / "onnx" / f"{name}.onnx")


def test_each_output_tensor_is_a_head(tmp_path):
    nodes = [*GRAPHS["gemm"][1], *TAIL, ("MatMul", ["h", "u"], "y2")]
    path = write_graph(tmp_path / "n.onnx", nodes, CONSTANTS, [1, 6], ["y", "y2"])
    assert assert_agrees_with_onnxruntime(path).heads == (3, 2)
    assert Network.read(path, heads=[5]).heads == (5,)


ML = {"domain": "ai.onnx.ml"}
CRITIC = [("MatMul", ["x", "w"], "p"), ("Relu", ["p"], "q"), ("MatMul", ["q", "one"], "value")]
CHOOSERS = {
    "Stable-Baselines3": [
        ("MatMul", ["x", "w"], "p"),
        ("Tanh", ["p"], "value"),
        ("ReduceLogSumExp", ["y"], "total", {"axes": [-1]}),
        ("Sub", ["y", "total"], "logits"),
        ("Softmax", ["logits"], "chances"),
        ("ArgMax", ["chances"], "best", LAST),
        ("Reshape", ["best", "rest"], "action"),
    ],
    "scikit-learn": [
        ("Softmax", ["y"], "value"),
        ("ArgMax", ["value"], "best", LAST),
        ("ArrayFeatureExtractor", ["classes", "best"], "action", ML),
    ],
    "scikit-learn, two classes": [
        ("MatMul", ["h", "one"], "odds"),
        ("Sigmoid", ["odds"], "yes"),
        ("Sub", ["unity", "yes"], "no"),
        ("Concat", ["no", "yes"], "value", LAST),
        ("ArgMax", ["value"], "action", LAST),
    ],
}
MORE = {"one": [[1.0], [-1], [1], [-1], [0]], "unity": 1.0, "classes": [30, 10, 20]}


@pytest.mark.parametrize("name", CHOOSERS)
def test_a_graph_that_chooses_is_read_up_to_its_scores(name, tmp_path):
    scaling = {"offset": [1.0] * 6, "scale": [2.0, -1.0] * 3, **ML}
    nodes = [("Scaler", ["x"], "s", scaling), ("Gemm", ["s", "w", "b"], "z"), *TAIL]
    nodes, outputs = nodes + CHOOSERS[name], ["value", "action"]
    path = write_graph(tmp_path / "n.onnx", nodes, CONSTANTS | MORE, [1, 6], outputs)
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid(ML["domain"], 1))
    model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.INT64
    network, session = Network.read(path), runtime.InferenceSession(model.SerializeToString())
    points = np.random.default_rng(1).normal(1, 2, size=(40, 1, 6)).astype(np.float32)
    expected = [session.run(["action"], {"x": x})[0].item() for x in points]
    assert [network.labels[network(x).argmax()] for x in points] == expected
    assert len(set(expected)) > 1
    with pytest.raises(InputError, match="outputs come from its ArgMax"):
        verify(network, "any.vnnlib")


def test_a_value_on_a_branch_of_its_own_is_an_output_but_no_choice(tmp_path):
    nodes = [*GRAPHS["gemm"][1], *TAIL, *CRITIC]
    path = write_graph(tmp_path / "n.onnx", nodes, CONSTANTS | MORE, [1, 6], ["value", "y"])
    network = assert_agrees_with_onnxruntime(path)
    assert sufficient_features(network, [1] * 6, 0.01).action == network([1] * 6)[1:].argmax()


def test_a_property_finds_outputs_by_their_names(tmp_path):
    nodes = [("Identity", ["x"], "y"), ("Sub", ["unity", "x"], "y 2")]
    network = Network.read(write_graph(tmp_path / "n.onnx", nodes, MORE, [1], ["y", "y 2"]))
    (path := tmp_path / "p.vnnlib").write_text("""(vnnlib-version <2.0>)
        (declare-network f (declare-input X real [] "x")
            (declare-output B real [] "y 2") (declare-output A real [1] "y"))
        (assert (<= 2 X 3)) (assert (> B 0))""")
    assert verify(network, path).verdict == "unsat"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Tanh", ["x"], "t"), ("Conv", ["t", "w"], "y")], "operator: 'Tanh', 'Conv'"),
        ([("Tanh", ["x"], "t"), ("ArgMax", ["t"], "y", LAST)], "'Tanh'. Proofs need ReLU"),
        ([("Softmax", ["x"], "s"), ("MatMul", ["s", "w"], "y")], "operator: 'Softmax'"),
        ([("ArgMax", ["x"], "y")], "ArgMax does not run over all the scores"),
        ([("Softmax", ["x"], "y", {"axis": 0})], "Softmax does not run over all"),
        ([("Identity", ["y"], "a"), ("Identity", ["a"], "y")], "'y' is used before"),
        ([("Relu", ["x"], "y", {"domain": "custom"})], "'custom.Relu'"),
        ([("Mul", ["x", "x"], "y")], "Mul node 0: it multiplies two values"),
        ([("Div", ["mean", "x"], "y")], "Div node 0: it divides by a value"),
        ([("Relu", ["x"], "h"), ("Add", ["h", "x"], "y")], "Add node 1: .* skips a ReLU"),
        ([("Cast", ["x"], "y", {"to": 7})], "only casts to FLOAT"),
        ([("MatMul", ["x", "v"], "y")], "MatMul node 0"),
        ([("MatMul", ["x", "absent"], "y")], "needs 'absent'"),
        ([("Identity", ["b"], "y")], "does not depend on the input"),
        ([("Mul", ["x", "nan"], "y")], "not finite"),
    ],
)
def test_a_graph_that_cannot_be_verified_is_refused_with_the_step(nodes, message, tmp_path):
    path = write_graph(tmp_path / "n.onnx", nodes, CONSTANTS | {"nan": np.nan}, [1, 6])
    with pytest.raises(InputError, match=message):
        Network.read(path)


def test_an_input_past_the_limit_is_refused(tmp_path):
    path = write_graph(tmp_path / "n.onnx", [("Relu", ["x"], "y")], {}, [1, 3, 224, 224])
    with pytest.raises(InputError, match="150,528 values; the limit is 1 to 4,096"):
        Network.read(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 2], "damaged or cut short"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX model"),
        (gzip.compress, "gunzip"),
        (pickle.dumps, "Nothing is unpickled"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    path = write_adder(tmp_path / "n.onnx")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        Network.read(path)


def test_a_damaged_byte_never_ends_in_another_exception(tmp_path):
    path, n_refused = write_adder(tmp_path / "n.onnx"), 0
    content = path.read_bytes()
    for i in range(len(content)):
        for mask in (1, 0x80):
            path.write_bytes(content[:i] + bytes([content[i] ^ mask]) + content[i + 1 :])
            try:
                Network.read(path)
            except InputError:
                n_refused += 1
    assert n_refused > len(content)


def test_weights_may_lie_in_a_file_beside_the_network(tmp_path):
    model, path = onnx.load(write_adder(tmp_path / "n.onnx")), tmp_path / "split.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert Network.read(path)([1, 1, 1, 1]).tolist() == [0, 11]
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match="keeps its weights in a file"):
        Network.read(path)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(4))
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout())
        self.first, self.second = nn.Linear(8, 3), nn.Linear(8, 2, bias=False)

    def forward(self, x):
        hidden = torch.relu(self.body((x - self.mean) / 2))
        return self.first(hidden), 3 * self.second(hidden)


def test_a_torch_module_is_copied_as_it_acts_in_evaluation_mode():
    torch.manual_seed(0)
    module, x = TwoHeads(), torch.randn(50, 4)
    module(x)  # moves the running statistics
    network = Network.from_torch(module)
    assert module.training
    assert network.heads == (3, 2)
    expected = torch.cat(module.eval()(x), 1).detach()
    np.testing.assert_allclose(network(x.numpy()), expected, atol=1e-5)


def test_a_module_may_join_its_branches():
    class Joined(TwoHeads):
        def forward(self, x):
            return torch.cat(super().forward(x), dim=1) + 1

    module, x = Joined().eval(), torch.randn(50, 4)
    network = Network.from_torch(module)
    assert network.heads == (5,)
    np.testing.assert_allclose(network(x.numpy()), module(x).detach(), atol=1e-5)


def test_a_module_that_is_more_than_its_layers_is_refused():
    hooked = nn.Sequential(nn.Linear(2, 2))
    hooked[0].register_forward_hook(lambda _, __, output: output.clamp(max=1))
    for module, message in [
        (nn.Sequential(nn.Linear(2, 2), nn.Tanh()), "Tanh: it is unsupported"),
        (hooked, "Remove any hooks"),
        (nn.ReLU(), "no Linear layer"),
        ("policy.pt", "live torch.nn.Module"),
    ]:
        with pytest.raises(InputError, match=message):
            Network.from_torch(module)


def test_the_cloning_baseline_is_explained_in_the_logs_units():
    x = np.random.default_rng(0).normal([100, 5, -40], [20, 1, 10], (1000, 3))
    ends = np.arange(1000) % 50 == 49
    data = Dataset.from_arrays(x, (x[:, 0] > 100).astype(int), np.zeros(1000), terminals=ends)
    cloning = Cloning(data, hidden=(16, 16), n_updates=300)
    network = Network.from_torch(cloning.network, names=["pulse", "dose", "noise"])
    expected = cloning.network(torch.tensor(x, dtype=torch.float32))
    np.testing.assert_allclose(network(x), expected, atol=1e-3)
    reason = sufficient_features(network, [110, 5, -40], radius=[20, 0.5, 5])
    assert (reason.action, reason.features, reason.minimal) == (1, [0], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": [1, 1]}, "adding up to the network's 3"),
        ({"heads": 3}, "must list each head"),
        ({"names": ["a"]}, "2 inputs, but names lists 1"),
        ({"names": ["a", "a"]}, "'a' twice"),
        ({"labels": "abc"}, "labels must be a list"),
        ({"biases": [np.zeros(2)]}, "layer 0 has weights of shape"),
    ],
)
def test_unusable_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Network(**{"weights": [np.ones((3, 2))], "biases": [np.zeros(3)]} | options)

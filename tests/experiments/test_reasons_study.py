import json
from importlib.util import find_spec

import numpy as np
import pytest

from abc_control.experiments.studies.reasons_data import Benchmark
from abc_control.reasons import sufficient_features
from abc_control.reasons.vnnlib import read_property

for module in ("onnx", "highspy", "matplotlib"):
    pytest.importorskip(module)


@pytest.fixture
def benchmark(shared_data, monkeypatch):
    monkeypatch.setenv("ABC_CONTROL_DATA", str(shared_data))
    return Benchmark()


@pytest.mark.study
def test_the_order_effect_on_cartpole_is_the_published_one(benchmark):
    network, centres = benchmark.networks["cartpole"], []
    for path, _ in benchmark.properties("cartpole"):
        [query] = read_property(str(path), network.n_inputs, network.n_outputs)
        centres.append((query.lower + query.upper) / 2)
    for order, expected in ([0, 1, 2, 3], [41, 60, 84, 79]), ([3, 2, 1, 0], [77, 71, 78, 43]):
        kept = [i for x in centres for i in sufficient_features(network, x, 0.1, order).features]
        assert np.bincount(kept).tolist() == expected


@pytest.mark.usefixtures("benchmark")
def test_the_quick_study_agrees_with_every_reference(cli, tmp_path):
    status, output, _ = cli("experiment", "reasons", "--quick", "--out", tmp_path)
    assert status == 0
    assert "96 of 96" in output
    results = json.loads((tmp_path / "results.json").read_text())
    references = results["references"].values()
    assert sum(cell["n_agree"] for cell in references) == 296
    assert sum(cell["n_equal_sets"] for cell in references) == 30
    assert results["wide"][0][0]["equal"]
    assert results["wide"][0][0]["size"] > 0
    if find_spec("maraboupy"):
        assert [case["equal"] for case in results["marabou"]["cases"]["cartpole"]] == [True] * 2


def test_without_the_benchmark_it_says_where_to_put_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ABC_CONTROL_DATA", str(tmp_path))
    status, _, errors = cli("experiment", "reasons", "--out", tmp_path / "out")
    assert status == 2
    assert "ABC_CONTROL_DATA" in errors

"""The benchmark runs, and compares like with like. No test here judges a time."""

import json

import numpy as np
import pytest

from abc_control.experiments.benchmarks import hulls, speed
from abc_control.experiments.benchmarks.measuring import DisagreementError


@pytest.mark.study
def test_the_quick_benchmark_reports_every_target(cli, tmp_path, monkeypatch):
    # Starting a process for each measurement would take a minute, and no time is judged here.
    monkeypatch.setattr(speed, "apart", lambda function, *given, n_threads=1: function(*given))
    status, output, errors = cli("bench", "--quick", "--out", tmp_path)
    assert status == 0, errors
    lines = json.loads((tmp_path / "results.json").read_text())["lines"]
    assert [line["target"] for line in lines] == [
        *(1, 3, 4 / 3, 200, 10, 100),
        *(1000, 0.5, 3, 3, 1.5, 1.7),
        *(0.2, 1, 2, 2),
    ]
    assert all(line["work"] in output and line["ratio"] > 0 for line in lines)


def test_a_wrong_answer_stops_the_benchmark(monkeypatch):
    right = hulls.decompose_over
    monkeypatch.setattr(hulls, "decompose_over", lambda q, p, found: right(q, p, found[:, :1]))
    with pytest.raises(DisagreementError, match="closer point"):
        hulls.measure(2, 3)


@pytest.mark.parametrize(
    ("numbers", "ratio", "met"),
    [
        ((1, 4, 3, True), 4, True),
        ((1, 2, 3, True), 2, False),
        ((4, 1, 3, False), 4, False),
        ((2, 1, 3, False, 5, 6), 2, True),
        ((2, 1, 3, False, 7, 6), 2, False),
    ],
)
def test_a_line_is_met_only_within_its_target(numbers, ratio, met):
    line = speed.Line("work", "peer", *numbers)
    assert (np.round(line.ratio, 9), line.met) == (ratio, met)

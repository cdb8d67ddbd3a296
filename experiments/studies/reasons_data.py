"""The VNN-COMP 2022 reinforcement-learning benchmark, and a generated wide network."""

import csv
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.experiments.real_data import require_data
from abc_control.reasons import Network

HEADS = {"cartpole": [2], "lunarlander": [4], "dubinsrejoin": [4, 4]}


class Benchmark:
    """Three networks, their properties with agreed verdicts, and reference explanations."""

    def __init__(self) -> None:
        self.folder = require_data("networks/verdicts.csv").parent
        self.networks = {name: Network.read(self.onnx(name), HEADS[name]) for name in HEADS}

    def onnx(self, name: str) -> Path:
        return self.folder / "onnx" / f"{name}.onnx"

    def properties(self, name: str) -> list[tuple[Path, str]]:
        """Each property's file and verdict."""
        with (self.folder / "verdicts.csv").open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["network"] == name]
        return [(self.folder / "vnnlib" / row["vnnlib"], row["verdict"]) for row in rows]

    def references(self, name: str) -> list[dict[str, Any]]:
        lines = (self.folder / "sufficient_features.jsonl").read_text().splitlines()
        return [case for case in map(json.loads, lines) if case["network"] == name]


def random_network(sizes: list[int], seed: int, heads: list[int] | None = None) -> Network:
    """He-initialised weights and small biases."""
    generator = np.random.default_rng(seed)
    weights = [generator.normal(size=(out, n)) * np.sqrt(2 / n) for n, out in pairwise(sizes)]
    return Network(weights, [generator.normal(size=out) * 0.1 for out in sizes[1:]], heads)

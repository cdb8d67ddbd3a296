"""Congestion control: how well each predictor forecasts the controller."""

from pathlib import Path

import numpy as np

from abc_control.experiments.networking import congestion_schemes
from abc_control.experiments.networking.congestion import CongestionEnv, generate_links, read_links
from abc_control.experiments.noisy.problems import on_traces
from abc_control.experiments.real_data import require_data
from abc_control.experiments.studies import forecasts
from abc_control.experiments.study import Study

# Chosen on the validation links.
_LOGGED = "rate", "last_throughput", "latency_ratio_1", "last_latency", "mean_loss"
# For training, validation and test: how many links are generated, and the stretch of each cellular
# trace from which a quarter as many are drawn.
_PARTS = (192, (0.0, 0.5)), (48, (0.5, 0.7)), (80, (0.7, 1.0))


def run(out: Path, quick: bool) -> None:
    task = setting(quick)
    forecasts.run(Study("congestion", out, quick), task)


def setting(quick: bool) -> forecasts.Setting:
    cellular = generate_links(2, 9) if quick else read_links(require_data("cellular"))
    rng, parts = np.random.default_rng(0), []
    for seed, (n_links, stretch) in enumerate(_PARTS):
        n, pieces = 8 if quick else n_links, [link.piece(*stretch) for link in cellular]
        drawn = [pieces[i % len(pieces)].on_another_path(rng) for i in range(n // 4)]
        parts.append([*generate_links(n, seed), *drawn])
    training, validation, test = parts
    problem = on_traces(CongestionEnv(training, _LOGGED), congestion_schemes, test)
    env = CongestionEnv(training, CongestionEnv.FEATURES)
    return forecasts.Setting(problem, env, validation, test, ("latency", 5.0))

"""Congestion control: how well the controllers send, and how well each predictor forecasts them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.experiments.networking import comparison, congestion_schemes, neural
from abc_control.experiments.networking.assessment import Assessment, as_scheme
from abc_control.experiments.networking.congestion import (
    AURORA,
    CongestionEnv,
    Link,
    generate_links,
    read_links,
)
from abc_control.experiments.networking.trace_env import Scheme
from abc_control.experiments.real_data import require_data
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import PLAIN
from abc_control.forecast import Settings

# Chosen on the validation links.
FEATURES = "rate", "last_throughput", "latency_ratio_1", "last_latency", "mean_loss"
CONFIG = Config(belief="dynamics", history=1, discount=0.9, n_candidates=6, n_updates=3000, **PLAIN)
SETTINGS = Settings(
    discount=0.9, n_steps=20_000, n_calibration=300, n_updates=1200, n_samples=16, n_clusters=80
)
RULES = "throughput.scaled < 0.4", "latency.scaled > 0.15", "loss.scaled > 0.025", "latency > 5"
_SPLITS = (0.0, 0.5), (0.5, 0.7), (0.7, 1.0)  # of a cellular trace: training, validation, test
_RATES = range(100, 501, 25)


def run(out: Path, quick: bool) -> None:
    (training, _), (validation, _), (test, cellular) = _links(quick)
    study, env = Study("congestion", out, quick), CongestionEnv(training, CongestionEnv.FEATURES)
    n_logged, n_neural, n_questions = (1000, 8200, 40) if quick else (40_000, 300_000, 500)
    config, settings = CONFIG, SETTINGS
    if quick:
        config = replace(config, n_updates=40)
        settings = replace(settings, n_steps=500, n_calibration=20, n_updates=20, n_samples=2)

    def fit(seed: int) -> Controller:
        log = congestion_schemes.generate_log(CongestionEnv(training, FEATURES), n_logged, seed)
        return Controller.fit(log, replace(config, seed=seed), progress=False)

    def play(scheme: Scheme, links: list[Link]) -> Any:
        return env.play(scheme, links, np.random.default_rng(0))[2].mean(axis=1)

    fixed = {rate: partial(congestion_schemes.fixed_rate, rate) for rate in _RATES}
    best = max(fixed, key=lambda rate: np.mean(play(fixed[rate], validation) @ env.weights))
    contestants = comparison.Contestants(study, env, fit, AURORA, n_neural)
    schemes: dict[str, Scheme] = {
        f"best fixed rate, {best} packets/s": fixed[best],
        "the starting rate, held": lambda states: np.zeros(len(states)),
        "loss-based": congestion_schemes.loss_based,
        "delay-based": congestion_schemes.delay_based,
    }

    def score(name: str, seed: int) -> dict[str, Any]:
        adapt: Any = as_scheme if name == "ours" else neural.as_scheme
        means = play(schemes.get(name) or adapt(env, contestants.get(name, seed)), test)
        rewards = means @ env.weights
        return {"reward": [rewards[~cellular].mean(), rewards[cellular].mean()]} | {
            "components": means.mean(axis=0)
        }

    trained = dict.fromkeys(comparison.CONTROLLERS, study.seeds[:2])
    entries = dict.fromkeys(schemes, (0,)) | trained
    scores = {
        name: [study.cell(("reward", name, seed), score, name, seed) for seed in seeds]
        for name, seeds in entries.items()
    }
    kind = "stand-in cellular" if quick else "cellular"
    study.table(
        f"Means for a step, on {len(test)} test links",
        ["Controller", "Reward, generated", f"Reward, {kind}", "Packets/s", "Latency, s", "Loss"],
        (
            [name, *(spread([run["reward"][j] for run in runs], 3) for j in range(2))]
            + [spread([run["components"][j] for run in runs], 3 if j else 0) for j in range(3)]
            for name, runs in scores.items()
        ),
    )

    def assess(name: str, seed: int) -> Assessment:
        controller, seeded = contestants.get(name, seed), replace(settings, seed=seed)
        return Assessment(env, controller, validation, test, cellular, RULES, seeded, n_questions)

    measured = comparison.measure(study, assess, {"ours": 1, "neural": 2})
    comparison.report(study, measured, list(env.reward_weights), f"the {kind} links")
    study.finish({"scores": scores, "forecasts": measured})


def _links(quick: bool) -> list[tuple[list[Link], Any]]:
    """The training, validation and test links, each with flags on the cellular fifth.

    Each part has its own stretch of every cellular trace, with several draws of the path.
    """
    traces = generate_links(2, 9) if quick else read_links(require_data("cellular"))
    rng, parts = np.random.default_rng(0), []
    for seed, (n, split) in enumerate(
        zip((8, 8, 8) if quick else (192, 48, 80), _SPLITS, strict=True)
    ):
        pieces = [trace.piece(*split) for trace in traces]
        cellular = [pieces[i % len(pieces)].on_another_path(rng) for i in range(n // 4)]
        parts.append(([*generate_links(n, seed), *cellular], np.arange(n + len(cellular)) >= n))
    return parts

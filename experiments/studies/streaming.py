"""Video streaming: how well the controllers play, and how well each predictor forecasts them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.experiments.networking import comparison, neural, streaming_schemes
from abc_control.experiments.networking.assessment import Assessment, as_scheme
from abc_control.experiments.networking.streaming import (
    StreamingEnv,
    Trace,
    generate_traces,
    read_traces,
    without_outages,
)
from abc_control.experiments.networking.trace_env import Scheme
from abc_control.experiments.real_data import require_data
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import PLAIN
from abc_control.forecast import Settings

# Chosen on the validation traces.
FEATURES = "log_buffer", "bitrate", "log_trend", "ending"
CONFIG = Config(
    encoder="identity", history=1, discount=0.9, trace_decay=0, residual_penalty=1,
    pool_radius=0.2, epsilon=0.2, **PLAIN,
)  # fmt: skip
SETTINGS = Settings(discount=0.9, history=3, n_steps=50_000, n_calibration=500, n_updates=1600)
RULES = "quality.scaled < 0.55", "change.scaled > 0.2", "stalling.scaled > 0.3", "stalling > 0.25"
_PRONE = 1.0  # seconds for which the buffer-based scheme stalls on a stall-prone trace


def run(out: Path, quick: bool) -> None:
    training, validation, test, video = traces_of(quick)
    study, env = Study("streaming", out, quick), StreamingEnv(training, video)
    n_logged, n_neural, n_questions = (1200, 8200, 40) if quick else (100_000, 400_000, 1500)
    settings = SETTINGS
    if quick:
        settings = replace(settings, n_steps=500, n_calibration=20, n_updates=20, n_samples=2)

    def fit(seed: int) -> Controller:
        log = streaming_schemes.generate_log(
            StreamingEnv(training, video, FEATURES), n_logged, seed
        )
        return Controller.fit(log, replace(CONFIG, seed=seed), progress=False)

    contestants = comparison.Contestants(study, env, fit, env.feature_names, n_neural)
    schemes = streaming_schemes.schemes(env)

    def play(scheme: Scheme) -> Any:
        return env.play(scheme, test, np.random.default_rng(0), random_start=False)[2]

    def score(name: str, seed: int) -> dict[str, Any]:
        if name in comparison.CONTROLLERS:
            adapt: Any = as_scheme if name == "ours" else neural.as_scheme
            scheme = adapt(env, contestants.get(name, seed))
        else:
            scheme = schemes[name]
        means = play(scheme).mean(axis=(0, 1))
        return {"qoe": means @ env.weights, "components": means}

    entries = dict.fromkeys(schemes, (0,)) | dict.fromkeys(comparison.CONTROLLERS, study.seeds)
    scores = {
        name: [study.cell(("qoe", name, seed), score, name, seed) for seed in seeds]
        for name, seeds in entries.items()
    }
    study.table(
        f"Means for a chunk, on {len(test)} {'generated' if quick else 'real'} test traces",
        ["Controller", "QoE", "Quality, Mbit/s", "Change, Mbit/s", "Stalling, s"],
        (
            [name, spread([run["qoe"] for run in runs], 4)]
            + [spread([run["components"][j] for run in runs], 3) for j in range(3)]
            for name, runs in scores.items()
        ),
    )

    prone = play(schemes["buffer-based"])[..., 2].sum(axis=1) > _PRONE

    def assess(name: str, seed: int) -> Assessment:
        controller, seeded = contestants.get(name, seed), replace(settings, seed=seed)
        return Assessment(env, controller, validation, test, prone, RULES, seeded, n_questions)

    measured = comparison.measure(study, assess, {"ours": 2, "neural": 2})
    comparison.report(
        study, measured, list(env.reward_weights), f"{prone.sum()} stall-prone traces"
    )
    study.finish({"scores": scores, "forecasts": measured})


def traces_of(quick: bool) -> tuple[list[Trace], list[Trace], list[Trace], Path | None]:
    """The training, validation and test traces, and the video."""
    if quick:
        return generate_traces(20), generate_traces(10, 1), generate_traces(12, 2), None
    folder = require_data("streaming")
    given = read_traces(folder / "train_traces")
    training = [trace for i, trace in enumerate(given) if i % 4]
    # Intervals hold for links like those that calibrated them. The test links are mobile, and the
    # files named trace_* are fixed broadband.
    validation = [trace for trace in given[::4] if not trace.name.startswith("trace_")]
    test = read_traces(folder / "test_traces")
    return without_outages(training), without_outages(validation), test, folder / "video_sizes"

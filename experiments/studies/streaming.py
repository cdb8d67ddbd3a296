"""Video streaming: how well each predictor forecasts the controller."""

from pathlib import Path

from abc_control.experiments.networking import streaming_schemes
from abc_control.experiments.networking.streaming import (
    StreamingEnv,
    generate_traces,
    read_traces,
    without_outages,
)
from abc_control.experiments.noisy.problems import on_traces
from abc_control.experiments.real_data import require_data
from abc_control.experiments.studies import forecasts
from abc_control.experiments.study import Study

_LOGGED = "log_buffer", "bitrate", "log_trend", "ending"  # chosen on the validation traces


def run(out: Path, quick: bool) -> None:
    task = setting(quick)
    forecasts.run(Study("streaming", out, quick), task)


def setting(quick: bool) -> forecasts.Setting:
    if quick:
        training, validation, test = (generate_traces(n, i) for i, n in enumerate((20, 10, 12)))
        video = None
    else:
        folder = require_data("streaming")
        given, test = read_traces(folder / "train_traces"), read_traces(folder / "test_traces")
        training = without_outages([trace for i, trace in enumerate(given) if i % 4])
        # Intervals hold for links like those that calibrated them. The test links are mobile, and
        # the files named trace_* are fixed broadband.
        validation = without_outages([t for t in given[::4] if not t.name.startswith("trace_")])
        video = folder / "video_sizes"
    problem = on_traces(StreamingEnv(training, video, _LOGGED), streaming_schemes, test)
    env = StreamingEnv(training, video)
    return forecasts.Setting(problem, env, validation, test, ("stalling", 0.25))

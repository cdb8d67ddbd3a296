"""Forecast each reward component over the next steps, after the chosen action or another."""

import argparse
import json
from importlib import import_module
from pathlib import Path
from typing import Any

from abc_control.cli import options
from abc_control.common.errors import InputError, make_environment
from abc_control.common.text import show

_BUNDLED = {"streaming": "StreamingEnv", "congestion": "CongestionEnv"}
_SETTINGS = (
    *("predictor", "continuation", "inputs", "horizon", "discount", "coverage"),
    *("n_steps", "seed"),
)


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or an ONNX network")
    parser.add_argument("log", metavar="LOG", nargs="?", help="a log with the same columns")
    parser.add_argument("--episode", metavar="E", help="its id (default: each episode)")
    parser.add_argument("--step", type=int, metavar="T", help="from 0 (default: the last)")
    parser.add_argument("--action", metavar="A", help="the first action (default: the chosen one)")
    parser.add_argument("--versus", metavar="B", help="another action, to compare by component")
    parser.add_argument(
        "--alert",
        action="append",
        default=[],
        metavar="RULE",
        help="such as 'stalling > 0.5' or 'quality.scaled < 0.55'; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--html", metavar="FILE", help="write the decision's report, with a panel")

    group = parser.add_argument_group("forecaster")
    group.add_argument("--forecaster", metavar="FILE", help="use a saved one, instead of fitting")
    group.add_argument("--save", metavar="FILE", help="save the one that is fitted")
    group.add_argument(
        "--predictor",
        choices=["cases", "learned", "naive", "clustered"],
        help="default: learned with --env, and cases without",
    )
    group.add_argument(
        "--continuation",
        choices=["controller", "log"],
        help="whose later actions the cases forecast (default: the controller's)",
    )
    group.add_argument("--inputs", choices=["state", "embedding"], help="of the learned predictor")
    group.add_argument("--horizon", type=int, metavar="N", help="steps in a return (default: 5)")
    group.add_argument("--discount", type=float, help="default: the model's, or 0.99")
    group.add_argument("--coverage", type=float, help="of the intervals (default: 0.9)")
    group.add_argument("--n-steps", type=int, metavar="N", help="simulated steps (default: 40000)")
    group.add_argument("--seed", type=int, metavar="N")

    group = parser.add_argument_group("simulator")
    group.add_argument(
        "--env", metavar="ID", help="streaming, congestion, or a Gymnasium id as [MODULE:]ID"
    )
    group.add_argument("--traces", metavar="DIR", help="passed to it as traces=")
    group.add_argument("--video", metavar="DIR", help="the chunk sizes, for streaming")


def run(arguments: argparse.Namespace) -> None:
    from abc_control.corpus.dataset import read_like
    from abc_control.decision import Decision
    from abc_control.forecast import Settings, files
    from abc_control.forecast.alerts import read_rules
    from abc_control.forecast.fitting import Plan
    from abc_control.forecast.forecaster import Moment
    from abc_control.method.deciding import decide_in

    given, controller = options.given(arguments, _SETTINGS), _controller(arguments.model)
    _check_options(arguments, given, controller)
    simulator = _simulator(arguments, controller)
    source: Any
    if arguments.forecaster:
        source = files.load_fitted(arguments.forecaster, controller, simulator)
    else:
        source = Plan(controller, simulator, Settings(**given))

    # Whatever can be refused is refused before the fit, which takes a while.
    read_rules(arguments.alert, source.returns.names, None)
    action = options.action(arguments.action, source.schema.action)
    versus = options.action(arguments.versus, source.schema.action)
    places = []
    if arguments.log:
        if arguments.predictor in ("naive", "clustered"):
            source.runner.world.check_resumable()
        log = read_like(arguments.log, source.schema)
        places = _places(arguments, log)
    fitted = source.fit() if isinstance(source, Plan) else source
    if arguments.save:
        files.save_fitted(fitted, arguments.save)

    for number, (position, step) in enumerate(places):
        moment = Moment.in_log(fitted, log, position, step, None)
        forecast = moment.forecast(action, versus, arguments.alert)
        episode = log.episode_ids[position]
        if arguments.html:
            decision = Decision._of(decide_in(controller._model, log, position, step))
            rivals = (one.action for one in (forecast.versus, forecast) if one and not one.chosen)
            decision.to_html(arguments.html, versus=next(rivals, None), panels=[forecast])
        if arguments.json:
            print(json.dumps({"episode": episode, "step": step, **forecast.to_dict()}))
        else:
            print("\n" * bool(number) + f"Episode {show(episode)}, step {step}\n{forecast}")


def _places(arguments: argparse.Namespace, log: Any) -> list[tuple[int, int]]:
    """The position of each episode that is asked about, and the step in it."""
    from abc_control.corpus.log import checked_step

    positions = [i for i, continued in enumerate(log.continued) if not continued]
    if arguments.episode is not None or arguments.html or arguments.step is not None:
        positions = [log.find_episode(arguments.episode)]
    lengths = (log.starts[1:] - log.starts[:-1]).tolist()
    return [(i, checked_step(arguments.step, lengths[i])) for i in positions]


def _controller(path: str) -> Any:
    from abc_control.controller import Controller
    from abc_control.forecast.files import is_forecaster

    if is_forecaster(path):
        raise InputError(
            f"{path} is a forecaster. Give its controller as MODEL, and it with --forecaster."
        )
    return path if path.lower().endswith(".onnx") else Controller.load(path)


def _check_options(arguments: argparse.Namespace, given: dict[str, Any], controller: Any) -> None:
    from abc_control.forecast import files

    asked = options.given(arguments, ("episode", "step", "action", "versus", "html"))
    if not arguments.log and (asked or arguments.alert or arguments.json or not arguments.save):
        raise InputError("give a LOG to forecast from. Only --save works without one.")
    if arguments.forecaster and given:
        fixed = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise InputError(f"a saved forecaster keeps its settings; leave out {fixed}, or fit again.")
    if not arguments.env and (folders := options.given(arguments, ("traces", "video"))):
        raise InputError(f"--{', --'.join(folders)} needs --env.")
    if arguments.video and arguments.env != "streaming":
        raise InputError("--video is only for --env streaming.")
    if arguments.save:
        files.check_forecaster_path(arguments.save)
    if arguments.html:
        from abc_control.report import check_report_path

        if isinstance(controller, str):
            raise InputError("--html adds to a decision's report, which only a model file has.")
        if arguments.save and Path(arguments.save).resolve() == Path(arguments.html).resolve():
            raise InputError("--save and --html name the same file.")
        check_report_path(arguments.html)


def _simulator(arguments: argparse.Namespace, controller: Any) -> Any:
    if not arguments.env:
        return None
    folders = {key: value for key in ("traces", "video") if (value := getattr(arguments, key))}
    if arguments.env in _BUNDLED:
        module = import_module(f"abc_control.experiments.networking.{arguments.env}")
        kind = getattr(module, _BUNDLED[arguments.env])
        if not isinstance(controller, str):
            features = controller._model.search.data.schema.features
            if any(feature.name in kind.FEATURES for feature in features):
                folders["features"] = [feature.name for feature in features]
        return kind(**folders)
    return make_environment(arguments.env, **folders)

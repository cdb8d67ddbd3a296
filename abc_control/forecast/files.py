"""Save and load a forecaster, in the container that a model file has."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.files import check_destination, head_of
from abc_control.corpus.schema import Schema
from abc_control.forecast.black_box import BlackBox
from abc_control.forecast.calibration import Intervals, Scale
from abc_control.forecast.cases import Blend
from abc_control.forecast.controllers import Foreign, Ours, Subject, opened
from abc_control.forecast.fitting import Fitted, returns_of
from abc_control.forecast.learned import Learned
from abc_control.forecast.novelty import Familiar
from abc_control.forecast.sampling import Sampler
from abc_control.forecast.settings import Settings
from abc_control.forecast.simulated import Runner
from abc_control.forecast.simulator import World
from abc_control.forecast.situations import Predictor, Situations
from abc_control.storage.archive import Arrays, is_archive, read_archive, write_archive
from abc_control.storage.fingerprint import fingerprint

VERSION = 1
_KEY = "forecaster_version"
_AGREEMENT = 0.9  # of the probes; rounding may tip a close choice on other hardware


def check_forecaster_path(path: str | PathLike[str]) -> None:
    check_destination(path, "a forecaster", _opens_forecaster)


def is_forecaster(path: str | PathLike[str]) -> bool:
    return Path(path).is_file() and _opens_forecaster(head_of(path))


def _opens_forecaster(head: bytes) -> bool:
    """One that was cut short still counts."""
    return is_archive(head) and f'"{_KEY}"'.encode() in head[:128]


def save_fitted(fitted: Fitted, path: str | PathLike[str]) -> None:
    check_forecaster_path(path)
    subject, probes = fitted.subject, fitted.probes
    manifest = {
        _KEY: VERSION,
        "settings": asdict(fitted.settings),
        "schema": fitted.schema.to_json(),
        "weights": list(zip(fitted.returns.names, fitted.returns.weights.tolist(), strict=True)),
        "calibration": fitted.calibration,
        "model": fingerprint(subject.model) if isinstance(subject, Ours) else None,
        "history": subject.history,
    }
    sections = {
        "predictor": fitted.predictor.arrays(),
        "scale": asdict(fitted.scale),
        "intervals": vars(fitted.intervals),
        "familiar": vars(fitted.familiar) if fitted.familiar else {},
        "probes": {name: getattr(probes, name) for name in ("observations", "actions", "steps")},
        "answers": {} if isinstance(subject, Ours) else _answers(subject, probes, fitted.settings),
    }
    arrays = {f"{name}/{k}": v for name, section in sections.items() for k, v in section.items()}
    # The archive's own number follows the model's format, none of which a forecaster uses.
    write_archive(path, {"format_version": 1} | manifest, arrays)


def load_fitted(path: str | PathLike[str], controller: Any, simulator: Any) -> Fitted:
    if not is_forecaster(path):
        problem = "is not a saved forecaster" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}. Make one with abc-control forecast --save.")
    manifest, arrays = read_archive(path)
    box = opened(controller)
    try:
        if manifest[_KEY] > VERSION:
            raise InputError(
                f"the forecaster {path} has version {manifest[_KEY]}, from a newer abc-control; "
                f"this one reads up to version {VERSION}. Upgrade abc-control."
            )
        return _build(path, manifest, arrays, box, simulator)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AssertionError) as error:
        raise InputError(f"the forecaster {path} cannot be used ({error!r}). Fit again.") from error


def _build(
    path: object, manifest: dict[str, Any], arrays: Arrays, box: Ours | BlackBox, simulator: Any
) -> Fitted:
    def section(name: str) -> Arrays:
        return {k.partition("/")[2]: v for k, v in arrays.items() if k.startswith(f"{name}/")}

    settings, schema = Settings(**manifest["settings"]), Schema.from_json(manifest["schema"])
    returns, scale = returns_of(dict(manifest["weights"]), settings), Scale(**section("scale"))
    familiar = None if settings.predictor == "cases" else Familiar(**section("familiar"))
    probes = Situations.of(**section("probes"))

    subject: Subject
    other = InputError(
        f"the forecaster {path} was fitted to another controller, or to this one before it "
        "changed. Fit it again."
    )
    if manifest["model"] != (fingerprint(box.model) if isinstance(box, Ours) else None):
        raise other
    if isinstance(box, Ours):
        subject = box
    else:
        assert familiar is not None
        subject = Foreign(box, schema, (familiar.action_low, familiar.action_high))
        if box.history != manifest["history"] or not _agrees(subject, probes, section("answers")):
            raise other

    predictor: Predictor
    if settings.predictor == "cases":
        assert isinstance(subject, Ours)
        predictor = Blend(subject, returns, arrays["predictor/table"], settings.continuation)
    elif settings.predictor == "learned":
        embedded = subject if settings.inputs == "embedding" else None
        predictor = Learned(schema, embedded, scale, section("predictor"))
    else:
        if simulator is None:
            raise InputError(f"the forecaster {path} is a sampler, so it needs its simulator.")
        world = World(simulator, schema, dict(manifest["weights"]))
        if len(world.traces) != len(arrays["predictor/clusters"]):
            raise InputError(
                f"the forecaster {path} was fitted on {len(arrays['predictor/clusters'])} traces, "
                f"but this simulator has {len(world.traces)}. Give the same ones, in order."
            )
        runner = Runner(world, subject, returns, probes.observations.shape[1])
        predictor = Sampler(runner, settings, **section("predictor"))
    fitted = Fitted(
        settings, schema, returns, subject, predictor, scale, Intervals(**section("intervals")),
        str(manifest["calibration"]), familiar, probes,
    )  # fmt: skip
    if not isinstance(predictor, Sampler):  # arrays that do not fit together fail here, not later
        one = probes[:1]
        fitted.estimate(one, subject.act(one), np.ones(1, bool))
    return fitted


def _answers(subject: Subject, probes: Situations, settings: Settings) -> Arrays:
    """What a black box says of the probes, as far as it says the same each time."""
    asked = ["act", "embed"] if settings.inputs == "embedding" else ["act"]
    answers = {name: getattr(subject, name)(probes) for name in asked}
    return {k: v for k, v in answers.items() if np.array_equal(v, getattr(subject, k)(probes))}


def _agrees(subject: Subject, probes: Situations, answers: Arrays) -> bool:
    for name in {"act", "embed"} & set(answers):
        then, now = answers[name], getattr(subject, name)(probes)
        if then.shape != now.shape:
            return False
        if np.isclose(now, then, 1e-3, 1e-4 * np.abs(then).max()).all(axis=1).mean() < _AGREEMENT:
            return False
    return True

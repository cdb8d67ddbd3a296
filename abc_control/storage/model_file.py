"""Save a model as named arrays and a manifest, and build it again from them."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from abc_control.beliefs.cohorts.model import CohortModel
from abc_control.beliefs.dynamics.model import DynamicsModel
from abc_control.beliefs.planned.encoder import PlannedEncoder
from abc_control.beliefs.planned.model import PlannedModel
from abc_control.beliefs.response.encoder import ResponseEncoder
from abc_control.beliefs.response.model import ResponseModel
from abc_control.common.errors import InputError
from abc_control.common.text import plain
from abc_control.config import Config
from abc_control.corpus.cases import Cases
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.objectives import action_groups
from abc_control.corpus.schema import Schema
from abc_control.encoder.custom import kind_of
from abc_control.encoder.model import Encoder
from abc_control.encoder.scaler import Scaler
from abc_control.method.contest import Contest
from abc_control.method.fallback import check_fallback
from abc_control.method.harms import HarmLimit
from abc_control.method.mean_effects import MeanEffects
from abc_control.method.model import Calibration, Model
from abc_control.method.search import Search
from abc_control.solvers.perceptrons import N_MEMBERS
from abc_control.storage.archive import Arrays, damaged, open_archive, write_archive
from abc_control.storage.migrations import migrate_model, with_bearing

_N_PROBES = 32
_LEAST_SUMMED = 10**6  # rows, from which a first decision would wait for their running sums
_KINDS: dict[str, tuple[type[Model], type[Encoder]]] = {
    "planned": (PlannedModel, PlannedEncoder),
    "response": (ResponseModel, ResponseEncoder),
}
"""By the kind of encoder. Any other has the dynamics belief."""
_KEPT_BY_EDITS = "weights/", "scaler/", "calibration/"
KEYS = {
    "config": (
        *("encoder", "belief_dim", "history", "n_updates", "held_out", "device", "n_neighbors"),
        *("n_candidates", "candidates", "values", "discount", "trace_decay", "residual_penalty"),
        *("evidence_penalty", "action_width", "pool_radius", "epsilon", "quantile", "miss_rate"),
        *("seed", "belief", "usual_practice", "distance_weight", "heads", "limits", "fallback"),
        *("max_cases", "harm_limits"),
    ),
    "data": (
        *("observations", "actions", "rewards", "starts", "terminal", "episode_ids"),
        *("final_observations", "sources", "lines", "times", "components", "unpaid"),
        *("probabilities", "clusters", "weights", "harms"),
    ),
    "scaler": (
        *("mean", "scale", "low", "high", "gaps", "action_mean", "action_scale", "transition"),
        *("innovation_scale", "flags"),
    ),
    "encoder": ("kind", "history"),
    "cases": (
        *("members", "bounds", "counts", "beliefs"),
        *("situations", "groups", "n_groups", "radii"),
    ),
    "calibration": (
        *("residuals", "pool_radius", "noise", "return_scale", "n_neighbors", "cohort_size"),
        *("effect", "errors", "predictable", "ventures", "trust", "shared_error", "bearing"),
        *("mean_effects", "harms", "followed"),
    ),
    "model": (
        *("epsilon", "held_out", "episode_weights", "values", "expected", "folds"),
        *("step_weights", "losses", "contest", "harm_values", "courses"),
    ),
}
"""The format, section by section. An array is a member of the file; the rest is in the manifest."""


def save_model(model: Model, path: str | PathLike[str]) -> str:
    """Returns the file's checksum."""
    search, encoder = model.search, model.search.encoder
    if callable(search.config.fallback):
        raise InputError(
            "the fallback is a function, and a model file holds no code. Save the model without "
            "it, and call with_fallback after loading."
        )
    parts = {
        "config": search.config,
        "data": search.data,
        "scaler": encoder.scaler,
        "encoder": encoder,
        "cases": search.cases,
        "calibration": model.calibration,
        "model": model,
    }
    manifest: dict[str, Any] = {"schema": search.data.schema.to_json()}
    arrays = {f"weights/{name}": array for name, array in encoder.weights.items()}
    for section, keys in KEYS.items():
        manifest[section] = {}
        for key in keys:
            if isinstance(value := getattr(parts[section], key), np.ndarray):
                arrays[f"{section}/{key}"] = value
            else:
                manifest[section][key] = value
    if len(search.data) > _LEAST_SUMMED:
        sums = search.cases.running_counts, *(model.moments or ())
        arrays |= {f"sums/{power}": array for power, array in enumerate(sums)}
    if encoder.own is not None:
        manifest["config"]["encoder"] = encoder.kind
    manifest["model"]["losses"] = plain(model.losses)
    return write_archive(path, manifest, arrays)


def load_model(path: str | PathLike[str], own: Any = None, mapped: bool = True) -> Model:
    """``own`` is the user's encoder, if the model has one. The file holds no code."""
    manifest, arrays, source = open_archive(path, mapped)
    # Only what an edit replaces may stay in the file, which the edited model does not watch.
    arrays |= {name: a.copy() for name, a in arrays.items() if name.startswith(_KEPT_BY_EDITS)}
    try:
        migrate_model(manifest)
        _check_kind(manifest["encoder"]["kind"], own)
        model = replace(_build(manifest, arrays, own), check_file=source)
        _check_scaler(model.search.encoder.scaler, model.search.data)
        if own is not None and not _encodes_alike(model):
            raise _EncoderError("this encoder gives other beliefs than the one it was fitted with.")
        _check(model)
        model = with_bearing(model)
        if "sums/0" in arrays:
            _adopt_sums(model, arrays)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        if own is not None or isinstance(error, _EncoderError):
            raise InputError(f"{path} cannot be opened: {error}") from None
        raise damaged(path, f"its parts do not fit together: {error}") from None
    return model


class _EncoderError(InputError):
    pass


def _check_kind(kind: str, own: Any) -> None:
    if kind in ("module", "function") and kind_of(own) != kind:
        raise _EncoderError(
            f"its encoder is your own {kind}, and a model file holds no code. "
            f"Open it in Python, as Controller.load(path, encoder=that {kind})."
        )
    if own is not None and kind_of(own) != kind:
        raise _EncoderError(f"it has the built-in {kind} encoder, so give none.")


def _encodes_alike(model: Model) -> bool:
    """Whether the encoder still places some of the smallest cases where they are."""
    data, cases, encoder = model.search.data, model.search.cases, model.search.encoder
    windows = encoder.windows(data.observations, data.actions, data.steps)
    cut = windows.at if model.objective.votes else windows.logged
    smallest = np.argsort(np.diff(cases.bounds), kind="stable")[: max(len(cases) // 2, 1)]
    for case in smallest[:: len(smallest) // _N_PROBES + 1]:
        at = slice(*cases.bounds[case : case + 2])
        found = np.average(encoder.beliefs(cut(cases.members[at])), 0, cases.counts[at])
        if not np.allclose(found, cases.beliefs[case], atol=1e-5):
            return False
    return True


def _build(manifest: dict[str, Any], arrays: Arrays, own: Any) -> Model:
    def stored(section: str, key: str) -> Any:
        if f"{section}/{key}" in arrays:
            return arrays[f"{section}/{key}"]
        value = manifest[section][key]
        return tuple(value) if isinstance(value, list) else value

    parts = {section: {key: stored(section, key) for key in keys} for section, keys in KEYS.items()}
    weights = {
        name.removeprefix("weights/"): array
        for name, array in arrays.items()
        if name.startswith("weights/")
    }
    schema = Schema.from_json(manifest["schema"])
    parts["config"] |= {} if own is None else {"encoder": own}
    parts["model"]["losses"] = tuple(map(tuple, parts["model"]["losses"]))
    if (contest := parts["model"]["contest"]) is not None:
        parts["model"]["contest"] = Contest.from_json(contest)
    if (effects := parts["calibration"]["mean_effects"]) is not None:
        parts["calibration"]["mean_effects"] = MeanEffects.from_json(effects)
    parts["calibration"]["harms"] = tuple(HarmLimit(**h) for h in parts["calibration"]["harms"])
    belief, kind = _KINDS.get(parts["encoder"]["kind"], (DynamicsModel, Encoder))
    scaler = Scaler(schema, **parts["scaler"])
    encoder = kind(scaler=scaler, weights=weights, own=own, **parts["encoder"])
    data, cases = Dataset(schema, **parts["data"]), Cases(**parts["cases"])
    search = Search(data, encoder, cases, Config(**parts["config"]))
    return belief(search, Calibration(**parts["calibration"]), **parts["model"])


def _adopt_sums(model: Model, arrays: Arrays) -> None:
    """Fill the properties that would otherwise compute them."""
    sums = [arrays[f"sums/{power}"] for power in range(1 if model.values is None else 3)]
    if any(array.shape != (len(model.search.cases.members) + 1,) for array in sums):
        raise ValueError("sums")
    vars(model.search.cases)["running_counts"] = sums[0]
    vars(model)["moments"] = tuple(sums[1:]) or None


def _check_scaler(scaler: Scaler, data: Dataset) -> None:
    """Before any window is cut."""
    space, n_inputs = data.schema.action, len(scaler.sources)
    figures, _, flags = scaler.feature_tables
    fits = (
        data.observations.shape[1:] == scaler.gaps.shape == (len(figures),)
        and len(figures) == len(data.schema.features)
        and data.actions.shape[1:] == (space.width,)
        and scaler.action_tables[0].shape == (2, space.n_labels + space.n_numbers)
        and scaler.transition.shape
        == (len(scaler.regression) - 1, n_inputs)
        == (n_inputs + 1, n_inputs)
        and flags.shape[1:] == (2,)
        and ((flags >= 0) & (flags < n_inputs)).all()
    )
    if not fits:
        raise ValueError("scaler")


def _check(model: Model) -> None:
    """The kernels trust their input, so indices that they follow must be in range."""
    data, cases, encoder = model.search.data, model.search.cases, model.search.encoder
    check_fallback(model.search.config, data.schema)
    first = np.zeros(1, np.int64)
    windows = encoder.windows(data.observations[:1], data.actions[:1], first).at(first)
    belief_shape = len(cases), encoder.beliefs_with(windows, first, data.actions[:1]).shape[1]
    per_row = [data.actions, data.rewards, data.lines, data.times, model.values, model.held_out]
    per_row += [model.expected, model.folds, data.unpaid, model.step_weights]
    per_row += [data.probabilities, data.clusters, data.weights, model.courses]
    n_harms = len(data.schema.harms)
    effects = model.calibration.mean_effects
    per_episode = data.terminal, data.sources, data.final_observations, model.episode_weights
    checks = {
        "rows": all(part is None or len(part) == len(data) for part in per_row),
        "components": (() if data.components is None else data.components.shape)
        == ((len(data), len(data.schema.components)) if data.schema.components else ()),
        "episodes": _divides(data.starts, data.n_episodes, len(data))
        and all(part is None or len(part) == data.n_episodes for part in per_episode),
        "cases": _divides(cases.bounds, len(cases), len(cases.members))
        and cases.members.shape == cases.counts.shape
        and 0 <= cases.members.min() <= cases.members.max() < len(data),
        "beliefs": cases.beliefs.shape == cases.situations.shape == belief_shape
        and np.isfinite(cases.beliefs).all()
        and np.isfinite(cases.situations).all(),
        "groups": cases.groups.shape == (len(cases),)
        and cases.n_groups == action_groups(data, data.actions[:1])[1]
        and 0 <= cases.groups.min() <= cases.groups.max() < cases.n_groups,
        "harms": len(model.calibration.harms) == n_harms
        and getattr(data.harms, "shape", ()) == (len(data), n_harms) * bool(n_harms)
        and getattr(model.harm_values, "shape", ()) == (len(data), 2, n_harms) * bool(n_harms),
        "cohorts": _has_cohorts(model, windows),
        "ventures": set(model.calibration.ventures) <= set(range(data.schema.action.n_labels)),
        "bearing": np.shape(model.calibration.bearing) in ((), (len(data.schema.features) + 2,)),
        "mean effects": effects is None or effects.fit(data.schema.action.n_labels),
        "neighbours": isinstance(model.n_neighbors, int)
        and 1 <= model.n_neighbors <= model.search.config.n_neighbors,
    }
    if wrong := [name for name, passed in checks.items() if not passed]:
        raise ValueError(", ".join(wrong))


def _has_cohorts(model: Model, windows: np.ndarray) -> bool:
    """Running the networks shows that their layers fit one another."""
    radii, folds = model.search.cases.radii, model.folds
    if not isinstance(model, CohortModel):
        return radii is None
    if radii is None or folds is None or model.expected is None:
        return False
    fits = radii.shape == (len(model.search.cases),) and np.isfinite(model.expected_at(windows))[0]
    return bool(fits and folds.dtype.kind == "i" and -1 <= folds.min() <= folds.max() < N_MEMBERS)


def _divides(bounds: np.ndarray, n_parts: int, total: int) -> bool:
    ends = bounds.shape == (n_parts + 1,) and bounds[0] == 0 and bounds[-1] == total
    return bool(ends and (np.diff(bounds) > 0).all())

"""Bring what earlier releases stored up to the present format."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from abc_control.config import USUAL
from abc_control.encoder.bearing import bearing_of
from abc_control.method.model import Model
from abc_control.method.results import HARMING, LIMITING

_SHARED_IN_FORMAT_3 = 0.6  # of the noise
_NONE_IF_ABSENT = {
    "config": ["limits", "harm_limits"],
    "data": ["components", "unpaid", "probabilities", "clusters", "weights", "harms"],
    "scaler": ["flags"],
    "cases": ["radii"],
    "calibration": ["n_neighbors", "cohort_size", "effect", "errors", "bearing", "mean_effects"],
    "model": ["expected", "folds", "step_weights", "harm_values", "courses"],
}
_OTHER_IF_ABSENT: dict[str, dict[str, Any]] = {
    # Before max_cases, every row was a case, and so it stays one.
    "config": {"heads": "all", "fallback": USUAL, "action_width": 0.0, "max_cases": 2**31},
    "calibration": {"harms": [], "followed": [], "trust": 1.0},
    "model": {"losses": []},
}

NOT_RECORDED = object()
"""Stands in a recorded decision for what its format did not hold."""


def migrate_model(manifest: dict[str, Any]) -> None:
    """Rewrite a model's manifest in place.

    A model of format 1 has the dynamics belief. Its values and its epsilon were found without usual
    practice and without the distance to the cases, so it goes on deciding without them. Its stored
    searches are not read. No model before format 3 was tried in a world model.
    """
    for section, keys in _NONE_IF_ABSENT.items():
        absent = dict.fromkeys(keys) | _OTHER_IF_ABSENT.get(section, {})
        manifest[section] = absent | manifest[section]
    calibration, kind = manifest["calibration"], manifest["encoder"]["kind"]
    shared = _SHARED_IN_FORMAT_3 * calibration["noise"] * (kind == "planned")
    calibration.setdefault("shared_error", shared)
    if manifest["format_version"] == 1:
        manifest["config"] |= {"belief": "dynamics", "usual_practice": False, "distance_weight": 0}
    if manifest["format_version"] < 3:
        calibration["predictable"] = calibration["errors"] is not None and kind != "response"
        calibration["ventures"], manifest["model"]["contest"] = [], None


def with_bearing(model: Model) -> Model:
    """Measure which features matter to a model whose file does not say."""
    if model.calibration.bearing is not None:
        return model
    bearing = bearing_of(model.search.encoder, model.search.data, not model.sees_no_effect)
    return replace(model, calibration=replace(model.calibration, bearing=bearing))


def migrate_decision(version: int, decision: dict[str, Any]) -> None:
    """Rewrite the decision of a record's line in place.

    Format 1 listed every row of each case. Format 2 called a case's estimated return "observed".
    """
    decision |= dict.fromkeys(
        {*LIMITING, *HARMING, "unlike", "logged"} - decision.keys(), NOT_RECORDED
    )
    if version == 2:
        for case in decision["cases"]:
            case |= {"estimated": case["observed"], "observed": NOT_RECORDED}
    if version == 1:
        decision |= dict.fromkeys(("usual_action", "advantage", "clear"), NOT_RECORDED)
        for case in decision["cases"]:
            places = [[row["episode"], row["step"]] for row in case["rows"]]
            case |= {"n_rows": len(places), "members": digest_of(places)}
            case |= dict.fromkeys(
                ("rows", "n_episodes", "observed", "estimated", "expected"), NOT_RECORDED
            )


def digest_of(places: list[list[Any]]) -> str:
    """Sum up the episode and step of each of a case's rows."""
    return hashlib.sha256(json.dumps(places).encode()).hexdigest()[:16]

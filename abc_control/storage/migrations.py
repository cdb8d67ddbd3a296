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

NOT_RECORDED = object()
"""Stands in a recorded decision for what its format did not hold."""


def migrate_model(manifest: dict[str, Any]) -> None:
    """Rewrite a model's manifest in place.

    A model of format 1 has the dynamics belief. Its values and its epsilon were found without usual
    practice and without the distance to the cases, so it goes on deciding without them. Its stored
    searches are not read. No model before format 3 was tried in a world model.
    """
    manifest["data"] = (
        dict.fromkeys(("unpaid", "probabilities", "clusters", "weights", "harms"))
        | manifest["data"]
    )
    manifest["scaler"].setdefault("flags", None)
    manifest["config"] = {"heads": "all", "limits": None, "fallback": USUAL} | manifest["config"]
    manifest["config"].setdefault("max_cases", 2**31)  # every row was a case, and stays one
    manifest["model"] = {"step_weights": None, "losses": []} | manifest["model"]
    manifest["model"] = {"harm_values": None, "courses": None} | manifest["model"]
    manifest["config"].setdefault("harm_limits", None)
    manifest["calibration"] = {"harms": [], "followed": []} | manifest["calibration"]
    planned = manifest["encoder"]["kind"] == "planned"
    shared = _SHARED_IN_FORMAT_3 * manifest["calibration"]["noise"] * planned
    absent_figures = {"bearing": None, "trust": 1.0, "shared_error": shared, "mean_effects": None}
    manifest["calibration"] = absent_figures | manifest["calibration"]
    if manifest["format_version"] == 1:
        manifest["config"] = {"action_width": 0.0} | manifest["config"]
        manifest["config"] |= {"belief": "dynamics", "usual_practice": False, "distance_weight": 0}
        absent = {
            "data": ("components",),
            "cases": ("radii",),
            "calibration": ("n_neighbors", "cohort_size", "effect", "errors"),
            "model": ("expected", "folds"),
        }
        for section, keys in absent.items():
            manifest[section] = dict.fromkeys(keys) | manifest[section]
    if manifest["format_version"] < 3:
        compared = manifest["calibration"]["errors"] is not None
        manifest["calibration"]["predictable"] = (
            compared and manifest["encoder"]["kind"] != "response"
        )
        manifest["calibration"]["ventures"], manifest["model"]["contest"] = [], None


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

"""The errors of ``evaluate``, and how often its intervals cover, against ICU-Sepsis's exact values.

One controller is fitted on the clinicians' stays. It is then evaluated on many fresh logs, both
with the clinicians' true probabilities and with estimated ones.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.config import Config
from abc_control.evaluation import evaluate_log
from abc_control.evaluation.results import METHODS
from abc_control.experiments import sepsis
from abc_control.experiments.study import Study
from abc_control.method.batch import actor_of
from abc_control.method.fitting import fit_model
from abc_control.method.model import Model
from abc_control.storage.model_file import load_model, save_model

Run = dict[str, dict[str, Any]]
"""``Evaluation.to_dict`` by the source of the probabilities."""

_SOURCES = "logged", "estimated"
_ROWS = (("fqe", "logged"), *((method, source) for method in ("wis", "dr") for source in _SOURCES))
_FIRST_SEED = 1000  # the controller's log has seed 0


def run(out: Path, quick: bool) -> None:
    study, world = Study("evaluation", out, quick), sepsis.load()
    model = _controller(study, world)
    policy = world.policy_of(actor_of(model), model.search.data.schema, 0.0, 1)
    discount = model.search.config.discount
    exact, logged = world.value(policy, discount), world.value(world.clinicians, discount)
    results = {}
    sizes = {100: 2} if quick else {500: 40, 5000: 10}
    for n_stays, n_logs in sizes.items():
        seeds = range(_FIRST_SEED + n_stays, _FIRST_SEED + n_stays + n_logs)
        runs = [study.cell((n_stays, seed), evaluate, model, n_stays, seed) for seed in seeds]
        results[f"{n_logs} logs of {n_stays:,} stays"] = summary(runs, exact, logged)
    header = ["Estimate", "Answered", "Mean error", "RMS error", "Interval width", "Covered"]
    for title, found in results.items():
        study.table(
            f"{title}: exact value {exact:.4f}, the clinicians' {logged:.4f}",
            [*header, "Effective size", "In doubt", "Covered when not in doubt"],
            [[name, *_cells(row)] for name, row in found["estimates"].items()],
        )
    words = "better", "cannot tell", "worse"
    study.table(
        f"Verdicts; the controller is really {'better' if exact > logged else 'worse'}",
        ["Logs", "Probabilities", *(word.capitalize() for word in words)],
        [
            [title, source, *(counts.get(word, 0) for word in words)]
            for title, found in results.items()
            for source, counts in found["verdicts"].items()
        ],
    )
    study.finish({"exact": exact, "clinicians": logged, "sizes": results})


def _controller(study: Study, world: sepsis.Sepsis) -> Model:
    path = study.path("models", ("sepsis",), ".abc")
    if not path.exists():
        config = Config(history=1, n_updates=100) if study.quick else Config(history=1)
        save_model(
            fit_model(world.generate_log(200 if study.quick else 20_000), config, False), path
        )
    return load_model(path)


def evaluate(model: Model, n_stays: int, seed: int) -> Run:
    world = sepsis.load()
    log, (_, states, actions, _) = world.generate_log(n_stays, seed), world.sample(n_stays, seed)
    given = {"logged": world.clinicians[states, actions], "estimated": None}
    return {
        source: evaluate_log(model, log, probability=given[source], progress=False).to_dict()
        for source in _SOURCES
    }


def summary(runs: list[Run], exact: float, logged: float) -> dict[str, Any]:
    """Each estimate against the controller's exact value, and the log's own against ``logged``."""
    own = [one["logged"] for one in runs]
    triples = [(one["logged_value"], one["n_episodes"], False) for one in own]
    rows = {"The log's own return": _errors(triples, logged)}
    for method, source in _ROWS:
        triples = [
            (
                one["values"].get(method),
                one["effective_sample_sizes"][method],
                method in one["doubts"],
            )
            for one in (each[source] for each in runs)
        ]
        name = METHODS[method][0].upper() + METHODS[method][1:]
        rows[name if method == "fqe" else f"{name}, {source}"] = _errors(triples, exact)
    verdicts = {source: Counter(one[source]["verdict"] for one in runs) for source in _SOURCES}
    return {"estimates": rows, "verdicts": verdicts}


def _errors(triples: list[Any], exact: float) -> dict[str, float]:
    """Sum up each log's estimate, effective size and doubt. No answer does not cover."""
    found, sizes, doubted = zip(*triples, strict=True)
    answers = [one for one in found if one]
    errors = np.array([one["value"] - exact for one in answers] or [np.nan])
    covered = np.array([bool(one) and one["low"] <= exact <= one["high"] for one in found])
    return {
        "logs": len(found),
        "answered": len(answers),
        "mean_error": float(errors.mean()),
        "rms_error": float(np.sqrt(np.mean(errors**2))),
        "width": float(np.mean([one["high"] - one["low"] for one in answers] or [np.nan])),
        "covered": int(covered.sum()),
        "effective_size": float(np.median(sizes)),
        "doubted": sum(doubted),
        "covered_without_doubt": int(covered[~np.array(doubted)].sum()),
    }


def _cells(row: dict[str, float]) -> list[object]:
    trusted = row["logs"] - row["doubted"]
    return [
        row["answered"],
        f"{row['mean_error']:+.3f}".replace("-", "−"),
        f"{row['rms_error']:.3f}",
        f"{row['width']:.3f}",
        f"{row['covered']} of {row['logs']}",
        f"{row['effective_size']:,.0f}",
        row["doubted"],
        f"{row['covered_without_doubt']} of {trusted}" if trusted else "–",
    ]

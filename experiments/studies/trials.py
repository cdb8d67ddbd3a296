"""The defaults on real randomised trials, with their arms shuffled, and on misleading designs."""

from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.messages import held_warnings
from abc_control.config import Config
from abc_control.controller import Controller
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.evaluation.results import written
from abc_control.experiments.baselines.doubly_robust import doubly_robust_rule
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trials import real
from abc_control.experiments.trials.designs import DESIGNS, Design

_N_SPLITS, _N_SHUFFLES, _N_LOGS = 10, 200, 25
_SHUFFLED_ROWS = 2000  # in each half
_METHODS = {"ours": "Ours", "arm": "The best arm", "learner": "Doubly robust, boosted"}
Runs = list[dict[str, Any]]


def run(out: Path, quick: bool) -> None:
    """The quick version needs no real data, and has one log of one design."""
    study, found = Study("trials", out, quick), dict[str, Any]()

    def repeated(name: str, n: int, compute: Any, *arguments: Any) -> Runs:
        seeds = range(1 if quick else n)
        return [study.cell((name, seed), compute, *arguments, seed) for seed in seeds]

    with held_warnings():
        if not quick:
            splits = {k: repeated(k, _N_SPLITS, _split, one) for k, one in real.TRIALS.items()}
            found = {"splits": splits, "shuffles": repeated("shuffled", _N_SHUFFLES, _shuffled)}
            found["star"] = [study.cell(("star", seed), _star, seed) for seed in study.seeds]
            found["stroke"] = [study.cell(("stroke", seed), _stroke, seed) for seed in study.seeds]
            _tabulate_trials(study, found)
        designs = {"sampled": DESIGNS["sampled"]} if quick else DESIGNS
        found["designs"] = {k: repeated(k, _N_LOGS, _misled, one) for k, one in designs.items()}
    _tabulate_designs(study, found["designs"])
    study.finish(found)


def _fitted(data: Dataset, seed: int) -> Controller:
    return Controller.fit(data, Config(seed=seed), progress=False)


def _first_advice(controller: Controller, log: Any) -> Any:
    decided = controller.decide_all(log, every_step=True)
    return decided.loc[decided["step"] == 0, "action"].to_numpy()


def _split(trial: real.RealTrial, seed: int) -> dict[str, Any]:
    first, second = trial.halves(seed)
    training = trial.read(first)
    test, controller = in_terms_of(training, second, rewards=True), _fitted(training, seed)
    labels = list(training.schema.action.labels or ())
    advice = {
        "ours": np.array([labels.index(one) for one in _first_advice(controller, second)], float),
        "arm": np.full(len(test), float(real.best_arm(training))),
        "learner": doubly_robust_rule(training, seed)(test.observations),
    }
    gains = {method: real.held_out_gain(test, chosen) for method, chosen in advice.items()}
    return gains | {"claimed": not controller._model.sees_no_effect}


def _shuffled(seed: int) -> dict[str, Any]:
    trial = list(real.TRIALS.values())[seed % len(real.TRIALS)]
    rng, halves = np.random.default_rng(seed), [h[:_SHUFFLED_ROWS] for h in trial.halves(seed)]
    first, second = (h.assign(**{trial.action: rng.permutation(h[trial.action])}) for h in halves)
    controller = _fitted(trial.read(first), seed)
    verdict = controller.evaluate(second, progress=False).verdict
    return {"claimed": not controller._model.sees_no_effect, "verdict": verdict}


def _star(seed: int) -> float:
    """The share of held-out entrants who are advised a small class."""
    rows = real.table("star")
    kept = rows["pupil"].isin(rows["pupil"].drop_duplicates().sample(frac=0.5, random_state=seed))
    roles: dict[str, Any] = {"episode": "pupil", "time": "grade", "terminal": "done"}
    data = Dataset.read(
        rows[kept], action="class_type", reward="score", empty={"score": "unknown"}, **roles
    )
    return float(np.mean(_first_advice(_fitted(data, seed), rows[~kept]) == "small"))


def _stroke(seed: int) -> dict[str, Any]:
    first, second = real.STROKE.halves(seed)
    controller = _fitted(real.STROKE.read(first), seed)
    found = controller.evaluate(second, progress=False)
    claimed = not controller._model.sees_no_effect
    return {"claimed": claimed, "verdict": found.verdict, "gain": written(found.gains["dr"])}


def _misled(design: Design, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    controller, fresh = (
        _fitted(Dataset.read(design.log(rng), **design.roles), seed),
        design.log(rng),
    )
    found = controller.evaluate(fresh, progress=False)
    truth = design.gain(fresh, _first_advice(controller, fresh).astype(float))
    return vars(found.gains["dr"]) | {"truth": truth, "verdict": found.verdict}


def _tabulate_trials(study: Study, found: dict[str, Any]) -> None:
    rows = []
    for name, runs in found["splits"].items():
        means = {method: np.mean([run[method] for run in runs]) for method in _METHODS}
        digits = max(2 - int(np.floor(np.log10(abs(means["arm"])))), 0)
        rows.append(
            [
                name,
                *(spread((run[method] for run in runs), digits) for method in _METHODS),
                f"{100 * means['ours'] / max(means['arm'], means['learner']):.0f}",
                f"{min(run['ours'] for run in runs):.{digits}f}",
                _count(runs, "claimed", True),
            ]
        )
    header = ["Trial", *_METHODS.values(), "Ours, % of the better", "Our worst", "Effect found"]
    study.table("Held-out gain over the trial's own mixture", header, rows)
    shuffles = found["shuffles"]
    counts = [_count(shuffles, "claimed", True), _count(shuffles, "verdict", "better")]
    study.table("Arms shuffled", ["An effect is claimed", 'The verdict is "better"'], [counts])
    small = spread((100 * share for share in found["star"]), 0)
    study.table("STAR", ["Entrants who are advised a small class, %"], [[small]])
    rows = [[run["claimed"], run["verdict"], run["gain"]] for run in found["stroke"]]
    study.table("IST, by split", ["An effect is claimed", "Verdict", "Gain"], rows)


def _tabulate_designs(study: Study, designs: dict[str, Runs]) -> None:
    rows = [
        [
            name,
            spread((run["truth"] for run in runs), 3),
            spread([min(run["truth"] for run in runs) + 0.0], 3),
            f"{sum(run['low'] <= run['truth'] <= run['high'] for run in runs)} of {len(runs)}",
            _count(runs, "verdict", "better"),
        ]
        for name, runs in designs.items()
    ]
    header = ["Design", "True gain", "The worst", "Intervals that cover it", '"Better"']
    study.table("Misleading designs", header, rows)


def _count(runs: Runs, key: str, value: object) -> str:
    return f"{sum(run[key] == value for run in runs)} of {len(runs)}"

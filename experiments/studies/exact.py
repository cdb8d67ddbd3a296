"""Two logs without noise: Taxi, whose states are labels, and NeoRL-2's published DMSD log."""

from pathlib import Path

from abc_control.experiments import comparison, dmsd, taxi
from abc_control.experiments.real_data import require_data
from abc_control.experiments.study import Study, spread
from abc_control.experiments.trial import OURS, Trial
from abc_control.method.acting import actor_of

_N_EPISODES, _TEST_SEED = 100, 2**40


def run(out: Path, quick: bool) -> None:
    path = Path() if quick else require_data("neorl2/DMSD-train.npz")
    study, task = Study("exact", out, quick), taxi.taxi_task(600, 2) if quick else taxi.taxi_task()
    runs = []
    for trial in comparison.trials_of(study, task):
        found = {name: comparison.measured(trial, task, name) for name in (comparison.LOG, OURS)}
        found["Q table"] = trial.cell(
            "table", lambda t: task.evaluate(taxi.q_table(t.data), t.data.schema), trial
        )
        returns = {name: cell["return"] for name, cell in found.items()}
        runs.append(returns | trial.cell("untried", lambda t: taxi.untried_support(t.model), trial))
    titles = {
        "untried": "Untried actions in logged states",
        "supported": "Those that are supported",
    }
    rows = ([titles.get(key, key), spread(run[key] for run in runs)] for key in runs[0])
    study.table("Taxi", ["", "Return, or count"], rows)

    def scored(trial: Trial) -> float:
        return dmsd.score(actor_of(trial.model), _N_EPISODES, _TEST_SEED)

    trials = [Trial(study, "dmsd", seed, lambda _: dmsd.read_log(path)) for seed in study.seeds]
    scores = [] if quick else [trial.cell(OURS, scored, trial) for trial in trials]
    if scores:
        study.table("DMSD", ["", "Score"], [[OURS, spread(scores)]])
    study.finish({"taxi": runs, "dmsd": scores})

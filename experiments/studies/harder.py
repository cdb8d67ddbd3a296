"""The lander, a point maze, Hopper, and the pendulum among 50 irrelevant features."""

from pathlib import Path

from abc_control.experiments import comparison, gymnasium_tasks, trial
from abc_control.experiments.catalogue import cluttered_task
from abc_control.experiments.study import Study, spread

_CONTROL = trial.OURS, trial.IDENTITY, trial.LINEAR, trial.MLP
# Raw windows of the cluttered pendulum have over 200 dimensions, where no tree prunes a search.
_CLUTTERED = trial.OURS, trial.MLP


def run(out: Path, quick: bool) -> None:
    study = Study("harder", out, quick)
    small = (600, 1) if quick else ()
    n_steps, n_starts = small or (100_000, 30)
    tasks = {
        "Lunar lander": gymnasium_tasks.lander_task(*small),
        "Point maze": gymnasium_tasks.point_maze_task(*small),
        "Hopper": gymnasium_tasks.hopper_task(*small),
    }
    cluttered = {
        "Independent noise": cluttered_task(n_steps, 0.0, n_starts),
        "Slow drift": cluttered_task(n_steps, 0.95, n_starts),
    }
    methods = _CONTROL if study.full else _CLUTTERED
    tuned = {"Hopper": [trial.CAUTIOUS]} if study.full else {}
    control = {
        title: comparison.compare(study, task, [*methods, *tuned.get(title, [])])
        for title, task in tasks.items()
    }
    wide = {
        title: comparison.compare(study, task, _CLUTTERED)
        for title, task in cluttered.items()
        if quick or study.full
    }

    title = "Return, from logs generated here (not the published D4RL files)"
    comparison.tabulate(study, title, control, more=[comparison.fit_row(control)])
    gaps = {title: comparison.gap_closed(results) for title, results in wide.items()}
    more = [["Gap closed by ours, %", *map(spread, gaps.values())], comparison.fit_row(wide)]
    if wide:
        comparison.tabulate(study, "The pendulum with 50 irrelevant features", wide, more=more)
    comparison.report_deep(study, control | wide)
    comparison.draw_returns(study, control | wide)
    study.finish({"tasks": control | wide, "gap_closed": gaps})

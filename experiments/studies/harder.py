"""The lunar lander, a point maze and Hopper."""

from pathlib import Path

from abc_control.experiments import comparison, gymnasium_tasks, trial
from abc_control.experiments.study import Study


def run(out: Path, quick: bool) -> None:
    study = Study("harder", out, quick)
    small = (600, 1) if quick else ()
    tasks = {
        "Lunar lander": gymnasium_tasks.lander_task(*small),
        "Point maze": gymnasium_tasks.point_maze_task(*small),
        "Hopper": gymnasium_tasks.hopper_task(*small),
    }
    methods = [trial.OURS, trial.MLP, *([trial.IDENTITY, trial.LINEAR] if study.full else [])]
    found = {title: comparison.compare(study, task, methods) for title, task in tasks.items()}
    title = "Return, from logs generated here (not the published D4RL files)"
    comparison.tabulate(study, title, found, more=[comparison.fit_row(found)])
    study.finish({"tasks": found})

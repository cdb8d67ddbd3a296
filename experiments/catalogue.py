"""The tasks that several studies share."""

from functools import partial

from abc_control.experiments import maze, pendulum
from abc_control.experiments.tasks import Task

UPRIGHT = {"x_init": 0.0, "y_init": 0.0}


def pendulum_task(n_steps: int, n_episodes: int = 100) -> Task:
    generate, starts = partial(pendulum.generate_log, n_steps), {"upright": UPRIGHT}
    return Task(f"pendulum-{n_steps}", pendulum.make, generate, pendulum.expert, n_episodes, starts)


def maze_task(n_steps: int = 20_000, n_episodes: int = 100) -> Task:
    return Task("maze", maze.make, partial(maze.generate_log, n_steps), None, n_episodes)


def hazard_task(n_steps: int = 20_000, n_episodes: int = 100) -> Task:
    make, generate = partial(maze.make, hazard=True), partial(maze.generate_hazard_log, n_steps)
    return Task("hazard", make, generate, None, n_episodes)

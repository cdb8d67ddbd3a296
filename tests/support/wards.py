"""A small ward model of each belief, fitted once for all the tests that read it."""

from dataclasses import replace
from functools import cache

from abc_control import Controller, Dataset
from abc_control.experiments.ward import generate_log
from toy_logs import QUICK

COLUMNS = {
    "episode": "stay",
    "time": "hour",
    "action": "oxygen",
    "reward": "reward",
    "terminal": "done",
}


@cache
def frame():
    """The log. Its column ``site`` is not a feature."""
    log = generate_log(60)
    return log.assign(site=["north" if stay % 4 else "south" for stay in log.stay])


@cache
def _fitted(belief):
    data = Dataset.read(frame(), **COLUMNS, ignore=["site"])
    pooled = {"pool_radius": 0.2, "evidence_penalty": 0} if belief == "dynamics" else {}
    return Controller.fit(data, replace(QUICK, history=2, belief=belief, **pooled))


def controller(belief="response"):
    return _fitted(belief)


def decision(stay=2, step=6, belief="response", **options):
    return controller(belief).decide(frame().query(f"stay == {stay}"), step=step, **options)


def files(folder, belief="response"):
    """Write the model and its log, and return their paths."""
    controller(belief).save(folder / "ward.abc")
    frame().to_csv(folder / "ward.csv", index=False)
    return folder / "ward.abc", folder / "ward.csv"

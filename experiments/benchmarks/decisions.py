"""Whole decisions: of many candidates beside the peers, with the defaults, and in a batch."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from abc_control.common.errors import require
from abc_control.controller import Controller
from abc_control.decision import Decision
from abc_control.experiments import pendulum, ward
from abc_control.experiments.benchmarks.measuring import check, in_turns, peak_bytes, timed
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats
from abc_control.solvers.hull import decompose_over
from abc_control.storage.model_file import load_model

N_CANDIDATES = 100
_PAPER_NEIGHBORS = 100
_FRESH_SEED = 1000  # of the log that histories are drawn from; no corpus holds it
_N_ROUNDS = 7
_WARD_HOURS = 6

History = tuple[Floats, Floats]


def beside_peers(path: Path, n_histories: int) -> dict[str, Any]:
    """Seconds for each decision. The peers are handed the candidates' beliefs for nothing."""
    faiss, model, histories = require("faiss", "bench"), _loaded(path), _histories(n_histories)
    points, k = model.search.cases.beliefs, model.search.config.n_neighbors
    decisions = _decide(model, histories)
    queries = list(map(_beliefs, decisions))
    tree, flat = cKDTree(points), faiss.IndexFlatL2(points.shape[1])
    flat.add(points.astype(np.float32))
    for decision, beliefs in zip(decisions, queries, strict=True):
        distances, found = tree.query(beliefs, k)
        ours, theirs = decision._batch.weighed.hull, decompose_over(beliefs, points, found)
        check(np.allclose(ours.spreads, theirs.spreads), "cKDTree's neighbours give other hulls")
        squared = flat.search(beliefs.astype(np.float32), k)[0]
        check(np.allclose(squared, distances**2, atol=1e-4), "FAISS found other neighbours")

    rounded = [beliefs.astype(np.float32) for beliefs in queries]
    works: dict[str, Any] = {
        "ours": partial(_decide, model, histories),
        "cKDTree": lambda: [tree.query(beliefs, k) for beliefs in queries],
    }
    seconds = in_turns(works, _N_ROUNDS)
    seconds["FAISS"] = timed(lambda: [flat.search(beliefs, k) for beliefs in rounded])[0]
    seconds = {name: total / n_histories for name, total in seconds.items()}
    seconds["paper"] = _time_the_paper(points, queries[: 1 + n_histories // 50])
    count = np.mean(list(map(len, queries)))
    return {"seconds": seconds, "n_candidates": count, "peak_bytes": peak_bytes()}


def _time_the_paper(points: Floats, queries: list[Floats]) -> float:
    from abc_control.experiments.benchmarks import peers  # it imports torch

    def decide(beliefs: Floats) -> tuple[Any, Floats]:
        distances = (squares - 2 * (points @ belief) for belief in beliefs)
        found = np.array([row.argsort()[:_PAPER_NEIGHBORS] for row in distances])
        return found, peers.by_adam(beliefs, points[found])

    squares, times = np.sum(points**2, axis=1), []
    peers.by_adam(points[:1], points[None, :2], n_steps=2)
    for beliefs in queries:
        seconds, (found, weights) = timed(partial(decide, beliefs))
        exact = decompose_over(beliefs, points, found).residuals
        closer = peers.residuals_of(weights, beliefs, points[found]) < exact - 1e-8
        check(not closer.any(), "the paper's procedure found a closer point")
        times.append(seconds)
    return float(np.median(times))


def with_defaults(small: Path, large: Path, demo: Path, n_histories: int) -> dict[str, Any]:
    """Seconds for each action: of two pendulum models, of the demo's, and of a torch policy."""
    from abc_control.experiments.benchmarks import peers  # it imports torch

    histories, stays = _histories(n_histories), ward.generate_log(n_histories, _FRESH_SEED)
    controllers = {"small": small, "large": large, "ward": demo}
    names = [feature.name for feature in load_model(demo).search.data.schema.features]
    hours = (rows.head(_WARD_HOURS) for _, rows in stays.groupby("stay"))
    patients = [(rows[names].to_numpy().tolist(), rows["oxygen"].tolist()[:-1]) for rows in hours]

    def act(controller: Controller, histories: list[Any]) -> list[Any]:
        return [controller.decide(*history).action for history in histories]

    works: dict[str, Any] = {
        name: partial(act, Controller.load(path), patients if path is demo else histories)
        for name, path in controllers.items()
    }
    policy = peers.deep_policy(histories[0][0].shape[1], 1)
    works["torch"] = lambda: [policy(seen[-1]) for seen, _ in histories]
    seconds = in_turns(works, _N_ROUNDS)
    return {"seconds": {name: total / n_histories for name, total in seconds.items()}}


def in_a_batch(path: Path, n_rows: int) -> dict[str, Any]:
    """Seconds for ``decide_all`` at the default number of candidates, and what it chose."""
    controller, log = Controller.load(path), pendulum.generate_in_step(n_rows, _FRESH_SEED)
    work = partial(controller.decide_all, log, every_step=True)
    controller.decide_all(log)  # load, compile and index
    runs = [timed(work) for _ in range(3)]
    return {
        "seconds": np.median([seconds for seconds, _ in runs]),
        "actions": np.vstack(runs[0][1]["action"]),
        "peak_bytes": peak_bytes(),
    }


def _loaded(path: Path) -> Model:
    model = load_model(path)
    config = replace(model.search.config, n_candidates=N_CANDIDATES)
    return replace(model, search=replace(model.search, config=config))


def _histories(n: int) -> list[History]:
    """One from each of ``n`` fresh episodes, up to a random step."""
    log = pendulum.generate_in_step(n * pendulum.EPISODE_STEPS, _FRESH_SEED)
    starts = log.starts[:-1]
    ends = starts + np.random.default_rng(0).integers(pendulum.EPISODE_STEPS, size=n)
    pairs = zip(starts, ends, strict=True)
    return [(log.observations[start : end + 1], log.actions[start:end]) for start, end in pairs]


def _decide(model: Model, histories: list[History]) -> list[Decision]:
    """Through the public interface, down to the rows behind each supporting case."""
    decisions = [Controller(model).decide(*history) for history in histories]
    check(all(case.rows for one in decisions for case in one.cases), "a case has no rows")
    return decisions


def _beliefs(decision: Decision) -> Floats:
    batch = decision._batch
    options = batch.weighed.owners, batch.weighed.actions
    return batch.model.search.encoder.beliefs_with(batch.windows, *options)

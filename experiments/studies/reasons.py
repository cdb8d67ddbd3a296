"""Proved explanations: agreement with references, and speed.

Times are CPU times, on one thread.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from abc_control.common.errors import MissingExtraError
from abc_control.experiments.studies import reasons_peers as peers
from abc_control.experiments.studies.reasons_data import HEADS, Benchmark, random_network
from abc_control.experiments.study import Study
from abc_control.reasons import sufficient_features, verify
from abc_control.solvers.verifier import compile_search

_PEER_TIMEOUT = 30
_REPEATS = 5  # one explanation is too short to time well
_WIDE = (16, 0.1), (16, 0.2), (16, 0.4), (32, 0.1), (32, 0.2)  # hidden width, radius
_HARD = 32, 0.2, 100  # and a seed, picked because it shows the limit: nearly all features can move
_SHORT_TIMEOUT = 2


def run(out: Path, quick: bool) -> None:
    data = Benchmark()
    study = Study("reasons", out, quick)
    compile_search()
    results = {"references": _references(study, data), "wide": _wide(study)}
    try:
        results["marabou"] = _speed(study, data)
    except MissingExtraError as error:
        print(f"warning: the comparison with Marabou is left out: {error}", file=sys.stderr)
    study.finish(results)


def _timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def _references(study: Study, data: Benchmark) -> Any:
    def measure(name: str) -> dict[str, Any]:
        network, properties, cases = (
            data.networks[name],
            data.properties(name),
            data.references(name),
        )
        verdicts, seconds = zip(*(_timed(verify, network, p) for p, _ in properties), strict=True)
        sets = [sufficient_features(network, c["input"], c["radius"], c["order"]) for c in cases]
        return {
            "n_properties": len(properties),
            "n_agree": sum(v.verdict == p[1] for v, p in zip(verdicts, properties, strict=True)),
            "n_unknown": sum(v.verdict == "unknown" for v in verdicts),
            "cpu_seconds": seconds,
            "n_sets": len(cases),
            "n_equal_sets": sum(
                found.features == case["features"] and found.minimal
                for found, case in zip(sets, cases, strict=True)
            ),
        }

    cells = {name: study.cell(["references", name], measure, name) for name in HEADS}
    study.table(
        "Agreement with the references",
        ["Network", "Verdicts", "Unknown", "Median ms", "Slowest ms", "Deletion sets"],
        [
            [
                name,
                f"{cell['n_agree']} of {cell['n_properties']}",
                cell["n_unknown"],
                f"{1e3 * np.median(cell['cpu_seconds']):.1f}",
                f"{1e3 * max(cell['cpu_seconds']):.1f}",
                f"{cell['n_equal_sets']} of {cell['n_sets']}",
            ]
            for name, cell in cells.items()
        ],
    )
    return cells


def _wide(study: Study) -> Any:
    def measure(width: int, radius: float, seed: int, with_oracle: bool = True) -> dict[str, Any]:
        network = random_network([50, width, width, 4], seed=0)
        x = np.random.default_rng(seed).normal(size=50)
        timeout = _PEER_TIMEOUT if with_oracle else _SHORT_TIMEOUT
        reason, seconds = _timed(sufficient_features, network, x, radius, timeout=timeout)
        cell = {
            "network": f"50-{width}-{width}-4",
            "radius": radius,
            "size": len(reason.features),
            "n_unknown": reason.n_unknown,
            "cpu_seconds": seconds,
        }
        if with_oracle:
            check = peers.milp_check(network, x, radius, timeout)
            (features, n_unknown), seconds = _timed(peers.deletion, check, x, radius, range(50))
            cell["equal"] = reason.features == features and not n_unknown
            cell["oracle_cpu_seconds"] = seconds
        return cell

    def row(group: list[dict[str, Any]]) -> list[Any]:
        def column(key: str) -> list[Any]:
            return [cell[key] for cell in group if key in cell]

        equal, seconds = column("equal"), column("cpu_seconds")
        return [
            group[0]["network"],
            group[0]["radius"],
            ", ".join(map(str, column("size"))),
            sum(column("n_unknown")),
            f"{np.median(seconds):.3f}",
            f"{max(seconds):.3f}",
            f"{sum(equal)} of {len(equal)}" if equal else "–",
            f"{np.median(column('oracle_cpu_seconds')):.1f}" if equal else "–",
        ]

    settings, seeds = (_WIDE[:1], (1,)) if study.quick else (_WIDE, range(1, 5))
    cells = [
        [study.cell(["wide", *setting, seed], measure, *setting, seed) for seed in seeds]
        for setting in settings
    ]
    if not study.quick:
        cells.append([study.cell(["wide", *_HARD], measure, *_HARD, False)])
    header = ["Network", "Radius", "Sizes", "Unknown", "Median s", "Slowest s"]
    header += ["Equal to the oracle", "Oracle median s"]
    study.table("Deletion on generated networks with 50 inputs", header, map(row, cells))
    return cells


def _speed(study: Study, data: Benchmark) -> Any:
    def measure(name: str, case: dict[str, Any]) -> dict[str, Any]:
        marabou, best = peers.Marabou(data.onnx(name), _PEER_TIMEOUT), None
        query = np.array(case["input"]), case["radius"], case["order"]
        for joint in (True, False):  # Marabou is credited with the quicker way to ask
            limit = np.inf if best is None or best[1] else best[2]
            check = marabou.check(HEADS[name], case["chosen_outputs"], joint=joint, limit=limit)
            attempt = (*peers.deletion(check, *query), marabou.seconds)
            best = min(best or attempt, attempt, key=lambda result: result[1:])
        assert best is not None
        runs = [_timed(sufficient_features, data.networks[name], *query) for _ in range(_REPEATS)]
        return {
            "equal": runs[0][0].features == best[0],
            "n_unknown": runs[0][0].n_unknown + best[1],
            "cpu_seconds": np.median([seconds for _, seconds in runs]),
            "marabou_cpu_seconds": best[2],
        }

    cells = {
        name: [
            study.cell(["marabou", name, i], measure, name, case)
            for i, case in enumerate(data.references(name)[: 2 if study.quick else None])
        ]
        for name in (["cartpole"] if study.quick else HEADS)
    }
    rows, speedups = [], {}
    for name, group in (cells | {"all": [cell for row in cells.values() for cell in row]}).items():
        ours, theirs = np.array([[c["cpu_seconds"], c["marabou_cpu_seconds"]] for c in group]).T
        speedups[name] = np.median(theirs / ours)
        rows.append(
            [
                name,
                f"{sum(cell['equal'] for cell in group)} of {len(group)}",
                sum(cell["n_unknown"] for cell in group),
                f"{1e3 * np.median(ours):.2f}",
                f"{1e3 * np.median(theirs):,.0f}",
                f"{speedups[name]:,.0f}",
                f"{min(theirs / ours):,.0f}",
            ]
        )
    header = ["Network", "Equal", "Unknown", "Median ms", "Marabou median ms"]
    study.table("Deletion against Marabou", [*header, "Median ratio", "Least ratio"], rows)
    return {"cases": cells, "median_speedup": speedups}

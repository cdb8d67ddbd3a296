"""Steps made from random events equal a plain loop's, and never depend on what came later."""

import math

import numpy as np
import pandas as pd
import pytest

from abc_control import prepare

STEP = 10
OBSERVED = {
    "x": {"table": "labs", "max_age": 25},
    "x_mean": {"table": "labs", "item": "x", "take": "mean", "window": 20, "since": False},
    "y_sum": {"table": "labs", "item": "y", "take": "sum", "overlap": "add"},
    "y": {"table": "labs", "frozen": 12, "since": False},
    "had": {"table": "labs", "item": "bolus", "since": False},
    "running": {"table": "pumps", "item": "rate", "overlap": "add"},
    "infused": {"table": "pumps", "item": "rate", "overlap": "add", "take": "sum", "window": 30},
    "latest": {"table": "pumps", "item": "rate", "overlap": "replace"},
}
ACTIONS = {
    "bolus": {"table": "labs", "empty": "none given", "overlap": "add"},
    "rate": {"table": "pumps", "overlap": "add"},
}


def recipe_for(seed):
    stays = {"episode": "id"} | [{}, {"begins": "in"}, {"ends": "out"}][seed % 3]
    return {
        "step": STEP,
        "max_gap": [math.inf, 20][seed // 3 % 2],
        "ties": ["action first", "observation first"][seed // 6 % 2],
        "missing": [],
        "tables": {
            "labs": {"episode": "id", "time": "t", "known": "k", "item": "what", "value": "v"},
            "pumps": {"episode": "id", "start": "start", "stop": "stop"},
            "stays": stays | ({"ends": "out"} if seed % 2 else {}),
        },
        "observations": OBSERVED,
        "actions": ACTIONS,
    }


def tables_for(rng, n=70):
    """Coarse times, so that many tie with each other and with the steps."""
    t, what = 5 * rng.integers(-3, 30, n), rng.choice(["x", "x", "y", "y", "bolus"], n)
    k = t + (what != "bolus") * rng.choice([0, 0, 5, 30], n)
    labs = {"id": rng.integers(0, 4, n), "t": t, "k": k, "what": what, "v": rng.integers(1, 4, n)}
    start = 5 * rng.permutation(30)[:10]
    stop = np.where(rng.random(10) < 0.2, np.nan, start + 5 * rng.integers(1, 9, 10))
    pumps = {"id": rng.integers(0, 4, 10), "start": start, "stop": stop}
    pumps["rate"] = rng.integers(1, 9, 10) / 10
    stays = {"id": range(4), "in": [0, 5, 13, 40], "out": [100, 127, np.nan, 165]}
    return {"labs": pd.DataFrame(labs), "pumps": pd.DataFrame(pumps), "stays": pd.DataFrame(stays)}


def by_loop(recipe, tables):
    rows, keys = [], recipe["tables"]["stays"]
    for name, begins, ends in tables["stays"].itertuples(index=False):
        ends = ends if "ends" in keys and ends == ends else math.inf
        labs = [e for e in tables["labs"].itertuples() if e.id == name and e.t <= ends]
        pumps = [p for p in tables["pumps"].fillna(math.inf).itertuples() if p.id == name]
        pumps = [p for p in pumps if p.start <= ends]

        def shows(e, now):
            first = recipe["ties"] == "observation first" and e.what != "bolus"
            return e.k < now or (first and e.k == now)

        def news(now, labs=labs, pumps=pumps):
            changes = [t for p in pumps for t in (p.start, p.stop) if t < now]
            return sum(shows(e, now) for e in labs) + len(changes)

        times = range(begins if "begins" in keys else -50, 400, STEP)
        fresh = [t for t in times if news(t) > news(t - STEP) or ("begins" in keys and t == begins)]
        last = fresh[-1] if ends == math.inf else min(t for t in times if t >= ends)
        for now in times:
            if now <= last and any(0 <= now - t < recipe["max_gap"] for t in fresh):
                seen = [e for e in labs if shows(e, now)]
                new = [e for e in seen if not shows(e, now - STEP)]
                recent = [e for e in seen if not shows(e, now - 2 * STEP)]
                row = observed(seen, new, recent, pumps, now, min(now, ends))
                if now < last:
                    until = min(now + STEP, ends)
                    row["bolus"] = sum(
                        e.v for e in labs if e.what == "bolus" and now <= e.t < until
                    )
                    row["rate"] = infused(pumps, now, until) / (until - now)
                rows.append({"episode": str(name), "step_start": now} | row)
    return pd.DataFrame(rows)


def observed(seen, new, recent, pumps, now, until):
    def instants(what):
        found = {}
        for e in seen:
            if e.what == what:
                found.setdefault((e.t, e.k), set()).add(e.v)
        return {key: sum(values) / len(values) for key, values in found.items()}

    row, x, y, had = {}, instants("x"), instants("y"), instants("bolus")
    if x:
        row["x_since"] = now - max(x)[0]
        row["x"] = x[max(x)] if row["x_since"] <= 25 else np.nan
    if values := [v for _, _, v in {(e.t, e.k, e.v) for e in recent if e.what == "x"}]:
        row["x_mean"] = np.mean(values)
    row["y_sum"] = sum(e.v for e in new if e.what == "y")
    value = began = None
    for key in sorted(y, key=lambda key: key[::-1]):
        value, began = y[key], began if y[key] == value else key[0]
        if key == max(y):
            row["y"] = value if key[0] - began < 12 else np.nan
    row["had"] = had[max(had)] if had else np.nan
    row["running"] = sum(p.rate for p in pumps if p.start < until <= p.stop)
    row["infused"] = infused(pumps, now - 30, until)
    newest = max((p for p in pumps if p.start < until), key=lambda p: p.start, default=None)
    row["latest"] = newest.rate if newest and until <= newest.stop else 0
    return row


def infused(pumps, since, until):
    return sum(p.rate for p in pumps for t in range(since, int(until)) if p.start <= t < p.stop)


def plain(log):
    return log.astype({"episode": str}).drop(columns="terminal", errors="ignore")


@pytest.mark.parametrize("seed", range(12))
def test_steps_equal_those_of_a_plain_loop(seed):
    recipe, tables = recipe_for(seed), tables_for(np.random.default_rng(seed))
    found = plain(prepare(recipe, tables).log)
    expected = by_loop(recipe, tables)[found.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize("seed", range(12))
def test_nothing_later_changes_a_step_or_its_observations(seed):
    """Everything not yet known at some time is replaced: events, results, stops and ends."""
    rng = np.random.default_rng(100 + seed)
    recipe, tables, other = recipe_for(seed), tables_for(rng), tables_for(rng)
    cut = int(rng.choice([50, 65, 80]))
    labs, pumps, stays = (tables[name].copy() for name in ("labs", "pumps", "stays"))
    lead = (recipe["ties"] == "observation first") & (labs.what != "bolus")
    later = other["labs"].assign(k=lambda t: np.maximum(t.k, cut + 1))
    later = later[(later.what != "bolus") | (later.t >= cut)]
    labs = pd.concat([labs[labs.k < cut + lead], later]).sample(frac=1, random_state=seed)
    pumps.loc[~(pumps.stop < cut), "stop"] = cut + rng.integers(0, 40)
    pumps = pd.concat([pumps[pumps.start < cut], other["pumps"].query(f"start >= {cut}")])
    stays["out"] = cut + rng.integers(1, 50, 4)
    tail = pd.DataFrame({"id": range(4), "t": 200, "k": 200, "what": "x", "v": 1})

    def until_cut(labs, pumps, stays):
        log = plain(
            prepare(recipe, {"labs": pd.concat([labs, tail]), "pumps": pumps, "stays": stays}).log
        )
        return log[log.step_start <= cut].drop(columns=list(ACTIONS)).reset_index(drop=True)

    before = until_cut(**tables)
    assert len(before) > 5
    pd.testing.assert_frame_equal(until_cut(labs, pumps, stays), before, check_exact=True)

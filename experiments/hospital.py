"""Raw events of simulated hospital stays: labs, infusions and admissions.

A drug raises the blood pressure. Doctors set its rate after each measurement, too timidly and with
noise. Low pressure raises the lactate, whose result comes an hour or two after the sample.
"""

from pathlib import Path

import numpy as np
import pandas as pd

__all__ = ["generate", "write"]

_START = np.datetime64("2024-01-01T00:00", "s")
_HOURS = 24


def generate(n_stays: int, seed: int = 0) -> dict[str, pd.DataFrame]:
    """The three tables, by name. A stay has about 75 events."""
    rng, stays = np.random.default_rng(seed), np.arange(n_stays) + 1000
    admitted = _START + rng.integers(0, 365 * 86_400, n_stays)
    lengths, age = rng.integers(_HOURS * 3 // 4, _HOURS + 1, n_stays), rng.integers(20, 90, n_stays)
    untreated, rate = rng.normal(62, 9, n_stays), np.zeros(n_stays)
    harm, lactate, labs, infusions = np.zeros(n_stays), np.ones(n_stays), [], []
    for hour in range(_HOURS):
        now, here = admitted + 3600 * hour, hour < lengths
        pressure = untreated + 40 * rate + rng.normal(0, 2, n_stays)
        lactate += 0.3 * (1 + np.maximum(65 - pressure, 0) / 4 - lactate)
        harm += here * np.abs(pressure - 72) / lengths
        for test, value, share, delay in (
            ("MAP", pressure, 1.0, 0),
            ("Heart rate", 150 - pressure + rng.normal(0, 5, n_stays), 1.0, 0),
            ("Lactate", lactate + rng.normal(0, 0.1, n_stays), 0.6, 3600),
        ):
            sampled = now - rng.integers(60, 1200, n_stays)
            reported = sampled + rng.integers(delay, 2 * delay + 1, n_stays)
            columns = {"sampled": sampled, "reported": reported, "test": test}
            table = pd.DataFrame({"stay": stays, **columns, "result": value.round(1)})
            labs.append(table[here & (rng.random(n_stays) < share)])
        wanted = rate + (66 - pressure) / 100 + rng.normal(0, 0.1, n_stays)
        rate = wanted.clip(0, 0.5).round(1)
        columns = {"start": now, "stop": now + 3600, "drug": "Noradrenaline", "rate": rate}
        infusions.append(pd.DataFrame({"stay": stays, **columns})[here & (rate > 0)])
        untreated += rng.normal(0.2, 1.5, n_stays)
    survived = rng.random(n_stays) < 1 / (1 + np.exp((harm - 10) / 2 + (age - 55) / 30))
    columns = {"admitted": admitted, "discharged": admitted + 3600 * lengths, "age": age}
    return {
        "labs": pd.concat(labs).sort_values("reported", kind="stable", ignore_index=True),
        "infusions": pd.concat(infusions).sort_values("start", kind="stable", ignore_index=True),
        "admissions": pd.DataFrame({"stay": stays, **columns, "survived": survived.astype(int)}),
    }


def write(folder: str | Path, n_stays: int = 200, seed: int = 0) -> int:
    """Write the tables as CSV files into a new folder, and count their rows."""
    tables = generate(n_stays, seed)
    Path(folder).mkdir()
    for name, table in tables.items():
        table.to_csv(Path(folder, f"{name}.csv"), index=False)
    return sum(map(len, tables.values()))

"""How four public trials are read, and how a rule is scored on half of one."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abc_control.corpus.dataset import Dataset
from abc_control.experiments.real_data import require_data
from abc_control.solvers.arrays import Floats

_MOST_ROWS = 64_000
_CUSTOMER = "recency history mens womens zip_code newbie channel"
_PATIENT = (
    "age wtkg hemo homo drugs karnof oprior z30 preanti race gender str2 strat symptom cd40 cd80"
)
_STROKE = "RDELAY RCONSC SEX AGE RSLEEP RATRIAL RCT RVISINF RSBP RDEF1 RDEF2 RDEF3 STYPE"


class RealTrial(NamedTuple):
    """A file of separate decisions. Its features were all recorded before the randomisation."""

    file: str
    action: str
    reward: str
    features: str

    def frame(self) -> pd.DataFrame:
        return table(self.file).dropna(subset=self.reward)

    def halves(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        rows = self.frame().sample(frac=1, random_state=seed)[:_MOST_ROWS]
        return rows[: len(rows) // 2], rows[len(rows) // 2 :]

    def read(self, rows: pd.DataFrame) -> Dataset:
        roles: dict[str, Any] = {"action": self.action, "reward": self.reward}
        return Dataset.read(rows, **roles, features=self.features.split(), independent=True)


TRIALS = {
    "voting": RealTrial("voting", "messages", "primary2006", "sex yearofbirth primary2004 hhsize"),
    "visits": RealTrial("hillstrom", "segment", "visit", _CUSTOMER),
    "spending": RealTrial("hillstrom", "segment", "spend", _CUSTOMER),
    "cd4": RealTrial("actg175", "arms", "cd420", _PATIENT),
}
STROKE = RealTrial("ist", "RXASP", "independent6m", _STROKE)


def table(file: str) -> pd.DataFrame:
    return pd.read_csv(require_data(f"trials/{file}.csv.gz"))


def held_out_gain(test: Dataset, advice: Floats) -> float:
    """Over the trial's own mixture, by inverse probability weights and no model."""
    assert test.rewards is not None
    taken = test.actions[:, 0].astype(int)
    shares = np.bincount(taken) / len(taken)
    return float(np.mean((advice == taken) / shares[taken] * (test.rewards - test.rewards.mean())))


def best_arm(training: Dataset) -> int:
    taken = training.actions[:, 0].astype(int)
    return int(np.argmax(np.bincount(taken, training.rewards) / np.bincount(taken)))

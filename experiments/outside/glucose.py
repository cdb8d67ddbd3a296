"""Glucose and insulin in simglucose's virtual patients, many at a time.

The equations are those of Dalla Man, Rizza and Cobelli (IEEE Transactions on Biomedical Engineering
2007), as simglucose 0.2.11 (Jinyu Xie) has them. The parameters are read from that package. Its own
solver takes one patient at a time, and over a minute for a log.
"""

from importlib.metadata import PackageNotFoundError, distribution
from types import SimpleNamespace

import numpy as np
import pandas as pd

from abc_control.common.errors import MissingExtraError
from abc_control.solvers.arrays import Floats

_EATING = 5.0  # grams a minute


def parameters(table: str) -> pd.DataFrame:
    """One of the package's tables. Importing the package would need an outdated Gym."""
    try:
        path = distribution("simglucose").locate_file(f"simglucose/params/{table}.csv")
    except PackageNotFoundError:
        raise MissingExtraError(
            "this needs the tables of the simglucose package. Run: "
            "pip install --no-deps simglucose==0.2.11"
        ) from None
    return pd.read_csv(str(path), index_col="Name")


class Bodies:
    """The patients with these names, at rest."""

    def __init__(self, names: list[str]) -> None:
        table = parameters("vpatient_params").loc[names]
        self.p = SimpleNamespace(**{name: table[name].to_numpy(float) for name in table})
        self.state = table.filter(like="x0_").to_numpy(float).T
        self._plate, self._meal, self._bite = np.zeros((3, len(names)))

    @property
    def glucose(self) -> Floats:
        """(n,) under the skin, in mg/dL."""
        return self.state[12] / self.p.Vg

    @property
    def basal(self) -> Floats:
        """(n,) the units a minute that keep a fasting patient steady."""
        return self.p.u2ss * self.p.BW / 6000

    def live(self, minutes: int, carbs: Floats, insulin: Floats) -> None:
        """Serve so many grams, and infuse so many units a minute. Runge-Kutta steps a minute."""
        self._plate = self._plate + carbs
        for _ in range(minutes):
            bite = np.minimum(self._plate, _EATING)
            begins = (bite > 0) & (self._bite == 0)
            self._meal = np.where(begins, self.state[:2].sum(axis=0), self._meal) + 1000 * bite
            self._plate, self._bite = self._plate - bite, bite
            first = self._slopes(self.state, insulin)
            second = self._slopes(self.state + first / 2, insulin)
            third = self._slopes(self.state + second / 2, insulin)
            fourth = self._slopes(self.state + third, insulin)
            self.state = self.state + (first + 2 * (second + third) + fourth) / 6

    def _slopes(self, state: Floats, insulin: Floats) -> Floats:
        p = self.p
        solid, liquid, gut, plasma, tissue, hormone, uptake, early, late, liver = state[:10]
        injected, dissolved, skin = state[10:]
        fullness = (solid + liquid) / np.maximum(self._meal, 1e-9)
        slowing = np.tanh(2.5 * (fullness - p.b) / (1 - p.b)) - np.tanh(2.5 * (fullness / p.d - 1))
        emptying = liquid * (p.kmax + (p.kmax - p.kmin) * slowing / 2)
        made = np.maximum(p.kp1 - p.kp2 * plasma - p.kp3 * late, 0) + p.f * p.kabs * gut / p.BW
        lost = p.Fsnc + p.ke1 * np.maximum(plasma - p.ke2, 0)
        exchange, level = p.k1 * plasma - p.k2 * tissue, hormone / p.Vi
        absorbed = p.ka1 * injected + p.ka2 * dissolved
        return np.array(
            [
                1000 * self._bite - p.kmax * solid,
                p.kmax * solid - emptying,
                emptying - p.kabs * gut,
                (made - lost - exchange) * (plasma >= 0),
                (exchange - (p.Vm0 + p.Vmx * uptake) * tissue / (p.Km0 + tissue)) * (tissue >= 0),
                absorbed + p.m1 * liver - (p.m2 + p.m4) * hormone,
                p.p2u * (level - p.Ib - uptake),
                p.ki * (level - early),
                p.ki * (early - late),
                p.m2 * hormone - (p.m1 + p.m30) * liver,
                6000 * insulin / p.BW - (p.ka1 + p.kd) * injected,
                p.kd * injected - p.ka2 * dissolved,
                p.ksc * (plasma - skin) * (skin >= 0),
            ]
        )

"""The sepsis simulator of Oberst and Sontag (ICML 2019), from a table of its moves."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from abc_control.experiments.noisy.simulation import Simulation
from abc_control.experiments.real_data import require_data
from abc_control.solvers.arrays import Bools, Floats, Ints

DATA = "sepsis_mdp/mdp.npz"
_LEVELS = 2, 3, 3, 2, 5, 2, 2, 2  # diabetes, pulse, pressure, oxygen, glucose, three treatments
_ANTIBIOTICS, _VENTILATION, _VASOPRESSORS = 4, 2, 1  # an action is a sum of these
_N_ACTIONS = 8
_DISCOUNT, _SWEEPS = 0.99, 300


class _Table(NamedTuple):
    """By state, but for ``moves``, which has a row for each state and action."""

    moves: csr_array
    start: Floats
    rewards: Floats
    ends: Bools
    best: Ints


@cache
def _table() -> _Table:
    with np.load(require_data(DATA)) as file:
        start, rewards, ends = file["start"], file["reward"].astype(float), file["ends"]
        shape = len(start) * _N_ACTIONS, len(start)
        moves = csr_array((file["chance"], (file["pair"], file["next"])), shape)
    values = np.zeros((len(start), _N_ACTIONS))
    for _ in range(_SWEEPS):
        values = (moves @ (rewards + _DISCOUNT * values.max(axis=1) * ~ends)).reshape(values.shape)
    return _Table(moves, start, rewards, ends, values.argmax(axis=1))


class Vitals(Simulation):
    """Every feature is a code. Discharge earns 1 and death −1, and the reference is the optimum.

    Clinicians follow a rule, but for 5% to 30% of their actions, which are random.
    """

    horizon, n_logged, n_tested = 20, 2000, 1500

    def start(self) -> None:
        self.state = self.rng.choice(len(_table().start), self.n, p=_table().start)
        self.whim = self.rng.uniform(0.05, 0.3, self.n)

    def observe(self) -> Floats:
        return np.column_stack(np.unravel_index(self.state, _LEVELS)).astype(float)

    def respond(self, actions: Floats) -> tuple[Floats, Bools]:
        table = _table()
        totals = table.moves[self.state * _N_ACTIONS + actions.astype(int)].toarray().cumsum(axis=1)
        drawn = np.sum(totals < self.rng.random((self.n, 1)) * totals[:, -1:], axis=1)
        self.state = np.where(self.alive, drawn, self.state)
        return table.rewards[self.state], table.ends[self.state]

    def habit(self) -> Floats:
        pulse, pressure, oxygen = self.observe()[:, 1:4].T
        rule = _ANTIBIOTICS * ((pulse == 2) | (pressure == 2))
        rule += _VENTILATION * (oxygen == 0) + _VASOPRESSORS * (pressure == 0)
        whims = self.rng.integers(_N_ACTIONS, size=self.n)
        return np.where(self.rng.random(self.n) < self.whim, whims, rule).astype(float)

    def reference(self) -> Floats:
        return _table().best[self.state].astype(float)

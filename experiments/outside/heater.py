"""The simulated board of the Temperature Control Lab (TCLab; Kantor and Sandrock)."""

import contextlib
import io
import random
from typing import Any

import numpy as np

from abc_control.common.errors import require
from abc_control.experiments.noisy.simulation import Simulation
from abc_control.solvers.arrays import Floats

_SECONDS = 10
_STEPS_A_SETPOINT, _STEPS_A_LOAD = 67, 45
_TUNED_GAIN, _TUNED_RESET = 20.0, 120.0  # % a kelvin, and seconds


class Heater(Simulation):
    """One heater tracks setpoints, while the other is a load that the log omits.

    The log holds both temperatures and the setpoint, under sluggish PI loops. The reference is a
    tuned one. The reward is minus the error.
    """

    discrete, horizon, n_logged, n_tested = False, 200, 100, 40

    def start(self) -> None:
        self.boards = [_board() for _ in range(self.n)]
        self.setpoints = self.rng.uniform(35, 60, (self.n, 3)).round()
        self.loads = self.rng.uniform(0, 60, (self.n, 5))
        # The log's loop, and then the tuned one.
        self.gains = np.c_[self.rng.uniform(1.5, 4, self.n), np.full(self.n, _TUNED_GAIN)]
        self.resets = np.c_[self.rng.uniform(60, 160, self.n), np.full(self.n, _TUNED_RESET)]
        self.integrals, self.temperatures = np.zeros((self.n, 2)), self._read()

    def observe(self) -> Floats:
        return np.column_stack([self.temperatures, self._setpoint])

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        errors, powers = self._error[:, None], self._powers
        winds_up = ((powers >= 100) & (errors > 0)) | ((powers <= 0) & (errors < 0))
        self.integrals = self.integrals + ~winds_up * self.gains * errors * _SECONDS / self.resets
        loads = self.loads[:, self.step // _STEPS_A_LOAD]
        for board, power, load in zip(self.boards, actions.tolist(), loads.tolist(), strict=True):
            board.Q1(power)
            board.Q2(load)
            board.update(_SECONDS * (self.step + 1))
        self.temperatures = self._read()
        return -np.abs(self._error), False

    def habit(self) -> Floats:
        return (self._powers[:, 0] + self.noise(3)).clip(0, 100).round(1)

    def reference(self) -> Floats:
        return self._powers[:, 1].clip(0, 100)

    @property
    def _setpoint(self) -> Floats:
        return self.setpoints[:, self.step // _STEPS_A_SETPOINT]

    @property
    def _error(self) -> Floats:
        return self._setpoint - self.temperatures[:, 0]

    @property
    def _powers(self) -> Floats:
        return self.gains * self._error[:, None] + self.integrals

    def _read(self) -> Floats:
        random.seed(int(self.rng.integers(2**31)))  # the sensors' noise comes from there
        return np.round([(board.T1, board.T2) for board in self.boards], 2)


def _board() -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # it announces itself
        board = require("tclab", "outside").TCLabModel(synced=False)
    board.tlast, board.maxstep = 0, 1.0
    return board

"""A day of insulin doses, for simglucose's ten adults, with its meals and its sensor's noise."""

import numpy as np
from scipy.stats import truncnorm

from abc_control.experiments.noisy.simulation import Simulation
from abc_control.experiments.outside.glucose import Bodies, parameters
from abc_control.solvers.arrays import Floats

_MINUTES, _FIRST_HOUR = 15, 4
_LOW = 70  # mg/dL
# Its chance; its earliest, usual and latest hour, and their spread; its grams, and their spread.
_MEALS = (
    (0.95, 5, 7, 9, 1, 45, 10),
    (0.3, 9, 9.5, 10, 0.5, 10, 5),
    (0.95, 10, 12, 14, 1, 70, 10),
    (0.3, 14, 15, 16, 0.5, 10, 5),
    (0.95, 16, 18, 20, 1, 80, 10),
    (0.3, 20, 21.5, 23, 0.5, 10, 5),
)


class Insulin(Simulation):
    """A dose every 15 minutes. The reward is minus Kovatchev's risk index, and nobody treats a low.

    The log holds the sensor's reading and its trend, the meal that begins, the insulin on board,
    and the patient's basal dose, carbohydrate ratio and correction factor. Habits differ by the day
    and give too little, and one bolus in ten is forgotten.

    Attributes:
        lows: (n,) the share of the day that each has spent below 70 mg/dL.
    """

    discrete, horizon, n_logged, n_tested = False, 96, 200, 100

    def start(self) -> None:
        names = [f"adult#{number:03}" for number in self.rng.integers(1, 11, self.n)]
        self.bodies, self.sensor = Bodies(names), parameters("sensor_params").loc["GuardianRT"]
        self.ratio, self.correction = parameters("Quest").loc[names, ["CR", "CF"]].to_numpy().T
        self.basal, self.meals = _MINUTES * self.bodies.basal, self._meals()
        self.basal_share = self.rng.uniform(0.7, 1.05, self.n)
        self.bolus_share = self.rng.uniform(0.5, 1.0, self.n)
        self.on_board, self.lows, self.drift = np.zeros(self.n), np.zeros(self.n), self.noise(1)
        self.reading = self.earlier = self._sensed()

    def observe(self) -> Floats:
        present = self.reading, self.reading - self.earlier, self.meals[:, self.step]
        fixed = self.basal.round(3), self.ratio, self.correction.round(1)
        return np.column_stack([*present, self.on_board.round(2), *fixed])

    def respond(self, actions: Floats) -> tuple[Floats, bool]:
        doses = actions.clip(0)
        self.bodies.live(_MINUTES, self.meals[:, self.step], doses / _MINUTES)
        self.on_board = 0.88 * self.on_board + doses - self.basal
        self.drift = self.sensor["PACF"] * (self.drift + self.noise(1))
        self.reading, self.earlier = self._sensed(), self.reading
        glucose = np.maximum(self.bodies.glucose, 10)
        self.lows = self.lows + (glucose < _LOW) / self.horizon
        return -10 * (1.509 * (np.log(glucose) ** 1.084 - 5.381)) ** 2, False

    def habit(self) -> Floats:
        carbs, high = self.meals[:, self.step], (self.reading > 150) * (self.reading - 140)
        basal = self.basal * self.basal_share * np.exp(self.noise(0.1)) * (self.reading > 75)
        bolus = self.bolus_share * np.exp(self.noise(0.2)) * carbs / self.ratio
        remembered = (carbs > 0) & (self.rng.random(self.n) > 0.1)
        return (basal + remembered * (bolus + high / self.correction / 2)).round(2)

    def reference(self) -> Floats:
        """Basal and bolus, with the basal dose suspended ahead of a low."""
        ahead = self.reading + 2 * (self.reading - self.earlier)
        return self.basal * (ahead > 95) + self.meals[:, self.step] / self.ratio

    def _sensed(self) -> Floats:
        """Its error is a Johnson transform of an autoregression."""
        sensor = self.sensor
        bent = np.sinh((self.drift - sensor["gamma"]) / sensor["delta"])
        reading = self.bodies.glucose + sensor["xi"] + sensor["lambda"] * bent
        return reading.clip(sensor["min"], sensor["max"]).round()

    def _meals(self) -> Floats:
        """(n, horizon) grams."""
        meals = np.zeros((self.n, self.horizon))
        for chance, first, usual, last, spread, grams, variation in _MEALS:
            ends = (first - usual) / spread, (last - usual) / spread
            hours = truncnorm.rvs(*ends, usual, spread, size=self.n, random_state=self.rng)
            steps = ((hours - _FIRST_HOUR) * 60 // _MINUTES).astype(int)
            eaten = np.rint(grams + self.noise(variation)).clip(0)
            meals[np.arange(self.n), steps] += eaten * (self.rng.random(self.n) < chance)
        return meals

"""Everything that a fit learns. A model file holds this."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from abc_control.common.progress import Loss
from abc_control.config import Config
from abc_control.corpus.cases import TOLERANCE
from abc_control.corpus.objectives import Objective
from abc_control.corpus.recognition import Recogniser
from abc_control.method.search import Search
from abc_control.method.votes import Votes
from abc_control.solvers.arrays import Bools, Floats, Ints

_COST_PER_NOISE = 50.0
_MOST_PENALTY = 5.0
SURE_EFFECT = 3.0
"""The t statistic from which a log shows that its actions have an effect."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the fit measured on held-out episodes.

    Attributes:
        residuals: Ascending: those of held-out logged steps, against the other episodes' cases.
        pool_radius: The distance within which rows pool.
        noise: The typical error of one row's value as a guide to a similar row's.
        return_scale: The standard deviation of the logged returns.
        n_neighbors: How many nearest cases a hull draws on, if fewer than the configured number.
        cohort_size: About how many rows a cohort of a common action has; None without cohorts.
        effect: The t statistic of the log's evidence that actions have any effect, if it was asked.
        errors: The held-out errors of single rows and of cohorts, if they chose the belief.
    """

    residuals: Floats
    pool_radius: float
    noise: float
    return_scale: float
    n_neighbors: int | None = None
    cohort_size: int | None = None
    effect: float | None = None
    errors: tuple[float, float] | None = None


def epsilon_of(config: Config, residuals: Floats) -> float:
    """The configured epsilon, or the split-conformal quantile of ascending held-out residuals.

    If they are too few for that, it is the largest.
    """
    if config.epsilon is not None:
        return max(config.epsilon, TOLERANCE)
    finite = residuals[np.isfinite(residuals)]  # an action that only held-out episodes took
    rank = math.ceil((len(residuals) + 1) * (1 - config.miss_rate))
    return max(float(finite[min(rank, len(finite)) - 1]) if len(finite) else 0.0, TOLERANCE)


@dataclass(frozen=True, eq=False)
class Model:
    """A corpus that is ready to decide.

    Attributes:
        search: The log, the encoder, the cases and the options.
        calibration: What held-out episodes showed.
        epsilon: The largest supported residual: the user's, or else the calibrated one.
        held_out: (n_rows,) the rows that an evaluation may use. A dynamics encoder was not trained
            on them; the response networks are fitted again without them.
        episode_weights: (n_episodes,) how much each episode's rows count.
        values: (n_rows,) each row's value; None without rewards, and until they are computed.
            With the response belief it is observed less expected, and a case's value is the
            present's expected return plus its rows' mean.
        expected: (n_rows,) with the response belief, the return that was expected of each row.
        folds: (n_rows,) with it, the member of the networks that never saw the row; -1 for all.
        step_weights: (n_rows,) a further factor on each row; None if all are 1.
        losses: Those of its training, with the ``LOSS_FIELDS``.
        check_file: If its arrays lie in a file, raises an InputError once that is overwritten.
    """

    search: Search
    calibration: Calibration
    epsilon: float
    held_out: Bools
    episode_weights: Floats
    values: Floats | None
    expected: Floats | None = None
    folds: Ints | None = None
    step_weights: Floats | None = None
    losses: tuple[Loss, ...] = ()
    check_file: Callable[[], None] | None = None

    def intact(self) -> Self:
        if self.check_file is not None:
            self.check_file()
        return self

    def weights_at(self, rows: Ints) -> Floats:
        """How much these rows count."""
        weights = self.episode_weights[self.search.data.episodes_of(rows)]
        return weights if self.step_weights is None else weights * self.step_weights[rows]

    @property
    def objective(self) -> Objective:
        return self.search.objective

    @property
    def n_neighbors(self) -> int:
        """How many nearest cases a decision's hull draws on."""
        return self.calibration.n_neighbors or self.search.config.n_neighbors

    @cached_property
    def residual_cost(self) -> float:
        """Score lost per unit of residual. The worse that blends predict, the more it is."""
        given, scale = self.search.config.residual_penalty, self.calibration.return_scale
        if (radii := self.search.cases.radii) is not None:
            # A stretch of one radius can miss this much of the networks' advantage.
            scale = self.search.encoder.weights["advantage_scale"][0] * float(np.median(radii))
            return float(scale if given is None else given * scale)
        if given is not None:
            return given * scale
        return min(max(_COST_PER_NOISE * self.calibration.noise, scale), _MOST_PENALTY * scale)

    @property
    def evidence_cost(self) -> float:
        """Score lost by a candidate whose cases have one row each."""
        return self.search.config.evidence_penalty * self.calibration.noise

    @property
    def belief(self) -> str:
        return "dynamics" if self.search.response is None else "response"

    @property
    def defers(self) -> bool:
        """Whether its decisions keep to usual practice, unless the cases favour another action."""
        return self.search.config.usual_practice and self.objective.rewarded

    @property
    def sees_no_effect(self) -> bool:
        return self.calibration.effect is not None and self.calibration.effect < SURE_EFFECT

    @cached_property
    def moments(self) -> tuple[Floats, Floats] | None:
        """The cases' running sums of the values, and of their squares."""
        return None if self.values is None else self.search.cases.running_moments(self.values)

    @property
    def value_sums(self) -> Floats | None:
        return self.moments and self.moments[0]

    @cached_property
    def votes(self) -> Votes:
        search = self.search
        return Votes(search.cases, search.data.actions[:, 0], search.n_candidates)

    def own_rows(self, episodes: Ints, steps: Ints) -> Ints:
        """(n, 2) the rows that a history may not cite, being that logged episode (-1: none)."""
        starts, (first, last) = self.search.data.starts, self._extent
        ranges = np.column_stack([starts[episodes], starts[episodes + 1]])
        # If the corpus is this one episode, leaving it out would leave nothing to cite.
        alone = (ranges[:, 0] <= first) & (last < ranges[:, 1])
        ranges[alone] = (ranges[:, 0] + steps)[alone, None] + [0, 1]
        return np.where(episodes[:, None] < 0, 0, ranges)

    @cached_property
    def _extent(self) -> tuple[int, int]:
        return self.search.cases.members.min(), self.search.cases.members.max()

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.search.data)

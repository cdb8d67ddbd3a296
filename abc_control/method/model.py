"""Everything that a fit learns, and the interface of the beliefs. A model file holds this."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from abc_control.common.constants import BEARS, SURE, SURE_IF_RANDOMISED
from abc_control.common.mapped import check_source
from abc_control.common.progress import Loss, Progress
from abc_control.config import USUAL, Config
from abc_control.corpus.cases import TOLERANCE, Appraisal
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.episode_lookup import Recogniser
from abc_control.corpus.objectives import Objective
from abc_control.corpus.values import possible_returns
from abc_control.encoder.extremes import Extremes
from abc_control.encoder.windows import Readings
from abc_control.method.contest import Contest
from abc_control.method.harms import HarmLimit, amounts_of
from abc_control.method.mean_effects import MeanEffects
from abc_control.method.nearness import Nearness
from abc_control.method.neighbours import Neighbours, sample_of
from abc_control.method.practice import Practice
from abc_control.method.revision import Revision
from abc_control.method.search import Search, Weighed
from abc_control.method.votes import Votes
from abc_control.solvers.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from distributed import Client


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
        predictable: Whether single rows were kept because they predict the system well.
        ventures: The ``ventures_of`` the log.
        trust: The share of a row's value that is its own return; the rest is the networks'.
        shared_error: The part of an advantage's standard error that more rows would not lessen.
        mean_effects: With cohorts, what each action adds on average.
        bearing: The encoder's ``bearing_of``.
        harms: Each one's limit and price.
        followed: The features whose ``courses`` the model has.
    """

    residuals: Floats
    pool_radius: float
    noise: float
    return_scale: float
    n_neighbors: int | None = None
    cohort_size: int | None = None
    effect: float | None = None
    errors: tuple[float, float] | None = None
    predictable: bool = False
    ventures: tuple[int, ...] = ()
    trust: float = 1.0
    shared_error: float = 0.0
    mean_effects: MeanEffects | None = None
    bearing: Floats = field(default_factory=lambda: np.zeros(2))
    harms: tuple[HarmLimit, ...] = ()
    followed: tuple[int, ...] = ()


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
class Model(ABC):
    """A corpus that is ready to decide. Each belief is a subclass, in ``beliefs``.

    Attributes:
        belief: Its name, as ``Config`` has it.
        simulates: Whether its rows' values come from a world model, and not from their own rewards.
        search: The log, the encoder, the cases and the options.
        calibration: What held-out episodes showed.
        epsilon: The largest supported residual: the user's, or else the calibrated one.
        held_out: (n_rows,) the rows that an evaluation may use. A dynamics encoder was not trained
            on them; cross-fitted networks are fitted again without them.
        episode_weights: (n_episodes,) how much each episode's rows count.
        values: (n_rows,) each row's value; None without rewards, and until they are computed.
            A case's value is its rows' mean, plus the return that is expected of the present.
        expected: (n_rows,) the return that was expected of each row; None if values are whole.
        folds: (n_rows,) of cross-fitted networks, the member that never saw the row; -1 for all.
        step_weights: (n_rows,) a further factor on each row; None if all are 1.
        losses: Those of its training, with the ``LOSS_FIELDS``.
        contest: How the fit chose it; None if the user named the belief.
        harm_values: (n_rows, 2, n_harms) like ``values`` and like ``expected``, for each harm.
        courses: (n_rows, 2, n_horizons, n_followed) how far a world model moves some readings,
            after the row's own action and under usual practice. NaN for rows that it left out.
        check_file: If its arrays lie in a file, raises an InputError once that is overwritten.
    """

    belief: ClassVar[str]
    simulates: ClassVar[bool] = False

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
    contest: Contest | None = None
    harm_values: Floats | None = None
    courses: NDArray[Any] | None = None
    check_file: Callable[[], None] | None = None

    @classmethod
    @abstractmethod
    def fit(
        cls,
        data: Dataset,
        held_out: Bools,
        config: Config,
        progress: Progress,
        client: Client | None = None,
    ) -> Model:
        """Learn from a log of at most ``max_cases`` rows."""

    @abstractmethod
    def revised(self, revision: Revision, progress: Progress) -> Model:
        """The model of an edited log of at most ``max_cases`` rows."""

    @abstractmethod
    def values_in(
        self, data: Dataset, folds: Ints | None, progress: Progress, client: Client | None
    ) -> tuple[Floats | None, Floats | None]:
        """``values`` and ``expected`` for a larger log, of which its own is a sample."""

    @abstractmethod
    def effect(self) -> float:
        """A t statistic of the log's evidence that actions have any effect."""

    @abstractmethod
    def practice(self, windows: Floats, skip: Ints) -> Practice:
        """Usual practice and the candidates, without the rows in each (n, 2) ``skip``."""

    @abstractmethod
    def weigh(
        self, windows: Floats, skip: Ints, owners: Ints, actions: Floats, practice: Practice
    ) -> Weighed:
        """Find the cases behind each candidate ``actions[i]`` of ``windows[owners[i]]``."""

    @abstractmethod
    def expected_at(self, windows: Floats) -> Floats:
        """(n,) what each history adds to the values of all its cases."""

    @abstractmethod
    def estimates(self, windows: Floats, skip: Ints, owners: Ints, actions: Floats) -> Floats:
        """Candidates' values, as smoothly as it can tell them. They only describe the model."""

    @abstractmethod
    def doubts(self, appraisal: Appraisal) -> Floats:
        """The standard errors by which departures from usual practice must win."""

    @property
    @abstractmethod
    def residual_cost(self) -> float:
        """Score lost per unit of residual."""

    def fallback(self, practice: Practice, owners: Ints, readings: Readings) -> Floats:
        """As ``Practice.fallback``."""
        return practice.fallback(owners, readings)

    @property
    def backs_up(self) -> bool:
        """Whether its rows' values are made of other episodes' values."""
        return False

    @property
    def action_width(self) -> float:
        """The configured one, or 0 where no decision counts precedents."""
        return 0.0

    def errors(self, appraisal: Appraisal) -> Floats:
        """The standard errors that are stated with advantages."""
        return appraisal.errors

    def placed(self, windows: Floats, actions: Floats, folds: Ints | None) -> Floats:
        """The beliefs of logged rows, which may be in these folds."""
        return self.search.encoder.beliefs_with(windows, np.arange(len(windows)), actions)

    def tested(self) -> Self:
        """With the result of its test of effect, unless its options do not ask."""
        found = self.effect() if self.wary else None
        return self.having(effect=found)

    def having(self, **figures: Any) -> Self:
        """With these fields of its calibration."""
        return replace(self, calibration=replace(self.calibration, **figures))

    def on_trial(self) -> Self:
        """Free to depart, and without the user's own function, which may track real steps."""
        search = self.search
        if callable(search.config.fallback):
            search = replace(search, config=replace(search.config, fallback=USUAL))
        return replace(self, search=search).having(effect=None)

    def intact(self) -> Self:
        if self.check_file is not None:
            self.check_file()
        check_source(self.search.data.observations)  # a refit keeps the rows, and nothing else
        return self

    def weights_at(self, rows: Ints) -> Floats:
        """How much these rows count."""
        data = self.search.data
        weights = self.episode_weights[data.episodes_of(rows)]
        if data.weights is not None or data.probabilities is not None:
            weights = weights * data.counts[rows]
        return weights if self.step_weights is None else weights * self.step_weights[rows]

    @property
    def objective(self) -> Objective:
        return self.search.objective

    @property
    def n_neighbors(self) -> int:
        """How many nearest cases a decision's hull draws on."""
        return self.calibration.n_neighbors or self.search.config.n_neighbors

    @property
    def evidence_cost(self) -> float:
        """Score lost by a candidate whose cases have one row each."""
        return self.search.config.evidence_penalty * self.calibration.noise

    @property
    def defers(self) -> bool:
        """Whether its decisions keep to usual practice, unless the cases favour another action."""
        return self.search.config.usual_practice and self.objective.rewarded

    @property
    def wary(self) -> bool:
        """Whether its options ask for proof, before it may depart from usual practice at all."""
        return self.defers and self.search.config.evidence_penalty > 0

    @property
    def stays(self) -> bool:
        """Whether it lacks that proof."""
        return self.sees_no_effect or (self.contest is not None and self.contest.lost)

    @property
    def sees_no_effect(self) -> bool:
        data, effect = self.search.data, self.calibration.effect
        randomised = (self.lottery or data.probabilities is not None) and data.one_step
        return effect is not None and effect < (SURE_IF_RANDOMISED if randomised else SURE)

    @property
    def lottery(self) -> MeanEffects | None:
        """Its mean effects, if the log's action follows nothing in the history."""
        effects = self.calibration.mean_effects
        return effects if effects and effects.shares is not None and self.defers else None

    @property
    def has_usual(self) -> bool:
        """False in a lottery without a control, whose decisions are compared with its mixture."""
        return not self.lottery or self.search.data.schema.control is not None

    @cached_property
    def moments(self) -> tuple[Floats, Floats] | None:
        """The cases' running sums of the values, and of their squares."""
        return None if self.values is None else self.search.cases.running_moments(self.values)

    @cached_property
    def prices(self) -> Floats:
        """(n_harms,) the reward that a decision gives up to avoid one unit of each."""
        return np.array([harm.price for harm in self.calibration.harms])

    @cached_property
    def net_moments(self) -> tuple[Floats, Floats] | None:
        """``moments`` of the values less the priced harms; None if no harm has a price."""
        if self.values is None or self.harm_values is None or not self.prices.any():
            return None
        return self.search.cases.running_moments(self.values - self.harm_values[:, 0] @ self.prices)

    @cached_property
    def most_harms(self) -> Floats | float:
        """What one decision can lead to. Over several steps they add up."""
        data = self.search.data
        return amounts_of(data).max(axis=0) if data.one_step else np.inf

    @cached_property
    def harm_sums(self) -> list[list[Floats]]:
        """The cases' running sums of ``harm_values``, by kind and then by harm."""
        assert self.harm_values is not None
        kinds = self.harm_values.transpose(1, 2, 0)
        return [[self.search.cases.running_sums(rows) for rows in kind] for kind in kinds]

    @property
    def value_sums(self) -> Floats | None:
        return self.moments and self.moments[0]

    @cached_property
    def nearness(self) -> Nearness:
        return Nearness(self.search, self.calibration.bearing)

    @cached_property
    def extremes(self) -> Extremes:
        features = np.flatnonzero(self.calibration.bearing[:-2] >= BEARS)
        return Extremes(self.search.data, self.search.encoder.scaler, features)

    @cached_property
    def neighbours(self) -> Neighbours:
        rows = sample_of(self.search.cases.members)
        return Neighbours(self.search, self.calibration.bearing, rows, self.weights_at(rows))

    @cached_property
    def possible(self) -> tuple[float, float]:
        """The least and the greatest value that a case can have."""
        return possible_returns(self.search.data, self.search.config.discount)

    def within_possible(self, value: float) -> float:
        return min(max(value, self.possible[0]), self.possible[1])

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

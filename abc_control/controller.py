"""The controller: fit it on a log, ask it for decisions, save it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.progress import LOSS_FIELDS, Progress, is_shown
from abc_control.config import Config
from abc_control.corpus.action_limits import Limits
from abc_control.corpus.actions import Forbidden
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset, read_like
from abc_control.corpus.log import EpisodeId, checked_step
from abc_control.corpus.readers import read_history
from abc_control.decision import Decision, Review
from abc_control.editing import edits
from abc_control.editing.weights import Part
from abc_control.explain.review import review
from abc_control.explain.summary import Summary, summary_of
from abc_control.method.decide_all import decide_all
from abc_control.method.deciding import decide, decide_in
from abc_control.method.embedding import beliefs_in
from abc_control.method.model import Model
from abc_control.policy import Policy
from abc_control.selection.fitting import fit_model
from abc_control.solvers.arrays import Floats
from abc_control.storage.archive import checksum_of, unchanged
from abc_control.storage.audit import Replayed, replay
from abc_control.storage.fingerprint import fingerprint
from abc_control.storage.model_file import load_model, save_model

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from abc_control.assessment import Assessment
    from abc_control.corpus.readers.formats.sources import Source
    from abc_control.evaluation import Evaluation
    from abc_control.evaluation.comparison import Comparison
    from abc_control.evaluation.sweeps.harm_limits import Tradeoff
    from abc_control.evaluation.sweeps.results import Sweep
    from abc_control.monitoring import Monitoring


class Controller:
    """Chooses actions by blending logged cases. Get one from ``fit`` or ``load``.

    It never changes after that, and several threads may share it.
    """

    def __init__(self, model: Model) -> None:
        self._held = model
        self._edited = False
        self._files: dict[Path, str | None] = {}  # checksums, as its line of edits last knew them

    @property
    def _model(self) -> Model:
        return self._held.intact()

    def _after_edit(self, model: Model) -> Controller:
        edited = Controller(model)
        edited._edited, edited._files = True, self._files
        return edited

    @classmethod
    def fit(
        cls,
        data: Dataset,
        config: Config | None = None,
        *,
        progress: Progress = None,
        client: Client | None = None,
    ) -> Controller:
        """Learn from a log. Without rewards, the controller imitates it.

        Args:
            data: The log.
            config: The options; by default ``Config()``.
            progress: Whether to draw progress bars, and end with the ``summary``; by default,
                in terminals and notebooks. A function is called instead, with a dict: a row of
                ``losses``, or the ``stage`` and the share of it that is ``done``.
            client: A Dask client, whose workers build the corpus's weight matrix.
        """
        if not isinstance(data, Dataset):
            raise InputError(
                f"data must be a Dataset, not {type(data).__name__}. "
                "Build one with Dataset.read or Dataset.from_arrays."
            )
        if not isinstance(config, Config | None):
            raise InputError(f"config must be a Config, not {type(config).__name__}.")
        controller = cls(fit_model(data, config or Config(), progress, client))
        if is_shown(progress):
            print(controller.summary(), file=sys.stderr)
        return controller

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, encoder: Any = None, mapped: bool = True
    ) -> Controller:
        """Open a saved model. Nothing in the file is executed or unpickled.

        Args:
            encoder: If it was fitted with your own: that function, or a module built the same way,
                whose parameters come from the file.
            mapped: Whether a file over 256 MiB is read where it lies, and so must not be written
                into while it is in use. Saving or renaming onto it is safe.

        Raises:
            InputError: It is missing, damaged, not a model, or from a newer release; or the
                encoder is not its own.
        """
        checksum, controller = checksum_of(path), cls(load_model(path, encoder, mapped))
        controller._files[Path(path).resolve()] = checksum
        return controller

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole model, the logged rows included, to one file.

        An older model at ``path`` is replaced only once the new one is complete. A new file
        can be read by its owner alone.

        Raises:
            InputError: ``path`` holds something other than a model, or its folder is missing. Or
                this is an edit of the model at ``path``, which someone else has changed since.
        """
        place = Path(path).resolve()
        guarded = self._edited and place in self._files and place.exists()
        with unchanged(place, self._files[place]) if guarded else nullcontext():
            self._files[place] = save_model(self._model, path)

    def summary(self) -> Summary:
        """Say what predicts the outcome, what changes the best action, and how often it departs."""
        return summary_of(self._model)

    def decide(
        self,
        observations: Any,
        actions: Any = None,
        *,
        step: int | None = None,
        epsilon: float | None = None,
        quantile: float | None = None,
        forbidden: Forbidden | None = None,
        fallback: Any = None,
    ) -> Decision:
        """Recommend the next action for one history.

        Args:
            observations: The episode's t + 1 observations so far, or its rows as a DataFrame with
                the log's columns. The action on the present row is not looked at.
            actions: The t actions between the observations. Not given with a DataFrame.
            step: Decide at this step, counted from 0, instead of the last.
            epsilon: The largest supported residual, for this call.
            quantile: Instead, the share of candidates that are supported, for this call.
            forbidden: Discrete actions not to choose, or a function that takes any kind of action
                and returns True to forbid it.
            fallback: An action to take, within the limits, if this step is unsupported.

        Raises:
            InputError: The history does not fit the log's columns, or every action is forbidden
                or breaks a limit.
        """
        model, schema = self._model, self._model.search.data.schema
        options: dict[str, Any] = {"epsilon": epsilon, "quantile": quantile, "forbidden": forbidden}
        options["fallback"] = fallback
        if hasattr(observations, "columns") and actions is None:
            log = read_like(observations, schema)
            return Decision._of(decide_in(model, log, *log.locate(step), **options))
        seen, taken = read_history(observations, actions, schema)
        return Decision._of(decide(model, seen, taken, checked_step(step, len(seen)), **options))

    def decide_all(
        self,
        log: Dataset | Source,
        *,
        every_step: bool = False,
        epsilon: float | None = None,
        quantile: float | None = None,
        capacity: Mapping[Any, float] | None = None,
        client: Client | None = None,
    ) -> pd.DataFrame:
        """Make the decisions of ``decide`` for a whole log, on every core.

        Args:
            log: A Dataset, or anything that ``Dataset.read`` takes, with the model's columns.
                A folder of Parquet files need not fit in memory.
            every_step: Decide at every row, instead of each episode's last.
            epsilon: As for ``decide``.
            quantile: As for ``decide``.
            capacity: By discrete action, the greatest share of these decisions that may have it.
                It goes to those who gain most from it, and the others get their next best.
            client: A Dask client, whose workers share the log's parts.

        Returns:
            A row for each decision: episode, step, action, value (NaN without rewards), score,
            residual, supported; cases, as (episode, step, weight) of each one's first row; and
            usual_action, advantage, advantage_low, advantage_high and clear. With a fallback of
            yours, also fell_back; with a capacity, rationed; and for each harm, harm_NAME and
            usual_harm_NAME. The action is None where the limits leave none.
        """
        return decide_all(self._model, log, every_step, epsilon, quantile, client, capacity)

    def beliefs(self, log: Dataset | Source) -> Floats:
        """Return each row's embedding, with its action if it has one, as (n_rows, belief_dim).

        Args:
            log: A Dataset, or anything that ``Dataset.read`` takes, whose order the rows keep.
        """
        return beliefs_in(self._model, log)

    def policy(
        self,
        *,
        epsilon: float | None = None,
        quantile: float | None = None,
        action_space: Any = None,
    ) -> Policy:
        """Return a callable that keeps an episode's history, for a Gymnasium loop.

        Args:
            action_space: The environment's, so that actions have its type, shape and nesting. A
                recording, a Minari dataset or float32 arrays already gave it.
        """
        return Policy(self._model, epsilon, quantile, action_space)

    def review(
        self,
        log: Dataset | Source,
        episode: EpisodeId | None = None,
        *,
        epsilon: float | None = None,
        quantile: float | None = None,
        forbidden: Forbidden | None = None,
    ) -> Review:
        """Decide at every step of a logged episode, and find where the log did otherwise.

        Args:
            log: A Dataset, or anything that ``Dataset.read`` takes, with the model's columns.
            episode: Its id; needed if the log has several.
            epsilon: As for ``decide``.
            quantile: As for ``decide``.
            forbidden: As for ``decide``.
        """
        data = in_terms_of(self._model.search.data, log, rewards=False)
        options: dict[str, Any] = {"epsilon": epsilon, "quantile": quantile, "forbidden": forbidden}
        return Review._of(review(self._model, data, data.find_episode(episode), **options))

    def evaluate(
        self,
        log: Dataset | Source | None = None,
        *,
        probability: Any = None,
        probability_of: Any = None,
        cross_fit: int | None = None,
        env: str | Callable[[], Any] | None = None,
        n_episodes: int | None = None,
        epsilon: float | None = None,
        quantile: float | None = None,
        seed: int = 0,
        progress: Progress = None,
    ) -> Evaluation:
        """Judge the controller on held-out episodes, or by running it in ``env``.

        Args:
            log: A Dataset, or anything that ``Dataset.read`` takes, with the model's columns.
                Episodes that the model was trained on are left out.
            probability: The column that holds each logged action's probability, or an array of
                them. By default, a column with a usual name; failing that, they are estimated.
            probability_of: Of two actions, the one whose probability that always is.
            cross_fit: Judge by every episode of the log, or by default of the model's own: fit
                so many times with the model's options, each time without the part that judges.
            env: Instead of a log, a Gymnasium id or a function that makes an environment.
            n_episodes: How many to run there; 100 by default.
            epsilon: As for ``decide``.
            quantile: As for ``decide``.
            seed: Fixes the bootstrap and the rollouts.
            progress: As for ``fit``.

        Raises:
            InputError: The log does not fit the model, or trained it in every episode.
        """
        from abc_control.evaluation import evaluate_env, evaluate_log
        from abc_control.evaluation.judged import Terms

        terms = Terms(probability, probability_of, cross_fit, epsilon, quantile, seed, progress)
        if (log is not None or cross_fit is not None) and env is None and n_episodes is None:
            return evaluate_log(self._model, log, terms)
        if env is not None and all(
            given is None for given in (log, probability, probability_of, cross_fit)
        ):
            shared: dict[str, Any] = {
                "epsilon": epsilon,
                "quantile": quantile,
                "progress": progress,
            }
            count = 100 if n_episodes is None else n_episodes
            return evaluate_env(self._model, env, n_episodes=count, seed=seed, **shared)
        raise InputError(
            "give either a log, with any probabilities, or an environment, with any number of "
            "episodes."
        )

    def assess(
        self,
        log: Dataset | Source | None = None,
        by: str | Sequence[str] | None = None,
        *,
        outcomes: str | Sequence[str] | None = None,
        placebos: str | Sequence[str] | None = None,
        n_refits: int = 5,
        probability: Any = None,
        probability_of: Any = None,
        cross_fit: int | None = None,
        epsilon: float | None = None,
        quantile: float | None = None,
        seed: int = 0,
        progress: Progress = None,
    ) -> Assessment:
        """Say what the controller would change, whether it is better, and how far to trust that.

        Args:
            log: As for ``evaluate``, which also has the arguments that are not listed here. Only
                a path or a DataFrame has columns that the model does not use.
            by: Columns or expressions whose values at an episode's first step make subgroups.
            outcomes: Others to estimate the change in, such as harms. One with a single value in
                each episode counts once; any other is summed over the steps.
            placebos: Others that the actions cannot change, and that the model does not see.
            n_refits: How often to fit again on resampled episodes. Each takes about as long as
                the fit did; 0 skips that.

        Raises:
            InputError: As for ``evaluate``; or a column is unknown, or unfit for its role.
        """
        from abc_control.assessment import Assessment
        from abc_control.evaluation.assessment.assessing import Questions, assess
        from abc_control.evaluation.judged import Terms

        terms = Terms(probability, probability_of, cross_fit, epsilon, quantile, seed, progress)
        questions = Questions(by, outcomes, placebos, n_refits, terms)
        return Assessment._of(assess(self._model, log, questions), self.fingerprint)

    def monitor(
        self, log: Dataset | Source, *, last: int | None = None, progress: Progress = None
    ) -> Monitoring:
        """Look for drift from the model's own log, and see how often its advice was followed.

        Args:
            log: The path of an audit record; or a later log, at each of whose rows it decides.
            last: Report only so many of the latest decisions. Earlier ones still count as evidence.
            progress: As for ``fit``.
        """
        from abc_control.evaluation.monitoring.sources import decisions_in
        from abc_control.evaluation.monitoring.surprises import Expectations
        from abc_control.evaluation.monitoring.watching import watch
        from abc_control.monitoring import Monitoring

        last = None if last is None else whole("last", last)
        decisions = decisions_in(self._model, log, last, progress)
        return Monitoring(**vars(watch(self._model, decisions, Expectations(self._model), last)))

    def replay(self, path: str | PathLike[str]) -> list[Replayed]:
        """Make each decision of a record again, and say how it differs, if at all.

        Raises:
            InputError: The file is missing, or is not a record of decisions.
        """
        return list(replay(self._model, path))

    def without(self, episodes: Iterable[Part], *, refit: bool = False) -> Controller:
        """Return a controller that lacks these episodes' rows, and any statistic of them.

        Args:
            episodes: Their ids. A ``Row`` or an (episode, step) pair drops that step alone: it is
                no longer cited, and its reward no longer counts, but it stays as history.
            refit: Fit again on the other episodes, as also happens if a label goes with these.
                Otherwise the networks have still seen them.
        """
        return self._after_edit(edits.without(self._model, episodes, refit or None))

    def extended(self, data: Dataset) -> Controller:
        """Return a controller with these episodes too.

        It is fitted again if it has the planned belief, if its fit tried controllers in a world
        model, or if a feature has empty cells for the first time. Otherwise the encoder stays.
        Automatic episode ids carry on from the highest in use.

        Raises:
            InputError: A given id is in use, or a column or label does not fit the encoder.
        """
        return self._after_edit(edits.extended(self._model, data))

    def reweighted(self, weights: Mapping[Any, float]) -> Controller:
        """Return a controller in which these episodes' rows count this much. All start at 1.

        A weight multiplies a row's count in its case's mean and in the evidence penalty. A weight
        of 0 drops the episode. A ``Row`` or an (episode, step) pair weighs that step alone, on top
        of its episode's weight.
        """
        return self._after_edit(edits.reweighted(self._model, weights))

    def revalued(
        self, reward: Any = None, *, outcome: str | None = None, log: Source | None = None
    ) -> Controller:
        """Return a controller that pursues another reward.

        It is fitted again, unless it has the dynamics belief and was never tried in a world model.

        Args:
            reward: A column, an expression or weights by name, as for ``Dataset.read``; or one
                number for each of the model's rows. By default it stays.
            outcome: As for ``Dataset.read``. By default it stays.
            log: The log that it was fitted on, for columns that the model does not hold.

        Raises:
            InputError: A column is unknown, or the model was fitted without rewards.
        """
        from abc_control.editing.conditions import with_rewards

        rewarded = with_rewards(self._model.search.data, reward, outcome, log)
        return self._after_edit(edits.edited(self._model, rewarded=rewarded))

    def limited(self, limits: Limits | None) -> Controller:
        """Return a controller with these limits instead of its own. The values allow for them.

        Raises:
            InputError: A limit names a column or a label that the model lacks.
        """
        return self._after_edit(
            edits.edited(edits.configured(self._model, limits=limits), retrain=True)
        )

    def with_fallback(self, fallback: Any) -> Controller:
        """Return a controller that does this at unsupported steps, within its limits.

        Args:
            fallback: "usual-practice", "hold-last", a fixed action, or a function of the features
                by name and the last action. That is asked at every step, so it can keep track, and
                cannot be saved.
        """
        return self._after_edit(edits.configured(self._model, fallback=fallback))

    def episodes_where(self, condition: str, *, log: Source | None = None) -> list[EpisodeId]:
        """Return the ids of its episodes in which any row meets a condition, such as "age > 90".

        Args:
            log: As for ``revalued``.
        """
        from abc_control.editing.conditions import episodes_where

        return episodes_where(self._model.search.data, condition, log)

    def steps_where(
        self, condition: str, *, log: Source | None = None
    ) -> list[tuple[EpisodeId, int]]:
        """Return the episode and step of each of its rows that meets a condition."""
        from abc_control.editing.conditions import steps_where

        return steps_where(self._model.search.data, condition, log)

    def compare(
        self,
        other: Controller | Callable[[pd.Series], Any],
        log: Dataset | Source | None = None,
        *,
        sample: int | None = 1000,
    ) -> Comparison:
        """Find where ``other`` decides differently and, given a log, which is worth more.

        Args:
            other: A controller, such as an edited copy. Or your own protocol: a function that
                takes one step and returns the action. The step is a pandas Series of the features,
                and after them "previous" with the action's name, and "step number".
            log: The histories to decide at; by default, the rows that ``other`` holds. Its episodes
                that trained neither give the difference in value, by this controller's reward.
            sample: How many steps to draw at random for the list of changes; None for all.

        Raises:
            InputError: The two have different actions, or the protocol returns no action.
        """
        from abc_control.evaluation.comparison import compare
        from abc_control.evaluation.paired import with_difference

        if not (isinstance(other, Controller) or callable(other)):
            raise InputError(
                f"other must be a Controller or a function, not {type(other).__name__}."
            )
        rival = other._model if isinstance(other, Controller) else other
        found = compare(self._model, rival, log, sample)
        return found if log is None else with_difference(found, self._model, rival, log)

    @property
    def config(self) -> Config:
        """The options it was fitted with."""
        return self._model.search.config

    @property
    def losses(self) -> pd.DataFrame:
        """Its training, a row for each check: stage, step, loss (of one batch), held_out_loss."""
        import pandas as pd

        return pd.DataFrame(list(self._model.losses), columns=LOSS_FIELDS)

    @property
    def belief(self) -> str:
        """What makes its cases alike: "dynamics", "planned" or "response"."""
        return self._model.belief

    @property
    def fingerprint(self) -> str:
        """A SHA-256 digest of all that its decisions depend on. Saving and loading keep it."""
        return fingerprint(self._model)

    @property
    def epsilon(self) -> float:
        """The largest supported residual, unless a quantile is in force."""
        return self._model.epsilon

    @property
    def history(self) -> int:
        """How many steps the encoder sees; 1 is the present only."""
        return self._model.search.encoder.history

    @property
    def n_cases(self) -> int:
        """How many cases the logged rows form."""
        return len(self._model.search.cases)

    def __repr__(self) -> str:
        return (
            f"Controller({self.n_cases} cases from {self._model.search.data!r}, "
            f"belief={self.belief!r}, history={self.history}, epsilon={self.epsilon:.3g})"
        )


@overload
def sweep(
    controller: Controller,
    log: Dataset | Source | None = None,
    *,
    harm: str,
    harm_limits: Iterable[float] | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> Tradeoff: ...
@overload
def sweep(
    controller: Controller,
    log: Dataset | Source | None = None,
    *,
    env: str | Callable[[], Any] | None = None,
    epsilons: Iterable[float] | None = None,
    quantiles: Iterable[float] | None = None,
    n_candidates: Iterable[int] | None = None,
    fit_seeds: Iterable[int] | None = None,
    n_episodes: int = 20,
    seed: int = 0,
    progress: Progress = None,
    client: Client | None = None,
) -> Sweep: ...
def sweep(
    controller: Controller,
    log: Dataset | Source | None = None,
    *,
    env: str | Callable[[], Any] | None = None,
    epsilons: Iterable[float] | None = None,
    quantiles: Iterable[float] | None = None,
    n_candidates: Iterable[int] | None = None,
    fit_seeds: Iterable[int] | None = None,
    harm: str | None = None,
    harm_limits: Iterable[float] | None = None,
    n_episodes: int = 20,
    seed: int = 0,
    progress: Progress = None,
    client: Client | None = None,
) -> Sweep | Tradeoff:
    """Try a range of thresholds at decision time, and recommend one. The cases keep their values.

    Or, with ``harm``, fit again at a range of limits on it, and set the return against the harm.

    Args:
        controller: A fitted controller.
        log: Histories to decide at, with the columns of the training log; by default that log.
            At most 5,000 rows give the shares. Without ``env``, its held-out episodes give the
            estimate of ``evaluate``.
        env: A Gymnasium id, or a function that makes the environment, for the true return.
        epsilons: By default, a range from the held-out residuals to far above them.
        quantiles: Instead, shares of the candidates to support.
        n_candidates: Numbers of continuous candidates, each tried with every threshold.
        fit_seeds: Fit again with each of these seeds, and average over the fits.
        harm: The name of one of the model's harms. Without a ``log``, the estimates are the fit's.
        harm_limits: Its limits; by default, from below the log's rate up to no limit in effect.
        n_episodes: Rollouts for each point. Each meets the same episodes.
        seed: Fixes those, and which rows are drawn.
        progress: As for ``Controller.fit``.
        client: A Dask client, whose workers share the rows and the rollouts.
    """
    if not isinstance(controller, Controller):
        raise InputError(f"controller must be a Controller, not {type(controller).__name__}.")
    if harm is not None or harm_limits is not None:
        from abc_control.evaluation.sweeps.harm_limits import run_tradeoff

        others = env, epsilons, quantiles, n_candidates, fit_seeds, client
        if harm is None or any(given is not None for given in others):
            raise InputError("a sweep over limits needs a harm, and takes only a log besides.")
        seed = whole("seed", seed, 0)
        return run_tradeoff(controller._model, harm, harm_limits, log, seed, progress)
    from abc_control.evaluation.sweeps.thresholds import Grid, run_sweep

    grid = Grid.of(controller._model, epsilons, quantiles, n_candidates, fit_seeds)
    return run_sweep(controller._model, grid, log, env, n_episodes, seed, progress, client)

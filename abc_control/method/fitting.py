"""From a log to a model: fit both beliefs, and keep the one that predicts held-out steps better."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import huber

from abc_control.common.cluster import check_client
from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.common.progress import Progress, recorded_losses
from abc_control.config import Config, dynamics_options
from abc_control.corpus.cases import TOLERANCE
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.feasible import Constraints
from abc_control.corpus.objectives import Objective
from abc_control.corpus.recognition import row_digests
from abc_control.corpus.values import Continuations
from abc_control.encoder.fitting import fit_encoder
from abc_control.encoder.labels import label_flags, n_flags
from abc_control.encoder.model import Encoder
from abc_control.encoder.windows import step_width
from abc_control.method import large_logs, splits
from abc_control.method.cohorts import Responses, fit_cohorts, fit_responses
from abc_control.method.dynamics import EncodedRows, fit_corpus
from abc_control.method.fallback import check_fallback
from abc_control.method.model import Model
from abc_control.solvers.arrays import Floats, Ints
from abc_control.solvers.jobs import Job
from abc_control.solvers.threads import blas

if TYPE_CHECKING:
    from distributed import Client

_MOST_ROWS = 2**31 - 1  # the weight matrix counts them in 32 bits
_MOST_INPUTS, _MOST_ACTIONS = 2048, 1000  # time and memory grow with their squares
_MOST_FLAGS = 2**28  # rows × labels
_REPEATS = 64  # equal observations that make a cohort by themselves
# Single rows win if their error is at most this share of the cohorts'. Pure noise gives about 1.2.
_IF_PREDICTABLE, _OTHERWISE = 1.12, 0.95
_SHARE_OF_UPDATES = 4  # the dynamics encoder trains this much less until it has won
_MOST_COMPARED = 10_000


def fit_model(
    data: Dataset, config: Config, progress: Progress, client: Client | None = None
) -> Model:
    check_client(client)
    check_log(data, config)
    with recorded_losses(progress) as losses, blas.alone():  # or its sums would vary with threads
        fit = _better_belief if len(data) <= config.max_cases else _by_sample
        model = fit(data, config, progress, client)
    return replace(model, losses=tuple(losses))


def _by_sample(data: Dataset, config: Config, progress: Progress, client: Client | None) -> Model:
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    sample, rows = large_logs.sample_of(data, held_out, config)
    guide, units = _better_belief(sample, config, progress, client), splits.units_of(data)
    held_out &= ~np.isin(units, units[rows])
    folds, weights = large_logs.folds_of(guide, rows, len(data)), np.ones(data.n_episodes)
    return large_logs.taken_in(guide, data, held_out, folds, weights, None, progress, client)


def _better_belief(
    data: Dataset, config: Config, progress: Progress, client: Client | None
) -> Model:
    held_out = splits.hold_out(data, config.held_out, np.random.default_rng(config.seed))
    belief, weights = _settled(data, config), np.ones(data.n_episodes)
    training, others = (np.flatnonzero(data.acted & part) for part in (~held_out, held_out))

    def trained(**options: Any) -> Encoder:
        return fit_encoder(data, training, others, replace(config, **options), progress)

    if belief == "response":
        return fit_cohorts(fit_responses(data, config, progress), held_out, weights)
    if belief == "dynamics":
        return fit_corpus(EncodedRows(data, trained(), config), held_out, progress, client)

    def in_full(brief: Encoder) -> Encoder:
        """A longer window that earned its place in a brief training keeps it."""
        return trained(history=brief.history) if brief.history > 1 else trained()

    checks = splits.sample_of(data.acted & held_out, _MOST_COMPARED, config.seed)
    with (
        Job(partial(trained, n_updates=-(-config.n_updates // _SHARE_OF_UPDATES))) as trial,
        # In a predictable system single rows seldom lose, so their training need not wait.
        trial.then(lambda e: in_full(e) if _predictable(data, e, checks) else None) as early,
    ):
        rows = fit_responses(data, config, progress)
        model, brief = fit_cohorts(rows, held_out, weights), trial.result()
        errors = _held_out_errors(EncodedRows(data, brief, config), rows, model, checks)
        share = _IF_PREDICTABLE if _predictable(data, brief, checks) else _OTHERWISE
        if errors[0] > errors[1] * share:
            return replace(model, calibration=replace(model.calibration, errors=errors))
        del rows, model
        encoder = early.result() or in_full(brief)
    return fit_corpus(EncodedRows(data, encoder, config), held_out, progress, client, errors)


def check_log(data: Dataset, config: Config) -> None:
    if len(data) > _MOST_ROWS:
        raise InputError(f"the log has {len(data):,} rows; a fit takes at most {_MOST_ROWS:,}.")
    _check_width(data, config)
    if data.acted.sum() < 2:
        raise InputError(
            f"the log has {data.acted.sum()} rows with an action; fitting needs at least 2."
        )
    check_fallback(config, data.schema)
    if config.limits is not None:
        Constraints(config.limits, data)
    if config.belief == "response" and not Objective.of(data).rewarded:
        raise InputError(
            "the response belief compares outcomes, but the log has no rewards. Name the reward, "
            "or leave out the belief to imitate the log."
        )


def _check_width(data: Dataset, config: Config) -> None:
    """Each common label is an input of its own, so a small file can make a very wide window."""
    shared = label_flags(data, config)
    n_actions, width = data.schema.action.n_labels, step_width(data, shared)
    if n_actions > _MOST_ACTIONS:
        raise InputError(
            f"the log has {n_actions:,} discrete actions; a fit takes at most {_MOST_ACTIONS:,}. "
            "Group them, or make them continuous numbers."
        )
    flags, advice = n_flags(data.schema, shared), "Use fewer features."
    if 2 * flags.sum() > width:
        name = quoted(data.schema.features[flags.argmax()].name)
        advice = f"Group the labels of {name} and the like, or leave them out."
    if width > _MOST_INPUTS:
        raise InputError(
            f"a step has {width:,} inputs, counting common labels and actions; a fit takes at "
            f"most {_MOST_INPUTS:,}. {advice}"
        )
    if (config.history or 1) * width > 4 * _MOST_INPUTS:
        raise InputError(
            f"{config.history} steps of {width:,} inputs are more than the {4 * _MOST_INPUTS:,} "
            "that a fit takes. Shorten the history."
        )
    if (n_rows := min(len(data), config.max_cases)) * flags.sum() > _MOST_FLAGS:
        raise InputError(
            f"{n_rows:,} rows times {flags.sum():,} labels are more than the {_MOST_FLAGS:,} that "
            f"a fit takes. {advice} Or lower max_cases."
        )


def _settled(data: Dataset, config: Config) -> str:
    """The belief, or "auto" if held-out error must choose."""
    if config.belief != "auto":
        return config.belief
    if not Objective.of(data).rewarded or dynamics_options(config):
        return "dynamics"
    return "dynamics" if _repeats_exactly(data) else "auto"


def _repeats_exactly(data: Dataset) -> bool:
    """Whether most rows' states recur often, or their steps recur and never turn out otherwise.

    Equal rows then form cohorts by themselves, or need none. They keep the effects that are
    particular to one state, which small networks miss.
    """
    states = _codes(data.observations)
    if np.mean(np.bincount(states)[states] >= _REPEATS) > 0.5:
        return True
    known = data.acted & (~data.last | data.terminal[data.episodes])
    steps = _codes(np.column_stack([states, data.actions])[known])
    outcomes = np.c_[data.rewards, np.where(data.last, -1, np.roll(states, -1))][known]
    recur = np.sum(np.bincount(steps)[steps] > 1) > len(data) / 2
    return bool(recur and _codes(np.column_stack([steps, outcomes])).max() == steps.max())


def _codes(rows: Floats) -> Ints:
    """(n,) from 0, equal for equal rows."""
    return np.unique(row_digests(rows, exact=True), return_inverse=True)[1]


def _predictable(data: Dataset, encoder: Encoder, checks: Ints) -> bool:
    """Whether the encoder foresees over half of the typical change in most features that move."""
    rows = checks[~data.last[checks]]
    if len(rows) == 0:
        return False
    windows = encoder.windows(data.observations, data.actions, data.steps)
    following = windows.inputs_at(rows + 1)
    changes = following - windows.inputs_at(rows)
    typical = np.median(np.abs(changes - np.median(changes, axis=0)), axis=0)
    misses = np.abs(following - encoder.predict_next(windows.logged(rows)))
    moving = typical > TOLERANCE  # a clock's change is always the same
    return bool(
        moving.any() and np.median(np.median(misses, axis=0)[moving] / typical[moving]) < 0.5
    )


def _held_out_errors(
    encoded: EncodedRows, rows: Responses, model: Model, checks: Ints
) -> tuple[float, float]:
    """How well blends of single rows, and of cohorts, predict one step's observed less expected.

    The loss is Huber's, or a few crashes or deaths would decide. 1 is the loss of predicting none.
    """
    data, config, held_out = rows.data, rows.config, model.held_out
    outcomes = _one_step_surprises(rows)
    singles, skip = (
        encoded.pooled((data.acted & ~held_out).astype(float), 0.0),
        np.zeros((len(checks), 2), int),
    )
    hull = singles.decompose(
        encoded.beliefs[checks], encoded.groups[checks], skip, config.n_neighbors
    )
    by_rows = (
        singles.cases.blend(hull, skip, singles.cases.running_sums(outcomes)) - outcomes[checks]
    )
    by_cohorts = rows.check(model.search, checks, outcomes)[1]
    scale = outcomes[data.acted].std() or 1.0
    first, second, whole = (
        float(huber(1.0, errors / scale).mean())
        for errors in (by_rows, by_cohorts, outcomes[checks])
    )
    return first / (whole or 1.0), second / (whole or 1.0)


def _one_step_surprises(rows: Responses) -> Floats:
    """(n_rows,) reward + γ expected(next) − expected(present).

    By the members' mean: their differences would be noise that the system does not have.
    """
    data, encoder, discount = rows.data, rows.encoder, rows.config.discount
    assert data.rewards is not None
    after = Continuations.of(data, data.rewards, discount, 0.0)

    def following(at: Ints) -> Floats:
        windows = encoder.next_windows(data, rows.returns.windows, at)
        return encoder.expected(windows)

    future = np.zeros(len(data))
    future[after.open] = rows.returns.chunked(following, np.flatnonzero(after.open))
    return after.returns(future, discount) - rows.returns.expected()

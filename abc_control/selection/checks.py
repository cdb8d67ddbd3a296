"""Refuse a log that cannot be fitted, before any work."""

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.messages import listed, quoted
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.feasible import Constraints
from abc_control.corpus.objectives import Objective
from abc_control.encoder.labels import label_flags, n_flags
from abc_control.encoder.windows import step_width
from abc_control.method.fallback import check_fallback
from abc_control.method.harms import amounts_of, exposures_of

_MOST_ROWS = 2**31 - 1  # the weight matrix counts them in 32 bits
_MOST_INPUTS, _MOST_ACTIONS = 2048, 1000  # time and memory grow with their squares
_MOST_FLAGS = 2**28  # rows × labels


def check_log(data: Dataset, config: Config) -> None:
    if len(data) > _MOST_ROWS:
        raise InputError(f"the log has {len(data):,} rows; a fit takes at most {_MOST_ROWS:,}.")
    _check_width(data, config)
    if data.acted.sum() < 2:
        raise InputError(
            f"the log has {data.acted.sum()} rows with an action; fitting needs at least 2."
        )
    check_fallback(config, data.schema)
    _check_harms(data, config)
    if config.limits is not None:
        Constraints(config.limits, data)
    if config.belief in ("planned", "response") and not Objective.of(data).rewarded:
        raise InputError(
            f"the {config.belief} belief compares outcomes, but the log has no rewards. Name the "
            "reward, or leave out the belief to imitate the log."
        )


def _check_harms(data: Dataset, config: Config) -> None:
    names = [name for name, _ in data.schema.harms]
    if unknown := [name for name in config.harm_limits or () if name not in names]:
        known = f"Its harms are {listed(names)}." if names else "Name it with harms, or --harm."
        raise InputError(f"there is a limit on {quoted(unknown[0])}, which the log lacks. {known}")
    if not names:
        return
    if data.rewards is None:
        raise InputError("harms are weighed against a reward, but the log has none. Name one.")
    if not (config.usual_practice and config.evidence_penalty):
        raise InputError("harms need usual practice to fall back on, and an evidence_penalty.")
    if len(data) > config.max_cases:
        raise InputError(f"a fit with harms needs max_cases of at least the {len(data):,} rows.")
    for name, amounts, known in zip(names, amounts_of(data).T, exposures_of(data).T, strict=True):
        if len(values := np.unique(amounts[known > 0])) < 2:
            how = "is always the same" if values.any() else "never happens"
            raise InputError(
                f"the harm {quoted(name)} {how} in this log, so nothing shows what leads to it. "
                "Name one that sometimes happens, such as a milder one, or limit the action."
            )
        if (limit := (config.harm_limits or {}).get(name, 0)) > 1 == values[-1]:
            raise InputError(
                f"the limit on {quoted(name)} is {limit:g}, but it is a share of the steps, from 0 "
                f"to 1. For {limit:g}%, give {limit / 100:g}."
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

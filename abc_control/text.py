"""Short plain-text descriptions, and the formatting that longer ones share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abc_control.corpus.dataset import Dataset, EpisodeId
from abc_control.corpus.readers.messages import counted
from abc_control.decision import Decision
from abc_control.method.model import Model

_MOST_LISTED = 12


def show(value: Any, digits: int = 4) -> str:
    """A label, number or action as text. Control characters are spelled out, never sent."""
    if value is None:
        return "-"
    if isinstance(value, tuple | np.ndarray):
        return f"({', '.join(show(part, digits) for part in value)})"
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def show_action(action: Any) -> str:
    """An action, with enough digits to act on."""
    return show(action, 6)


def show_list(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(map(show, values[:_MOST_LISTED])) + more


def describe_log(data: Dataset) -> str:
    """What was understood from a log."""
    schema, (low, high) = data.schema, data.action_range
    ranges = ", ".join(f"{show(a)} to {show(b)}" for a, b in zip(low, high, strict=True))
    kind = f"continuous, {ranges}"
    if schema.action.labels is not None:
        kind = f"discrete, {show_list(schema.action.labels)}"
    ended = int(data.terminal.sum())
    return "\n".join(
        [
            f"Log       {counted(len(data), 'row')} in {counted(data.n_episodes, 'episode')}: "
            f"{ended} ended, {data.n_episodes - ended} timed out",
            f"Features  {show_list([feature.name for feature in schema.features])}",
            f"Action    {show_list(schema.action.columns)}: {kind}",
            f"Reward    {show(schema.reward) if schema.reward else 'none, so the log is imitated'}",
        ]
    )


def describe_model(model: Model) -> str:
    """What a fit chose."""
    search, residuals = model.search, model.calibration.residuals
    threshold = (
        f"epsilon {show(model.epsilon)}, exceeded by {np.mean(residuals > model.epsilon):.1%} of "
        f"{counted(len(residuals), 'held-out step')}"
    )
    if search.config.quantile is not None:
        threshold = f"the {search.config.quantile:.0%} of candidates with the least residual"
    return (
        f"Model     {counted(len(search.cases), 'case')}; the {search.encoder.kind} encoder sees "
        f"{counted(search.encoder.history, 'step')}\nThreshold {threshold}"
    )


def describe_decision(decision: Decision, episode: EpisodeId, step: int) -> str:
    """One line: the action, whether it is supported, and its heaviest case."""
    facts = ["supported" if decision.supported else "UNSUPPORTED", *map(show, decision.unfamiliar)]
    if decision.value is not None:
        facts.append(f"value {show(decision.value)}")
    if decision.probabilities is not None:
        facts.append(f"probability {decision.score:.2f}")
    facts.append(f"residual {show(decision.residual, 3)}")
    if decision.cases:
        row = decision.cases[0].rows[0]
        facts.append(
            f"{counted(len(decision.cases), 'case')}, led by episode {show(row.episode)} "
            f"step {row.step}"
        )
    if decision.left_out is not None:
        facts.append("own episode left out")
    return (
        f"episode {show(episode)}, step {step}: {show_action(decision.action)} ({'; '.join(facts)})"
    )


def aligned(table: Sequence[Sequence[str]]) -> str:
    """Rows of cells as left-aligned columns."""
    sizes = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, sizes)).rstrip() for row in table)

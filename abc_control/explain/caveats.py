"""Sentences on what a decision was not given: forbidden actions, its own rows, missing values."""

from collections.abc import Iterable

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import show, show_list
from abc_control.method.deliberation import Deliberation

MISSING = (
    "A missing value was not logged at that step. The model carries no earlier reading forward: it "
    "takes the log's mean for a number, and if the log has such gaps, sharing one can "
    "itself make two steps alike."
)


def describe_forbidden(decisions: Iterable[Deliberation]) -> str | None:
    """The actions that any of them was not allowed to choose; None if none came up."""
    decisions = list(decisions)
    refused = [action for decision in decisions for action in decision._forbidden]
    if not refused:
        return None
    space, distinct = decisions[0]._model.search.data.schema.action, np.unique(refused, axis=0)
    what = show_list([space.decode(action) for action in distinct])
    if not space.discrete:
        span = space.describe(distinct.min(axis=0), distinct.max(axis=0)).partition(", ")[2]
        what = f"{counted(len(distinct), 'action')} that came up ({span})"
    return f"Forbidden: {what}. The choice was made among the rest."


def describe_left_out(decision: Deliberation) -> str | None:
    """What it means that the history is one of the model's own; None if it is not."""
    if decision.left_out is None:
        return None
    model, data = decision._model, decision._model.search.data
    rule = "none of its rows is cited as a case"
    if data.n_episodes == 1:
        rule = "no step is cited as a case for itself"
    reach = ", and the cases' values can draw on them" * model.backs_up
    return (
        f"This is {show(data.schema.episode or 'episode')} {show(decision.left_out)} of the "
        f"model's own log, so {rule}. The fit still saw its rows{reach}."
    )

"""The difference in value between two policies, paired on the same held-out episodes."""

from __future__ import annotations

from dataclasses import replace

from abc_control.common.errors import InputError
from abc_control.common.messages import counted
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.readers.formats.sources import Source
from abc_control.estimation.doubly_robust import doubly_robust
from abc_control.evaluation.comparison import Comparison, Protocol, followed
from abc_control.evaluation.held_out import held_out_steps
from abc_control.evaluation.results import verdict_of, written
from abc_control.evaluation.verdict import doubt_on_overlap
from abc_control.method.log_batches import advise_in
from abc_control.method.model import Model

_CANNOT_TELL = "This log cannot tell whether B is better or worse than A"


def with_difference(
    found: Comparison, first: Model, second: Model | Protocol, source: Dataset | Source
) -> Comparison:
    """Add B's value less A's. A log that cannot give it still shows where they disagree."""
    if not first.objective.rewarded:
        return replace(found, reason="A imitates its log, so there is no reward to compare by.")
    try:
        given = [first, second] if isinstance(second, Model) else [first]
        parted, views, notes = held_out_steps(given, source, None, None)
    except InputError as error:
        return replace(found, verdict="cannot tell", reason=f"{_CANNOT_TELL}: {error}")
    models = list(parted)
    # Whatever either policy sees may have swayed the log too, so adjust with the fuller model.
    judge, steps = max(
        zip(models, views, strict=True), key=lambda pair: len(pair[1].log.schema.features)
    )
    space = steps.log.schema.action
    advice = [
        space.translated(advise_in(model, own.log, own.rows).actions, own.log.schema.action)
        for model, own in zip(models, views, strict=True)
    ]
    if not isinstance(second, Model):
        advice.append(followed(second, steps.log, steps.rows, bool(first.search.data.steps.any())))
    if any(space.unseen(actions).any() for actions in advice):
        reason = f"{_CANNOT_TELL}: one of them takes an action that the other has never seen."
        return replace(found, verdict="cannot tell", reason=reason)
    encoder, discount = judge.search.encoder, first.search.config.discount
    a, b = (doubly_robust(encoder, steps.following(actions), discount)[0] for actions in advice)
    if doubt := doubt_on_overlap(b - a):
        return replace(found, verdict="cannot tell", reason=f"{_CANNOT_TELL}: {doubt}.")
    difference = (b - a).estimate()
    word = verdict_of(difference)
    opening = _CANNOT_TELL if word == "cannot tell" else f"B looks {word} than A"
    reason = (
        f"{opening}: its return less A's is {written(difference)}, with a 95% interval, on "
        f"{counted(steps.n_episodes, 'held-out episode')}. If whoever acted knew something that "
        "the log omits, that is biased."
    )
    return replace(found, difference=difference, verdict=word, reason=" ".join([reason, *notes]))

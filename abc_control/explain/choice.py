"""Sentences on a decision's standing: against usual practice, and against the threshold."""

from abc_control.common.text import show, show_action
from abc_control.config import HOLD
from abc_control.explain.figures import show_epsilon, show_residual, show_return
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model
from abc_control.method.results import Recommendation
from abc_control.method.rows import Case

_FALLBACKS = {
    HOLD: "the last action",
    "fixed": "a fixed action",
    "function": "your function",
    "offered": "the action that you offered",
}


def describe_choice(decision: Recommendation) -> str | None:
    """Why it is this action. None if the model has no usual practice, and nothing intervened."""
    sentences = [_against_usual(decision)]
    if decision.fallback in _FALLBACKS:
        fallback = _FALLBACKS[decision.fallback]
        sentences = [f"The choice was unsupported, so the fallback was used: {fallback}."]
    if decision.limited:
        sentences.append(
            f"A limit changed the choice from {show_action(decision.unlimited_action)}: "
            f"{'; '.join(decision.limited)}."
        )
    if decision.broken:
        sentences.append(f"No action meets every limit. This BREAKS: {'; '.join(decision.broken)}.")
    return " ".join(filter(None, sentences)) or None


def why_it_stays(model: Model) -> str:
    """Begin a sentence on a model that never departs from usual practice."""
    if model.sees_no_effect:
        return "The log shows no effect of any action"
    return "No controller surely beat usual practice in the fit's trials"


def _against_usual(decision: Recommendation) -> str | None:
    if not decision._model.defers:
        return None
    usual, options = show_action(decision.usual_action), decision._batch.usual
    assert options is not None
    if decision.candidates[0]._usual:
        if decision._model.stays:
            return f"{why_it_stays(decision._model)}, so this follows usual practice."
        within = ", as far as the limits allow" * bool(decision.limited)
        return f"This is usual practice{within}. No supported action beats it surely enough."
    if not decision._batch.proposal.allowed[options[0]]:
        return f"Usual practice is {usual}, which is forbidden. This is the best of the rest."
    if decision.advantage is None:
        return f"Usual practice is {usual}, but no case that may be cited took it."
    sure = "a clear advantage" if decision.clear else "which is not clear"
    fared = "On average, similar cases did"
    if decision._model.simulates:
        fared = "Replayed in a model of the system, similar cases do"
    return (
        f"Usual practice is {usual}. {fared} better with "
        f"{show_action(decision.action)} by {with_interval(decision._model, decision.advantage)}, "
        f"{sure}."
    )


def with_interval(model: Model, estimate: Estimate) -> str:
    value, low, high = (
        show_return(model, part, 2) for part in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} (95% interval {low} to {high})"


def describe_support(decision: Recommendation) -> str:
    size = show_residual(decision, decision.residual)
    residual = f"the residual (how far the cases are from this) is {size}"
    chosen = decision.candidates[0]
    if decision.supported:
        if decision.quantile is not None:
            return f"Supported: {residual}, in the least {decision.quantile:.0%} of candidates."
        return f"Supported: {residual}, within epsilon {show_epsilon(decision)}."
    if decision.unfamiliar:
        reason = "; ".join(map(show, decision.unfamiliar))
    elif not decision.cases or (decision.probabilities is not None and decision.score == 0):
        reason = "no similar case took an allowed action"
    elif not chosen._plausible:
        reason = "the log almost never takes this action here"
    elif decision.quantile is not None:
        reason = f"{residual}, outside the least {decision.quantile:.0%} of candidates"
    else:
        reason = f"{residual}, above epsilon {show_epsilon(decision)}"
    if decision.fallback in _FALLBACKS:
        return f"UNSUPPORTED: {reason}."
    if chosen._usual and decision._model.defers:
        return f"UNSUPPORTED: {reason}. This is only a guess at what the log would do."
    return f"UNSUPPORTED: {reason}. This is only the nearest that the log comes to an answer."


def describe_value(model: Model) -> str:
    """Finish "the value is"."""
    config, reward = model.search.config, show(model.search.data.schema.reward)
    future = f"future {reward}, discounted by {config.discount:g} a step"
    if model.simulates:
        future = f"future {reward}, discounted, in a model of the system"
    return f"the weighted mean of the cases' values ({reward if is_one_step(model) else future})"


def return_titles(model: Model) -> tuple[str, str]:
    """What pages call a case's ``observed`` and ``expected``."""
    return (
        ("with their action", "with the usual one") if model.simulates else ("observed", "expected")
    )


def describe_observed(model: Model) -> str:
    """What a case's "observed" and "expected" are."""
    reward = show(model.search.data.schema.reward)
    if model.simulates:
        return (
            f"These returns are estimates, not logged {reward}: a model of the system replays each "
            "row's episode with the action that it took, and with the usual one, and a planner "
            "takes the later steps. A case's value is what is expected of the present, plus its "
            "difference."
        )
    observed = f"their mean {reward}"
    if not is_one_step(model):
        observed = (
            f"the discounted sum of {reward} over their next few steps, plus an estimate of the "
            "rest, so it is not how their episodes ended"
        )
    return (
        f"Observed is {observed}. Expected is what was predicted for them beforehand, whatever "
        "the action. A case's value is what is expected of the present, plus its difference."
    )


def expected_of(case: Case) -> float | None:
    """The return that a model with cohorts expects of the present, given any case of it."""
    if case.value is None or case.observed is None or case.expected is None:
        return None
    return case.value - (case.observed - case.expected)


def is_one_step(model: Model) -> bool:
    data = model.search.data
    return len(data) == data.n_episodes and bool(data.terminal.all())

"""Sentences on a decision's standing: against usual practice, and against the threshold."""

from abc_control.common.text import show, show_action
from abc_control.config import HOLD
from abc_control.explain.effects import describe_staying
from abc_control.explain.figures import with_interval
from abc_control.explain.harms import describe_averted
from abc_control.explain.support import why_unsupported
from abc_control.method.deliberation import Deliberation
from abc_control.method.estimate import Estimate
from abc_control.method.model import Model

_FALLBACKS = {
    HOLD: "the last action",
    "fixed": "a fixed action",
    "function": "your function",
    "offered": "the action that you offered",
}


def describe_choice(decision: Deliberation) -> str | None:
    """Why it is this action. None if the model has no usual practice, and nothing intervened."""
    sentences = [_against_usual(decision), describe_averted(decision)]
    if decision.fallback in _FALLBACKS:
        fallback = _FALLBACKS[decision.fallback]
        opening = "The log does not support a choice here"
        sentences = [f"{opening}, so this is the fallback: {fallback}."]
    if decision.limited:
        sentences.append(
            f"A limit changed the choice from {show_action(decision.unlimited_action)}: "
            f"{'; '.join(decision.limited)}."
        )
    if decision.broken:
        sentences.append(f"No action meets every limit. This BREAKS: {'; '.join(decision.broken)}.")
    return " ".join(filter(None, sentences)) or None


def _against_usual(decision: Deliberation) -> str | None:
    model = decision._model
    if not model.defers:
        return None
    usual, options = show_action(decision.usual_action), decision._batch.usual
    assert options is not None
    if decision.candidates[0]._usual and model.stays:
        return describe_staying(model)
    if not model.has_usual:
        return _against_lottery(decision)
    practice = "The control" if model.lottery else "Usual practice"
    if decision.candidates[0]._usual:
        within = ", as far as the limits allow" * bool(decision.limited)
        return f"This is {practice.lower()}{within}. {_against_alternative(decision)}".strip()
    gain = decision.advantage
    if not decision._batch.proposal.allowed[options[0]]:
        rest = f"{practice} is {usual}, which is forbidden. This is the best of the rest"
        if gain is None or model.sees_no_effect:
            return f"{rest}."
        return f"{rest}, and {_standing(model, gain)}."
    if gain is None:
        return f"{practice} is {usual}, but no case that may be cited took it."
    if gain.value <= 0 and model.prices.any():
        return (
            f"{practice} is {usual}. {show_action(decision.action)} is expected to do less harm. "
            f"In the reward alone, it {_standing(model, gain)}."
        )
    sure = "a clear advantage" if decision.clear else "which is not clear"
    fared = "Replayed in a model of the system, similar cases do"
    if not model.simulates:
        fared = "By the model's estimate, similar cases do"
    return (
        f"{practice} is {usual}. {fared} better with "
        f"{show_action(decision.action)} by {with_interval(model, gain)}, {sure}."
    )


def _against_lottery(decision: Deliberation) -> str:
    opening, gain = "Practice was a lottery, so there is no usual action.", decision.advantage
    if gain is None or gain.low is None or decision._model.sees_no_effect:
        return opening
    standing = _standing(decision._model, gain)
    if gain.low > 0:
        standing = f"is clearly better, by an estimated {with_interval(decision._model, gain)}"
    return f"{opening} Beside the log's own mixture, {show_action(decision.action)} {standing}."


def _against_alternative(decision: Deliberation) -> str:
    other, model = decision._alternative, decision._model
    if other is None or other.advantage is None or decision.unfamiliar or decision.averted:
        return ""
    if not other._plausible:
        return "The log almost never does anything else in histories like this."
    name = f"The best alternative, {show_action(other.action)},"
    if other.advantage.value > 0 and not other.supported:
        return f"{name} might do better, but is unsupported: {why_unsupported(decision, other)}."
    return f"{name} {_standing(model, other.advantage)}."


def _standing(model: Model, gain: Estimate) -> str:
    """What an action is, beside the usual one."""
    assert gain.low is not None
    assert gain.high is not None
    if gain.high < 0:
        loss = with_interval(model, Estimate(-gain.value, -gain.high, -gain.low))
        return f"is clearly worse, by an estimated {loss}"
    word = "is better on average, before penalties" if gain.low > 0 else "is too close to call"
    return f"{word}: its estimated advantage is {with_interval(model, gain)}"


def describe_value(model: Model) -> str:
    """Finish "the value is"."""
    config, reward = model.search.config, show(model.search.data.schema.reward)
    future = f"future {reward}, discounted by {config.discount:g} a step"
    if model.simulates:
        future = f"future {reward}, discounted, in a model of the system"
    what = reward if model.search.data.one_step else future
    return f"the weighted mean of the cases' values ({what})"


def return_titles(model: Model) -> tuple[str, str]:
    """What pages call a case's ``estimated`` and ``expected``."""
    return "with their action", "with the usual one" if model.simulates else "whatever the action"


def describe_roles(model: Model) -> str:
    """What the cases do for a decision, and what the models do."""
    reward = show(model.search.data.schema.reward)
    if not model.objective.rewarded:
        return "A network judges which logged steps are alike, and their actions give the advice."
    if model.expected is None:
        return (
            "A network judges which logged steps are alike, and those steps say what is usual. A "
            f"case's value is an estimate, made of its logged {reward} and of later cases' values."
        )
    share = f"{model.calibration.trust:.0%} of each"
    own = f"logged {reward}" + ("" if model.search.data.one_step else ", completed by estimates")
    made = (
        f"These returns are estimates: {share} is the rows' own {own}, and the rest is what a "
        "network learned from the whole log."
    )
    if model.simulates:
        made = (
            f"These returns are estimates, not logged {reward}: a model of the system replays "
            "each row's episode with the action that it took, and with the usual one, and a "
            f"planner takes the later steps. The rows' own replays make up {share}, and the rest "
            "is what a network learned from all replays."
        )
    return (
        "Networks judge who is alike and what is usual, and rule out actions that the log almost "
        f"never takes. {made} A case's value is what is expected of the present, plus its "
        "difference, within the possible returns."
    )


def expected_of(decision: Deliberation) -> float | None:
    """The return that a model with cohorts expects of the present."""
    model = decision._model
    if model.expected is None:
        return None
    return model.within_possible(float(decision._batch.scored.expected[0]))

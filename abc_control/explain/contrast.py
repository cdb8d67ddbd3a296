"""Why this action and not that one."""

from functools import partial
from typing import Any

from abc_control.common.text import show, show_action, without_noise
from abc_control.corpus.labels import label_key
from abc_control.explain.effects import why_it_stays
from abc_control.explain.figures import show_residual, show_return, with_interval
from abc_control.explain.support import status_of, why_unsupported
from abc_control.method.deciding import weigh_another, would_win
from abc_control.method.deliberation import Deliberation
from abc_control.method.results import Candidate

_PENALTIES = {  # what it means that one is greater, and the figure that shows it
    "residual_penalty": ("its cases fit less well (residual {})", "residual"),
    "evidence_penalty": ("fewer rows stand behind it (penalty {})", "evidence_penalty"),
    "harm_penalty": ("it is expected to do more harm (penalty {})", "harm_penalty"),
}


def candidate_for(decision: Deliberation, action: Any) -> Candidate:
    space = decision._model.search.data.schema.action
    stored = space.encode(action)
    key = label_key(space.decode(stored))
    known = (other for other in decision.candidates if label_key(other.action) == key)
    return next(known, None) or weigh_another(decision, stored)


def why_not(decision: Deliberation, other: Candidate) -> str:
    """A sentence on why ``other``, which need not have been a candidate, was not chosen."""
    winner = decision.candidates[0]
    name = show_action(other.action)
    if other is winner:
        return f"{name} is the recommendation itself."
    opening = f"Why not {name}?"
    if other not in decision.candidates:
        stored = decision._model.search.data.schema.action.encode(other.action)
        if status_of(decision, other) == "forbidden":
            return f"{opening} It was forbidden."
        feasible = decision._batch.proposal.feasible
        if feasible is not None and (broken := feasible.broken_by(stored)):
            return f"{opening} It breaks a limit: {'; '.join(broken)}."
        if would_win(decision, stored):
            return (
                f"{opening} Only because it was not among the candidates. It would have won: "
                f"its score is {_against(decision, other, 'score')}, and its residual "
                f"{_against(decision, other, 'residual')}."
            )
        opening += " It was not among the candidates, and would have lost"
        return f"{opening} because {why_lost(decision, other)}."
    return f"{opening} It lost because {why_lost(decision, other)}."


def passed_over(decision: Deliberation) -> Candidate | None:
    """The best of the candidates that score higher than the chosen one, but lack support."""
    if not decision.supported or decision._model.stays:
        return None
    lacking = (c for c in decision.candidates if not c.supported and c._plausible)
    best = max(lacking, key=lambda candidate: candidate.score, default=None)
    return best if best is not None and best.score > decision.score else None


def why_runner_up_lost(decision: Deliberation) -> str:
    if len(decision.candidates) < 2:
        return "There was no runner-up: only one action was a candidate."
    loser = decision.candidates[1]
    return f"The runner-up, {show_action(loser.action)}, lost because {why_lost(decision, loser)}."


def why_lost(decision: Deliberation, loser: Candidate) -> str:
    """Finish the sentence "it lost because"."""
    winner, versus = decision.candidates[0], partial(_against, decision, loser)
    if decision._ranking.fell_back[0]:
        return "the fallback takes over where the choice is unsupported"
    if decision.probabilities is not None:
        if loser.score == winner.score:
            return "it is equally likely, and comes later in the list of actions"
        return f"the cases that took it have less weight: {versus('score')}"
    if not loser.cases:
        return "no case outside this episode took it"
    model = decision._model
    if winner._usual and model.stays:
        why = f"{why_it_stays(model).lower()}, which leaves no reason to prefer it"
        if loser.supported:
            return why
        return f"{why}; and it is unsupported: {why_unsupported(decision, loser)}"
    if not (loser.supported or loser._usual) and (
        winner.supported or winner._usual or not loser._plausible
    ):
        if decision.unfamiliar:
            return "nothing is supported in this history"
        though = f", though it scores {versus('score')}" if loser.score > winner.score else ""
        return f"it is unsupported{though}: {why_unsupported(decision, loser)}"
    ahead = loser.score > winner.score or (winner._usual and loser.score == winner.score)
    if ahead and loser.supported and loser.advantage is not None:
        rival = "usual practice" if model.has_usual else "the best action on average"
        return (
            f"it does not beat {rival} surely enough: its advantage is "
            f"{with_interval(model, loser.advantage)}"
        )
    if not (winner.supported or winner._usual) or winner.value is None or loser.value is None:
        if loser.residual > winner.residual:
            return f"the log supports it less: its residual is {versus('residual')}"
    elif loser.score < winner.score:
        causes = {f"its cases have a lower value ({versus('value')})": winner.value - loser.value}
        for penalty, (cause, figure) in _PENALTIES.items():
            excess = getattr(loser, penalty) - getattr(winner, penalty)
            causes[cause.format(versus(figure))] = excess
        return f"it scores {versus('score')}, chiefly as {max(causes, key=causes.__getitem__)}"
    return f"it ties, and its cases lie no closer (spread {versus('spread')})"


def _against(decision: Deliberation, other: Candidate, name: str) -> str:
    """One of its figures and the chosen candidate's, with the digits that tell them apart."""

    def shown(candidate: Candidate, digits: int) -> str:
        value = getattr(candidate, name)
        if name == "residual":
            return show_residual(decision, value, digits)
        if name == "spread":
            return show(without_noise(value, 1.0), digits)
        return show_return(decision._model, value, digits)

    winner = decision.candidates[0]
    digits = next((n for n in range(3, 12) if shown(other, n) != shown(winner, n)), 3)
    return f"{shown(other, digits)} against {shown(winner, digits)}"

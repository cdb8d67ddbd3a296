"""A decision's comparison of logged outcomes, in words."""

from abc_control.common.messages import counted
from abc_control.common.text import show, show_action
from abc_control.explain.figures import show_return, with_interval
from abc_control.method.deliberation import Deliberation
from abc_control.method.neighbours import Group

CAUTION = "The logged outcomes are not adjusted for whatever else differs between the two groups."
_ALONE = "No other action was weighed, so there is nothing to compare."
_VERDICTS = {
    "agrees": "That agrees with the advice.",
    "disagrees": "That DISAGREES with the advice.",
    "too noisy": "That is too noisy to agree or disagree with the advice.",
}


def describe_logged(decision: Deliberation) -> str | None:
    logged, model = decision.logged, decision._model
    if logged is None:
        return _ALONE if model.objective.rewarded else None
    schema, groups = model.search.data.schema, (logged.advice, logged.other)

    def took(group: Group) -> str:
        about = "" if schema.action.discrete else "about "
        action = show_action(group.action) if schema.action.discrete else show(group.action, 3)
        episodes = counted(group.n_episodes, "episode")
        within = f" (from {episodes})" if group.n_episodes < group.n_rows else ""
        return f"{group.n_rows or 'none'}{within} took {about}{action}"

    similar = counted(logged.n_similar, "most similar logged step")
    counts = f"Of the {similar}, {' and '.join(map(took, groups))}."
    if logged.difference is None:
        return f"{counts} So the log's own outcomes can neither agree nor disagree."
    outcome = show(schema.reward)
    if logged.n_steps is None and not model.search.data.one_step:
        outcome += " at the episode's end"
    elif (logged.n_steps or 1) > 1:
        outcome += f" over {logged.n_steps} steps"
    means = " against ".join(show_return(model, group.mean) for group in groups)
    if logged.difference.low is None:
        return f"{counts} Their mean {outcome} was {means}. They are too few to agree or disagree."
    gap, verdict = with_interval(model, logged.difference), _VERDICTS[logged.verdict]
    return f"{counts} Their mean {outcome} was {means}, a difference of {gap}. {verdict}"

"""A decision and an episode's review, with the words, pages and records that are built on them.

The report loads matplotlib, so it is imported only when a page is asked for.
"""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import Any

from abc_control.common.panels import Panel
from abc_control.explain.choice import describe_choice
from abc_control.explain.contrast import candidate_for
from abc_control.explain.review import EpisodeReview
from abc_control.method.deliberation import Deliberation
from abc_control.method.results import Candidate
from abc_control.storage import audit


class Decision(Deliberation):
    """A recommended action with its evidence.

    Attributes:
        action: Usual practice, supported or not, unless the cases favour a supported action.
        value: That of the chosen ``Candidate``.
        score: That of the chosen ``Candidate``.
        residual: That of the chosen ``Candidate``.
        supported: That of the chosen ``Candidate``; but False if it is your fallback.
        unlike: That of the chosen ``Candidate``.
        usual_action: What the log would most likely do here, within any limits; None if the model
            does not know, or if practice was a lottery. There it is the control, if one is named.
        advantage: The action's value less the usual action's, among similar cases on average. In a
            lottery without a control, it is over the log's own mixture. None
            without rewards, or if either has no value.
        clear: Whether that interval lies above zero, in a log that shows any effect.
        logged: What followed it and the usual action in the most similar logged steps, with no
            estimate in it. None without rewards, or if no other action was weighed.
        cases: The cases that produced it, heaviest first. Their weights sum to one.
        probabilities: Without rewards, the weight on each discrete action, whether or not it is
            forbidden. Otherwise None.
        observation: The present features by name.
        epsilon: The largest residual that passed; None under a quantile.
        quantile: The share of candidates that passed; None under an epsilon.
        unfamiliar: What in the history the log never held. Any entry makes it unsupported.
        left_out: The id of the logged episode that this history is, whose rows were not cited.
        fallback: At an unsupported step, which was used: "usual-practice" (or for a model without
            it, the nearest support), "hold-last", "fixed", "function" or "offered". Otherwise None.
        limited: In words, the limits that changed the choice.
        unlimited_action: With those, what it would have been if they were lifted for this step.
        harms: By name, what its cases expect of each after it, and after usual practice.
        averted: The harms whose prices changed the choice.
        unpriced_action: With those, the candidate that would have won if they had no price.
        broken: The limits that gave way to others, if the user lets them.
    """

    @classmethod
    def _of(cls, result: Deliberation) -> Decision:
        decision = object.__new__(cls)
        vars(decision).update(vars(result))
        return decision

    @property
    def reason(self) -> str | None:
        """In words, why it keeps to usual practice or departs, and any limit or fallback."""
        return describe_choice(self)

    def versus(self, action: Any) -> Candidate:
        """Weigh any action as the candidates were, even one that was forbidden or not proposed.

        Raises:
            InputError: It is not a logged label, or has the wrong number of components.
        """
        return candidate_for(self, action)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        versus: Any = None,
        panels: Iterable[Panel] = (),
    ) -> str:
        """Return the report: one page that needs no other file and no network.

        Args:
            path: Also write it here. Only an earlier report is replaced.
            versus: The action to compare with; by default, the logged one or the runner-up.
            panels: Further sections.
        """
        from abc_control.report import decision_page, saved

        return saved(decision_page(self, versus, panels), path)

    def plot_beliefs(self, color: str | None = None, *, log: Any = None) -> Any:
        """Return a matplotlib figure of it and its cases among the logged rows' beliefs.

        Args:
            color: The column that colours the rows; by default, the action.
            log: The log that the model was fitted on, for a column that it does not hold.
        """
        from abc_control.report.belief_plot import belief_plot

        return belief_plot(self, color, log)

    def record(self, path: str | PathLike[str]) -> None:
        """Append it to a JSON Lines record, with the model's fingerprint, its inputs and its cases.

        Raises:
            InputError: ``path`` holds something other than such a record.
        """
        audit.append([self], path)

    def _repr_html_(self) -> str:
        from abc_control.report import framed

        return framed(self.to_html())

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types. An infinite number becomes None."""
        return super().to_dict() | {"reason": self.reason}


class Review(EpisodeReview):
    """An episode, decided again at each step of its logged history.

    Attributes:
        episode: Its id.
        decisions: One for each step.
        disagreements: The steps at which the log took another action.
    """

    decisions: tuple[Decision, ...]

    @classmethod
    def _of(cls, result: EpisodeReview) -> Review:
        return cls(result.episode, tuple(map(Decision._of, result.decisions)), result.disagreements)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return a page that steps through the decisions, and write it to ``path`` if given."""
        from abc_control.report import episode_page, saved

        return saved(episode_page(self), path)

    def _repr_html_(self) -> str:
        from abc_control.report import framed

        return framed(self.to_html())

"""An assessment, with the words and the page that are built on it."""

from __future__ import annotations

from os import PathLike
from typing import Any

from abc_control.common.sections import as_text
from abc_control.common.text import plain, wrapped
from abc_control.evaluation.assessment import wording
from abc_control.evaluation.assessment.results import Findings


class Assessment(Findings):
    """A controller as a whole, on held-out episodes. ``print`` lays it out.

    It holds no row and no episode's id, and no mean of a few episodes follows from its figures.

    Attributes:
        verdict: That of ``evaluation``, or "cannot tell" if a placebo check fails. None without
            rewards.
        reason: The verdict in plain words, with how fragile it is.
        gain: The controller's mean discounted return less the log's, as ``evaluate`` gives it.
            None if it cannot be relied on.
        evaluation: What ``evaluate`` gives, with any doubts, but without such estimates.
        action: The action's name.
        reward: The reward's name.
        discount: That of a return; 1 for separate decisions.
        unit: What a return or a total is counted over, such as "stay", or a block of steps.
        discrete: Whether the action is.
        departures: The share of steps at which it departs from usual practice.
        changes: The commonest kinds of departure, with their shares of the steps.
        usage: For each action, how often the log took it, and how often it is advised.
        usual_usage: For each action, how often it is usual practice.
        departs_where: Situations that differ in how it departs, with what each would get.
        lottery: Whether practice was a lottery. Without a control there is then no usual action,
            and a departure is a step at which the log drew another.
        baseline: What it departs from, in words.
        reliance: By column, the share of its decisions that change when that is shuffled.
        rules: A shallow tree that sums it up, leaf by leaf.
        rules_agreement: The share of steps at which the tree does the same.
        rules_gain: The tree's mean return less the controller's; None if the log cannot tell.
        subgroups: By each column that was named.
        outcomes: The parts of the reward, and the other outcomes that were named.
        fifths: The departures by their stated advantage; empty if they are too few.
        more_episodes: If it cannot tell, about how many more it would take; None if more of the
            same would not help.
        rarely_taken: For each action, any situation in which the model's log almost never took it.
        sensitivity: None without a gain that can be relied on.
        placebos: Outcomes that it cannot change, whose intervals should hold 0.
        stability: None without refits.
        harms: Those of ``evaluation``.
        targeting: For separate decisions, by discrete action, its gain against the share treated.
        courses: By reading, what would have happened over time, beside what did.
        courses_left_out: Why some or all are not given.
    """

    _fingerprint: str

    @classmethod
    def _of(cls, findings: Findings, fingerprint: str) -> Assessment:
        assessment = cls(**vars(findings))
        vars(assessment)["_fingerprint"] = fingerprint
        return assessment

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain({name: value for name, value in vars(self).items() if name[0] != "_"})

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return one page that needs no other file, and write it to ``path`` if given."""
        from abc_control.report import saved, sections_page

        words = wording.headline(self), self.reason, wording.sections(self)
        return saved(sections_page("assessment.html", *words, self._fingerprint), path)

    def _repr_html_(self) -> str:
        from abc_control.report import framed

        return framed(self.to_html())

    def __str__(self) -> str:
        parts = [
            f"{title}\n{'-' * len(title)}\n{as_text(b)}" for title, b in wording.sections(self)
        ]
        return "\n\n".join([wrapped(f"{wording.headline(self)}.", self.reason), *parts])

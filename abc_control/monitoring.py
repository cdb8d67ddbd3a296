"""A watch on drift, with the words and the page that are built on it."""

from __future__ import annotations

from os import PathLike
from typing import Any

from abc_control.common.sections import as_text
from abc_control.common.text import plain, wrapped
from abc_control.evaluation.monitoring import wording
from abc_control.evaluation.monitoring.watching import Watched


class Monitoring(Watched):
    """A later log or record, set beside the model's own log. ``print`` lays it out.

    Attributes:
        verdict: "drift", "no drift" or, if the rows are too few, "cannot tell".
        n_rows: How many decisions are reported.
        alarms: Those of the likeliest source first, and then the earliest.
        sources: The features that could each explain the alarms, the likeliest first.
        supported: The share of the decisions that are.
        agreement: The share at which the advice is what was done; None if that is not known.
        unjudged: The readings whose response could not be tested, for want of steps in a row.
        harms: By name, each one's logged rate beside its limit. One that is over counts as drift.
        periods: The same over time, in up to 60 parts.
        model: The model's fingerprint.
        columns: What the source calls an episode, and the time.
    """

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain(self)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return one page that needs no other file, and write it to ``path`` if given."""
        from abc_control.report import saved, sections_page

        words = wording.headline(self), wording.summary(self), wording.sections(self)
        return saved(sections_page("monitoring.html", *words, self.model), path)

    def __str__(self) -> str:
        parts = (as_text(blocks) for _, blocks in wording.sections(self)[: bool(self.alarms)])
        return "\n\n".join([wrapped(f"{wording.headline(self)}.", wording.summary(self)), *parts])

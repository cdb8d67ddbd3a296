"""A candidate's cases, ready to show: their rows, why they are similar, and what followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from markupsafe import Markup

from abc_control.common.text import show
from abc_control.explain.outcomes import Outcomes
from abc_control.method.deliberation import Deliberation
from abc_control.method.results import Candidate
from abc_control.method.rows import Case, Row
from abc_control.report.plots import around, history_plot
from abc_control.report.series import Series, action_series, feature_series
from abc_control.report.similarity import Contrast, contrasts, likeness
from abc_control.solvers.arrays import Floats

_MOST_PLOTTED = 4
_MOST_ALIKE, _MOST_UNLIKE = 6, 4


@dataclass(frozen=True, eq=False)
class Card:
    """One case.

    Attributes:
        row: Its nearest row, which the plots show.
        shares: (n_features + 1,) see :func:`similarity.likeness`.
        contrasts: (n_features,) the present against its rows.
    """

    case: Case
    row: Row
    shares: Floats
    contrasts: list[Contrast]

    @cached_property
    def _ranked(self) -> list[tuple[Contrast, float]]:
        pairs = zip(self.contrasts, self.shares[:-1].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: -pair[1])

    @property
    def alike(self) -> list[tuple[Contrast, float]]:
        """The features with the largest shares, and those shares."""
        return self._ranked[:_MOST_ALIKE]

    @property
    def unlike(self) -> list[tuple[Contrast, float]]:
        """Of the other features, those in which the present differs most."""
        others = [pair for pair in self._ranked[_MOST_ALIKE:] if pair[0].size]
        return sorted(others, key=lambda pair: -pair[0].size)[:_MOST_UNLIKE]

    @property
    def n_unlisted(self) -> int:
        """How many further features are far from the present."""
        return max(sum(part.far for part, _ in self._ranked[_MOST_ALIKE:]) - _MOST_UNLIKE, 0)


def cards_of(decision: Deliberation, subject: Deliberation | Candidate) -> list[Card]:
    """For the cases of the decision itself, or of a candidate."""
    if not (cases := subject.cases):
        return []
    action = decision._model.search.data.schema.action.encode(subject.action)
    rows = [case._shown[0] for case in cases]
    return [
        Card(case, row, shares, contrasts(decision, [case], median=True))
        for case, row, shares in zip(cases, rows, likeness(decision, action, rows), strict=True)
    ]


def overall_shares(cards: Sequence[Card]) -> Floats:
    return np.array([card.case.weight for card in cards]) @ np.array([c.shares for c in cards])


def worth_plotting(decision: Deliberation, shares: Floats) -> list[Series]:
    """The features with the largest shares, of those that change within an episode if any do.

    Those that the present lacks come last.
    """
    data = decision._model.search.data
    seen, firsts = data.observations, data.starts[:-1]
    moving = np.any(np.fmax.reduceat(seen, firsts) > np.fmin.reduceat(seen, firsts), axis=0)
    ranked = [int(j) for j in np.argsort(-shares[:-1], kind="stable")]
    ranked.sort(key=lambda j: bool(np.isnan(decision._history.observations[-1, j])))
    chosen = [j for j in ranked if moving[j]] or ranked
    return [feature_series(data.schema, j) for j in chosen[:_MOST_PLOTTED]]


def histories(
    decision: Deliberation, cards: Sequence[Card], shares: Floats, outcomes: Outcomes
) -> tuple[Markup, dict[Card, list[tuple[str, Markup]]]]:
    """Draw each card's history over the present one, on scales that all cards share.

    Returns:
        Definitions for the page to hold once, and each card's plots with their titles.
    """
    schema = decision._model.search.data.schema
    columns = worth_plotting(decision, shares) + action_series(schema)
    columns += [Series(schema.reward, "rewards")] if schema.reward and outcomes.stepwise else []
    if decision._model.search.data.one_step:  # there is no history to draw
        columns = []
    layers = [f"case{number}" for number in range(len(cards))]
    definitions = Markup()
    plots: dict[Card, list[tuple[str, Markup]]] = {card: [] for card in cards}
    for number, series in enumerate(columns):
        drawing = history_plot(decision, [card.row for card in cards], series, f"history{number}")
        definitions += drawing.layers(layers)
        description = f"{show(series.name)} in this case and in the present"
        for card, layer in zip(cards, layers, strict=True):
            blank = np.isnan(around(card.row, series)).all()
            plot = Markup() if blank else drawing.layered(description, layer)
            plots[card].append((series.name, plot))
    return definitions, plots

"""The report on one decision."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from markupsafe import Markup

from abc_control.common.errors import InputError
from abc_control.common.panels import Panel
from abc_control.explain.chain import chain_of
from abc_control.explain.choice import describe_roles, describe_value, expected_of, return_titles
from abc_control.explain.contrast import candidate_for, passed_over
from abc_control.explain.outcomes import Outcomes
from abc_control.explain.outlook import outlook_panel
from abc_control.explain.what_if import WhatIf
from abc_control.method.deliberation import Deliberation
from abc_control.method.results import Candidate
from abc_control.report.cards import Card, cards_of, histories, overall_shares
from abc_control.report.page import render_decisions
from abc_control.report.plots import candidate_plot, residual_plot
from abc_control.report.similarity import contrasts
from abc_control.report.thresholds import thresholds

_MOST_UNFOLDED = 20  # features in the blend's table, besides those that are far from the present
_LEADING = 3  # features shown for each row of the chain


def decision_page(
    decision: Deliberation, versus: Any, panels: Iterable[Panel], what_if: WhatIf | None = None
) -> str:
    model, data = decision._model, decision._model.search.data
    outlook = outlook_panel(decision)
    sections = [_section(panel) for panel in (*panels, *([outlook] if outlook else ()))]
    outcomes = Outcomes(data)
    logged = data.schema.action.decode(decision._history.actions[-1])
    pair = data.schema.action.encode(decision.action)[None], decision._history.actions[-1:]
    agrees = logged is not None and bool(data.schema.action.agree(data.actions, *pair)[0])
    other = _rival(decision, versus if versus is not None or agrees else logged)
    cards, other_cards = cards_of(decision, decision), []
    if other is not None and other is not decision.candidates[0]:
        if decision.probabilities is None:
            other_cards = cards_of(decision, other)
        else:
            other_cards = [card for card in cards if card.case.action == other.action]

    plots: dict[Card, list[tuple[str, Markup]]] = {}
    definitions, features, shares = Markup(), [], np.zeros(1)
    if drawn := list(dict.fromkeys(cards + other_cards)):
        shares = overall_shares(cards or other_cards)
        definitions, plots = histories(decision, drawn, shares, outcomes)
    if cards:
        pairs = zip(contrasts(decision, decision.cases), shares[:-1].tolist(), strict=True)
        features = sorted(pairs, key=lambda pair: -pair[1])

    further, ordinary = features[_MOST_UNFOLDED:], model.calibration.residuals
    finite, slider = ordinary[np.isfinite(ordinary)], thresholds(decision)
    scores, shifts = candidate_plot(decision, slider.stops, slider.start)
    return render_decisions(
        "decision.html",
        [decision],
        decision=decision,
        outcomes=outcomes,
        logged=logged,
        agrees=agrees,
        passed_over=passed_over(decision),
        value=describe_value(model),
        return_titles=return_titles(model),
        roles=describe_roles(model),
        expected=expected_of(decision),
        n_ordinary=len(ordinary),
        exceeds=float(np.mean(ordinary < decision.residual)) if len(ordinary) else None,
        residual_plot=residual_plot(decision, finite) if len(finite) else "",
        cards=cards,
        definitions=definitions,
        plots=plots,
        features=features[:_MOST_UNFOLDED] + [pair for pair in further if pair[0].far],
        folded=[pair for pair in further if not pair[0].far],
        earlier_share=float(shares[-1]),
        slider=slider,
        candidate_plot=scores,
        shifts=shifts,
        other=other,
        other_cards=other_cards,
        asked=versus is not None,
        what_if=what_if,
        chain=chain_of(decision),
        leading=[feature.name for feature, _ in features[:_LEADING]],
        panels=sections,
    )


def _rival(decision: Deliberation, action: Any) -> Candidate | None:
    if action is not None:
        return candidate_for(decision, action)
    return decision.candidates[1] if len(decision.candidates) > 1 else None


def _section(panel: Panel) -> tuple[str, Markup, list[str]]:
    if not (isinstance(getattr(panel, "title", None), str) and hasattr(panel, "to_html")):
        raise InputError(f"a panel needs a title and a to_html method; got {type(panel).__name__}.")
    return panel.title, Markup(panel.to_html()), list(getattr(panel, "warnings", ()))

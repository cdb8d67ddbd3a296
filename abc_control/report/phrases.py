"""What the templates of decisions and of episodes are both given."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from abc_control.explain.caveats import MISSING, describe_forbidden, describe_left_out
from abc_control.explain.figures import show_logged, show_reading, show_residual, show_return
from abc_control.explain.harms import describe_harms
from abc_control.explain.logged import CAUTION, describe_logged
from abc_control.explain.outcomes import Outcomes, count_cases, count_episodes
from abc_control.explain.overview import show_ranges
from abc_control.explain.support import describe_support, matches
from abc_control.method.results import Recommendation
from abc_control.storage.fingerprint import fingerprint


def phrases(decisions: Sequence[Recommendation], outcomes: Outcomes) -> dict[str, Any]:
    """The context for a page on one decision, or on all those of an episode."""
    last = decisions[-1]
    model, data = last._model, last._model.search.data
    gaps = model.search.encoder.scaler.gaps.any() or np.isnan(last._history.observations).any()
    return {
        "model": model,
        "data": data,
        "schema": data.schema,
        "fingerprint": fingerprint(model),
        "outcomes": outcomes,
        "forbidden": describe_forbidden(decisions),
        "left_out": describe_left_out(last),
        "missing": MISSING if gaps else None,
        "caution": CAUTION,
        "compared": describe_logged,
        "harms": describe_harms,
        "matches": matches,
        "support": describe_support,
        "amount": partial(show_return, model),
        "count_cases": count_cases,
        "count_episodes": count_episodes,
        "last_reading": _last_reading,
        "ranges": show_ranges,
        "reading": show_reading,
        "residual": show_residual,
        "taken": partial(show_logged, data.schema.action),
    }


def _last_reading(decision: Recommendation, column: int) -> tuple[Any, int] | None:
    """A feature's latest value in the history, and how many steps ago that was."""
    values = decision._history.observations[::-1, column]
    ago = int(np.argmax(~np.isnan(values)))
    value = decision._model.search.data.schema.features[column].decode(values[ago])
    return None if value is None else (value, ago)

"""Find the reading that is likeliest to have set off the alarms.

One faulty sensor spoils the predictions of every reading that is predicted from it. So each suspect
is left out in turn, and the others are predicted without it. The source is the suspect without
which the least surprise remains.
"""

from collections.abc import Mapping

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.evaluation.monitoring.surprises import Expectations, Surprises
from abc_control.solvers.arrays import Ints

_MOST_SUSPECTS = 8  # each costs a regression
_ORDINARY = 0.8  # of the surprise that raises an alarm
_ALIKE = 0.1  # of what remains; a suspect that leaves only so much more explains as well


def sources_of(
    expectations: Expectations, log: Dataset, rows: Ints, plain: Mapping[str, bool]
) -> list[str]:
    """The features that could each explain the alarms in these rows, the likeliest first.

    Args:
        plain: The features that are amiss by themselves, and whether they are frozen or missing.
    """
    if dead := [name for name, stuck in plain.items() if stuck]:
        return dead
    own = _remaining(expectations.surprises(log, rows), plain)
    suspects = sorted(own, key=lambda name: -own[name])[:_MOST_SUSPECTS]
    left = {}
    for name in suspects:
        others = _remaining(expectations.without(name).surprises(log, rows), plain)
        left[name] = sum(max(size, 0.0) for other, size in others.items() if other != name)
    return [name for name in suspects if left[name] <= min(left.values()) + _ALIKE]


def _remaining(surprises: Surprises, plain: Mapping[str, bool]) -> dict[str, float]:
    """By reading, how far its greatest surprise is beyond the ordinary, on a log scale."""
    peaks = np.log(np.maximum(surprises.sizes.max(axis=0) / _ORDINARY, surprises.jumps).clip(1e-9))
    found = dict(zip(surprises.readings, peaks.tolist(), strict=False))
    return found | {name: max(found.get(name, 0.0), 0.0) + 1 for name in plain}

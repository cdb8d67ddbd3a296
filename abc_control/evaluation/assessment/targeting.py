"""The gain from giving an action to a share of the people, the likeliest to profit first."""

import numpy as np

from abc_control.common.text import show_action
from abc_control.corpus.labels import label_key
from abc_control.estimation.steps import Steps
from abc_control.evaluation.assessment.results import Targeting
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.results import verdict_of
from abc_control.evaluation.verdict import reliable
from abc_control.method.estimate import Estimate, Z, around
from abc_control.solvers.arrays import Floats
from abc_control.solvers.statistics import standard_error

SHARES = np.linspace(0, 1, 21)
_LEAST_UNITS, _MOST_CURVES = 200, 4
_NOTHING = 0, "none", "no", "off", "control", "placebo", "nothing"  # labels for no treatment
_TIE = 1e-9  # of the returns' spread


def targeting_of(judged: Judged) -> dict[str, Targeting]:
    """For separate decisions: a Qini curve for each of the commonest actions, over no treatment."""
    model, steps, worths = judged.model, judged.steps, judged.advice.worths
    if not (worths.size and steps.log.one_step) or steps.n_units < _LEAST_UNITS:
        return {}
    names = [show_action(label) for label in steps.log.schema.action.labels or ()]
    base = _untreated(steps, judged.commonest)
    codes = [code for code in judged.commonest if code != base][:_MOST_CURVES]
    tie, found = _TIE * model.calibration.return_scale or 1.0, {}
    for code in codes:
        effect = judged.for_everyone(code) - judged.for_everyone(base)
        if reliable(effect):
            priorities = np.round((worths[:, code] - worths[:, base]) / tie)
            found[names[code]] = qini(steps, priorities, effect.corrected, names[base])
    return found


def _untreated(steps: Steps, commonest: list[int]) -> int:
    """The control; or else an action whose label means none; or else the commonest."""
    schema = steps.log.schema
    if schema.control_code is not None:
        return schema.control_code
    assert schema.action.labels is not None
    openings = (label_key(str(label).partition(" ")[0]) for label in schema.action.labels)
    named = (code for code, key in enumerate(openings) if key in _NOTHING)
    return next(named, commonest[0])


def qini(steps: Steps, priorities: Floats, effects: Floats, baseline: str) -> Targeting:
    """Equal priorities share their place, as if a draw settled them.

    Args:
        priorities: (n_units,) the highest is treated first, and NaN last.
        effects: (n_units,) noisy but unbiased estimates of each one's gain from the action.
    """
    ranks = np.unique(-np.nan_to_num(priorities, nan=-np.inf), return_inverse=True)[1]
    sizes = np.bincount(ranks, steps.weights) / steps.n_units
    before, sizes = (sizes.cumsum() - sizes)[ranks], sizes[ranks].clip(1e-300)

    def estimate(terms: Floats) -> Estimate:
        mean = steps.mean(terms)
        reach = Z * float(standard_error(steps.weights * (terms - mean), steps.clusters))
        return around(mean, reach)

    gains = tuple(estimate(effects * ((share - before) / sizes).clip(0, 1)) for share in SHARES)
    area = estimate((effects - gains[-1].value) * (0.5 - before - sizes / 2))
    return Targeting(baseline, tuple(SHARES.round(2).tolist()), gains, area, verdict_of(area))

"""How often a controller would do each harm, by held-out episodes."""

from collections.abc import Mapping

import numpy as np

from abc_control.common.constants import GRACE
from abc_control.common.text import show_list
from abc_control.estimation.harm_rates import excesses, logged_rate, rate_change
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.modelled import Modelled
from abc_control.evaluation.results import HarmRate, Standing, Verdict
from abc_control.evaluation.verdict import reliable
from abc_control.method.estimate import Estimate, clipped, moved
from abc_control.method.harms import HarmLimit


def harm_rates(judged: Judged, modelled: Modelled | str) -> dict[str, HarmRate]:
    harms = judged.model.calibration.harms
    return {harm.name: _rate(judged, modelled, k) for k, harm in enumerate(harms)}


def _rate(judged: Judged, modelled: Modelled | str, k: int) -> HarmRate:
    """A harm that may be no commoner than in the log is set against these episodes' own rate."""
    steps, harm = judged.steps, judged.model.calibration.harms[k]
    given = (judged.model.search.config.harm_limits or {}).get(harm.name)
    logged, exposure = logged_rate(steps, k)
    limit = logged if given is None else given
    if not exposure:
        return HarmRate(harm.limit, None, None, None, "cannot tell", harm.event)
    gain, rate, in_model = rate_change(judged.encoder, steps, k), None, None
    if logged > 0 and reliable(gain):  # with no harm in these episodes, the interval has no width
        luck = 0.0 if given is None else steps.per_unit(excesses(steps, k)[steps.rows])
        rate = _possible(harm, gain.estimate(luck), logged)
    if isinstance(modelled, Modelled):
        in_model = _possible(harm, modelled.harm_change(k), logged)
    standing = standing_of(limit or harm.limit, rate, in_model)
    return HarmRate(limit, logged, rate, in_model, standing, harm.event)


def _possible(harm: HarmLimit, change: Estimate, logged: float) -> Estimate:
    return clipped(moved(change, logged), 0, 1 if harm.event else np.inf)


def standing_of(limit: float, rate: Estimate | None, in_model: Estimate | None = None) -> Standing:
    """A model of the system may condemn, and never approves."""
    if any(one and (one.low or 0.0) > GRACE * limit for one in (rate, in_model)):
        return "over"
    sure = rate is not None and rate.high is not None and rate.high <= GRACE * limit
    return "within" if sure else "cannot tell"


def verdict_with_harms(
    verdict: Verdict, reason: str, harms: Mapping[str, HarmRate]
) -> tuple[Verdict, str]:
    """No gain makes up for a harm that passes its limit, and is commoner than in the log."""
    passing = describe_passing(harms)
    if verdict != "worse" and any(one.standing == "over" and one.worsens for one in harms.values()):
        alone = f"By the reward alone, {reason[0].lower()}{reason[1:]}"
        return "worse", f"The controller looks worse than the log. {passing} {alone}"
    return verdict, f"{reason} {passing}".strip()


def describe_passing(harms: Mapping[str, HarmRate]) -> str:
    over = [name for name, one in harms.items() if one.standing == "over"]
    return f"It is likely to pass the limit on the harm {show_list(over)}." * bool(over)

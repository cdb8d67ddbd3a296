"""Say whether the estimate can be relied on, and what it shows."""

import numpy as np

from abc_control.common.text import show
from abc_control.corpus.dropout import leaving_hazards
from abc_control.estimation.doubly_robust import Gain
from abc_control.estimation.steps import LEAST_EPISODES, Steps
from abc_control.evaluation.results import Verdict, verdict_of
from abc_control.method.estimate import Estimate

_MOST_UNMATCHED = 0.25
_LONG_HORIZON = 30
CANNOT_TELL = "The data cannot tell whether the controller is better or worse than the log"


def doubt_on_overlap(gain: Gain) -> str | None:
    if gain.effective_size < LEAST_EPISODES:
        units = "episodes" if gain.clusters.max() + 1 == len(gain.clusters) else "clusters"
        size = f"{gain.effective_size:.1f} effective {units}"
        return f"the estimate rests on {size}, and needs {LEAST_EPISODES}"
    if gain.unmatched > _MOST_UNMATCHED:
        return f"these episodes hold nothing like {gain.unmatched:.0%} of the controller's steps"
    return None


def doubt_on_dropout(steps: Steps) -> str | None:
    """Returns stop where a record does, which flatters whatever makes the unlucky leave."""
    log = steps.log
    lengths = np.diff(log.starts)
    left = ~log.terminal & ~log.continued & (lengths < lengths.max())
    if steps.block or left.sum() < LEAST_EPISODES or leaving_hazards(log, left) is None:
        return None
    return (
        "records stop early in a way that depends on their readings, so their returns are not "
        "comparable (if those are real ends, give the terminal flag; if people dropped out, give "
        "their final result as the outcome)"
    )


def reliable(gain: Gain) -> Estimate | None:
    return None if doubt_on_overlap(gain) else gain.estimate()


def verdict(
    gain: Estimate,
    modelled: Estimate | None,
    thin: str | None,
    drift: str | None,
    horizon: int,
    unit: str = "episode",
) -> tuple[Verdict, str]:
    """The doubly robust verdict, unless the gain in a world model is surely a loss."""
    word, reason = _by_log(gain, thin, drift, horizon, unit)
    if word == "worse" or drift or modelled is None or verdict_of(modelled) != "worse":
        return word, reason
    logged = "The logged rewards alone cannot tell."
    if word == "better":
        logged = "The logged rewards suggest a gain, but they cannot show harm that the log lacks."
    loss = f"in a model of the system, {_interval(modelled, unit)}"
    return "worse", f"The controller looks worse than the log: {loss}. {logged}"


def _by_log(
    gain: Estimate, thin: str | None, drift: str | None, horizon: int, unit: str
) -> tuple[Verdict, str]:
    """The estimate rests on the held-out log alone, so drift does not excuse a loss."""
    long = (
        f" Over up to {horizon:,} steps the controller's path can stray far from the log's, "
        "so it takes many episodes to tell."
    ) * int(horizon >= _LONG_HORIZON)
    if thin or gain.low is None:
        return "cannot tell", f"{CANNOT_TELL}: the estimate cannot be relied on.{long}"
    word, interval = verdict_of(gain), _interval(gain, unit)
    if drift and word != "worse":
        return "cannot tell", f"{CANNOT_TELL}: the system seems to have changed since the fit."
    if word == "cannot tell":
        return word, f"{CANNOT_TELL}: {interval}.{long}"
    return word, f"The controller looks {word} than the log: {interval}."


def _interval(gain: Estimate, unit: str) -> str:
    return f"the gain lies between {show(gain.low, 3)} and {show(gain.high, 3)} per {unit}"

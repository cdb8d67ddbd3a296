"""What an evaluation found."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal

from abc_control.common.messages import counted
from abc_control.common.text import aligned, show, wrapped
from abc_control.method.estimate import Estimate
from abc_control.method.harms import show_rate

Verdict = Literal["better", "worse", "cannot tell"]
Standing = Literal["within", "over", "cannot tell"]
_THREE_DIGITS = partial(show, digits=3)


def verdict_of(gain: Estimate | None) -> Verdict:
    """By the side of 0 on which its whole interval lies."""
    if gain is None or gain.low is None or gain.high is None:
        return "cannot tell"
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "cannot tell"


@dataclass(frozen=True)
class HarmRate:
    """One harm, on the episodes of an evaluation.

    Attributes:
        limit: The one that was given, or else the log's rate.
        logged: Its rate in these episodes as they were logged; None if they do not show it.
        rate: Under the controller, by the doubly robust estimate or by rollouts; None if that
            cannot be relied on.
        modelled: The same in a model of the system, if one can judge.
        standing: "within" if the rate's interval keeps the limit, give or take a tenth; "over" if
            either interval lies beyond that; or else "cannot tell".
        event: Whether it either happens or does not, so that its rates are shares.
    """

    limit: float
    logged: float | None
    rate: Estimate | None
    modelled: Estimate | None
    standing: Standing
    event: bool

    @property
    def worsens(self) -> bool:
        """Whether it would surely be commoner than in the log."""
        lows = (one.low or 0.0 for one in (self.rate, self.modelled) if one)
        return max(lows, default=0.0) > (self.logged or 0.0)


def harm_table(harms: Mapping[str, HarmRate]) -> list[list[str]]:
    """With its head."""
    modelled = any(one.modelled for one in harms.values())
    table = [["Harm", "Standing", "Limit", "In the log", "Estimated", *["In a model"] * modelled]]
    for name, one in harms.items():
        form = partial(show_rate, event=one.event)
        rates = [written(rate, form) for rate in (one.rate, one.modelled)[: 1 + modelled]]
        table.append([show(name), one.standing, form(one.limit), form(one.logged), *rates])
    return table


@dataclass(frozen=True)
class Evaluation:
    """A controller's record on episodes that it was not fitted on. ``print`` lays it out.

    The dictionaries are keyed by method: "dr" (doubly robust), "fqe" (the same before its
    correction), "model" (in a world model, if one can judge) or "rollouts".

    Attributes:
        n_episodes: How many were evaluated.
        n_steps: Their decisions.
        supported: The share of decisions that were supported.
        agreement: The share of steps at which the log took the same action.
        agreement_on_changes: The same, where the logged action differs from the one before.
        repetition: The agreement of merely repeating the last action, for comparison.
        logged_value: The log's own mean discounted return.
        values: The controller's mean discounted return.
        gains: Each of those less ``logged_value``.
        effective_sample_sizes: How many equally weighted episodes each value is worth.
        doubts: Why a method should not be relied on here.
        total_reward: The mean undiscounted return of rollouts.
        probabilities: Whether those of the logged actions were "logged" or "estimated".
        verdict: How the controller compares with the log. None without rewards, or without a log.
        reason: The verdict in a sentence or two.
        notes: What was assumed or left out.
        actions: The value of giving everyone each discrete action, by its name. It is given for
            separate decisions, for lotteries, and where a control is named.
        control: The name of that control.
        best_action: The one of ``actions`` with the highest value in these episodes.
        over_control: The controller's gain over giving everyone the control.
        over_best: Its gain over giving everyone the best action.
        harms: By name, how often it would do each, beside the log and the limit.
    """

    n_episodes: int
    n_steps: int
    supported: Estimate
    agreement: Estimate | None = None
    agreement_on_changes: Estimate | None = None
    repetition: Estimate | None = None
    logged_value: Estimate | None = None
    values: dict[str, Estimate] = field(default_factory=dict)
    gains: dict[str, Estimate] = field(default_factory=dict)
    effective_sample_sizes: dict[str, float] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    total_reward: Estimate | None = None
    probabilities: Literal["logged", "estimated"] | None = None
    verdict: Verdict | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    actions: dict[str, Estimate] = field(default_factory=dict)
    control: str | None = None
    best_action: str | None = None
    over_control: Estimate | None = None
    over_best: Estimate | None = None
    harms: dict[str, HarmRate] = field(default_factory=dict)

    def _rivals(self) -> dict[str, Estimate]:
        pairs = (
            ("the control", self.control, self.over_control),
            ("the best action", self.best_action, self.over_best),
        )
        return {f"over {role}, {name}": gain for role, name, gain in pairs if gain}

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return asdict(self) | {"notes": list(self.notes)}

    def __str__(self) -> str:
        shares = {
            "Supported decisions": self.supported,
            "Agreement with the log": self.agreement,
            "  where its action changes": self.agreement_on_changes,
            "  of just repeating the last action": self.repetition,
        }
        parts = [
            f"{counted(self.n_episodes, 'episode')}, {counted(self.n_steps, 'decision')}. "
            "In brackets: 95% intervals.",
            aligned([[name, written(s, "{:.1%}".format)] for name, s in shares.items() if s]),
            self._value_table(),
            aligned(harm_table(self.harms)) if self.harms else "",
            wrapped(self.reason),
            wrapped(*[f"- In doubt: {doubt}." for doubt in set(self.doubts.values())]),
            wrapped(*[f"- {note}" for note in self.notes]),
        ]
        return "\n\n".join(filter(None, parts))

    def _value_table(self) -> str:
        if self.logged_value is None:
            rows = {"Discounted return": self.values.get("rollouts"), "Return": self.total_reward}
            return aligned([[name, written(value)] for name, value in rows.items() if value])
        table = [
            ["Discounted return of the log", written(self.logged_value)],
            ["  of the controller (doubly robust)", written(self.values.get("dr"))],
            *([f"  of {name} for everyone", written(v)] for name, v in self.actions.items()),
            ["Gain", written(self.gains.get("dr")) + " (in doubt)" * bool(self.doubts)],
        ]
        if "model" in self.gains:
            table.append(["  in a model of the system", written(self.gains["model"])])
        table += [[f"  {name}", written(gain)] for name, gain in self._rivals().items()]
        table.append(["Effective episodes", f"{self.effective_sample_sizes['dr']:,.0f}"])
        return aligned(table)


def written(estimate: Estimate | None, form: Callable[[Any], str] = _THREE_DIGITS) -> str:
    """With its interval in brackets."""
    if estimate is None:
        return "-"
    numbers = estimate.value, estimate.low, estimate.high
    value, low, high = ("-" if n is None else form(n) for n in numbers)
    return value if estimate.low is None else f"{value} [{low}, {high}]"

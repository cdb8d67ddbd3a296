"""The options of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

from abc_control.common.checks import check_fields, real, whole
from abc_control.common.errors import InputError
from abc_control.common.text import plain
from abc_control.corpus.action_limits import Limits, limits_of

USUAL, HOLD = "usual-practice", "hold-last"
CHOICES = {
    "belief": ("auto", "dynamics", "planned", "response"),
    "encoder": ("mlp", "gru", "identity"),
    "heads": ("all", "value"),
    "candidates": ("logged", "uniform"),
    "values": ("consistent", "logged"),
}
# name: (kind, lowest, highest, any ends that are excluded)
RANGES = {
    "belief_dim": (whole, 1, 256),
    "history": (whole, 1, 256),
    "n_updates": (whole, 1),
    "held_out": (real, 0, 0.5, 0),
    "n_neighbors": (whole, 1, 10_000),
    "n_candidates": (whole, 1, 10_000),
    "max_cases": (whole, 1000),
    "discount": (real, 0, 1),
    "trace_decay": (real, 0, 1),
    "residual_penalty": (real, 0, inf, inf),
    "evidence_penalty": (real, 0, inf, inf),
    "action_width": (real, 0, inf, inf),
    "distance_weight": (real, 0, 1),
    "pool_radius": (real, 0, inf, inf),
    "epsilon": (real, 0, inf),
    "quantile": (real, 0, 1, 0),
    "miss_rate": (real, 0, 1, 0, 1),
    "seed": (whole, 0, 2**63 - 1),
}
_PAPER: dict[str, Any] = {
    **{"belief": "dynamics", "encoder": "gru", "heads": "value", "history": 8, "values": "logged"},
    **{"candidates": "uniform", "n_candidates": 100, "usual_practice": False},
    **dict.fromkeys(("residual_penalty", "evidence_penalty", "distance_weight", "action_width"), 0),
    "pool_radius": 0,
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """How to fit a controller. One set of defaults is meant to serve every task.

    Attributes:
        belief: What makes cases alike: the same predicted next step ("dynamics"), or the same
            response to the action, by the logged returns ("response") or by rollouts in a world
            model ("planned"). "auto" tries controllers and keeps one, unless there are no rewards
            or one of the dynamics belief's own options is set: ``encoder``, ``heads``,
            ``candidates``, ``values``, ``action_width`` or ``pool_radius``. A named belief is not
            tried in a world model, so nothing checks how it behaves over an episode.
        encoder: Of the dynamics belief: "mlp" (two layers and a linear skip; the same as None),
            "gru", or "identity" (no learning). In Python, also your own torch module, which is
            trained with the heads, or any fixed function of a batch of windows.
        heads: What a learned dynamics belief predicts: "all" that follows a step, or only the
            logged return ("value"). Then the belief is the last layer, with no skip path or lasso.
        belief_dim: The length of a learned belief. A hull has at most one more case than this.
        history: How many steps the encoder sees; 1 is the present only. None is 4 for
            cohorts; the dynamics belief chooses between 1 and 4 on held-out episodes.
            With over 600 inputs a step, None is 1.
        n_updates: The most training batches. Small logs and early stopping take fewer.
        held_out: The share of episodes that stop the training and calibrate the threshold.
        device: Where torch trains: "auto" takes a GPU if there is one. Deciding uses the CPU.
        n_neighbors: The most nearest cases that a hull may draw on. Cohorts take at most 4, and
            discrete imitation may choose fewer.
        n_candidates: How many continuous actions a decision weighs. Discrete ones are all weighed.
        max_cases: A log with more rows is pooled into at most about this many cases, by a fit on
            half as many rows. Every row still counts, and can be cited.
        candidates: Continuous candidates are "logged" in similar histories, or "uniform" samples
            of the logged range.
        values: "consistent" lets the corpus value itself; "logged" takes each row's own return.
        discount: γ, per step. It must be at most 0.9999 for consistent values.
        trace_decay: λ, the share of a case's future that is its own logged continuation.
        residual_penalty: Score lost per unit of residual, in standard deviations of the returns.
            None chooses from 1 to 5, by how well cases predict held-out episodes.
        evidence_penalty: Score lost to thin evidence, in standard errors of a case's value. A
            departure from usual practice must win by half as many of the difference. 0 takes the
            cases at their word, without asking whether the log shows any effect.
        usual_practice: Whether to keep to what the log usually does, unless the cases favour
            another action. Otherwise the best supported score wins outright.
        distance_weight: A residual is at least this share of the distance to the cases. With 0,
            cases need not be near the present in its features either.
        action_width: Continuous actions within about this many standard deviations are alike.
            Evidence is thinner for one that few similar histories took; 0 leaves that out.
        pool_radius: Rows whose beliefs are this close pool into one case. None pools only equal
            ones, but chooses on held-out episodes when imitating discrete actions.
        epsilon: The largest residual of a supported candidate.
        quantile: Instead, the share of each decision's candidates that count as supported,
            but at least two.
        miss_rate: With neither, epsilon is set so that this share of held-out steps exceed it.
        seed: Fixes the split, the training and uniform candidates.
        limits: What the controller may not do.
        harm_limits: By harm, the highest rate that is allowed, such as a share of the steps. A harm
            that is not listed may be no commoner than in the log.
        fallback: For an unsupported step: "usual-practice", "hold-last" or a fixed action. In
            Python, also a function of the features by name and the last action.
    """

    belief: Literal["auto", "dynamics", "planned", "response"] = "auto"
    encoder: Literal["mlp", "gru", "identity"] | Callable[[Any], Any] | None = None
    heads: Literal["all", "value"] = "all"
    belief_dim: int = 12
    history: int | None = None
    n_updates: int = 6000
    held_out: float = 0.15
    device: str = "auto"
    n_neighbors: int = 64
    n_candidates: int = 16
    max_cases: int = 500_000
    candidates: Literal["logged", "uniform"] = "logged"
    values: Literal["consistent", "logged"] = "consistent"
    discount: float = 0.99
    trace_decay: float = 0.5
    residual_penalty: float | None = None
    evidence_penalty: float = 2.0
    usual_practice: bool = True
    distance_weight: float = 0.1
    action_width: float = 0.5
    pool_radius: float | None = None
    epsilon: float | None = None
    quantile: float | None = None
    miss_rate: float = 0.01
    seed: int = 0
    limits: Limits | None = None
    fallback: Any = USUAL
    harm_limits: Mapping[str, float] | None = field(default=None, hash=False)

    @classmethod
    def paper(cls, **changes: Any) -> "Config":
        """The method of Sun et al. (2023) and nothing else, but for any ``changes``.

        A recurrent encoder over 8 steps learns the logged returns through a linear head. Of 100
        uniform candidates, the 30% with the least residual pass, and the best value wins.
        """
        threshold: dict[str, Any] = (
            {} if changes.keys() & {"epsilon", "miss_rate"} else {"quantile": 0.3}
        )
        return cls(**_PAPER | threshold | changes)

    def __post_init__(self) -> None:
        own = {"encoder": (self.encoder,)} if callable(self.encoder) else {}
        check_fields(self, CHOICES | own, RANGES)  # type: ignore[arg-type]
        fallback = plain(self.fallback) if not callable(self.fallback) else self.fallback
        vars(self)["fallback"] = tuple(fallback) if isinstance(fallback, list) else fallback
        vars(self)["limits"] = limits_of(self.limits)
        vars(self)["harm_limits"] = _checked_harm_limits(self.harm_limits)
        if self.limits and self.values == "logged":
            raise InputError(
                'logged returns count on actions that limits forbid. Set values="consistent".'
            )
        if isinstance(self.encoder, type):
            raise InputError(f"encoder is the class {self.encoder.__name__}; give an instance.")
        if not isinstance(self.device, str):
            raise InputError(f'device is {self.device!r}; give a name such as "cpu" or "cuda".')
        if not isinstance(self.usual_practice, bool):
            raise InputError(f"usual_practice is {self.usual_practice!r}; give True or False.")
        if self.belief in ("planned", "response") and (names := dynamics_options(self)):
            raise InputError(
                f'{names[0]} is an option of the dynamics belief, but belief is "{self.belief}". '
                "Leave one of them out."
            )
        if self.epsilon is not None and self.quantile is not None:
            raise InputError("epsilon and quantile are two forms of one threshold; give only one.")
        if self.discount > 0.9999 and self.values == "consistent":
            raise InputError(
                f"discount is {self.discount}, but consistent values need at most 0.9999 to "
                'settle. Lower it, or set values="logged".'
            )


def _checked_harm_limits(given: Any) -> dict[str, float] | None:
    if not isinstance(given, Mapping | None):
        raise InputError('harm_limits must give rates by name, as in {"low": 0.02}.')
    return {
        name: real(f"the limit on the harm {name!r}", limit, 0, inf, inf)
        for name, limit in (given or {}).items()
    } or None


def dynamics_options(config: Config) -> list[str]:
    """The options that are set, of those that only the dynamics belief has."""
    names = "encoder", "heads", "candidates", "values", "action_width", "pool_radius"
    return [name for name in names if getattr(config, name) != getattr(Config, name)]

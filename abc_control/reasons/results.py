"""What the explanation methods return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from abc_control.common.text import plain
from abc_control.reasons import plots, wording
from abc_control.reasons.proofs import Proof, Proofs, Witness
from abc_control.reasons.prover import Features, Prover
from abc_control.solvers.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reason(Proof):
    """Features that guarantee an action: held fixed, the others cannot change it.

    Attributes:
        features: Sorted indices from 0.
        names: The names of all the network's features.
        input: (n_inputs,) the input explained.
        action: Its action; a tuple if there are several heads.
        radius: (n_inputs,) the radius asked for.
        proved_radius: (n_inputs,) the radius at which the guarantee is proved. Only the
            order-free method, when not completed, gives less than ``radius``.
        lower: (n_inputs,) with ``upper``, the box throughout which the action is proved.
        upper: (n_inputs,).
        witnesses: One for each feature that is proved to be needed.
        unproved: The features without a witness, which stay because a query was undecided.
        minimal: Whether it is proved that the set holds at ``radius`` and no feature can go.
        optimal: Whether it is proved that no reason is smaller or cheaper; None if not asked.
        cost: The sum of the features' costs; None without costs.
        tolerance: The least lead of one output over another that counts as a lead.
        n_unknown: How many queries timed out or fell within the tolerance.
    """

    def __str__(self) -> str:
        return wording.describe_reason(self)

    def __repr__(self) -> str:
        return f"Reason(action={self.action!r}, features={self.features}, minimal={self.minimal})"

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON takes them."""
        return plain(self)

    def plot(self) -> Figure:
        """Draw which features are held, how far the others may move, and the witnesses."""
        return plots.plot_reason(self)


class Reasons(Proofs):
    """The minimal reasons for one action, and what they prove about each feature.

    Attributes:
        reasons: Those found, smallest first. There is at least one.
        complete: Whether it is proved that there are no others.
        always: Features proved to be in every minimal reason.
        sometimes: Features proved to be in some, and not in others.
        never: Features proved to be in none.
        undecided: The other features; empty if ``complete``.
        n_unknown: How many queries timed out or fell within the tolerance.
    """

    reasons: list[Reason]

    def __str__(self) -> str:
        return wording.describe_reasons(self)

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON takes them."""
        return plain(self)

    def plot(self) -> Figure:
        """Draw which features each reason holds."""
        return plots.plot_reasons(self)


def reason_from(
    prover: Prover,
    held: Features,
    *,
    share: float = 1.0,
    optimal: bool | None = None,
    cost: float | None = None,
) -> Reason:
    """Present a set that is proved at a share of the radius, with the witnesses known so far."""
    network, free, features = prover.network, prover.everything - held, sorted(held)
    # Below the full radius the free features can change the action themselves, so a witness that
    # moves them would show nothing about a held one.
    helpers = free if share == 1 else frozenset[int]()
    points = {feature: prover.witness(helpers | {feature}) for feature in features}
    unproved = [feature for feature, point in points.items() if point is None]

    def action(point: Floats) -> Any:
        labels = [network.labels[best] for best, _ in network._contests(point)]
        return labels[0] if len(labels) == 1 else tuple(labels)

    lower, upper = prover.box(free, share)
    return Reason(
        features=features,
        names=network.names,
        input=prover.x,
        action=action(prover.x),
        radius=prover.radius,
        proved_radius=prover.radius * share,
        lower=lower,
        upper=upper,
        witnesses=[Witness(i, at, action(at)) for i, at in points.items() if at is not None],
        unproved=unproved,
        minimal=share == 1 and not unproved,
        optimal=optimal,
        cost=cost,
        tolerance=prover.verifier.tolerance,
        n_unknown=prover.n_unknown,
    )

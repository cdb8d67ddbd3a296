"""Put reasons into words."""

from collections.abc import Iterable
from decimal import ROUND_DOWN, Context

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import show
from abc_control.reasons.proofs import Proof, Proofs, Witness
from abc_control.solvers.arrays import Floats

_MOST_NAMED = 4


def describe_reason(reason: Proof) -> str:
    """The guarantee, a line for each feature, and what is and is not proved."""
    witnesses = {witness.feature: witness for witness in reason.witnesses}
    width = max(len(show(name)) for name in reason.names)
    lines = [guarantee(reason)]
    for i, name in enumerate(reason.names):
        value, low, high = (_at(reason, at, i) for at in (reason.input, reason.lower, reason.upper))
        state = f"free from {low} to {high}"
        if i in witnesses:
            state = f"held at {value}; {_change(reason, witnesses[i])}"
        elif i in reason.unproved:
            state = f"held at {value}; not proved to be needed"
        lines.append(f"  {show(name):<{width}}  {state}")
    return "\n".join([*lines, *status(reason)])


def guarantee(reason: Proof) -> str:
    """One sentence."""
    held, start = reason.features, f"The action stays {show(reason.action)} while"
    if not held:
        return f"{start} all features move {movement(reason)}."
    keep = "keeps this value" if len(held) == 1 else "keep these values"
    if len(held) == len(reason.names):
        return f"{start} {_names(reason, held)} {keep}. No feature is free to move."
    return f"{start} {_names(reason, held)} {keep} and the rest move {movement(reason)}."


def status(reason: Proof) -> list[str]:
    """Sentences that claim only what is proved."""
    lines = []
    if (reason.proved_radius < reason.radius).any():
        share = reason.proved_radius.max() / reason.radius.max()
        lines.append(
            f"This is proved at only {_at_most(100 * share, 3)}% of the radius asked for. "
            "Complete the set (--complete, or complete=True) for the full radius."
        )
    if reason.unproved:
        lines.append(
            f"Minimality is unproved: the check of {_names(reason, reason.unproved)} timed out "
            "or fell within the tolerance."
        )
    elif reason.minimal and reason.features:
        lines.append("Minimal: no held feature can be freed.")
    if reason.optimal is not None:
        kind = "smaller" if reason.cost is None else "cheaper"
        cost = "" if reason.cost is None else f"It costs {show(reason.cost, 6)}. "
        claim = f"No {kind} reason exists."
        if not reason.optimal:
            claim = f"A {kind} reason may exist: the search ran out of time or was undecided."
        lines.append(cost + claim)
    return lines


def describe_reasons(result: Proofs) -> str:
    """Each reason on a line, then the features by how often they are needed."""
    first = result.reasons[0]
    lines = [
        f"The action stays {show(first.action)} while any one of these sets keeps its values and "
        f"the rest move {movement(*result.reasons)}:"
    ]
    for reason in result.reasons:
        note = "" if reason.minimal else " (minimality unproved)"
        lines.append(f"  {_listing(first, reason.features) or '(no features)'}{note}")
    lines.append(extent(result))
    for label, features in roles(result).items():
        if features:
            lines.append(f"{label.capitalize()}: {_listing(first, features)}")
    return "\n".join(lines)


def extent(result: Proofs) -> str:
    found = counted(len(result.reasons), "reason")
    if result.complete:
        return f"{found} in all: no other minimal set exists."
    return f"{found} found. Others may exist: the search ran out of time or was undecided."


def roles(result: Proofs) -> dict[str, list[int]]:
    return {
        "always needed": result.always,
        "sometimes needed": result.sometimes,
        "never needed": result.never,
        "undecided": result.undecided,
    }


def _listing(reason: Proof, features: Iterable[int]) -> str:
    return ", ".join(show(reason.names[i]) for i in features)


def _names(reason: Proof, features: list[int]) -> str:
    if len(features) > 2 * _MOST_NAMED:
        return f"{len(features)} features"
    *most, last = features
    return f"{_listing(reason, most)} and " * bool(most) + show(reason.names[last])


def movement(*reasons: Proof) -> str:
    """How far the free features of any of these reasons, all for one input, may move."""
    first = reasons[0]
    free = [(r, i) for r in reasons for i in range(len(r.names)) if i not in r.features]
    radii = first.proved_radius[[i for _, i in free]] if free else first.proved_radius
    rounded = (first.proved_radius < first.radius).any()
    amount = _at_most(radii[0], 3 if rounded else 15)
    if (radii != radii[0]).any():
        amount = "their proved radii" if rounded else "their radii"
    low, high = first.input - first.proved_radius, first.input + first.proved_radius
    clipped = any(r.lower[i] > low[i] or r.upper[i] < high[i] for r, i in free)
    return f"by up to {amount}" + (" within their valid ranges" if clipped else "")


def _at_most(value: float, digits: int) -> str:
    """Round down, so that the words never claim more than was proved."""
    return f"{float(Context(digits, ROUND_DOWN).create_decimal(repr(float(value)))):.15g}"


def _at(reason: Proof, point: Floats, i: int) -> str:
    """A feature's value, with enough digits to show a move that is small beside it."""
    size, radius = abs(reason.input[i]), reason.radius[i]
    lost = int(np.log10(size) - np.log10(radius)) if size > radius > 0 else 0
    return show(point[i], min(max(6, lost + 4), 15))


def _change(reason: Proof, witness: Witness) -> str:
    moved = np.flatnonzero(witness.input != reason.input).tolist()
    others = [i for i in moved if i != witness.feature]
    text = f"at {_at(reason, witness.input, witness.feature)}"
    if len(others) > _MOST_NAMED:
        text += f", with {len(others)} free features moved,"
    elif others:
        moves = (f"{show(reason.names[i])} {_at(reason, witness.input, i)}" for i in others)
        text += f", with {', '.join(moves)},"
    return f"{text} the action is {show(witness.action)}"

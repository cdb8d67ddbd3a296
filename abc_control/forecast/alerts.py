"""Rules such as "stalling > 0.5" or "quality.scaled < 0.55"."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from abc_control.common.errors import InputError
from abc_control.corpus.readers.cells.names import name_key
from abc_control.forecast.calibration import Scale
from abc_control.forecast.results import Alert, Estimate, no_component

_RULE = re.compile(r"(.+)([<>])(=?)([^<>]+)")


@dataclass(frozen=True)
class Rule:
    """``threshold`` is in the component's own unit."""

    text: str
    component: str
    above: bool
    inclusive: bool
    threshold: float

    def crossed(self, value: float) -> bool:
        beyond = value > self.threshold if self.above else value < self.threshold
        return beyond | (self.inclusive & (value == self.threshold))

    def check(self, estimate: Estimate) -> Alert:
        possible = self.crossed(estimate.high if self.above else estimate.low)
        return Alert(
            self.text, self.component, self.threshold, self.crossed(estimate.mean), possible
        )


def read_rules(texts: object, names: Sequence[str], scale: Scale | None) -> list[Rule]:
    """Without a ``scale``, as before a fit, rules are checked but their numbers stay as written."""
    listing = texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    return [_read(text, names, scale) for text in listing]


def _read(text: object, names: Sequence[str], scale: Scale | None) -> Rule:
    match = _RULE.fullmatch(text.strip()) if isinstance(text, str) else None
    try:
        number = float(match[4].replace("−", "-")) if match else math.nan
    except ValueError:
        number = math.nan
    if match is None or not math.isfinite(number):
        raise InputError(
            f"cannot read the alert {text!r}. Write a component, > or <, and a number, such as "
            f'"{names[0]} > 0.5" or "{names[0]}.scaled < 0.3". In a shell, put it in quotes.'
        )
    name = match[1].strip()
    scaled = name not in names and name.endswith(".scaled")
    name = name.removesuffix(".scaled") if scaled else name
    known = [*names] if scaled else [*names, "total"]
    alike = [name] if name in known else [k for k in known if name_key(k) == name_key(name)]
    if len(alike) != 1:
        raise no_component(name, list(names))
    above = match[2] == ">"
    if scaled and scale is not None:
        j = names.index(alike[0])
        number = float(scale.origin[j] + scale.unit[j] * number)
        above = above == bool(scale.unit[j] > 0)
    return Rule(match[0], alike[0], above, bool(match[3]), number)

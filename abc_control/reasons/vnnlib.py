"""Read a VNN-LIB property as boxes on the inputs, each with a condition on the outputs."""

import io
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, pairwise, product

import numpy as np

from abc_control.common.errors import InputError
from abc_control.common.files import read_bytes
from abc_control.common.messages import counted, quoted, warn
from abc_control.corpus.readers.formats.encoding import open_text
from abc_control.reasons.sexpressions import Form, FormError, parse
from abc_control.solvers.arrays import Floats
from abc_control.solvers.relu import Condition

_MAX_BYTES = 8 << 20
_MAX_CASES = 10_000
_MAX_COMPARISONS = 1_000_000  # over all cases
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,8})", re.ASCII)
_OPPOSITE = {"<=": ">", ">=": "<", "<": ">=", ">": "<="}
_WITHOUT_EFFECT = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")

_Variable = tuple[str, int]  # "X" or "Y", and a position
_ONE: _Variable = ("", 0)
_Sum = dict[_Variable, float]
_Tensors = dict[str, tuple[int, int]]  # by its ONNX name, where an output starts and stops
_TENSOR = re.compile(r'(?i:real|b?float\w*|double)\[((?:\d{1,9}(?:,\d{1,9})*)?)\](?:"(.*)")?')


@dataclass(frozen=True, eq=False)
class Query:
    """(n_inputs,) bounds, and what the outputs must meet within them.

    The condition has further columns for the inputs, if it needs them.
    """

    lower: Floats
    upper: Floats
    condition: Condition


@dataclass(frozen=True)
class _Bound:
    position: int
    is_upper: bool
    value: float


_Case = list[_Bound | _Sum]  # all must hold; a sum holds when it is at most zero


def read_property(
    name: str, n_inputs: int, n_outputs: int, tensors: _Tensors | None = None
) -> list[Query]:
    """Read a file, which is satisfiable if any of the queries is."""
    stream = io.BytesIO(read_bytes(name, _MAX_BYTES))
    try:
        with open_text(stream, name) as decoded:
            text = decoded.read()
    except InputError:
        raise InputError(f"{name} is binary or damaged, not VNN-LIB text.") from None
    reader = _Reader({"X": n_inputs, "Y": n_outputs}, tensors or {})
    try:
        assertions = [cases for form in parse(text) if (cases := reader.command(form))]
        reader.check_declarations()
        return _queries(_all_of(assertions, None), name, n_inputs, n_outputs)
    except FormError as error:
        where = name if error.line is None else f"{name}, line {error.line}"
        raise InputError(f"{where}: {error}.") from None


class _Reader:
    """Interprets commands, and remembers their declarations."""

    def __init__(self, sizes: dict[str, int], tensors: _Tensors) -> None:
        self._sizes, self._tensors = sizes, tensors
        self._hidden: set[str] = set()
        self._variables: dict[str, _Variable] = {}

    def command(self, form: Form) -> list[_Case]:
        """Take in a declaration, or return an assertion's alternatives."""
        match form.items:
            case ["assert", Form() as formula]:
                return self._cases(formula, negated=False)
            case ["declare-const", str(name), "Real"] | [
                "declare-fun",
                str(name),
                Form(items=[]),
                "Real",
            ]:
                if not (found := _VARIABLE.fullmatch(name)):
                    raise FormError(f"{quoted(name)} must be named like X_0 or Y_0", form.line)
                self._variables[name] = found[1], int(found[2])
            case ["declare-network", str(), *parts]:
                if self._variables:
                    raise FormError("only one network can be declared", form.line)
                for part in parts:
                    self._declare_tensor(part, form.line)
            case ["vnnlib-version", str(version)] if version.startswith("<2."):
                pass
            case [str(word), *_] if word in _WITHOUT_EFFECT:
                pass
            case _:
                raise FormError(f"{form} is not a supported command", form.line)
        return []

    def _declare_tensor(self, form: Form | str, line: int) -> None:
        """VNN-LIB 2.0 declares whole tensors. Their entries are numbered in row-major order."""
        match form:
            case Form(items=["declare-input" | "declare-output" as word, str(name), *rest]) if (
                found := _TENSOR.fullmatch("".join(map(str, rest)))
            ):
                side = "X" if word == "declare-input" else "Y"
                shape = [int(size) for size in found[1].split(",") if size]
                first, size = self._count(side), math.prod(shape)
                if side == "Y" and found[2] and len(self._tensors) > 1:
                    first, stop = self._tensors.get(found[2], (0, 0))
                    if stop - first != size:
                        problem = f"the network has no output {quoted(found[2])} of that size"
                        raise FormError(problem, form.line)
                if first + size > self._sizes[side] or not size:
                    raise self._mismatch(side, first + size)
                for position, index in enumerate(np.ndindex(*shape), first):
                    entry = f"{name}[{','.join(map(str, index))}]" if shape else name
                    self._variables[entry] = side, position
            case Form(items=["declare-hidden", str(name), *_]):
                self._hidden.add(name)
            case _:
                raise FormError(f"{form} is not a supported declaration", line)

    def _count(self, side: str) -> int:
        return sum(kind == side for kind, _ in self._variables.values())

    def _mismatch(self, side: str, n: int) -> FormError:
        noun = "input" if side == "X" else "output"
        return FormError(
            f"it declares {counted(n, noun)}, but the network has {self._sizes[side]}", None
        )

    def check_declarations(self) -> None:
        declared = set(self._variables.values())
        for side, size in self._sizes.items():
            if self._count(side) != size:
                raise self._mismatch(side, self._count(side))
            for position in range(size):
                if (side, position) not in declared:
                    raise FormError(f"{side}_{position} is not declared; numbers start at 0", None)

    def _cases(self, form: Form, *, negated: bool) -> list[_Case]:
        """Put a formula in disjunctive normal form."""
        match form.items:
            case ["not", Form() as inner]:
                return self._cases(inner, negated=not negated)
            case ["!=", first, second]:
                return self._cases(Form(form.line, ["==", first, second]), negated=not negated)
            case ["and" | "or" as word, *rest] if rest and all(isinstance(f, Form) for f in rest):
                parts = [self._cases(f, negated=negated) for f in rest if isinstance(f, Form)]
                every = (word == "and") != negated
            case ["<=" | ">=" | "<" | ">" | "=" | "==" as word, _, _, *_]:
                sums = [self._sum(term, form.line) for term in form.items[1:]]
                signs = [str(word)] if word in _OPPOSITE else ["<=", ">="]
                parts = [
                    [[_comparison(_OPPOSITE[sign] if negated else sign, left, right, form)]]
                    for left, right in pairwise(sums)
                    for sign in signs
                ]
                every = not negated
            case _:
                raise FormError(f"{form} is not a comparison, 'and', 'or' or 'not'", form.line)
        if every:
            return _all_of(parts, form.line)
        return list(chain.from_iterable(parts))

    def _sum(self, term: Form | str, line: int) -> _Sum:
        if isinstance(term, str):
            if term in self._variables:
                return {self._variables[term]: 1.0}
            if _NUMBER.fullmatch(term):
                return {_ONE: float(term)}
            if term.partition("[")[0] in self._hidden:
                raise FormError(f"{quoted(term)} is hidden, and cannot be constrained", line)
            advice = "; write decimals with a point" if re.search(r"^[-+]?\d+,\d", term) else ""
            raise FormError(f"{quoted(term)} is not a number or a declared variable{advice}", line)
        word = term.items[0] if len(term.items) > 1 else None
        if word not in ("+", "-", "*", "/"):
            raise FormError(f"{term} is not a sum, difference, product or quotient", term.line)
        total, *others = (self._sum(item, term.line) for item in term.items[1:])
        if word == "-" and not others:
            return _plus({}, total, -1.0)
        for other in others:
            if word in ("+", "-"):
                total = _plus(total, other, 1.0 if word == "+" else -1.0)
            elif word == "*" and set(total) == {_ONE}:
                total = _plus({}, other, total[_ONE])
            elif set(other) != {_ONE} or (word == "/" and not other[_ONE]):
                raise FormError(f"{term} is not linear", term.line)
            else:
                total = _plus({}, total, other[_ONE] if word == "*" else 1 / other[_ONE])
        return total


def _plus(total: _Sum, other: _Sum, factor: float) -> _Sum:
    return total | {key: total.get(key, 0.0) + factor * value for key, value in other.items()}


def _comparison(sign: str, left: _Sum, right: _Sum, form: Form) -> _Bound | _Sum:
    excess = _plus(left, right, -1.0) if "<" in sign else _plus(right, left, -1.0)
    if not all(map(math.isfinite, excess.values())):
        raise FormError(f"{form} has a number that is too large", form.line)
    variables = [key for key, value in excess.items() if key != _ONE and value]
    if len(variables) != 1 or variables[0][0] == "Y":
        return excess  # within the tolerance, < and ≤ cannot be told apart
    slope = excess[variables[0]]
    value = -excess.get(_ONE, 0.0) / slope
    if "=" not in sign:
        value = math.nextafter(value, -slope * math.inf)
    return _Bound(variables[0][1], slope > 0, value)


def _all_of(parts: list[list[_Case]], line: int | None) -> list[_Case]:
    n_cases = 1
    for part in parts:
        n_cases = min(n_cases * len(part), _MAX_CASES + 1)
    size = sum(n_cases / len(part) * sum(map(len, part)) for part in parts)
    if n_cases > _MAX_CASES or size > _MAX_COMPARISONS:
        raise FormError(
            f"multiplied out, the property exceeds the limit of {_MAX_CASES:,} alternatives or "
            f"{_MAX_COMPARISONS:,} comparisons",
            line,
        )
    return [list(chain.from_iterable(choice)) for choice in product(*parts)]


def _queries(cases: list[_Case], name: str, n_inputs: int, n_outputs: int) -> list[Query]:
    """Gather the cases that share a box."""
    sums = [atom for case in cases for atom in case if not isinstance(atom, _Bound)]
    if not any(side == "Y" for atom in sums for side, _ in atom):
        raise FormError("it asserts nothing about the outputs, so it may be cut short", None)
    boxes: dict[tuple[tuple[float, ...], tuple[float, ...]], list[list[_Sum]]] = defaultdict(list)
    for case in cases:
        lower, upper = [-math.inf] * n_inputs, [math.inf] * n_inputs
        for atom in case:
            if isinstance(atom, _Bound) and atom.is_upper:
                upper[atom.position] = min(upper[atom.position], atom.value)
            elif isinstance(atom, _Bound):
                lower[atom.position] = max(lower[atom.position], atom.value)
        sums = [atom for atom in case if not isinstance(atom, _Bound)]
        boxes[tuple(lower), tuple(upper)].append(sums or [{_ONE: -1.0}])

    queries = []
    for box, clauses in boxes.items():
        least, most = np.array(box)
        if (least > most).any():
            continue
        for side, values in (("lower", least), ("upper", most)):
            if np.isinf(values).any():
                raise FormError(f"X_{np.isinf(values).argmax()} has no {side} bound", None)
        rows = list(chain.from_iterable(clauses))
        keys = [("Y", j) for j in range(n_outputs)]
        if any(side == "X" and value for row in rows for (side, _), value in row.items()):
            keys += [("X", j) for j in range(n_inputs)]
        weights = np.array([[row.get(key, 0.0) for key in keys] for row in rows])
        offsets = np.array([row.get(_ONE, 0.0) for row in rows])
        starts = np.cumsum([0, *map(len, clauses)], dtype=np.int64)
        queries.append(Query(least, most, Condition(weights, offsets, starts)))
    if not queries:
        warn(
            f"no input lies within the bounds of {name}, so it is unsat for any network: the lower "
            f"bound of X_{(least > most).argmax()} is above its upper bound."
        )
    return queries

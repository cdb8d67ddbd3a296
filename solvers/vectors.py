"""Eight doubles as one value, for kernels. LLVM maps it to the vectors that a processor has.

Only the hull and the search use it. numba's cache does not watch this file, so after a change here,
touch those kernels' own files.

The kernels' loops are a few turns long, so the checks around a loop that LLVM unrolls or vectorises
cost more than the loop, both to run and to compile.

``+ - * /`` work lane by lane, and a number stands for eight of itself. ``< <= ==`` give a mask: an
integer with a bit for each lane. Nothing checks an index. A product and a sum round apart, so that
distances which are equal by symmetry stay equal.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from abc_control.solvers.arrays import Floats

N_LANES = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), N_LANES)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _DOUBLES)


_LANES, _MASK = _LanesType("lanes"), types.int64


def aligned(*shape: int) -> Floats:
    """An array of NaN that starts at a cache line, so that no load straddles two."""
    spare = np.full(math.prod(shape) + N_LANES, np.nan)
    return spare[-spare.ctypes.data // 8 % N_LANES :][: math.prod(shape)].reshape(shape)


def _operation(result: Any, *kinds: Any, symbol: Any = None) -> Callable[[Any], Any]:
    """Let kernels call a function that emits LLVM code, or use it as an operator's ``symbol``.

    An array comes last, before its indices, and reaches the function as that entry's address.
    """

    def define(emit: Any) -> Any:
        def typer(a: Any = None, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
            return result if symbol is None or _LANES in (a, b) else None

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            builder.function.attributes.add("optsize")
            given, values = list(zip(arguments, signature.args, strict=True)), []
            for wanted, (value, kind) in zip(kinds, given, strict=False):
                if wanted is types.Array:
                    at = [context.cast(builder, *i, types.intp) for i in given[len(kinds) :]]
                    array = context.make_array(kind)(context, builder, value)
                    values.append(cgutils.get_item_pointer(context, builder, kind, array, at))
                elif wanted == _LANES and kind != _LANES:
                    number = context.cast(builder, value, kind, types.float64)
                    values.append(_repeated(builder, number))
                else:
                    values.append(context.cast(builder, value, kind, wanted))
            found = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else found

        type_callable(symbol or emit)(lambda _: typer)
        pairs = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
        for classes in pairs if symbol else [(types.VarArg(types.Any),)]:
            lower_builtin(symbol or emit, *classes)(lower)
        return emit

    return define


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_DOUBLES(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), N_LANES)(None))


def _folded(builder: Any, lanes: Any, join: Callable[[Any, Any], Any]) -> Any:
    """In halves, so that the result is the same on every processor."""
    for half in (4, 2, 1):
        places = ir.VectorType(ir.IntType(32), N_LANES)([i ^ half for i in range(N_LANES)])
        lanes = join(lanes, builder.shuffle_vector(lanes, lanes, places))
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _arithmetic(name: str) -> Any:
    return lambda builder, a, b: getattr(builder, name)(a, b)


def _comparison(sign: str) -> Any:
    return lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered(sign, a, b), ir.IntType(N_LANES)), ir.IntType(64)
    )


for _symbols, _result, _emit in (
    ((operator.add, operator.iadd), _LANES, _arithmetic("fadd")),
    ((operator.sub, operator.isub), _LANES, _arithmetic("fsub")),
    ((operator.mul, operator.imul), _LANES, _arithmetic("fmul")),
    ((operator.truediv,), _LANES, _arithmetic("fdiv")),
    ((operator.lt,), _MASK, _comparison("<")),
    ((operator.le,), _MASK, _comparison("<=")),
    ((operator.eq,), _MASK, _comparison("==")),
):
    for _symbol in _symbols:
        _operation(_result, _LANES, _LANES, symbol=_symbol)(_emit)


@_operation(_LANES, _LANES)
def every(builder: Any, number: Any) -> Any:
    """``every(x)``: that number in each lane."""
    return number


@_operation(_LANES, types.Array)
def load(builder: Any, address: Any) -> Any:
    """``load(array, *indices)``: eight entries from there on."""
    return builder.load(builder.bitcast(address, _DOUBLES.as_pointer()), align=8)


@_operation(types.none, _LANES, types.Array)
def store(builder: Any, lanes: Any, address: Any) -> None:
    """``store(lanes, array, *indices)``."""
    builder.store(lanes, builder.bitcast(address, _DOUBLES.as_pointer()), align=8)


@_operation(_LANES, _MASK, _LANES, _LANES)
def where(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """``where(mask, chosen, other)``."""
    bits = builder.trunc(mask, ir.IntType(N_LANES))
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), N_LANES))
    return builder.select(flags, chosen, other)


@_operation(_LANES, _LANES, _LANES)
def higher(builder: Any, a: Any, b: Any) -> Any:
    """``higher(a, b)``: in each lane; ``b`` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(_LANES, _LANES, _LANES)
def lower(builder: Any, a: Any, b: Any) -> Any:
    """``lower(a, b)``: likewise."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(types.float64, _LANES)
def total(builder: Any, lanes: Any) -> Any:
    """``total(lanes)``."""
    return _folded(builder, lanes, builder.fadd)


@_operation(types.float64, _LANES)
def highest(builder: Any, lanes: Any) -> Any:
    """``highest(lanes)``, of which none is NaN."""
    return _folded(builder, lanes, lambda a, b: higher(builder, a, b))


@_operation(types.float64, _LANES)
def lowest(builder: Any, lanes: Any) -> Any:
    """``lowest(lanes)``: likewise."""
    return _folded(builder, lanes, lambda a, b: lower(builder, a, b))


@_operation(_MASK, _MASK)
def n_set(builder: Any, mask: Any) -> Any:
    """``n_set(mask)``: how many bits."""
    return builder.ctpop(mask)


@_operation(_MASK, _MASK)
def first_set(builder: Any, mask: Any) -> Any:
    """``first_set(mask)``: the place of its lowest bit."""
    return builder.cttz(mask, ir.IntType(1)(0))


@_operation(_LANES, _LANES)
def root(builder: Any, x: Any) -> Any:
    """``root(lanes)``: the square root."""
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v8f64"), [x]
    )


@_operation(types.none)
def short_loops(builder: Any) -> None:
    """``short_loops()``: any operation here keeps LLVM from unrolling its caller's loops."""

"""Sixteen floats that kernels treat as one number, as portable LLVM vectors.

numba vectorises only long loops, and those over a mixture's classes are short.
"""

import math
import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from analysis.genetics.intrinsics import intrinsic

LANES = 16
_FLOAT, _FLOATS, _INTEGERS = ir.FloatType(), *(ir.VectorType(each, LANES) for each in (ir.FloatType(), ir.IntType(32)))
_FAST = ("reassoc", "contract", "nnan", "nsz")
_LEAST_LOG = -50  # far below any probability that matters, and far above the floats that are slow


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")
extending.register_model(_Lanes)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS))


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=_FAST)


def _arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = (_vector(context, builder, *each) for each in zip(arguments, signature.args, strict=True))
            return getattr(builder, instruction)(*sides, flags=_FAST)

        return _LANES(left, right), generate

    extending.overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


for _symbol, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _symbol), _instruction)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [arguments[1]])


@intrinsic
def load(_typing: Any, array: Any, row: Any) -> Any:
    """Return a row of a contiguous float32 or int16 array, taken to have LANES columns. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_row(context, builder, signature, arguments), align=2)
        return builder.sitofp(values, _FLOATS) if array.dtype == types.int16 else values

    return _LANES(array, types.int64), generate


@intrinsic
def store(_typing: Any, array: Any, row: Any, values: Any) -> Any:
    """Set a row of float32 to these lanes, or to one number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _vector(context, builder, arguments[2], signature.args[2])
        builder.store(vector, _row(context, builder, signature, arguments), align=4)

    return types.void(array, types.int64, values), generate


@intrinsic
def scratch(_typing: Any, zero: Any, shape: Any) -> Any:
    """Return an array of zeros of this type on the stack. It lasts until the caller returns."""
    kind = types.Array(zero, len(shape), "C")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lengths, width = cgutils.unpack_tuple(builder, arguments[1]), ir.IntType(64)(zero.bitwidth // 8)
        size, *strides = reversed(list(accumulate(reversed(lengths), builder.mul, initial=width)))
        memory, array = builder.alloca(ir.IntType(8), size), context.make_array(kind)(context, builder)
        memory.align = 64
        cgutils.memset(builder, memory, size, 0)
        data = builder.bitcast(memory, array.data.type)
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=width, meminfo=None)
        return array._getvalue()

    return kind(zero, types.UniTuple(types.int64, len(shape))), generate


@intrinsic
def total(_typing: Any, values: Any) -> Any:
    return types.float32(_LANES), lambda _, builder, __, x: _llvm(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), *x)


@intrinsic
def largest(_typing: Any, values: Any) -> Any:
    return types.float32(_LANES), lambda _, builder, __, x: _llvm(builder, "vector.reduce.fmax", _FLOAT, *x)


@intrinsic
def sqrt(_typing: Any, values: Any) -> Any:
    return _LANES(_LANES), lambda _, builder, __, x: _llvm(builder, "sqrt", _FLOATS, *x)


@intrinsic
def exp(_typing: Any, values: Any) -> Any:
    """Return the exponentials of values of at most zero, to six digits."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def each(value: float, kind: Any = _FLOATS) -> Any:
            return kind([value] * LANES)

        x = _llvm(builder, "maxnum", _FLOATS, arguments[0], each(_LEAST_LOG))
        twos = builder.fptosi(builder.fsub(builder.fmul(x, each(1 / math.log(2))), each(0.5)), _INTEGERS)
        rest, series = builder.fsub(x, builder.fmul(builder.sitofp(twos, _FLOATS), each(math.log(2)))), each(1 / 720)
        for power in range(5, -1, -1):
            series = builder.fadd(builder.fmul(series, rest, flags=_FAST), each(1 / math.factorial(power)), flags=_FAST)
        scale = builder.shl(builder.add(twos, each(127, _INTEGERS)), each(23, _INTEGERS))
        return builder.fmul(series, builder.bitcast(scale, _FLOATS))

    return _LANES(_LANES), generate

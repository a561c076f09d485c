"""Vectors of a fixed length for kernels, which the compiler holds in the processor's vector registers.

Numba vectorises only plain loops, and pays for each at its start and end. These take `+ - * / & | <<` and
comparisons, with each other or with a number. A `cell` counts through a whole contiguous array.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_ELEMENTS = {numba.float32: ir.FloatType(), numba.int32: cgutils.int32_t, numba.boolean: cgutils.bool_t}
# The instruction for floats, and for integers.
_ARITHMETIC = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.or_: ("", "or_"),
    operator.lshift: ("", "shl"),
}
_COMPARISONS = {operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "!="}


class Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element}, {count})")

    def shape(self) -> ir.VectorType:
        return ir.VectorType(_ELEMENTS[self.element], self.count)


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.shape()))


def _inline(function: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(function)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    first = builder.insert_element(
        lanes.shape()(None), context.cast(builder, value, kind, lanes.element), cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _pair(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, ...]:
    """Both operands as lanes."""
    lanes = _among(*kinds)
    return tuple(_spread(context, builder, *each, lanes) for each in zip(values, kinds, strict=True))


def _among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _compare(builder: Any, sign: str, left: Any, right: Any) -> Any:
    """Any comparison with NaN is false."""
    is_float = left.type.element == ir.FloatType()
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, left, right)


def _operate(operation: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    operands = _pair(context, builder, signature.args, arguments)
    if operation in _COMPARISONS:
        return _compare(builder, _COMPARISONS[operation], *operands)
    return getattr(builder, _ARITHMETIC[operation][signature.return_type.element != numba.float32])(*operands)


def _register(operation: Any) -> None:
    def result(left: Any, right: Any) -> Any:
        lanes = _among(left, right)
        return Lanes(numba.boolean, lanes.count) if lanes and operation in _COMPARISONS else lanes

    type_callable(operation)(lambda _context: result)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(operation, *kinds)(partial(_operate, operation))


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _register(_operation)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    cell = context.cast(builder, arguments[1], signature.args[1], numba.intp)
    return builder.bitcast(builder.gep(data, [cell]), lanes.shape().as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _suffix(lanes: Lanes) -> str:
    return f"v{lanes.count}{'f' if lanes.element == numba.float32 else 'i'}32"


@_inline
def load(_typing: Any, array: Any, cell: Any, count: Any) -> Any:
    """`count` is a constant."""
    if not (isinstance(count, types.IntegerLiteral) and array.layout == "C"):
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=4)

    return lanes(array, cell, count), generate


@_inline
def load_before(_typing: Any, array: Any, cell: Any, end: Any, rest: Any) -> Any:
    """Reads no cell from `end` on, and gives the lanes of `rest` in their place."""
    if array.layout != "C" or array.dtype != rest.element:
        return None
    numbers = Lanes(numba.int32, rest.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = _spread(context, builder, builder.sub(arguments[2], arguments[1]), numba.intp, numbers)
        wanted = builder.icmp_signed(">", room, numbers.shape()(list(range(rest.count))))
        given = _address(context, builder, signature, arguments, rest), cgutils.int32_t(4), wanted
        return _call(builder, f"llvm.masked.load.{_suffix(rest)}.p0", rest.shape(), *given, arguments[3])

    return rest(array, numba.intp, numba.intp, rest), generate


@_inline
def store(_typing: Any, array: Any, cell: Any, lanes: Any) -> Any:
    if array.layout != "C" or array.dtype != lanes.element:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), align=4)

    return numba.void(array, cell, lanes), generate


@_inline
def filled(_typing: Any, value: Any, count: Any) -> Any:
    """Floats. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(numba.float32, count.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, lanes)

    return lanes(value, count), generate


@_inline
def where(_typing: Any, tests: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], *_pair(context, builder, (left, right), arguments[1:]))

    return _among(left, right)(tests, left, right), generate


def _chooser(sign: str) -> Any:
    def choose(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _pair(context, builder, signature.args, arguments)
            return builder.select(_compare(builder, sign, *operands), *operands)

        return _among(left, right)(left, right), generate

    return _inline(choose)


def _converter(source: Any, target: Any, convert: Callable[[Any, Any, Lanes], Any]) -> Any:
    def converted(_typing: Any, lanes: Any) -> Any:
        if lanes.element != source:
            return None
        result = Lanes(target, lanes.count)
        return result(lanes), lambda _context, builder, _, given: convert(builder, given[0], result)

    return _inline(converted)


def _bitcast(builder: Any, value: Any, result: Lanes) -> Any:
    return builder.bitcast(value, result.shape())


def _rounded(builder: Any, value: Any, result: Lanes) -> Any:
    return _call(builder, f"llvm.lrint.v{result.count}i32.v{result.count}f32", result.shape(), value)


def _root(builder: Any, value: Any, result: Lanes) -> Any:
    return _call(builder, f"llvm.sqrt.{_suffix(result)}", result.shape(), value)


def _folder(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def fold(_typing: Any, lanes: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            (value,) = arguments
            while (half := value.type.count // 2) > 0:
                places = (ir.VectorType(cgutils.int32_t, half)(list(range(k, k + half))) for k in (0, half))
                value = combine(builder, *(builder.shuffle_vector(value, value, each) for each in places))
            return builder.extract_element(value, cgutils.int32_t(0))

        return lanes.element(lanes), generate

    return _inline(fold)


@_inline
def as_mask(_typing: Any, tests: Any) -> Any:
    """Bit k is set if lane k is true."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(tests.count)), ir.IntType(64))

    return numba.uint64(tests), generate


larger, smaller = _chooser(">"), _chooser("<")  # the second, if either is NaN
as_bits = _converter(numba.float32, numba.int32, _bitcast)
from_bits = _converter(numba.int32, numba.float32, _bitcast)
rounded = _converter(numba.float32, numba.int32, _rounded)
root = _converter(numba.float32, numba.float32, _root)
floated = _converter(numba.int32, numba.float32, lambda builder, value, to: builder.sitofp(value, to.shape()))
# Over the floats of one vector, whose length is a power of two.
sum_of = _folder(lambda builder, left, right: builder.fadd(left, right))
largest_of = _folder(lambda builder, *both: builder.select(_compare(builder, ">", *both), *both))
smallest_of = _folder(lambda builder, *both: builder.select(_compare(builder, "<", *both), *both))

"""A product of 16-bit matrices for kernels, which BLAS does not have.

It sums a tile of the result at a time in vector registers, which Numba's own loops cannot be made to do.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

ROWS, COLUMNS = 4, 32  # a product's sides must be multiples of these


def _multiply(_typing: Any, left: Any, right: Any, out: Any) -> Any:
    """out = left @ right, for contiguous int32 matrices. A cell of an operand holds two 16-bit integers.

    `right` and `out` may have rows to spare.
    The product of two cells is the sum of their halves' products, which x86 does at twice the pace of floats.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrices = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        lanes = COLUMNS if "+avx512bw" in context.codegen().magic_tuple()[2] else COLUMNS // 2
        vector = ir.VectorType(cgutils.int32_t, lanes)
        height, width = (
            builder.extract_value(matrices[0].shape, 0),
            builder.extract_value(matrices[2].shape, 1),
        )
        with (
            cgutils.for_range_slice(builder, _index(0), width, _index(lanes)) as (column, _),
            cgutils.for_range_slice(builder, _index(0), height, _index(ROWS)) as (row, _),
        ):
            _tile(builder, vector, matrices, row, column)

    matrix = numba.int32[:, ::1]
    return numba.void(matrix, matrix, matrix), generate


def _tile(builder: Any, vector: Any, matrices: list[Any], first_row: Any, column: Any) -> None:
    left, right, out = matrices

    def cell(matrix: Any, row: Any, column: Any) -> Any:
        width = builder.extract_value(matrix.shape, 1)
        return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])

    def lanes_at(matrix: Any, row: Any) -> Any:
        return builder.bitcast(cell(matrix, row, column), vector.as_pointer())

    rows = [builder.add(first_row, _index(k)) for k in range(ROWS)]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
    with cgutils.for_range(builder, builder.extract_value(left.shape, 1)) as loop:
        values = builder.load(lanes_at(right, loop.index), align=4)
        for row, total in zip(rows, sums, strict=True):
            factor = builder.insert_element(
                vector(None), builder.load(cell(left, row, loop.index)), _index(0)
            )
            factors = _picked(builder, factor, [0] * vector.count)
            builder.store(_added(builder, builder.load(total), factors, values), total)
    for row, total in zip(rows, sums, strict=True):
        builder.store(builder.load(total), lanes_at(out, row), align=4)


def _added(builder: Any, total: Any, left: Any, right: Any) -> Any:
    count = 2 * total.type.count
    narrow, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(cgutils.int32_t, count)
    products = builder.mul(*(builder.sext(builder.bitcast(each, narrow), wide) for each in (left, right)))
    halves = (_picked(builder, products, list(range(first, count, 2))) for first in (0, 1))
    return builder.add(total, builder.add(*halves))


def _picked(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, len(lanes))(lanes))


def _index(value: int) -> Any:
    return cgutils.intp_t(value)


multiply: Any = intrinsic(_multiply)

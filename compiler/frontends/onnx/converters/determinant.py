"""Det, by Gaussian elimination. Each step is written out, so it suits small matrices."""

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, widened
from tensorglass.compiler.frontends.onnx.converters.indexing import counter, cut
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand

MOST_ROWS = 64


@converter("Det")
def determinant(node: Node, x: Operand) -> Term:
    if x.type.rank < 2 or x.type.shape[-1] != x.type.shape[-2]:
        raise node.invalid(f"needs square matrices, but got {x.type}")
    *batch, size, _ = x.type.shape
    if not isinstance(size, int) or not 1 <= size <= MOST_ROWS:
        raise node.unsupported(f"{size} rows", f"It takes a fixed number, from 1 to {MOST_ROWS}.")
    rows, columns = len(batch), len(batch) + 1
    matrix = node.emit(widened(x))
    result: Term = 1
    for left in range(size, 1, -1):
        # The row that starts with the largest number changes places with the first.
        sizes, row = ops.abs(cut(matrix, {columns: (0, 1, 1)})), counter(left, 1)
        is_smaller = ops.less(sizes, ops.max(sizes, axes=rows, keepdims=True))
        best = node.emit(ops.min(ops.where(is_smaller, left, row), axes=rows, keepdims=True))
        is_best = node.emit(ops.equal(row, best))
        pivot_row = node.emit(ops.sum(ops.where(is_best, matrix, 0), axes=rows, keepdims=True))
        swapped = ops.where(is_best, cut(matrix, {rows: (0, 1, 1)}), matrix)
        others = node.emit(cut(swapped, {rows: (1, None, 1)}))
        pivot = node.emit(cut(pivot_row, {columns: (0, 1, 1)}))
        signed = ops.where(ops.equal(best, 0), pivot, ops.negative(pivot))
        result = node.emit(ops.multiply(result, signed))
        divisor = ops.where(ops.equal(pivot, 0), 1, pivot)
        factors = ops.divide(cut(others, {columns: (0, 1, 1)}), divisor)
        reduced = ops.subtract(others, ops.multiply(factors, pivot_row))
        matrix = node.emit(cut(reduced, {columns: (1, None, 1)}))
    return as_dtype(ops.reshape(ops.multiply(result, matrix), shape=batch), x.type.dtype)

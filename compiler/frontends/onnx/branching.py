"""Choosing between two computations when the program runs."""

from collections.abc import Callable, Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.onnx.blocks import (
    IsOuter,
    add_function,
    captured_by,
    function_name,
    inside,
    is_known_outside,
    revealed,
)
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.ir.graph import Branch
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.text.outlining import Block

Arm = Callable[[], Sequence[Operand]]  # emits its bindings, and returns its results


def branch(node: Node, condition: Operand, then: Arm, otherwise: Arm) -> list[Operand]:
    """Where the arms' results differ in a size, the arm that runs decides it."""
    is_outer = node.builder.names.taken_so_far()
    blocks = [Block([]), Block([])]
    for block, arm in zip(blocks, (then, otherwise), strict=True):
        with inside(node, block):
            block.results = arm()
    pairs = zip(*(block.results for block in blocks), strict=True)
    shapes = [_common_shape(node, one.type, other.type, is_outer) for one, other in pairs]
    for block in blocks:
        with inside(node, block):
            block.results = [
                node.emit(ops.hide_shape(result)) if None in shape else result
                for result, shape in zip(block.results, shapes, strict=True)
            ]

    captured = captured_by(node, is_outer, *blocks)
    op = Branch(function_name(node, "then"), function_name(node, "else"))
    for name, block in zip(op.functions, blocks, strict=True):
        add_function(node, name, block, captured)
    results = node.builder.control(op, node.outlined, [condition, *captured], {}, (node.span,))
    return [
        revealed(node, result, shape) if None in shape else result
        for result, shape in zip(results, shapes, strict=True)
    ]


def _common_shape(
    node: Node, one: TensorType, other: TensorType, is_outer: IsOuter
) -> list[Dim | None]:
    if one.dtype != other.dtype:
        raise node.invalid(f"gives {one} in one branch, and {other} in the other")
    if one.rank != other.rank:
        raise node.unsupported(
            f"branches that give different numbers of axes, {one} and {other},",
            "If its condition tests a size, fix that size with shapes=.",
        )
    return [
        dim if dim == twin and is_known_outside(dim, is_outer) else None
        for dim, twin in zip(one.shape, other.shape, strict=True)
    ]

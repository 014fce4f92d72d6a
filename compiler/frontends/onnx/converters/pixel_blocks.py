"""Trading blocks of pixels for channels, and back."""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand


def move_blocks(x: Operand, split: Sequence[Dim], order: Sequence[int], *merged: Dim) -> Term:
    return ops.reshape(ops.transpose(ops.reshape(x, shape=split), axes=order), shape=merged)


def image_sizes(node: Node, x: Operand, blocksize: int) -> tuple[Dim, ...]:
    if x.type.rank != 4 or blocksize < 1:
        raise node.invalid(f"cannot move blocks of {blocksize} in {x.type}")
    return x.type.shape


@converter("DepthToSpace")
def depth_to_space(node: Node, x: Operand, *, blocksize: int, mode: str = "DCR") -> Term:
    node.require("mode", mode, "DCR", "CRD")
    (n, channels, h, w), b = image_sizes(node, x, blocksize), blocksize
    c = as_dim(channels // (b * b))
    x = node.emit(node.fit(x, {1: c * b * b}))
    if mode == "DCR":
        return move_blocks(x, (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), n, c, h * b, w * b)
    return move_blocks(x, (n, c, b, b, h, w), (0, 1, 4, 2, 5, 3), n, c, h * b, w * b)


@converter("SpaceToDepth")
def space_to_depth(node: Node, x: Operand, *, blocksize: int, mode: str = "DCR") -> Term:
    node.require("mode", mode, "DCR", "CRD")
    (n, c, height, width), b = image_sizes(node, x, blocksize), blocksize
    h, w = as_dim(height // b), as_dim(width // b)
    fitted = node.emit(node.fit(x, {2: h * b, 3: w * b}))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return move_blocks(fitted, (n, c, h, b, w, b), order, n, c * b * b, h, w)

"""Activation functions. Those that PyTorch would write out well itself are not here."""

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters import elementwise, transcendental
from tensorglass.compiler.frontends.pytorch.converters.arithmetic import promoting, scaled
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term

converter("relu")(promoting(ops.relu))
converter("sigmoid")(promoting(ops.sigmoid))
converter("silu.default")(promoting(lambda x: ops.multiply(x, ops.sigmoid(x))))
converter("leaky_relu")(promoting(elementwise.FORMULAS["PRelu"]))


@converter("gelu.default")
def gelu(node: Node, x: Tensor, *, approximate: str) -> Term:
    return ops.gelu(x, approximate=approximate == "tanh")


@converter("elu")
def elu(node: Node, x: Tensor, alpha: Number, scale: Number, input_scale: Number) -> Term:
    x = elementwise.widened(x)
    below = scaled(node, node.emit(transcendental.expm1(scaled(node, x, input_scale))), alpha)
    return scaled(node, ops.where(ops.less(x, 0), below, x), scale)


@converter("native_dropout")
def dropout(node: Node, x: Tensor, probability: float, train: bool | None) -> list[Term]:
    """One that drops anything has been refused already."""
    return [x, node.expand(node.operand(True, "bool"), x.type.shape)]

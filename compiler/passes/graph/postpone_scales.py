"""Multiply quantised tensors as integers, and apply their scales afterwards.

Before:                                         After:
    a = multiply(cast(x, dtype="f32"), s)           sums = matmul(cast(x, dtype="i32"),
    b = multiply(cast(w, dtype="f32"), t)                         cast(w, dtype="i32"))
    y = matmul(a, b)                                y = multiply(cast(sums, dtype="f32"), s * t)

A quantised model in the "QDQ" form spells each layer as on the left, perhaps with zero points, and
counts on the compiler to see through it. A scale can move out of a sum if it is the same for all
its terms. So x has one scale, and w one for each output channel at most.

Runs before constant folding, which would turn the weights into floats of four times their size.
"""

from dataclasses import dataclass

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Call, Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.windows import is_channels_first
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings

_MOST_TERMS = (2**31 - 1) // 255**2  # an i32 holds the sum of so many products


@dataclass(frozen=True)
class Scaled:
    """A tensor of floats that is `integers * scale`. Both have all of its axes."""

    integers: Call  # as i16
    scale: Call


@graph_pass(opt_level=2)
def PostponeScales(function: GraphFunction) -> GraphFunction:
    """Multiply quantised tensors as integers, and apply their scales afterwards."""
    foldable: set[Operand] = set()

    def scale_the_sums(binding: Binding, graph: Rewriter) -> Term | None:
        if all(isinstance(arg, Constant) or arg in foldable for arg in binding.args):
            foldable.update(binding.results)
        if binding.op not in (ops.matmul, ops.conv) or binding.result.place.is_elsewhere:
            return None
        x, w = (_as_scaled(arg, graph) for arg in binding.args)
        if x is None or w is None:
            return None
        if reason := _obstacle(binding, x, w, binding.args[1] in foldable):
            remark(f"{binding.result.name} multiplies floats: {reason}.", binding.origins)
            return None
        assert isinstance(binding.op, Operator)
        sums = binding.op(
            *(ops.cast(each.integers, dtype="i32") for each in (x, w)), **binding.attrs
        )
        space = [1] * (w.scale.type.rank - 2) if is_channels_first(binding) else []
        per_channel = ops.reshape(w.scale, shape=(w.scale.type.size, *space))
        scale = ops.multiply(ops.reshape(x.scale, shape=()), per_channel)
        return ops.multiply(ops.cast(sums, dtype="f32"), scale)

    return rewrite_bindings(function, scale_the_sums)


def _obstacle(layer: Binding, x: Scaled, w: Scaled, has_constant_weights: bool) -> str | None:
    """Why integers would be wrong here, or slower than floats."""
    if not has_constant_weights or (layer.op is ops.matmul and w.integers.type.rank != 2):
        return "only a constant matrix or filter is quicker as integers"
    if layer.attrs.get("groups", 1) > 1:
        return "a grouped convolution is no quicker as integers"
    summed = slice(1, None) if is_channels_first(layer) else slice(-1)
    if x.scale.type.size != 1 or product(w.scale.type.shape[summed]) != 1:
        return "its scales are neither per tensor nor per output channel"
    terms = product(w.integers.type.shape[summed])
    if not isinstance(terms, int) or terms > _MOST_TERMS:
        return "its sums might overflow an i32"
    return None


def _as_scaled(x: Operand, graph: Rewriter) -> Scaled | None:
    source = graph.producer(x)
    if source is None or x.type.dtype != "f32":
        return None
    if source.op is ops.transpose and (inner := _as_scaled(source.args[0], graph)):
        parts = (inner.integers, inner.scale)
        return Scaled(*(ops.transpose(each, **source.attrs) for each in parts))
    if source.op is not ops.multiply:
        return None
    steps, scale = source.args
    if steps.type != x.type or (integers := _as_integers(steps, graph)) is None:
        return None
    all_axes = (1,) * (x.type.rank - scale.type.rank) + scale.type.shape
    return Scaled(integers, ops.reshape(scale, shape=all_axes))


def _as_integers(steps: Operand, graph: Rewriter) -> Call | None:
    """For floats that are bytes, or the differences of bytes of one dtype."""
    source = graph.producer(steps)
    is_difference = source is not None and source.op is ops.subtract
    casts = [graph.producer(arg) for arg in source.args] if source and is_difference else [source]
    narrow = [each.args[0] for each in casts if each and each.op is ops.cast]
    if len(narrow) < len(casts) or {each.type.dtype for each in narrow} not in ({"i8"}, {"u8"}):
        return None
    wide = [ops.cast(each, dtype="i16") for each in narrow]
    return ops.subtract(*wide) if is_difference else wide[0]

"""Widen the first factor of a product of halves once, instead of in every tile.

Before:                              After:
    y: f16[n, 64] = matmul(x, w)         a = cast(x, dtype="f32")
                                         b = matmul_by_halves(a, w)
                                         y = cast(b, dtype="f16")

A step of a register tile loads two vectors of w and six numbers of x. Converting a number takes as
long as converting a vector, so x causes most of the work, and causes it again for each panel of w.
The weights stay halves in memory, and no result changes.

Runs just before fusion, which can put both casts into the kernels beside them.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ops.contractions import split_filters
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.dtypes import HALVES

_ONE_PANEL = 16  # with no more columns, x is converted only once anyway


@graph_pass(opt_level=2)
def WidenOnce(function: GraphFunction) -> GraphFunction:
    """Widen the first factor of a product of halves once, instead of in every tile."""
    return rewrite_bindings(function, widen_first_factor)


def widen_first_factor(binding: Binding, graph: Rewriter) -> Term | None:
    if binding.op not in (ops.matmul, ops.conv) or binding.result.type.dtype not in HALVES:
        return None
    if binding.result.place.is_elsewhere or not _has_many_columns(binding):
        return None
    x, w = binding.args
    op = ops.matmul_by_halves if binding.op is ops.matmul else ops.conv_by_halves
    return ops.cast(op(ops.cast(x, dtype="f32"), w, **binding.attrs), dtype=x.type.dtype)


def _has_many_columns(layer: Binding) -> bool:
    shape = layer.args[1].type.shape
    if layer.op is ops.conv:
        columns = split_filters(shape, layer.attrs["layout"])[0] // layer.attrs["groups"]
    else:
        columns = shape[-1] if len(shape) > 1 else 1
    return not isinstance(columns, int) or columns > _ONE_PANEL
